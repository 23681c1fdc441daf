"""Draw docs/snapshot.svg from what the demo really shows."""

import io
import re
from pathlib import Path

import attrs
from rich.console import Console
from rich.terminal_theme import MONOKAI

from gjc_sdk.cli.setup import demo_snapshots
from gjc_sdk.cli.views.snapshot import snapshots

if __name__ == "__main__":
    demo = demo_snapshots()
    failing = tuple(snap for snap in demo if snap.errors)
    console = Console(record=True, width=106, file=io.StringIO())
    console.print(snapshots(attrs.evolve(demo, snapshots=failing)))
    picture = console.export_svg(title="gjc-sdk demo", theme=MONOKAI, unique_id="snapshot")
    # An image cannot load a web font.
    picture = re.sub(r"@font-face \{.*?\}\s*", "", picture, flags=re.DOTALL)
    Path(__file__).parents[1].joinpath("snapshot.svg").write_text(picture)
