"""Transcript entries as the agent's own messages, which say more: why a model call ended."""

from __future__ import annotations

from . import events
from .codec import encode, now
from .paging import PAGE_BYTES
from .recordings import recording
from .session import TRANSCRIPT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .session import Session

_ABORTED = {"stopReason": "aborted", "errorMessage": "Request was aborted"}
_KEPT = ("role", "content", "toolCallId", "toolName", "isError")
_PARTS = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
_MODEL = {"api": "openai-completions", "provider": "lab", "model": "mock"}
_USAGE = {**_PARTS, "totalTokens": 0, "cost": _PARTS | {"total": 0}}


def message(session: Session, entry: dict[str, Any]) -> dict[str, Any]:
    said: dict[str, Any] = {"content": [{"type": "text", "text": entry.get("body", "")}]}
    said |= {key: entry[key] for key in _KEPT if key in entry}
    said["timestamp"] = _time(entry.get("ts"))
    if entry.get("role") == "user":
        said["attribution"] = "user"
    elif entry.get("role") == "assistant":
        stop = "toolUse" if b'"type":"toolCall"' in encode(said["content"]) else "stop"
        said |= _MODEL | {"usage": _USAGE, "stopReason": stop}
        said |= session.data.get("stops", {}).get(str(entry.get("id")), {})
    return said


def stop_of(play: dict[str, Any]) -> dict[str, Any]:
    """What the model's last message says of its own end, where that is not the usual one."""
    if (error := play.get("error")) is None:
        usual: dict[str, Any] = {}
        stops = {"cancelled": _ABORTED, "max_tokens": {"stopReason": "length"}}
        return stops.get(play["reason"], usual)
    stop = {"stopReason": "error", "errorMessage": error}
    if status := play.get("http_status"):
        stop["errorMessage"] = f"{status} {error.removeprefix(f'{status} ')}"
        stop |= {"errorStatus": status, "transportFailure": {"kind": "transport", "status": status}}
    return stop


def narrate(session: Session, record: dict[str, Any], entry_id: str | None) -> None:
    """Push a new transcript entry to the turn's sender."""
    if not events.is_followed(record):
        return
    said = message(session, session.resource(TRANSCRIPT).find(entry_id))
    if said["role"] == "toolResult":
        ended = {key: said[key] for key in ("toolCallId", "toolName", "isError")}
        result = {"content": said["content"]}
        events.narrate(session, record, "tool_execution_end", **ended, result=result)
    blocks = said["content"] if said["role"] == "assistant" else []
    for index, block in enumerate(blocks):
        step = {"type": "toolcall_end", "toolCall": block}
        if block["type"] == "text":
            step = {"type": "text_delta", "delta": block["text"]}
        step |= {"contentIndex": index, "partial": said}
        events.narrate(session, record, "message_update", message=said, assistantMessageEvent=step)
    events.narrate(session, record, "message_end", message=said)
    for block in blocks:
        if block["type"] == "toolCall":
            call = {"toolCallId": block["id"], "toolName": block["name"]}
            events.narrate(session, record, "tool_execution_start", **call, args=block["arguments"])


def tree(session: Session, limit: float = PAGE_BYTES) -> dict[str, Any] | None:
    """The saved entries, each nested in the one before. None if that outgrows `limit` bytes."""
    frames = recording("stream/owner-quota")["frames"]
    root = next(f["out"]["page"]["items"][0] for f in frames if "page" in f.get("out", {}))
    node = root["children"][0]
    routing, node["children"] = node["children"][0]["entry"], []
    size = len(encode(root))
    for entry in session.items(TRANSCRIPT):
        if not isinstance(entry, dict):
            continue
        saved = [{"type": "message", "id": entry.get("id"), "message": message(session, entry)}]
        if entry.get("role") == "user":
            saved.insert(0, routing | {"id": str(entry.get("id"))[::-1]})
        for record in saved:
            record |= {"parentId": node["entry"]["id"], "timestamp": entry.get("ts")}
            child = {"entry": record, "children": []}
            size += len(encode(child))
            node["children"].append(node := child)
        if size >= limit:
            return None
    return dict(root)


def _time(stamp: object) -> int:
    from datetime import datetime

    try:
        return round(datetime.fromisoformat(str(stamp)).timestamp() * 1000)
    except ValueError:
        return now()
