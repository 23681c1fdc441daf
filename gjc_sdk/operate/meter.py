"""Whether the cost of one piece of work is whole, from look to look. No I/O."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.classify.rules import Fields, lower_bound, subagents_in
from gjc_sdk.inspect.jobs import starts_of_subagents
from gjc_sdk.inspect.transcript import Entry


class Meter:
    """Remembers what a later look no longer shows: GJC lists only its last five jobs."""

    def __init__(self) -> None:
        self.saw_subagent = False
        self._is_unpriced = False
        self._last: tuple[int, float] | None = None

    def take_in(self, entries: Sequence[Entry]) -> None:
        """The work's messages show a subagent that began and ended between two looks."""
        self.saw_subagent |= bool(starts_of_subagents(entries))

    def labelled(self, fields: Fields, since: datetime | None) -> Fields:
        """Return a look's fields, with the cost labelled for work that began at `since`."""
        self.saw_subagent |= bool(subagents_in(fields, since))
        if (cost := fields.get("stats.cost")) is None:
            return fields
        tokens, amount = fields["stats.output"].get(), cost.get()
        if tokens is not None and amount is not None:
            # A session can have a cost already, from a model that had prices.
            if self._last is not None and tokens > self._last[0] and amount == self._last[1]:
                self._is_unpriced = True
            self._last = tokens, amount
        if self._is_unpriced:
            cost = Field.unknown(cost.source, cost.observed_at, Reason.UNPRICED)
        return {**fields, "stats.cost": lower_bound(cost) if self.saw_subagent else cost}
