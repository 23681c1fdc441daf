"""The steps of the running turn. Each goes into the transcript, and to those who are told of it."""

from __future__ import annotations

from . import events, jobs, messages, records
from .session import CONTEXT, STATS, TRANSCRIPT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from .session import Session

    Json = dict[str, Any]


def record(session: Session) -> Json:
    """The record of the prompt that the agent works on; empty if no client started the turn."""
    return records.of_turn(session, (session.data["turn"] or {}).get("id"))


def hear(session: Session, text: str, images: Sequence[Any] = (), at: int | None = None) -> None:
    """Take in a message from the user. Its images reach the model, and not the transcript."""
    entry_id = session.say("user", text, at=session.tick(at))
    if images:
        blocks = [{"type": "image", "mimeType": "image/jpeg", **image} for image in images]
        session.append(messages.IMAGES, {"id": entry_id, "blocks": blocks})
    _tell(session, entry_id)


def remind(session: Session, text: str, job: dict[str, Any] | None = None) -> None:
    """Tell the model something that the transcript leaves out, such as a job's result."""
    if session.driven:
        after = session.resource(TRANSCRIPT).last_id
        session.append(messages.REMINDERS, {"after": after, "text": text, "job": job})


def speak(session: Session, piece: str) -> None:
    """Stream a further piece of the model's message."""
    turn = session.data["turn"]
    before = turn.get("said", "")
    if not piece:
        return
    turn["said"], session.changed = before + piece, True
    if events.is_followed(record(session)):
        empty = messages.message(session, {"role": "assistant", "content": []})
        del empty["duration"]
        empty["responseId"] = "x"
        events.stream_text(session, record(session), empty, piece, first=not before)


def end_message(
    session: Session,
    text: str,
    *,
    calls: Sequence[Json] = (),
    stop: Json | None = None,
    used: Sequence[float] | None = None,
    at: int | None = None,
) -> None:
    """End one call of the model. `used` is its tokens in and out, then the cost of each."""
    turn = session.data["turn"] or {}
    if turn:
        speak(session, text[len(turn.get("said", "")) :])
        turn["said"] = ""
    content = [*([{"type": "text", "text": text}] if text else []), *calls]
    entry_id = session.say("assistant", text, at=session.tick(at), content=content)
    if stop or used:
        session.append(messages.ENDINGS, {"id": entry_id, **(stop or {}), "used": used})
    if used:
        _charge(session, used)
    _tell(session, entry_id)


def tool_call(session: Session, name: str, arguments: Json) -> Json:
    session.note(called=session.data.get("called", 1) + 1)  # The recorded call is number 1.
    call_id = f"call_{session.data['called']}"
    return {"type": "toolCall", "id": call_id, "name": name, "arguments": arguments}


def start_tool(session: Session, call: Json, at: int | None = None) -> None:
    session.data["turn"].setdefault("calls", []).append(call)
    session.changed = True
    _tell_of_tool(session, "start", call, args=call["arguments"])
    if call["name"] == "bash":
        command = call["arguments"].get("command", "")
        session.note(command=jobs.start(session, "bash", command, at))


def report_output(session: Session, call: Json, text: str) -> None:
    partial = {"content": [{"type": "text", "text": text}], "details": {}}
    _tell_of_tool(session, "update", call, args=call["arguments"], partialResult=partial)


def end_tool(
    session: Session, call: Json, text: str, status: str = "completed", at: int | None = None
) -> None:
    """Give a tool's result. `status` is a job's: `completed`, `failed` or `cancelled`."""
    failed = status != "completed"
    if turn := session.data["turn"]:
        turn["calls"] = [other for other in turn.get("calls", []) if other["id"] != call["id"]]
    if call["name"] == "bash":
        jobs.end(session, session.data.get("command"), status, at)
    result = {"content": [{"type": "text", "text": text}], "details": {}}
    _tell_of_tool(session, "end", call, result=result, isError=failed)
    keys = {"toolCallId": call["id"], "toolName": call["name"], "isError": failed}
    _tell(session, session.say("toolResult", text, at=at, **keys))


def _tell_of_tool(session: Session, step: str, call: Json, **keys: object) -> None:
    names = {"toolCallId": call["id"], "toolName": call["name"]}
    events.narrate(session, record(session), f"tool_execution_{step}", **names, **keys)


def _tell(session: Session, entry_id: str) -> None:
    messages.narrate(session, record(session), entry_id)


def _charge(session: Session, used: Sequence[float]) -> None:
    more = {"input": used[0], "output": used[1], "cost": used[2] + used[3]}
    stats = session.item(STATS)
    numbers = {key for key, value in stats.items() if isinstance(value, int | float)}
    session.merge(STATS, **{key: stats[key] + more[key] for key in more.keys() & numbers})
    if session.driven:
        usage, tokens = session.item(CONTEXT)["usage"], used[0] + used[1]
        measured = {"tokens": tokens, "percent": tokens / usage["contextWindow"] * 100}
        session.merge(CONTEXT, usage=usage | measured | {"source": "provider_anchor"})
