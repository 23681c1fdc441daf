"""The one JSON-RPC client: an MCP conversation with a `gjc mcp-serve` child on stdio."""

from __future__ import annotations

import asyncio
import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gjc_sdk._json import JsonObject, dumps, list_at, loads, object_at, text_at
from gjc_sdk._time import Deadline
from gjc_sdk.errors import CommandError, GjcError, ProtocolError, SetupError
from gjc_sdk.transport import envelope
from gjc_sdk.transport.process import Child, timed_out, too_large
from gjc_sdk.transport.program import Program

_HELLO = {
    "protocolVersion": "2024-11-05",
    "capabilities": {},
    "clientInfo": {"name": "gjc-sdk", "version": "1"},
}
_REQUEST_ID = re.compile(rb'\{(?:"jsonrpc": ?"2\.0", ?)?"id": ?(\d{1,15})\D')
_SERVER_BUSY = -32000
_METHOD_NOT_FOUND = -32601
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


class Connection:
    """One server process. It starts with the first request, and ends for good when it breaks.

    Attributes:
        server_version: The version that the server gave at the handshake. GJC 0.12's resident
            adapter gives none.
    """

    def __init__(self, program: Program, server: str, *, cwd: Path, env: Mapping[str, str]) -> None:
        self._program = program
        self._name = f"gjc mcp-serve {server}"
        self._argv = program.argv("mcp-serve", server)
        self._cwd = cwd
        self._env = env
        self._ids = itertools.count(1)
        self._requests: dict[int, _Request] = {}
        self._line = bytearray()
        self._noise = b""
        self._child = Child(self._receive)
        self._greeting = asyncio.Lock()
        self._greeted = False
        self._watcher: asyncio.Task[None] | None = None
        self._ended = asyncio.Event()
        self.server_version: str | None = None

    @property
    def usable(self) -> bool:
        """Whether a new request could be answered."""
        return not (self._ended.is_set() or self._child.exited.done())

    async def open(self, deadline: Deadline) -> None:
        """Start the server and shake hands, unless that is done."""
        if self._greeted:
            return
        try:
            async with asyncio.timeout(deadline.remaining), self._greeting:
                if not self._greeted:
                    await self._greet(deadline)
        except TimeoutError:
            raise timed_out(self._name, started=False) from None
        except GjcError as error:
            error.certainty = "not-applied"  # The caller's own request was never written.
            raise

    async def request(self, method: str, params: JsonObject, deadline: Deadline) -> JsonObject:
        """Call a JSON-RPC method and return its result."""
        await self.open(deadline)
        return await self._exchange(method, params, method, deadline)

    async def call_tool(
        self, tool: str, arguments: JsonObject, *, verb: str, deadline: Deadline
    ) -> JsonObject:
        """Call a tool and return the JSON object in its text, be it a success or a refusal."""
        await self.open(deadline)
        result = await self._exchange(
            "tools/call", {"name": tool, "arguments": arguments}, verb, deadline
        )
        content = list_at(result, "content")
        if len(content) != 1:
            raise envelope.malformed(verb, f"it has {len(content)} parts, not one")
        text = text_at(object_at(content[0]), "text") or ""
        try:
            payload = loads(text)
        except ValueError as error:
            size = len(text.encode(errors="replace"))
            raise envelope.malformed(verb, f"its {size:,} bytes are not JSON ({error})") from None
        if not isinstance(payload, dict):
            raise envelope.malformed(verb, "it is not an object")
        if result.get("isError") is True and payload.get("ok") is True:
            raise envelope.malformed(verb, "it claims both success and failure")
        return payload

    async def aclose(self) -> None:
        """End the server. Requests in flight fail."""
        self._end(ProtocolError("gjc_exited", f"{self._name} was closed before it answered."))
        if self._watcher is not None:
            await asyncio.wait([self._watcher])

    async def _greet(self, deadline: Deadline) -> None:
        if self._watcher is None and self.usable:
            started: asyncio.Future[GjcError | None] = asyncio.get_running_loop().create_future()
            self._watcher = asyncio.create_task(self._live(started))
            if failure := await asyncio.shield(started):
                raise failure
        result = await self._exchange("initialize", _HELLO, self._name, deadline)
        self._child.write(dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}) + b"\n")
        self.server_version = text_at(object_at(result, "serverInfo"), "version")
        self._greeted = True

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
            message = f"This GJC has no `{self._name}` (exit {status}). Upgrade to 0.12 or newer."
            return SetupError("gjc_too_old", message, stderr_tail=tail)
        return ProtocolError(
            "gjc_exited",
            f"{self._name} exited {status} with {len(self._line):,} bytes of a reply written. "
            "The next call starts it again.",
            stderr_tail=tail,
        )

    async def _exchange(
        self, method: str, params: Mapping[str, Any], verb: str, deadline: Deadline
    ) -> JsonObject:
        if deadline.expired:
            raise timed_out(verb, started=False)
        if not self.usable:
            if self._child.exited.done():
                raise self._death(await self._child.finished())
            raise ProtocolError("gjc_exited", f"{self._name} has ended.", certainty="not-applied")
        number = next(self._ids)
        request = self._requests[number] = _Request(verb)
        try:
            message = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            self._child.write(dumps(message) + b"\n")
            async with asyncio.timeout(deadline.remaining):
                await request.answered.wait()
        except TimeoutError:
            raise timed_out(verb) from None
        finally:
            del self._requests[number]
        if isinstance(request.reply, GjcError):
            raise request.reply
        if "error" in request.reply:
            raise _rpc_failure(object_at(request.reply, "error").get("code"), verb)
        return envelope.result_of(request.reply, verb)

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
        try:
            message = loads(line)
        except ValueError as error:
            # The start of a damaged line still says whose it is, so only that request fails.
            owner = _REQUEST_ID.match(line)
            if owner and (request := self._requests.get(int(owner[1]))):
                cause = f"its {len(line):,} bytes are not JSON ({error})"
                request.settle(envelope.malformed(request.verb, cause))
                return
            message = None
        if not isinstance(message, dict) or "jsonrpc" not in message:
            self._skip(line)
            return
        self._noise = b""
        number = message.get("id")
        is_reply = type(number) is int and "method" not in message
        if is_reply and (request := self._requests.get(message["id"])):
            request.settle(message)

    def _skip(self, line: bytearray) -> None:
        if len(self._noise) + len(line) >= envelope.MAX_NOISE_BYTES:
            cause = f"over {envelope.MAX_NOISE_BYTES:,} bytes of output are no reply"
            self._end(envelope.malformed(self._name, cause))
            return
        self._noise += line + b"\n"
        if line.strip():
            self._program.notes.add(envelope.NOISE_NOTE)

    def _end(self, error: GjcError) -> None:
        self._ended.set()
        for request in self._requests.values():
            if not request.answered.is_set():
                # Each gets its own copy, because a writer adds its reference to the error.
                request.settle(
                    type(error)(error.code, error.message, stderr_tail=error.stderr_tail)
                )


def _rpc_failure(code: object, verb: str) -> CommandError:
    if code == _SERVER_BUSY:
        message = f"GJC's server was too busy to take {verb}. Try again shortly."
        return CommandError("server_busy", message, certainty="not-applied", retryability="yes")
    if code == _METHOD_NOT_FOUND:
        message = f"GJC's server does not know the method behind {verb}. Upgrade GJC."
        return CommandError("unknown_operation", message, certainty="not-applied")
    return CommandError("internal", f"GJC's server failed on {verb}. Run `gjc-sdk doctor`.")
