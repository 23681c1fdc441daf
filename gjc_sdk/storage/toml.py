"""The one way to read a TOML file that a person typed, and to name the line of a mistake."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gjc_sdk._base.files import read_lines
from gjc_sdk._base.text import excerpt, printable
from gjc_sdk.errors import UsageError

_STRING_OR_COMMENT = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#[^\n]*''', re.DOTALL
)
_KEY_LINE = re.compile(r"""\s*(?P<table>\[*)\s*["']?(?P<key>[^\s"'=.\[\]]+)["']?\s*[=.\]]""")
_ESCAPES = {"b": "a backspace", "f": "a form feed"}
# Where a line break or a tab can simply be typed, these are most likely a piece of code or a path.
_ESCAPES_IN_LINES = _ESCAPES | {"n": "a line break", "r": "a carriage return", "t": "a tab"}
_KEEP_BACKSLASHES = "To keep backslashes as they are, put the text between ''' and '''."


def _normal(key: str) -> str:
    return key.strip().lower().replace("-", "_")


class TomlFile:
    """A file of keys, and perhaps an array of tables. A key's case, `-` and `_` do not matter.

    Its methods take the `number` of a table: that in the array from 1, or 0 for the top.

    Args:
        code: The code of its errors.
        array: The name of the array.

    Attributes:
        top: What the file holds, by its keys in lower case and with `_`.
    """

    def __init__(self, path: Path, *, limit: int, code: str, array: str | None = None) -> None:
        self.path = path
        self._code = code
        self._array = array
        self._text = read_lines(path, limit=limit)
        document = self._parse()
        self._refuse_accidental_escapes()
        self.top = self.by_normal_key(0, document)

    def by_normal_key(self, number: int, table: Mapping[str, Any]) -> dict[str, Any]:
        found = {}
        for key, value in table.items():
            if _normal(key) in found:
                raise self.mistake(number, key, f"'{excerpt(key)}' is spelt in two ways.")
            found[_normal(key)] = value
        return found

    def place(self, number: int, key: str | None) -> str:
        """Say where a key is, or with `None` where its table is."""
        line = self._line(number, key and _normal(key)) or self._line(number, None)
        parts = str(self.path), line and f"line {line}", number and f"{self._array} {number}"
        return ", ".join(part for part in parts if part)

    def mistake(self, number: int, key: str | None, cause: str) -> UsageError:
        return UsageError(self._code, printable(f"{self.place(number, key)}: {cause}"))

    def _parse(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self._text)
        except (ValueError, RecursionError) as error:
            message = f"{self.path} is not valid TOML: {excerpt(str(error))}."
            if re.match(r"Unescaped '\\'|Invalid hex|Escaped character", str(error)):
                message += f" {_KEEP_BACKSLASHES}"
            elif hit := re.search(r"at line (\d+), column (\d+)", str(error)):
                rest = self._text.split("\n")[int(hit[1]) - 1][int(hit[2]) - 1 :]
                if "Invalid value" in str(error) and rest[:1].strip():
                    message += " Text goes between straight quotes."
                # Spelt out, since a curly quote or a no-break space looks like the right one.
                message += f" From there it reads: {ascii(rest[:30])[1:-1]}" * bool(rest)
            raise UsageError(self._code, message) from None

    def _refuse_accidental_escapes(self) -> None:
        for string in _STRING_OR_COMMENT.finditer(self._text):
            if not string[0].startswith('"'):
                continue
            meanings = _ESCAPES_IN_LINES if string[0].startswith('"""') else _ESCAPES
            for escape in re.finditer(r"\\(.)", string[0]):
                if meaning := meanings.get(escape[1]):
                    line = self._text.count("\n", 0, string.start() + escape.start()) + 1
                    cause = f"Between double quotes, TOML reads {escape[0]} as {meaning}."
                    raise UsageError(
                        self._code, f"{self.path}, line {line}: {cause} {_KEEP_BACKSLASHES}"
                    )

    def _line(self, number: int, key: str | None) -> int | None:
        """Find a key's line, or with `None` the table's own. `tomllib` keeps no places."""
        # A text of several lines may hold what looks like a key.
        bare = _STRING_OR_COMMENT.sub(lambda hit: "\n" * hit[0].count("\n") or hit[0], self._text)
        tables = 0
        for line, text in enumerate(bare.split("\n"), 1):
            if not (hit := _KEY_LINE.match(text)):
                continue
            found = _normal(hit["key"])
            if (hit["table"], found) == ("[[", self._array):
                tables += 1
                if (tables, None) == (number, key):
                    return line
            elif found == key and (0 if hit["table"] else tables) == number:
                return line
        return None
