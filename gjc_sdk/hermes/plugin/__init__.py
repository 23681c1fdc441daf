"""The plugin that runs inside Hermes. An install copies this folder into a Hermes home.

Hermes may have another environment than gjc-sdk, so this imports nothing of `gjc_sdk`. It only
learns where each run came from, and passes the run's calls on to `gjc_sdk.hermes.bridge`.
"""

from __future__ import annotations

import fcntl
import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from . import command, link, person, runs, watcher

# By these, Hermes finds and calls tools that it has folded away. The inner call is judged too.
_LOOKUPS = ("tool_search", "tool_describe", "tool_call")
# The Coordinator's tools, whatever name its entry has been given since.
_RENAMED = re.compile(r"mcp__.+__gjc_(coordinator|delegate)_")
_UNJUDGED = "gjc-sdk could not judge this call, so nothing was sent. Run `gjc-sdk hermes check`."


def register(ctx: Any) -> None:
    setup = link.current_setup()
    ctx.register_hook("pre_llm_call", _begin_turn)
    ctx.register_hook("subagent_start", runs.note_subagent)
    ctx.register_hook("pre_tool_call", _guard)
    if setup["tools"]:
        ctx.register_hook("pre_gateway_dispatch", command.note_message)
        about = "Show your GJC sessions, or answer one's question"
        ctx.register_command("gjc", partial(command.handle, ctx), about, "[answer ID NUMBER]")
    watcher.start()
    for tool in setup["tools"]:
        name = setup["prefix"] + tool["name"]
        ctx.register_tool(
            name=name,
            toolset="gjc-sdk",
            schema={**tool, "name": name},
            handler=partial(_call, tool["name"]),
        )
    _show_loaded()


def _show_loaded() -> None:
    """Until this, `gjc_sdk.hermes.guard` keeps our route and the Coordinator from this process."""
    with suppress(OSError):
        descriptor = os.open(Path(__file__).with_name("loaded.lock"), os.O_WRONLY)  # It stays open.
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, os.getpid())


def _begin_turn(**about: Any) -> dict[str, str] | None:
    """Note the run's origin, and tell the model which questions this chat was sent."""
    run = runs.note_turn(**about)
    if run.message is None or run.is_subagent:
        return None
    if not Path(link.current_setup()["questions"]).exists():  # No process for every message.
        return None
    briefing = link.request("briefing", run, None)
    return {"context": briefing} if briefing not in ("", link.FAILED) else None


def _call(name: str, arguments: dict[str, Any], /, **ids: Any) -> str:
    run = runs.find(ids)
    return link.request("tool", run, person.asker(run), name=name, arguments=arguments)


def _guard(tool_name: str = "", args: Any = None, **ids: Any) -> dict[str, str] | None:
    """Judge the tools that are not ours, since Hermes offers every MCP server to every run."""
    try:
        refusal = _refusal(tool_name, args or {}, runs.find(ids))
    except Exception:  # noqa: BLE001 - Hermes lets a call through if its hook fails.
        refusal = _UNJUDGED if tool_name.startswith("mcp__") else None
    return {"action": "block", "message": refusal} if refusal else None


def _refusal(tool: str, arguments: dict[str, Any], run: runs.Run) -> str | None:
    setup = link.current_setup()
    only = setup["confined"].get(run.origin)
    if only and not tool.startswith(only) and tool not in _LOOKUPS:
        return f"A run for an event may use only the tools whose names start with {only}."
    servers = tuple(setup["coordinator"])
    if not (tool.startswith(servers) or (servers and _RENAMED.match(tool))):
        return None
    verdict = link.request("coordinator", run, person.asker(run), name=tool, arguments=arguments)
    return _UNJUDGED if verdict == link.FAILED else verdict
