"""Text from a session or a user: kept as text, and without credentials."""

from __future__ import annotations

import codecs
import re
from typing import Any, TypeVar, cast

from gjc_sdk.errors import UsageError

T = TypeVar("T")

# Controls, lone surrogates, and all that is invisible or that reorders or breaks a line. Only the
# two selectors that choose an emoji's style are left alone.
_ACTIVE = re.compile(
    "[\x00-\x1f\x7f-\x9f\xad\u034f\u0600-\u0605\u061c\u06dd\u070f\u115f\u1160\u17b4\u17b5"
    "\u180b-\u180f\u200b-\u200f\u2028-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0d\ufeff"
    "\uffa0\ufff0-\ufffb\U00013430-\U0001343f\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    "\U000e0000-\U000e0fff]"
)

QUOTE = "  | "


def printable(text: str, *, multiline: bool = False) -> str:
    """Spell out every character that a terminal would act on, or that a reader would not see."""
    kept = "\n\t" if multiline else ""
    if multiline:
        text = text.replace("\r\n", "\n")
    return _ACTIVE.sub(lambda hit: hit[0] if hit[0] in kept else ascii(hit[0])[1:-1], text)


def quoted(text: str) -> str:
    """Set somebody else's words apart, so that no line of them can pass for one of ours."""
    return "\n".join(QUOTE + line for line in printable(text, multiline=True).split("\n"))


def fenced(text: str, language: str = "") -> str:
    """Put text into a Markdown code block that nothing in it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def excerpt(text: str, limit: int = 200) -> str:
    """Make foreign text fit into one line of a message."""
    return printable(text[:limit]) + ("…" if len(text) > limit else "")


def decode(data: bytes, name: str, errors: str = "strict") -> str:
    """Read text as editors save it: UTF-8 with or without a BOM, or UTF-16 with one."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig", errors)
    except UnicodeDecodeError as error:
        raise UsageError(
            "invalid_encoding", f"{name} is not UTF-8 text (byte {error.start}). Save it as UTF-8."
        ) from None


REDACTED = "[redacted]"

# The words for which GJC's CLI removes a key from its output.
_SECRET_WORD = r"secret|token|password|credential|authorization|api[_-]?key"
_SECRET_KEY = re.compile(_SECRET_WORD, re.IGNORECASE)
_RESUME_CURSOR = "checkpointToken"
_ANSWER_BINDING = "answer_binding"  # Whoever has it can answer the Coordinator's question.
_IN_TEXT = (
    rf"(?i)((?:{_SECRET_WORD})\w{{0,20}}[\"']?\s?[:=]\s?(?:bearer\s|basic\s)?|bearer\s)"
    r"""(?:"[^"]*"|'[^']*'|[^\s&,;]+)"""
    r"|(://)[^/\s@]+(?=@)"
    r"|\b(?:sk|ghp|gho|github_pat|xox[a-z])[-_][\w-]{12,}"
)


def looks_secret(key: str) -> bool:
    """Say whether GJC's CLI would remove this key."""
    return _SECRET_KEY.search(key) is not None


def scrub(value: T, *, keep_text: bool = False) -> T:
    """Mask what looks like a credential, in text or anywhere in JSON.

    All that lies under a secret-looking key is masked too, except token counts and cursors.

    Args:
        keep_text: Go by the keys alone. This is for what a caller asked to read or to send, where
            a line of code that merely names a token must arrive whole.
    """

    def masked(item: Any, under: str) -> Any:
        if isinstance(item, dict):
            return {k: masked(v, k if _hides(k) else under) for k, v in item.items()}
        if isinstance(item, list):
            return [masked(child, under) for child in item]
        is_count = isinstance(item, int | float) and "token" in under.lower()
        if under and not (is_count or item is None or isinstance(item, bool)):
            return REDACTED
        if isinstance(item, str) and not keep_text:
            return re.sub(_IN_TEXT, lambda hit: (hit[1] or hit[2] or "") + REDACTED, item)
        return item

    return cast("T", masked(value, ""))


def _hides(key: str) -> bool:
    return key == _ANSWER_BINDING or (key != _RESUME_CURSOR and looks_secret(key))
