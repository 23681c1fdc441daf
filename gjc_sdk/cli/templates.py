"""The command that writes out the script templates."""

from __future__ import annotations

from pathlib import Path

import click

from gjc_sdk.cli.options import with_output
from gjc_sdk.cli.output import Output
from gjc_sdk.package_data import write_templates


@click.command()
@click.argument("directory", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--force", is_flag=True, help="Replace files of the same names that differ.")
@with_output
def templates(out: Output, directory: Path, force: bool) -> None:
    """Write script templates into DIR.

    direct-sdk.py and direct-sdk.ts need no package; starter.py uses gjc_sdk.
    """
    paths = [str(path) for path in write_templates(directory, force=force)]
    if out.as_json:
        out.document({"schema": "gjc-sdk.files", "version": 1, "paths": paths})
    else:
        out.print("\n".join(paths))
