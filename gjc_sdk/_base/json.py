"""JSON from outside, parsed within limits and without surprises."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from gjc_sdk.errors import UsageError

JsonObject = dict[str, Any]

MAX_DEPTH = 128
MAX_EXACT_INTEGER = 2**53

# A JSON string, or else what people add to JSON by hand: comments, and then trailing commas.
_STRING = r'("(?:[^"\\]|\\.)*+"?)'
_COMMENT = _STRING + r"|(?://|#)[^\r\n]*|/\*.*?(?:\*/|\Z)"
_TRAILING_COMMA = _STRING + r"|,(?=\s*[]}])"


class OutOfRange(str):
    """The text of a number that JavaScript could not have meant. No typed field accepts it."""

    __slots__ = ()


def loads(data: bytes | bytearray | str) -> Any:
    """Parse UTF-8 JSON, or raise `ValueError`."""
    text = data if isinstance(data, str) else data.decode("utf-8-sig")
    try:
        value = _DECODER.decode(text)
        too_deep = text.count("[") + text.count("{") > MAX_DEPTH and _is_too_deep(value)
    except RecursionError:
        too_deep = True
    if too_deep:
        raise ValueError(f"it nests deeper than {MAX_DEPTH} levels")
    return value


def loads_by_hand(text: str) -> Any:
    """Parse JSON that a person typed, or raise `ValueError`."""
    for extra in (_COMMENT, _TRAILING_COMMA):
        # Blanked and not removed, so that an error's line and column stay true.
        text = re.sub(extra, lambda hit: hit[1] or re.sub(r"\S", " ", hit[0]), text, flags=re.S)
    return loads(text)


def dumps(value: object, *, ascii: bool = True) -> bytes:
    """Serialise on one line. ASCII survives every locale; else it is UTF-8, as GJC writes it."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False, ensure_ascii=ascii)
    return text.encode(errors="backslashreplace")  # A lone surrogate becomes its JSON escape.


def copy_of(value: object) -> Any:
    """Return a private copy of a caller's input, or refuse what JSON cannot hold."""
    try:
        return json.loads(dumps(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError("invalid_argument", f"The input is not JSON data: {error}.") from None


def object_at(value: object, *keys: str) -> JsonObject:
    """Return the object under these keys, or an empty one if anything else is there."""
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value if isinstance(value, dict) else {}


def list_at(value: Mapping[str, Any], key: str) -> list[Any]:
    """Return the list under this key, or an empty one if anything else is there."""
    found = value.get(key)
    return found if isinstance(found, list) else []


def text_at(value: Mapping[str, Any], key: str) -> str | None:
    """Return the text under this key, or `None` if anything else is there."""
    found = value.get(key)
    return found if type(found) is str else None


def _integer(text: str) -> int | OutOfRange:
    if len(text) <= 17 and abs(number := int(text)) <= MAX_EXACT_INTEGER:
        return number
    return OutOfRange(text)


def _real(text: str) -> float | OutOfRange:
    return number if math.isfinite(number := float(text)) else OutOfRange(text)


_DECODER = json.JSONDecoder(parse_int=_integer, parse_float=_real, parse_constant=OutOfRange)


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [
            child
            for item in containers
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    return True
