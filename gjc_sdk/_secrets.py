"""Keeping credentials out of records and messages."""

from __future__ import annotations

import re
from typing import Any

REDACTED = "[redacted]"

# The words for which GJC's CLI removes a key from its output.
_SECRET_WORD = r"secret|token|password|credential|authorization|api[_-]?key"
_SECRET_KEY = re.compile(_SECRET_WORD, re.IGNORECASE)
_RESUME_CURSOR = "checkpointToken"
_IN_TEXT = (
    rf"(?i)((?:{_SECRET_WORD})\w{{0,20}}[\"']?\s?[:=]\s?(?:bearer\s|basic\s)?|bearer\s)"
    r"""(?:"[^"]*"|'[^']*'|[^\s&,;]+)"""
    r"|(://)[^/\s@]+(?=@)"
    r"|\b(?:sk|ghp|gho|github_pat|xox[a-z])[-_][\w-]{12,}"
)


def looks_secret(key: str) -> bool:
    """Say whether GJC's CLI would remove this key."""
    return _SECRET_KEY.search(key) is not None


def scrub(value: Any, *, _under: str = "") -> Any:
    """Mask what lies under secret-looking keys. Token counts and cursors are not secrets."""
    if isinstance(value, dict):
        return {
            key: scrub(item, _under=key if key != _RESUME_CURSOR and looks_secret(key) else _under)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [scrub(item, _under=_under) for item in value]
    is_count = isinstance(value, int | float) and "token" in _under.lower()
    if not _under or is_count or value is None or isinstance(value, bool):
        return value
    return REDACTED


def scrub_text(text: str) -> str:
    """Mask what looks like a credential in free text."""
    return re.sub(_IN_TEXT, lambda hit: (hit[1] or hit[2] or "") + REDACTED, text)
