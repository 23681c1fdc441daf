"""A private, versioned SQLite file whose commits survive a crash."""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gjc_sdk._base.files import storing
from gjc_sdk.errors import GjcError

_BUSY_SECONDS = 30


class Database:
    """One connection, for any thread. Other processes may have the file open too."""

    def __init__(self, path: Path, version: int, tables: Sequence[str]) -> None:
        self.path = path
        self._lock = threading.Lock()
        with storing(self.path, sqlite3.DatabaseError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite would make it readable by all. An existing file must not be opened here:
            # closing it would drop the locks of every connection in this process.
            if not path.exists():
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
            self._connection = sqlite3.connect(
                path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        try:
            self._prepare(version, tables)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._lock, storing(self.path, sqlite3.DatabaseError):
            yield self._connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Run a transaction, which is on the disk when the block ends."""
        with self.reading() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def _prepare(self, version: int, tables: Sequence[str]) -> None:
        with self.writing() as connection:
            (found,) = connection.execute("PRAGMA user_version").fetchone()
            if found not in (0, version):
                raise GjcError(
                    "unsupported_version",
                    f"{self.path} has format {found}, and this release knows {version}. "
                    "It was left as it is. Upgrade gjc-sdk.",
                )
            if not found:
                for statement in (*tables, f"PRAGMA user_version = {version}"):
                    connection.execute(statement)
        with self.reading() as connection:
            connection.execute("PRAGMA synchronous = FULL")
            try:
                connection.execute("PRAGMA journal_mode = WAL")
            except sqlite3.OperationalError as error:
                # This switch does not wait for its turn. Whoever is in the way makes it too.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
