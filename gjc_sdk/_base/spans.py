"""The one way to read a span of time, and to write one."""

from __future__ import annotations

import math
import re

from gjc_sdk._base.text import excerpt
from gjc_sdk.errors import UsageError

AMOUNT = (
    r"(\d{1,9}(?:\.\d+)?) ?"
    r"(ms|w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?![a-z])"
)
"""A number and its unit, in lower case."""

_SECONDS = {"ms": 0.001, "m": 60, "s": 1, "h": 3600, "d": 86_400, "w": 604_800}
_MAX_CHARACTERS = 100


def seconds_in(name: str, text: str) -> float:
    """Read a span such as `90`, `45m` or `1h 30min`, or refuse it under its `name`."""
    words = text.strip().lower()
    try:
        seconds = float(words)
    except ValueError:
        is_span = len(words) < _MAX_CHARACTERS and re.fullmatch(f"(?:{AMOUNT} ?)+", words)
        seconds = sum_of_amounts(words) if is_span else math.nan
    if not 0 < seconds < math.inf:
        raise UsageError(
            "invalid_argument",
            f'{name} must be a positive number of seconds, or a span such as "45m" or "1h30m", '
            f"and is '{excerpt(text, 40)}'.",
        )
    return seconds


def duration(seconds: float) -> str:
    """Spell a span for people."""
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def sum_of_amounts(words: str) -> float:
    """Add up, in seconds, each `AMOUNT` in a text."""
    amounts = re.findall(AMOUNT, words)
    return sum(float(n) * _SECONDS.get(unit, _SECONDS[unit[0]]) for n, unit in amounts)
