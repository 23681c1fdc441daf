"""Text from a session or a user, kept as text."""

from __future__ import annotations

import codecs
import re

from gjc_sdk.errors import UsageError

# Controls, the marks that reorder or break a line, and lone surrogates.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, *, multiline: bool = False) -> str:
    """Spell out every character that a terminal would act on."""
    kept = "\n\t" if multiline else ""
    if multiline:
        text = text.replace("\r\n", "\n")
    return _ACTIVE.sub(lambda hit: hit[0] if hit[0] in kept else ascii(hit[0])[1:-1], text)


def excerpt(text: str, limit: int = 200) -> str:
    """Make foreign text fit into one line of a message."""
    return printable(text[:limit]) + ("…" if len(text) > limit else "")


def decode(data: bytes, name: str) -> str:
    """Read text as editors save it: UTF-8 with or without a BOM, or UTF-16 with one."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(
            "invalid_encoding", f"{name} is not UTF-8 text (byte {error.start}). Save it as UTF-8."
        ) from None
