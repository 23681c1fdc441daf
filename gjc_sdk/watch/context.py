"""The snapshots behind events, kept for a while.

Each is one file, named by its id. Ids sort by time. A snapshot that is dropped leaves an empty
file, so that `expired` is said only of an id that was really given out.
"""

from __future__ import annotations

import os
import re
import secrets
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import ClassVar, Literal

import attrs

from gjc_sdk._base.files import make_private, storing, write_atomically
from gjc_sdk._base.paths import user_path
from gjc_sdk._base.records import Document
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import now, positive
from gjc_sdk.core import Snapshot

_ID = re.compile(r"ctx-(?P<microseconds>[0-9a-f]{14})-[0-9a-f]{16}")
_MAX_TRACES = 4096


@attrs.frozen(kw_only=True)
class Context(Document):
    """The snapshot behind an event. If it is gone, `status` says so, and nothing is raised.

    Attributes:
        status: `ok`; `expired` if it was dropped; `not_found` if this store has no trace of it.
        age_seconds: How long ago the snapshot was taken; `None` if the clock was set back since.
        snapshot: The session as it was then. Values past `max_age` are labelled `stale`.
    """

    schema: ClassVar[str] = "gjc-sdk.context"

    context_id: str
    status: Literal["ok", "expired", "not_found"]
    age_seconds: float | None = None
    snapshot: Snapshot | None = None


@attrs.frozen(kw_only=True)
class StoredContext(Document):
    """The snapshot behind an event, as it lies in the state directory."""

    schema: ClassVar[str] = "gjc-sdk.stored-context"

    expires_at: datetime
    snapshot: Snapshot


class ContextStore:
    """The snapshots in a state directory. Any number of processes may use it at once.

    Args:
        lifetime: How many seconds a snapshot that is put here stays.
        max_count: How many snapshots it holds. The oldest go first.
        max_bytes: How much they may take up together.
    """

    def __init__(
        self,
        state_dir: str | os.PathLike[str],
        *,
        lifetime: float = 24 * 3600,
        max_count: int = 1000,
        max_bytes: int = 64 * 2**20,
    ) -> None:
        self._folder = user_path(state_dir) / "contexts"
        self._lifetime = timedelta(seconds=positive("lifetime", lifetime))
        self._max_count = max_count
        self._max_bytes = max_bytes

    def __repr__(self) -> str:
        return f"ContextStore({str(self._folder.parent)!r})"

    def fetch(self, context_id: str, *, max_age: float = 60.0) -> Context:
        """Return the snapshot behind an event. Nothing is written, and GJC is not asked.

        Args:
            max_age: Label values `stale` that are older than this many seconds.
        """
        data = self._read(context_id)
        if data is None:
            return Context(context_id=excerpt(context_id), status="not_found")
        stored = StoredContext.from_json(data) if data else None
        if stored is None or stored.expires_at <= now():
            return Context(context_id=context_id, status="expired")
        age = (now() - stored.snapshot.finished_at).total_seconds()
        return Context(
            context_id=context_id,
            status="ok",
            age_seconds=round(age, 1) if age >= 0 else None,
            snapshot=stored.snapshot.aged(max_age if age >= 0 else min(max_age, 0)),
        )

    def put(self, snapshot: Snapshot) -> str | None:
        """Keep a snapshot and return its id, or `None` if it is larger than the whole store."""
        moment = now()
        stored = StoredContext(expires_at=moment + self._lifetime, snapshot=snapshot)
        data = stored.to_json().encode()
        if len(data) > self._max_bytes:
            return None
        # After the newest even if the clock was set back, or it would be the first to go.
        with storing(self._folder):
            newest = _ID.fullmatch(max((p.name for p in self._folder.glob("ctx-*")), default=""))
        stamp = max(_microseconds(moment), int(newest["microseconds"], 16) + 1 if newest else 0)
        context_id = f"ctx-{stamp:014x}-{secrets.token_hex(8)}"
        _write_private(self._folder / context_id, data)
        self.prune()
        return context_id

    def prune(self) -> None:
        """Delete the snapshots that are too old, and the oldest if the store is over a limit."""
        oldest = _microseconds(now() - self._lifetime)
        count = size = traces = 0
        with storing(self._folder):
            for path in sorted(self._folder.glob("ctx-*"), reverse=True):
                if not (match := _ID.fullmatch(path.name)):
                    continue
                with suppress(FileNotFoundError):  # Another watcher prunes too.
                    if length := path.stat().st_size:
                        count, size = count + 1, size + length
                        fits = count <= self._max_count and size <= self._max_bytes
                        if fits and int(match["microseconds"], 16) > oldest:
                            continue
                        # Replaced and not truncated, so that a reader never sees half of it.
                        _write_private(path, b"")
                    if (traces := traces + 1) > _MAX_TRACES:
                        path.unlink()

    def _read(self, context_id: str) -> bytes | None:
        # The id comes from a model, so it is never taken for a path unchecked.
        if _ID.fullmatch(context_id):
            with storing(self._folder), suppress(FileNotFoundError):
                return (self._folder / context_id).read_bytes()
        return None


def _write_private(path: Path, data: bytes) -> None:
    with storing(path):
        make_private(path.parent)
        write_atomically(path, data, mode=0o600)


def _microseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1e6)
