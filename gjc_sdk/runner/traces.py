"""What a session's records tell of a task's prompt: whether it arrived, and what came after it."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import attrs

from gjc_sdk.core import (
    NOT_LIVE,
    Entry,
    Field,
    Pager,
    Session,
    Writer,
    items_of,
    read_entries,
    recipe,
)
from gjc_sdk.core.driving import read_record
from gjc_sdk.errors import GjcError, UncertainError
from gjc_sdk.runner.logbook import Logbook
from gjc_sdk.runner.results import RunResult
from gjc_sdk.runner.way import Terms

_STAMPING = timedelta(milliseconds=1)  # GJC's times have no finer part.


@attrs.frozen
class Traces:
    _writer: Writer
    _terms: Terms
    _log: Logbook[RunResult[Any]]

    async def has_arrived(self) -> bool:
        try:
            row = await self._writer.reader.select(self._log.result.session_id, self._terms.step())
        except GjcError as error:
            if error.code in NOT_LIVE:
                return True  # Nobody can say that it did not.
            raise self.unsettled(error) from error
        try:
            record = await read_record(
                self._writer.reader, row, self._log.result.op_ref, self._terms.step()
            )
            if record.status != "unknown":
                return True
            entries = await self.entries(row)
        except GjcError as error:
            raise self.unsettled(error) from error
        since = self._log.bookmark.sent_at or self._log.bookmark.cost_before.observed_at
        return entries.get() is None or any(
            entry.role == "user" and is_since(entry.at, since) for entry in items_of(entries)
        )

    async def another_has_prompted(self) -> bool:
        """Say whether our turn has ended, with no goal to go on with, and a later one has begun."""
        reader, step = self._writer.reader, self._terms.step
        with suppress(GjcError):
            row = await reader.select(self._log.result.session_id, step())
            end = (await read_record(reader, row, self._log.result.op_ref, step())).ended_at
            if end is None:
                return False
            goal = await reader.fields(row, recipe.GOAL, step())
            if goal["goal.status"].get() == "active":
                return False
            entries = items_of(await self.entries(row))
            return any(e.role == "user" and e.at is not None and e.at > end for e in entries)
        return False

    def unsettled(self, error: GjcError) -> UncertainError:
        return UncertainError(
            "outcome_unknown",
            f"The prompt may have been sent, and that cannot be told now ({error.code}). "
            "Make the same call again: it sends nothing twice.",
            certainty="unknown",
            op_ref=self._log.result.op_ref,
            session_id=self._log.result.session_id,
        )

    async def entries(self, row: Session) -> Field[tuple[Entry, ...]]:
        async with Pager(self._writer.router, row, self._terms.step()) as pager:
            return await read_entries(pager)


def is_since(at: datetime | None, since: datetime) -> bool:
    return at is None or at >= since - _STAMPING
