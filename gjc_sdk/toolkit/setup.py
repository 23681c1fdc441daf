"""What Hermes needs to take the toolkit's events: a route's name, a skill and read-only tools."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from gjc_sdk._base.json import JsonObject, object_at
from gjc_sdk._base.text import excerpt
from gjc_sdk.errors import SetupError

NAME = "the Minecraft Agent Toolkit"
ROUTE = "mc-agent"
SERVER = "mc-agent-read"
SKILL = "gjc-sdk-mc-events"

READ_TOOLS = (
    *("mc_status", "mc_capabilities", "mc_state", "mc_save", "mc_snapshots"),
    *("mc_entities", "mc_events", "mc_wait", "mc_player", "mc_context"),
)

# How the toolkit's programs find their daemon.
_VARIABLES = ("MC_AGENT_API_HOST", "MC_AGENT_API_PORT")


def located(command: Sequence[str]) -> tuple[str, ...]:
    """Name the command's program by its whole path."""
    if (program := shutil.which(Path(command[0]).expanduser())) is None:
        raise SetupError(
            "toolkit_missing",
            f"Cannot find {excerpt(command[0])}. Install the toolkit's bridge, or name its MCP "
            "server with --toolkit-command.",
        )
    return (os.path.normpath(Path(program).absolute()), *command[1:])


def server_entry(command: Sequence[str], installed: object) -> JsonObject:
    """Make a second entry for the toolkit, so that the operator's own keeps all its tools."""
    known = {**object_at(installed, "env"), **os.environ}
    env = {name: known[name] for name in _VARIABLES if name in known}
    return {
        "command": command[0],
        "args": list(command[1:]),
        **({"env": env} if env else {}),
        "tools": {"include": list(READ_TOOLS), "resources": False, "prompts": False},
    }
