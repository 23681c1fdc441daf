"""A session's log of events, from which a relay pushes frames and answers a replay."""

from __future__ import annotations

import os

from .codec import decode, encode
from .session import file_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from .session import Session

_REPLAYED = 256
_UNKEPT = ("event", "unknown")


def announce(session: Session, kind: str, **keys: object) -> None:
    """Tell every connection."""
    _log(session, "*", {"type": kind, "sessionId": session.id, **keys})


def mark(session: Session, record: dict[str, Any], kind: str, **keys: object) -> None:
    """Tell a prompt's sender of its turn's start or end. Others learn of it by replay."""
    frame = {"type": kind, "sessionId": session.id, **_ids(record), **keys}
    _log(session, record.get("_sender"), frame)
    if not record.get("_sender") and session.store.legacy:
        _log(session, "*", {"type": "unknown"})  # So 0.12 shows a run that is nobody's.


def narrate(session: Session, record: dict[str, Any], kind: str, **keys: object) -> None:
    """Tell a prompt's sender of a step in its turn. From 0.19, observers are told of tools."""
    observed = kind.startswith("tool_") and session.store.since(0, 19)
    if observed or is_followed(record):
        _log(session, record.get("_sender"), _event(kind, _ids(record), keys), observed=observed)


def stream_text(
    session: Session, record: dict[str, Any], message: dict[str, Any], piece: str, *, first: bool
) -> None:
    """Log a piece of text alone. The relay repeats the whole message, as GJC does."""
    frame = {"type": "event", **_ids(record)}
    _log(session, record["_sender"], frame, piece=piece, first=first, message=message)


def is_followed(record: dict[str, Any]) -> bool:
    """Whether the prompt came over a relay. No other adapter passes events on."""
    return str(record.get("_sender")).startswith("stream:")


def end(session: Session) -> int:
    path = _path(session)
    return os.path.getsize(path) if os.path.exists(path) else 0


class Listener:
    """What one connection is told."""

    def __init__(self, connection: str) -> None:
        self.position = 0
        self.observes = False
        self._connection = connection
        self._text = ""

    def frames(self, rows: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        for row in rows:
            if row["to"] in ("*", self._connection) or (self.observes and row.get("observed")):
                yield from self._updates(row) if "piece" in row else [row["frame"]]

    def unread(self, session: Session) -> list[dict[str, Any]]:
        rows, self.position = _rows(session, self.position), end(session)
        return rows

    def _updates(self, row: dict[str, Any]) -> Iterator[dict[str, Any]]:
        self._text = ("" if row["first"] else self._text) + row["piece"]
        message = row["message"] | {"content": [{"type": "text", "text": self._text}]}
        steps = [{"type": "text_start"}] if row["first"] else []
        for step in (*steps, {"type": "text_delta", "delta": row["piece"]}):
            whole = {**step, "contentIndex": 0, "partial": message}
            keys = {"message": message, "assistantMessageEvent": whole}
            yield _event("message_update", _ids(row["frame"]), keys)


def replay(session: Session, since: int) -> dict[str, Any]:
    generation = session.data["generation"]
    identity = {"type": "identity_header", "sessionId": session.id}
    frames = [identity | {"repo": os.path.basename(session.cwd), "branch": "main", "machine": "m"}]
    frames += [row["frame"] for row in _rows(session, 0) if row["frame"]["type"] not in _UNKEPT]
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


def _event(kind: str, ids: dict[str, Any], keys: dict[str, Any]) -> dict[str, Any]:
    payload = {"event_type": kind, "event": {"type": kind, **keys}}
    return {"type": "event", "kind": kind, "payload": payload, **ids}


def _ids(record: dict[str, Any]) -> dict[str, Any]:
    return {key: record[key] for key in ("commandId", "turnId") if key in record}


def _path(session: Session) -> str:
    name = os.path.basename(file_name(session.id))
    return session.store.path(f"bulk/events-{session.data['generation']}-{name}l")


def _log(session: Session, to: str | None, frame: dict[str, Any], **more: object) -> None:
    with open(_path(session), "ab", buffering=0) as file:
        file.write(encode({"to": to, "frame": frame, **more}) + b"\n")


def _rows(session: Session, position: int) -> list[dict[str, Any]]:
    if position >= end(session):
        return []
    with open(_path(session), "rb") as file:
        file.seek(position)
        return [decode(line) for line in file]
