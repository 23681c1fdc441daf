"""Which task runs when.

Theory of operation
-------------------

The scheduler keeps nothing that a crash could lose. Each task's files say how far it has come, and
the runner sees to it that no prompt is sent twice. A task is in one of three places:

*Pending* tasks start in order, while a slot is free and nothing holds them. A spent quota, the cap
on the whole and the end of the time each hold them all. A provider that fails task after task holds
those of its model, and a task that works in a shared checkout holds the others that would.
A task also holds those that are `after` it.

*Busy* tasks are followed. A task whose agent may be at work is always busy, since only a task that
is followed keeps its cap. That includes one that waits for an answer, which could come at any
moment, but it has no slot. So for a while more tasks than `parallel` may be at work.

*Kept* tasks have a question and no session. An answer is saved in their files.
"""

from __future__ import annotations

import asyncio
import functools
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta

import attrs

from gjc_sdk._base.clients import call_back
from gjc_sdk._base.time import now, uninterrupted
from gjc_sdk.client import AsyncClient
from gjc_sdk.core import Gate, Judgement, Reply, Status, command_line
from gjc_sdk.errors import CommandError, DeadlineError, GjcError, ProtocolError, SetupError
from gjc_sdk.runner.phases import AT_WORK, Phase
from gjc_sdk.storage.saved import IN_USE
from gjc_sdk.tasks.attempt import QueueTerms, attempt, halt
from gjc_sdk.tasks.news import News, OnChange
from gjc_sdk.tasks.report import StoppedBy, report_on
from gjc_sdk.tasks.store import TaskFolder, TaskState
from gjc_sdk.tasks.wording import STOPPED_BY

DEFAULT_PARALLEL = 3

OnTaskQuestion = Callable[[str, Gate], Reply | Awaitable[Reply | None] | None]
"""Gets a task's name and its question, and answers it or gives `None` to leave it waiting."""

QUOTA_PAUSE = timedelta(minutes=15)
"""How long to wait for a quota whose provider did not say when it returns."""

FAILURES_THAT_HOLD = 2
"""After this many tasks in a row have met one provider's failure, no more are given to it."""

_TICK_SECONDS = 0.5
_START_PAUSES = (1.0, 3.0, 9.0)
# A start that failed so may work in a moment. Any other refusal would only be met again.
_PASSING = frozenset(
    {
        IN_USE,
        "busy",
        "listing_incomplete",
        "no_endpoint",
        "not_live",
        "readiness_timeout",
        "session_unavailable",
        "spawn_failed",
        "startup_admission_timeout",
        "timeout",
        "unavailable",
    }
)
_RUN_AGAIN = "Run the same command again: it makes no second session, and sends nothing twice."


@attrs.define(kw_only=True)
class Scheduler:
    """One run of a queue. Its limits may be changed, and tasks added or stopped, while it runs.

    Attributes:
        until: When all work stops. It is a time on the clock, so it holds through a sleep.
        on_end: Is told of each task that has ended, or that this run can take no further.
        errors: By task, what kept this run from going on with it.
    """

    clients: Callable[[str | None], AsyncClient]
    parallel: int = DEFAULT_PARALLEL
    max_total_cost: float | None = None
    until: datetime | None = None
    wait_for_answers: bool = False
    wait_for_quota: bool = False
    is_supervised: bool = False
    on_question: OnTaskQuestion | None = None
    on_change: OnChange | None = None
    on_end: OnChange | None = None
    errors: dict[TaskFolder, GjcError] = attrs.field(init=False, factory=dict)
    _pending: dict[TaskFolder, None] = attrs.field(init=False, factory=dict)
    _busy: dict[TaskFolder, asyncio.Task[None]] = attrs.field(init=False, factory=dict)
    _kept: set[TaskFolder] = attrs.field(init=False, factory=set)
    _asking: set[TaskFolder] = attrs.field(init=False, factory=set)
    _states: dict[TaskFolder, TaskState] = attrs.field(init=False, factory=dict)
    _costs: dict[TaskFolder, float] = attrs.field(init=False, factory=dict)
    _known: dict[TaskFolder, TaskState] = attrs.field(init=False, factory=dict)
    _news: News = attrs.field(init=False, factory=News)
    _failures: Counter[str | None] = attrs.field(init=False, factory=Counter)
    _refusals: Counter[TaskFolder] = attrs.field(init=False, factory=Counter)
    _quota_returns: datetime | None = attrs.field(init=False, default=None)

    async def run(self, folders: Iterable[TaskFolder]) -> StoppedBy | None:
        """Run until nothing more can be done, and say what held the queue, if anything did."""
        try:
            await self.add(folders)
            while await self.step():
                await self.pause()
            return self.stopped_by
        finally:
            await self.stop(self.busy)

    async def step(self) -> bool:
        """Start what can be started, and say whether there is more to wait for."""
        await self._take_stock()
        while self._slots_taken < self.parallel and (folder := self._next()):
            self._start(folder)
        return bool(self._busy) or self._is_worth_waiting()

    @property
    def busy(self) -> list[TaskFolder]:
        """The tasks that are being followed."""
        return list(self._busy)

    @property
    def asking(self) -> list[TaskFolder]:
        """The tasks that were seen to wait for an answer, since the last `reconsider`."""
        live = [f for f in self._asking if self._states[f].status is Status.WAITING_FOR_ANSWER]
        return [*live, *self._kept]

    @property
    def needs_answers(self) -> bool:
        """Whether nothing more will happen until a question is answered."""
        return {*self._busy} <= {*self.asking} and not self._has_more_to_start()

    @property
    def stopped_by(self) -> StoppedBy | None:
        """What holds the queue, if anything does."""
        return self._hold() or ("provider" if self._is_any_refused() else None)

    def reconsider(self) -> None:
        """Forget what a new run would not know: a person may have mended it, or answered."""
        self._asking.clear()
        self._failures.clear()
        if not self.wait_for_quota:
            self._quota_returns = None

    def count(self, folders: Iterable[TaskFolder]) -> None:
        """Have these tasks count towards the total, even if they are not run."""
        for folder in (folder for folder in folders if folder not in self._known):
            self._note(folder, folder.load())

    def _note(self, folder: TaskFolder, state: TaskState) -> None:
        """Remember a record, so that its cost still counts once it is damaged or deleted."""
        if state.damage is None:
            self._known[folder] = state
        self._costs[folder] = counted_cost(self._known.get(folder, state))

    async def add(self, folders: Iterable[TaskFolder]) -> None:
        """Take tasks in, or look again at some that may have been given more to do."""
        for folder in (folder for folder in folders if folder not in self._busy):
            state = folder.load()
            self._note(folder, state)
            self.errors.pop(folder, None)
            if not state.has_work:
                continue
            self._states[folder] = state
            if state.bookmark.phase in (*AT_WORK, Phase.ASKING, Phase.ENDING):
                self._start(folder)
                continue
            self._kept.discard(folder)
            self._queue(folder, first=not state.bookmark.is_unsent)
            if state.status is Status.EXHAUSTED and self.wait_for_quota:
                self._note_quota(folder, state)
                await self._tell(folder, state, is_done=True)

    async def stop(self, folders: Iterable[TaskFolder]) -> None:
        """Stop these tasks' agents, and leave the tasks to a later run."""
        workers = []
        for folder in folders:
            self._pending.pop(folder, None)
            self._kept.discard(folder)
            self._asking.discard(folder)
            self._states.pop(folder, None)
            if (worker := self._busy.pop(folder, None)) is not None:
                worker.cancel()
                workers.append(worker)
        await uninterrupted(asyncio.gather(*workers, return_exceptions=True))

    def _queue(self, folder: TaskFolder, *, first: bool) -> None:
        if not first:
            self._pending[folder] = None
            return
        # Tasks that have begun go before new ones, and keep their own order.
        begun = {f: None for f in self._pending if not self._states[f].bookmark.is_unsent}
        self._pending = {**begun, folder: None, **self._pending}

    def _start(self, folder: TaskFolder) -> None:
        self._pending.pop(folder, None)
        self._kept.discard(folder)
        self._busy[folder] = asyncio.create_task(self._work(folder))

    @property
    def _slots_taken(self) -> int:
        return sum(self._states[f].status is not Status.WAITING_FOR_ANSWER for f in self._busy)

    def _next(self) -> TaskFolder | None:
        if self._hold():
            return None
        taken = {
            state.shared_checkout
            for folder, state in self._states.items()
            if folder not in self._pending
        } - {None}
        unfinished = {f.spec.name for f in self._states if f not in self.errors}
        for folder in self._pending:
            state = self._states[folder]
            if state.is_blank and not unfinished.isdisjoint(state.spec.after):
                continue
            if state.shared_checkout not in taken and not self._is_refused(state):
                return folder
        return None

    def _is_refused(self, state: TaskState) -> bool:
        return self._failures[state.spec.model] >= FAILURES_THAT_HOLD

    def _is_any_refused(self) -> bool:
        return any(self._is_refused(self._states[folder]) for folder in self._pending)

    async def pause(self) -> None:
        """Wait until the next step is due."""
        if workers := list(self._busy.values()):
            await asyncio.wait(workers, timeout=_TICK_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        else:
            await asyncio.sleep(_TICK_SECONDS)

    async def _take_stock(self) -> None:
        """Read how the tasks stand, and move those on that have ended or been answered."""
        for folder in list(self._kept):
            state = self._states[folder] = folder.load(self._states[folder])
            if state.bookmark.phase is not Phase.ASKING:
                self._kept.remove(folder)
                if state.is_open:  # Or else it was deleted, and must not start anew.
                    self._queue(folder, first=True)
        for folder, worker in list(self._busy.items()):
            if folder not in self._busy:
                continue  # It was stopped while the caller was told of another.
            if is_lost := folder.is_lost() or (worker.done() and folder.was_deleted):
                await self._after_loss(folder, worker)
            is_done = worker.done()
            state = self._states[folder] = folder.load(self._states[folder])
            self._note(folder, state)
            if is_done:
                del self._busy[folder]
                if not is_lost:
                    worker.result()
                self._move_on(folder, state)
            await self._tell(folder, state, is_done)

    async def _after_loss(self, folder: TaskFolder, worker: asyncio.Task[None]) -> None:
        """Stop a task whose record has gone, as its lock may have, and save what is known again."""
        worker.cancel()
        await uninterrupted(asyncio.gather(worker, return_exceptions=True))
        for other, state in self._known.items():
            with suppress(GjcError):
                other.restore(state)
        if folder.load().is_open:
            message = "Its record was deleted while it ran, and is restored. Run it again to go on."
            self.errors[folder] = GjcError("storage_failed", message)

    def _move_on(self, folder: TaskFolder, state: TaskState) -> None:
        has_failed = folder in self.errors
        self._asking.discard(folder)
        if state.has_met_provider_failure:
            self._failures[state.spec.model] += 1
        elif state.status is Status.SUCCEEDED:
            del self._failures[state.spec.model]
        if state.status is Status.EXHAUSTED:
            self._refusals[folder] += 1
            self._note_quota(folder, state)
        if state.bookmark.phase is Phase.ASKING and not has_failed:
            self._kept.add(folder)
        elif state.bookmark.phase is Phase.PAUSED and not has_failed:
            self._queue(folder, first=True)  # It was given another turn just as its call ended.
        elif state.status is Status.EXHAUSTED and self.wait_for_quota and state.sequel:
            if not has_failed:
                self._queue(folder, first=True)
        elif not state.is_open:
            del self._states[folder]  # One that is left open still has its checkout.

    async def _tell(self, folder: TaskFolder, state: TaskState, is_done: bool) -> None:
        spell, error = command_line(self.clients(folder.spec.repo)), self.errors.get(folder)
        if self.on_change is not None:
            await self._news.tell(self.on_change, state, spell, error, is_done=is_done)
        if self.on_end is not None and is_done and folder not in {*self._kept, *self._pending}:
            await call_back(self.on_end, report_on(state, spell, error))

    def _hold(self) -> StoppedBy | None:
        """Say what keeps every task from starting."""
        if self._is_total_unknown():
            return "cost_unreadable"
        if self.max_total_cost is not None and sum(self._costs.values()) >= self.max_total_cost:
            return "max_total_cost"
        returns = self._quota_returns
        if returns is not None and (not self.wait_for_quota or now() < returns):
            return "quota"
        return "timeout" if self._time_limit() else None

    def _is_total_unknown(self) -> bool:
        return self.max_total_cost is not None and len(self._known) < len(self._costs)

    def _limit(self) -> Judgement | None:
        if self._is_total_unknown():
            return Judgement(Status.OVER_BUDGET, "cost_unreadable", STOPPED_BY["cost_unreadable"])
        return self._time_limit()

    def _time_limit(self) -> Judgement | None:
        if self.until is None or now() < self.until:
            return None
        return Judgement(Status.TIMED_OUT, "timeout", STOPPED_BY["timeout"])

    def _is_at_a_limit(self) -> bool:
        return self._limit() is not None or self._hold() == "max_total_cost"

    def _note_quota(self, folder: TaskFolder, state: TaskState) -> None:
        outcome = None if state.result is None else state.result.outcome
        if outcome is None:
            return
        failure, refused_at = outcome.failure.get(), outcome.observed_at
        # If a provider names a reset and then refuses again, each try waits longer.
        tries = max(self._refusals[folder] - 1, 0)
        soonest = refused_at + min(QUOTA_PAUSE, timedelta(minutes=tries))
        returns = max((failure and failure.resets_at) or refused_at + QUOTA_PAUSE, soonest)
        self._quota_returns = max(returns, self._quota_returns or returns)

    def _is_worth_waiting(self) -> bool:
        if self._is_at_a_limit():
            return False
        return bool(self._kept and self.wait_for_answers) or self._has_more_to_start()

    def _has_more_to_start(self) -> bool:
        returns = self._quota_returns
        if not (self._pending and self.wait_for_quota) or returns is None or returns <= now():
            return self._next() is not None
        return self.until is None or returns < self.until

    def _stays_at_a_question(self) -> bool:
        if self._is_at_a_limit():
            return False
        return self.wait_for_answers or self._slots_taken > 0 or self._next() is not None

    async def _work(self, folder: TaskFolder) -> None:
        """Make the task's call. After a passing failure make it again: it sends nothing twice."""
        client, name = self.clients(folder.spec.repo), folder.spec.name
        terms = QueueTerms(
            allowance=None if self.max_total_cost is None else lambda: self._allowance(folder),
            limit=self._limit,
            stays=lambda: self._stays(folder),
            on_question=self.on_question and functools.partial(self.on_question, name),
            is_supervised=self.is_supervised,
        )
        for pause in (*_START_PAUSES, None):
            try:
                is_settled = await attempt(folder, client, terms)
            except GjcError as error:
                if isinstance(error, SetupError) and error.code.startswith("gjc_"):
                    raise  # No other task could use this GJC either.
                if pause is None or self._is_at_a_limit() or not _is_passing(error):
                    self.errors[folder] = _as_reported(error)
                    return
                is_settled = False
            if is_settled or pause is None:
                break
            await asyncio.sleep(pause)
        if self._is_at_a_limit():
            # An answer to a question that it was left at would set its agent going past the limit.
            with suppress(GjcError):
                await halt(folder, client)

    def _stays(self, folder: TaskFolder) -> bool:
        # It is read now, so that it has given up its slot.
        self._states[folder] = folder.load(self._states[folder])
        self._asking.add(folder)
        return self._stays_at_a_question()

    def _allowance(self, folder: TaskFolder) -> float:
        others = sum(cost for other, cost in self._costs.items() if other is not folder)
        return (self.max_total_cost or float("inf")) - others


def counted_cost(state: TaskState) -> float:
    """Return what a task counts for against the cap on the whole."""
    runs = state.tries if state.result is None else (*state.tries, state.result)
    unknown = state.spec.max_cost or 0.0
    return sum(r.cost.value if r.cost.has_value else unknown * r.finished for r in runs)


def _is_passing(error: GjcError) -> bool:
    if error.certainty == "unknown" or isinstance(error, DeadlineError | ProtocolError):
        return True
    says_so = isinstance(error, CommandError) and error.retryability == "yes"
    return says_so or error.code in _PASSING or error.code.startswith("broker_")


def _as_reported(error: GjcError) -> GjcError:
    """Make a new error, since the traceback would keep the whole call in memory."""
    if error.certainty != "unknown":
        return GjcError(error.code, error.message)
    # Its own advice, not to repeat the write, is for a caller who has saved no key.
    cause = error.message.partition(". ")[0].rstrip(".")
    return GjcError(error.code, f"{cause}. {_RUN_AGAIN}")
