"""The one runner. It takes a task from its saved phase as far as it can go in this call.

The way yields its looks, and the runner decides: when a limit is reached, when a question is left
waiting, and when the work is over. `phases.py` has the transitions, and why a crash loses nothing.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from pathlib import Path
from typing import Generic, TypeVar

from gjc_sdk._base.time import now, uninterrupted
from gjc_sdk._base.writes import after_sending
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.classify.judge import Judgement
from gjc_sdk.classify.status import STOPPED_BY_US, UNDER_WAY, Status
from gjc_sdk.discover.presence import NOT_LIVE
from gjc_sdk.errors import GjcError
from gjc_sdk.git.changes import read_changes
from gjc_sdk.operate.prompts import PROMPT
from gjc_sdk.operate.results import Seen, TurnResult, cost_since
from gjc_sdk.runner.budget import Budget, need_room
from gjc_sdk.runner.errands import Errands
from gjc_sdk.runner.logbook import Logbook
from gjc_sdk.runner.phases import BEFORE_SENDING, Event, Phase
from gjc_sdk.runner.results import TaskResult
from gjc_sdk.runner.way import Terms, Way

R = TypeVar("R", bound=TaskResult)
T = TypeVar("T", bound=TurnResult)


class Runner(Generic[R, T]):
    """One call's pass over one task."""

    def __init__(self, log: Logbook[R], way: Way[T], terms: Terms) -> None:
        self._log = log
        self._way = way
        self._terms = terms
        self._errands = Errands(way, terms)
        self._steps: Mapping[Phase, Callable[[], Awaitable[None]]] = {
            Phase.NEW: self._begin,
            Phase.OPENING: self._open,
            Phase.READY: self._send,
            Phase.SENDING: self._send_unless_arrived,
            Phase.FOLLOWING: self._follow,
            Phase.ENDING: self._clear_up,
        }

    async def perform(self) -> R:
        """Take step after step, until the task is done or one leaves it where it is."""
        log, taken = self._log, None
        try:
            while log.phase not in (taken, Phase.DONE):
                taken = log.phase
                await self._take(taken)
        except BaseException:
            # With a file, the same call can go on. Without one, nobody could.
            if not log.is_kept:
                await uninterrupted(self._way.abandon())
            raise
        finally:
            await self._errands.aclose()
        return log.result

    async def _take(self, phase: Phase) -> None:
        try:
            await self._steps[phase]()
        except GjcError as error:
            if self._log.phase not in BEFORE_SENDING or error.certainty == "unknown":
                raise
            if await uninterrupted(self._undo(error)) and error.certainty != "not-applied":
                raise error._restated(certainty="not-applied") from error
            raise

    @contextmanager
    def _after_sending(self) -> Iterator[None]:
        result, is_taken = self._log.result, self._log.bookmark.taken
        with after_sending(
            result.session_id, str(self._way.reference), "applied" if is_taken else "unknown"
        ):
            yield

    # Before the agent has the task

    async def _begin(self) -> None:
        self._log.move(Event.BEGUN)

    async def _open(self) -> None:
        await self._way.open()
        self._log.move(Event.OPENED)

    async def _undo(self, error: GjcError) -> bool:
        """Clear up after a task that never started, so that the next call starts afresh."""
        log = self._log
        is_undone = await self._way.undo(error)
        log.note(reason=error.code, message=error.message)
        if is_undone:
            log.mark(create_ref=None, made_session=False)
            log.move(Event.UNDONE, session_id=None, closed=False)
        else:
            log.save()
        return is_undone

    async def _send(self) -> None:
        log = self._log
        if log.phase is Phase.READY and self._terms.deadline.expired:
            log.move(
                Event.OUT_OF_TIME,
                status=Status.TIMED_OUT,
                reason="timeout",
                message="The time ran out before the prompt was sent.",
                stopped=Field.inferred(True, PROMPT, now(), Reason.DERIVED),
            )
            return
        is_first = log.phase is Phase.READY
        try:
            await self._way.send(self._going_out)
        except GjcError as error:
            if log.phase is Phase.READY:
                raise
            is_refused = error.certainty == "not-applied"
            # The prompt of a process before us can arrive just as we send.
            arrived = False if is_first and is_refused else await self._way.has_arrived()
            if is_refused and arrived is False:
                log.move(Event.REFUSED, status=Status.NOT_STARTED)
            if not arrived:
                raise  # An uncertain one may still be on its way, so it is not sent again now.
        else:
            log.mark(taken=True)
        with self._after_sending():
            log.move(Event.TAKEN)

    async def _send_unless_arrived(self) -> None:
        if await self._way.has_arrived():
            with self._after_sending():
                self._log.move(Event.TAKEN)
        else:
            await self._send()

    def _going_out(self, cost_before: Field[float]) -> None:
        log = self._log
        if (cap := self._terms.cap()) is not None:
            need_room(cap, cost_before)
        if log.phase is Phase.READY:
            log.mark(cost_before=cost_before)
        log.move(Event.GOING_OUT, status=Status.RUNNING, reason=None, message=None)

    # While it works

    async def _follow(self) -> None:
        with self._after_sending():
            self._errands.start()
            seen, limit = await self._watch()
            await self._errands.stop_asking()
            await uninterrupted(self._conclude(seen, limit))
            if self._log.phase is Phase.FOLLOWING:
                await self._errands.catch_up()

    async def _watch(self) -> tuple[Seen[T], Judgement | None]:
        """Look until there is something to say. Returns the last look, and any limit it met."""
        terms, budget = self._terms, Budget()
        async with aclosing(self._way.looks()) as looks:
            async for seen in looks:
                spent = self._note(seen)
                self._errands.check()
                cap = terms.cap()
                # Nothing could stop a session that is not live, and it may have ended by itself.
                is_capped = cap is not None and seen.facts.unseen not in NOT_LIVE
                if cap is not None and is_capped and (limit := budget.limit_reached(spent, cap)):
                    return seen, limit
                if self._errands.is_left_waiting(seen):
                    return seen, None
        if not (terms.stops_at_deadline and terms.deadline.expired):
            return seen, None
        message = f"The time ran out. {seen.facts.note or ''}".strip()
        return seen, Judgement(Status.TIMED_OUT, "timeout", message)

    def _note(self, seen: Seen[T]) -> Field[float]:
        """Save what a look has changed, and return what it shows to have been spent."""
        log, before, turn = self._log, self._log.result, seen.result
        spent = cost_since(log.bookmark.cost_before, seen.cost)
        if spent.has_value:
            log.note(cost=spent)
        if turn.accepted_at is not None:
            log.mark(taken=True)
        if turn.status in UNDER_WAY:
            self._way.note(seen)
            log.note(status=turn.status, reason=None, message=None)
        if _news_in(log.result) != _news_in(before):
            log.save()
        return spent

    async def _conclude(self, seen: Seen[T], limit: Judgement | None) -> None:
        log, judged = self._log, seen.knowing(limit=limit).result
        cost = cost_since(log.bookmark.cost_before, seen.cost)
        if not cost.has_value and log.result.cost.has_value:
            cost = log.result.cost.as_stale(Reason.CARRIED_OVER)
        self._way.note(seen)
        log.note(status=judged.status, reason=judged.reason, message=judged.message, cost=cost)
        if await self._way.conclude(seen) or judged.status in STOPPED_BY_US:
            log.move(Event.OVER)
        else:
            log.save()

    # Afterwards

    async def _clear_up(self) -> None:
        result = self._log.result
        with self._after_sending():
            if result.status in STOPPED_BY_US and not result.stopped.has_value:
                await uninterrupted(self._way.stop())
            await self._errands.catch_up()
            await uninterrupted(self._finish())

    async def _finish(self) -> None:
        log = self._log
        is_cleared = await self._way.close()
        result, changes = log.result, log.result.changes
        if result.cwd is not None and not result.finished:
            found = await read_changes(
                Path(result.cwd), self._terms.step(), base=result.base, since=result.started_at
            )
            # An earlier call may have read them before the worktree went.
            changes = found if found.has_value or not changes.has_value else changes
        log.note(changes=changes, finished=is_cleared, ended_at=result.ended_at or now())
        if is_cleared:
            log.move(Event.CLEARED)
        else:
            log.save()


def _news_in(result: TaskResult) -> object:
    return result.status, result.cost.get(), result.pending.get()
