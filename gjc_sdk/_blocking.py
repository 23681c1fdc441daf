"""How an async class gets its blocking twin, so that no behaviour is written twice.

The twin runs the async object on a private event loop in a thread of its own. That is what
lets it work inside a running loop and from many threads. A user's callbacks travel back to
the thread that made the call, where they may block, be interrupted, and use the twin again.
"""

from __future__ import annotations

import asyncio
import functools
import inspect
import threading
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from queue import SimpleQueue
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar

from gjc_sdk.errors import UsageError

P = ParamSpec("P")
T = TypeVar("T")

_Mailbox = SimpleQueue[Callable[[], None] | None]
_CALLER: ContextVar[_Mailbox | None] = ContextVar("caller", default=None)
_END = object()


class Closeable(Protocol):
    async def aclose(self) -> None: ...


def closed_error() -> UsageError:
    return UsageError("client_closed", "This client is closed. Make a new one.")


async def call_back(
    callback: Callable[..., T | Awaitable[T]], *args: object, may_block: bool = False
) -> T:
    """Call a user's function, plain or async, where that user expects it to run.

    With `may_block`, a plain function is kept off an async caller's event loop.
    """
    result: T | Awaitable[T]
    if (mailbox := _CALLER.get()) is not None:
        answer: Future[T | Awaitable[T]] = Future()
        mailbox.put(functools.partial(_fulfil, answer, callback, args))
        result = await asyncio.wrap_future(answer)
    elif may_block:
        result = await asyncio.to_thread(callback, *args)
    else:
        result = callback(*args)
    return await result if inspect.isawaitable(result) else result


def _fulfil(answer: Future[Any], callback: Callable[..., Any], args: tuple[object, ...]) -> None:
    if answer.set_running_or_notify_cancel():
        try:
            answer.set_result(callback(*args))
        except Exception as error:  # noqa: BLE001 - raised again in the waiting coroutine
            answer.set_exception(error)


class _Portal:
    """An event loop in a thread, started on first use, that closes its owner as it ends."""

    def __init__(self, owner: Closeable) -> None:
        self._owner = owner
        self._lock = threading.RLock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = threading.Thread(target=self._serve, name="gjc-sdk", daemon=True)
        self._stop = asyncio.Event()
        self._calls: set[asyncio.Task[Any]] = set()
        self.closed = False

    def call(self, work: Callable[[], Awaitable[T]]) -> T:
        mailbox: _Mailbox = SimpleQueue()
        started: Future[asyncio.Task[T]] = Future()
        with self._lock:
            if self.closed:
                raise closed_error()
            if (loop := self._loop) is None:
                loop = self._loop = asyncio.new_event_loop()
                self._thread.start()
            loop.call_soon_threadsafe(self._start, work, mailbox, started)
        try:
            while (callback := mailbox.get()) is not None:
                callback()
        except BaseException:
            # Ctrl-C: let the call end its children before the interrupt travels on.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(started.result().cancel)
            while not started.result().done():
                mailbox.get()
            raise
        if started.result().cancelled():
            raise UsageError(
                "client_closed", "The client was closed during this call.", certainty="unknown"
            )
        return started.result().result()

    def close(self) -> None:
        with self._lock:
            was_open, self.closed = not self.closed, True
            if was_open and self._loop is not None:
                self._loop.call_soon_threadsafe(self._stop.set)
        if self._loop is not None and threading.current_thread() is not self._thread:
            self._thread.join()

    def _start(
        self, work: Callable[[], Awaitable[T]], mailbox: _Mailbox, started: Future[asyncio.Task[T]]
    ) -> None:
        async def run() -> T:
            _CALLER.set(mailbox)
            return await work()

        task = asyncio.create_task(run())
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)
        task.add_done_callback(lambda _: mailbox.put(None))
        started.set_result(task)

    def _serve(self) -> None:
        loop = self._loop
        assert loop is not None
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(self._until_stopped())

    async def _until_stopped(self) -> None:
        await self._stop.wait()
        for task in self._calls:
            task.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)
        await self._owner.aclose()


class Blocking:
    """The base of a blocking twin. Declare its verbs with `blocking` and `blocking_iterator`."""

    def __init__(self, twin: Closeable) -> None:
        self._twin = twin
        self._portal = _Portal(twin)
        weakref.finalize(self, self._portal.close)

    def __repr__(self) -> str:
        return repr(self._twin).removeprefix("Async")

    def close(self) -> None:
        """End every child process and the thread that this object started."""
        self._portal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def blocking_init(
    twin: Callable[P, Closeable],
) -> Callable[[object], Callable[Concatenate[Blocking, P], None]]:
    """Replace a blocking twin's `__init__` by one with the async class's own signature.

    It is a decorator because type checkers take a class with an assigned `__init__` for `Any`.
    """

    @functools.wraps(vars(twin)["__init__"])
    def init(self: Blocking, /, *args: P.args, **kwargs: P.kwargs) -> None:
        Blocking.__init__(self, twin(*args, **kwargs))

    return lambda _placeholder: init


def blocking(
    verb: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Blocking, P], T]:
    """Make the blocking form of an async method, with its signature and docstring."""

    @functools.wraps(verb)
    def method(self: Blocking, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._portal.call(lambda: verb(self._twin, *args, **kwargs))

    return method


def blocking_iterator(
    verb: Callable[Concatenate[Any, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[Blocking, P], Generator[T, None, None]]:
    """Make the blocking form of an async generator method."""

    @functools.wraps(verb)
    def method(self: Blocking, /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        items = verb(self._twin, *args, **kwargs)

        async def step() -> Any:
            return await anext(items, _END)

        try:
            while (item := self._portal.call(step)) is not _END:
                yield item
        finally:
            if not self._portal.closed:
                self._portal.call(items.aclose)

    return method
