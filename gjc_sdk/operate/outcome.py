"""What became of a prompt. No I/O."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, ClassVar

import attrs

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.records import Document, Result, wire
from gjc_sdk._base.time import now
from gjc_sdk.classify.field import Field, Reason, unread
from gjc_sdk.classify.status import Failure as Failure
from gjc_sdk.classify.status import Status as Status
from gjc_sdk.classify.status import StatusName
from gjc_sdk.inspect import recipe
from gjc_sdk.inspect.records import Gate
from gjc_sdk.operate.inputs import reference

STATUS = "turn.prompt_status"
SKILL_PREFIX = "skill:"
"""Marks the reference of a skill's turn, which GJC keeps apart from those of prompts."""

# The prompt and the start of its turn are stamped one after the other, in either order.
_STAMPING = timedelta(milliseconds=250)
_BY_IDS = re.compile(r"turn:(?P<commandId>[\w-]{1,60}):(?P<turnId>[\w-]{1,60})", re.ASCII)


def _plain_reference(op_ref: str | None) -> str:
    return str(reference(op_ref))


def reference_to(ids: Mapping[str, Any]) -> str | None:
    """Make a reference out of the host's own ids, for a turn that could be given none."""
    made = f"turn:{ids.get('commandId')}:{ids.get('turnId')}"
    return made if ids.get("commandId") and ids.get("turnId") and ids_in(made) else None


def ids_in(op_ref: str) -> dict[str, str] | None:
    found = _BY_IDS.fullmatch(op_ref)
    return found.groupdict() if found else None


@attrs.frozen
class Handle(Document):
    """Names one prompt. It can be stored, and works from any process while the host lives.

    Attributes:
        session_id: The session that the prompt is for.
        op_ref: The prompt's reference.
    """

    schema: ClassVar[str] = "gjc-sdk.handle"

    session_id: str
    op_ref: str = attrs.field(converter=_plain_reference)

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: object, _handler: object) -> JsonObject:
        """Let a tool that is made from `wait` or `status` take a handle as its two texts."""
        text = {"type": "typed-dict-field", "schema": {"type": "str"}}
        return {
            "type": "function-after",
            "function": {"type": "no-info", "function": lambda given: cls(**given)},
            "schema": {"type": "typed-dict", "fields": {"session_id": text, "op_ref": text}},
        }


@attrs.frozen(kw_only=True)
class Outcome(Result):
    """What is known of a prompt. It is true only if its turn succeeded.

    Attributes:
        status: How its turn stands.
        ended: Whether GJC says that the turn is over. A turn that failed has ended too.
        reason: GJC's stop reason or error code, or why the status is `unknown`.
        message: What GJC, or this package, said of a failure.
        failure: The provider's error, or `None` if the turn ended without one.
        reply: The agent's reply to the prompt. If GJC then reminded it of open work, and it did
            more, its later replies follow after a blank line.
        replies: Each of the agent's final messages, including its answers to GJC's reminders.
        reply_whole: Whether `reply` has a value, and all of it.
        pending: The questions that the turn waits on.
        questions: The value of `pending`. It is also empty if that could not be read.
        working: Whether the agent was at work at the last look of a wait.
        unchanged_since: Since when a wait has seen no change in the fields that its `inputs` name.
        goal_continues: Whether an active goal keeps the agent running after the turn.
    """

    schema: ClassVar[str] = "gjc-sdk.outcome"

    session_id: str
    op_ref: str
    status: StatusName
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
    failure: Field[Failure | None] = unread(STATUS, "observed_at")
    pending: Field[tuple[Gate, ...]] = unread(recipe.GATES, "observed_at")
    working: Field[bool] = unread(recipe.CONTEXT, "observed_at")
    unchanged_since: Field[datetime] = unread(recipe.CONTEXT, "observed_at")

    @classmethod
    def _blank(cls, handle: Handle, status: StatusName, **known: Any) -> Outcome:
        at = now()
        return cls(
            session_id=handle.session_id,
            op_ref=handle.op_ref,
            status=status,
            reply=Field.unknown(STATUS, at, Reason.ABSENT),
            goal_continues=Field.unknown(recipe.GOAL, at, Reason.NOT_REQUESTED),
            observed_at=at,
            **known,
        )

    @property
    def ok(self) -> bool:
        """Whether the turn succeeded."""
        return self.status == Status.SUCCEEDED

    @property
    def text(self) -> str | None:
        """The whole reply, or `None` if there is none or only a part of it could be read."""
        return self.reply.get() or None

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
        "outcome.providerCode",
        "outcome.providerDiagnostic.code",
        "outcome.providerDiagnostic.category",
        default=None,
    )
    provider_status: int | None = wire("outcome.providerDiagnostic.httpStatus", default=None)
    accepted_at: datetime | None = wire("acceptedAt", default=None)
    started_at: datetime | None = wire("startedAt", default=None)
    ended_at: datetime | None = wire("terminalAt", default=None)

    @property
    def since(self) -> datetime | None:
        """From when the transcript's entries are this turn's. A queued one starts late."""
        if self.accepted_at is None or self.started_at is None:
            return self.accepted_at
        return max(self.accepted_at, self.started_at - _STAMPING)

    @property
    def ended(self) -> bool:
        return self.status in ("terminal_ok", "failed")

    @property
    def running(self) -> bool:
        return self.status in ("accepted", "in_flight")


_STOPPED: dict[str, StatusName] = {
    "cancelled": Status.CANCELLED,
    "max_tokens": Status.CUT_SHORT,
    "max_turn_requests": Status.CUT_SHORT,
    "refusal": Status.CUT_SHORT,
}


def judge(record: PromptRecord, reply: Field[str]) -> tuple[StatusName, str | None]:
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
