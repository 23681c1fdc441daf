"""One `gjc mcp-serve coordinator` child, replaced when it breaks, and what it can do."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any, TypeVar

from gjc_sdk._base.clients import closed_error
from gjc_sdk._base.json import JsonObject, list_at, object_at, text_at
from gjc_sdk._base.records import MISFIT, from_wire
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline
from gjc_sdk.coordinator.refusals import successful
from gjc_sdk.coordinator.settings import ServerSettings
from gjc_sdk.core import Connection, Ignorer, Program, ignore_records, logged, malformed
from gjc_sdk.core.driving import refuse_if_replaced
from gjc_sdk.errors import (
    CommandError,
    DeadlineError,
    ProtocolError,
    SetupError,
    UsageError,
)

T = TypeVar("T")
Tools = Mapping[str, frozenset[str]]

_IDS = {
    "session": re.compile(r"[A-Za-z0-9][A-Za-z0-9._:-]{0,127}"),
    "turn": re.compile(r"turn-[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"),
}
_PING_SECONDS = 5.0


class Server:
    """Calls the Coordinator's tools by their short names, such as `read_turn`."""

    def __init__(self, program: Program, settings: ServerSettings) -> None:
        self.program = program
        self.settings = settings
        self._connection: Connection | None = None
        self._tools: Tools | None = None
        self._retiring: set[asyncio.Task[None]] = set()
        self._suspect = False
        self._closed = False
        self._ignore = Ignorer(program.notes)

    async def tools(self, deadline: Deadline) -> Tools:
        """Return each tool's short name, with the names of its inputs."""
        if self._tools is None:
            with logged("tools/list"):
                connection = await self._connect(deadline)
                listed = await connection.request("tools/list", {}, deadline)
            tools = {
                short_name(name): frozenset(object_at(tool, "inputSchema", "properties"))
                for tool in list_at(listed, "tools")
                if (name := text_at(object_at(tool), "name"))
            }
            if not tools:
                raise malformed("tools/list", "it names no tool")
            self._tools = MappingProxyType(tools)
        return self._tools

    async def require(self, tool: str, arguments: Mapping[str, Any], deadline: Deadline) -> None:
        """Refuse a tool or an input that this GJC lacks: it would ignore the input in silence."""
        tools = await self.tools(deadline)
        known = tools.get(tool)
        lacking = sorted(present(arguments).keys() - (known or ()))
        if known is None or lacking:
            what = f"tool {tool}" if known is None else f"input {lacking[0]} on {tool}"
            raise SetupError(
                "unsupported",
                f"This GJC's Coordinator has no {excerpt(what)}. Upgrade GJC to use it.",
                certainty="not-applied",
            )
        # Before `start_session` took a model, a delegate's `model` was only a note in the prompt.
        chooses_model = arguments.get("model") is not None and tool.startswith("delegate_")
        if chooses_model and "model" not in tools.get("start_session", ()):
            raise SetupError(
                "unsupported",
                "This GJC's Coordinator would ignore the model, and use its default one. "
                "Choose a model profile with --preset or preset=, or upgrade GJC.",
                certainty="not-applied",
            )
        if model := arguments.get("model"):
            instead = "choose a model profile with --preset or preset="
            cwd = arguments["cwd"]
            await refuse_if_replaced(self.program, model, cwd, deadline, instead=instead)

    async def call(self, tool: str, arguments: Mapping[str, Any], deadline: Deadline) -> JsonObject:
        """Call a tool once, and return its success or raise its refusal."""
        with logged(tool):
            connection = await self._connect(deadline)
            try:
                reply = await connection.call_tool(
                    full_name(tool), present(arguments), verb=tool, deadline=deadline
                )
            except DeadlineError:
                self._suspect = True
                raise
            if tool == "await_turn" and reply.get("reason") == "timeout" and "turn" in reply:
                return reply  # The wait has expired, and the turn is as the reply shows it.
            return successful(reply, tool, starting=starts_session(tool, arguments))

    async def aclose(self) -> None:
        self._closed = True
        self._retire()
        if self._retiring:
            await asyncio.wait(self._retiring)

    async def _connect(self, deadline: Deadline) -> Connection:
        if (old := self._connection) is not None and self._suspect:
            # A slow call may be a write that is still under way, so only silence ends the child.
            self._suspect, probe = False, Deadline(_PING_SECONDS)
            try:
                with suppress(CommandError, ProtocolError):  # GJC 0.12 answers that it has none.
                    await old.request("ping", {}, deadline.within(_PING_SECONDS))
            except DeadlineError as error:
                self._suspect = not probe.expired
                if self._suspect:
                    raise error._restated(certainty="not-applied") from error
                if self._connection is old:
                    self._retire()
        if self._connection is None:
            # The Coordinator keeps its own records in the checkout too.
            await self._ignore(self.settings.repo, deadline)
            await ignore_records(self.settings.state_root, deadline)
        if self._closed:
            raise closed_error()
        if self._connection is None or not self._connection.usable:
            self._retire()
            env = self.program.environment(start_broker="sessions" in self.settings.mutations)
            self._connection = Connection(
                self.program,
                "coordinator",
                cwd=self.settings.repo,
                env=env | self.settings.environment(),
            )
        return self._connection

    def _retire(self) -> None:
        if self._connection is not None:
            task = asyncio.create_task(self._connection.aclose())
            self._retiring.add(task)
            task.add_done_callback(self._retiring.discard)
        self._connection, self._suspect = None, False


def short_name(tool: str) -> str:
    return tool.removeprefix("gjc_").removeprefix("coordinator_")


def full_name(tool: str) -> str:
    return f"gjc_{tool}" if tool.startswith("delegate_") else f"gjc_coordinator_{tool}"


def starts_session(tool: str, arguments: Mapping[str, Any]) -> bool:
    is_delegate = tool.startswith("delegate_")
    return tool == "start_session" or (is_delegate and arguments.get("session_id") is None)


def present(arguments: Mapping[str, Any]) -> JsonObject:
    """Leave out absent arguments. GJC refuses a null for several."""
    return {name: value for name, value in arguments.items() if value is not None}


def checked_id(kind: str, value: object) -> str:
    if not isinstance(value, str) or not _IDS[kind].fullmatch(value):
        raise UsageError(f"invalid_{kind}_id", f"'{excerpt(str(value))}' is not a {kind} id.")
    return value


def decoded(raw: object, kind: type[T], verb: str) -> T:
    """Read the part of a reply without which it says nothing."""
    try:
        return from_wire(raw, kind)
    except MISFIT:
        raise malformed(verb, "a part that it needs is missing or of the wrong type") from None
