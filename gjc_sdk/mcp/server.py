"""The tools, served over stdio by the official `mcp` package, 1.26 and 2 alike."""

from __future__ import annotations

from collections.abc import AsyncIterator
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any, ClassVar, Protocol, Self

import attrs

from gjc_sdk._base.clients import in_thread
from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.records import Document
from gjc_sdk.errors import SetupError
from gjc_sdk.mcp import asking
from gjc_sdk.mcp.asking import Ask
from gjc_sdk.mcp.toolbox import Toolbox

_NAME = "gjc-sdk"
_FIRST_WITHOUT_REQUESTS = "2026-07-28"


class Tools(Protocol):
    """What a server serves."""

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *_: object) -> None: ...

    def descriptions(self) -> list[JsonObject]: ...

    async def call(self, name: str, arguments: JsonObject, ask: Ask | None = None, /) -> str:
        """Return a tool's result as text. `ask` is `None` if the client cannot ask its user."""


@attrs.frozen(kw_only=True)
class Rehearsal(Document):
    """The tools of a server that loads and reaches GJC."""

    schema: ClassVar[str] = "gjc-sdk.tools"

    tools: tuple[str, ...]


def require_mcp() -> None:
    if find_spec("mcp") is None:
        raise SetupError(
            "extra_missing",
            "The tool server needs the mcp package. Install gjc-sdk with its serve extra.",
        )


def build(tools: Tools) -> Any:
    """Make the server. The two versions share their wire names, but not their attribute names."""
    require_mcp()
    from mcp import types
    from mcp.server import lowlevel

    kind: Any = lowlevel.Server
    questions = asking.OpenQuestions()

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate({"tools": tools.descriptions()})

    async def call(name: str, arguments: JsonObject | None, ask: Ask | None) -> Any:
        # Text alone: Hermes would pass structured content on as well, at twice the tokens.
        text = await tools.call(name, arguments or {}, ask)
        return types.CallToolResult.model_validate({"content": [{"type": "text", "text": text}]})

    async def call_in_version_2(context: Any, request: Any) -> Any:
        if not asking.can_ask(context.session.client_capabilities):
            ask = None
        elif context.protocol_version < _FIRST_WITHOUT_REQUESTS:
            ask = asking.by_request(context.session, context.request_id)
        else:
            ask = questions.by_result(request)
        try:
            return await call(request.name, request.arguments, ask)
        except asking.InputNeededError as needed:
            return types.InputRequiredResult.model_validate(needed.result)

    async def call_in_version_1(name: str, arguments: JsonObject | None) -> Any:
        context = server.request_context
        hello, ask = context.session.client_params, None
        if hello is not None and asking.can_ask(hello.capabilities):
            ask = asking.by_request(context.session, context.request_id)
        return await call(name, arguments, ask)

    if not version("mcp").startswith("1."):
        return kind(
            _NAME,
            version=version("gjc-sdk"),
            on_list_tools=list_tools,
            on_call_tool=call_in_version_2,
        )
    server = kind(_NAME, version=version("gjc-sdk"))
    server.list_tools()(lambda: list_tools())
    # Its own validation would answer with an error, and three of those lock a server out.
    server.call_tool(validate_input=False)(call_in_version_1)
    return server


async def serve(tools: Tools) -> None:
    """Answer on stdin and stdout until stdin ends."""
    server = build(tools)
    from mcp.server.stdio import stdio_server

    lines: Any = _lines_of_stdin()
    async with tools, stdio_server(lines) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def _lines_of_stdin() -> AsyncIterator[str]:
    """The package's own reader cannot be cancelled, so a signal would wait for the next line."""
    # Never closed, since closing would wait for a read that was left behind.
    stdin = open(0, encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115
    while line := await in_thread(stdin.readline):
        yield line


async def rehearse(toolbox: Toolbox) -> Rehearsal:
    """Do all that a first call needs, and raise what a host would keep quiet about."""
    build(toolbox)
    async with toolbox:
        await toolbox.probe()
    return Rehearsal(tools=tuple(tool["name"] for tool in toolbox.descriptions()))
