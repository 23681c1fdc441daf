"""One session's part of a look: a snapshot's queries, and the turns that its history adds."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

import attrs

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.core import (
    FAILURES,
    Entry,
    Field,
    Fields,
    Pager,
    PastTurn,
    Reader,
    Reading,
    Reason,
    Session,
    Snapshot,
    SnapshotOptions,
    State,
    Status,
    derive_state,
    fields_in,
    host_of,
    past_turn,
    read_entries,
    read_tree,
    recipe,
    replayed_ends,
    stale_reason,
)
from gjc_sdk.errors import GjcError
from gjc_sdk.watch.changes import HistoryRead, wants_history
from gjc_sdk.watch.memory import Seen
from gjc_sdk.watch.turns import Backlog, News, backlog, judged, news_of

History = Field[tuple[Entry, ...]]

_ATTEMPTS = 3


class Read(NamedTuple):
    """What a session answered. A later listing must still show that one host gave it all."""

    listed_at: datetime
    readings: dict[str, Reading]
    history: HistoryRead | None


class SessionReader:
    """Reads one listed session, and never lists. The watcher does that once for all of them."""

    def __init__(self, reader: Reader, row: Session, seen: Seen) -> None:
        self._reader = reader
        self.row = row
        self._seen = seen

    async def read(self, listed_at: datetime, deadline: Deadline) -> Read:
        readings = await self._reader.gather(self.row, recipe.QUERIES, deadline.share(0.75), False)
        fields = fields_in(readings)
        history = None
        if wants_history(self._seen, self.row, fields, now()):
            async with Pager(self._reader.router, self.row, deadline) as pager:
                history = await self._read_history(pager, fields)
        return Read(listed_at, readings, history)

    async def read_saved(self, deadline: Deadline) -> News | None:
        """Read the last turns of a session that has stopped, if this GJC can."""
        try:
            saved = (await self._reader.transcript_of(self.row, None, deadline)).entries
        except GjcError:
            return None
        if not saved.has_value:
            return None
        seen = self._seen
        found = backlog(saved.value, seen.position, seen.reported_until, lacks_start=saved.partial)
        turns = [past_turn(turn) for turn in found.turns]
        # The session's end is the only end of a turn that was still running.
        return news_of(found, turns[:-1] if turns and turns[-1].ended_at is None else turns)

    def snapshot_from(self, read: Read, later: list[Session] | None) -> Snapshot:
        """Finish a read with the session's rows in a later listing, or `None` if that failed."""
        snap = self._reader.compose(
            self.row, read.listed_at, read.readings, self._stale_reason(later), SnapshotOptions()
        )
        if read.history is None or read.history.news is None or not read.history.news.ended:
            return snap
        # An event has no room for the provider's own words, so its snapshot holds them.
        turn = read.history.news.ended[-1]
        last = Field.inferred(turn, recipe.HISTORY, read.history.at, Reason.DERIVED)
        return attrs.evolve(snap, fields={**snap.fields, "activity.last_turn": last})

    def _stale_reason(self, later: list[Session] | None) -> Reason | None:
        if later is None or len(later) > 1 or any(row.ambiguous for row in later):
            return Reason.HOST_UNVERIFIED
        if later and later[0].in_terminal and later[0].live:
            return None
        return stale_reason(host_of(self.row), host_of(later[0]) if later else None)

    async def _read_history(self, pager: Pager, fields: Fields) -> HistoryRead:
        history = await _read_messages(pager)
        ends: list[JsonObject] = []
        is_long = history.source == recipe.HISTORY and bool(history.get(()))
        if is_long and self._backlog(history, fields).turns:
            history, ends = await _with_ends(pager, history)
        if history.partial or not history.has_value:
            return HistoryRead(history.observed_at, failure=str(history.reason))
        found = self._backlog(history, fields)
        turns = judged(found.turns, ends)
        if turns and not await self._is_over(turns[-1], fields, pager.deadline):
            turns.pop()
        return HistoryRead(history.observed_at, news_of(found, turns), is_long=is_long)

    def _backlog(self, history: History, fields: Fields) -> Backlog:
        seen, is_running = self._seen, derive_state(fields).get() is not State.IDLE
        return backlog(history.value, seen.position, seen.reported_until, is_running=is_running)

    async def _is_over(self, newest: PastTurn, fields: Fields, deadline: Deadline) -> bool:
        """Say whether the agent was at rest both before and after its newest turn was read."""
        status, is_idle = newest.status, derive_state(fields).get() is State.IDLE
        if status == Status.RUNNING:
            # It has no last word: it has either just begun, or was broken off.
            was_idle = self._seen.idle_since is not None
            return is_idle and was_idle and self._seen.open_entry == newest.last_entry
        # A goal stays active after a failure, and the session then never reads as idle.
        has_stopped = status in FAILURES and fields["context.streaming"].get() is False
        if not (is_idle or has_stopped):
            return False
        again = await self._reader.fields(self.row, recipe.CONTEXT, deadline)
        return again["context.streaming"].get() is False


async def _read_messages(pager: Pager) -> History:
    """Read the tree, or else the transcript. A host can fail to send a deep tree in any way."""
    async with Pager(pager.router, pager.target, pager.deadline.share(0.5)) as brief:
        if (tree := await read_tree(brief)).has_value:
            return tree
    try:
        return await read_entries(pager)
    except GjcError as error:
        return Field.unavailable(recipe.HISTORY, now(), error.code)


async def _with_ends(pager: Pager, history: History) -> tuple[History, list[JsonObject]]:
    """Read the host's recent ends of turns, together with a transcript of the same moment."""
    for _ in range(_ATTEMPTS):
        if not (ends := await replayed_ends(pager)):
            break
        try:
            again = await read_entries(pager)
        except GjcError:
            break
        if not again.get(()):
            break
        if again.value[-1].id == history.value[-1].id:
            return history, ends
        history = again
    return history, []
