"""The little that delivery needs to know of an event's body. No other module reads its keys."""

from __future__ import annotations

from typing import NamedTuple

from gjc_sdk._base.json import JsonObject, loads, object_at, text_at
from gjc_sdk.errors import UsageError

MAX_BODY_BYTES = 2**20
"""Hermes's own limit."""

_MAX_NAME_LENGTH = 256


class Message(NamedTuple):
    """An event from any source. `body` is sent on byte for byte."""

    id: str
    type: str
    payload: JsonObject
    body: bytes

    @property
    def category(self) -> str:
        return text_at(self.payload, "category") or ""

    @property
    def chat_line(self) -> str | None:
        """What somebody wrote, or `None` if this is not a chat event."""
        if "chat" not in (self.type, self.category):
            return None
        return text_at(object_at(self.payload, "data"), "text") or ""


def read_message(body: bytes) -> Message:
    if len(body) > MAX_BODY_BYTES:
        raise _invalid(f"is over the limit of {MAX_BODY_BYTES:,} bytes")
    try:
        payload = loads(body)
    except ValueError:
        raise _invalid("is not JSON in UTF-8") from None
    if not isinstance(payload, dict):
        raise _invalid("is not a JSON object")
    id = text_at(payload, "event_id") or text_at(payload, "eventId") or ""
    type = text_at(payload, "type") or "unknown"
    for name, text in (("an event_id or eventId", id), ("a type", type)):
        if not 0 < len(text) <= _MAX_NAME_LENGTH or not text.isprintable():
            raise _invalid(f"needs {name} of 1 to {_MAX_NAME_LENGTH} printable characters")
    return Message(id, type, payload, body)


def _invalid(fault: str) -> UsageError:
    return UsageError("invalid_event", f"The event {fault}.")
