"""Which task runs when.

Theory of operation
-------------------

The scheduler keeps nothing that a crash could lose. Each task's files say how far it has come, and
`Client.run` sees to it that no prompt is sent twice. A task is in one of three places:

*Pending* tasks start in order, while a slot is free and nothing holds the queue. A spent quota, the
cap on the whole and the end of the time each hold it.

*Busy* tasks have a slot. A task whose agent may be at work is always busy, since only a task that
is followed keeps its cap. So a task that a crash left running, or that has just been answered, does
not wait for a slot, and new tasks wait until the number is below `parallel` again.

*Parked* tasks wait for an answer, and have no slot. They are looked at now and then.
"""

from __future__ import annotations

import asyncio
import functools
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import attrs

from gjc_sdk._base.clients import call_back
from gjc_sdk._base.time import Deadline, now, pauses, uninterrupted
from gjc_sdk.classify.status import Status
from gjc_sdk.client import AsyncClient
from gjc_sdk.errors import GjcError, SetupError, UncertainError
from gjc_sdk.inspect.records import Gate
from gjc_sdk.operate.answers import Answer
from gjc_sdk.operate.following import Sight, sight_of
from gjc_sdk.operate.outcome import Outcome
from gjc_sdk.storage.saved import IN_USE
from gjc_sdk.tasks.attempt import attempt
from gjc_sdk.tasks.report import STARTING, StoppedBy, TaskReport, report_on
from gjc_sdk.tasks.store import TaskFolder, TaskState
from gjc_sdk.transport.program import command_line

OnChange = Callable[[TaskReport], object]
"""Is told of a task whenever its status, its cost or its questions change."""

OnTaskQuestion = Callable[
    [str, Gate], Answer | Mapping[str, Any] | Awaitable[Answer | Mapping[str, Any] | None] | None
]
"""Gets a task's name and its question, and answers it or gives `None` to leave it waiting."""

QUOTA_PAUSE = timedelta(minutes=15)
"""How long to wait for a quota whose provider did not say when it returns."""

_TICK_SECONDS = 0.5
_LONGEST_ANSWER_PAUSE = 15.0
_RETRY_PAUSES = (1.0, 3.0, 9.0)


@attrs.define
class _Question:
    """What a parked task waits on. It is kept while the task asks the same."""

    outcome: Outcome
    waits: Iterator[float] = attrs.field(factory=lambda: pauses(1.0, _LONGEST_ANSWER_PAUSE))
    had_last_look: bool = False


@attrs.define(kw_only=True)
class Scheduler:
    """One run of a queue.

    Attributes:
        errors: By task, what kept this run from going on with it.
    """

    clients: Callable[[str | None], AsyncClient]
    parallel: int
    max_total_cost: float | None
    deadline: Deadline
    wait_for_answers: bool
    wait_for_quota: bool
    on_question: OnTaskQuestion | None
    on_change: OnChange | None
    errors: dict[TaskFolder, GjcError] = attrs.field(init=False, factory=dict)
    _pending: deque[TaskFolder] = attrs.field(init=False, factory=deque)
    _busy: dict[TaskFolder, asyncio.Task[None]] = attrs.field(init=False, factory=dict)
    _parked: dict[TaskFolder, asyncio.Task[None]] = attrs.field(init=False, factory=dict)
    _questions: dict[TaskFolder, _Question] = attrs.field(init=False, factory=dict)
    _costs: dict[TaskFolder, float] = attrs.field(init=False, factory=dict)
    _told: dict[TaskFolder, object] = attrs.field(init=False, factory=dict)
    _quota_returns: datetime | None = attrs.field(init=False, default=None)

    async def run(self, folders: Sequence[TaskFolder]) -> StoppedBy | None:
        """Run until nothing more can be done, and say what held the queue, if anything did."""
        try:
            for folder in folders:
                await self._place(folder)
            while True:
                await self._take_stock()
                while self._pending and len(self._busy) < self.parallel and not self._hold():
                    self._start(self._pending.popleft())
                if not (self._busy or self._is_worth_waiting() or await self._last_look()):
                    return self._hold()
                await self._tick()
        finally:
            workers = [*self._busy.values(), *self._parked.values()]
            for worker in workers:
                worker.cancel()
            await uninterrupted(asyncio.gather(*workers, return_exceptions=True))

    async def _place(self, folder: TaskFolder) -> None:
        state = folder.load()
        self._costs[folder] = _counted_cost(state)
        if state.is_open:
            self._start(folder)
        elif state.status == Status.NOT_STARTED:
            self._pending.append(folder)
        elif state.can_go_on and self.wait_for_quota:
            self._note_quota(state)
            self._pending.append(folder)
            await self._tell(folder, state, is_done=True)

    def _start(self, folder: TaskFolder) -> None:
        self._busy[folder] = asyncio.create_task(self._work(folder))

    async def _tick(self) -> None:
        if workers := [*self._busy.values(), *self._parked.values()]:
            await asyncio.wait(workers, timeout=_TICK_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        else:
            await asyncio.sleep(_TICK_SECONDS)

    async def _take_stock(self) -> None:
        """Read how the busy tasks stand, and move those on that have ended or been answered."""
        for folder, watcher in list(self._parked.items()):
            if watcher.done():
                self._parked.pop(folder).result()
                self._start(folder)
        for folder, worker in list(self._busy.items()):
            is_done, state = worker.done(), folder.load()
            self._costs[folder] = _counted_cost(state)
            if state.last is not None and state.last.status == Status.EXHAUSTED:
                self._note_quota(state)
            if is_done:
                self._busy.pop(folder).result()
                self._move_on(folder, state)
            await self._tell(folder, state, is_done)

    def _move_on(self, folder: TaskFolder, state: TaskState) -> None:
        question = self._questions.pop(folder, None)
        if folder in self.errors or state.last is None:
            return
        if state.status == Status.WAITING_FOR_ANSWER and state.last.outcome is not None:
            if question is None or _asked(question.outcome) != _asked(state.last.outcome):
                question = _Question(state.last.outcome)
            self._questions[folder] = question
            self._parked[folder] = asyncio.create_task(self._until_answered(folder))
        elif state.can_go_on and self.wait_for_quota:
            self._pending.appendleft(folder)

    async def _tell(self, folder: TaskFolder, state: TaskState, is_done: bool) -> None:
        # A task's end is told once its call has returned, when its changes are known too.
        is_early = state.status in (Status.NOT_STARTED, Status.RUNNING)
        if self.on_change is None or not (is_done or is_early):
            return
        spell = command_line(self.clients(folder.spec.repo))
        task = report_on(state, spell, self.errors.get(folder))
        if task.status == Status.NOT_STARTED and not is_done:
            task = attrs.evolve(task, reason=STARTING, message=None)
        news = task.status, task.cost.get(), task.answer_with, task.message
        if news != self._told.get(folder):
            self._told[folder] = news
            await call_back(self.on_change, task)
        if is_done and folder not in self._parked:
            del self._told[folder]

    def _hold(self) -> StoppedBy | None:
        """Say what keeps new tasks from starting."""
        if self.max_total_cost is not None and sum(self._costs.values()) >= self.max_total_cost:
            return "max_total_cost"
        returns = self._quota_returns
        if returns is not None and (not self.wait_for_quota or now() < returns):
            return "quota"
        return "timeout" if self.deadline.expired else None

    def _note_quota(self, state: TaskState) -> None:
        assert state.saved is not None
        outcome = None if state.result is None else state.result.outcome
        if outcome is None:
            return
        failure, refused_at = outcome.failure.get(), outcome.observed_at
        # If a provider names a reset and then refuses again, each try waits longer.
        soonest = refused_at + min(QUOTA_PAUSE, timedelta(minutes=state.saved.attempt - 1))
        returns = max((failure and failure.resets_at) or refused_at + QUOTA_PAUSE, soonest)
        self._quota_returns = max(returns, self._quota_returns or returns)

    def _is_worth_waiting(self) -> bool:
        if self.deadline.expired or self._hold() == "max_total_cost":
            return False
        if self._parked and self.wait_for_answers:
            return True
        if not (self._pending and self.wait_for_quota) or self._quota_returns is None:
            return False
        return (self._quota_returns - now()).total_seconds() < self.deadline.remaining

    async def _work(self, folder: TaskFolder) -> None:
        """Make the task's call. After a passing failure make it again: it sends nothing twice."""
        name, total = folder.spec.name, self.max_total_cost
        after_quota = self.wait_for_quota and folder.load().can_go_on
        for pause in (*_RETRY_PAUSES, None):
            try:
                is_settled = await attempt(
                    folder,
                    self.clients,
                    after_quota=after_quota,
                    allowance=None if total is None else lambda: self._allowance(folder, total),
                    deadline=self.deadline,
                    on_question=self.on_question and functools.partial(self.on_question, name),
                )
            except GjcError as error:
                if isinstance(error, SetupError) and error.code.startswith("gjc_"):
                    raise  # No other task could use this GJC either.
                if pause is None or self.deadline.expired or not _is_passing(error):
                    # A new one, since the traceback would keep the whole call in memory.
                    self.errors[folder] = GjcError(error.code, error.message)
                    return
                is_settled = False
            if is_settled or pause is None:
                return
            await asyncio.sleep(pause)

    def _allowance(self, folder: TaskFolder, total: float) -> float:
        return total - sum(cost for other, cost in self._costs.items() if other is not folder)

    async def _until_answered(self, folder: TaskFolder) -> None:
        while True:
            await asyncio.sleep(next(self._questions[folder].waits))
            if not await self._still_asks(folder):
                return

    async def _still_asks(self, folder: TaskFolder) -> bool:
        outcome = self._questions[folder].outcome
        with suppress(GjcError):  # The task's own call will say what is wrong.
            seen = await self.clients(folder.spec.repo).status(outcome.handle)
            return _asked(seen) == _asked(outcome)
        return False

    async def _last_look(self) -> bool:
        """Before the run ends, take up the tasks that have just been answered. Say if any were."""
        for folder in list(self._parked):
            question = self._questions[folder]
            if not question.had_last_look and not await self._still_asks(folder):
                question.had_last_look = True
                self._parked[folder].cancel()
                await asyncio.gather(self._parked.pop(folder), return_exceptions=True)
                self._start(folder)
        return bool(self._busy)


def _asked(outcome: Outcome) -> set[str]:
    return {gate.id for gate in outcome.questions}


def _counted_cost(state: TaskState) -> float:
    """Return what a task counts for against the cap on the whole."""
    result = state.result
    if result is None:
        return 0.0
    if result.cost.has_value:
        return result.cost.value
    return (state.spec.max_cost or 0.0) if result.finished else 0.0


def _is_passing(error: GjcError) -> bool:
    if isinstance(error, UncertainError) or error.code == IN_USE:
        return True
    return sight_of(error) is not Sight.REFUSED
