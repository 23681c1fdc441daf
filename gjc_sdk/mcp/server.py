"""The tools, served over stdio by the official `mcp` package, 1.26 and 2 alike."""

from __future__ import annotations

import inspect
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any, ClassVar

import attrs

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.records import Document
from gjc_sdk.errors import SetupError
from gjc_sdk.mcp.toolbox import Toolbox

_NAME = "gjc-sdk"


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


def build(toolbox: Toolbox) -> Any:
    """Make the server. The two versions share their wire names, but not their attribute names."""
    require_mcp()
    from mcp import types
    from mcp.server import lowlevel

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate({"tools": toolbox.descriptions()})

    async def call_tool(name: str, arguments: JsonObject | None) -> types.CallToolResult:
        # Text alone: Hermes would pass structured content on as well, at twice the tokens.
        text = await toolbox.call(name, arguments or {})
        return types.CallToolResult.model_validate({"content": [{"type": "text", "text": text}]})

    kind: Any = lowlevel.Server
    if "on_call_tool" in inspect.signature(kind).parameters:
        return kind(
            _NAME,
            version=version("gjc-sdk"),
            on_list_tools=list_tools,
            on_call_tool=lambda _, request: call_tool(request.name, request.arguments),
        )
    server = kind(_NAME, version=version("gjc-sdk"))
    server.list_tools()(lambda: list_tools())
    # Its own validation would answer with an error, and three of those lock a server out.
    server.call_tool(validate_input=False)(call_tool)
    return server


async def serve(toolbox: Toolbox) -> None:
    """Answer on stdin and stdout until stdin ends."""
    server = build(toolbox)
    from mcp.server.stdio import stdio_server

    async with toolbox, stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def rehearse(toolbox: Toolbox) -> Rehearsal:
    """Do all that a first call needs, and raise what a host would keep quiet about."""
    build(toolbox)
    async with toolbox:
        await toolbox.probe()
    return Rehearsal(tools=tuple(tool["name"] for tool in toolbox.descriptions()))
