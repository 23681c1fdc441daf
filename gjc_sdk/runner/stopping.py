"""Stopping a task's agent, with what it has cost by then and for how long it had no cap."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from gjc_sdk._base.time import now
from gjc_sdk.core import STOPPED_BY_US, Field, Reason, Status, lower_bound
from gjc_sdk.errors import GjcError
from gjc_sdk.runner.budget import at_least, passed_by, spent_in_all
from gjc_sdk.runner.logbook import Logbook
from gjc_sdk.runner.phases import AT_WORK, Event, Phase
from gjc_sdk.runner.sequels import INTERRUPTED, after_interrupt, keep_question, set_aside
from gjc_sdk.runner.sharing import changes_of
from gjc_sdk.runner.way import Terms, Way

# How long a stop waits for the cost: briefly, unless nobody has been reading it.
_LAST_LOOK_SECONDS, _LOOK_SECONDS = 2.0, 15.0


class Stopper:
    """Stops the agent for one call.

    Attributes:
        has_followed: Whether this call has followed a turn.
        unwatched: Since when nobody has kept the limits of an agent that may be at work.
    """

    def __init__(self, log: Logbook[Any], way: Way[Any], terms: Terms) -> None:
        self._log = log
        self._way = way
        self._terms = terms
        self.has_followed = False
        self.unwatched = log.bookmark.saved_at if log.phase in AT_WORK else None

    def must_stop(self) -> bool:
        """Say whether the agent of a task that is over may be at work beyond its limits."""
        result = self._log.result
        is_unwatched = result.status is Status.UNKNOWN and self._terms.max_cost is not None
        return (result.status in STOPPED_BY_US or is_unwatched) and not result.stopped.get()

    async def stop_for_now(self) -> None:
        log, way = self._log, self._way
        before = at_least(log.result.cost)
        stopped = await self.stop()
        is_asking = log.result.status is Status.WAITING_FOR_ANSWER
        is_asking &= at_least(log.result.cost) <= before
        if self.unwatched is not None:
            if not stopped.get():
                return  # The last save must go on saying since when nobody has kept its limits.
            if not is_asking:
                self.count_uncapped(self.unwatched, now())
        if not stopped.get():
            log.save(stopped=stopped)
        elif log.phase is Phase.SENDING:
            _, reason, message, *_ = after_interrupt()
            log.save(stopped=stopped, status=Status.PAUSED, reason=reason, message=message)
        elif way.further_turns is None:
            message = "The call ended early, so the work was stopped to keep its cap."
            log.note(status=Status.CANCELLED, reason=INTERRUPTED, message=message)
            log.move(Event.OVER, stopped=stopped)
        elif is_asking:
            keep_question(self._log)
        else:
            set_aside(log, after_interrupt())
        log.save(changes=await changes_of(log, self._terms.step))

    async def stop(self) -> Field[bool]:
        """Stop the agent, and note what it has cost by then."""
        log, way = self._log, self._way
        if not log.bookmark.made_session and way.further_turns is not None:
            stopped = await way.stop()
            is_whole = await self.read_cost() is not None and stopped.get()
        else:
            # A closed session tells no cost, and one at work can make a call until it has closed.
            has_risen = await self.read_cost()
            stopped = await way.stop()
            is_whole = has_risen is False and log.result.status is Status.WAITING_FOR_ANSWER
        if log.result.cost.reason == Reason.NOT_REQUESTED:
            log.note(cost=Field.unknown(log.result.cost.source, now(), Reason.INPUTS_MISSING))
        elif not is_whole:
            log.note(cost=lower_bound(log.result.cost))
        return stopped

    async def read_cost(self) -> bool | None:
        """Bring the cost up to date. Say whether it had risen, or `None` if that is not known."""
        log, turns = self._log, self._way.further_turns
        if turns is None:
            return None
        is_urgent = self.has_followed and log.phase is not Phase.PAUSED
        deadline = self._terms.step().within(_LAST_LOOK_SECONDS if is_urgent else _LOOK_SECONDS)
        before = at_least(log.result.cost)
        spent = spent_in_all(log.bookmark, await turns.cost_now(deadline))
        if not spent.has_value or spent.value < before:
            return None
        log.note(cost=spent, overspent=passed_by(spent, self._terms.cap()))
        return spent.value > before

    async def take_back(self) -> None:
        """Stop a resting task's agent, if somebody has resumed its session behind our back."""
        log, turns = self._log, self._way.further_turns
        if turns is None or log.phase not in (Phase.ASKING, Phase.PAUSED):
            return
        if not await turns.is_resumed():
            return
        before, since = at_least(log.result.cost), log.bookmark.saved_at or now()
        stopped = await self.stop()
        if not stopped.get():
            message = "Its session was resumed from outside, and could not be closed."
            raise GjcError("not_followed", f"{message} No cap is being kept.")
        if at_least(log.result.cost) > before:
            self.count_uncapped(since, now())
            if log.phase is Phase.ASKING:  # It has had an answer.
                set_aside(log, after_interrupt())
        log.save()

    def count_uncapped(self, since: datetime, end: datetime) -> None:
        seconds = max(0.0, (end - since).total_seconds())
        self._log.note(uncapped_seconds=round(self._log.result.uncapped_seconds + seconds, 3))
