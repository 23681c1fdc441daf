"""Letting a call stop its agents before a signal ends the caller's process.

Only a signal that the program has left to its default is caught, and it still ends the process.
"""

from __future__ import annotations

import asyncio
import functools
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_SIGNALS = (signal.SIGTERM, signal.SIGHUP)

_interrupts: list[Callable[[], object]] = []
_caught: list[int] = []


def stops_its_agents(method: F) -> F:
    """Mark an async method that must be cancelled, and clear up, before its process may die."""

    @functools.wraps(method)
    async def call(*args: Any, **kwargs: Any) -> Any:
        task = asyncio.current_task()
        assert task is not None
        with _dying_afterwards(lambda: task.get_loop().call_soon_threadsafe(task.cancel)):
            return await method(*args, **kwargs)

    vars(call)["stops_its_agents"] = True
    return cast("F", call)


def blocking_call_of(method: object) -> AbstractContextManager[None]:
    """Do the same in the thread that waits for such a method, as only the main one gets signals."""

    def leave() -> None:
        raise SystemExit(128 + _caught[0])

    return _dying_afterwards(leave) if hasattr(method, "stops_its_agents") else nullcontext()


@contextmanager
def _dying_afterwards(interrupt: Callable[[], object]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    _interrupts.append(interrupt)
    try:
        _replace(signal.SIG_DFL, _catch)
        yield
    finally:
        _interrupts.remove(interrupt)
        if not _interrupts:
            _replace(_catch, signal.SIG_DFL)
            if _caught:
                signal.raise_signal(_caught.pop())


def _replace(old: object, new: Any) -> None:
    for number in _SIGNALS:
        if signal.getsignal(number) is old:
            signal.signal(number, new)


def _catch(number: int, _frame: object) -> None:
    if not _caught:  # A second one must not cut the stop short.
        _caught.append(number)
        for interrupt in _interrupts:
            interrupt()
