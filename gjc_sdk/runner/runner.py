"""The one runner. It takes a task from its saved phase as far as it can go in this call.

The way yields its looks, and the runner decides: when a limit is reached, when a question is left
waiting, and when the work is over. `phases.py` has the transitions, and why a crash loses nothing.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Generic, TypeVar

from gjc_sdk._base.time import now, uninterrupted
from gjc_sdk.core import (
    NOT_LIVE,
    PROMPT_DEADLINE,
    STOPPED_BY_US,
    Judgement,
    Reason,
    Status,
    items_of,
    response_for,
)
from gjc_sdk.core.driving import Seen, TurnResult
from gjc_sdk.errors import GjcError
from gjc_sdk.runner.budget import is_news, passed_by, spent_in_all
from gjc_sdk.runner.errands import Errands
from gjc_sdk.runner.logbook import Logbook
from gjc_sdk.runner.phases import AT_WORK, Event, Phase
from gjc_sdk.runner.results import TaskResult
from gjc_sdk.runner.sending import Sender, once_sent
from gjc_sdk.runner.sequels import (
    INTERRUPTED,
    Sequel,
    keep_question,
    sequel_to,
    set_aside,
    with_answer,
)
from gjc_sdk.runner.sharing import changes_of
from gjc_sdk.runner.stopping import Stopper
from gjc_sdk.runner.watching import Watcher, clock_for_a_question
from gjc_sdk.runner.way import Terms, Way

R = TypeVar("R", bound=TaskResult)
T = TypeVar("T", bound=TurnResult)

_CHECKING = Judgement(Status.RUNNING, "checking", "Its work is being checked.")
_CHECK_STOPPED = Judgement(Status.PAUSED, INTERRUPTED, "It was stopped during its check.")


class TaskRunner(Generic[R, T]):
    """One call's pass over one task."""

    def __init__(self, log: Logbook[R], way: Way[T], terms: Terms) -> None:
        self._log = log
        self._way = way
        self._terms = terms
        self._errands = Errands(way, terms)
        self._stopper = Stopper(log, way, terms)
        self._sender = Sender(log, way, terms, self._stopper)
        self._watcher = Watcher(log, way, terms, self._stopper, self._errands)

    async def perform(self) -> R:
        """Take step after step, until the task is done or one leaves it where it is."""
        log, taken = self._log, None
        try:
            while log.phase not in (taken, Phase.DONE):
                taken = log.phase
                await self._take(taken)
        except BaseException:
            with suppress(GjcError):  # What ended the call matters more.
                await uninterrupted(self.halt())
            raise
        finally:
            await self._errands.aclose()
        return log.result

    async def take_back(self) -> None:
        await self._stopper.take_back()

    async def halt(self) -> None:
        """Leave no agent at work, and no session of ours open. The next call goes on from here."""
        log, way = self._log, self._way
        if log.phase in AT_WORK:
            if way.must_halt():
                await self._stopper.stop_for_now()
        elif log.bookmark.is_unsent:
            if log.bookmark.made_session and not log.result.closed:
                await self._undo(GjcError(INTERRUPTED, "It was stopped before it had started."))
        elif way.further_turns is not None and log.phase is not Phase.DONE:
            await way.close()
            if log.phase is Phase.CHECKING:
                log.save(**_CHECK_STOPPED._asdict())

    async def _take(self, phase: Phase) -> None:
        log = self._log
        steps = {
            Phase.NEW: self._begin,
            Phase.OPENING: self._open,
            Phase.READY: self._sender.send_if_in_time,
            Phase.SENDING: self._sender.send_unless_arrived,
            Phase.FOLLOWING: self._follow,
            Phase.ASKING: self._ask_kept_question,
            Phase.CHECKING: self._check,
            Phase.PAUSED: self._sender.resume,
            Phase.ENDING: self._clear_up,
        }
        try:
            await steps[phase]()
        except GjcError as error:
            if log.phase is Phase.READY and (prompt := log.bookmark.next_prompt) is not None:
                set_aside(log, Sequel(prompt, error.code, error.message))
            if not log.bookmark.is_unsent or error.certainty == "unknown":
                raise
            if await uninterrupted(self._undo(error)) and error.certainty != "not-applied":
                raise error._restated(certainty="not-applied") from error
            raise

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

    async def _ask_kept_question(self) -> None:
        if not self._stopper.has_followed:
            await self._stopper.take_back()
        if self._log.phase is not Phase.ASKING:
            return
        await self._way.close()
        for gate in items_of(self._log.result.pending)[:1]:
            with clock_for_a_question(self._terms):
                answer = await self._errands.answer_to(gate)
            if answer is not None:
                response_for(gate, answer)  # It refuses what GJC would have.
                set_aside(self._log, with_answer(gate, answer))

    async def _follow(self) -> None:
        with once_sent(self._log, self._way):
            self._stopper.has_followed = True
            self._errands.start()
            seen, limit = await self._watcher.watch()
            await self._errands.stop_asking()
            await uninterrupted(self._conclude(seen, limit))
            if self._log.phase is not Phase.ENDING:
                await self._errands.catch_up()

    async def _conclude(self, seen: Seen[T], limit: Judgement | None) -> None:
        log, way, judged = self._log, self._way, seen.knowing(limit=limit).result
        turns, cost = way.further_turns, spent_in_all(log.bookmark, seen.cost)
        if not is_news(cost) and is_news(last := log.result.cost):
            cost = last.as_stale(Reason.CARRIED_OVER) if last.has_value else last
        log.note(cost=cost, overspent=passed_by(cost, self._terms.cap()))
        is_lost = turns is not None and judged.status is Status.UNKNOWN and await turns.is_lost()
        was_asking = turns is not None and log.result.status is Status.WAITING_FOR_ANSWER
        if turns is not None and seen.facts.is_cut_off:
            way.note(seen)
            keep_question(self._log)
            return
        if was_asking and (seen.facts.unseen in NOT_LIVE or judged.reason == PROMPT_DEADLINE):
            keep_question(self._log)
            return
        way.note(seen)
        log.note(status=judged.status, reason=judged.reason, message=judged.message)
        is_over = await way.conclude(seen) or judged.status in STOPPED_BY_US
        may_retry = log.bookmark.setbacks < self._terms.retries
        if turns is not None and (
            sequel := sequel_to(judged, is_lost=is_lost, may_retry=may_retry)
        ):
            set_aside(log, sequel)
        elif is_over and log.result.ok and turns is not None and turns.is_checked:
            log.move(Event.REPLIED, **_CHECKING._asdict())
        elif is_over:
            if self._stopper.must_stop():
                log.note(stopped=await self._stopper.stop())  # Before the save, which may fail.
            log.move(Event.OVER)
        else:
            log.save()

    async def _check(self) -> None:
        turns = self._way.further_turns
        assert turns is not None, "only a way with further turns checks a task"
        with once_sent(self._log, self._way):
            self._log.save(**_CHECKING._asdict())
            await turns.check()

    async def _clear_up(self) -> None:
        with once_sent(self._log, self._way):
            if self._stopper.must_stop() and not self._stopper.has_followed:
                self._log.save(stopped=await uninterrupted(self._stopper.stop()))
            await self._errands.catch_up()
            await uninterrupted(self._finish())

    async def _finish(self) -> None:
        log = self._log
        is_cleared = await self._way.close() and not self._stopper.must_stop()
        changes = (
            log.result.changes if log.result.finished else await changes_of(log, self._terms.step)
        )
        log.note(changes=changes, finished=is_cleared, ended_at=log.result.ended_at or now())
        if is_cleared:
            log.move(Event.CLEARED)
        else:
            log.save()
