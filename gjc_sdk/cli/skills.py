"""The command that writes out the skills."""

from __future__ import annotations

import click

from gjc_sdk.cli.hermes import changes_view, dry_run_option, force_option
from gjc_sdk.cli.options import with_output
from gjc_sdk.cli.output import Output


@click.command()
@click.argument("directory", metavar="DIR")
@force_option
@dry_run_option
@with_output
def skills(out: Output, directory: str, force: bool, dry_run: bool) -> None:
    """Write the skills into DIR, for any agent that reads SKILL.md.

    For Hermes, `gjc-sdk hermes install` does this and registers the tools too.
    """
    from gjc_sdk.hermes import write_skills

    out.show(write_skills(directory, force=force, dry_run=dry_run), changes_view)
