"""What a shell offers when Tab is pressed. A failure offers nothing."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import click
from click.shell_completion import BashComplete, CompletionItem, add_completion_class

from gjc_sdk._base.names import marks_as_letters
from gjc_sdk._base.text import printable
from gjc_sdk.core import MUTATION_CLASSES, OPERATIONS, is_name

if TYPE_CHECKING:
    from gjc_sdk.blocking_client import Client

PROGRAM = "gjc-sdk"
COMPLETE_VARIABLE = "_GJC_SDK_COMPLETE"


@add_completion_class
class _Bash(BashComplete):
    """Bash hands `@name` and `--flag=value` over in pieces, which Click does not expect."""

    def get_completion_args(self) -> tuple[list[str], str]:
        before, typed = super().get_completion_args()
        words: list[str] = []
        for word in [*(word for word in before if word != "="), typed]:
            words.append(words.pop() + word if words[-1:] == ["@"] else word)
        return words[:-1], words[-1]


def operations(_context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    """Complete the last name of a comma-separated list."""
    done, comma, last = typed.rpartition(",")
    names = [name for name in (*OPERATIONS, *MUTATION_CLASSES) if name not in done.split(",")]
    return [f"{done}{comma}{name}" for name in names if name.startswith(last)]


def directories(
    _context: click.Context, _option: click.Parameter, typed: str
) -> list[CompletionItem]:
    return [CompletionItem(typed, type="dir")]


def sessions(gjc: Client, typed: str, *, anywhere: bool) -> list[CompletionItem]:
    """Complete the `@name` of a live session, or any id of the repository's once one is begun."""
    if typed and not is_name(typed):
        found = {row.id: row.cwd for row in gjc.sessions() if not row.deleted}
    else:
        rows = gjc.overview("all" if anywhere else "repo")
        found = {row.name: f"{row.group.replace('_', ' ')} in {row.cwd}" for row in rows}
    # A shell would run or split anything else.
    return [
        CompletionItem(word, help=printable(about))
        for word, about in found.items()
        if word.startswith(typed) and re.fullmatch(r"@?[\w.-]+", marks_as_letters(word))
    ]
