"""What the runner needs of a way to start and read work, and what its caller asks of it."""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Protocol, TypeVar

import attrs

from gjc_sdk._base.time import Deadline, uninterrupted
from gjc_sdk.core import Field, Gate, Judgement, OnQuestion, Reply
from gjc_sdk.core.driving import Alarm, Seen, TurnResult
from gjc_sdk.errors import GjcError, UsageError

T = TypeVar("T", bound=TurnResult)
W = TypeVar("W")

_TICK_SECONDS = 0.5

Cap = float | Callable[[], float]
"""The most that a task may cost, or a function that gives that as it is now."""


@attrs.frozen(kw_only=True)
class Terms:
    """The caller's limits on one call, and who answers its questions.

    Attributes:
        step_seconds: The time for any one read or write.
        subagents: Whether the agent may start them. By default only without a cap.
        stops_at_deadline: Whether the work is stopped when the time is up, and not only left.
        questions_take_time: Whether the time counts for which a question waits.
        retries: How many setbacks the task rides out, such as a provider's outage.
        limit: Gives a further limit once it is reached, such as the end of a queue's time.
        stays: Says whether to stay at a question that nobody here answers.
    """

    deadline: Deadline
    step_seconds: float
    max_cost: Cap | None = attrs.field(default=None)
    subagents: bool | None = attrs.field(default=None)
    on_question: OnQuestion | None = None
    stops_at_deadline: bool = True
    questions_take_time: bool = True
    retries: int = attrs.field(default=0)
    limit: Callable[[], Judgement | None] = lambda: None
    stays: Callable[[], bool] = lambda: False

    @max_cost.validator
    def _check_cap(self, _: object, cap: object) -> None:
        is_amount = isinstance(cap, int | float) and type(cap) is not bool and 0 < cap < math.inf
        if not (cap is None or callable(cap) or is_amount):
            raise UsageError("invalid_argument", "max_cost must be a positive amount.")

    @subagents.validator
    def _check_subagents(self, _: object, subagents: object) -> None:
        if not isinstance(subagents, bool | None):
            raise UsageError("invalid_argument", "subagents must be True or False.")

    @retries.validator
    def _check_retries(self, _: object, retries: object) -> None:
        if type(retries) is not int or retries < 0:
            raise UsageError("invalid_argument", "retries must be a whole number, 0 or more.")

    @property
    def bars_subagents(self) -> bool:
        return self.max_cost is not None if self.subagents is None else not self.subagents

    def cap(self) -> float | None:
        return self.max_cost() if callable(self.max_cost) else self.max_cost

    def step(self) -> Deadline:
        return Deadline(self.step_seconds)

    async def until_limit(self, work: Awaitable[W]) -> W | Judgement:
        """Do a long piece of our own work, unless the further limit is reached first."""
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=_TICK_SECONDS))[0]:
                if (limit := self.limit()) is not None:
                    return limit
            return task.result()
        finally:
            task.cancel()
            await uninterrupted(asyncio.gather(task, return_exceptions=True))


def check_callbacks(**callbacks: object) -> None:
    """Refuse now what would otherwise fail when the agent is already at work."""
    for name, callback in callbacks.items():
        if callback is not None and not callable(callback):
            raise UsageError("invalid_argument", f"{name} must be callable.")


class FurtherTurns(Protocol):
    async def revive(self) -> bool:
        """Have the session live again. Returns `False` if GJC has saved nothing of it."""

    async def is_resumed(self) -> bool:
        """Say whether somebody has resumed the session that we closed. It is then ours to stop."""

    async def cost_now(self, deadline: Deadline) -> Field[float]:
        """Read the session's cost."""

    async def is_lost(self) -> bool:
        """Say whether the session's host has gone, and not because somebody closed it."""

    @property
    def is_checked(self) -> bool:
        """Whether it takes more than a reply for the task to succeed."""

    async def check(self) -> None:
        """Judge the agent's attempt, and move the task on to its end or to its next one."""


class Way(Protocol[T]):
    """How one task's work is started and read. It notes what it learns in the task's logbook.

    Attributes:
        alarm: Ends the pause between two looks.
        news: Is set while there may be something to `tell`.
    """

    @property
    def alarm(self) -> Alarm: ...

    @property
    def news(self) -> asyncio.Event: ...

    @property
    def reference(self) -> str | None:
        """What the task's prompt is looked up by."""

    @property
    def further_turns(self) -> FurtherTurns | None:
        """What it takes to give the task another turn, if this way can."""

    async def open(self) -> None:
        """Get ready to send, as by making a session. After a crash it is called again."""

    async def undo(self, error: GjcError) -> bool:
        """Clear up after a task that could not start, and say whether nothing is left of it."""

    async def send(self, going_out: Callable[[Field[float]], None]) -> None:
        """Send the prompt. Just before, give `going_out` the cost so far, and it may refuse."""

    async def has_arrived(self) -> bool | None:
        """Say whether a prompt that was going out may have arrived, or `None` if only sending it
        again under its reference would tell."""

    def looks(self) -> AsyncGenerator[Seen[T], None]:
        """Yield each look at the work, at least one, until the agent rests or the time is up."""

    def note(self, seen: Seen[T]) -> None:
        """Put a look into the result."""

    async def conclude(self, seen: Seen[T]) -> bool:
        """Take in the last look, after its status. Say whether the work is over for good."""

    async def answer(self, gate: Gate, answer: Reply) -> None: ...

    async def tell(self) -> None:
        """Pass what has happened so far on to the caller."""

    async def stop(self) -> Field[bool]:
        """Stop the agent in mid-work, and say how well that is known. It saves nothing first."""

    def must_halt(self) -> bool:
        """Say whether the agent is stopped when the call ends early."""

    async def close(self) -> bool:
        """Let go of the session of work that is over. Say whether nothing is left to do."""
