"""The stream: `gjc sdk serve --stdio`, GJC's relay of one connection to one session's host.

Cursors work here, since they belong to a connection. An attachment keeps an idle host alive and
can resume one that has exited, so attach only to a live session, and let go soon.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gjc_sdk._base.json import JsonObject, dumps, loads, text_at
from gjc_sdk._base.time import Deadline
from gjc_sdk.errors import UsageError
from gjc_sdk.transport.base import Target
from gjc_sdk.transport.channel import Channel, Parse
from gjc_sdk.transport.envelope import successful
from gjc_sdk.transport.program import Program, logged

MAX_FRAME_BYTES = 256 * 1024

# What GJC's own clients put around an input: the type, the id and the operation.
_FRAMING_BYTES = 512
_HELLO = 0
_OUR_ID = re.compile(r"r(\d{1,15})", re.ASCII)


def check_size(verb: str, input: Mapping[str, Any] | None) -> None:
    """Refuse a request that a host would drop without a reply, on any transport."""
    size, limit = len(dumps(input, ascii=False)), MAX_FRAME_BYTES - _FRAMING_BYTES
    if size > limit:
        raise UsageError(
            "input_too_large",
            f"This {verb} is {size:,} bytes as JSON, and GJC drops a request of over {limit:,}. "
            "Nothing was sent. Put the long part in a file, and tell the agent to read it.",
            certainty="not-applied",
        )


class Stream(Channel):
    """An attachment to one session. It starts with the first request."""

    marker = "type"
    reply_start = re.compile(rb'\{(?:"type": ?"\w+", ?)?"id": ?"r(\d{1,15})"')

    def __init__(self, program: Program, target: Target, cwd: Path) -> None:
        argv = program.argv("sdk", "serve", "--stdio", "--session", target.id)
        super().__init__(program, "gjc sdk serve", argv, cwd=cwd, env=program.environment())
        self._said_hello = False

    async def query(
        self,
        name: str,
        deadline: Deadline,
        input: Mapping[str, Any] | None = None,
        cursor: str | None = None,
        *,
        parse: Parse = loads,
    ) -> JsonObject:
        """Run a read query, and return its whole frame."""
        frame = {"type": "query_request", "query": name, "input": input or {}}
        if cursor is not None:
            frame["cursor"] = cursor
        return await self._request(name, frame, deadline, parse)

    async def control(self, operation: str, input: Mapping[str, Any], deadline: Deadline) -> Any:
        """Change the session, and return the result."""
        frame = {"type": "control_request", "operation": operation, "input": input}
        return (await self._request(operation, frame, deadline)).get("result")

    async def _request(
        self, verb: str, frame: Mapping[str, Any], deadline: Deadline, parse: Parse = loads
    ) -> JsonObject:
        def line(number: int) -> bytes:
            # The relay measures the bytes that we write, so they are as few as UTF-8 allows.
            return dumps({"id": f"r{number}", **frame}, ascii=False) + b"\n"

        with logged(verb):
            await self.open(deadline)
            return successful(await self._exchange(line, verb, deadline, parse=parse), verb)

    async def _greet(self, deadline: Deadline) -> None:
        if not self._said_hello:
            await self._exchange(lambda _: b"", self._name, deadline, number=_HELLO)

    def _handle(self, message: JsonObject) -> None:
        if message["type"] == "hello" and not self._said_hello:
            self._said_hello = True
            self._settle(_HELLO, message)
        elif ours := _OUR_ID.fullmatch(text_at(message, "id") or ""):
            self._settle(int(ours[1]), message)
