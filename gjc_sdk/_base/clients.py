"""What the clients share: a lifetime, a deadline for each verb, and a blocking twin.

Each behaviour is written once, as async. The twin runs the async object on a private event loop
in a thread of its own, so it works inside a running loop and from many threads. A user's callbacks
travel back to the thread that made the call, where they may block, be interrupted, and use the twin
again.
"""

from __future__ import annotations

import asyncio
import functools
import inspect
import os
import threading
import typing
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from queue import Empty, SimpleQueue
from typing import Any, Protocol, Self, TypeVar

from gjc_sdk._base.time import Deadline, positive
from gjc_sdk._base.writes import Write, writes_sent
from gjc_sdk.errors import UsageError

B = TypeVar("B", bound="Blocking")
T = TypeVar("T")

_Mailbox = SimpleQueue[Callable[[], None] | None]
_CALLER: ContextVar[_Mailbox | None] = ContextVar("caller", default=None)
_END = object()
_SIGNAL_SECONDS = 0.2


def forked_error() -> UsageError:
    return UsageError(
        "client_forked",
        "This client was used before the process forked. Make a new one in the child.",
        certainty="not-applied",
    )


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


def _next_in(mailbox: _Mailbox) -> Callable[[], None] | None:
    """Wait in short spells. A signal that the system gives to another thread does not wake us."""
    while True:
        with suppress(Empty):
            return mailbox.get(timeout=_SIGNAL_SECONDS)


class _Portal:
    """An event loop in a thread, started on first use, that closes its owner as it ends."""

    def __init__(self, owner: Closeable) -> None:
        self._owner = owner
        self._lock = threading.RLock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = threading.Thread(target=self._serve, name="gjc-sdk", daemon=True)
        self._stop = asyncio.Event()
        self._calls: set[asyncio.Task[Any]] = set()
        self.iterations: set[AsyncGenerator[Any, None]] = set()
        self._closed = False
        self._pid: int | None = None

    @property
    def closed(self) -> bool:
        return self._closed or self._is_inherited

    @property
    def _is_inherited(self) -> bool:
        # A fork copies no thread, and the children of the loop's owner stay its parent's.
        return self._pid not in (None, os.getpid())

    def call(self, work: Callable[[], Awaitable[T]], earlier: list[Write] | None = None) -> T:
        """Run one call. The steps of one iteration share the list of their `earlier` writes."""
        if self._is_inherited:
            raise forked_error()
        sent = [] if earlier is None else earlier
        if self.closed and sent:
            raise sent[-1].uncertain("client_closed", "the client was closed")
        with writes_sent() as writes:
            try:
                task = self._run(work)
            except KeyboardInterrupt as interrupt:
                for write in [*sent, *writes][-1:]:
                    interrupt.add_note(write.uncertain("interrupted", "interrupted").message)
                raise
        sent += writes
        if not task.cancelled():
            return task.result()
        if sent:
            raise sent[-1].uncertain("client_closed", "the client was closed")
        message = "The client was closed during this call. Nothing was sent."
        raise UsageError("client_closed", message, certainty="not-applied")

    def _run(self, work: Callable[[], Awaitable[T]]) -> asyncio.Task[T]:
        mailbox: _Mailbox = SimpleQueue()
        started: Future[asyncio.Task[T]] = Future()
        try:
            self._hand_over(self._start, work, mailbox, started)
            while (callback := _next_in(mailbox)) is not None:
                callback()
        except BaseException:
            # Ctrl-C: let a call that has begun end its children before the interrupt travels on.
            if not started.cancel():
                task = started.result()
                with suppress(RuntimeError):
                    task.get_loop().call_soon_threadsafe(task.cancel)
                while not task.done():
                    mailbox.get()
            raise
        return started.result()

    def _hand_over(self, callback: Callable[..., None], *args: object) -> None:
        with self._lock:
            if self.closed:
                raise closed_error()
            if (loop := self._loop) is None:
                loop = self._loop = asyncio.new_event_loop()
                self._pid = os.getpid()
                self._thread.start()
            loop.call_soon_threadsafe(callback, *args)

    def close(self) -> None:
        if self._is_inherited:
            return
        with self._lock:
            was_open, self._closed = not self._closed, True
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

        def end(task: asyncio.Task[T]) -> None:
            self._calls.discard(task)
            if not task.cancelled():
                task.exception()  # Marks it as seen: an interrupted caller never asks for it.
            mailbox.put(None)

        if not started.set_running_or_notify_cancel():
            return
        task = asyncio.create_task(run())
        self._calls.add(task)
        task.add_done_callback(end)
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
        # The loop would close them all at once with those that they read from, which collides.
        await asyncio.gather(*(i.aclose() for i in tuple(self.iterations)), return_exceptions=True)
        await self._owner.aclose()


class Blocking:
    """The base of a blocking twin. `blocking_twin_of` gives it its verbs."""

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


def blocking_twin_of(twin: type) -> Callable[[type[B]], type[B]]:
    """Give a `Blocking` class the arguments, verbs and properties of an async class.

    Editors and type checkers read the stub beside it, which `make generate` writes.
    """

    def furnish(cls: type[B]) -> type[B]:
        @functools.wraps(vars(twin)["__init__"])
        def init(self: Blocking, *args: Any, **kwargs: Any) -> None:
            Blocking.__init__(self, twin(*args, **kwargs))

        members: dict[str, object] = {"__init__": init}
        for name, member in inspect.getmembers(twin):
            if not name.startswith("_") and name != "aclose":
                members[name] = _blocking(member)
        for name, member in members.items():
            setattr(cls, name, member)
        return cls

    return furnish


def _blocking(member: Any) -> object:
    if isinstance(member, property):
        return property(lambda self: member.__get__(self._twin), doc=member.__doc__)

    def call(self: Blocking, /, *args: Any, **kwargs: Any) -> Any:
        return self._portal.call(lambda: member(self._twin, *args, **kwargs))

    def iterate(self: Blocking, /, *args: Any, **kwargs: Any) -> Generator[Any, None, None]:
        items = member(self._twin, *args, **kwargs)

        async def step() -> Any:
            return await anext(items, _END)

        sent: list[Write] = []
        self._portal.iterations.add(items)
        try:
            while (item := self._portal.call(step, sent)) is not _END:
                yield item
        finally:
            if not self._portal.closed:
                self._portal.call(items.aclose)
                self._portal.iterations.discard(items)

    if not inspect.isasyncgenfunction(member):
        return functools.wraps(member)(call)
    method: Any = functools.wraps(member)(iterate)
    yields = typing.get_args(typing.get_type_hints(member)["return"])[0]
    method.__annotations__ = {**member.__annotations__, "return": Generator[yields, None, None]}  # type: ignore[valid-type]
    return method


DEFAULT_TIMEOUT = 60.0
DEFAULT_WAIT = 600.0


class ClientBase:
    def __init__(self, command_line: Any, timeout: float) -> None:
        self._command_line = command_line
        self._timeout = positive("timeout", timeout)
        self._closed = False
        self._pid: int | None = None

    async def aclose(self) -> None:
        self._closed = True

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _deadline(self, timeout: float | None) -> Deadline:
        if self._closed:
            raise closed_error()
        if self._pid not in (None, os.getpid()):
            raise forked_error()
        self._pid = os.getpid()
        return Deadline(self._timeout if timeout is None else positive("timeout", timeout))


def twin_of(client: object) -> Any:
    return getattr(client, "_twin", client)
