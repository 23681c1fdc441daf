"""The one JSON-RPC client: an MCP conversation with a `gjc mcp-serve` child on stdio."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gjc_sdk._base.json import JsonObject, dumps, list_at, object_at, text_at
from gjc_sdk._base.time import Deadline
from gjc_sdk.errors import CommandError
from gjc_sdk.transport import envelope
from gjc_sdk.transport.channel import Channel
from gjc_sdk.transport.program import Program

_HELLO = {
    "protocolVersion": "2024-11-05",
    "capabilities": {},
    "clientInfo": {"name": "gjc-sdk", "version": "1"},
}
_SERVER_BUSY = -32000
_METHOD_NOT_FOUND = -32601


class Connection(Channel):
    """One server process."""

    marker = "jsonrpc"
    reply_start = re.compile(rb'\{(?:"jsonrpc": ?"2\.0", ?)?"id": ?(\d{1,15})\D')

    def __init__(self, program: Program, server: str, *, cwd: Path, env: Mapping[str, str]) -> None:
        argv = program.argv("mcp-serve", server)
        super().__init__(program, f"gjc mcp-serve {server}", argv, cwd=cwd, env=env)

    async def request(self, method: str, params: JsonObject, deadline: Deadline) -> JsonObject:
        """Call a JSON-RPC method and return its result."""
        await self.open(deadline)
        return await self._call(method, params, method, deadline)

    async def call_tool(
        self, tool: str, arguments: JsonObject, *, verb: str, deadline: Deadline
    ) -> JsonObject:
        """Call a tool and return the JSON object in its text, be it a success or a refusal."""
        await self.open(deadline)
        result = await self._call(
            "tools/call", {"name": tool, "arguments": arguments}, verb, deadline
        )
        content = list_at(result, "content")
        if len(content) != 1:
            raise envelope.malformed(verb, f"it has {len(content)} parts, not one")
        text = text_at(object_at(content[0]), "text") or ""
        try:
            payload = envelope.parse(text, verb)
        except ValueError as error:
            size = len(text.encode(errors="replace"))
            raise envelope.malformed(verb, f"its {size:,} bytes are not JSON ({error})") from None
        if not isinstance(payload, dict):
            raise envelope.malformed(verb, "it is not an object")
        if result.get("isError") is True and payload.get("ok") is True:
            raise envelope.malformed(verb, "it claims both success and failure")
        return payload

    async def _greet(self, deadline: Deadline) -> None:
        await self._call("initialize", _HELLO, self._name, deadline)
        self._child.write(_line(method="notifications/initialized"))

    async def _call(
        self, method: str, params: Mapping[str, Any], verb: str, deadline: Deadline
    ) -> JsonObject:
        reply = await self._exchange(
            lambda number: _line(id=number, method=method, params=params), verb, deadline
        )
        if "error" in reply:
            raise _rpc_failure(object_at(reply, "error").get("code"), verb)
        return envelope.result_of(reply, verb)

    def _handle(self, message: JsonObject) -> None:
        if "method" not in message:
            if type(message.get("id")) is int:
                self._settle(message["id"], message)
        elif "id" in message:  # The server asks something of us, and waits for the answer.
            unknown = {"error": {"code": _METHOD_NOT_FOUND, "message": "Method not found"}}
            answer: JsonObject = {"result": {}} if message["method"] == "ping" else unknown
            self._child.write(_line(id=message["id"], **answer))


def _line(**message: object) -> bytes:
    return dumps({"jsonrpc": "2.0", **message}) + b"\n"


def _rpc_failure(code: object, verb: str) -> CommandError:
    if code == _SERVER_BUSY:
        message = f"GJC's server was too busy to take {verb}. Try again shortly."
        return CommandError("server_busy", message, certainty="not-applied", retryability="yes")
    if code == _METHOD_NOT_FOUND:
        message = f"GJC's server does not know the method behind {verb}. Upgrade GJC."
        return CommandError("unknown_operation", message, certainty="not-applied")
    return CommandError("internal", f"GJC's server failed on {verb}. Run `gjc-sdk doctor`.")
