"""What has become of a prompt's turn: one look at it, or following it."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from typing import Any

import attrs

from gjc_sdk._base.json import object_at
from gjc_sdk._base.records import MISFIT, from_wire
from gjc_sdk._base.text import scrub
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.classify.field import Field, Label, Reason, items_of
from gjc_sdk.classify.rules import State, derive, derive_state
from gjc_sdk.classify.status import Failure, Status, StatusName, failure_of
from gjc_sdk.discover.rows import Session
from gjc_sdk.errors import GjcError, SetupError, UsageError
from gjc_sdk.inspect import recipe
from gjc_sdk.inspect.history import Ending, read_ending
from gjc_sdk.inspect.labelling import Fields
from gjc_sdk.inspect.paging import Pager
from gjc_sdk.inspect.reader import Reader
from gjc_sdk.inspect.replies import Replies, goes_on_from, read_replies, replies_in
from gjc_sdk.inspect.transcript import Entry
from gjc_sdk.operate.following import Limits, Look, Progress, Sight, Verdict, follow, to_the_end
from gjc_sdk.operate.outcome import (
    SKILL_PREFIX,
    STATUS,
    Handle,
    Outcome,
    PromptRecord,
    ids_in,
    judge,
)
from gjc_sdk.operate.waiting import for_host, signs_in, unchanged_since
from gjc_sdk.transport.envelope import malformed

# With these the caller is asking in the wrong place. Any other refusal leaves the fate unknown.
_MISDIRECTED = ("other_repository", "unsafe_session_id")
PUSHED = "message_end"
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "aborted": "cancelled"}
ALL_SIGNS = (recipe.GATES, recipe.CONTEXT, recipe.GOAL, recipe.STATS)
# Most turns that are short end within this many looks, which read no more than they must.
_LIGHT_LOOKS = 2
# How often the reply of an ended turn is read again after a failure.
_REREADS = 3


async def read_record(
    reader: Reader, row: Session, op_ref: str, deadline: Deadline
) -> PromptRecord:
    ids = ids_in(op_ref)
    if op_ref.startswith(SKILL_PREFIX):
        input = {"clientRef": op_ref}
        raw = (await reader.router.query(row, "skill.invoke_status", deadline, input)).get("result")
    elif ids or reader.router.stream_to(row):
        input = ids or {"clientRef": op_ref}
        raw = (await reader.router.query(row, STATUS, deadline, input)).get("result")
    else:
        ask = functools.partial(reader.router.way.prompt_status, row, op_ref)
        raw = await reader.router.answered(STATUS, ask, deadline)
    try:
        # GJC's command wraps the record in `status`. We take that form on every way.
        return from_wire(object_at(raw, "status") or raw, PromptRecord)
    except MISFIT:
        raise malformed(STATUS, "it has no status") from None


class TurnFollower:
    """Looks at one prompt's turn.

    Args:
        row: The session's row, if it has just been selected.
        to_rest: Follow on after the turn's end, until the agent is at rest.
        thorough: Read every sign of change from the first look on.

    Attributes:
        ran_on: Whether the agent may have worked on after the turn's end.
        fields: The session's fields that the newest look read.
        heard: Gives the turn's messages, if all of them were pushed to us as they came.
        pushed: How many frames of the turn were pushed to us. Each is a sign of change.
    """

    def __init__(
        self,
        reader: Reader,
        handle: Handle,
        row: Session | None = None,
        *,
        to_rest: bool = False,
        thorough: bool = False,
    ) -> None:
        if not isinstance(handle, Handle):
            raise UsageError("invalid_argument", "Pass a Handle: Handle(session_id, op_ref).")
        self.fields: Fields = {}
        self.heard: Callable[[], Sequence[Entry] | None] = lambda: None
        self.pushed: Callable[[], int] | None = None
        self._reader = reader
        self._handle = handle
        self._to_rest = to_rest
        self._thorough = thorough or to_rest
        self.row = row
        self._pid = None if row is None else row.pid
        self._ended: Outcome | None = None
        self.ran_on = False
        self._looks = 0
        self._rereads = 0

    async def status(self, deadline: Deadline) -> Outcome:
        """Look once."""
        try:
            return (await self.look(deadline)).value
        except GjcError as error:
            return self._unreadable(error)

    async def wait(self, deadline: Deadline, limits: Limits) -> Outcome:
        """Look until the rules end the wait."""
        return self.outcome_of(await to_the_end(self.follow(deadline, limits)))

    def follow(
        self,
        deadline: Deadline,
        limits: Limits,
        rest: Callable[[float], Awaitable[object]] = asyncio.sleep,
    ) -> AsyncGenerator[Progress[Outcome], None]:
        """Yield each step of a wait. `outcome_of` says what one comes to."""
        if self.row is not None:
            limits = attrs.evolve(limits, seen_live=True)
        if self._to_rest:
            limits = attrs.evolve(limits, running_on=float("inf"))
        return follow(self.look, deadline, lambda: for_host(limits, self._pid), rest)

    def outcome_of(self, step: Progress[Outcome]) -> Outcome:
        if step.error is not None:
            unread = self._unreadable(step.error)
            if self._ended is None:
                return unread
            # The turn's end is known for good. Only what the agent does now is not.
            working = Field.unavailable(recipe.CONTEXT, now(), step.error.code)
            return attrs.evolve(self._ended, working=working)
        assert step.value is not None
        since = unchanged_since(step, is_read="stats.output" in signs_in(self.fields))
        outcome = attrs.evolve(step.value, unchanged_since=since)
        if step.verdict in (Verdict.TIMED_OUT, Verdict.STALLED) and not outcome.message:
            reason = "stalled" if step.verdict is Verdict.STALLED else outcome.reason
            return attrs.evolve(outcome, reason=reason, message=_standing(outcome))
        return outcome

    async def look(self, deadline: Deadline) -> Look[Outcome]:
        self._looks += 1
        try:
            row = self.row = self.row or await self._reader.select(self._handle, deadline)
            self._pid, self._handle = row.pid, Handle(row.id, self._handle.op_ref)
            return await self._look(row, deadline)
        except GjcError:
            self.row = None  # Only a new row can tell whether the host is still there.
            raise

    async def _look(self, row: Session, deadline: Deadline) -> Look[Outcome]:
        outcome = self._ended
        if outcome is None:
            record = await read_record(self._reader, row, self._handle.op_ref, deadline)
            outcome = await self._of_record(row, record, deadline)
        if outcome.status is Status.UNKNOWN and not outcome.ended:
            return Look(outcome, Sight.DONE)
        if not outcome.ended:
            is_light = self._looks <= _LIGHT_LOOKS and not self._thorough
            await self._read(row, (recipe.GATES,) if is_light else ALL_SIGNS, deadline)
            return self._open(outcome)
        # A reply that could not be read just now may be readable at the next look.
        self._ended = outcome if outcome.reply.has_value else None
        wanted = (recipe.GOAL, recipe.STATS) if self._thorough else (recipe.GOAL,)
        await self._read(row, ALL_SIGNS if self._to_rest else wanted, deadline)
        goes_on = derive(lambda status: status == "active", self.fields, "goal.status")
        outcome = attrs.evolve(outcome, goal_continues=goes_on, observed_at=now())
        if outcome.reply.label is Label.UNAVAILABLE and self._rereads < _REREADS:
            self._rereads += 1
            return Look(outcome, Sight.WORKING)
        if not self._to_rest:
            return Look(outcome, Sight.RUNNING_ON)
        look = self._after_the_end(outcome)
        self.ran_on = self.ran_on or look.sight is not Sight.DONE or self._looks == 1
        if look.sight is Sight.DONE and self.ran_on:
            return attrs.evolve(look, value=await self._at_rest(row, look.value, deadline))
        return look

    async def _read(self, row: Session, queries: tuple[str, ...], deadline: Deadline) -> None:
        # On one connection, a reply that follows another at once is held back by TCP for 40 ms.
        at_once = 1 if self._reader.router.stream_to(row) else None
        readings = await self._reader.readings(row, queries, deadline, at_once)
        errors = [reading.error for reading in readings.values() if reading.error]
        if len(errors) == len(ALL_SIGNS):
            raise errors[0]
        self.fields = {name: f for r in readings.values() for name, f in r.fields.items()}

    def _open(self, outcome: Outcome) -> Look[Outcome]:
        outcome = self._with_activity(outcome)
        if outcome.questions:
            sight = Sight.ASKING
        else:
            sight = Sight.QUIET if outcome.working.get() is False else Sight.WORKING
        if not outcome.pending.has_value:
            cause = outcome.pending.reason
            message = f"Its questions could not be read ({cause}), so one may be waiting."
            outcome = attrs.evolve(outcome, message=message)
        return self._seen(outcome, sight)

    def _after_the_end(self, outcome: Outcome) -> Look[Outcome]:
        outcome, state = self._with_activity(outcome), derive_state(self.fields).get()
        if outcome.questions:
            return self._seen(outcome, Sight.ASKING)
        if state is State.IDLE or (
            outcome.status is not Status.SUCCEEDED and outcome.working.get() is False
        ):
            # After a failure or an abort, GJC does not go on with a goal or a queue by itself.
            return self._seen(outcome, Sight.DONE)
        return self._seen(
            outcome, Sight.QUIET if outcome.working.get() is False else Sight.RUNNING_ON
        )

    def _with_activity(self, outcome: Outcome) -> Outcome:
        pending = self.fields["gates.pending"]
        return attrs.evolve(
            outcome,
            status=Status.WAITING_FOR_ANSWER if items_of(pending) else outcome.status,
            pending=pending,
            questions=items_of(pending),
            working=self.fields.get("context.streaming", outcome.working),
        )

    def _seen(self, outcome: Outcome, sight: Sight) -> Look[Outcome]:
        whole = all(field.reason != "timeout" for field in self.fields.values())
        pushed = {} if self.pushed is None else {"stream": self.pushed()}
        return Look(outcome, sight, signs_in(self.fields) | pushed, whole)

    async def _at_rest(self, row: Session, outcome: Outcome, deadline: Deadline) -> Outcome:
        """Take in what the agent said, and how it fared, while it ran on after its turn."""
        if outcome.status is not Status.SUCCEEDED or outcome.accepted_at is None:
            return outcome
        async with Pager(self._reader.router, row, deadline) as pager:
            said = await read_replies(pager, outcome.accepted_at, outcome.ended_at, to_rest=True)
            if not said.reply.has_value:
                return (
                    attrs.evolve(outcome, reply=said.reply, reply_whole=False)
                    if self._looks > 1
                    else outcome
                )
            if said.each != outcome.replies:
                outcome = attrs.evolve(
                    outcome, reply=said.reply, replies=said.each, reply_whole=True
                )
            if said.last is None or said.last.text:
                return outcome
            ending = await read_ending(pager, said.last, said.reply.source)
        if ending.get() is not None and ending.value.stop_reason == "stop":
            return outcome
        record = _completed(PromptRecord(status="terminal_ok"), ending.get())
        return _judged(outcome, record, said, ending)

    async def _of_record(self, row: Session, record: PromptRecord, deadline: Deadline) -> Outcome:
        outcome = self._blank(
            Status.RUNNING, accepted_at=record.accepted_at, ended_at=record.ended_at
        )
        if record.running:
            return outcome
        if not record.ended:
            return attrs.evolve(
                outcome,
                status=Status.UNKNOWN,
                reason="no_record" if record.status == "unknown" else record.status,
                message="The host does not say what became of this reference. That does not prove "
                "that the prompt never ran: read the transcript before you send it again.",
            )
        async with Pager(self._reader.router, row, deadline.share(0.75)) as pager:
            said = await _replies(pager, record, self.heard())
            # The record hides the provider's words, and a terminal session's may say only "ended".
            is_told = record.stop_reason is not None and not record.error_code
            ending: Field[Ending] = Field.unknown(STATUS, now(), Reason.ABSENT)
            if not is_told and said.last is not None:
                ending = await read_ending(pager, said.last, PUSHED)
        return _judged(outcome, _completed(record, ending.get()), said, ending)

    def _unreadable(self, error: GjcError) -> Outcome:
        if isinstance(error, SetupError | UsageError) or error.code in _MISDIRECTED:
            raise error
        return self._blank(Status.UNKNOWN, reason=error.code, message=error.message)

    def _blank(self, status: StatusName, **known: Any) -> Outcome:
        return Outcome._blank(self._handle, status, **known)


def _standing(outcome: Outcome) -> str:
    """Say how a turn stood when a wait for it ran out."""
    working = {
        True: "The agent is at work.",
        False: "The agent is not at work.",
        None: "Whether the agent is at work was not read.",
    }[outcome.working.get()]
    if (since := outcome.unchanged_since.get()) is None:
        return working
    if "stream" in outcome.unchanged_since.inputs:
        return f"{working} It last showed any change at {since:%H:%M:%S} UTC."
    return f"{working} Its state and its use of tokens have not changed since {since:%H:%M:%S} UTC."


def _judged(
    outcome: Outcome, record: PromptRecord, said: Replies, ending: Field[Ending]
) -> Outcome:
    status, reason = judge(record, said.reply)
    failure = _failure(status, record, ending)
    message = record.error_message and scrub(record.error_message)
    if (cause := failure.get()) is not None:
        message = str(cause)
    elif status is Status.FAILED and not failure.has_value:
        message = f"{message or ''} If the provider failed, its error could not be read.".lstrip()
    return attrs.evolve(
        outcome,
        status=status,
        ended=True,
        reason=reason,
        message=message,
        failure=failure,
        reply=said.reply,
        replies=said.each,
        reply_whole=said.reply.has_value and not said.reply.partial,
        pending=Field.inferred((), STATUS, now(), Reason.DERIVED),
    )


async def _replies(pager: Pager, record: PromptRecord, heard: Sequence[Entry] | None) -> Replies:
    """A record holds at most the first 16 KiB of a turn's last message. The transcript has all."""
    said = Replies(Field.unknown(STATUS, now(), Reason.ABSENT))
    if heard:
        said = replies_in(heard, PUSHED, now())
    elif record.since and record.ended_at:
        said = await read_replies(pager, record.since, record.ended_at)
    last = record.text
    if last is None:
        if not said.reply.has_value and record.receipt_state in ("missing", "absent"):
            return said._replace(reply=Field.inferred("", STATUS, now(), Reason.DERIVED))
        return said
    agree = bool(said.each) and goes_on_from(last.strip(), said.each[-1].strip())
    if agree and (len(said.each) > 1 or record.truncated is not False):
        return said
    if record.truncated is False:
        return Replies(Field.confirmed(last, STATUS, now()), (last,), said.last)
    return Replies(Field.inferred(last, STATUS, now(), Reason.PARTIAL), (), said.last)


def _completed(record: PromptRecord, ending: Ending | None) -> PromptRecord:
    """Fill in a stop reason that the record lacks, from the turn's last message."""
    if ending is None or record.stop_reason or record.error_code:
        return record
    if ending.stop_reason == "error":
        return attrs.evolve(record, error_code="agent_error")
    return attrs.evolve(record, stop_reason=_STOP_REASONS.get(ending.stop_reason))


def _failure(status: Status, record: PromptRecord, ending: Field[Ending]) -> Field[Failure | None]:
    if status is Status.UNKNOWN:
        return Field.unknown(STATUS, now(), Reason.ABSENT)
    if status is not Status.FAILED:
        return Field.inferred(None, STATUS, now(), Reason.DERIVED)
    if (end := ending.get()) and end.stop_reason == "error":
        found = failure_of(
            end.status or record.provider_status,
            end.code or record.provider_code,
            end.message,
            record.ended_at or now(),
        )
        return Field.confirmed(found, ending.source, ending.observed_at)
    if record.provider_status or record.provider_code:
        found = failure_of(record.provider_status, record.provider_code, None)
        return Field.confirmed(found, STATUS, now())
    return Field.unknown(ending.source, now(), ending.reason or Reason.ABSENT)
