"""The resident adapter's children: few, replaced when they break, closed when unused."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from gjc_sdk._blocking import closed_error
from gjc_sdk.errors import DeadlineError
from gjc_sdk.transport.jsonrpc import Connection
from gjc_sdk.transport.program import Program

MAX_IDLE_CHILDREN = 8

_Key = tuple[Path, bool]


class _Slot:
    __slots__ = ("connection", "timer", "users")

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.users = 0
        self.timer: asyncio.TimerHandle | None = None


class Pool:
    """Lends out one connection for each working directory."""

    def __init__(self, program: Program, idle_timeout: float) -> None:
        self._program = program
        self._idle_timeout = idle_timeout
        self._current: dict[_Key, _Slot] = {}  # Least recently used first.
        self._open: set[_Slot] = set()
        self._closing: set[asyncio.Task[None]] = set()
        self._closed = False

    @asynccontextmanager
    async def lease(self, cwd: Path, *, start_broker: bool = False) -> AsyncIterator[Connection]:
        key = (cwd, start_broker)
        while key not in self._current and len(self._closing) >= MAX_IDLE_CHILDREN:
            await asyncio.wait(self._closing, return_when=asyncio.FIRST_COMPLETED)
        slot = self._take(key)
        try:
            yield slot.connection
        except DeadlineError:
            # The child itself may be what hangs, so later calls get a new one.
            self._withdraw(key, slot)
            raise
        finally:
            slot.users -= 1
            if self._current.get(key) is not slot:
                self._withdraw(key, slot)
            elif not slot.users:
                # An attached adapter keeps idle hosts alive, so it must not linger.
                loop = asyncio.get_running_loop()
                slot.timer = loop.call_later(self._idle_timeout, self._withdraw, key, slot)

    async def aclose(self) -> None:
        self._closed = True
        self._current.clear()
        for slot in list(self._open):
            self._close(slot)
        if self._closing:
            await asyncio.wait(self._closing)

    def _take(self, key: _Key) -> _Slot:
        if self._closed:
            raise closed_error()
        slot = self._current.pop(key, None)
        if slot is not None and not slot.connection.usable:
            self._withdraw(key, slot)
            slot = None
        if slot is None:
            idle = [entry for entry in self._current.items() if not entry[1].users]
            if len(idle) >= MAX_IDLE_CHILDREN:
                self._withdraw(*idle[0])
            env = self._program.environment(start_broker=key[1])
            slot = _Slot(Connection(self._program, "sdk", cwd=key[0], env=env))
            self._open.add(slot)
        if slot.timer is not None:
            slot.timer.cancel()
        slot.users += 1
        self._current[key] = slot
        return slot

    def _withdraw(self, key: _Key, slot: _Slot) -> None:
        """Lend this child no more, and close it once its last user has left."""
        if self._current.get(key) is slot:
            del self._current[key]
        if not slot.users:
            self._close(slot)

    def _close(self, slot: _Slot) -> None:
        if slot.timer is not None:
            slot.timer.cancel()
        if slot in self._open:
            self._open.remove(slot)
            task = asyncio.create_task(slot.connection.aclose())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)
