"""The tools that only read. One that waits is called again until its reply will do."""

from __future__ import annotations

import os

from .. import broker, host
from ..session import LAST_REPLY
from .desk import ACTIVE, bounded, stamp
from .policy import RefusedError, coded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .desk import Desk

    Json = dict[str, Any]


def _rows(desk: Desk) -> list[Json]:
    """Only the sessions whose directory is a root, so none in a worktree."""
    broker.connect(desk.store)
    return [
        {"session_id": session.id, "live": session.row["live"]}
        for session in host.everyone(desk.store)
        if session.cwd in desk.policy.roots and not session.data["closed"]
    ]


def list_sessions(desk: Desk, _given: Json) -> Json:
    rows = _rows(desk)
    if not desk.legacy:
        rows = [row | {"registered": row["session_id"] in desk.sessions} for row in rows]
    return {"sessions": rows}


def read_status(desk: Desk, given: Json) -> Json:
    liveness = {"authority": "sdk_broker"}
    if not given.get("session_id"):
        rows = _rows(desk)
        statuses = [{"session": row, "status": liveness | {"live": row["live"]}} for row in rows]
        return {"sessions": rows, "statuses": statuses}
    session = desk.session(given)
    desk.notice(session["session_id"])
    status = liveness | {"live": desk.host(session["session_id"]).row["live"]}
    return {
        "session": {key: value for key, value in bounded(session).items() if key != "cwd"},
        "status": status if desk.legacy else session["_state"] | status,
        "session_state": desk.state(session["session_id"]),
    }


def read_tail(desk: Desk, given: Json) -> Json:
    session_id = desk.session(given)["session_id"]
    if not desk.reachable(session_id):
        raise coded("endpoint_stale")
    desk.notice(session_id)
    said = desk.host(session_id).items(LAST_REPLY)
    lines = said[0].split("\n") if said else []
    return {"source": "sdk", "lines": lines[-min(given.get("lines") or 80, 400) :]}


def read_turn(desk: Desk, given: Json) -> Json:
    turn = desk.turn(given)
    session_id = turn["session_id"]
    desk.take_in(session_id)
    advisory: Json = {"live": None, "reason": "endpoint_stale"}
    if desk.reconcile(session_id):
        advisory = {"live": True, "is_streaming": desk.host(session_id).streaming}
    return {
        "turn": bounded(turn),
        "advisory_status": {"authority": "sdk", **advisory},
        "session_state": desk.state(session_id),
    }


def await_turn(desk: Desk, given: Json) -> Json:
    reply = read_turn(desk, given)
    if reply["turn"]["status"] not in ("active", "queued"):
        return reply
    return {
        "ok": False,
        "reason": "timeout",
        **({} if desk.legacy else {"wait_expired": True}),
        **reply,
    }


def list_questions(desk: Desk, given: Json) -> Json:
    session_id = desk.session(given, "resource_gone")["session_id"]
    desk.notice(session_id)
    complete = desk.reconcile(session_id)
    status = given.get("status") or "pending"
    wanted = {"pending" if status == "open" else status}
    if status == "all" and not desk.legacy:
        wanted = {"pending", "answered", "stale"}
    rows = [
        bounded(row) | ({"answer_binding": row["_binding"]} if row["status"] == "pending" else {})
        for row in desk.questions.values()
        if row["session_id"] == session_id
        and row["status"] in wanted
        and given.get("turn_id") in (None, row["turn_id"])
    ]
    reconciliation = {"attempted": True, "complete": complete, "observed_at": stamp()}
    reconciliation |= {"revision": "1" if complete else None}
    reconciliation |= {"reason": None if complete else "query_unavailable"}
    return {
        "schema_version": 1,
        "questions": rows,
        "diagnostics": [],
        "reconciliation": reconciliation,
    }


def _visible_events(desk: Desk) -> list[Json]:
    hidden = [] if desk.legacy else desk.reaped
    return [
        event
        for event in desk.events
        if event.get("session_id") not in hidden or event["kind"] == "session.reaped"
    ]


def watch_events(desk: Desk, given: Json) -> Json:
    after, only = given.get("after_seq", 0), given.get("session_id")
    transport = {"mcp": "long_poll", "push_subscriptions": False}
    if type(after) is not int or after < 0:
        raise coded("invalid_input")
    if after > len(desk.events) and not desk.legacy:
        raise RefusedError(
            reason="cursor_ahead", snapshot_watermark=len(desk.events), transport=transport
        )
    if only is not None and (desk.legacy or only not in desk.reaped):
        desk.session(given, "resource_gone")
    for session_id in desk.sessions:
        desk.notice(session_id)
        if session_id == only or not desk.legacy:
            desk.reconcile(session_id)
    kinds = given.get("event_types")
    events = [
        event
        for event in _visible_events(desk)
        if event["seq"] > after
        and only in (None, event.get("session_id"))
        and (not kinds or event["kind"] in kinds)
    ][: min(given.get("limit") or 100, 100)]
    reply = {"events": events, "latest_seq": len(desk.events)}
    if not desk.legacy:
        reply["next_after_seq"] = events[-1]["seq"] if events else len(desk.events)
    timed_out = not events and given.get("timeout_ms") != 0
    return reply | {"timed_out": timed_out, "transport": transport}


def read_coordination_status(desk: Desk, _given: Json) -> Json:
    rows, seen = _rows(desk), []
    for session_id in [] if desk.legacy else desk.sessions:
        desk.notice(session_id)
        seen.append(desk.reconcile(session_id))
    questions = [] if desk.legacy else bounded(list(desk.questions.values()))
    states = [session["_state"] for session in desk.sessions.values()]
    statuses = [turn["status"] for turn in desk.turns.values()]
    active, queued = sum(status in ACTIVE for status in statuses), statuses.count("queued")
    summary: Json = {
        "sessions": len(rows),
        "active_sessions": sum(state["state"] == "running" for state in states),
        "turns": len(statuses),
        "active_turns": active,
        "queued_turns": queued,
        "terminal_turns": len(statuses) - active - queued,
        "open_questions": sum(q["status"] == "pending" for q in questions) if all(seen) else None,
        "reports": len(desk.reports),
    }
    turns, reports = bounded(list(desk.turns.values())), bounded(desk.reports)
    kinds = {"coordination_report": reports, "session_state": states, "turn_state": turns}
    reply = {
        "schema_version": 1,
        "namespace": desk.policy.namespace,
        "transport": {"mcp": "polling", "push_subscriptions": False},
        "summary": summary if desk.legacy else summary | {"questions_complete": all(seen)},
        "sessions": rows,
        "session_states": states,
        "turns": turns,
        "questions": questions,
        "reports": reports,
        "events": [_as_event(kind, row) for kind, rows in kinds.items() for row in rows],
        "latest_event_seq": len(desk.events),
        "recent_events": [
            {
                key: event[key]
                for key in event.keys() - {"schema_version", "payload_ref", "metadata"}
            }
            for event in _visible_events(desk)[-10:]
        ],
    }
    shown: Json = _without_paths(reply) if desk.legacy else reply
    return shown


def _as_event(kind: str, record: Json) -> Json:
    return {
        "schema_version": 1,
        "event_type": kind,
        "session_id": record["session_id"],
        "turn_id": record.get("turn_id") or record.get("current_turn_id"),
        "question_id": None,
        "status": record.get("status") or record.get("state"),
        "source": "coordinator" if kind == "session_state" else None,
        "updated_at": record.get("updated_at") or record.get("created_at"),
    }


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_paths(item) for key, item in value.items() if "_path" not in key}
    return [_without_paths(item) for item in value] if isinstance(value, list) else value


def list_artifacts(desk: Desk, _given: Json) -> Json:
    return {"roots": desk.policy.roots}


def read_artifact(desk: Desk, given: Json) -> Json:
    path, cap = desk.policy.artifact(given.get("path")), desk.policy.artifact_cap
    if not os.path.isfile(path) or os.path.islink(given["path"]):
        raise desk.policy.internal("ENOENT", "artifact_unavailable")
    with open(path, "rb") as file:
        data = file.read(cap + 1)
    try:
        text = data[:cap].decode()
    except UnicodeDecodeError as error:
        text = data[: error.start].decode()  # GJC does not say that it stopped.
    text = text.removeprefix("\ufeff")
    return {"path": path, "text": text, "bytes": len(text.encode()), "truncated": len(data) > cap}


def read_codex_handoff(desk: Desk, given: Json) -> Json:
    desk.session(given)
    heartbeat = {"supported": False, "reason": "automation_update_unavailable"}
    return {"heartbeat": heartbeat, "wake_events": [], "pending_wake_events": []}
