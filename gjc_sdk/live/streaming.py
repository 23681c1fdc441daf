"""Seeing a turn as it happens: one that we send, or anybody's.

GJC pushes text and tools only to the connection that sent the prompt, and never pushes a question.
So the one follow loop runs here as it does in any wait. Pushed frames wake it early, and whatever
was not pushed is filled in from the session's history. Losing the relay loses no fact, only time.
"""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing, suppress
from typing import Any

import attrs

from gjc_sdk._base.json import JsonObject, object_at
from gjc_sdk._base.time import Deadline, now, uninterrupted
from gjc_sdk.core import (
    Entry,
    Field,
    Fields,
    Handle,
    Pager,
    PastTurn,
    Reason,
    Session,
    SessionRef,
    State,
    Status,
    Writer,
    derive_state,
    ends_turn,
    entries_between,
    fields_in,
    id_of,
    items_of,
    lower_bound,
    past_turn,
    read_entries,
    read_history,
    recipe,
    split_turns,
    starts_of_subagents,
    with_replayed_end,
)
from gjc_sdk.core.driving import (
    ALL_SIGNS,
    STATUS,
    Alarm,
    Limits,
    Look,
    Outcome,
    Pushed,
    Seen,
    Sight,
    TurnFollower,
    Verdict,
    cost_since,
    follow,
    for_host,
    prompts,
    signs_in,
    to_the_end,
)
from gjc_sdk.errors import DeadlineError, GjcError
from gjc_sdk.live.updates import AnyUpdate, Updates

RELAY = "gjc sdk serve"

_ATTACHMENTS = 4
_LATE_ATTACHING_SECONDS = 10.0  # Meanwhile nobody looks at the cost.


class _Attached:
    """A follower with an attachment to its session, for as long as it can have one."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer.for_one()
        self.reader, self.router = self.writer.reader, self.writer.router
        self.updates = Updates()
        self._row: Session | None = None
        self.alarm = Alarm()
        self._attachments = 0
        self._leaving = False

    async def _attach(self, row: Session, deadline: Deadline, *, answers: bool = False) -> bool:
        """Attach to a session that has just been seen live, and say whether that was too slow.

        If it fails, we poll. A host that `answers` is not frozen, so it gets all the time there is.
        """
        self.updates.session_id = row.id
        if self.router.stream_to(row) or self._attachments >= _ATTACHMENTS:
            return False
        self._attachments += 1
        stream = await self.router.attach_own(row, deadline, self._on_frame)
        own = deadline.share(0.5)
        try:
            await (stream.open(own) if answers else self.router.answered(RELAY, stream.open, own))
        except GjcError as error:
            await stream.aclose()
            return isinstance(error, DeadlineError)
        return False

    async def _detach(self) -> None:
        self._leaving = True
        if self.router.stream is not None:
            # An abort over this stream can end the turn before its own reply has come.
            await uninterrupted(self.router.stream.aclose_when_answered())

    def _on_frame(self, frame: JsonObject | None) -> None:
        raise NotImplementedError

    async def _during(self, work: Coroutine[Any, Any, None]) -> AsyncGenerator[AnyUpdate, None]:
        """Yield the updates while the follower runs by itself, however slow their reader is."""
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: self.updates.arrived.set())
        try:
            while True:
                if (update := self.updates.take()) is not None:
                    yield update
                elif task.done():
                    task.result()
                    return
                else:
                    await self.updates.arrived.wait()
        finally:
            task.cancel()
            await uninterrupted(asyncio.gather(task, return_exceptions=True))


class LiveTurn(_Attached):
    """One prompt, sent over the stream and followed. Use it in `async with`.

    Args:
        watch_cost: Look again after each call of the model, which is when the cost rises.

    Attributes:
        was_closed: Whether the host has said that it closes, which one that dies does not.
    """

    def __init__(self, writer: Writer, *, watch_cost: bool = False) -> None:
        super().__init__(writer)
        self.was_closed = False
        self._watch_cost = watch_cost
        self._cost_before: Field[float] = Field.unknown(recipe.STATS, now(), Reason.NOT_REQUESTED)
        self._turn_is_over = False
        self._is_listening = False
        self._frames = 0
        self._started = time.monotonic()
        self._closing: asyncio.Task[None] | None = None

    async def __aenter__(self) -> LiveTurn:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.leave()

    async def leave(self) -> None:
        self._leaving = True
        is_owner = self.router.stream in self.router.owners.values()
        # Where only the sender can stop a turn, it stays until the turn ends or the client closes.
        if not is_owner or self.router.program.dialect_so_far.stops_any_turn:
            await self._detach()

    async def attach_early(self, row: Session, deadline: Deadline) -> None:
        """Have the stream serve what is read before the prompt. Any other way starts a process."""
        if not self._attachments:
            self.reader.held = row
            await self._attach(row, deadline)

    async def send(
        self,
        session: SessionRef,
        input: JsonObject,
        op_ref: str | None,
        deadline: Deadline,
        before: Callable[[Field[float]], None] = lambda _: None,
    ) -> Handle:
        """Send the prompt once. `before` gets the session's cost so far, and can refuse."""

        async def ready(row: Session, own: Deadline) -> None:
            self._row, self.reader.held = row, None
            was_slow = await self._attach(row, own)
            self._cost_before = (await self.reader.fields(row, recipe.STATS, own))["stats.cost"]
            if was_slow and self._cost_before.has_value:
                await self._attach(row, own, answers=True)
            self._is_listening = self.router.stream_to(row) is not None
            if not self._is_listening:
                self.updates.add("gap", RELAY)
            before(self._cost_before)
            self._started = time.monotonic()

        handle = await prompts.send(self.writer, session, input, op_ref, deadline, ready=ready)
        if self._is_listening and self.router.stream is not None and not self._turn_is_over:
            self.router.owners[handle.session_id] = self.router.stream
        return handle

    @property
    def can_abort(self) -> bool:
        """Whether a turn that is sent now could be stopped without closing its session."""
        in_terminal = self._row is not None and self._row.in_terminal
        stops_any_turn = self.router.program.dialect_so_far.stops_any_turn
        return self._is_listening or in_terminal or stops_any_turn

    def follow(
        self, handle: Handle, deadline: Deadline, limits: Limits, *, to_rest: bool = False
    ) -> AsyncGenerator[AnyUpdate, None]:
        """Yield the turn's updates. The last is `ended`, whatever is known by then."""

        async def look_to_the_end() -> None:
            async with aclosing(self.looks(handle, deadline, limits, to_rest=to_rest)) as looks:
                async for seen in looks:
                    last = seen
            self.end(last.result, cost_since(self._cost_before, last.cost))

        return self._during(look_to_the_end())

    async def looks(
        self, handle: Handle, deadline: Deadline, limits: Limits, *, to_rest: bool
    ) -> AsyncGenerator[Seen[Outcome], None]:
        """Yield each look, at least one, and add its news to `updates`. Questions do not end it."""
        self.updates.session_id = handle.session_id
        limits = attrs.evolve(limits, question=math.inf)
        follower = TurnFollower(
            self.reader, handle, self._row, to_rest=to_rest, thorough=True, pushed=self._pushed
        )
        filled: object = None
        async with aclosing(follower.follow(deadline, limits, self.alarm.rest)) as steps:
            async for step in steps:
                if step.error is None and step.value is not None:
                    outcome = step.value.result
                    # The runs that a goal adds after the turn's end are pushed to nobody.
                    is_pushed = not follower.ran_on and self._has_heard_all(ended=outcome.ended)
                    if not is_pushed and filled != (mark := (step.signs, outcome.ended)):
                        is_filled = await self._fill_in(follower, outcome, limits)
                        filled = mark if is_filled else None
                    self.updates.ask(outcome.questions)
                yield follower.seen_at(step)
                is_over = step.error or step.verdict or self._turn_is_over
                if self._watch_cost and follower.row is not None and not is_over:
                    # A late stream is pushed nothing, but a poll over it starts no process.
                    await self._attach(follower.row, Deadline(_LATE_ATTACHING_SECONDS))

    def end(self, outcome: Outcome, cost: Field[float]) -> None:
        """Add the last update. The turn may run on, but nothing follows this."""
        self._is_listening = False
        seconds = round(time.monotonic() - self._started, 3)
        self.updates.add("ended", STATUS, outcome=outcome, seconds=seconds, cost=cost)

    def _pushed(self) -> Pushed:
        messages = self.updates.heard if self._has_heard_all(ended=True) else None
        # Until one is understood, frames are no sign: we may be deaf to them.
        return Pushed((self._is_listening and self._frames) or None, messages)

    def _has_heard_all(self, *, ended: bool) -> bool:
        # Some hosts push no message at all, even to the sender. And a query can show the turn's end
        # before its last frames have come.
        is_whole = bool(self.updates.heard) and not self.updates.lacks_message
        return self._is_listening and is_whole and (self._turn_is_over or not ended)

    async def _fill_in(self, follower: TurnFollower, seen: Outcome, limits: Limits) -> bool:
        if follower.row is None or seen.accepted_at is None:
            return False
        try:
            async with Pager(self.router, follower.row, Deadline(limits.look)) as pager:
                entries = await read_entries(pager)
        except GjcError:
            return False
        if entries.partial or not entries.has_value:
            return False
        end = seen.ended_at or entries.observed_at
        turn = entries_between(entries.value, seen.accepted_at, end, to_rest=follower.to_rest)
        # Frames may have come meanwhile.
        if not self._has_heard_all(ended=seen.ended) or follower.ran_on:
            self.updates.fill_in(turn, entries.source)
        return True

    def _on_frame(self, frame: JsonObject | None) -> None:
        if frame is None or ends_turn(frame):
            self._let_go()
        if frame is None:
            if self._is_listening and not (self._leaving or self._turn_is_over):
                self._is_listening = False
                self.updates.add("gap", RELAY)
            self.alarm.ring()
            return
        self.was_closed |= frame["type"] == "session_closed"
        event = object_at(frame, "payload", "event")
        if not self._leaving and self._is_listening:
            self._frames += bool(event)
            self.updates.hear(event, with_text=True)
        if ends_turn(frame):
            self._turn_is_over = True
            if self._leaving:
                self._closing = asyncio.create_task(self._detach())
        is_question = (event.get("type"), event.get("toolName")) == ("tool_execution_start", "ask")
        costs = self._watch_cost and event.get("type") == "message_end"
        rests = self._turn_is_over and frame.get("state") == "idle"
        if ends_turn(frame) or is_question or costs or rests:
            self.alarm.ring()

    def _let_go(self) -> None:
        if self.router.owners.get(self.updates.session_id) is self.router.stream is not None:
            del self.router.owners[self.updates.session_id]


class Tail(_Attached):
    """An observer of one session. It changes nothing."""

    def __init__(self, writer: Writer, session: SessionRef, until_rest: bool) -> None:
        super().__init__(writer)
        self._session_id = id_of(session)
        self._until_rest = until_rest
        self._pid: int | None = None
        self._signs: object = None
        self._was_closed = False
        self._is_polling = False
        self._cost: Field[float] | None = None
        # How many of the history's entries are behind us, once the first look has said.
        self._behind: int | None = None

    async def follow(self, deadline: Deadline, limits: Limits) -> AsyncGenerator[AnyUpdate, None]:
        try:
            async with aclosing(self._during(self._follow(deadline, limits))) as updates:
                async for update in updates:
                    yield update
        finally:
            await self._detach()

    async def _follow(self, deadline: Deadline, limits: Limits) -> None:
        steps = follow(self._look, deadline, lambda: for_host(limits, self._pid), self.alarm.rest)
        last = await to_the_end(steps)
        if last.error is not None and (last.value is None or last.verdict is not Verdict.TIMED_OUT):
            raise last.error

    async def _look(self, deadline: Deadline) -> Look[bool]:
        if self._was_closed:
            return Look(True, Sight.DONE)
        row, self._row = self._row, None  # After a failure, only a new row tells how things stand.
        if row is None or not self.router.stream_to(row):
            row = await self.reader.select(self._session_id, deadline)
            self._session_id, self._pid = row.id, row.pid
            await self._observe(row, deadline)
        readings = await self.reader.readings(row, ALL_SIGNS, deadline)
        if (error := readings[recipe.CONTEXT].error) is not None:
            raise error
        fields = fields_in(readings)
        if (signs := signs_in(fields)) != self._signs or self.alarm.has_just_rung:
            async with Pager(self.router, row, deadline) as pager:
                self._signs = signs if await self._catch_up(pager, fields) else None
        self.updates.ask(items_of(fields["gates.pending"]))
        self._row = row
        is_done = self._until_rest and derive_state(fields).get() is State.IDLE
        return Look(True, Sight.DONE if is_done and self._signs is not None else Sight.WORKING)

    async def _observe(self, row: Session, deadline: Deadline) -> None:
        await self._attach(row, deadline)
        if stream := self.router.stream_to(row):
            self._is_polling = False
            with suppress(GjcError):
                await stream.replay(0, deadline.share(0.5))

    async def _catch_up(self, pager: Pager, fields: Fields) -> bool:
        """Report the history's news, and say whether it could be read."""
        history = await read_history(pager)
        if history.partial or not history.has_value:
            return False
        entries, is_still = history.value, fields["context.streaming"].get() is False
        if self._behind is None:
            running = [] if is_still else split_turns(entries)[-1:]
            is_open = bool(running) and past_turn(running[0]).status == Status.RUNNING
            self._behind = len(entries) - (len(running[0]) if is_open else 0)
            self._cost = fields["stats.cost"] if is_still else None
        turns = split_turns(entries[self._behind :])
        for turn in turns:
            first = sum(entry.role == "assistant" for entry in entries[: self._behind])
            self.updates.fill_in(turn, history.source, first)
            if turn is not turns[-1]:
                self._end(turn, past_turn(turn), history.source, None)
            elif is_still and past_turn(turn).status != Status.RUNNING:
                judged = await with_replayed_end(pager, turn)
                self._end(turn, judged, history.source, fields["stats.cost"])
        return True

    def _end(
        self, entries: list[Entry], turn: PastTurn, source: str, cost: Field[float] | None
    ) -> None:
        spent: Field[float] = Field.unknown(recipe.STATS, now(), Reason.INPUTS_MISSING)
        if cost is not None and self._cost is not None:
            spent = cost_since(self._cost, cost)
            spent = lower_bound(spent) if starts_of_subagents(entries) else spent
        self._cost, self._behind = cost, (self._behind or 0) + len(entries)
        self.updates.forget(entries)
        start, end = turn.started_at, turn.ended_at
        seconds = (end - start).total_seconds() if start and end else None
        self.updates.add("ended", source, turn=turn, seconds=seconds, cost=spent)

    def _on_frame(self, frame: JsonObject | None) -> None:
        if frame is None:
            if not (self._leaving or self._was_closed or self._is_polling):
                self.updates.add("gap", RELAY)
            self._is_polling = True
        elif frame["type"] == "session_closed":
            self._was_closed = True
        elif self._behind is not None:
            self.updates.hear(object_at(frame, "payload", "event"), with_text=False)
        if frame is None or frame["type"] != "event":
            self.alarm.ring()
