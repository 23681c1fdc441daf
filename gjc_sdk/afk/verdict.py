"""From a runner's output to its verdict. No I/O."""

from __future__ import annotations

import re
from collections.abc import Iterable

from gjc_sdk._base.text import excerpt, scrub_text
from gjc_sdk.afk.attempt import Verdict
from gjc_sdk.errors import UsageError

DONE = "<promise>DONE</promise>"
BLOCKED = "<promise>BLOCKED</promise>"

TAIL_LINES = 50
TAIL_CHARACTERS = 16_384

_SENTINELS = {DONE: Verdict.DONE, BLOCKED: Verdict.BLOCKED}
_EXHAUSTION = (
    "usage limit",
    "weekly limit",
    "weekly cap",
    "session limit",
    "session exhausted",
    "try again later",
    "quota",
    "rate_limit_error",
    r"HTTP[ _](?:429|402)\b",  # Hermes's words, and GJC's code provider_http_429.
    "provider_rate_limit",
)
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
    def scrubbed(self) -> str:
        text = self.text
        if len(self._body) > TAIL_CHARACTERS and text.startswith(_CUT):
            # A cut line may have lost the word that marks its secret.
            text = text.partition("\n")[2] or _CUT + "".join(text.split(maxsplit=2)[2:])
        return scrub_text(text)


def exhaustion_pattern(more: str | Iterable[str]) -> re.Pattern[str]:
    """Join the known signs of an exhausted quota and a user's regular expressions."""
    expressions = [more] if isinstance(more, str) else list(more)
    for expression in expressions:
        try:
            # In a group, as it will be, so that a global flag is refused here too.
            re.compile(expression)
            matches_anything = re.compile(f"(?:{expression})").search("") is not None
        except (re.error, TypeError) as error:
            raise _unusable(expression, str(error)) from None
        if matches_anything:
            raise _unusable(expression, "it matches any output")
    joined = "|".join(f"(?:{expression})" for expression in (*_EXHAUSTION, *expressions))
    try:
        return re.compile(joined, re.IGNORECASE)
    except re.error as error:
        raise _unusable("|".join(expressions), str(error)) from None


def _unusable(expression: object, cause: str) -> UsageError:
    return UsageError(
        "invalid_argument",
        f"'{excerpt(str(expression))}' cannot be a sign of exhaustion: {cause}. "
        "Give a regular expression, such as 'out of credits'.",
    )


def judge(message: Tail, complaints: Tail | None, exhaustion: re.Pattern[str]) -> Verdict:
    """Give the verdict. `complaints` is the stderr of a runner that did not end well."""
    if message.claim is not None:
        return message.claim
    if any(tail and exhaustion.search(tail.text) for tail in (message, complaints)):
        return Verdict.EXHAUSTED
    return Verdict.NO_SENTINEL
