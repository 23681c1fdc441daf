"""Transcript entries as the agent's own messages, which say more: why a model call ended."""

from __future__ import annotations

from .codec import encode, now
from .paging import PAGE_BYTES
from .recordings import recording
from .session import TRANSCRIPT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .session import Session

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
