"""`gjc sdk session tail`: one document, printed when the wait is over."""

from __future__ import annotations

import os
import time

from . import cursors, host, paging, queries
from .codec import random_hex
from .errors import GjcError
from .messages import message
from .session import TRANSCRIPT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .session import Session
    from .store import Store

_OFFLINE_RECORDS = 200
_POLL_SECONDS = 0.01


def tail(store: Store, session_id: str, flags: dict[str, Any]) -> dict[str, Any]:
    with host.opened(store, session_id) as session:
        if not session.reachable:
            return _offline(session, flags.get("repo", "."))
    with host.attached(store, session_id) as session:
        result = _live(session, flags.get("cursor"), flags.get("after-transcript-id"))
    start = result["checkpoint"]
    deadline = time.monotonic() + flags.get("timeout-ms", 10_000) / 1000
    while True:
        terminal = not session.reachable or ("until-idle" in flags and not session.streaming)
        if not (terminal or store.current) and time.monotonic() >= deadline:
            raise GjcError("tail_timeout", "The tail did not end in time.")
        if terminal or time.monotonic() >= deadline:
            break
        time.sleep(_POLL_SECONDS)
        with host.opened(store, session_id) as session:
            pass
    events = ["turn_end", "agent_end"] if not start["idle"] and not session.streaming else []
    if session.data["closed"]:
        events.append("session_closed")
    for seq, kind in enumerate(events, start["seq"] + 1):
        position = {"revision": start["revision"], "generation": start["generation"], "seq": seq}
        result["items"].append({"kind": kind, **position, "payload": {"type": kind}})
    return result | {"terminal": terminal}


def _live(session: Session, cursor: str | None, after: str | None) -> dict[str, Any]:
    if (cursor is None) != (after is None):
        raise GjcError("usage")
    if cursor is not None and not str(cursors.release(session, cursor)).startswith("tail:"):
        raise cursors.refused(cursor)
    resource = session.resource(TRANSCRIPT)
    fresh = cursors.grant(session, f"tail:{random_hex(12)}", "transcript", resource.revision, None)
    checkpoint = queries.checkpoint(session)
    position = {"revision": checkpoint["revision"], "generation": checkpoint["generation"]}
    items = []
    for seq, (line, _) in enumerate(resource.lines()):
        # The CLI reads the host's pages, so an oversized entry is a stub here too.
        entry = paging.item_or_stub(line, "transcript", resource.revision)
        named = {"id": entry["id"]} if isinstance(entry, dict) and "id" in entry else {}
        items.append({"kind": "transcript", **named, **position, "seq": seq, "payload": entry})
        if named == {"id": after}:
            items.clear()
    result = {"source": "session", "session": session.row, "checkpoint": checkpoint}
    return result | ({"cursor": fresh} if session.store.current else {}) | {"items": items}


def _offline(session: Session, directory: str) -> dict[str, Any]:
    if session.row.get("ambiguous") or os.path.realpath(directory) != session.cwd:
        raise GjcError("endpoint_stale")
    header = {"type": "session", "version": 3, "id": session.id, "cwd": session.cwd}
    records, parent = [header], None
    for entry in session.items(TRANSCRIPT):
        record = {"type": "message", "id": entry.get("id"), "parentId": parent}
        records.append(record | {"timestamp": entry.get("ts"), "message": message(session, entry)})
        parent = entry.get("id")
    items = [
        {"kind": "transcript", "id": record["id"], "seq": seq, "payload": record}
        for seq, record in enumerate(records[-_OFFLINE_RECORDS:])
    ]
    return {"source": "offline", "session": session.row, "items": items, "terminal": True}
