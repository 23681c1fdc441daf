"""The runner's way for a workflow: started, read, answered and stopped through the Coordinator."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractContextManager, aclosing, nullcontext, suppress
from pathlib import Path
from typing import Any

import attrs

from gjc_sdk._base.clients import call_back
from gjc_sdk._base.json import dumps
from gjc_sdk._base.time import now
from gjc_sdk.coordinator import answering, prompts, sessions
from gjc_sdk.coordinator.delegation import Delegation
from gjc_sdk.coordinator.events import CoordinatorEvent, Cursor, cursor_for, journal_end, read_all
from gjc_sdk.coordinator.following import Follower, read_record
from gjc_sdk.coordinator.hosts import LiveSession
from gjc_sdk.coordinator.prompts import Prompt
from gjc_sdk.coordinator.questions import is_approval
from gjc_sdk.coordinator.reading import MAX_TAIL_LINES, read_tail
from gjc_sdk.coordinator.turns import CoordinatorTurn, TurnHandle, unread_turn
from gjc_sdk.coordinator.writes import Mutator
from gjc_sdk.core import (
    GOAL_PAUSED,
    PLANNED,
    STALLED,
    STOPPED_BY_US,
    UNDER_WAY,
    AllowList,
    Facts,
    Field,
    Gate,
    Reason,
    Reply,
    Status,
    Writer,
    before_sending,
    fields_in,
    is_gone,
    recipe,
    reference,
)
from gjc_sdk.core.driving import Alarm, Limits, Meter, Seen, Sight, lifecycle
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.runner.logbook import Bookmark, Logbook, Saved, file_of, holds_another_task
from gjc_sdk.runner.phases import Event, Phase
from gjc_sdk.runner.runner import TaskRunner
from gjc_sdk.runner.way import Terms, check_callbacks
from gjc_sdk.storage.saved import SavedFile, locked

OnEvent = Callable[[CoordinatorEvent], object]
"""Takes note of an event."""

_STOP = "stop_session"
_WHOLE_SESSION = "whole_session"


@attrs.frozen(kw_only=True)
class Delegator:
    """One call of `run` or `resume`: it finds where the task stands, and gives it to the runner."""

    mutator: Mutator
    limits: Limits
    terms: Terms
    on_event: OnEvent | None
    path: Path | None
    stop: bool
    ask_approval: bool = False

    def __attrs_post_init__(self) -> None:
        check_callbacks(on_question=self.terms.on_question, on_event=self.on_event)
        if self.stop and self.path is None:
            raise UsageError(
                "invalid_argument",
                "Stopping deletes GJC's record of the result. Name a file to keep it in, with "
                "save_to= or --save.",
            )
        if self.terms.bars_subagents:
            raise UsageError(
                "subagents_needed",
                "GJC's workflows need subagents, whose cost it does not show. To cap the main "
                "agent alone, pass subagents=True or --subagents. For a cap that holds, use run.",
            )
        if self.terms.on_question is not None:
            self.mutator.permit(answering.SUBMIT)
        if self.stop or self.terms.max_cost is not None:
            self.mutator.permit(_STOP)

    async def start(self, make: Callable[[str], Prompt], op_ref: str | None) -> Delegation:
        """Send a task, unless the file shows that GJC has it, and see it through."""
        with self._locked():
            saved = self._load()
            prompt = make(ref := reference(op_ref if saved is None else saved.result.op_ref))
            request = dumps([prompt.tool, prompt.arguments, prompt.worktree])
            digest = hashlib.sha256(request).hexdigest()
            if saved is None:
                result = Delegation(
                    op_ref=ref, worktree=prompt.worktree, cursor=Cursor(0), started_at=now()
                )
                saved = Saved(result, Bookmark(digest=digest))
            elif saved.bookmark.digest != digest or op_ref not in (None, ref):
                raise holds_another_task(Path(str(self.path)))
            return await self._see_through(saved, prompt)

    async def resume(self, known: Delegation | str, cursor: Cursor | None) -> Delegation:
        """See a turn through that exists, given its record or its id."""
        if not isinstance(known, str) and known.handle is None:
            raise UsageError(
                "invalid_argument", "This task has no turn yet. Run it again with the same file."
            )
        turn_id = known if isinstance(known, str) else _handle_of(known).turn_id
        with self._locked():
            if (saved := self._load()) is None:
                result = await self._delegation_of(known) if isinstance(known, str) else known
                phase = Phase.DONE if result.finished else Phase.FOLLOWING
                saved = Saved(result, Bookmark(phase=phase, taken=True))
            elif saved.result.handle is None or saved.result.handle.turn_id != turn_id:
                raise holds_another_task(Path(str(self.path)))
            if cursor is not None:
                cursor = cursor_for(cursor, saved.result.cursor.session_id, ())
                saved = Saved(attrs.evolve(saved.result, cursor=cursor), saved.bookmark)
            return await self._see_through(saved, None)

    async def _delegation_of(self, turn_id: str) -> Delegation:
        turn = await read_record(
            self.mutator.server, turn_id, self.terms.deadline.within(self.limits.look)
        )
        return Delegation(
            status=Status.RUNNING,
            session_id=turn.session_id,
            handle=turn.handle,
            cursor=Cursor(0, turn.session_id),
            started_at=turn.accepted_at or now(),
        )

    async def _see_through(self, saved: Saved[Delegation], prompt: Prompt | None) -> Delegation:
        log = Logbook(saved, self._file())
        # The session is the task's own, so all of its cost is.
        log.mark(cost_before=Field.inferred(0.0, recipe.STATS, now(), Reason.DERIVED))
        log.note(problems=(), tail=None)
        has_more_to_do = self.stop or self.on_event is not None
        if log.phase is Phase.DONE and has_more_to_do and not log.result.closed:
            log.move(Event.REOPENED)
        way = _Delegating(self, log, prompt)
        terms = attrs.evolve(self.terms, on_question=self.terms.on_question and way.decide)
        return await TaskRunner(log, way, terms).perform()

    def _file(self) -> SavedFile[Saved[Delegation]] | None:
        return None if self.path is None else file_of(Delegation, self.path)

    def _load(self) -> Saved[Delegation] | None:
        file = self._file()
        saved = None if file is None else file.load(may_be_empty=True)
        # GJC would replay its refusal to the reference of a task that it did not take.
        return None if saved is None or saved.bookmark.is_blank else saved

    def _locked(self) -> AbstractContextManager[None]:
        if self.path is None:
            return nullcontext()
        target = self.path.resolve()
        return locked(target.with_name(f".{target.name}.lock"), str(self.path))


def _handle_of(result: Delegation) -> TurnHandle:
    assert result.handle is not None
    return result.handle


class _Delegating:
    """See `Way`. A workflow is given no further turns, since GJC would wrap them anew."""

    further_turns = None

    def __init__(self, call: Delegator, log: Logbook[Delegation], prompt: Prompt | None) -> None:
        self.alarm = Alarm()
        self.news = asyncio.Event()
        self._call = call
        self._terms = call.terms
        self._log = log
        self._prompt = prompt
        self._mutator = call.mutator
        self._server = call.mutator.server
        self._may_ask_approval = call.ask_approval
        self._has_plan = False
        self._meter = Meter()
        self._host: LiveSession | None = None
        self._events_problem: str | None = None

    @property
    def reference(self) -> str:
        return self._log.result.op_ref or _handle_of(self._log.result).turn_id

    async def open(self) -> None:
        assert self._prompt is not None
        with before_sending(self.reference):
            self._mutator.permit(self._prompt.tool)
            self._log.note(cursor=Cursor(await journal_end(self._server, self._terms.step())))

    async def undo(self, error: GjcError) -> bool:
        return True  # One call makes the session and sends the task, so a refusal leaves nothing.

    async def send(self, going_out: Callable[[Field[float]], None]) -> None:
        assert self._prompt is not None
        log = self._log
        going_out(log.bookmark.cost_before)
        mark = log.result.cursor.after_seq
        handle = await prompts.admit(self._mutator, self._prompt, self._terms.deadline, mark)
        # From the start, since a repeated reference names a turn that is older than the mark.
        log.note(handle=handle, session_id=handle.session_id, cursor=Cursor(0, handle.session_id))

    async def has_arrived(self) -> None:
        return None

    async def looks(self) -> AsyncGenerator[Seen[CoordinatorTurn], None]:
        known = self._log.result.turn
        seen = Seen(unread_turn(_handle_of(self._log.result)) if known is None else known, Facts())
        try:
            async with aclosing(
                self._follower().looks(self._terms.deadline, self.alarm.rest)
            ) as looks:
                async for look in looks:
                    seen = look if isinstance(look, Seen) else _unread(seen, look)
                    self._has_plan = seen.facts.has_plan
                    self.news.set()
                    yield await self._with_cost(seen)
        except GjcError as error:
            self._log.note(problems=(error.message,))
            yield _unread(seen, error)

    def _follower(self) -> Follower:
        hosts, turn_id = self._mutator.hosts, _handle_of(self._log.result).turn_id
        return Follower(self._server, hosts, self._call.limits, turn_id, to_rest=True)

    async def _with_cost(self, seen: Seen[CoordinatorTurn]) -> Seen[CoordinatorTurn]:
        """Only the session's host knows its cost, and an open turn is not read there otherwise."""
        if self._terms.max_cost is None or "stats.cost" in seen.fields:
            return seen
        try:
            reader, row = await self._find_host()
        except GjcError:
            return seen
        readings = await reader.readings(row, (recipe.STATS, recipe.JOBS), self._terms.step())
        return attrs.evolve(seen, fields=self._meter.labelled(fields_in(readings), None))

    async def _find_host(self) -> LiveSession:
        if self._host is None:
            session_id = _handle_of(self._log.result).session_id
            self._host = await self._mutator.hosts.find(session_id, self._terms.step())
            self._log.note(cwd=self._host.row.cwd)
        return self._host

    def note(self, seen: Seen[CoordinatorTurn]) -> None:
        self._log.note(turn=seen.result)

    async def conclude(self, seen: Seen[CoordinatorTurn]) -> bool:
        log, turn = self._log, seen.result
        if log.result.cwd is None:
            with suppress(GjcError):
                await self._find_host()
        if log.result.op_ref is None and (cost := log.result.cost).get() is not None:
            # The turn was named by its id, and others may have gone before it.
            log.note(cost=attrs.evolve(cost, reason=_WHOLE_SESSION))
        if turn.reason == STALLED:
            log.note(tail=await self._tail(turn.session_id))
        if turn.reason == PLANNED and self._call.stop:
            log.note(problems=("The session was not stopped: its plan waits for approval.",))
        is_out_of_sight = log.result.status is Status.UNKNOWN and seen.facts.unseen
        if is_out_of_sight and turn.reason != STALLED and self._terms.max_cost is not None:
            log.note(stopped=await self.stop())  # It may be at work, and nothing keeps its cap now.
        # A person can approve a plan or resume a goal, and the same task then goes on.
        may_go_on = turn.status in (*UNDER_WAY, Status.UNKNOWN) or turn.reason in (
            PLANNED,
            GOAL_PAUSED,
        )
        return turn.ended and not may_go_on

    async def _tail(self, session_id: str) -> Field[str]:
        try:
            return await read_tail(self._server, session_id, MAX_TAIL_LINES, self._terms.step())
        except GjcError as error:
            return Field.unavailable("read_tail", now(), error.code)

    def decide(self, gate: Gate) -> Any:
        """Pass a question on, but a plan's approval only once, and only to a caller who asked."""
        if self._has_plan and is_approval(gate):
            if not self._may_ask_approval:
                return None
            self._may_ask_approval = False
        assert self._terms.on_question is not None
        return self._terms.on_question(gate)

    async def answer(self, gate: Gate, answer: Reply) -> None:
        session_id = _handle_of(self._log.result).session_id
        await answering.submit(self._mutator, session_id, gate.id, answer, self._terms.step())

    async def tell(self) -> None:
        self.news.clear()
        log, on_event = self._log, self._call.on_event
        stopped, handle = log.result.stopped, log.result.handle
        if on_event is None or handle is None:
            return
        # The Coordinator's stop makes the session's journal unreadable.
        if stopped.source == _STOP and stopped.reason != Reason.NOT_REQUESTED:
            return
        try:
            events = await read_all(self._server, log.result.cursor, self._terms.step())
        except GjcError as error:
            self._note_events_problem(error.message)
            return
        self._note_events_problem(None)
        for event in events:
            if event.turn_id in (None, handle.turn_id):
                await call_back(on_event, event)
                log.save(cursor=event.cursor)

    def _note_events_problem(self, problem: str | None) -> None:
        """A failed read of the events is a problem only until one works."""
        others = [p for p in self._log.result.problems if p != self._events_problem]
        self._events_problem = problem
        self._log.note(problems=tuple(filter(None, [*others, problem])))

    async def stop(self) -> Field[bool]:
        """The Coordinator stops a session only between turns, so this one is closed at its host."""
        session_id = _handle_of(self._log.result).session_id
        try:
            writer = self._closer(await self._find_host())
            stopped = (await lifecycle.close(writer, session_id, None, self._terms.step())).applied
        except GjcError as error:
            stopped = await is_gone(self._mutator.hosts.row_of(session_id, self._terms.step()))
            if not stopped.get():
                stopped = Field.unavailable("session.close", now(), error.code)
                self._log.note(problems=(error.message,))
        self._log.note(closed=stopped.get(False))
        return stopped

    def _closer(self, host: LiveSession) -> Writer:
        approver = self._mutator.approver
        if type(approver) is AllowList and "sessions" in approver.names:
            # Only a plain list is asked without the caller's thread, which a callback may hold.
            return Writer(host.reader, AllowList("session.close"))
        return self._mutator.writer_for(host, "sessions")

    def must_halt(self) -> bool:
        return self._terms.max_cost is not None and self._log.result.handle is not None

    async def close(self) -> bool:
        result = self._log.result
        if result.handle is None:
            return True  # The time was up before anything was made.
        if result.status in STOPPED_BY_US or result.closed:
            return result.closed
        # A stop hides the session's events, so none may be left unread.
        if self._call.stop and not result.problems:
            await self._stop_session(result.handle.session_id)
        return self._log.result.closed or not self._call.stop

    async def _stop_session(self, session_id: str) -> None:
        log = self._log
        if (why_not := await self._why_not_stop(session_id)) is not None:
            log.note(problems=(f"The session was not stopped: {why_not}.",))
            return
        log.save(stopped=Field.unknown(_STOP, now(), "stop_under_way"))
        try:
            receipt = await sessions.stop(self._mutator, session_id, False, self._terms.step())
        except GjcError as error:
            log.save(stopped=Field.unavailable(_STOP, now(), error.code), problems=(error.message,))
        else:
            # Whoever stopped it, GJC says that the session is closed.
            log.save(stopped=Field.confirmed(True, _STOP, receipt.applied.observed_at), closed=True)

    async def _why_not_stop(self, session_id: str) -> str | None:
        """Look once more: the file may be old, and anybody can have given the session new work."""
        try:
            look = await self._follower().look(self._terms.step())
            at_rest = look.value.result.at_rest
            if look.sight is Sight.DONE and at_rest.get():
                return None
            if at_rest.has_value:
                return "the agent is not at rest"
            cause = at_rest.reason
        except GjcError as error:
            cause = error.code
        if (await is_gone(self._mutator.hosts.row_of(session_id, self._terms.step()))).get():
            return None
        return f"whether the agent is at rest is not known ({cause})"


def _unread(last: Seen[CoordinatorTurn], error: GjcError) -> Seen[CoordinatorTurn]:
    """Keep the last reading of a turn that cannot be read now."""
    turn = attrs.evolve(last.result, pending=last.result.pending.as_stale(Reason.CARRIED_OVER))
    return Seen(turn, Facts(unseen=error.code, note=error.message))
