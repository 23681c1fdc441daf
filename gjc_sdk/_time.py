"""The one deadline, and the one wall clock."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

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

    __slots__ = ("_end",)

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    @property
    def remaining(self) -> float:
        return max(0.0, self._end - time.monotonic())

    @property
    def expired(self) -> bool:
        return time.monotonic() >= self._end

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
        remaining = self.remaining
        try:
            yield
        finally:
            self._end = time.monotonic() + remaining


def pauses(first: float = 0.1, longest: float = 2.0) -> Iterator[float]:
    """Yield growing pauses between polls: quick turns end quickly, long ones cost few calls."""
    while True:
        yield first
        first = min(first * 1.5, longest)
