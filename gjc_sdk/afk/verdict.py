"""From a runner's output to its verdict. No I/O.

A sentinel is the agent's to give. A spent quota never is: it is read from the error of a run that
failed, since an agent may well write about quotas.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime
from itertools import filterfalse
from typing import NamedTuple

from gjc_sdk._base.text import excerpt, scrub
from gjc_sdk._base.time import now
from gjc_sdk.afk.attempt import Verdict
from gjc_sdk.classify import quota
from gjc_sdk.errors import UsageError

DONE = "<promise>DONE</promise>"
BLOCKED = "<promise>BLOCKED</promise>"

TAIL_LINES = 50
TAIL_CHARACTERS = 16_384

_SENTINELS: dict[str, Verdict] = {DONE: Verdict.DONE, BLOCKED: Verdict.BLOCKED}
_TRY_LATER = 75
# How programs begin an error, as in `HTTP 402: ...`, `openai.RateLimitError: ...` or `ERROR: ...`.
_ERROR = re.compile(
    r"(?![\s\"'`>*-])\W{0,4}(?:\d[\d:.TZ -]{4,40}\W{0,3})?"  # No quote or list. Perhaps a time.
    r"(?:(?:\w{1,20} )?[\w.]{0,80}(?:error|exception|fatal)(?: code)?[:\]]|HTTP \d{3}\b"
    r"|API call failed|you(?:.ve| have|.re)? (?:hit|reached|exceeded|out) )",
    re.IGNORECASE,
)
# How an agent reports on its work.
_PROSE = re.compile(
    r"(?<!\S)I[ '\u2019]"
    r"|^\W*(?:Let me|Done\b|(?:Add|Chang|Fix|Implement|Remov|Renam|Updat)(?:ed|ing) )"
)
_LAST_LINES = 3
_CUT = "…"


def claim_of(text: str) -> Verdict | None:
    """Return the sentinel that stands alone on the last non-blank line, if one does."""
    return _SENTINELS.get(text.rstrip().rpartition("\n")[2].strip())


class Tail:
    """The end of a stream of text, in bounded memory."""

    def __init__(self) -> None:
        self._body = ""
        # Kept apart, so that no flood of blank lines pushes the last words out.
        self._blanks = ""

    def add(self, text: str) -> None:
        text = self._blanks + text
        words = text.rstrip()
        self._blanks = text[len(words) :]
        if len(self._blanks) > TAIL_LINES:
            before, newline, indent = self._blanks.rpartition("\n")
            self._blanks = before[:1] + newline + indent[-TAIL_LINES:]
        self._body += words
        if len(self._body) > TAIL_CHARACTERS:
            # With the mark, what is left of a long line cannot pass for a sentinel.
            self._body = _CUT + self._body[-TAIL_CHARACTERS:]

    @property
    def claim(self) -> Verdict | None:
        return claim_of(self._body)

    @property
    def text(self) -> str:
        return "\n".join(self._body.replace("\r\n", "\n").split("\n")[-TAIL_LINES:]).lstrip("\n")

    @property
    def whole(self) -> str | None:
        """All of the text, or `None` if there is none or only its end is left."""
        return self._body if 0 < len(self._body) <= TAIL_CHARACTERS else None

    @property
    def scrubbed(self) -> str:
        text = self.text
        if len(self._body) > TAIL_CHARACTERS and text.startswith(_CUT):
            # A cut line may have lost the word that marks its secret.
            text = text.partition("\n")[2] or _CUT + "".join(text.split(maxsplit=2)[2:])
        return scrub(text)


class Limit(NamedTuple):
    """What ended a run: a spent quota, or a rate limit that outlasted the runner's retries."""

    resets_at: datetime | None = None


def limit_in(error: str, status: int | None = None, code: str | None = None) -> Limit | None:
    return Limit(quota.resets_at(error, now())) if quota.is_limited(error, status, code) else None


def limit_after_exit(exit_code: int, *outputs: Tail) -> Limit | None:
    """Find a limit in the error of a process that failed. Some print theirs on stdout."""
    if not 0 < exit_code < 128:  # It ended well, or by a signal.
        return None
    errors, last_lines = [], []
    for output in outputs:
        lines = [line for line in output.text.split("\n") if line.strip()]
        if starts := [index for index, line in enumerate(lines) if _ERROR.match(line)]:
            first, *rest = lines[starts[-1] :]
            errors.append([first, *filterfalse(_PROSE.search, rest)])
        last_lines.append([*filterfalse(_PROSE.search, lines[-_LAST_LINES:])])
    # Where something is marked as an error, what merely comes last is the agent's.
    limits = (limit_in("\n".join(lines)) for lines in errors or last_lines)
    return next(filter(None, limits), Limit() if exit_code == _TRY_LATER else None)


def user_signs(expressions: str | Iterable[str]) -> list[re.Pattern[str]]:
    """Compile a user's own signs of a spent quota."""
    signs = []
    for expression in [expressions] if isinstance(expressions, str) else expressions:
        try:
            signs.append(re.compile(expression, re.IGNORECASE))
            if signs[-1].search(""):
                raise re.error("it matches any output")
        except (re.error, TypeError) as error:
            raise UsageError(
                "invalid_argument",
                f"'{excerpt(str(expression))}' cannot be a sign of a spent quota: {error}. "
                "Give a regular expression, such as 'out of credits'.",
            ) from None
    return signs
