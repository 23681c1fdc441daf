"""The chat that notices go to, judged by what Hermes will make of its name."""

from __future__ import annotations

import re
from pathlib import Path

import attrs

from gjc_sdk.core import StrPath
from gjc_sdk.errors import UsageError
from gjc_sdk.hermes import origins
from gjc_sdk.hermes.record import FOLDER, Installed, Notices
from gjc_sdk.hermes.settings import CONFIG, YamlSettings, absolute, lookup, variables
from gjc_sdk.notices.targets import Chat

PLATFORMS = sorted((*origins.CHATS, "email", "homeassistant", "ntfy", "raft"))

# Elsewhere `hermes send` takes only a number. Another id fails, or means the home channel.
_TAKE_IDS = (
    *("discord", "email", "feishu", "matrix", "ntfy", "photon", "signal", "slack", "sms"),
    *("telegram", "weixin", "whatsapp", "yuanbao"),
)
_HOME_VARIABLES = {
    "email": ("EMAIL_HOME_ADDRESS",),
    "matrix": ("MATRIX_HOME_ROOM",),
    "irc": ("IRC_HOME_CHANNEL", "IRC_CHANNEL"),
    "ntfy": ("NTFY_HOME_CHANNEL", "NTFY_TOPIC"),
}


@attrs.frozen(kw_only=True)
class NoticeOptions:
    """Where Hermes sends the notices that gjc-sdk writes. No model is involved.

    Attributes:
        deliver: `PLATFORM` for its home channel, or `PLATFORM:CHAT_ID[:THREAD_ID]`.
        state_dir: The watcher's state directory; by default as installed, else `gjc-sdk/state`
            in the home.
    """

    deliver: str = attrs.field(repr=False)
    state_dir: StrPath | None = None

    def __attrs_post_init__(self) -> None:
        if chat_in(self.deliver) is None:
            raise UsageError(
                "invalid_argument",
                "Name the chat as PLATFORM, PLATFORM:CHAT_ID or PLATFORM:CHAT_ID:THREAD_ID. "
                f"The platforms are {', '.join(PLATFORMS)}.",
            )


def chat_in(target: str) -> Chat | None:
    """Return the chat that a target names. A route would fill braces in from the event."""
    chat = Chat.parse(target)
    is_whole = re.fullmatch(r"[^\s{}]{0,256}[^\s{}:]", target.strip())
    return chat if is_whole and chat.platform in PLATFORMS else None


def resolve(options: NoticeOptions, old: Installed, home: Path) -> Notices:
    to_send_to(options.deliver, home)
    state_dir = options.state_dir or old.watcher_dir or home / FOLDER / "state"
    return Notices(deliver=options.deliver, state_dir=str(absolute(state_dir)))


def home_channel(platform: str, home: Path) -> str | None:
    config, switches = YamlSettings(home / CONFIG).data, variables(home)
    names = _HOME_VARIABLES.get(platform, (f"{platform.upper()}_HOME_CHANNEL",))
    below = ("platforms", platform, "home_channel", "chat_id")
    found = [
        *(place.get(name) for name in names for place in (switches, config)),
        lookup(config, *below),
        lookup(config, "gateway", *below),
    ]
    return next(map(str, filter(None, found)), None)


def to_send_to(target: str, home: Path) -> Chat:
    """Return the chat as `hermes send` must be told it, or refuse one that it cannot reach."""
    chat = Chat.parse(target)
    if chat.id is None or chat.platform in _TAKE_IDS or chat.id.lstrip("-").isdigit():
        return chat
    if chat.id == home_channel(chat.platform, home):
        return Chat(chat.platform)
    raise UsageError(
        "invalid_argument",
        f"On {chat.platform}, Hermes can send a notice only to the home channel. Send /sethome in "
        f"the chat that you mean, and install with --deliver {chat.platform}.",
    )
