"""Standing by while a task runs: passing its questions on, and saying when it must stop."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from gjc_sdk._base.clients import call_back
from gjc_sdk._base.time import Deadline, uninterrupted
from gjc_sdk.classify.status import Status
from gjc_sdk.errors import GjcError, UncertainError
from gjc_sdk.inspect.records import Gate
from gjc_sdk.operate import controls
from gjc_sdk.operate.answers import Answer
from gjc_sdk.operate.outcome import Outcome
from gjc_sdk.operate.run_result import RunStatus
from gjc_sdk.operate.streaming import LiveTurn

OnQuestion = Callable[
    [Gate], Answer | Mapping[str, Any] | Awaitable[Answer | Mapping[str, Any] | None] | None
]
"""Answers a question, or gives `None` to leave it waiting."""

UNREAD_COST_SECONDS = 5.0
"""For how long a capped run goes on while its cost cannot be read."""


class Judgement(NamedTuple):
    status: RunStatus
    reason: str | None = None
    message: str | None = None


class Supervisor:
    """Watches over one turn. Use it in `async with`, which raises what `on_question` raised."""

    def __init__(
        self, turn: LiveTurn, on_question: OnQuestion | None, seconds: float, *, is_new: bool
    ) -> None:
        self._turn = turn
        self._on_question = on_question
        self._seconds = seconds
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._answering: set[str] = set()
        self._unanswered: set[str] = set()
        self._mistake: Exception | None = None
        self._cost_unread: Deadline | None = None
        self._over_budget: Judgement | None = None
        self._had_no_paused_goal = is_new
        self._paused_its_goal = False

    async def __aenter__(self) -> Supervisor:
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        for task in self._asking.values():
            task.cancel()
        await uninterrupted(asyncio.gather(*self._asking.values(), return_exceptions=True))
        if kind is None and self._mistake is not None:
            raise self._mistake

    @property
    def must_stop(self) -> bool:
        return bool(self._over_budget or self._unanswered)

    def ask(self, session_id: str, gate: Gate) -> None:
        """Put a question to the caller. The turn is still followed meanwhile."""
        self._asking[gate.id] = asyncio.create_task(self._ask(session_id, gate))

    def see_pending(self, pending: tuple[Gate, ...]) -> None:
        """Withdraw the questions that were answered elsewhere."""
        waiting = {gate.id for gate in pending}
        for gate_id in self._asking.keys() - waiting - self._answering:
            self._asking[gate_id].cancel()
        self._unanswered &= waiting

    def see_goal(self, status: str | None) -> None:
        """A goal that was paused before the task began says nothing about the task."""
        self._had_no_paused_goal |= status != "paused"
        self._paused_its_goal = status == "paused" and self._had_no_paused_goal

    def see_cost(self, cost: float | None, cap: float) -> None:
        if cost is not None:
            self._cost_unread = None
            if cost >= cap:
                message = f"It had cost {cost:g}, and its cap was {cap:g}."
                self._over_budget = Judgement(RunStatus.OVER_BUDGET, "max_cost", message)
        elif self._cost_unread is None:
            self._cost_unread = Deadline(UNREAD_COST_SECONDS)
        elif self._cost_unread.expired:
            message = "Its cost could not be read, so its cap could not be kept."
            self._over_budget = Judgement(RunStatus.OVER_BUDGET, "cost_unreadable", message)

    def judge(self, outcome: Outcome, *, is_late: bool) -> Judgement:
        """Say how the task stands, now that following it has ended."""
        is_over = outcome.ended and outcome.working.get() is False and not outcome.questions
        if self.must_stop and not is_over:
            return self._over_budget or Judgement(RunStatus.WAITING_FOR_ANSWER)
        if is_late and not is_over:
            message = f"The time ran out. {outcome.message or ''}".strip()
            return Judgement(RunStatus.TIMED_OUT, "timeout", message)
        failure = outcome.failure.get()
        if failure is not None and failure.quota_spent:
            return Judgement(RunStatus.EXHAUSTED, outcome.reason, outcome.message)
        if outcome.reason == "stalled" or (outcome.status == Status.SUCCEEDED and not is_over):
            message = "Its turn ended, but the agent was not seen to come to rest."
            reason = outcome.working.reason or "stalled"
            return Judgement(RunStatus.UNKNOWN, reason, outcome.message or message)
        if outcome.ok and self._paused_its_goal:
            message = "The agent came to rest because its goal was paused, not because it was met."
            return Judgement(RunStatus.CUT_SHORT, "goal_paused", message)
        status = RunStatus(outcome.status)
        return Judgement(status, None if outcome.ok else outcome.reason, outcome.message)

    async def _ask(self, session_id: str, gate: Gate) -> None:
        answer = None
        try:
            if self._on_question is not None:
                answer = await call_back(self._on_question, gate, may_block=True)
            if answer is None:
                self._unanswered.add(gate.id)
            else:
                self._answering.add(gate.id)
                deadline = Deadline(self._seconds)
                await controls.answer_gate(self._turn.writer, session_id, gate, answer, deadline)
        except Exception as error:  # noqa: BLE001 - raised again on the way out
            if not (isinstance(error, GjcError) and error.code == "gate_not_pending"):
                self._mistake = None if isinstance(error, UncertainError) else error
                self._unanswered.add(gate.id)
        self._turn.wake()
