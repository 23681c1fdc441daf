"""Listening to working sessions, for what no query shows: output as it comes, and a clean close.

Each attachment is a process of about 128 MB that may keep its host alive. So only a few are held,
only until their sessions settle, and no turn's report depends on one.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from datetime import datetime

from gjc_sdk._base.json import JsonObject, text_at
from gjc_sdk._base.time import Deadline, now, uninterrupted
from gjc_sdk.core import Router, Session, Stream
from gjc_sdk.errors import GjcError

MAX_HELD = 4

_ATTACH_SECONDS = 20.0
_RETRY_SECONDS = 60.0
_OUTPUT = ("message_", "tool_", "turn_stream")


class Observer:
    """One attachment. If it cannot be made, or it breaks, it simply hears nothing.

    Attributes:
        heard_at: When text or a tool's output last arrived.
        hears_tools: Whether this GJC has been seen to tell an observer about tools.
        heard_close: Whether the host has said that it is closing.
    """

    def __init__(self, router: Router, row: Session) -> None:
        self.stream: Stream | None = None
        self.heard_at: datetime | None = None
        self.hears_tools = False
        self.heard_close = False
        self._attached_at: float | None = None
        self._retry = Deadline(_RETRY_SECONDS)
        self._attaching = asyncio.create_task(self._attach(router, row))

    @property
    def is_attached(self) -> bool:
        return self._attached_at is not None and self.stream is not None and self.stream.usable

    @property
    def is_spent(self) -> bool:
        """Whether it has failed, and long enough ago for another attempt."""
        return not self.is_attached and self._retry.expired

    async def listen(self, seconds: float) -> None:
        """Return once it has been attached for this long, or cannot be."""
        await asyncio.wait([self._attaching])
        if self._attached_at is not None and self.is_attached:
            await asyncio.sleep(self._attached_at + seconds - time.monotonic())

    async def aclose(self) -> None:
        self._attaching.cancel()
        await asyncio.gather(self._attaching, return_exceptions=True)
        if self.stream is not None:
            await self.stream.aclose()

    async def _attach(self, router: Router, row: Session) -> None:
        deadline = Deadline(_ATTACH_SECONDS)
        with suppress(GjcError):
            self.stream = await router.attach(row, deadline, self._on_frame)
            await self.stream.replay(0, deadline)  # This request makes us an observer.
            self._attached_at = time.monotonic()

    def _on_frame(self, frame: JsonObject | None) -> None:
        if frame is None:
            return
        kind = text_at(frame, "kind" if frame["type"] == "event" else "type") or ""
        self.heard_close |= kind == "session_closed"
        self.hears_tools |= kind.startswith("tool_execution_")
        if kind.startswith(_OUTPUT):
            self.heard_at = now()


class Observers:
    """A watcher's attachments: `MAX_HELD` that last, and one that is lent for a moment."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self._held: dict[str, Observer] = {}
        self._spare = asyncio.Lock()

    def get(self, session_id: str) -> Observer | None:
        return self._held.get(session_id)

    def hold(self, row: Session) -> None:
        """Attach to a session that has just been listed as live, if there is room."""
        if row.id not in self._held and len(self._held) < MAX_HELD:
            self._held[row.id] = Observer(self._router, row)

    @asynccontextmanager
    async def borrowed(self, row: Session) -> AsyncIterator[Observer]:
        if (held := self._held.get(row.id)) is not None and held.is_attached:
            yield held
            return
        async with self._spare:
            observer = Observer(self._router, row)
            try:
                yield observer
            finally:
                await uninterrupted(observer.aclose())

    async def keep_only(self, ids: Collection[str]) -> None:
        unwanted = [id for id, held in self._held.items() if id not in ids or held.is_spent]
        await uninterrupted(asyncio.gather(*(self._held.pop(id).aclose() for id in unwanted)))
