"""Names in any script."""

from __future__ import annotations

import unicodedata

# Persian and Sinhala spell with these.
_JOINERS = "\u200c\u200d"


def folded(name: str) -> str:
    """Return what is equal for names that differ only in case or in Unicode form."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold())


def marks_as_letters(name: str) -> str:
    r"""Put a letter for each accent or vowel sign of a word, since `\w` does not match those."""
    result = [""]
    for character in name:
        is_mark = unicodedata.category(character) in ("Mn", "Mc") or character in _JOINERS
        result.append("a" if is_mark and result[-1].isalpha() else character)
    return "".join(result)
