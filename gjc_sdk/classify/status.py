"""How a turn stands, and why one failed."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum
from typing import Literal, TypeAlias

import attrs

from gjc_sdk._base.text import scrub
from gjc_sdk.classify.quota import is_spent, resets_at

_MAX_MESSAGE = 2000

MYPY = False  # mypy takes this name for true, and pyright does not.


class Status(StrEnum):
    """How a prompt's turn stands. Only `SUCCEEDED` is success. After `UNKNOWN`, do not resend."""

    SUCCEEDED = "succeeded"
    NO_RESULT = "no_result"
    CANCELLED = "cancelled"
    CUT_SHORT = "cut_short"
    FAILED = "failed"
    RUNNING = "running"
    WAITING_FOR_ANSWER = "waiting_for_answer"
    UNKNOWN = "unknown"

    if MYPY:
        _UNLISTED = ""


if MYPY:
    # This makes a misspelt word a type error, in the way that `StateName` explains.
    class _Word(Status):  # type: ignore[misc]
        succeeded = "succeeded"
        no_result = "no_result"
        cancelled = "cancelled"
        cut_short = "cut_short"
        failed = "failed"
        running = "running"
        waiting_for_answer = "waiting_for_answer"
        unknown = "unknown"
        _unlisted = ""

    StatusName: TypeAlias = Literal[
        Status.SUCCEEDED, Status.NO_RESULT, Status.CANCELLED, Status.CUT_SHORT, Status.FAILED,
        Status.RUNNING, Status.WAITING_FOR_ANSWER, Status.UNKNOWN,
        _Word.succeeded, _Word.no_result, _Word.cancelled, _Word.cut_short, _Word.failed,
        _Word.running, _Word.waiting_for_answer, _Word.unknown,
    ]  # fmt: skip
else:
    StatusName: TypeAlias = Status


@attrs.frozen(kw_only=True)
class Failure:
    """Why the model's provider failed a turn.

    Attributes:
        status: Its HTTP status.
        code: The provider's code, such as `insufficient_quota`.
        message: The provider's message.
        quota_spent: Whether these show that the quota is spent. A passing rate limit does not.
        resets_at: When a spent quota returns, if the message says.
    """

    status: int | None = None
    code: str | None = None
    message: str | None = None
    quota_spent: bool = False
    resets_at: datetime | None = None

    def __str__(self) -> str:
        facts = ", ".join(filter(None, (f"HTTP {self.status}" * bool(self.status), self.code)))
        words = (self.message or "").removeprefix(f"{self.status} ").partition("\n")[0]
        return " ".join(
            filter(
                None,
                (
                    f"The provider failed{f' ({facts})' * bool(facts)}{':' if words else '.'}",
                    words and f"{words.rstrip('.')}.",
                    "The quota is spent." * self.quota_spent,
                ),
            )
        )


def failure_of(
    status: int | None, code: str | None, message: str | None, at: datetime | None = None
) -> Failure:
    """Judge a provider's error, which came at the time `at`."""
    message = message and scrub(message[:_MAX_MESSAGE])
    spent = is_spent(message or "", status, code)
    resets = resets_at(message, at) if spent and message and at else None
    return Failure(status=status, code=code, message=message, quota_spent=spent, resets_at=resets)
