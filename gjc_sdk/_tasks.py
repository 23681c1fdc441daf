"""Running coroutines side by side, and to their end."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


async def uninterrupted(work: Awaitable[T]) -> T:
    """Finish bounded clean-up even if cancelled meanwhile, then pass the cancellation on."""
    task = asyncio.ensure_future(work)
    cancelled = False
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            cancelled = True
    if cancelled:
        if not task.cancelled():
            task.exception()  # Marks it as seen: the cancellation matters more.
        raise asyncio.CancelledError
    return task.result()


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
