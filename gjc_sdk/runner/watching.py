"""Looking at a task while its agent works, saving what is new, and keeping its limits."""

from __future__ import annotations

from contextlib import AbstractContextManager, AsyncExitStack, aclosing, nullcontext
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

import attrs

from gjc_sdk._base.time import now
from gjc_sdk.core import NOT_LIVE, UNDER_WAY, Field, Judgement, Status
from gjc_sdk.core.driving import Seen, TurnResult
from gjc_sdk.runner.budget import Budget, at_least, is_news, spent_in_all, unseen_spending
from gjc_sdk.runner.errands import Errands
from gjc_sdk.runner.logbook import Logbook
from gjc_sdk.runner.results import TaskResult
from gjc_sdk.runner.stopping import Stopper
from gjc_sdk.runner.way import Terms, Way

T = TypeVar("T", bound=TurnResult)

# After a kill, the last save says since when nobody has kept the limits.
_HEARTBEAT = timedelta(seconds=30)


@attrs.frozen
class Watcher(Generic[T]):
    _log: Logbook[Any]
    _way: Way[T]
    _terms: Terms
    _stopper: Stopper
    _errands: Errands

    async def watch(self) -> tuple[Seen[T], Judgement | None]:
        """Look until there is something to say. Returns the last look, and any limit it met."""
        terms, budget = self._terms, Budget()
        async with aclosing(self._way.looks()) as looks, AsyncExitStack() as question:
            async for seen in looks:
                spent = self._note(seen)
                self._errands.check()
                await question.aclose()
                if seen.facts.asks:
                    question.enter_context(clock_for_a_question(self._terms))
                over = budget.limit_reached(spent, terms.cap())
                if terms.bars_subagents and terms.max_cost is not None:
                    over = over or unseen_spending(seen.cost)
                if self._errands.is_left_waiting(seen) and not terms.stays():
                    return seen, over
                # Nothing could stop a session that is not live, and it may have ended by itself.
                if seen.facts.unseen not in NOT_LIVE and (limit := over or terms.limit()):
                    return seen, limit
        is_late = terms.stops_at_deadline and terms.deadline.expired
        # A look that the deadline itself spoiled says nothing about the work.
        note = None if seen.facts.unseen == "timeout" else seen.facts.note
        return seen, out_of_time(note) if is_late else None

    def _note(self, seen: Seen[T]) -> Field[float]:
        """Save what a look has changed, and return what it shows to have been spent."""
        log, before, turn = self._log, self._log.result, seen.result
        jobs = log.bookmark.jobs
        if seen.cost.partial:
            log.mark(had_subagent=True)
        spent = spent_in_all(log.bookmark, seen.cost)
        if is_news(spent):
            log.note(cost=spent)
        if turn.accepted_at is not None:
            log.mark(taken=True)
        if turn.status in UNDER_WAY:
            self._way.note(seen)
            log.note(status=turn.status, reason=None, message=None)
        elif at_least(spent) > at_least(before.cost):
            log.note(status=Status.RUNNING)  # So a question that waited has had its answer.
        if self._stopper.unwatched is not None and not seen.facts.unseen:
            self._note_unwatched(
                seen, self._stopper.unwatched, has_worked=_news_in(log.result) != _news_in(before)
            )
        age = now() - (log.bookmark.saved_at or now())
        has_news = _news_in(log.result) != _news_in(before) or log.bookmark.jobs != jobs
        if has_news or age > _HEARTBEAT:
            log.save()
        return spent

    def _note_unwatched(self, seen: Seen[T], since: datetime, *, has_worked: bool) -> None:
        """Count the time between the last call's last save and this call's first look."""
        self._stopper.unwatched, turn = None, seen.result
        if seen.facts.asks and not has_worked:
            return
        had_no_goal = "goal.status" in seen.fields and seen.fields["goal.status"].get(0) is None
        end = turn.ended_at if turn.ended_at and turn.at_rest.get() and had_no_goal else now()
        self._stopper.count_uncapped(since, end)


def clock_for_a_question(terms: Terms) -> AbstractContextManager[None]:
    return nullcontext() if terms.questions_take_time else terms.deadline.suspended()


def out_of_time(note: str | None) -> Judgement:
    return Judgement(Status.TIMED_OUT, "timeout", f"The time ran out. {note or ''}".strip())


def _news_in(result: TaskResult) -> object:
    return result.status, at_least(result.cost), result.cost.partial, result.pending.get()
