"""The loop: list, snapshot what is due, and hand the changes over one at a time."""

from __future__ import annotations

import asyncio
import copy
import functools
import logging
import os
import uuid
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

from gjc_sdk._base.json import object_at, text_at
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, now, uninterrupted
from gjc_sdk.classify.rules import State
from gjc_sdk.discover import terminals
from gjc_sdk.discover.repository import Place, locate
from gjc_sdk.discover.rows import Scope, Session, Sessions, rows_by_id
from gjc_sdk.discover.selection import select_among
from gjc_sdk.errors import GjcError, SelectionError, SetupError, UsageError
from gjc_sdk.inspect.reader import Reader, SnapshotOptions
from gjc_sdk.inspect.snapshot import Snapshot
from gjc_sdk.operate.answers import MAX_ID_LENGTH, answer_command
from gjc_sdk.watch import changes
from gjc_sdk.watch.changes import Change, Thresholds
from gjc_sdk.watch.context import ContextStore
from gjc_sdk.watch.events import SUMMARIES, EventType, WatchEvent
from gjc_sdk.watch.memory import Area, Memory, Seen, Sight, areas_of, places_of, remembered

_PRUNE_SECONDS = 600
_NO_BROKER = "broker_unavailable"
# GJC's broker exits by itself once it has had no live session for this many seconds.
_BROKER_LINGERS = 120

_log = logging.getLogger("gjc_sdk")


async def watch(
    reader: Reader,
    new_deadline: Callable[[], Deadline],
    limits: Thresholds,
    *,
    state_dir: Path | None,
    name: str,
    once: bool,
    scope: Scope = "repo",
    repos: Iterable[str | os.PathLike[str]] = (),
) -> AsyncGenerator[WatchEvent, None]:
    contexts = ContextStore(state_dir) if state_dir else None
    places = places_of(reader.repo, repos)
    with ExitStack() as stack:
        held = {
            area: stack.enter_context(remembered(state_dir, area, name))
            for area in areas_of(places, scope)
        }
        memories = {area: memory for area, (memory, _) in held.items()}
        watcher = Watcher(reader, places, new_deadline, limits, memories, contexts)
        turn: Deadline | None = None
        try:
            while True:
                for memory, save in held.values():
                    while memory.unhandled:
                        yield memory.unhandled[0]
                        memory.unhandled = memory.unhandled[1:]
                        save()
                if turn is None or (turn.expired and not once):
                    await watcher.look(strict=once)
                    turn = Deadline(limits.interval)
                elif once and not watcher.is_reading:
                    return
                else:
                    await watcher.collect(None if once else turn.remaining)
                for _, save in held.values():
                    save()
        finally:
            await uninterrupted(watcher.aclose())


class Watcher:
    """Adds events to a memory. Each session is read apart, so one that hangs delays no other."""

    def __init__(
        self,
        reader: Reader,
        places: list[Place],
        new_deadline: Callable[[], Deadline],
        limits: Thresholds,
        memories: dict[Area, Memory],
        contexts: ContextStore | None,
    ) -> None:
        self._reader = reader
        self._new_deadline = new_deadline
        self._limits = limits
        self._places = places
        self._memories = memories
        self._first = next(iter(memories.values()))
        self._homes = {id: memory for memory in memories.values() for id in memory.sessions}
        self._contexts = contexts
        self._reads: dict[str, tuple[Session, asyncio.Task[Snapshot]]] = {}
        self._turns = asyncio.Semaphore(reader.concurrency)
        self._has_looked = False
        self._next_prune = Deadline(0)
        self._broker_stays = Deadline(0)

    @property
    def is_reading(self) -> bool:
        return bool(self._reads)

    async def look(self, *, strict: bool) -> None:
        """List the sessions, and start a snapshot of each that is due."""
        if self._contexts and self._next_prune.expired:
            self._contexts.prune()
            self._next_prune = Deadline(_PRUNE_SECONDS)
        is_first, self._has_looked = not self._has_looked, True
        try:
            listing = await self._list()
        except GjcError as error:
            if error.code == _NO_BROKER:
                self._note_no_broker()
                return
            # A GJC that is unfit from the start is the operator's to fix. Later it may be
            # in the middle of an upgrade.
            is_unfit = is_first and isinstance(error, SetupError)
            if strict or is_unfit or isinstance(error, UsageError):
                raise
            self._note_sight(None, self._first.sight, error.code)
            return
        self._broker_stays = Deadline(_BROKER_LINGERS)
        self._note_sight(
            None, self._first.sight, None if listing.complete else "listing_incomplete"
        )
        due = self._due_rows(listing)
        each = max(1, self._reader.concurrency // max(1, len(due)))
        for row in due:
            reader = Reader(self._reader.router, self._place(row), each)
            self._reads[row.id] = row, asyncio.create_task(self._snapshot(reader, row, listing))

    async def collect(self, timeout: float | None) -> None:
        """Wait until a snapshot is done or the time is up, and judge those that are done."""
        if not self._reads:
            await asyncio.sleep(timeout or 0)
            return
        tasks = [task for _, task in self._reads.values()]
        await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        self._judge_done()

    async def aclose(self) -> None:
        tasks = [task for _, task in self._reads.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _list(self) -> Sessions:
        deadline, router = self._new_deadline(), self._reader.router
        listing = await self._reader.everything(deadline)
        if not router.program.dialect_so_far.lists_terminals:
            for place in self._places[1:]:
                listing = await terminals.added_to(listing, router, place, None, deadline)
        return listing

    def _place(self, row: Session) -> Place:
        found = locate(row.cwd)
        named = (p for p in self._places if found is None or p.common_dir == found.common_dir)
        return next(named, None) or found or self._reader.repo

    def _seen(self, session_id: str) -> Seen:
        return self._homes[session_id].sessions.setdefault(session_id, Seen())

    async def _snapshot(self, reader: Reader, row: Session, listing: Sessions) -> Snapshot:
        async with self._turns:
            deadline = self._new_deadline()
            return await reader.snapshot_of(row, listing.observed_at, deadline, SnapshotOptions())

    def _judge_done(self) -> None:
        for session_id, (row, task) in list(self._reads.items()):
            if task.done():
                del self._reads[session_id]
                snap = task.result()
                seen = self._seen(session_id)
                seen.repo = snap.repo
                _warn_once(session_id, seen.sight, changes.blindness(snap))
                self._report(session_id, changes.of_snapshot(seen, row, snap, self._limits), snap)

    def _due_rows(self, listing: Sessions) -> list[Session]:
        self._judge_done()
        claims = rows_by_id(listing)
        place_of = functools.cache(locate)
        # A row without an endpoint is the broker's bookkeeping, or a host that still starts.
        for row in listing:
            is_live = row.live and not row.deleted and (row.endpoint_generation or row.in_terminal)
            if is_live and row.id not in self._homes and (place := place_of(row.cwd)):
                for area, memory in self._memories.items():
                    if area.covers(place):
                        self._homes[row.id] = memory
        due = []
        for session_id in list(self._homes):
            if session_id in self._reads:
                continue
            rows = claims.get(session_id, [])
            if reason := _ending(session_id, rows, listing):
                self._note_absence(session_id, reason)
                continue
            usable = self._usable(session_id, rows, listing)
            if usable and changes.is_due(self._seen(session_id), usable, now(), self._limits):
                due.append(usable)
        return due

    def _note_no_broker(self) -> None:
        """Treat a missing broker as a quiet machine, unless a watched session may still run."""
        self._judge_done()
        sight = self._first.sight
        for session_id in [id for id in self._homes if self._seen(id).absent]:
            self._note_absence(session_id, "not_listed")
        vanished = not self._broker_stays.expired or sight != Sight()
        is_blind = any(vanished or _exists(self._seen(id).pid) for id in self._homes)
        self._note_sight(None, sight, _NO_BROKER if is_blind else None)

    def _note_absence(self, session_id: str, reason: str) -> None:
        seen = self._seen(session_id)
        # A heartbeat can be late, so it takes two lists in a row.
        if seen.absent:
            self._report(session_id, changes.of_ending(seen, reason))
            del self._homes.pop(session_id).sessions[session_id]
        seen.absent = True

    def _usable(self, session_id: str, rows: list[Session], listing: Sessions) -> Session | None:
        self._seen(session_id).absent = False
        try:
            if rows:
                return select_among(rows, self._place(rows[0]))
            failure = "unreadable_row"
        except SelectionError as error:
            failure = error.code
        if rows or listing.complete:  # A list that was cut short is reported once, for all.
            seen = self._seen(session_id)
            self._note_sight(session_id, seen.sight, failure)
        return None

    def _note_sight(self, session_id: str | None, sight: Sight, failure: str | None) -> None:
        _warn_once(session_id, sight, failure)
        self._report(session_id, changes.of_sight(sight, failure, now(), self._limits.settle))

    def _report(
        self, session_id: str | None, found: Iterable[Change], snap: Snapshot | None = None
    ) -> None:
        if not (found := list(found)):
            return
        context_id = self._contexts.put(snap) if self._contexts and snap else None
        at = snap.finished_at if snap else now()
        memory = self._homes[session_id] if session_id else self._first
        memory.unhandled += tuple(
            self._event(session_id, change, at, snap, context_id) for change in found
        )

    def _event(
        self,
        session_id: str | None,
        change: Change,
        at: datetime,
        snap: Snapshot | None,
        context_id: str | None,
    ) -> WatchEvent:
        details = dict(change.details)
        memory = self._homes[session_id] if session_id else self._first
        repo = (session_id and self._seen(session_id).repo) or memory.repo
        if snap and change.type is EventType.QUESTION_OPENED:
            gate = next(gate for gate in snap.gates.pending.value if gate.id == details["gate_id"])
            program = copy.copy(self._reader.command.program)
            program.cwd = (
                self._reader.repo.path if repo == str(self._reader.repo.root) else Path(repo)
            )
            command = self._reader.command._replace(program=program)
            details["answer_command"] = answer_command(command, snap.session_id, gate)
        if "gate_id" in details:
            details["gate_id"] = excerpt(details["gate_id"], MAX_ID_LENGTH)
        return WatchEvent(
            id=f"gjc-{uuid.uuid4().hex}",
            type=change.type,
            observed_at=at,
            repo=repo,
            session_id=session_id and excerpt(session_id, MAX_ID_LENGTH),
            summary=SUMMARIES[change.type],
            context_id=context_id,
            state=State(state) if (state := snap.state.get() if snap else None) else None,
            **details,
        )


def _ending(session_id: str, rows: list[Session], listing: Sessions) -> str | None:
    """Say how a list shows that a session has ended, or `None` if it does not show that."""
    unreadable = {text_at(object_at(row), "sessionId") for row in listing.unreadable}
    if session_id in unreadable:
        return None
    if not rows:
        return "not_listed" if listing.complete and None not in unreadable else None
    if all(row.deleted for row in rows):
        return "deleted"
    # GJC also calls a session not live when it cannot tell.
    is_over = all(r.live is False and not r.ambiguous and not r.terminal_uncertain for r in rows)
    return "not_live" if is_over else None


def _exists(pid: int | None) -> bool:
    if pid is None or pid < 1:
        return False
    try:
        os.kill(pid, 0)  # Signal 0 only asks.
    except (OSError, OverflowError):
        return False
    return True


def _warn_once(session_id: str | None, sight: Sight, failure: str | None) -> None:
    if failure is not None and sight == Sight():
        what = f"session {excerpt(session_id)}" if session_id else "the list of sessions"
        _log.warning("Cannot read %s (%s).", what, excerpt(failure))
