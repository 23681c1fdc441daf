"""Which MCP servers Hermes offers to which run.

Each platform (`cli`, `telegram`, `webhook`) has a list of toolsets, and a server is a toolset of
its own name. A list that names an enabled server gets only the servers that it names. A list that
names none, or no list at all, gets every server, unless it has `no_mcp`. After Hermes 0.19 a
webhook route may have a list of its own, which replaces the platform's.
"""

from __future__ import annotations

from collections.abc import Collection

from gjc_sdk._base.json import JsonObject, object_at
from gjc_sdk.hermes.settings import is_on, lookup, names_at

PLATFORMS = "platform_toolsets"
WEBHOOK = (PLATFORMS, "webhook")
DISABLED = ("agent", "disabled_toolsets")
NO_SERVERS = "no_mcp"

_EVERYTHING = ("all", "*")
_WEBHOOK_DEFAULT = "hermes-webhook"


def names_in(listed: object) -> list[str]:
    return [str(name).strip() for name in listed] if isinstance(listed, list) else []


def enabled_servers(config: JsonObject) -> set[str]:
    return {
        str(name)
        for name, entry in object_at(config, "mcp_servers").items()
        if isinstance(entry, dict) and is_on(entry.get("enabled"), default=True)
    }


def is_disabled(config: JsonObject, toolset: str) -> bool:
    return not {toolset, f"mcp-{toolset}"}.isdisjoint(names_at(config, *DISABLED))


def includes(listed: object, toolset: str) -> bool:
    """Say whether a list gives a built-in toolset, by name or through one like `hermes-cli`."""
    names = names_in(listed)
    return any(name in (toolset, *_EVERYTHING) or name.startswith("hermes-") for name in names)


def servers_for(config: JsonObject, listed: object) -> set[str]:
    """Return the servers that a run gets under this list of toolsets."""
    names, enabled = set(names_in(listed)), enabled_servers(config)
    offered = set() if NO_SERVERS in names else (enabled & names) or enabled
    offered |= {name for name in enabled if names & {f"mcp-{name}", *_EVERYTHING}}
    return {name for name in offered if not is_disabled(config, name)}


def webhook_list_without(config: JsonObject, writers: Collection[str]) -> list[str]:
    """Return a list that gives webhook runs what they get now, except for these servers."""
    listed = lookup(config, *WEBHOOK)
    unwanted = {*_EVERYTHING, *writers, *(f"mcp-{name}" for name in writers)}
    names = names_in(listed) if isinstance(listed, list) else [_WEBHOOK_DEFAULT]
    kept = [name for name in names if name not in unwanted]
    if NO_SERVERS in kept or enabled_servers(config).intersection(kept):
        return kept
    return kept + (sorted(servers_for(config, listed).difference(writers)) or [NO_SERVERS])
