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
from gjc_sdk.hermes import origins, plugin_files, skills
from gjc_sdk.hermes import route as routes
from gjc_sdk.hermes.commands import gateway_command, is_multiplexed
from gjc_sdk.hermes.editor import Editor
from gjc_sdk.hermes.record import Installed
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

_IN_ITS_PLACE = "Remove it. The plugin has the tools, and --coordinator adds the Coordinator."
_PLATFORMS = "platform_toolsets"
_DISABLED = ("agent", "disabled_toolsets")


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
    yield from _hidden_tools(setup, config)
    yield from _hidden_skills(setup, config)
    yield from _unguarded_servers(setup, config)
    backend = lookup(config, "terminal", "backend") or switches.get("TERMINAL_ENV") or "local"
    if setup.has_scripts and backend != "local":
        yield Finding(
            "warning",
            "shell_elsewhere",
            "Hermes's shell does not run on this machine, so the commands in the skills cannot "
            "reach GJC. The tools can. Use them, or set terminal.backend to local.",
        )
    yield from _platforms_off(setup, config)
    if setup.route and is_multiplexed(editor.home):
        yield Finding(
            "warning",
            "profile_skipped",
            "With gateway.multiplex_profiles, the main gateway skips a profile that listens for "
            "webhooks, and that profile's chats too. Give it a gateway of its own with "
            f"`{gateway_command(editor.home)}`.",
        )


def _hidden_tools(setup: Installed, config: JsonObject) -> Iterator[Finding]:
    name = plugin_files.NAME
    if name in names_at(config, "plugins", "disabled") or name not in names_at(
        config, *plugin_files.ENABLED
    ):
        cause = f"The plugin is off. Run `hermes plugins enable {name}`."
        yield Finding("broken", "plugin_disabled", cause)
    ours = {name, setup.coordinator, setup.route and routes.toolset_of(setup.route)}
    for toolset in names_at(config, *_DISABLED):
        if toolset.removeprefix("mcp-") in ours:
            message = f"{toolset} is listed in {dotted(_DISABLED)}. Take it out."
            yield Finding("broken", "server_disabled", message)
    # `hermes tools` notes which plugins it has shown. One that is then not listed is off.
    needed = {"cli", "webhook"} if setup.context_dir else {"cli"}
    for platform in names_at(config, "known_plugin_toolsets") if setup.has_tools else ():
        is_off = name in names_at(
            config, "known_plugin_toolsets", platform
        ) and name not in names_at(config, _PLATFORMS, platform)
        if is_off and (platform in needed or platform in origins.CHATS):
            yield Finding(
                # In a chat, such as a public one, it may be just what the user wants.
                "broken" if platform in needed else "warning",
                "tools_not_offered",
                f"The tools are turned off for {platform}. To have them there, add {name} to "
                f"{dotted((_PLATFORMS, platform))} in {CONFIG}.",
            )
    wanted = {
        "cli": setup.coordinator,
        "webhook": setup.route and setup.route.toolkit and toolkit.SERVER,
    }
    for platform, server in wanted.items():
        listed = set(names_at(config, _PLATFORMS, platform))
        named = listed.intersection(names_at(config, "mcp_servers"))
        # A list that names an MCP server gets only those that it names.
        if server and ("no_mcp" in listed or (named and server not in named)):
            message = (
                f"{dotted((_PLATFORMS, platform))} leaves {server} out. Add it, with no no_mcp."
            )
            yield Finding("broken", "tools_not_offered", message)


def _hidden_skills(setup: Installed, config: JsonObject) -> Iterator[Finding]:
    names = set(routes.skill_names(setup))
    places: dict[Keys, set[str]] = {
        ("skills", "disabled"): names,
        ("skills", "platform_disabled", "cli"): names - {skills.EVENTS, toolkit.SKILL},
        ("skills", "platform_disabled", "webhook"): names & {skills.EVENTS, toolkit.SKILL},
    }
    for place, wanted in places.items():
        listed = lookup(config, *place)
        disabled = [listed] if isinstance(listed, str) else names_at(config, *place)
        for name in sorted(wanted.intersection(disabled)):
            message = f"The skill {name} is listed in {dotted(place)}. Take it out."
            yield Finding("broken", "skill_disabled", message)
    listed = names_at(config, _PLATFORMS, "cli")
    is_given = not listed or any(
        n in ("skills", "all", "*") or n.startswith("hermes-") for n in listed
    )
    if setup.has_tools and ("skills" in names_at(config, *_DISABLED) or not is_given):
        message = "A chat cannot open the skills. Turn the toolset skills on with `hermes tools`."
        yield Finding("warning", "toolset_missing", message)


def _unguarded_servers(setup: Installed, config: JsonObject) -> Iterator[Finding]:
    """Find the MCP servers that reach GJC past the plugin."""
    ours = {placed.path for placed in setup.entries}
    for name, entry in object_at(config, "mcp_servers").items():
        found = object_at(entry)
        words = {Path(str(word)).name for word in (found.get("command"), *list_at(found, "args"))}
        reaches = "mcp-serve" in words or ("mcp" in words and words & {"gjc_sdk", "gjc-sdk"})
        if not (reaches and is_on(found.get("enabled"), default=True)):
            continue
        if name == setup.coordinator:
            if plugin_files.GUARD not in words:
                message = (
                    "The Coordinator would start without the plugin, which limits who gets it."
                )
                yield Finding("open", "guard_missing", f"{message} {REINSTALL}")
        else:
            is_ours = ("mcp_servers", name) in ours
            yield Finding(
                "open",
                "server_unguarded",
                f"The server {excerpt(str(name), 60)} reaches GJC, and Hermes gives it to cron "
                f"jobs and webhooks too. {REINSTALL if is_ours else _IN_ITS_PLACE}",
            )


def _platforms_off(setup: Installed, config: JsonObject) -> Iterator[Finding]:
    # A top-level section of a platform's name has the last word on whether it is on.
    places: list[tuple[str, Keys]] = [("listener_off", ("webhook", "enabled"))] * bool(setup.route)
    for target in setup.targets:
        switch = (routes.delivery(target)["deliver"], "enabled")
        places += [("target_off", switch), ("target_off", ("platforms", *switch))]
    for code, place in places:
        if not is_on(lookup(config, *place), default=True):
            message = f"No message can be sent while {dotted(place)} is off. Set it to true."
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
