"""A child that takes numbered requests and answers them, one JSON object a line."""

from __future__ import annotations

import asyncio
import itertools
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import ClassVar

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.time import Deadline
from gjc_sdk.errors import GjcError, ProtocolError
from gjc_sdk.transport import envelope
from gjc_sdk.transport.process import Child, timed_out, too_large
from gjc_sdk.transport.program import Program

_PARTING = 0.2


class _Request:
    """A request in flight. Its reply is parsed, or is the error to raise."""

    __slots__ = ("answered", "reply", "verb")

    def __init__(self, verb: str) -> None:
        self.verb = verb
        self.answered = asyncio.Event()
        self.reply: JsonObject | GjcError = {}

    def settle(self, reply: JsonObject | GjcError) -> None:
        twice = self.answered.is_set()
        self.reply = envelope.malformed(self.verb, "it came twice") if twice else reply
        self.answered.set()


class Channel:
    """One long-running GJC process. It starts when it is opened, and ends for good when it breaks.

    A subclass supplies the protocol: its greeting, and what each message means.
    """

    marker: ClassVar[str]
    """The key that tells a message from other JSON, such as a launcher's."""

    reply_start: ClassVar[re.Pattern[bytes]]
    """Finds the request's number at the start of a reply, which may be damaged further on."""

    def __init__(
        self, program: Program, name: str, argv: list[str], *, cwd: Path, env: Mapping[str, str]
    ) -> None:
        self._program = program
        self._name = name
        self._argv = argv
        self._cwd = cwd
        self._env = env
        self._numbers = itertools.count(1)
        self._requests: dict[int, _Request] = {}
        self._line = bytearray()
        self._noise = b""
        self._child = Child(self._receive)
        self._greeting = asyncio.Lock()
        self._greeted = False
        self._watcher: asyncio.Task[None] | None = None
        self._ended = asyncio.Event()
        self._cause: GjcError | None = None

    @property
    def usable(self) -> bool:
        """Whether a new request could be answered."""
        return not (self._ended.is_set() or self._child.exited.done())

    async def open(self, deadline: Deadline) -> None:
        """Start the process and shake hands, unless that is done."""
        if self._greeted:
            return
        try:
            async with asyncio.timeout(deadline.remaining), self._greeting:
                if not self._greeted:
                    await self._start()
                    await self._greet(deadline)
                    self._greeted = True
        except TimeoutError:
            raise timed_out(self._name, started=False) from None
        except GjcError as error:
            # The caller's own request was never written.
            unsent = error._restated(certainty="not-applied")
            if isinstance(unsent, envelope.NotUnderstoodError):
                explain = self._program.not_understood
                raise await explain(self._name, unsent, lambda _: True, deadline) from None
            raise unsent from error

    async def aclose(self) -> None:
        """End the process. Requests in flight fail."""
        self._end(ProtocolError("gjc_exited", f"{self._name} was closed before it answered."))
        if self._watcher is not None:
            await asyncio.wait([self._watcher])

    async def aclose_when_answered(self) -> None:
        """End the process once the requests in flight are answered, or given up."""
        while self.usable and self._requests:
            await asyncio.sleep(0.01)
        await self.aclose()

    async def _greet(self, deadline: Deadline) -> None:
        raise NotImplementedError

    def _handle(self, message: JsonObject) -> None:
        raise NotImplementedError

    async def _start(self) -> None:
        if self._watcher is None and self.usable:
            started: asyncio.Future[GjcError | None] = asyncio.get_running_loop().create_future()
            self._watcher = asyncio.create_task(self._live(started))
            if failure := await asyncio.shield(started):
                raise failure

    async def _live(self, started: asyncio.Future[GjcError | None]) -> None:
        """Own the child from start to reaping, whatever becomes of the callers."""
        child = self._child
        try:
            try:
                await child.start(self._argv, cwd=self._cwd, env=self._env)
            except OSError as error:
                started.set_result(self._program.missing(error))
                return
            started.set_result(None)
            child.exited.add_done_callback(lambda _: self._ended.set())
            await self._ended.wait()
            child.close_stdin()
            await asyncio.wait([child.exited], timeout=_PARTING)
            if child.exited.done():
                self._end(self._death(await child.finished()))
        finally:
            self._ended.set()
            await child.stop()

    def _death(self, status: int) -> GjcError:
        tail = self._child.stderr_tail
        if not self._greeted and status in (126, 127):
            return envelope.launcher_failed(status, tail)
        said = tail + (self._noise + self._line[:1000]).decode(errors="replace")
        if not self._greeted and (status == 2 or "unknown_mcp_serve_subcommand" in said):
            return envelope.not_understood(self._name, tail)
        return ProtocolError(
            "gjc_exited",
            f"{self._name} exited {status} with {len(self._line):,} bytes of a reply written. "
            "The next call starts it again.",
            stderr_tail=tail,
        )

    async def _exchange(
        self,
        line: Callable[[int], bytes],
        verb: str,
        deadline: Deadline,
        *,
        number: int | None = None,
    ) -> JsonObject:
        """Write the line for the next number, and return the message that answers it."""
        if deadline.expired:
            raise timed_out(verb, started=False)
        if not self.usable:
            cause = self._cause or ProtocolError("gjc_exited", f"{self._name} has ended.")
            if self._cause is None and self._child.exited.done():
                cause = self._death(await self._child.finished())
            raise cause._restated(certainty="not-applied")
        number = next(self._numbers) if number is None else number
        request = self._requests[number] = _Request(verb)
        try:
            self._child.write(line(number))
            async with asyncio.timeout(deadline.remaining):
                await request.answered.wait()
        except TimeoutError:
            raise timed_out(verb) from None
        finally:
            del self._requests[number]
        if isinstance(request.reply, GjcError):
            raise request.reply
        return request.reply

    def _settle(self, number: int, reply: JsonObject) -> None:
        if request := self._requests.get(number):
            request.settle(reply)

    def _receive(self, data: bytes) -> None:
        limit = self._program.max_reply_bytes
        *complete, rest = data.split(b"\n")
        for piece, ends_line in [*((piece, True) for piece in complete), (rest, False)]:
            if len(self._line) + len(piece) > limit:
                self._line.clear()
                self._end(too_large(self._name, limit))
                return
            self._line += piece
            if ends_line:
                line, self._line = self._line, bytearray()
                self._dispatch(line)

    def _dispatch(self, line: bytearray) -> None:
        owner = self.reply_start.match(line)
        request = self._requests.get(int(owner[1])) if owner else None
        try:
            message = envelope.parse(line, request.verb if request else "")
        except ValueError as error:
            if request:  # Only the request whose reply is damaged fails.
                cause = f"its {len(line):,} bytes are not JSON ({error})"
                request.settle(envelope.malformed(request.verb, cause))
                return
            message = None
        if isinstance(message, dict) and self.marker in message:
            self._noise = b""
            self._handle(message)
        else:
            self._skip(line)

    def _skip(self, line: bytearray) -> None:
        if len(self._noise) + len(line) >= envelope.MAX_NOISE_BYTES:
            cause = f"over {envelope.MAX_NOISE_BYTES:,} bytes of output are not a reply"
            self._end(envelope.malformed(self._name, cause))
            return
        self._noise += line + b"\n"
        if line.strip():
            self._program.notes.add(envelope.NOISE_NOTE)

    def _end(self, error: GjcError) -> None:
        self._cause = self._cause or error  # It may come before any request is there to hear it.
        self._ended.set()
        for request in self._requests.values():
            if not request.answered.is_set():
                # Each gets its own copy, because a writer adds its reference to the error.
                request.settle(
                    type(error)(error.code, error.message, stderr_tail=error.stderr_tail)
                )
