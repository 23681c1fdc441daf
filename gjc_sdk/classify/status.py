"""How work stands, and why a provider failed it."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum

import attrs

from gjc_sdk._base.text import scrub
from gjc_sdk.classify.quota import is_spent, resets_at

_MAX_MESSAGE = 2000


class Status(StrEnum):
    """How a turn, a task or a delegation stands. The same ending has the same status in each.

    Only `SUCCEEDED` is success. After `UNKNOWN`, do not send the prompt again.
    """

    NOT_STARTED = "not_started"
    RUNNING = "running"
    WAITING_FOR_ANSWER = "waiting_for_answer"
    PAUSED = "paused"
    SUCCEEDED = "succeeded"
    NO_RESULT = "no_result"
    CANCELLED = "cancelled"
    CUT_SHORT = "cut_short"
    FAILED = "failed"
    CHECK_FAILED = "check_failed"
    EXHAUSTED = "exhausted"
    OVER_BUDGET = "over_budget"
    TIMED_OUT = "timed_out"
    UNKNOWN = "unknown"


UNDER_WAY = frozenset({Status.RUNNING, Status.WAITING_FOR_ANSWER})
"""The agent has the work, and has not finished it."""

FAILURES = frozenset({Status.FAILED, Status.EXHAUSTED})
"""The turn ended in an error."""

STOPPED_BY_US = frozenset({Status.OVER_BUDGET, Status.TIMED_OUT})
"""One of the caller's limits ended the work."""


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
