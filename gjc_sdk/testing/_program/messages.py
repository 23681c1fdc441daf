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

# What a session keeps beside its transcript.
ENDINGS = "_endings"
IMAGES = "_images"
REMINDERS = "_reminders"

_ABORTED = {"stopReason": "aborted", "errorMessage": "Request was aborted"}
_KEPT = ("role", "content", "toolCallId", "toolName", "isError")
_PARTS = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)


def message(session: Session, entry: dict[str, Any]) -> dict[str, Any]:
    said: dict[str, Any] = {"content": [{"type": "text", "text": entry.get("body", "")}]}
    said |= {key: entry[key] for key in _KEPT if key in entry}
    said["timestamp"] = _time(entry.get("ts"))
    if entry.get("role") == "user":
        said["attribution"] = "user"
        said["content"] = [*said["content"], *images(session, entry.get("id"))]
    elif entry.get("role") == "toolResult":
        said["details"] = {}
    elif entry.get("role") == "assistant":
        stop = "toolUse" if b'"type":"toolCall"' in encode(said["content"]) else "stop"
        ending = dict(session.resource(ENDINGS).find(entry.get("id")) or {})
        said |= {"api": "openai-completions", "provider": "scripted", "model": session.model}
        said |= {"usage": _usage(*ending.pop("used", None) or (0, 0, 0, 0)), "stopReason": stop}
        kinds = {block.get("type") for block in said["content"] if isinstance(block, dict)}
        if ending.get("stopReason") != "aborted":
            said |= {"duration": 1} | ({"responseId": "x"} if kinds else {})
            said |= {"ttft": 1} if "text" in kinds else {}
        said |= {key: value for key, value in ending.items() if key != "id"}
        said |= session.data.get("stops", {}).get(str(entry.get("id")), {})
    return said


def images(session: Session, entry_id: object) -> list[dict[str, Any]]:
    return list((session.resource(IMAGES).find(entry_id) or {}).get("blocks", ()))


def _usage(asked: int, answered: int, *prices: float) -> dict[str, Any]:
    cost = {**_PARTS, "input": prices[0], "output": prices[1], "total": sum(prices)}
    tokens = {"input": asked, "output": answered, "totalTokens": asked + answered}
    return {**_PARTS, **tokens, "cost": cost}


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
    # A call of the model that broke off closes none of its blocks.
    whole = said["role"] == "assistant" and "errorMessage" not in said
    for index, block in enumerate(said["content"] if whole else []):
        for step, so_far in _steps(block):
            partial = said | {"content": [*said["content"][:index], so_far]}
            step |= {"contentIndex": index, "partial": partial}
            keys = {"message": partial, "assistantMessageEvent": step}
            events.narrate(session, record, "message_update", **keys)
    events.narrate(session, record, "message_end", message=said)


def _steps(block: dict[str, Any]) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """What is still to be pushed of a block, with the block as it then stands."""
    if block["type"] == "text":
        return [({"type": "text_end", "content": block["text"]}, block)]
    arguments = encode(block["arguments"]).decode()
    return [
        ({"type": "toolcall_start"}, block | {"partialArgs": arguments}),
        ({"type": "toolcall_delta", "delta": arguments}, block),
        ({"type": "toolcall_end", "toolCall": block}, block),
    ]


def narrate_context(session: Session, record: dict[str, Any], text: str) -> None:
    """Push the hidden message that GJC puts before each prompt."""
    said = {"role": "custom", "customType": "volatile-project-context", "content": text}
    hidden = {"display": False, "attribution": "agent", "timestamp": now()}
    events.narrate(session, record, "message_end", message={**said, **hidden})


def tree(session: Session, limit: float = PAGE_BYTES) -> dict[str, Any] | None:
    """The saved entries, each nested in the one before. None if that outgrows `limit` bytes."""
    frames = recording("stream/owner-quota")["frames"]
    root = next(f["out"]["page"]["items"][0] for f in frames if "page" in f.get("out", {}))
    node = root["children"][0]
    routing, node["children"] = node["children"][0]["entry"], []
    size = len(encode(root))
    results = [told for told in session.items(REMINDERS) if told.get("job")]
    for entry in session.items(TRANSCRIPT):
        if not isinstance(entry, dict):
            continue
        saved = [{"type": "message", "id": entry.get("id"), "message": message(session, entry)}]
        if entry.get("role") == "user":
            saved.insert(0, routing | {"id": str(entry.get("id"))[::-1]})
        saved += [_job_result(told) for told in results if told["after"] == entry.get("id")]
        for record in saved:
            record |= {"parentId": node["entry"]["id"], "timestamp": entry.get("ts")}
            child = {"entry": record, "children": []}
            size += len(encode(child))
            node["children"].append(node := child)
        if size >= limit:
            return None
    return dict(root)


def _job_result(told: dict[str, Any]) -> dict[str, Any]:
    entry = {"type": "custom_message", "customType": "async-result", "id": f"r{told['after']}"}
    shown = {"content": told["text"], "display": True, "attribution": "agent"}
    return entry | shown | {"details": {"jobs": [told["job"]]}}


def _time(stamp: object) -> int:
    from datetime import datetime

    try:
        return round(datetime.fromisoformat(str(stamp)).timestamp() * 1000)
    except ValueError:
        return now()
