"""Events on the disk, from before they are sent until they have arrived."""

from __future__ import annotations

import hashlib
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol, Self

import attrs

from gjc_sdk._base.files import is_locked
from gjc_sdk._base.json import JsonObject, loads
from gjc_sdk._base.paths import user_path
from gjc_sdk._base.records import Document, wire
from gjc_sdk._base.text import excerpt
from gjc_sdk.errors import GjcError
from gjc_sdk.storage.saved import locked
from gjc_sdk.webhook.database import Database
from gjc_sdk.webhook.message import Message

FILE_NAME = "outbox.sqlite3"
FORMAT = 1
MAX_BYTES = 256 * 2**20
REMEMBER_SECONDS = 7 * 24 * 3600

# Hermes counts from when a request arrives, which is a little after we count it.
RATE_WINDOW = 61.0

_TABLES = (
    """CREATE TABLE letters (
        position INTEGER PRIMARY KEY AUTOINCREMENT, queue TEXT NOT NULL, id TEXT NOT NULL,
        type TEXT NOT NULL, state TEXT NOT NULL DEFAULT 'pending', stored_at REAL NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0, resends INTEGER NOT NULL DEFAULT 0,
        detail TEXT, reply BLOB, body BLOB NOT NULL, UNIQUE (queue, id))""",
    "CREATE INDEX letters_in_order ON letters (queue, state, position)",
    # Kept by triggers, so that checking the limits costs the same however long the queue is.
    "CREATE TABLE totals (count INTEGER NOT NULL, bytes INTEGER NOT NULL)",
    "INSERT INTO totals VALUES (0, 0)",
    """CREATE TRIGGER count_in AFTER INSERT ON letters BEGIN
        UPDATE totals SET count = count + 1, bytes = bytes + length(new.body); END""",
    """CREATE TRIGGER count_out AFTER DELETE ON letters BEGIN
        UPDATE totals SET count = count - 1, bytes = bytes - length(old.body); END""",
    "CREATE TABLE done (queue TEXT, id TEXT, at REAL, PRIMARY KEY (queue, id)) WITHOUT ROWID",
    "CREATE INDEX done_by_age ON done (at)",
    "CREATE TABLE requests (target TEXT NOT NULL, at REAL NOT NULL)",
)
# A file of an earlier release lacks this table, and that release leaves it alone.
_RECEIVERS = "CREATE TABLE IF NOT EXISTS receivers (queue TEXT PRIMARY KEY, target TEXT NOT NULL)"


@attrs.frozen(kw_only=True)
class Letter(Document):
    """An event that has not arrived.

    Attributes:
        queue: Its source: `relay`, or `watch:` and a repository. Each keeps its own order.
        state: `pending`, or else kept until it is resent or discarded: `refused` by the
            receiver, `ignored` by its route, or `failed` in the run or in sending its reply.
        detail: What went wrong in the last attempt.
    """

    schema: ClassVar[str] = "gjc-sdk.letter"

    id: str = wire(key="event_id")
    type: str
    queue: str
    state: str
    stored_at: datetime
    attempts: int
    detail: str | None


@attrs.frozen
class Letters(Document):
    """Events of an outbox, oldest first."""

    schema: ClassVar[str] = "gjc-sdk.outbox"

    events: tuple[Letter, ...]


class Parcel(NamedTuple):
    """A pending event, as a sender needs it."""

    position: int
    id: str
    type: str
    attempts: int
    resends: int
    detail: str | None
    reply: bytes | None
    body: bytes


class Kin(Protocol):
    """Says which queues an earlier run of a source may have filled, under another name."""

    @property
    def prefix(self) -> str:
        """What the names of all queues of this kind begin with."""

    @property
    def names(self) -> Sequence[str]:
        """The queues that are this source's own, whole."""

    def covers(self, event: JsonObject) -> bool:
        """Say whether this source reports such an event."""


class Outbox:
    """The outbox of a state directory, as its operator sees it. Use it in `with`.

    It may be used while senders run.
    """

    def __init__(self, state_dir: str | os.PathLike[str]) -> None:
        self._database = open_outbox(state_dir)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file."""
        self._database.close()

    def letters(self) -> tuple[Letter, ...]:
        """List every event that has not arrived, oldest first."""
        with self._database.reading() as sql:
            return tuple(letter for _, letter in _letters(sql.execute(_LIST).fetchall()))

    def resend(self, ids: Sequence[str] | None = None) -> tuple[Letter, ...]:
        """Make these events pending again, or without `ids` all that are kept. Return them."""
        with self._database.writing() as sql:
            chosen = _choose(sql.execute(_LIST).fetchall(), ids)
            sql.executemany(
                "UPDATE letters SET state = 'pending', resends = resends + 1 "
                "WHERE position = ? AND state != 'pending'",
                [(position,) for position in chosen],
            )
        return tuple(attrs.evolve(letter, state="pending") for letter in chosen.values())

    def discard(self, ids: Sequence[str] | None = None) -> tuple[Letter, ...]:
        """Delete these events for good, or without `ids` all that are kept. Return them."""
        with self._database.writing() as sql:
            chosen = _choose(sql.execute(_LIST).fetchall(), ids)
            for position in chosen:
                sql.execute(_REMEMBER, (time.time(), position))
                sql.execute(_DELETE, (position,))
        return tuple(chosen.values())


class Queue:
    """One source's part of the outbox, as its sender sees it."""

    def __init__(self, database: Database, name: str, capacity: int) -> None:
        self._database = database
        self._name = name
        self._capacity = capacity

    def add(self, message: Message) -> bool:
        """Store an event. Return false if its id is here already, or lately was."""
        key = (self._name, message.id)
        with self._database.writing() as sql:
            for table in ("letters", "done"):
                if sql.execute(f"SELECT 1 FROM {table} WHERE queue = ? AND id = ?", key).fetchone():
                    return False
            count, size = sql.execute("SELECT count, bytes FROM totals").fetchone()
            if count >= self._capacity or size + len(message.body) > MAX_BYTES:
                raise GjcError(
                    "outbox_full",
                    f"{self._database.path} is full, with {count:,} events of {size:,} bytes. "
                    "See why with `gjc-sdk outbox list`, then resend or discard them.",
                )
            sql.execute(
                "INSERT INTO letters (queue, id, type, stored_at, body) VALUES (?, ?, ?, ?, ?)",
                (*key, message.type, time.time(), message.body),
            )
        return True

    def take_over(self, kin: Kin, url: str) -> None:
        """Make the events ours that this source left in queues which nobody sends now.

        They keep their order. Another source's events for another receiver stay where they are.
        """
        own, target = set(map(_storable, kin.names)), _digest(url)
        with self._database.writing() as sql:
            sql.execute(_RECEIVERS)
            sql.execute("INSERT OR REPLACE INTO receivers VALUES (?, ?)", (self._name, target))
            receivers = dict(sql.execute("SELECT queue, target FROM receivers"))
            for name in self._unattended(sql, kin):
                if name not in own and receivers.get(name, target) != target:
                    continue
                rows = sql.execute("SELECT position, body FROM letters WHERE queue = ?", (name,))
                ours = [at for at, body in rows if name in own or kin.covers(loads(body))]
                for position in ours:
                    move = "UPDATE OR IGNORE letters SET queue = ? WHERE position = ?"
                    if not sql.execute(move, (self._name, position)).rowcount:
                        sql.execute(_DELETE, (position,))  # We hold the same event already.

    def stranded(self, kin: Kin) -> list[str]:
        """Name the other queues of our kind that hold events, and that nobody sends."""
        with self._database.writing() as sql:
            return self._unattended(sql, kin)

    def _unattended(self, sql: sqlite3.Connection, kin: Kin) -> list[str]:
        found = []
        for (name,) in sql.execute("SELECT DISTINCT queue FROM letters").fetchall():
            if name.startswith(kin.prefix) and name != self._name:
                with suppress(GjcError), _sending(self._database, name):
                    found.append(name)
        return found

    def count(self) -> tuple[int, int]:
        """Count the events that are pending, and those that are kept."""
        with self._database.reading() as sql:
            pending, total = sql.execute(
                "SELECT total(state = 'pending'), count(*) FROM letters WHERE queue = ?",
                (self._name,),
            ).fetchone()
        return int(pending), int(total - pending)

    def first(self) -> Parcel | None:
        with self._database.reading() as sql:
            row = sql.execute(
                f"SELECT {', '.join(Parcel._fields)} FROM letters "
                "WHERE queue = ? AND state = 'pending' ORDER BY position LIMIT 1",
                (self._name,),
            ).fetchone()
        return Parcel(*row) if row else None

    def take_turn(self, url: str, per_minute: int) -> float:
        """Count a request to this URL, or else return how many seconds to wait first.

        The count is in the file, so it holds across restarts and for all senders together.
        """
        target = _digest(url)
        with self._database.writing() as sql:
            moment = time.time()
            sql.execute("DELETE FROM requests WHERE at <= ?", (moment - RATE_WINDOW,))
            sql.execute("UPDATE requests SET at = ? WHERE at > ?", (moment, moment))  # Clock reset.
            count, oldest = sql.execute(
                "SELECT count(*), min(at) FROM requests WHERE target = ?", (target,)
            ).fetchone()
            if count >= per_minute:
                return float(oldest + RATE_WINDOW - moment)
            sql.execute("INSERT INTO requests VALUES (?, ?)", (target, moment))
        return 0.0

    def note_attempt(self, parcel: Parcel, state: str, detail: str) -> None:
        with self._database.writing() as sql:
            sql.execute(
                "UPDATE letters SET attempts = attempts + 1, state = ?, detail = ? "
                "WHERE position = ?",
                (state, detail, parcel.position),
            )

    def keep_reply(self, parcel: Parcel, reply: bytes, detail: str) -> None:
        with self._database.writing() as sql:
            sql.execute(
                "UPDATE letters SET reply = ?, detail = ? WHERE position = ?",
                (reply, detail, parcel.position),
            )

    def finish(self, parcel: Parcel) -> None:
        with self._database.writing() as sql:
            sql.execute(_REMEMBER, (time.time(), parcel.position))
            sql.execute(_DELETE, (parcel.position,))
            sql.execute("DELETE FROM done WHERE at < ?", (time.time() - REMEMBER_SECONDS,))


def open_outbox(state_dir: str | os.PathLike[str]) -> Database:
    return Database(user_path(state_dir) / FILE_NAME, FORMAT, _TABLES)


@contextmanager
def claimed(state_dir: str | os.PathLike[str], name: str, capacity: int) -> Iterator[Queue]:
    """Open a queue as its only sender, since two could not keep its order."""
    with ExitStack() as stack:
        database = open_outbox(state_dir)
        stack.callback(database.close)
        name = _storable(name)
        # Others try this lock only inside a transaction, so such a try never turns us away.
        with database.writing():
            stack.enter_context(_sending(database, name))
        yield Queue(database, name, capacity)


def has_sender(state_dir: Path, name: str) -> bool:
    return is_locked(_lock_of(state_dir, _storable(name)))


def _lock_of(state_dir: Path, name: str) -> Path:
    return state_dir / f"outbox-{_digest(name)}.lock"


def _sending(database: Database, name: str) -> AbstractContextManager[None]:
    lock = _lock_of(database.path.parent, name)
    what = f"the queue '{excerpt(name)}' in {lock.parent}"
    return locked(lock, what, "Stop it, or name another state directory.")


def _storable(name: str) -> str:
    # SQLite takes only valid Unicode, which a repository's path need not be.
    return name.encode(errors="backslashreplace").decode()


_LIST = (
    "SELECT position, id, type, queue, state, stored_at, attempts, detail "
    "FROM letters ORDER BY position"
)
_REMEMBER = "INSERT OR REPLACE INTO done SELECT queue, id, ? FROM letters WHERE position = ?"
_DELETE = "DELETE FROM letters WHERE position = ?"

_Row = tuple[int, str, str, str, str, float, int, str | None]


def _letters(rows: list[_Row]) -> Iterator[tuple[int, Letter]]:
    for position, id, type, queue, state, stored_at, attempts, detail in rows:
        yield (
            position,
            Letter(
                id=id,
                type=type,
                queue=queue,
                state=state,
                stored_at=datetime.fromtimestamp(stored_at, UTC),
                attempts=attempts,
                detail=detail,
            ),
        )


def _choose(rows: list[_Row], ids: Sequence[str] | None) -> dict[int, Letter]:
    letters = dict(_letters(rows))
    if ids is None:
        return {at: letter for at, letter in letters.items() if letter.state != "pending"}
    wanted = {ids} if isinstance(ids, str) else set(ids)
    if missing := wanted - {letter.id for letter in letters.values()}:
        raise GjcError(
            "no_such_event",
            f"The outbox has no event {excerpt(min(missing))}, so nothing was changed. "
            "Take an id from `gjc-sdk outbox list`.",
        )
    return {at: letter for at, letter in letters.items() if letter.id in wanted}


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
