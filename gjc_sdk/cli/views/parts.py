"""The pieces that views share. A label is always a word, so that colour only adds to it."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from rich.table import Table
from rich.text import Text

from gjc_sdk._base.text import excerpt, printable
from gjc_sdk._base.time import now
from gjc_sdk.core import Field, Label, Reason

_COLOURS = {
    Label.CONFIRMED: "green",
    Label.INFERRED: "cyan",
    Label.STALE: "yellow",
    Label.UNAVAILABLE: "red",
    Label.UNKNOWN: "magenta",
}


def plain(text: object, style: str = "") -> Text:
    return Text(printable(str(text)), style=style)


def in_quotes(words: str) -> str:
    """Put a session's words on one line, in quotation marks that they cannot close."""
    line = excerpt(" ".join(words.split()), 400)
    return '"' + line.replace('"', "'") + '"'


def table(*headings: str) -> Table:
    drawn = Table(box=None, pad_edge=False, header_style="dim", padding=(0, 1))
    for heading in headings:
        drawn.add_column(heading, overflow="fold")
    return drawn


def amount(cost: Field[float]) -> str:
    """Spell a cost that has a value."""
    return f"{'at least ' * cost.partial}{cost.value:,.4f}"


def label(field: Field[Any]) -> Text:
    drawn = Text(field.label.value, style=_COLOURS[field.label])
    reasons = [r for r in (field.reason, field.earlier_reason) if r not in (None, Reason.DERIVED)]
    if reasons:
        drawn.append(plain(f" ({', '.join(map(str, reasons))})", "dim"))
    return drawn


def ago(moment: datetime | None) -> str:
    if moment is None:
        return ""
    seconds = max(0.0, (now() - moment).total_seconds())
    for unit, size in (("d", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= size:
            return f"{seconds // size:.0f} {unit} ago"
    return f"{seconds:.0f} s ago"
