"""Draw docs/snapshot.svg from what the demo really shows."""

import io
import re
from pathlib import Path

import attrs
from rich.console import Console

from gjc_sdk.cli.setup import demo_snapshots
from gjc_sdk.cli.views.snapshot import snapshot

if __name__ == "__main__":
    demo = demo_snapshots()
    (snap,) = (snap for snap in demo if snap.errors)
    # In place of the demo's temporary directory.
    cwd = attrs.evolve(snap.session.cwd, held=("/srv/shop",))
    snap = attrs.evolve(snap, fields={**snap.fields, "session.cwd": cwd})
    console = Console(record=True, width=106, file=io.StringIO())
    console.print(snapshot(snap))
    picture = console.export_svg(title="gjc-sdk demo", unique_id="snapshot")
    # An image cannot load a web font.
    picture = re.sub(r"@font-face \{.*?\}\s*", "", picture, flags=re.DOTALL)
    Path(__file__).parents[1].joinpath("snapshot.svg").write_text(picture)
