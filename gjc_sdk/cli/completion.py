"""What a shell offers for a session or an operation. A failure offers nothing."""

from __future__ import annotations

import click

from gjc_sdk.operate.consent import MUTATION_CLASSES, OPERATIONS

PROGRAM = "gjc-sdk"
COMPLETE_VARIABLE = "_GJC_SDK_COMPLETE"


def operations(_context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    """Complete the last name of a comma-separated list."""
    done, comma, last = typed.rpartition(",")
    names = [name for name in (*OPERATIONS, *MUTATION_CLASSES) if name not in done.split(",")]
    return [f"{done}{comma}{name}" for name in names if name.startswith(last)]


def sessions(_context: click.Context, _argument: click.Parameter, typed: str) -> list[str]:
    return []
