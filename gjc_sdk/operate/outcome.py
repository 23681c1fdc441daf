"""What became of a prompt. No I/O."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import ClassVar

import attrs

from gjc_sdk._base.json import JsonObject, object_at
from gjc_sdk._base.records import wire
from gjc_sdk._base.time import now
from gjc_sdk.classify.field import Field, Reason, unread
from gjc_sdk.classify.judge import Facts
from gjc_sdk.classify.status import Status
from gjc_sdk.inspect import recipe
from gjc_sdk.inspect.records import Gate
from gjc_sdk.operate.handle import Handle
from gjc_sdk.operate.results import Seen, TurnResult

STATUS = "turn.prompt_status"

# The prompt and the start of its turn are stamped one after the other, in either order.
_STAMPING = timedelta(milliseconds=250)


def outcome_from_version_1(outcome: JsonObject) -> JsonObject:
    """Upgrade a turn's result. A spent quota was `failed` in it."""
    is_spent = object_at(outcome, "failure", "value").get("quota_spent") is True
    if outcome["status"] == Status.FAILED and is_spent:
        return outcome | {"status": Status.EXHAUSTED.value}
    return outcome


@attrs.frozen(kw_only=True)
class Outcome(TurnResult):
    """What is known of a prompt. It is true only if its turn succeeded.

    Attributes:
        op_ref: The prompt's reference.
        questions: The value of `pending`. It is also empty if that could not be read.
        unchanged_since: Since when a wait has seen no change in the fields that its `inputs` name.
    """

    schema: ClassVar[str] = "gjc-sdk.outcome"
    version: ClassVar[int] = 2
    _upgrades: ClassVar = {1: outcome_from_version_1}

    op_ref: str
    questions: tuple[Gate, ...] = ()
    unchanged_since: Field[datetime] = unread(recipe.CONTEXT, "observed_at")

    @property
    def handle(self) -> Handle:
        """The handle to go on waiting with."""
        return Handle(self.session_id, self.op_ref)


def first_seen(handle: Handle, facts: Facts) -> Seen[Outcome]:
    """Start what is known of a prompt from nothing but these facts."""
    at = now()
    blank = Outcome(
        status=Status.UNKNOWN,
        session_id=handle.session_id,
        op_ref=handle.op_ref,
        reply=Field.unknown(STATUS, at, Reason.ABSENT),
        observed_at=at,
    )
    return Seen(blank, facts)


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
