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
from gjc_sdk.afk.attempt import (
    CHANGES_UNREAD,
    NO_SENTINEL,
    NOT_COMMITTED,
    RATE_LIMITED,
    SAYS_BLOCKED,
    AttemptChanges,
)
from gjc_sdk.core import Field, Judgement, Status, quota
from gjc_sdk.errors import UsageError

DONE = "<promise>DONE</promise>"
BLOCKED = "<promise>BLOCKED</promise>"

TAIL_LINES = 50
TAIL_CHARACTERS = 16_384

_SENTINELS = {DONE: Judgement(Status.SUCCEEDED), BLOCKED: SAYS_BLOCKED}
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


def claim_of(text: str) -> Judgement | None:
    """Return what a sentinel claims, if one stands alone on the last non-blank line."""
    return _SENTINELS.get(text.rstrip().rpartition("\n")[2].strip())


def with_claim(end: Judgement, claim: Judgement | None, *, has_sign: bool) -> Judgement:
    """Say how the work stands, given how its run ended and what the runner said last.

    Args:
        has_sign: Whether the output has one of the user's own signs of a spent quota.
    """
    if claim is not None:
        return claim
    if has_sign and end.status not in (Status.WAITING_FOR_ANSWER, Status.EXHAUSTED):
        return Judgement(Status.EXHAUSTED, None, "Its output has your sign of a spent quota.")
    return NO_SENTINEL if end.status is Status.SUCCEEDED else end


def with_changes(work: Judgement, changes: Field[AttemptChanges], branch: str | None) -> Judgement:
    """Let a success stand only if a merge of `branch` would bring all of the work."""
    if work.status is not Status.SUCCEEDED:
        return work
    but = "The runner says that it is done, but"
    if (found := changes.get()) is None:
        message = f"{but} Git cannot tell whether its work is committed ({changes.reason})."
        return Judgement(Status.UNKNOWN, CHANGES_UNREAD, message)
    if found.uncommitted:
        return Judgement(Status.NO_RESULT, NOT_COMMITTED, f"{but} not all is committed.")
    if branch is not None and found.branch != branch:
        return Judgement(Status.NO_RESULT, NOT_COMMITTED, f"{but} it left its branch.")
    if found.strays:
        return Judgement(Status.NO_RESULT, NOT_COMMITTED, f"{but} {', and '.join(found.strays)}.")
    return work


class OutputTail:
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
    def claim(self) -> Judgement | None:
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
    is_spent: bool = True

    @property
    def end(self) -> Judgement:
        if self.is_spent:
            return Judgement(Status.EXHAUSTED, None, "The quota is spent.")
        return Judgement(Status.FAILED, RATE_LIMITED, "The provider limits the rate of requests.")


def limit_in(error: str, status: int | None = None, code: str | None = None) -> Limit | None:
    if not quota.is_limited(error, status, code):
        return None
    return Limit(quota.resets_at(error, now()), quota.is_spent(error, status, code))


def limit_after_exit(exit_code: int, *outputs: OutputTail) -> Limit | None:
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
