"""A session's log of events, from which a relay pushes frames and answers a replay."""

from __future__ import annotations

import os

from .codec import decode, encode
from .session import file_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .session import Session

_REPLAYED = 256


def announce(session: Session, kind: str, **keys: object) -> None:
    """Tell every connection."""
    _log(session, "*", {"type": kind, "sessionId": session.id, **keys})


def mark(session: Session, record: dict[str, Any], kind: str, **keys: object) -> None:
    """Tell a prompt's sender of its turn's start or end. Others learn of it by replay."""
    frame = {"type": kind, "sessionId": session.id, **_ids(record), **keys}
    _log(session, record.get("_sender"), frame)


def narrate(session: Session, record: dict[str, Any], kind: str, **keys: object) -> None:
    """Tell a prompt's sender, and nobody else, of a step in its turn."""
    if is_followed(record):
        payload = {"event_type": kind, "event": {"type": kind, **keys}}
        frame = {"type": "event", "kind": kind, "payload": payload, **_ids(record)}
        _log(session, record["_sender"], frame)


def is_followed(record: dict[str, Any]) -> bool:
    """Whether the prompt came over a relay. No other adapter passes events on."""
    return str(record.get("_sender")).startswith("stream:")


def end(session: Session) -> int:
    path = _path(session)
    return os.path.getsize(path) if os.path.exists(path) else 0


def pushed(session: Session, connection: str, position: int) -> list[dict[str, Any]]:
    """The frames for one connection that were logged after `position`."""
    return [row["frame"] for row in _rows(session, position) if row["to"] in ("*", connection)]


def replay(session: Session, since: int) -> dict[str, Any]:
    generation = session.data["generation"]
    identity = {"type": "identity_header", "sessionId": session.id}
    frames = [identity | {"repo": os.path.basename(session.cwd)}]
    frames += [row["frame"] for row in _rows(session, 0) if row["frame"]["type"] != "event"]
    events: list[dict[str, Any]] = [{"name": "session_ready", "sessionId": session.id}]
    events += [{"kind": frame["type"], "payload": frame} for frame in frames]
    for seq, event in enumerate(events, 1):
        event |= {"type": "event", "generation": generation, "seq": seq}
    kept = [event for event in events[-_REPLAYED:] if event["seq"] > since]
    result: dict[str, Any] = {"ok": True, "events": kept, "generation": generation}
    result["lastSeq"] = len(events)
    if since < (lost := len(events) - _REPLAYED):
        result["gap"] = {"kind": "sequence_gap", "fromSeq": since + 1, "toSeq": lost}
        result["gap"]["resyncQueries"] = []
    return result


def _ids(record: dict[str, Any]) -> dict[str, Any]:
    return {key: record[key] for key in ("commandId", "turnId") if key in record}


def _path(session: Session) -> str:
    name = os.path.basename(file_name(session.id))
    return session.store.path(f"bulk/events-{session.data['generation']}-{name}l")


def _log(session: Session, to: str | None, frame: dict[str, Any]) -> None:
    with open(_path(session), "ab", buffering=0) as file:
        file.write(encode({"to": to, "frame": frame}) + b"\n")


def _rows(session: Session, position: int) -> list[dict[str, Any]]:
    if position >= end(session):
        return []
    with open(_path(session), "rb") as file:
        file.seek(position)
        return [decode(line) for line in file]
