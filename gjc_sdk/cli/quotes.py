"""A session's words, with a bar before each line.

A terminal wraps a long line by itself, and the rest would start without the bar, as a line of ours
does. So at a terminal we wrap them first.
"""

from __future__ import annotations

import re

from rich.cells import cell_len, chop_cells

from gjc_sdk._base.text import QUOTE, printable

_NARROWEST = 8


class Quote:
    """Quotes a text that arrives in pieces.

    Args:
        width: The terminal's columns, or `None` if lines may be of any length.
    """

    def __init__(self, width: int | None) -> None:
        self._room = width and max(width - len(QUOTE), _NARROWEST)
        self._column: int | None = None  # `None` until the line has its bar.
        self._held = ""

    def add(self, piece: str) -> str:
        """Return what to print for the next piece."""
        piece = self._held + piece
        # The next piece may start with the rest of a CRLF.
        self._held = "\r" * piece.endswith("\r")
        text = printable(piece.removesuffix("\r"), multiline=True)
        if self._room:
            text = text.replace("\t", "    ")
        pattern = r"\n| +|[^ \n]+" if self._room else r"\n|[^\n]+"
        return "".join(map(self._place, re.findall(pattern, text)))

    def end(self) -> str:
        """Return what to print so that a line of ours can follow."""
        self._held = ""
        return "" if self._column is None else self._place("\n")

    def _place(self, word: str) -> str:
        bar, column = QUOTE * (self._column is None), self._column or 0
        if word == "\n":
            self._column = None
            return bar + word
        if not self._room or column + cell_len(word) <= self._room:
            self._column = column + cell_len(word)
            return bar + word
        if word.isspace():
            self._column = self._room
            return bar
        lines = chop_cells(word, self._room)
        self._column = cell_len(lines[-1])
        return bar + f"\n{QUOTE}".join([""] * bool(column) + lines)


def fold_quotes(text: str, width: int | None) -> str:
    """Wrap the quoted lines of a text to a terminal's width, and leave the others whole."""
    if width is None:
        return text
    return "\n".join(
        Quote(width).add(line.removeprefix(QUOTE)) or line if line.startswith(QUOTE) else line
        for line in text.split("\n")
    )
