"""The one deadline, the one wall clock, and coroutines run side by side and to their end."""

from __future__ import annotations

import asyncio
import math
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, TypeVar

from gjc_sdk.errors import UsageError


def now() -> datetime:
    return datetime.now(UTC)


def positive(name: str, seconds: float) -> float:
    """Return a span of time that a caller gave, or refuse it."""
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise UsageError("invalid_argument", f"{name} must be a positive number of seconds.")
    return seconds


class Deadline:
    """A moment on the monotonic clock by which work must end."""

    __slots__ = ("_end", "_left", "_seconds", "_suspensions")

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds
        self._seconds = self._left = seconds
        self._suspensions = 0

    @property
    def remaining(self) -> float:
        return self._left if self._suspensions else max(0.0, self._end - time.monotonic())

    @property
    def expired(self) -> bool:
        return self.remaining <= 0

    @property
    def nearly_expired(self) -> bool:
        """Whether so little is left that a step's share of it may have been too short."""
        return self.remaining < min(self._seconds / 2, 5.0)

    def share(self, fraction: float) -> Deadline:
        """Give a step part of what is left, so that later steps still get their turn."""
        return Deadline(self.remaining * fraction)

    def within(self, seconds: float) -> Deadline:
        """Give a step these seconds, or what is left if that is less."""
        return Deadline(min(seconds, self.remaining))

    async def pause(self, seconds: float) -> None:
        """Sleep, but not past the deadline."""
        await asyncio.sleep(min(seconds, self.remaining))

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Stop the clock, as while a person decides."""
        self._left = self.remaining
        self._suspensions += 1
        try:
            yield
        finally:
            self._suspensions -= 1
            self._end = time.monotonic() + self._left


def pauses(first: float = 0.1, longest: float = 2.0) -> Iterator[float]:
    """Yield growing pauses between polls: quick turns end quickly, long ones cost few calls."""
    while True:
        yield first
        first = min(first * 1.5, longest)


T = TypeVar("T")
R = TypeVar("R")


PATIENCE = 15.0
"""For how many seconds an interrupt waits for work that is under way."""


class _Shelter:
    """One use of `uninterrupted`, and the tasks inside it that are `interruptible` now."""

    def __init__(self) -> None:
        self.is_cancelled = False
        self.exposed: set[asyncio.Task[Any]] = set()


_SHELTERS: ContextVar[tuple[_Shelter, ...]] = ContextVar("shelters", default=())


async def uninterrupted(work: Awaitable[T], *, to_the_end: bool = False) -> T:
    """Let work finish even if cancelled meanwhile, then pass the cancellation on.

    The work is cancelled too if it still runs `PATIENCE` seconds later. `to_the_end` is for work
    that waits for nobody else, such as killing a child.
    """
    shelter = _Shelter()
    token = _SHELTERS.set((*_SHELTERS.get(), shelter))
    task = asyncio.ensure_future(work)
    _SHELTERS.reset(token)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        shelter.is_cancelled = True
        for exposed in shelter.exposed:
            exposed.cancel()
        if not (to_the_end or await _outwait(task, PATIENCE)):
            task.cancel()
        await _outwait(task, math.inf)
        if not task.cancelled():
            task.exception()  # Marks it as seen: the cancellation matters more.
        raise  # This very exception, since a cancel scope of anyio's catches only its own.
    return task.result()


async def _outwait(task: asyncio.Future[Any], seconds: float) -> bool:
    """Wait through any cancellation, and say whether the task ended in time."""
    deadline = Deadline(seconds)
    # Where a program uses anyio, its cancelled scope would wake us on every pass of the loop.
    anyio = sys.modules.get("anyio")
    with anyio.CancelScope(shield=True) if anyio else nullcontext():
        while not (task.done() or deadline.expired):
            with suppress(asyncio.CancelledError):
                await asyncio.wait([task], timeout=min(deadline.remaining, PATIENCE))
    return task.done()


@contextmanager
def interruptible() -> Iterator[None]:
    """Mark a step that a cancellation ends or forestalls, even inside `uninterrupted`."""
    task, shelters = asyncio.current_task(), _SHELTERS.get()
    assert task is not None
    if any(shelter.is_cancelled for shelter in shelters):
        raise asyncio.CancelledError
    for shelter in shelters:
        shelter.exposed.add(task)
    try:
        yield
    finally:
        for shelter in shelters:
            shelter.exposed.discard(task)


async def bounded_map(work: Callable[[T], Awaitable[R]], items: Iterable[T], limit: int) -> list[R]:
    """Start the items in order, `limit` at a time, and return their results in that order."""
    numbered = list(enumerate(items))
    queue = iter(numbered)
    results: dict[int, R] = {}

    async def worker() -> None:
        for index, item in queue:
            results[index] = await work(item)

    workers = [asyncio.create_task(worker()) for _ in numbered[:limit]]
    try:
        await asyncio.gather(*workers)
    except BaseException:
        for task in workers:
            task.cancel()
        await uninterrupted(asyncio.gather(*workers, return_exceptions=True))
        raise
    return [results[index] for index, _ in numbered]
