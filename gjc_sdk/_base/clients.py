"""What the clients share: a lifetime, a deadline for each verb, and a blocking twin.

Each behaviour is written once, as async. The twin runs the async object on a private event loop
in a thread of its own, so it works inside a running loop and from many threads. A user's callbacks
travel back to the thread that made the call, where they may block, be interrupted, and use the twin
again.

An interrupt cancels the call, and travels on once the call has cleared up. From then on the only
callback that is still made is a request for consent to stop an agent.
"""

from __future__ import annotations

import asyncio
import functools
import inspect
import os
import sys
import threading
import typing
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from concurrent.futures import Future, InvalidStateError
from contextlib import aclosing, closing, nullcontext, suppress
from contextvars import ContextVar, copy_context
from queue import Empty, SimpleQueue
from typing import Any, NoReturn, Protocol, Self, TypeVar

from gjc_sdk._base.dying import blocking_call_of
from gjc_sdk._base.time import Deadline, interruptible, positive, uninterrupted
from gjc_sdk._base.writes import Write, noting_writes
from gjc_sdk.errors import GjcError, UsageError

B = TypeVar("B", bound="Blocking")
F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_CALLER: ContextVar[_Call | None] = ContextVar("caller", default=None)
_ERRAND: ContextVar[_Errand | None] = ContextVar("errand", default=None)
_END = object()
_SIGNAL_SECONDS = 0.2
_BLOCKED_SECONDS = 2.0


def forked_error() -> UsageError:
    return UsageError(
        "client_forked",
        "This client was used before the process forked. Make a new one in the child.",
        certainty="not-applied",
    )


def _closed_before_sending() -> GjcError:
    message = "The client was closed during this call. Nothing was sent."
    return UsageError("client_closed", message, certainty="not-applied")


class Closeable(Protocol):
    async def aclose(self) -> None: ...


def closed_error() -> UsageError:
    return UsageError("client_closed", "This client is closed. Make a new one.")


async def call_back(
    callback: Callable[..., T | Awaitable[T]],
    *args: object,
    may_block: bool = False,
    to_stop: bool = False,
) -> T:
    """Call a user's function, plain or async, where that user expects it to run.

    With `may_block`, a plain function is kept off an async caller's event loop. With `to_stop` it
    is needed to stop an agent, and so is called even after an interrupt.
    """
    work, caller = functools.partial(callback, *args), _CALLER.get()
    with nullcontext() if to_stop else interruptible():
        if caller is not None:
            result = await caller.ask(_Errand(work, to_stop=to_stop))
        else:
            result = await in_thread(work) if may_block else work()
        try:
            if inspect.isawaitable(result):
                result = await (result if caller is None else caller.awaiting(result))
            return typing.cast("T", result)
        except (KeyboardInterrupt, SystemExit) as leaving:
            if caller is not None:  # Raised here, it would end the loop that other calls share.
                await caller.ask(_Errand(functools.partial(_raise, leaving)))
            raise


def _raise(error: BaseException) -> NoReturn:
    raise error


async def in_thread(work: Callable[[], T]) -> T:
    """Run what may block for ever. Unlike `asyncio.to_thread`, it lets the program exit."""
    errand = _Errand(work)

    def run(_stdin: object = sys.stdin) -> None:
        # Holding stdin keeps Python from closing it at exit, which aborts if `work` still reads.
        _ERRAND.set(errand)
        errand.run(passing_on=BaseException)

    threading.Thread(target=copy_context().run, args=[run], daemon=True).start()
    return typing.cast("T", await asyncio.wrap_future(errand.answer))


def is_withdrawn() -> bool:
    """Tell a function that runs `in_thread` whether its caller has stopped waiting."""
    return (errand := _ERRAND.get()) is not None and errand.answer.cancelled()


class _Errand:
    """A function that a coroutine has another thread run. Cancelling `answer` withdraws it."""

    def __init__(self, work: Callable[[], object], *, to_stop: bool = False) -> None:
        self._work = work
        self.to_stop = to_stop
        self.answer: Future[Any] = Future()

    def run(self, passing_on: type[BaseException] = Exception) -> None:
        if self.answer.cancelled():
            return
        with suppress(InvalidStateError):  # It was withdrawn meanwhile.
            try:
                self.answer.set_result(self._work())
            except StopIteration as error:  # No future can carry one.
                failure = RuntimeError("A callback raised StopIteration.")
                failure.__cause__ = error
                self.answer.set_exception(failure)
            except passing_on as error:
                self.answer.set_exception(error)


class _Call:
    """One blocking call: its task on the loop, and the errands that this sends to the caller."""

    def __init__(self) -> None:
        self.started: Future[asyncio.Task[Any]] = Future()
        self._mailbox: SimpleQueue[_Errand | None] = SimpleQueue()
        self._errand: _Errand | None = None
        self._awaited = 0
        self.is_abandoned = False

    def start(self, work: Callable[[], Awaitable[Any]], tasks: set[asyncio.Task[Any]]) -> None:
        """On the loop, begin the work, unless the caller has left already."""

        async def run() -> Any:
            _CALLER.set(self)
            return await work()

        def end(task: asyncio.Task[Any]) -> None:
            tasks.discard(task)
            if not task.cancelled():
                task.exception()  # Marks it as seen: an interrupted caller never asks for it.
            self._mailbox.put(None)

        if self.started.set_running_or_notify_cancel():
            tasks.add(task := asyncio.create_task(run()))
            task.add_done_callback(end)
            self.started.set_result(task)

    async def ask(self, errand: _Errand) -> Any:
        self._mailbox.put(errand)
        return await asyncio.wrap_future(errand.answer)

    async def awaiting(self, callback: Awaitable[T]) -> T:
        """Run an async callback. That happens on the loop, which it may block."""
        _stdin = sys.stdin  # As in `in_thread`.
        self._awaited += 1
        try:
            result = await callback
        finally:
            self._awaited -= 1
        if self.is_abandoned:  # An approval that comes now must send nothing.
            raise asyncio.CancelledError
        return result

    def serve(self, *, only_to_stop: bool = False) -> None:
        """In the caller's thread, run errands until the task has ended."""
        while not (self.started.done() and self.started.result().done()):
            try:
                # In short spells: a signal that the system gives to another thread wakes nobody.
                errand = self._errand = self._mailbox.get(timeout=_SIGNAL_SECONDS)
            except Empty:
                continue
            if errand is not None and only_to_stop and not errand.to_stop:
                errand.answer.cancel()
            elif errand is not None:
                errand.run()

    def cancel(self) -> None:
        """Cancel the task and wait while it clears up. A further interrupt cancels it again."""
        while True:
            with suppress(BaseException):
                if self.started.cancel() or (task := self.started.result()).done():
                    return
                task.get_loop().call_soon_threadsafe(task.cancel)
                if self._errand is not None:
                    self._errand.answer.cancel()
                if self._awaited and _is_blocked(task.get_loop()):
                    self.is_abandoned = True  # It clears up if its callback ever returns.
                    return
                self.serve(only_to_stop=True)


def _is_blocked(loop: asyncio.AbstractEventLoop) -> bool:
    heard = threading.Event()
    try:
        loop.call_soon_threadsafe(heard.set)
    except RuntimeError:  # It has ended.
        return False
    return not heard.wait(_BLOCKED_SECONDS)


class _Portal:
    """An event loop in a thread, started on first use, that closes its owner as it ends.

    anyio's portal would not do. It neither waits for a call that it cancels nor brings callbacks to
    the calling thread, which is most of this, and importing it would slow every start.
    """

    def __init__(
        self,
        owner: Closeable | None = None,
        cut_short: Callable[[], GjcError] = _closed_before_sending,
    ) -> None:
        self._owner = owner
        self._cut_short = cut_short
        self._lock = threading.RLock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = threading.Thread(target=self._serve, name="gjc-sdk", daemon=True)
        self._stop = asyncio.Event()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._callers: dict[_Call, threading.Thread] = {}
        self.iterations: set[AsyncGenerator[Any, None]] = set()
        self._closed = False
        self._has_abandoned = False
        self._ended = threading.Event()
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
        with noting_writes(sent):
            task = self._run(work)
        if not task.cancelled():
            return task.result()
        if sent:
            raise sent[-1].uncertain("client_closed", "the client was closed")
        raise self._cut_short()

    def _run(self, work: Callable[[], Awaitable[T]]) -> asyncio.Task[T]:
        call = _Call()
        try:
            self._callers[call] = threading.current_thread()
            self._hand_over(call.start, work, self._tasks)
            call.serve()
        except BaseException:
            call.cancel()
            self._has_abandoned |= call.is_abandoned
            raise
        finally:
            self._callers.pop(call, None)
            if self._closed:
                self._wait_for_the_end()
        return call.started.result()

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
        if not self._is_inherited:
            with self._lock:
                was_open, self._closed = not self._closed, True
                if was_open and self._loop is not None:
                    self._loop.call_soon_threadsafe(self._stop.set)
            self._wait_for_the_end()

    def _wait_for_the_end(self) -> None:
        """Wait until the children have ended. An interrupt hurries that, and is raised after it."""
        # A thread that is inside a call is needed to end that call, and waits as it leaves it.
        needed = [self._thread, *self._callers.copy().values()]
        if self._loop is None or threading.current_thread() in needed:
            return
        if self._has_abandoned and _is_blocked(self._loop):
            return
        interrupt = None
        while self._thread.is_alive():
            try:
                # Not by `join` alone, which, once interrupted, can take the thread for dead.
                if self._ended.wait(_SIGNAL_SECONDS):
                    self._thread.join()
            except KeyboardInterrupt as raised:
                interrupt = raised
                with suppress(RuntimeError):
                    self._loop.call_soon_threadsafe(self._cancel_calls)
        if interrupt is not None:
            raise interrupt

    def _cancel_calls(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _serve(self) -> None:
        loop = self._loop
        assert loop is not None
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(self._until_stopped())
        self._ended.set()

    async def _until_stopped(self) -> None:
        await self._stop.wait()
        self._cancel_calls()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        # The loop would close them all at once with those that they read from, which collides.
        await asyncio.gather(*(i.aclose() for i in tuple(self.iterations)), return_exceptions=True)
        if self._owner is not None:
            await self._owner.aclose()


def run_blocking(work: Callable[[], Awaitable[T]]) -> T:
    """As `asyncio.run`, but a signal handler that raises cancels the work, and cannot tear it."""
    with closing(_Portal()) as portal:
        return portal.call(work)


class Blocking:
    """The base of a blocking twin. `blocking_twin_of` gives it its verbs."""

    # What a call raises that is closed before it has written to GJC.
    _cut_short = staticmethod(_closed_before_sending)

    def __init__(self, twin: Closeable) -> None:
        self._twin = twin
        self._portal = _Portal(twin, self._cut_short)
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


def on_twin(blocking: Blocking, work: Callable[[Any], Awaitable[T]]) -> T:
    """Call an async function with a blocking object's twin, as if it were one of its verbs."""
    return blocking._portal.call(lambda: work(blocking._twin))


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
        with blocking_call_of(member):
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
    # Left as text, since reading the hint would load the add-on that it names.
    hint = member.__annotations__["return"]
    yields = typing.ForwardRef(hint.removeprefix("AsyncGenerator[").removesuffix(", None]"))
    method.__annotations__ = {**member.__annotations__, "return": Generator[yields, None, None]}  # type: ignore[valid-type]
    return method


DEFAULT_TIMEOUT = 60.0
DEFAULT_WAIT = 600.0


def _telling_of_writes(method: F) -> F:
    """Make the cancellation of an async method say what it had sent, at whichever step it comes."""

    async def call(*args: Any, **kwargs: Any) -> Any:
        with noting_writes([]):
            return await method(*args, **kwargs)

    async def iterate(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, None]:
        sent: list[Write] = []
        async with aclosing(method(*args, **kwargs)) as items:
            while True:
                with noting_writes(sent):
                    item = await anext(items, _END)
                if item is _END:
                    return
                yield item

    wrapper: Any = iterate if inspect.isasyncgenfunction(method) else call
    return typing.cast("F", functools.wraps(method)(wrapper))


class ClientBase:
    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            is_async = inspect.iscoroutinefunction(member) or inspect.isasyncgenfunction(member)
            if is_async and not name.startswith("_"):
                setattr(cls, name, _telling_of_writes(member))

    def __init__(self, command_line: Any, timeout: float) -> None:
        self._command_line = command_line
        self._timeout = positive("timeout", timeout)
        self._closed = False
        self._pid: int | None = None

    async def aclose(self) -> None:
        self._closed = True

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        # The first cancellation is the one whose notes tell of the writes.
        with suppress(asyncio.CancelledError) if kind is asyncio.CancelledError else nullcontext():
            await uninterrupted(self.aclose())

    def _deadline(self, timeout: float | None) -> Deadline:
        if self._closed:
            raise closed_error()
        if self._pid not in (None, os.getpid()):
            raise forked_error()
        self._pid = os.getpid()
        return Deadline(self._timeout if timeout is None else positive("timeout", timeout))


def twin_of(client: object) -> Any:
    return getattr(client, "_twin", client)
