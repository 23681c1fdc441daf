"""The stream: `gjc sdk serve --stdio`, GJC's relay of one connection to one session's host.

Cursors work here, since they belong to a connection. An attachment keeps an idle host alive and
can resume one that has exited, so attach only to a live session, and let go soon.

GJC calls these frames internal. So a stream counts as open only once it has answered a query in a
form that we know. One that does not is ended, and its callers poll.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from gjc_sdk._base.json import JsonObject, dumps, text_at
from gjc_sdk._base.time import Deadline
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.transport.base import Target
from gjc_sdk.transport.channel import Channel
from gjc_sdk.transport.envelope import malformed, successful
from gjc_sdk.transport.program import Program, logged

OnFrame = Callable[[JsonObject | None], None]

MAX_FRAME_BYTES = 256 * 1024
REPLAY = "event_replay"
CAPABILITIES = "runtime.capabilities"

PROBE_SECONDS = 8.0
"""How long a host that has just greeted us has for its first answer. It takes milliseconds."""

# What GJC's own clients put around an input: the type, the id and the operation.
_FRAMING_BYTES = 512
_HELLO = 0
_START_SECONDS = 40.0  # GJC's own limit on a call. A relay that never greets must not get longer.
_OBSERVER = ("turn_stream", "session_host_observer_v1")
_OUR_ID = re.compile(r"r(\d{1,15})", re.ASCII)


def check_size(verb: str, input: Mapping[str, Any] | None) -> None:
    """Refuse a request that a host would drop without a reply, on any transport."""
    size, limit = len(dumps(input, ascii=False)), MAX_FRAME_BYTES - _FRAMING_BYTES
    if size > limit:
        raise UsageError(
            "input_too_large",
            f"This {verb} is {size:,} bytes as JSON, and GJC drops a request of over {limit:,}. "
            "Nothing was sent. Put the long part or the image in a file, and tell the agent "
            "to read it.",
            certainty="not-applied",
        )


def ends_turn(frame: JsonObject) -> bool:
    """Without an outcome, `agent_failed` only reports an error, and the turn may go on."""
    kind = frame.get("type")
    return kind == "agent_end" or (kind == "agent_failed" and "outcome" in frame)


def _with_answer(reply: JsonObject, query: str) -> JsonObject:
    if "page" not in reply and "result" not in reply:
        raise malformed(query, "it has neither a page nor a result")
    return reply


class Stream(Channel):
    """An attachment to one session. It starts with the first request, or with `open`.

    Args:
        on_frame: Gets each frame that the host pushes, and `None` when the relay has ended.
    """

    marker = "type"
    reply_start = re.compile(rb'\{(?:"type": ?"\w+", ?)?"id": ?"r(\d{1,15})"')

    def __init__(
        self, program: Program, target: Target, cwd: Path, on_frame: OnFrame | None = None
    ) -> None:
        argv = program.argv("sdk", "serve", "--stdio", "--session", target.id)
        super().__init__(program, "gjc sdk serve", argv, cwd=cwd, env=program.environment())
        self.session_id = target.id
        self._on_frame = on_frame
        self._said_hello = False

    async def query(
        self,
        name: str,
        deadline: Deadline,
        input: Mapping[str, Any] | None = None,
        cursor: str | None = None,
    ) -> JsonObject:
        """Run a read query, and return its whole frame."""
        frame = {"type": "query_request", "query": name, "input": input or {}}
        if cursor is not None:
            frame["cursor"] = cursor
        return _with_answer(await self._request(name, frame, deadline), name)

    async def control(self, operation: str, input: Mapping[str, Any], deadline: Deadline) -> Any:
        """Change the session, and return the result."""
        frame = {"type": "control_request", "operation": operation, "input": input}
        return (await self._request(operation, frame, deadline)).get("result")

    async def replay(self, since_seq: int, deadline: Deadline) -> JsonObject:
        """Return the frame with the host's recent `events`. From 0.19, tools are then pushed."""
        frame = {"type": REPLAY, "sinceSeq": since_seq, "capabilities": _OBSERVER}
        return await self._request(REPLAY, frame, deadline)

    async def _request(self, verb: str, frame: Mapping[str, Any], deadline: Deadline) -> JsonObject:
        with logged(verb, self.session_id):
            await self.open(deadline)
            return await self._ask(verb, frame, deadline)

    async def _ask(self, verb: str, frame: Mapping[str, Any], deadline: Deadline) -> JsonObject:
        def line(number: int) -> bytes:
            # The relay measures the bytes that we write, so they are as few as UTF-8 allows.
            return dumps({"id": f"r{number}", **frame}, ascii=False) + b"\n"

        return successful(await self._exchange(line, verb, deadline), verb)

    async def _greet(self, deadline: Deadline) -> None:
        if not self._said_hello:
            starting = deadline.within(_START_SECONDS)
            await self._exchange(lambda _: b"", self._name, starting, number=_HELLO)
        probe = {"type": "query_request", "query": CAPABILITIES, "input": {}}
        try:
            reply = await self._ask(CAPABILITIES, probe, deadline.within(PROBE_SECONDS))
            _with_answer(reply, CAPABILITIES)
        except GjcError as error:
            if deadline.expired or not self.usable:
                raise
            unusable = malformed(self._name, f"it does not answer a query ({error.code})")
            self._end(unusable)
            raise unusable from error

    def _handle(self, message: JsonObject) -> None:
        if not self._said_hello:  # By whatever name: the probe decides.
            self._said_hello = True
            self._settle(_HELLO, message)
        elif ours := _OUR_ID.fullmatch(text_at(message, "id") or ""):
            self._settle(int(ours[1]), message)
        elif self._on_frame is not None:
            self._on_frame(message)

    def _end(self, error: GjcError) -> None:
        super()._end(error)
        if (on_frame := self._on_frame) is not None:
            self._on_frame = None
            on_frame(None)
