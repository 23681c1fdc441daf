"""When a task's cost must stop it."""

from __future__ import annotations

import attrs

from gjc_sdk._base.time import Deadline
from gjc_sdk.core import Field, Judgement, Reason, Status, lower_bound
from gjc_sdk.core.driving import cost_since
from gjc_sdk.errors import GjcError
from gjc_sdk.runner.logbook import Bookmark

UNREAD_COST_SECONDS = 5.0
"""For how long a capped task goes on while its cost cannot be read."""

_UNPRICED = "GJC has no prices for its model, so a cap cannot be kept."


def need_room(cap: float, cost_before: Field[float]) -> None:
    """Refuse a prompt whose cap could not be kept."""
    if cap <= 0:
        raise GjcError("over_budget", "Nothing is left of the cap, so nothing was sent.")
    if cost_before.reason == Reason.UNPRICED:
        raise GjcError(Reason.UNPRICED.value, f"{_UNPRICED} Nothing was sent.")
    if not cost_before.has_value:
        raise GjcError(
            "cost_unreadable",
            f"The session's cost could not be read ({cost_before.reason}), so a cap could not be "
            "kept. Nothing was sent.",
        )


def spent_in_all(bookmark: Bookmark, session_cost: Field[float]) -> Field[float]:
    """Say what a task has cost over all its turns, given what its session's cost is now."""
    spent = cost_since(bookmark.cost_before, session_cost)
    if bookmark.cost_earlier and spent.has_value:
        spent = attrs.evolve(spent, held=(round(spent.value + bookmark.cost_earlier, 10),))
    return lower_bound(spent) if bookmark.had_subagent or bookmark.is_earlier_partial else spent


def at_least(cost: Field[float]) -> float:
    """Return what is known to have been spent, whatever else may have been."""
    return cost.value if cost.has_value else 0.0


def is_news(cost: Field[float]) -> bool:
    """Say whether a reading replaces the last one, as one that merely failed does not."""
    return cost.has_value or cost.reason == Reason.UNPRICED


def unseen_spending(session_cost: Field[float]) -> Judgement | None:
    """Stop a capped task that has a subagent although it was to have none."""
    if not session_cost.partial:
        return None
    message = "A subagent was started, whose cost GJC does not show, so the cap could not be kept."
    return Judgement(Status.OVER_BUDGET, "subagent_started", message)


def total_of(costs: list[Field[float]]) -> Field[float]:
    """Add up one or more costs. If one is not known whole, the sum is partial."""
    total = round(sum(cost.value for cost in costs if cost.has_value), 10)
    reason = Reason.DERIVED if all(cost.get() is not None for cost in costs) else Reason.PARTIAL
    return Field.inferred(float(total), "session.stats", max(c.observed_at for c in costs), reason)


def passed_by(spent: Field[float], cap: float | None) -> float | None:
    is_over = cap is not None and spent.has_value and spent.value > cap
    return round(spent.value - max(cap or 0, 0), 10) if is_over else None


class Budget:
    """Watches one task's cost from look to look."""

    def __init__(self) -> None:
        self._unread: Deadline | None = None

    def limit_reached(self, spent: Field[float], cap: float | None) -> Judgement | None:
        if cap is None:
            return None
        if spent.reason == Reason.UNPRICED:
            return Judgement(Status.OVER_BUDGET, Reason.UNPRICED.value, _UNPRICED)
        if spent.has_value:
            self._unread = None
            amount = f"{'at least ' * spent.partial}{spent.value:g}"
            message = f"It had cost {amount}, and its cap was {cap:g}."
            return (
                Judgement(Status.OVER_BUDGET, "max_cost", message) if spent.value >= cap else None
            )
        self._unread = self._unread or Deadline(UNREAD_COST_SECONDS)
        if not self._unread.expired:
            return None
        message = "Its cost could not be read, so its cap could not be kept."
        return Judgement(Status.OVER_BUDGET, "cost_unreadable", message)
