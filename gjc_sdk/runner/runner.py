"""The one runner. It takes a task from its saved phase as far as it can go in this call.

The way yields its looks, and the runner decides: when a limit is reached, when a question is left
waiting, and when the work is over. `phases.py` has the transitions, and why a crash loses nothing.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import (
    AbstractContextManager,
    AsyncExitStack,
    aclosing,
    contextmanager,
    nullcontext,
    suppress,
)
from datetime import datetime, timedelta
from typing import Generic, TypeVar

from gjc_sdk._base.time import now, uninterrupted
from gjc_sdk._base.writes import after_sending
from gjc_sdk.core import (
    CONTEXT,
    NOT_LIVE,
    PROMPT_DEADLINE,
    STOPPED_BY_US,
    UNDER_WAY,
    Field,
    Judgement,
    Reason,
    Status,
    items_of,
    lower_bound,
    response_for,
)
from gjc_sdk.core.driving import PROMPT, Seen, TurnResult
from gjc_sdk.errors import GjcError
from gjc_sdk.runner.budget import (
    Budget,
    at_least,
    is_news,
    need_room,
    passed_by,
    spent_in_all,
    unseen_spending,
)
from gjc_sdk.runner.errands import Errands
from gjc_sdk.runner.logbook import Logbook
from gjc_sdk.runner.phases import AT_WORK, Event, Phase
from gjc_sdk.runner.results import TaskResult
from gjc_sdk.runner.sequels import (
    INTERRUPTED,
    Sequel,
    after_interrupt,
    sequel_to,
    set_aside,
    with_answer,
)
from gjc_sdk.runner.sharing import changes_of
from gjc_sdk.runner.way import Terms, Way

R = TypeVar("R", bound=TaskResult)
T = TypeVar("T", bound=TurnResult)

QUESTION_KEPT = "question_kept"

# After a kill, the last save says since when nobody has kept the limits.
_HEARTBEAT = timedelta(seconds=30)
# How long a stop waits for the cost: briefly, unless nobody has been reading it.
_LAST_LOOK_SECONDS, _LOOK_SECONDS = 2.0, 15.0
_CHECKING = Judgement(Status.RUNNING, "checking", "Its work is being checked.")
_CHECK_STOPPED = Judgement(Status.PAUSED, INTERRUPTED, "It was stopped during its check.")


class TaskRunner(Generic[R, T]):
    """One call's pass over one task."""

    def __init__(self, log: Logbook[R], way: Way[T], terms: Terms) -> None:
        self._log = log
        self._way = way
        self._terms = terms
        self._errands = Errands(way, terms)
        self._has_followed = False
        # Since when nobody has kept the limits of an agent that may be at work.
        self._unwatched = log.bookmark.saved_at if log.phase in AT_WORK else None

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

    async def halt(self) -> None:
        """Leave no agent at work, and no session of ours open. The next call goes on from here."""
        log, way = self._log, self._way
        if log.phase in AT_WORK:
            if way.must_halt():
                await self._stop_for_now()
        elif log.bookmark.is_unsent:
            if log.bookmark.made_session and not log.result.closed:
                await self._undo(GjcError(INTERRUPTED, "It was stopped before it had started."))
        elif way.further_turns is not None and log.phase is not Phase.DONE:
            await way.close()
            if log.phase is Phase.CHECKING:
                log.save(**_CHECK_STOPPED._asdict())

    async def _stop_for_now(self) -> None:
        log, way = self._log, self._way
        before = at_least(log.result.cost)
        stopped = await self._stop()
        is_asking = log.result.status is Status.WAITING_FOR_ANSWER
        is_asking &= at_least(log.result.cost) <= before
        if self._unwatched is not None:
            if not stopped.get():
                return  # The last save must go on saying since when nobody has kept its limits.
            if not is_asking:
                self._count_uncapped(self._unwatched, now())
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
            self._keep_question()
        else:
            set_aside(log, after_interrupt())
        log.save(changes=await changes_of(log, self._terms.step))

    async def _stop(self) -> Field[bool]:
        """Stop the agent, and note what it has cost by then."""
        log, way = self._log, self._way
        if not log.bookmark.made_session and way.further_turns is not None:
            stopped = await way.stop()
            is_whole = await self._read_cost() is not None and stopped.get()
        else:
            # A closed session tells no cost, and one at work can make a call until it has closed.
            has_risen = await self._read_cost()
            stopped = await way.stop()
            is_whole = has_risen is False and log.result.status is Status.WAITING_FOR_ANSWER
        if log.result.cost.reason == Reason.NOT_REQUESTED:
            log.note(cost=Field.unknown(log.result.cost.source, now(), Reason.INPUTS_MISSING))
        elif not is_whole:
            log.note(cost=lower_bound(log.result.cost))
        return stopped

    async def _read_cost(self) -> bool | None:
        """Bring the cost up to date. Say whether it had risen, or `None` if that is not known."""
        log, turns = self._log, self._way.further_turns
        if turns is None:
            return None
        is_urgent = self._has_followed and log.phase is not Phase.PAUSED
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
        stopped = await self._stop()
        if not stopped.get():
            message = "Its session was resumed from outside, and could not be closed."
            raise GjcError("not_followed", f"{message} No cap is being kept.")
        if at_least(log.result.cost) > before:
            self._count_uncapped(since, now())
            if log.phase is Phase.ASKING:  # It has had an answer.
                set_aside(log, after_interrupt())
        log.save()

    async def _take(self, phase: Phase) -> None:
        log = self._log
        steps = {
            Phase.NEW: self._begin,
            Phase.OPENING: self._open,
            Phase.READY: self._send_if_in_time,
            Phase.SENDING: self._send_unless_arrived,
            Phase.FOLLOWING: self._follow,
            Phase.ASKING: self._ask_kept_question,
            Phase.CHECKING: self._check,
            Phase.PAUSED: self._resume,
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

    async def _send_if_in_time(self) -> None:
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

    def _end_unsent(self, limit: Judgement) -> None:
        stopped = Field.inferred(True, PROMPT, now(), Reason.DERIVED)
        self._log.move(Event.LIMIT_REACHED, stopped=stopped, **limit._asdict())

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
        with self._after_sending():
            log.move(Event.TAKEN)

    async def _send_unless_arrived(self) -> None:
        log, way = self._log, self._way
        was_stopped = log.result.status is Status.PAUSED or log.result.closed
        if was_stopped and not await self._revive():
            self._start_again()
        elif not await way.has_arrived():
            await self._send()
        elif was_stopped:
            set_aside(log, after_interrupt())
        else:
            with self._after_sending():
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
        self._unwatched = None

    # Between two turns

    async def _resume(self) -> None:
        log, terms = self._log, self._terms
        if not self._has_followed:
            await self.take_back()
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

    async def _spent_meanwhile(self) -> Judgement | None:
        """Our own session may have passed its cap since the last look."""
        log, cap = self._log, self._terms.cap()
        if cap is None or not log.bookmark.made_session or not await self._read_cost():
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

    def _keep_question(self) -> None:
        message = "Its session is closed, and the question is kept. An answer has it go on."
        status = Status.WAITING_FOR_ANSWER
        self._log.move(Event.QUESTION_KEPT, status=status, reason=QUESTION_KEPT, message=message)

    async def _ask_kept_question(self) -> None:
        if not self._has_followed:
            await self.take_back()
        if self._log.phase is not Phase.ASKING:
            return
        await self._way.close()
        for gate in items_of(self._log.result.pending)[:1]:
            with self._clock_for_a_question():
                answer = await self._errands.answer_to(gate)
            if answer is not None:
                response_for(gate, answer)  # It refuses what GJC would have.
                set_aside(self._log, with_answer(gate, answer))

    def _clock_for_a_question(self) -> AbstractContextManager[None]:
        terms = self._terms
        return nullcontext() if terms.questions_take_time else terms.deadline.suspended()

    # While it works

    async def _follow(self) -> None:
        with self._after_sending():
            self._has_followed = True
            self._errands.start()
            seen, limit = await self._watch()
            await self._errands.stop_asking()
            await uninterrupted(self._conclude(seen, limit))
            if self._log.phase is not Phase.ENDING:
                await self._errands.catch_up()

    async def _watch(self) -> tuple[Seen[T], Judgement | None]:
        """Look until there is something to say. Returns the last look, and any limit it met."""
        terms, budget = self._terms, Budget()
        async with aclosing(self._way.looks()) as looks, AsyncExitStack() as question:
            async for seen in looks:
                spent = self._note(seen)
                self._errands.check()
                await question.aclose()
                if seen.facts.asks:
                    question.enter_context(self._clock_for_a_question())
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
        return seen, _out_of_time(note) if is_late else None

    def _limit_reached(self, spent: Field[float], budget: Budget) -> Judgement | None:
        terms = self._terms
        if terms.deadline.expired:
            return _out_of_time(None)
        return budget.limit_reached(spent, terms.cap()) or terms.limit()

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
        if self._unwatched is not None and not seen.facts.unseen:
            self._note_unwatched(
                seen, self._unwatched, has_worked=_news_in(log.result) != _news_in(before)
            )
        age = now() - (log.bookmark.saved_at or now())
        has_news = _news_in(log.result) != _news_in(before) or log.bookmark.jobs != jobs
        if has_news or age > _HEARTBEAT:
            log.save()
        return spent

    def _note_unwatched(self, seen: Seen[T], since: datetime, *, has_worked: bool) -> None:
        """Count the time between the last call's last save and this call's first look."""
        self._unwatched, turn = None, seen.result
        if seen.facts.asks and not has_worked:
            return
        had_no_goal = "goal.status" in seen.fields and seen.fields["goal.status"].get(0) is None
        end = turn.ended_at if turn.ended_at and turn.at_rest.get() and had_no_goal else now()
        self._count_uncapped(since, end)

    def _count_uncapped(self, since: datetime, end: datetime) -> None:
        seconds = max(0.0, (end - since).total_seconds())
        self._log.note(uncapped_seconds=round(self._log.result.uncapped_seconds + seconds, 3))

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
            self._keep_question()
            return
        if was_asking and (seen.facts.unseen in NOT_LIVE or judged.reason == PROMPT_DEADLINE):
            self._keep_question()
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
            if self._must_stop():
                log.note(stopped=await self._stop())  # Before the save, which may fail.
            log.move(Event.OVER)
        else:
            log.save()

    def _must_stop(self) -> bool:
        """Say whether the agent of a task that is over may be at work beyond its limits."""
        result = self._log.result
        is_unwatched = result.status is Status.UNKNOWN and self._terms.max_cost is not None
        return (result.status in STOPPED_BY_US or is_unwatched) and not result.stopped.get()

    # Afterwards

    async def _check(self) -> None:
        turns = self._way.further_turns
        assert turns is not None, "only a way with further turns checks a task"
        with self._after_sending():
            self._log.save(**_CHECKING._asdict())
            await turns.check()

    async def _clear_up(self) -> None:
        with self._after_sending():
            if self._must_stop() and not self._has_followed:
                self._log.save(stopped=await uninterrupted(self._stop()))
            await self._errands.catch_up()
            await uninterrupted(self._finish())

    async def _finish(self) -> None:
        log = self._log
        is_cleared = await self._way.close() and not self._must_stop()
        changes = (
            log.result.changes if log.result.finished else await changes_of(log, self._terms.step)
        )
        log.note(changes=changes, finished=is_cleared, ended_at=log.result.ended_at or now())
        if is_cleared:
            log.move(Event.CLEARED)
        else:
            log.save()


def _out_of_time(note: str | None) -> Judgement:
    return Judgement(Status.TIMED_OUT, "timeout", f"The time ran out. {note or ''}".strip())


def _nothing_saved() -> GjcError:
    return GjcError("nothing_saved", "GJC no longer has the task's session, so it cannot go on.")


def _news_in(result: TaskResult) -> object:
    return result.status, at_least(result.cost), result.cost.partial, result.pending.get()
