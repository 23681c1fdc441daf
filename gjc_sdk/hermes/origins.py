"""Which of Hermes's runs get what, by where they came from."""

from __future__ import annotations

import re
from collections.abc import Mapping

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.text import excerpt
from gjc_sdk.errors import UsageError
from gjc_sdk.hermes.record import Installed
from gjc_sdk.hermes.servers import SERVER, WRITE_SERVER
from gjc_sdk.hermes.settings import names_at

NONE, READ, WRITE = LEVELS = ("none", "read", "write")
OUR_ROUTE = "gjc"

TERMINALS = ("cli", "tui", "desktop", "acp")
# Not email, ntfy, homeassistant or raft: their messages need not come from a person whom Hermes
# knows.
CHATS = (
    *("bluebubbles", "dingtalk", "discord", "feishu", "google_chat", "irc", "line", "matrix"),
    *("mattermost", "photon", "qqbot", "signal", "simplex", "slack", "sms", "teams", "telegram"),
    *("wecom", "wecom_callback", "weixin", "whatsapp", "whatsapp_cloud", "yuanbao"),
)

_OTHERS = ("cron", "kanban", "api_server", "email", "ntfy", "homeassistant", "raft")
_ORIGIN = re.compile(r"webhook:[^\s,=]+|(?!webhook$|subagent$)[a-z][a-z0-9_-]*")


def levels(setup: Installed) -> dict[str, str]:
    """Return what each origin gets. `write` is all that was installed, and any other gets none."""
    ours = {f"webhook:{OUR_ROUTE}": READ} if setup.route and not setup.route.toolkit else {}
    return dict.fromkeys((*TERMINALS, *CHATS), WRITE) | ours | dict(setup.grants)


def carried_over(old: Installed, config: JsonObject) -> dict[str, str]:
    """Keep the limits that the user's lists of toolsets put on an earlier release's servers."""
    had_servers = any(placed.path == ("mcp_servers", SERVER) for placed in old.entries)
    grants = {}
    for platform in (*TERMINALS, *CHATS) if had_servers else ():
        listed = set(names_at(config, "platform_toolsets", platform))
        # A list that names an MCP server gets only those that it names.
        named = listed.intersection(names_at(config, "mcp_servers"))
        if "no_mcp" in listed:
            grants[platform] = NONE
        elif named and WRITE_SERVER not in named:
            grants[platform] = READ if SERVER in named else NONE
    return grants


def without_writes(grants: Mapping[str, str]) -> dict[str, str]:
    """Writes that are allowed later must not also come back to a cron job or a route."""
    return {
        origin: READ if level == WRITE and origin not in (*TERMINALS, *CHATS) else level
        for origin, level in grants.items()
    }


def checked(grants: Mapping[str, str], old: Installed) -> dict[str, str]:
    known = (*TERMINALS, *CHATS, *_OTHERS, *old.grants)
    for origin, level in grants.items():
        # Any name may be a plugin's platform. But a misspelt one would leave the real one open.
        is_misspelt = level == NONE and origin not in known and not origin.startswith("webhook:")
        if not _ORIGIN.fullmatch(origin) or level not in LEVELS or is_misspelt:
            raise UsageError(
                "invalid_argument",
                f"Cannot grant '{excerpt(f'{origin}={level}')}'. Name cron, webhook:ROUTE or one "
                "of Hermes's platforms, and give it read, write or none.",
            )
    return dict(grants)
