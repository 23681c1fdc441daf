"""What every result of work has, what a turn's adds, and one look at a turn. No I/O."""

# Annotations are not postponed: a subclass's `__init__` would look them up in its own module.
from datetime import datetime
from typing import Any, Generic, Self, TypeVar

import attrs

from gjc_sdk._base.records import Result
from gjc_sdk._base.time import now
from gjc_sdk.classify.field import Field, Reason, unread
from gjc_sdk.classify.judge import Facts, judge
from gjc_sdk.classify.rules import Fields, derive, lower_bound
from gjc_sdk.classify.status import Failure, Status
from gjc_sdk.inspect import recipe
from gjc_sdk.inspect.records import Gate, Job


@attrs.frozen(kw_only=True)
class WorkResult(Result):
    """What became of a turn, a task or a delegation. It is true only if that succeeded.

    Attributes:
        status: How the work stands.
        reason: A code that says more, such as GJC's error code or `invalid_output`.
        message: The same in words, with the provider's own if it failed.
    """

    status: Status
    reason: str | None = None
    message: str | None = None

    @property
    def ok(self) -> bool:
        """Whether the work succeeded."""
        return self.status is Status.SUCCEEDED

    @property
    def text(self) -> str | None:
        """The whole reply, or `None` if there is none or only a part of it could be read."""
        raise NotImplementedError

    @property
    def pending(self) -> Field[tuple[Gate, ...]]:
        """The questions that the work waits on."""
        raise NotImplementedError


@attrs.frozen(kw_only=True)
class TurnResult(WorkResult):
    """What is known of one prompt's turn.

    Attributes:
        ended: Whether GJC says that the turn is over. A turn that failed has ended too. One that
            is followed to the agent's rest can have ended and still be `running`.
        reply: The agent's reply to the prompt. If GJC then reminded it of open work, and it did
            more, its later replies follow after a blank line.
        replies: Each of the agent's final messages, including its answers to GJC's reminders.
        failure: The provider's error, or `None` if the turn ended without one.
        pending: The questions that the turn waits on.
        working: Whether the agent was at work at the last look of a wait.
        goal_continues: Whether an active goal keeps the agent running after the turn.
        at_rest: Whether the agent has stopped for good, if it was followed that far.
        jobs: The commands and subagents that were running at the last look.
    """

    session_id: str
    ended: bool = False
    accepted_at: datetime | None = None
    ended_at: datetime | None = None
    observed_at: datetime
    reply: Field[str]
    replies: tuple[str, ...] = ()
    failure: Field[Failure | None] = unread("turn.prompt_status", "observed_at")
    pending: Field[tuple[Gate, ...]] = unread(recipe.GATES, "observed_at")
    working: Field[bool] = unread(recipe.CONTEXT, "observed_at")
    goal_continues: Field[bool] = unread(recipe.GOAL, "observed_at")
    at_rest: Field[bool] = unread(recipe.CONTEXT, "observed_at")
    jobs: Field[tuple[Job, ...]] = unread(recipe.JOBS, "observed_at")

    @property
    def text(self) -> str | None:
        """The whole reply, or `None` if there is none or only a part of it could be read."""
        return self.reply.get() or None


T_co = TypeVar("T_co", bound=TurnResult, covariant=True)


@attrs.frozen
class Seen(Generic[T_co]):
    """One look at a turn. Its result has the status that the judge gives its facts.

    Attributes:
        fields: The session's fields that this look read.
    """

    _shown: T_co
    facts: Facts
    fields: Fields = attrs.field(factory=dict)

    @property
    def result(self) -> T_co:
        status, reason, message = judge(self.facts)
        return attrs.evolve(self._shown, status=status, reason=reason, message=message)

    @property
    def cost(self) -> Field[float]:
        """The session's cost so far."""
        return self.fields.get("stats.cost", Field.unknown(recipe.STATS, now(), Reason.ABSENT))

    def showing(self, **attributes: Any) -> Self:
        """Add to what the result shows."""
        return attrs.evolve(self, shown=attrs.evolve(self._shown, **attributes))

    def knowing(self, **facts: Any) -> Self:
        """Add to what is judged."""
        return attrs.evolve(self, facts=attrs.evolve(self.facts, **facts))


def cost_since(before: Field[float], cost: Field[float]) -> Field[float]:
    """Say by how much a session's cost has risen."""
    costs = {"stats.cost": cost, "before": before}
    spent = derive(lambda cost, before: float(round(cost - before, 10)), costs, *costs)
    if spent.get(0) < 0:  # The host has started to count anew.
        return Field.unknown(recipe.STATS, spent.observed_at, Reason.HOST_CHANGED)
    spent = attrs.evolve(spent, inputs=("stats.cost",))
    return lower_bound(spent) if cost.partial else spent
