"""What Hermes needs to take the toolkit's events: a route's name, a skill and read-only tools.

The toolkit has two generations. Up to 0.4 it brings an MCP server, `mc-bridge mcp`. From 0.5.0 it
is one program, `mc-agent`, that prints JSON, and `tools.py` serves its reads as tools.
"""

from __future__ import annotations

import asyncio
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gjc_sdk._base.clients import DEFAULT_TIMEOUT
from gjc_sdk._base.json import JsonObject, list_at, loads, object_at
from gjc_sdk._base.paths import program_path
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline
from gjc_sdk.core import process
from gjc_sdk.errors import GjcError, SetupError
from gjc_sdk.mcp.server import require_mcp

NAME = "the Minecraft Agent Toolkit"
ROUTE = "mc-agent"
SERVER = "mc-agent-read"
SKILL = "gjc-sdk-mc-events"
PROGRAM = "mc-agent"
RELAY_NOTE = "The relay needs the toolkit's secret in GJC_SDK_RELAY_SECRET."

NEEDED_TOOLS = ("mc_status", "mc_context", "mc_player")
READ_TOOLS = (
    *("mc_status", "mc_capabilities", "mc_state", "mc_save", "mc_snapshots"),
    *("mc_entities", "mc_events", "mc_wait", "mc_player", "mc_context"),
)

# How the toolkit's programs find their daemon. None of these is a secret.
_VARIABLES = ("MC_AGENT_API_HOST", "MC_AGENT_API_PORT", "MC_AGENT_HOME", "MC_AGENT_TARGET")
_ADVICE = (
    "Install the toolkit, or name its command with --toolkit-command: mc-agent from its version "
    "0.5.0, and before that 'mc-bridge mcp'."
)


def default_command() -> list[str]:
    is_old = not shutil.which(PROGRAM) and shutil.which("mc-bridge")
    return ["mc-bridge", "mcp"] if is_old else [PROGRAM]


def located(command: Sequence[str]) -> tuple[str, ...]:
    """Name the command's program by its whole path."""
    if (program := shutil.which(program_path(command[0]))) is None:
        raise SetupError("toolkit_missing", f"Cannot find {excerpt(command[0])}. {_ADVICE}")
    return (os.path.normpath(Path(program).absolute()), *command[1:])


def variables(installed: object) -> JsonObject:
    """Return the variables that the toolkit's server needs, as set now or else as installed."""
    known = {**object_at(installed, "env"), **os.environ}
    return {name: known[name] for name in _VARIABLES if name in known}


def server_entry(server: Sequence[str], installed: object) -> JsonObject:
    """Make a second entry for the toolkit, so that the operator's own keeps all its tools."""
    env = variables(installed)
    return {
        "command": server[0],
        "args": list(server[1:]),
        **({"env": env} if env else {}),
        "tools": {"include": list(READ_TOOLS), "resources": False, "prompts": False},
    }


async def server_command(
    command: Sequence[str], gjc_sdk: Sequence[str], env: Mapping[str, str]
) -> list[str]:
    """Return the command of an MCP server for this toolkit, or refuse one that does not work."""
    require_mcp()
    command = located(command)
    if await _prints_json(command, env):
        return [*gjc_sdk, "toolkit-mcp", "--", *command]
    await probe(command, env, Deadline(DEFAULT_TIMEOUT))
    return list(command)


async def _prints_json(command: Sequence[str], env: Mapping[str, str]) -> bool:
    with suppress(OSError, ValueError, GjcError):
        output = await process.run(
            [*command, "--pretty", "version"],
            verb=PROGRAM,
            cwd=Path.cwd(),
            env=env,
            deadline=Deadline(DEFAULT_TIMEOUT),
            max_bytes=2**16,
        )
        return output.status == 0 and "controlProtocol" in object_at(loads(output.stdout))
    return False


async def probe(
    server: Sequence[str], env: Mapping[str, str], deadline: Deadline, *, daemon: bool = False
) -> None:
    """Raise unless this server offers the toolkit's tools, and with `daemon` can use them."""
    require_mcp()
    try:
        async with asyncio.timeout(deadline.remaining):
            status = await _status(server, env, call=daemon)
    except Exception:  # noqa: BLE001 - each version of the mcp package raises its own, in groups
        status = None
    if status is None:
        message = f"{excerpt(server[0])} does not serve the toolkit's tools. {_ADVICE}"
        raise SetupError("toolkit_incompatible", message)
    for part in list_at(status, "content"):
        with suppress(ValueError):
            failure = object_at(loads(str(object_at(part).get("text"))))
            if failure.get("schema") == "gjc-sdk.error":
                message = f"The toolkit's status cannot be read. {failure['message']}"
                raise SetupError("toolkit_down", message)
    if status.get("isError"):
        message = "The toolkit's status cannot be read. Start its daemon."
        raise SetupError("toolkit_down", message)


async def _status(server: Sequence[str], env: Mapping[str, str], call: bool) -> JsonObject | None:
    from mcp import ClientSession, StdioServerParameters
    from mcp.client.stdio import stdio_client

    started = StdioServerParameters(command=server[0], args=list(server[1:]), env=dict(env))
    with Path(os.devnull).open("w") as nowhere:
        async with stdio_client(started, nowhere) as streams, ClientSession(*streams) as session:
            await session.initialize()
            if all(tool.name != "mc_status" for tool in (await session.list_tools()).tools):
                return None
            result: Any = await session.call_tool("mc_status", {}) if call else None
    return dict(result.model_dump(by_alias=True)) if call else {}
