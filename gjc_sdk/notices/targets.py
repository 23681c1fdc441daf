"""Chats, named as Hermes names them: `PLATFORM`, `PLATFORM:CHAT` or `PLATFORM:CHAT:THREAD`."""

from __future__ import annotations

import re

import attrs

# Only these platforms have threads. Elsewhere a colon is part of the chat's own id.
_THREADS = {
    "telegram": r"(-?\d+):(\d+)",
    "discord": r"(-?\d+):(\d+)",
    "slack": r"([CGD][A-Z0-9]{8,}):([^\s:]+)",
    "feishu": r"((?:oc|ou|on|chat|open)_[-A-Za-z0-9]+):([-\w]+)",
    "matrix": r"(.+):(\$.*)",
}


@attrs.frozen
class Chat:
    """A place for messages. Without an `id`, it is the platform's home channel."""

    platform: str
    id: str | None = None
    thread: str | None = None

    @classmethod
    def parse(cls, target: str) -> Chat:
        platform, _, where = (part.strip() for part in target.partition(":"))
        platform = platform.lower()
        if platform in _THREADS and (found := re.fullmatch(_THREADS[platform], where)):
            return cls(platform, found[1], found[2])
        return cls(platform, where or None)

    def holds(self, other: Chat) -> bool:
        """Say whether a message from `other` was written here. A reply may open a thread."""
        if self.platform != other.platform or not self.id or not other.id:
            return False
        return self.id.casefold() == other.id.casefold() and self.thread in (None, other.thread)

    def __str__(self) -> str:
        return ":".join(filter(None, (self.platform, self.id, self.thread)))
