"""What became of a prompt. No I/O."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum
from typing import ClassVar

import attrs

from gjc_sdk._records import Document, wire
from gjc_sdk.classify.field import Field
from gjc_sdk.inspect.records import Gate
from gjc_sdk.operate.inputs import reference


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
class Outcome(Document):
    """What is known of a prompt.

    Attributes:
        status: How its turn stands.
        ended: Whether GJC says that the turn is over. Ended is not succeeded.
        reason: GJC's stop reason or error code, or why the status is `unknown`.
        message: What GJC, or this package, said of a failure.
        reply: The turn's last words.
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
    provider_code: str | None = wire("outcome.providerCode", default=None)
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
