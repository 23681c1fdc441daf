"""The command that serves the Minecraft Agent Toolkit's reads as tools."""

from __future__ import annotations

import click

from gjc_sdk._base.clients import run_blocking
from gjc_sdk.cli.options import with_output
from gjc_sdk.cli.output import Output


@click.command("toolkit-mcp")
@click.argument("command", nargs=-1)
@with_output
def toolkit_mcp(_out: Output, command: tuple[str, ...]) -> None:
    """Serve the Minecraft Agent Toolkit's reads over MCP.

    The tools are mc_status, mc_context and mc_player, for the toolkit's version 0.5.0 and newer.
    COMMAND is its program, by default mc-agent. Put -- before a command that has options. Needs
    the serve extra.
    """
    from gjc_sdk.mcp.server import serve
    from gjc_sdk.toolkit.setup import PROGRAM
    from gjc_sdk.toolkit.tools import ToolkitTools

    run_blocking(lambda: serve(ToolkitTools(command or [PROGRAM])))
