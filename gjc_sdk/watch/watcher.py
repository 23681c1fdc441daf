"""The loop: list the sessions, read those that are due, and hand the changes over one at a time.

A look lists the sessions at most twice, however many there are. The first listing says which are
due. The second shows that each answer came from the host that was listed. If a slow session is
still being read when the next look begins, that look's listing serves for those that are done.
"""

from __future__ import annotations

import asyncio
import functools
import logging
import os
import uuid
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, now, uninterrupted
from gjc_sdk.core import (
    MAX_ID_LENGTH,
    NO_BROKER,
    Place,
    Reader,
    Scope,
    Session,
    Sessions,
    Snapshot,
    State,
    answer_command,
    how_it_ended,
    is_running,
    locate,
    repositories,
    rows_by_id,
    select_among,
)
from gjc_sdk.errors import GjcError, SelectionError, SetupError, UsageError
from gjc_sdk.storage.task_folders import task_names
from gjc_sdk.watch import changes, endings
from gjc_sdk.watch.changes import Change, Heard, Thresholds
from gjc_sdk.watch.context import ContextStore
from gjc_sdk.watch.events import EventType, WatchEvent, summary_of
from gjc_sdk.watch.memory import Area, Memory, Seen, Sight, areas_of, remembered
from gjc_sdk.watch.observers import Observer, Observers
from gjc_sdk.watch.reading import Read, SessionReader
from gjc_sdk.watch.turns import News

_PRUNE_SECONDS = 600
# GJC's broker exits by itself once it has had no live session for this many seconds.
_BROKER_LINGERS = 120
# Before a session is reported as making no progress, we listen to it for this long.
_LISTEN_SECONDS = 10.0
_LISTEN_AGAIN_SECONDS = 60.0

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
    places = [reader.repo, *repositories(repos)]
    with ExitStack() as stack:
        held = {
            area: stack.enter_context(remembered(state_dir, area, name))
            for area in areas_of(places, scope)
        }
        memories = {area: keeper.memory for area, keeper in held.items()}
        watcher = Watcher(reader, places, new_deadline, limits, memories, contexts, once=once)
        turn: Deadline | None = None
        try:
            while True:
                for keeper in held.values():
                    while keeper.memory.unhandled:
                        yield keeper.memory.unhandled[0]
                        keeper.mark_handled()
                if turn is None or (turn.expired and not once):
                    await watcher.look()
                    turn = Deadline(limits.interval)
                elif once and not watcher.is_reading:
                    return
                else:
                    await watcher.collect(None if once else turn.remaining)
                for keeper in held.values():
                    keeper.save()
        finally:
            await uninterrupted(watcher.aclose())


class _Reading(NamedTuple):
    reader: SessionReader
    task: asyncio.Task[tuple[Read, Heard]]


class _Ending(NamedTuple):
    reason: str
    task: asyncio.Task[News | None]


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
        *,
        once: bool,
    ) -> None:
        self._once = once
        self._reader = reader
        self._new_deadline = new_deadline
        self._limits = limits
        self._places = places
        self._memories = memories
        self._first = next(iter(memories.values()))
        # There is one list for all, so its loss is remembered whichever repository comes first.
        sight = max((memory.sight for memory in memories.values()), key=lambda sight: sight.lost)
        for memory in memories.values():
            memory.sight = sight
        self._homes = {id: memory for memory in memories.values() for id in memory.sessions}
        self._contexts = contexts
        self._reads: dict[str, _Reading] = {}
        self._endings: dict[str, _Ending] = {}
        self._slots = asyncio.Semaphore(reader.concurrency)
        self._observers = Observers(reader.router)
        self._next_listen: dict[str, Deadline] = {}
        self._has_looked = False
        self._next_prune = Deadline(0)
        self._broker_stays = Deadline(0)

    @property
    def is_reading(self) -> bool:
        return bool(self._reads or self._endings)

    async def look(self) -> None:
        """List the sessions, and start to read each that is due."""
        if self._contexts and self._next_prune.expired:
            self._contexts.prune()
            self._next_prune = Deadline(_PRUNE_SECONDS)
        for area, memory in self._memories.items():
            endings.pick_up(area, memory)
        started_at, done = now(), self._done()
        is_first, self._has_looked = not self._has_looked, True
        try:
            listing = await self._list()
        except GjcError as error:
            self._judge(done, None)
            # A GJC that is unfit from the start is the operator's to fix. Later it may be
            # in the middle of an upgrade.
            is_unfit = is_first and isinstance(error, SetupError)
            if error.code == NO_BROKER:
                self._note_no_broker(started_at)
            elif self._once or is_unfit or isinstance(error, UsageError):
                raise
            else:
                self._note_sight(None, self._first.sight, error.code)
        else:
            self._judge(done, listing)
            self._broker_stays = Deadline(_BROKER_LINGERS)
            failure = None if listing.complete else "listing_incomplete"
            self._note_sight(None, self._first.sight, failure)
            self._adopt(listing, started_at)
            self._start_reads(listing)
        settled = (id for id in self._homes if changes.is_settled(self._seen(id), self._limits))
        await self._observers.keep_only(self._homes.keys() - settled)

    async def collect(self, timeout: float | None) -> None:
        """Wait until the time is up, or until every read is done and has been judged."""
        if not (tasks := self._tasks()):
            await asyncio.sleep(timeout or 0)
        elif not (await asyncio.wait(tasks, timeout=timeout))[1]:
            listing = None
            if done := self._done():
                with suppress(GjcError):
                    listing = await self._list()
            self._judge(done, listing)

    async def aclose(self) -> None:
        for task in (tasks := self._tasks()):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._observers.keep_only(())

    def _tasks(self) -> list[asyncio.Task[Any]]:
        return [*(r.task for r in self._reads.values()), *(e.task for e in self._endings.values())]

    def _done(self) -> list[str]:
        return [id for id, reading in self._reads.items() if reading.task.done()]

    async def _list(self) -> Sessions:
        return await self._reader.everything(self._new_deadline(), *self._places)

    def _place(self, row: Session) -> Place:
        found = locate(row.cwd)
        named = (p for p in self._places if found is None or p.common_dir == found.common_dir)
        return next(named, None) or found or self._reader.repo

    def _seen(self, session_id: str) -> Seen:
        return self._homes[session_id].sessions[session_id]

    def _adopt(self, listing: Sessions, listed_at: datetime) -> None:
        """Begin to watch the sessions that are new in one of our areas."""
        place_of = functools.cache(locate)
        for row in listing:
            # A row without an endpoint is the broker's bookkeeping, or a host that still starts.
            has_host = row.endpoint_generation or row.in_terminal
            if row.id in self._homes or row.deleted or not has_host:
                continue
            for area, memory in self._memories.items():
                since = memory.listed_at or listed_at
                # One that is no longer live may have done all its work between two looks.
                ran = listing.complete and since < (row.last_heartbeat_at or since) <= listed_at
                if (row.live or ran) and (place := place_of(row.cwd)) and area.covers(place):
                    self._homes[row.id] = memory
                    repo = str(self._place(row).root)
                    memory.sessions[row.id] = Seen(repo=repo, position_at=since)
        for memory in self._memories.values():
            if listing.complete or memory.listed_at is None:
                memory.listed_at = listed_at

    def _start_reads(self, listing: Sessions) -> None:
        claims, due = rows_by_id(listing), []
        for session_id in self._homes.keys() - self._reads.keys() - self._endings.keys():
            rows, seen = claims.get(session_id, []), self._seen(session_id)
            if reason := how_it_ended(session_id, rows, listing):
                self._note_absence(session_id, self._cause(session_id, reason, rows), rows)
            elif row := self._usable(session_id, rows, listing):
                if seen.working and not self._once:
                    self._observers.hold(row)
                if changes.is_due(seen, row, now(), self._limits):
                    due.append(row)
        each = max(1, self._reader.concurrency // max(1, len(due)))
        for row in sorted(due, key=lambda row: row.id):
            reader = self._reader_of(row, each)
            task = asyncio.create_task(self._read(reader, listing.observed_at))
            self._reads[row.id] = _Reading(reader, task)

    def _reader_of(self, row: Session, concurrency: int) -> SessionReader:
        router, observer = self._reader.router, self._observers.get(row.id)
        if observer is not None and observer.is_attached and router.name == "auto":
            router = router.for_one(observer.stream)  # It saves a process for each query.
        reader = Reader(router, self._place(row), concurrency)
        return SessionReader(reader, row, self._seen(row.id))

    async def _read(self, reader: SessionReader, listed_at: datetime) -> tuple[Read, Heard]:
        heard = await self._listen(reader.row)
        async with self._slots:
            return await reader.read(listed_at, self._new_deadline()), heard

    async def _listen(self, row: Session) -> Heard:
        """Say what has been heard of a session. If it seems to have stalled, make sure."""
        after, pause = self._limits.no_progress_after, self._next_listen.get(row.id)
        is_quiet = changes.may_have_stalled(self._seen(row.id), now(), self._limits)
        if not is_quiet or (pause is not None and not pause.expired):
            return _heard(self._observers.get(row.id), enough=False)
        async with self._observers.borrowed(row) as observer:
            await observer.listen(min(after, _LISTEN_SECONDS))
        self._next_listen[row.id] = Deadline(min(after, _LISTEN_AGAIN_SECONDS))
        return _heard(observer, enough=True)

    async def _read_saved(self, rows: list[Session]) -> News | None:
        if len(rows) != 1 or rows[0].deleted:
            return None
        async with self._slots:
            return await self._reader_of(rows[0], 1).read_saved(self._new_deadline())

    def _judge(self, done: list[str], later: Sessions | None) -> None:
        """Report what was read before the listing `later` began, and the endings that are ready."""
        claims = rows_by_id(later) if later is not None else {}
        absent: list[Session] | None = [] if later is not None and later.complete else None
        for session_id in done:
            reader, task = self._reads.pop(session_id)
            (read, heard), seen = task.result(), self._seen(session_id)
            snap = reader.snapshot_from(read, claims.get(session_id, absent))
            seen.repo = snap.repo
            _warn_once(session_id, seen.sight, changes.blindness(snap))
            found = changes.of_snapshot(seen, reader.row, snap, read.history, heard, self._limits)
            self._report(session_id, found, snap)
        for session_id, (reason, saved) in list(self._endings.items()):
            if saved.done():
                ending = changes.of_ending(self._seen(session_id), reason, saved.result())
                self._report(session_id, ending)
                self._next_listen.pop(session_id, None)
                del self._endings[session_id], self._homes.pop(session_id).sessions[session_id]

    def _note_no_broker(self, at: datetime) -> None:
        """Treat a missing broker as a quiet machine, unless a watched session may still run."""
        sight = self._first.sight
        for memory in self._memories.values():
            memory.listed_at = memory.listed_at or at
        for session_id in self._homes.keys() - self._reads.keys() - self._endings.keys():
            if (seen := self._seen(session_id)).absent:
                self._note_absence(session_id, "closed" if seen.closed else "not_listed", [])
        vanished = not self._broker_stays.expired or sight != Sight()
        watched = self._homes.keys() - self._endings.keys()
        is_blind = any(vanished or is_running(self._seen(id).pid) for id in watched)
        self._note_sight(None, sight, NO_BROKER if is_blind else None)

    def _cause(self, session_id: str, reason: str, rows: list[Session]) -> str:
        """Tell a clean close from a crash, where that can be known."""
        seen, observer = self._seen(session_id), self._observers.get(session_id)
        # The broker's own rows say whether the host took its leave. The `cli` transport drops that.
        took_leave = rows[0].extra.get("terminal") if len(rows) == 1 else None
        if (
            seen.pid is not None
            and not self._reader.router.program.dialect_so_far.keeps_closed_rows
        ):
            took_leave = not rows  # This broker forgets a closed session, and keeps a dead one.
        seen.closed |= took_leave is True or (observer is not None and observer.heard_close)
        if reason == "deleted":
            return reason
        if seen.closed:
            return "closed"
        return "crashed" if took_leave is False and not is_running(rows[0].pid) else reason

    def _note_absence(self, session_id: str, reason: str, rows: list[Session]) -> None:
        seen = self._seen(session_id)
        # A heartbeat can be late, so it takes two lists in a row.
        if seen.absent:
            self._endings[session_id] = _Ending(reason, asyncio.create_task(self._read_saved(rows)))
        seen.absent = True

    def _usable(self, session_id: str, rows: list[Session], listing: Sessions) -> Session | None:
        seen = self._seen(session_id)
        seen.absent = seen.closed = False
        try:
            if rows:
                return select_among(rows, self._place(rows[0]))
            failure = "unreadable_row"
        except SelectionError as error:
            failure = error.code
        if rows or listing.complete:  # A list that was cut short is reported once, for all.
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
            is_ours = repo == str(self._reader.repo.root)
            command = attrs.evolve(self._reader.command, repo=None if is_ours else Path(repo))
            details["answer_command"] = answer_command(command, snap.session_id, gate)
        if "gate_id" in details:
            details["gate_id"] = excerpt(details["gate_id"], MAX_ID_LENGTH)
        if session_id and (place := locate(repo)):
            details["task"] = task_names(place.common_dir).get(session_id)
        return WatchEvent(
            id=f"gjc-{uuid.uuid4().hex}",
            type=change.type,
            observed_at=at,
            repo=repo,
            session_id=session_id and excerpt(session_id, MAX_ID_LENGTH),
            summary=summary_of(change.type, details),
            context_id=context_id,
            state=State(state) if (state := snap.state.get() if snap else None) else None,
            **details,
        )


def _heard(observer: Observer | None, *, enough: bool) -> Heard:
    return Heard(observer.heard_at, observer.hears_tools, enough) if observer else Heard()


def _warn_once(session_id: str | None, sight: Sight, failure: str | None) -> None:
    if failure is not None and sight == Sight():
        what = f"session {excerpt(session_id)}" if session_id else "the list of sessions"
        _log.warning("Cannot read %s (%s).", what, excerpt(failure))
