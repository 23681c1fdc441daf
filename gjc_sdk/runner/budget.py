"""When a task's cost must stop it."""

from __future__ import annotations

from gjc_sdk._base.time import Deadline
from gjc_sdk.classify.field import Field
from gjc_sdk.classify.judge import Judgement
from gjc_sdk.classify.status import Status
from gjc_sdk.errors import GjcError

UNREAD_COST_SECONDS = 5.0
"""For how long a capped task goes on while its cost cannot be read."""


def need_room(cap: float, cost_before: Field[float]) -> None:
    """Refuse a prompt whose cap could not be kept."""
    if cap <= 0:
        raise GjcError("over_budget", "Nothing is left of the cap, so nothing was sent.")
    if not cost_before.has_value:
        raise GjcError(
            "cost_unreadable",
            f"The session's cost could not be read ({cost_before.reason}), so a cap could not be "
            "kept. Nothing was sent.",
        )


class Budget:
    """Watches one task's cost from look to look."""

    def __init__(self) -> None:
        self._unread: Deadline | None = None

    def limit_reached(self, spent: Field[float], cap: float) -> Judgement | None:
        if spent.has_value:
            self._unread = None
            message = f"It had cost {spent.value:g}, and its cap was {cap:g}."
            return (
                Judgement(Status.OVER_BUDGET, "max_cost", message) if spent.value >= cap else None
            )
        self._unread = self._unread or Deadline(UNREAD_COST_SECONDS)
        if not self._unread.expired:
            return None
        message = "Its cost could not be read, so its cap could not be kept."
        return Judgement(Status.OVER_BUDGET, "cost_unreadable", message)
