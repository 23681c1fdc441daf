"""The settings of Hermes's that keep our tools from working, or open them too far.

Hermes goes on without a word in every such case. A check reports them, and an install warns of
them. No message quotes a value from the user's settings.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import ClassVar, Literal

import attrs

from gjc_sdk._base.json import JsonObject, list_at, object_at
from gjc_sdk._base.records import Result
from gjc_sdk._base.text import excerpt
from gjc_sdk.hermes import coordinator, servers, skills, toolsets
from gjc_sdk.hermes import route as routes
from gjc_sdk.hermes.commands import gateway_command, is_multiplexed
from gjc_sdk.hermes.editor import Editor
from gjc_sdk.hermes.record import Installed, Route
from gjc_sdk.hermes.settings import (
    CONFIG,
    Keys,
    dotted,
    is_on,
    lookup,
    names_at,
    variables,
)
from gjc_sdk.toolkit import setup as toolkit

REINSTALL = "Run `gjc-sdk hermes install` again."
REPAIR = "Undo that, or run `gjc-sdk hermes install --force`."


@attrs.frozen
class Finding:
    """One thing that is not as it should be.

    Attributes:
        severity: `open` if it gives more access than was meant, `broken` if something does not
            work, and `warning` if it may be either, or will be.
        code: A stable name for the cause.
        message: What is wrong, and what to do.
    """

    severity: Literal["open", "broken", "warning"]
    code: str
    message: str

    def to_dict(self) -> dict[str, str]:
        """Return it as plain data."""
        return attrs.asdict(self)


@attrs.frozen(kw_only=True)
class Report(Result):
    """The state of an installation. It is `ok`, and true, only if nothing is open or broken."""

    schema: ClassVar[str] = "gjc-sdk.hermes-check"

    home: str
    ok: bool
    findings: tuple[Finding, ...]


def in_settings(setup: Installed, editor: Editor) -> Iterator[Finding]:
    """Find what an install cannot mend, because those settings are the user's own."""
    config, switches = editor.settings(CONFIG).data, variables(editor.home)
    for name in ("HERMES_SAFE_MODE", "HERMES_IGNORE_USER_CONFIG"):
        if is_on(switches.get(name), default=False):
            message = f"{name} in {editor.home / '.env'} turns our tools off. Remove that line."
            yield Finding("broken", "safe_mode", message)
    yield from _hidden_servers(setup, config)
    yield from _hidden_skills(setup, config)
    yield from _writing_webhooks(setup, editor)
    backend = lookup(config, "terminal", "backend") or switches.get("TERMINAL_ENV") or "local"
    if setup.repos and backend != "local":
        yield Finding(
            "warning",
            "shell_elsewhere",
            "Hermes's shell does not run on this machine, so the commands in the skills cannot "
            "reach GJC. The tools can. Use them, or set terminal.backend to local.",
        )
    if setup.route:
        yield from _extra_tools(config)
        yield from _platforms_off(setup.route, config)
    if setup.route and is_multiplexed(editor.home):
        yield Finding(
            "warning",
            "profile_skipped",
            "With gateway.multiplex_profiles, the main gateway skips a profile that listens for "
            "webhooks, and that profile's chats too. Give it a gateway of its own with "
            f"`{gateway_command(editor.home)}`.",
        )


def _hidden_servers(setup: Installed, config: JsonObject) -> Iterator[Finding]:
    ours = {servers.SERVER} if setup.repos else set()
    ours |= {servers.WRITE_SERVER} if setup.allow else set()
    ours |= {setup.coordinator} if setup.coordinator else set()
    for name in sorted(ours | ({routes.server_of(setup.route)} if setup.route else set())):
        if toolsets.is_disabled(config, name):
            ours.discard(name)
            message = f"The server {name} is listed in {dotted(toolsets.DISABLED)}. Take it out."
            yield Finding("broken", "server_disabled", message)
    ours &= toolsets.enabled_servers(config)
    for platform, listed in object_at(config, toolsets.PLATFORMS).items():
        missing = " and ".join(sorted(ours - toolsets.servers_for(config, listed)))
        if platform == "webhook" or not missing:
            continue
        has_none = toolsets.NO_SERVERS in toolsets.names_in(listed)
        yield Finding(
            # On another platform, such as a public chat, it may be just what the user wants.
            "broken" if platform == "cli" and servers.SERVER in missing.split() else "warning",
            "tools_not_offered",
            f"{dotted((toolsets.PLATFORMS, str(platform)))} in {CONFIG} keeps our tools from that "
            f"platform. To have them there, add {missing} to that list"
            f"{f' in place of {toolsets.NO_SERVERS}' if has_none else ''}.",
        )


def _hidden_skills(setup: Installed, config: JsonObject) -> Iterator[Finding]:
    names = set(routes.skill_names(setup))
    places: dict[Keys, set[str]] = {
        ("skills", "disabled"): names,
        ("skills", "platform_disabled", "cli"): names - {skills.EVENTS, toolkit.SKILL},
        ("skills", "platform_disabled", "webhook"): names & {skills.EVENTS, toolkit.SKILL},
    }
    for place, wanted in places.items():
        listed = lookup(config, *place)
        disabled = [listed] if isinstance(listed, str) else toolsets.names_in(listed)
        for name in sorted(wanted.intersection(disabled)):
            message = f"The skill {name} is listed in {dotted(place)}. Take it out."
            yield Finding("broken", "skill_disabled", message)
    listed = lookup(config, toolsets.PLATFORMS, "cli")
    for toolset, loss in (("skills", "open the skills"), ("terminal", "run the skills' commands")):
        if toolsets.is_disabled(config, toolset):
            advice = f"Take {toolset} out of {dotted(toolsets.DISABLED)}."
        elif isinstance(listed, list) and not toolsets.includes(listed, toolset):
            advice = f"Add {toolset} to {toolsets.PLATFORMS}.cli."
        else:
            continue
        if setup.repos:
            yield Finding("warning", "toolset_missing", f"A chat cannot {loss}. {advice}")


def _writing_webhooks(setup: Installed, editor: Editor) -> Iterator[Finding]:
    """Find each list of toolsets by which a webhook's run would get a tool that writes to GJC."""
    config = editor.settings(CONFIG).data
    entries = object_at(config, "mcp_servers")
    writers = {str(name) for name, entry in entries.items() if can_write(entry)}
    if not writers:
        return
    ours, found = {*servers.KEYS, setup.coordinator}, list(routes.all_routes(editor))
    lists = [(dotted(toolsets.WEBHOOK), lookup(config, *toolsets.WEBHOOK), True)]
    lists += [
        (f"The key toolsets of the route {excerpt(name, 60)}", route["toolsets"], False)
        for name, route in found
        if toolsets.names_in(route.get("toolsets"))
    ]
    for where, listed, is_platform in lists:
        for name in sorted(writers & toolsets.servers_for(config, listed)):
            if name not in ours and not found:
                continue
            advice = f"Name {servers.SERVER} in that list, and not {excerpt(name, 60)} or all."
            if name in ours and (is_platform or name == servers.SERVER):
                advice = REPAIR
            yield Finding(
                "open" if name in ours else "warning",
                "webhook_can_write",
                f"{where} gives a webhook's run the server {excerpt(name, 60)}, which can write "
                f"to GJC. {advice}",
            )


def can_write(entry: object) -> bool:
    """Say whether a server's entry gives tools that write to GJC."""
    words = [str(object_at(entry).get("command")), *map(str, list_at(object_at(entry), "args"))]
    if "mcp-serve" in words:
        return "sdk" in words or bool(object_at(entry, "env").get(coordinator.MUTATIONS))
    is_ours = "mcp" in words and any(Path(word).name in ("gjc_sdk", "gjc-sdk") for word in words)
    return is_ours and any(word.partition("=")[0] in ("--allow", "--ask") for word in words)


def _extra_tools(config: JsonObject) -> Iterator[Finding]:
    """Find what Hermes adds to a webhook run, whatever its toolset setting says."""
    if names_at(config, "plugins", "enabled"):
        yield Finding(
            "warning",
            "plugins_enabled",
            "Hermes also offers a webhook run the tools of the plugins in plugins.enabled, "
            "unless their toolsets are listed in known_plugin_toolsets.webhook. "
            "List them there, or use a profile without plugins.",
        )
    engine = str(lookup(config, "context", "engine") or "compressor").strip().lower()
    if engine != "compressor" and not toolsets.is_disabled(config, "context_engine"):
        yield Finding(
            "warning",
            "context_engine",
            "Hermes also offers a webhook run the tools of the engine in context.engine. "
            "Add context_engine to agent.disabled_toolsets, or use a profile without it.",
        )


def _platforms_off(route: Route, config: JsonObject) -> Iterator[Finding]:
    # A top-level section of a platform's name has the last word on whether it is on.
    target = routes.delivery(route.deliver)["deliver"]
    for code, place in (
        ("listener_off", ("webhook", "enabled")),
        ("target_off", (target, "enabled")),
        ("target_off", ("platforms", target, "enabled")),
    ):
        if not is_on(lookup(config, *place), default=True):
            message = f"The route cannot work while {dotted(place)} is off. Set it to true."
            yield Finding("broken", code, message)


def skill_twins(editor: Editor, names: Collection[str]) -> Iterator[Finding]:
    config = editor.settings(CONFIG).data
    place = ("skills", "external_dirs")
    listed = lookup(config, *place)
    others = [
        editor.home / os.path.expanduser(os.path.expandvars(folder))  # noqa: PTH111 - never raises
        for folder in ([listed] if isinstance(listed, str) else names_at(config, *place))
    ]
    for twin in skills.twins(editor.home / "skills", others, names):
        yield Finding(
            "broken",
            "skill_twice",
            f"{twin} is a second skill with one of our names, and Hermes would load "
            "neither. Move it out of the folders in which Hermes looks for skills.",
        )
