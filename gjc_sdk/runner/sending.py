"""Getting each of a task's prompts to its session, once, and only within its limits."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import attrs

from gjc_sdk._base.time import now
from gjc_sdk._base.writes import after_sending
from gjc_sdk.core import CONTEXT, Field, Judgement, Reason, Status
from gjc_sdk.core.driving import PROMPT
from gjc_sdk.errors import GjcError
from gjc_sdk.runner.budget import Budget, at_least, need_room, spent_in_all
from gjc_sdk.runner.logbook import Logbook
from gjc_sdk.runner.phases import Event, Phase
from gjc_sdk.runner.sequels import after_interrupt, set_aside
from gjc_sdk.runner.stopping import Stopper
from gjc_sdk.runner.watching import out_of_time
from gjc_sdk.runner.way import Terms, Way


@attrs.frozen
class Sender:
    _log: Logbook[Any]
    _way: Way[Any]
    _terms: Terms
    _stopper: Stopper

    async def send_if_in_time(self) -> None:
        log, terms = self._log, self._terms
        if (limit := terms.limit()) is not None:
            # The limit is not the task's own, so a later call can still send this prompt.
            raise GjcError(str(limit.reason), str(limit.message), certainty="not-applied")
        if terms.deadline.expired:
            message = "The time ran out before the prompt was sent."
            self._end_unsent(Judgement(Status.TIMED_OUT, "timeout", message))
        elif log.result.closed and not await self._revive():
            raise _nothing_saved()
        else:
            await self._send()

    async def send_unless_arrived(self) -> None:
        log, way = self._log, self._way
        was_stopped = log.result.status is Status.PAUSED or log.result.closed
        if was_stopped and not await self._revive():
            self._start_again()
        elif not await way.has_arrived():
            await self._send()
        elif was_stopped:
            set_aside(log, after_interrupt())
        else:
            with once_sent(self._log, self._way):
                log.move(Event.TAKEN)

    async def resume(self) -> None:
        log, terms = self._log, self._terms
        if not self._stopper.has_followed:
            await self._stopper.take_back()
        while (limit := self._limit_reached(log.result.cost, Budget())) is None and (
            pause := ((log.bookmark.not_before or now()) - now()).total_seconds()
        ) > 0:
            await terms.deadline.pause(min(pause, 1.0))
        if limit is not None:
            self._end_unsent(limit)
        elif not await self._revive():
            self._start_again()
        elif (limit := await self._spent_meanwhile()) is not None:
            self._end_unsent(limit)
        else:
            log.move(Event.RESUMED)

    async def _send(self) -> None:
        log = self._log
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
        with once_sent(self._log, self._way):
            log.move(Event.TAKEN)

    def _going_out(self, session_cost: Field[float]) -> None:
        log, bookmark = self._log, self._log.bookmark
        if (cap := self._terms.cap()) is not None:
            need_room(cap, session_cost)
        so_far = at_least(log.result.cost)
        # Our own session may have spent more since the last look. A given one, on other work.
        is_ours = bookmark.made_session and bookmark.next_prompt is not None
        spent = spent_in_all(bookmark, session_cost)
        counts_on = is_ours and spent.has_value and spent.value >= so_far
        if log.phase is Phase.READY and counts_on and cap is not None:
            log.note(cost=spent)
            need_room(cap - spent.value, session_cost)
        if log.phase is Phase.READY and not counts_on:
            is_part = so_far > 0 and log.result.cost.get() is None
            log.mark(cost_before=session_cost, cost_earlier=so_far, is_earlier_partial=is_part)
        if log.phase is Phase.READY:
            log.mark(sent_at=now())
        unstopped = Field.unknown(CONTEXT, now(), Reason.NOT_REQUESTED)
        log.note(status=Status.RUNNING, reason=None, message=None, stopped=unstopped)
        log.move(Event.GOING_OUT)
        self._stopper.unwatched = None

    def _end_unsent(self, limit: Judgement) -> None:
        stopped = Field.inferred(True, PROMPT, now(), Reason.DERIVED)
        self._log.move(Event.LIMIT_REACHED, stopped=stopped, **limit._asdict())

    def _limit_reached(self, spent: Field[float], budget: Budget) -> Judgement | None:
        terms = self._terms
        if terms.deadline.expired:
            return out_of_time(None)
        return budget.limit_reached(spent, terms.cap()) or terms.limit()

    async def _spent_meanwhile(self) -> Judgement | None:
        """Our own session may have passed its cap since the last look."""
        log, cap = self._log, self._terms.cap()
        if cap is None or not log.bookmark.made_session or not await self._stopper.read_cost():
            return None
        return Budget().limit_reached(log.result.cost, cap)

    async def _revive(self) -> bool:
        turns = self._way.further_turns
        assert turns is not None, "only a way with further turns pauses a task"
        return await turns.revive()

    def _start_again(self) -> None:
        """GJC saves a session once its model has first answered. Before that, nothing was done."""
        log = self._log
        if at_least(log.result.cost) > 0 or log.result.cost.reason == Reason.UNPRICED:
            raise _nothing_saved()
        log.mark(next_prompt=None, create_ref=None, made_session=False, taken=False)
        log.note(status=Status.NOT_STARTED, reason=None, message=None)
        log.move(Event.NOTHING_SAVED, session_id=None, closed=False)


@contextmanager
def once_sent(log: Logbook[Any], way: Way[Any]) -> Iterator[None]:
    """Have an error say that the prompt has gone out."""
    with after_sending(
        log.result.session_id, str(way.reference), "applied" if log.bookmark.taken else "unknown"
    ):
        yield


def _nothing_saved() -> GjcError:
    return GjcError("nothing_saved", "GJC no longer has the task's session, so it cannot go on.")
