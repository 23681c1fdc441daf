"""What became of a prompt. No I/O."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum
from typing import ClassVar

import attrs

from gjc_sdk._records import Document, wire
from gjc_sdk._secrets import scrub_text
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.classify.quota import is_spent
from gjc_sdk.inspect.records import Gate
from gjc_sdk.operate.inputs import reference

STATUS = "turn.prompt_status"

_MAX_MESSAGE = 2000


@attrs.frozen
class Handle(Document):
    """Names one prompt. It can be stored, and works from any process while the host lives.

    Attributes:
        session_id: The session that the prompt is for.
        op_ref: The prompt's reference.
    """

    schema: ClassVar[str] = "gjc-sdk.handle"

    session_id: str
    op_ref: str = attrs.field(converter=reference)


class Status(StrEnum):
    """How a prompt's turn stands. Only `SUCCEEDED` is success, and `UNKNOWN` means hold."""

    SUCCEEDED = "succeeded"
    NO_RESULT = "no_result"
    CANCELLED = "cancelled"
    CUT_SHORT = "cut_short"
    FAILED = "failed"
    RUNNING = "running"
    WAITING_FOR_ANSWER = "waiting_for_answer"
    UNKNOWN = "unknown"


@attrs.frozen(kw_only=True)
class Failure:
    """Why the model's provider failed a turn.

    Attributes:
        status: Its HTTP status.
        code: Its own code, such as `insufficient_quota`.
        message: Its own words.
        quota_spent: Whether these show that the quota is spent. A passing rate limit does not.
    """

    status: int | None = None
    code: str | None = None
    message: str | None = None
    quota_spent: bool = False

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


def failure_of(status: int | None, code: str | None, message: str | None) -> Failure:
    message = message and scrub_text(message[:_MAX_MESSAGE])
    spent = is_spent(message or "", status, code)
    return Failure(status=status, code=code, message=message, quota_spent=spent)


@attrs.frozen(kw_only=True)
class Outcome(Document):
    """What is known of a prompt.

    Attributes:
        status: How its turn stands.
        ended: Whether GJC says that the turn is over. Ended is not succeeded.
        reason: GJC's stop reason or error code, or why the status is `unknown`.
        message: What GJC, or this package, said of a failure.
        failure: The provider's error, or `None` if the turn ended without one.
        reply: The agent's reply to the prompt. If GJC then reminded it of open work, and it did
            more, its later replies follow after a blank line.
        replies: Every message with which the agent meant to stop, answers to reminders too.
        reply_whole: Whether `reply` has a value, and all of it.
        questions: The gates that the turn waits on.
        goal_continues: Whether an active goal keeps the agent running after the turn.
    """

    schema: ClassVar[str] = "gjc-sdk.outcome"

    session_id: str
    op_ref: str
    status: Status
    ended: bool = False
    reason: str | None = None
    message: str | None = None
    reply: Field[str]
    reply_whole: bool = False
    questions: tuple[Gate, ...] = ()
    goal_continues: Field[bool]
    accepted_at: datetime | None = None
    ended_at: datetime | None = None
    observed_at: datetime
    replies: tuple[str, ...] = ()
    failure: Field[Failure | None] = attrs.field()

    @failure.default
    def _no_failure_known(self) -> Field[Failure | None]:
        return Field.unknown(STATUS, self.observed_at, Reason.ABSENT)

    @property
    def handle(self) -> Handle:
        """The handle to go on waiting with."""
        return Handle(self.session_id, self.op_ref)


@attrs.frozen(kw_only=True)
class PromptRecord:
    """The host's record of a prompt."""

    status: str
    receipt_state: str | None = wire("receiptState", default=None)
    text: str | None = wire("content.text", default=None)
    truncated: bool | None = wire("content.truncated", default=None)
    stop_reason: str | None = wire("outcome.reason", default=None)
    error_code: str | None = wire("error.code", "outcome.code", default=None)
    error_message: str | None = wire("error.message", "outcome.message", default=None)
    provider_code: str | None = wire(
        "outcome.providerCode", "outcome.providerDiagnostic.code", default=None
    )
    provider_status: int | None = wire("outcome.providerDiagnostic.httpStatus", default=None)
    accepted_at: datetime | None = wire("acceptedAt", default=None)
    ended_at: datetime | None = wire("terminalAt", default=None)

    @property
    def ended(self) -> bool:
        return self.status in ("terminal_ok", "failed")

    @property
    def running(self) -> bool:
        return self.status in ("accepted", "in_flight")


_STOPPED = {
    "cancelled": Status.CANCELLED,
    "max_tokens": Status.CUT_SHORT,
    "max_turn_requests": Status.CUT_SHORT,
    "refusal": Status.CUT_SHORT,
}


def judge(record: PromptRecord, reply: Field[str]) -> tuple[Status, str | None]:
    """Give an ended turn its status and reason. GJC calls nearly all of these `terminal_ok`."""
    if record.stop_reason in _STOPPED:
        return _STOPPED[record.stop_reason], record.stop_reason
    if record.error_code == "aborted":
        return Status.CANCELLED, record.error_code
    if record.status == "failed" or record.error_code:
        return Status.FAILED, record.provider_code or record.error_code
    if record.stop_reason != "end_turn":
        return Status.UNKNOWN, record.stop_reason or "no_stop_reason"
    if not reply.has_value:
        return Status.UNKNOWN, "reply_unreadable"
    return Status.SUCCEEDED if reply.value.strip() else Status.NO_RESULT, record.stop_reason
