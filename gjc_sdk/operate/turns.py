"""What has become of a prompt's turn: one look at it, or following it."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from datetime import timedelta
from typing import NamedTuple

import attrs

from gjc_sdk._base.records import MISFIT, from_wire
from gjc_sdk._base.text import scrub
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.classify.field import Field, Label, Reason, items_of
from gjc_sdk.classify.judge import STALLED, Facts, status_of_turn
from gjc_sdk.classify.rules import State, awaited_jobs, derive, derive_state
from gjc_sdk.classify.status import Failure, Status, failure_of
from gjc_sdk.discover.rows import Session
from gjc_sdk.errors import GjcError, SetupError, UsageError
from gjc_sdk.inspect import recipe
from gjc_sdk.inspect.history import Ending, read_ending
from gjc_sdk.inspect.jobs import can_wake, leftovers, named, schedules_left, starts_work
from gjc_sdk.inspect.labelling import fields_in
from gjc_sdk.inspect.paging import Pager
from gjc_sdk.inspect.reader import Reader
from gjc_sdk.inspect.replies import Replies, goes_on_from, read_replies, replies_in
from gjc_sdk.inspect.transcript import Entry
from gjc_sdk.operate.following import Limits, Look, Progress, Sight, Verdict, follow, to_the_end
from gjc_sdk.operate.handle import SKILL_PREFIX, Handle, ids_in
from gjc_sdk.operate.meter import Meter
from gjc_sdk.operate.outcome import STATUS, Outcome, PromptRecord, first_seen
from gjc_sdk.operate.results import Seen
from gjc_sdk.operate.waiting import for_host, signs_in, unchanged_since
from gjc_sdk.transport.envelope import malformed

# With these the caller is asking in the wrong place. Any other refusal leaves the fate unknown.
_MISDIRECTED = ("other_repository", "unsafe_session_id")
PUSHED = "message_end"
ALL_SIGNS = (recipe.GATES, recipe.CONTEXT, recipe.GOAL, recipe.STATS, recipe.JOBS)
# Most turns that are short end within this many looks, which read no more than they must.
_LIGHT_LOOKS = 2
_WHOLE_LOOK_AT_A_QUESTION = 5
# How often the reply of an ended turn is read again after a failure.
_REREADS = 3
# A goal's change and the end of its turn are stamped one after the other, in either order.
_STAMPING = timedelta(seconds=1)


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
        return from_wire(raw, PromptRecord)
    except MISFIT:
        raise malformed(STATUS, "it has no status") from None


class Pushed(NamedTuple):
    """What the session has pushed of a turn so far.

    Attributes:
        frames: How many frames, each a sign of change, or `None` if nothing is listening.
        messages: The turn's messages, if all of them came.
    """

    frames: int | None = None
    messages: Sequence[Entry] | None = None


class TurnFollower:
    """Looks at one prompt's turn.

    Args:
        row: The session's row, if it has just been selected.
        to_rest: Follow on after the turn's end, until the agent is at rest. A turn that started a
            subagent or a background command is followed so anyway, since its end settles nothing.
        thorough: Read every sign of change from the first look on.
        pushed: Gives what the prompt's own stream has heard.

    Attributes:
        ran_on: Whether the agent may have worked on after the turn's end.
    """

    def __init__(
        self,
        reader: Reader,
        handle: Handle,
        row: Session | None = None,
        *,
        to_rest: bool = False,
        thorough: bool = False,
        pushed: Callable[[], Pushed] = Pushed,
    ) -> None:
        if not isinstance(handle, Handle):
            raise UsageError("invalid_argument", "Pass a Handle: Handle(session_id, op_ref).")
        self._reader = reader
        self._handle = handle
        self._to_rest = to_rest
        self._thorough = thorough or to_rest
        self._pushed = pushed
        self.row = row
        self._pid = None if row is None else row.pid
        self._ended: Seen[Outcome] | None = None
        self.ran_on = False
        self._looks = 0
        self._asking: Look[Seen[Outcome]] | None = None
        self._rereads = 0
        self._meter = Meter()
        self._schedules = 0
        self._has_jobs = False
        self._is_past = False

    @property
    def to_rest(self) -> bool:
        return self._to_rest or self._has_jobs

    async def status(self, deadline: Deadline) -> Outcome:
        """Look once."""
        try:
            return (await self.look(deadline)).value.result
        except GjcError as error:
            return self._unreadable(error).result

    async def wait(self, deadline: Deadline, limits: Limits) -> Outcome:
        """Look until the rules end the wait."""
        return self.seen_at(await to_the_end(self.follow(deadline, limits))).result

    def follow(
        self,
        deadline: Deadline,
        limits: Limits,
        rest: Callable[[float], Awaitable[object]] = asyncio.sleep,
    ) -> AsyncGenerator[Progress[Seen[Outcome]], None]:
        """Yield each step of a wait. `seen_at` says what one comes to."""
        if self.row is not None:
            limits = attrs.evolve(limits, seen_live=True)
        return follow(self.look, deadline, lambda: for_host(limits, self._pid), rest)

    def seen_at(self, step: Progress[Seen[Outcome]]) -> Seen[Outcome]:
        if step.error is not None:
            return self._unreadable(step.error)
        assert step.value is not None
        since = unchanged_since(step, is_read="stats.output" in signs_in(step.value.fields))
        seen = step.value.showing(unchanged_since=since)
        note = seen.facts.note or _standing(seen.result)
        if step.verdict is Verdict.STALLED:
            return seen.knowing(unseen=STALLED, note=note)
        if step.verdict is Verdict.TIMED_OUT:
            return seen.knowing(delay="timeout", note=note)
        return seen

    async def look(self, deadline: Deadline) -> Look[Seen[Outcome]]:
        self._looks += 1
        try:
            row = self.row = self.row or await self._reader.select(self._handle, deadline)
            self._pid, self._handle = row.pid, Handle(row.id, self._handle.op_ref)
            look = await self._same_question(row, deadline) or await self._look(row, deadline)
            self._asking = look if look.sight is Sight.ASKING else None
            return look
        except GjcError:
            self.row = None  # Only a new row can tell whether the host is still there.
            raise

    async def _same_question(self, row: Session, deadline: Deadline) -> Look[Seen[Outcome]] | None:
        """A question can wait for hours, so most looks only see whether it still does."""
        last, self._asking = self._asking, None
        if last is None or self._looks % _WHOLE_LOOK_AT_A_QUESTION == 0:
            return None
        pending = (await self._reader.fields(row, recipe.GATES, deadline))["gates.pending"].get()
        return last if pending and pending == last.value.result.pending.get() else None

    async def _look(self, row: Session, deadline: Deadline) -> Look[Seen[Outcome]]:
        seen = self._ended
        if seen is None:
            record = await read_record(self._reader, row, self._handle.op_ref, deadline)
            seen = await self._of_record(row, record, deadline)
        if seen.facts.unseen:
            return Look(seen, Sight.DONE)
        if not seen.facts.ended:
            is_light = self._looks <= _LIGHT_LOOKS and not self._thorough
            queries = (recipe.GATES,) if is_light else ALL_SIGNS
            look = self._open(await self._read(seen, row, queries, deadline))
            # An agent streams while it asks. One look is no proof, as its queries are not at once.
            for _ in range(2):
                if look.sight is not Sight.ASKING or look.value.result.working.get():
                    return look
                look = self._open(await self._read(seen, row, ALL_SIGNS, deadline))
            if look.sight is Sight.ASKING and look.value.result.working.get() is False:
                return Look(look.value.knowing(asks=False, is_cut_off=True), Sight.DONE)
            return look
        # A reply that could not be read just now may be readable at the next look.
        reply = seen.result.reply
        self._ended = seen if reply.has_value else None
        wanted = (recipe.GOAL, recipe.JOBS, *[recipe.STATS] * self._thorough)
        seen = await self._read(seen, row, ALL_SIGNS if self.to_rest else wanted, deadline)
        if not self.to_rest and _has_own_job(seen):  # GJC can send a command to the background.
            self._has_jobs = True
            seen = await self._read(seen, row, ALL_SIGNS, deadline)
        seen = _with_goal(seen, to_rest=self.to_rest)
        if reply.label is Label.UNAVAILABLE and self._rereads < _REREADS:
            self._rereads += 1
            return Look(seen, Sight.WORKING)
        if not self.to_rest:
            return Look(self._with_leftovers(seen), Sight.DONE)
        if self._is_past and not (self._to_rest or _has_own_job(seen)):
            # Whatever the agent does now, it does for a later prompt.
            return Look(await self._at_rest(row, seen, deadline), Sight.DONE)
        look = self._after_the_end(seen)
        self.ran_on = self.ran_on or look.sight is not Sight.DONE or self._looks == 1
        if look.sight is not Sight.DONE:
            return look
        # A subagent can have ended, and the agent have answered, between two looks.
        is_outdated = self.ran_on or self._has_jobs or self._meter.saw_subagent
        seen = await self._at_rest(row, look.value, deadline) if is_outdated else look.value
        return attrs.evolve(look, value=self._with_leftovers(self._metered(seen)))

    def _take_in(self, said: Replies) -> None:
        self._meter.take_in(said.entries)
        self._schedules = schedules_left(said.entries)
        self._has_jobs |= starts_work(said.entries)
        self._is_past = said.is_past

    def _metered(self, seen: Seen[Outcome]) -> Seen[Outcome]:
        return attrs.evolve(seen, fields=self._meter.labelled(seen.fields, seen.result.accepted_at))

    def _with_leftovers(self, seen: Seen[Outcome]) -> Seen[Outcome]:
        return seen.knowing(left_running=leftovers(items_of(seen.result.jobs), self._schedules))

    async def _read(
        self, seen: Seen[Outcome], row: Session, queries: tuple[str, ...], deadline: Deadline
    ) -> Seen[Outcome]:
        # On one connection, a reply that follows another at once is held back by TCP for 40 ms.
        at_once = 1 if self._reader.router.stream_to(row) else None
        readings = await self._reader.readings(row, queries, deadline, at_once)
        errors = [reading.error for reading in readings.values() if reading.error]
        if len(errors) == len(ALL_SIGNS):
            raise errors[0]
        fields = fields_in(readings)
        seen = seen.showing(observed_at=now(), jobs=fields.get("jobs.running", seen.result.jobs))
        return self._metered(attrs.evolve(seen, fields=fields))

    def _open(self, seen: Seen[Outcome]) -> Look[Seen[Outcome]]:
        seen = _with_activity(seen)
        outcome = seen.result
        if seen.facts.asks:
            sight = Sight.ASKING
        else:
            sight = Sight.QUIET if outcome.working.get() is False else Sight.WORKING
        if not outcome.pending.has_value:
            cause = outcome.pending.reason
            seen = seen.knowing(
                note=f"Its questions could not be read ({cause}), so one may be waiting."
            )
        return self._look_of(seen, sight)

    def _after_the_end(self, seen: Seen[Outcome]) -> Look[Seen[Outcome]]:
        seen = _with_activity(seen)
        working = seen.fields["context.streaming"]
        # After a failure or an abort, GJC does not go on with a goal or a queue by itself.
        has_stopped = status_of_turn(seen.facts) is not Status.SUCCEEDED and working.get() is False
        awaited = awaited_jobs(seen.fields, seen.result.ended_at)
        fields = {**seen.fields, "jobs.awaited": awaited}
        # A job's result wakes it even then.
        busy = derive(bool, fields, "jobs.awaited" if items_of(awaited) else "jobs.undelivered")
        busy = busy if awaited.has_value else derive(bool, fields, "jobs.awaited")
        if seen.facts.asks:
            sight = Sight.ASKING
        elif (has_stopped and busy.get() is False) or derive_state(fields).get() is State.IDLE:
            sight = Sight.DONE
        else:
            sight = Sight.QUIET if working.get() is False and not busy.get() else Sight.RUNNING_ON
        at_rest = derive(lambda _: sight is Sight.DONE, seen.fields, "context.streaming")
        if sight is Sight.QUIET and not busy.has_value:
            at_rest = busy
            note = f"Its jobs could not be read ({busy.reason}), so a subagent may be at work."
            seen = seen.knowing(note=note)
        elif jobs := items_of(awaited):
            seen = seen.knowing(note=f"It waits for {', '.join(map(named, jobs))}.")
        seen = seen.showing(at_rest=at_rest).knowing(runs_on=sight is not Sight.DONE)
        return self._look_of(seen, sight)

    def _look_of(self, seen: Seen[Outcome], sight: Sight) -> Look[Seen[Outcome]]:
        whole = all(field.reason != "timeout" for field in seen.fields.values())
        frames = self._pushed().frames
        pushed = {} if frames is None else {"stream": frames}
        return Look(seen, sight, signs_in(seen.fields) | pushed, whole)

    async def _at_rest(
        self, row: Session, seen: Seen[Outcome], deadline: Deadline
    ) -> Seen[Outcome]:
        """Take in what the agent said, and how it fared, while it ran on after its turn."""
        outcome = seen.result
        # An agent that waits for a job may end its turn without a word.
        ended_well = status_of_turn(seen.facts) in (Status.SUCCEEDED, Status.NO_RESULT)
        if not ended_well or outcome.accepted_at is None:
            return seen
        async with Pager(self._reader.router, row, deadline) as pager:
            said = await read_replies(pager, outcome.accepted_at, outcome.ended_at, to_rest=True)
            if not said.reply.has_value:
                return seen.showing(reply=said.reply) if self._looks > 1 else seen
            self._take_in(said)
            if said.each != outcome.replies:
                seen = seen.showing(reply=said.reply, replies=said.each)
                seen = seen.knowing(has_reply=bool(said.reply.value.strip()))
            # Without a word and without a later run, the turn's own end stands.
            if said.last is None or said.last.text or not (said.each or can_wake(said.entries)):
                return seen
            ending = await read_ending(pager, said.last, said.reply.source)
        if ending.get() is not None and ending.value.stop_reason == "stop":
            return seen
        return _with_end(seen, PromptRecord(status="terminal_ok"), said, ending)

    async def _of_record(
        self, row: Session, record: PromptRecord, deadline: Deadline
    ) -> Seen[Outcome]:
        seen = first_seen(self._handle, Facts())
        seen = seen.showing(accepted_at=record.accepted_at, ended_at=record.ended_at)
        if record.running:
            return seen
        if not record.ended:
            return seen.knowing(
                unseen="no_record" if record.status == "unknown" else record.status,
                note="The host does not say what became of this reference. That does not prove "
                "that the prompt never ran: read the transcript before you send it again.",
            )
        async with Pager(self._reader.router, row, deadline.share(0.75)) as pager:
            said = await _replies(pager, record, self._pushed().messages)
            self._take_in(said)
            # The record hides the provider's words, and a terminal session's may say only "ended".
            is_told = record.stop_reason is not None and not record.error_code
            ending: Field[Ending] = Field.unknown(STATUS, now(), Reason.ABSENT)
            if not is_told and said.last is not None:
                ending = await read_ending(pager, said.last, PUSHED)
        return _with_end(seen, record, said, ending)

    def _unreadable(self, error: GjcError) -> Seen[Outcome]:
        if isinstance(error, SetupError | UsageError) or error.code in _MISDIRECTED:
            raise error
        if self._ended is None:
            return first_seen(self._handle, Facts(unseen=error.code, note=error.message))
        # The turn's end is known for good. Only what the agent does now is not.
        unread = Field.unavailable(recipe.CONTEXT, now(), error.code)
        seen = self._ended.showing(working=unread, at_rest=unread)
        note = f"Its turn ended, but the agent was not seen to come to rest. {error.message}"
        return seen.knowing(unseen=error.code, note=note) if self.to_rest else seen


def _has_own_job(seen: Seen[Outcome]) -> bool:
    """Say whether a subagent or a command that the turn started still runs."""
    start, end = seen.result.accepted_at, seen.result.ended_at
    return any(
        start and end and job.started_at and start <= job.started_at <= end and not job.monitor
        for job in items_of(seen.result.jobs)
    )


def _with_activity(seen: Seen[Outcome]) -> Seen[Outcome]:
    pending = seen.fields["gates.pending"]
    working = seen.fields.get("context.streaming", seen.result.working)
    seen = seen.showing(pending=pending, questions=items_of(pending), working=working)
    return seen.knowing(asks=bool(items_of(pending)))


def _with_goal(seen: Seen[Outcome], *, to_rest: bool) -> Seen[Outcome]:
    """A goal that was paused before the turn began says nothing about the turn."""
    start, end = seen.result.accepted_at, seen.result.ended_at
    changed = seen.fields["goal.updated_at"].get()
    is_earlier = changed is not None and start is not None and changed < start
    is_later = changed is not None and end is not None and changed > end + _STAMPING
    is_ours = not (is_earlier or (is_later and not to_rest))
    goes_on = derive(lambda status: status == "active", seen.fields, "goal.status")
    is_paused = seen.fields["goal.status"].get() == "paused"
    return seen.showing(goal_continues=goes_on).knowing(goal_paused=is_paused and is_ours)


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


def _with_end(
    seen: Seen[Outcome], record: PromptRecord, said: Replies, ending: Field[Ending]
) -> Seen[Outcome]:
    """Take in how a turn ended: from its record, or where that is silent, its last message."""
    stop_reason = record.stop_reason or ("failed" if record.status == "failed" else None)
    if not (stop_reason or record.error_code) and ending.get() is not None:
        stop_reason = ending.value.stop_reason
    is_error = record.error_code or record.status == "failed"
    seen = seen.knowing(
        ended=True,
        stop_reason=stop_reason,
        error_code=(record.provider_code or record.error_code or "failed") if is_error else None,
        error_message=record.error_message and scrub(record.error_message),
        has_reply=bool(said.reply.value.strip()) if said.reply.has_value else None,
    )
    failure = _failure(status_of_turn(seen.facts), record, ending)
    return seen.knowing(failure=failure.get()).showing(
        ended=True,
        failure=failure,
        reply=said.reply,
        replies=said.each,
        pending=Field.inferred((), STATUS, now(), Reason.DERIVED),
    )


async def _replies(pager: Pager, record: PromptRecord, heard: Sequence[Entry] | None) -> Replies:
    """A record holds at most the first 16 KiB of a turn's last message. The transcript has all."""
    said = Replies(Field.unknown(STATUS, now(), Reason.ABSENT))
    if heard:
        said = replies_in(heard, PUSHED, now())
    # A host drops a frame that is too large, or behind a backlog, and does not say so.
    is_whole = bool(said.each) and goes_on_from((record.text or "").strip(), said.each[-1].strip())
    if not (heard and (is_whole or record.error_code)) and record.since and record.ended_at:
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
        return said._replace(reply=Field.confirmed(last, STATUS, now()), each=(last,))
    return said._replace(reply=Field.inferred(last, STATUS, now(), Reason.PARTIAL), each=())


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
