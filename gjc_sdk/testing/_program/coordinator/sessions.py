"""Starting, registering and stopping sessions."""

from __future__ import annotations

from .. import broker, lifecycle
from ..codec import uuid
from ..errors import GjcError
from .desk import ACTIVE, bounded, stamp
from .policy import RefusedError, coded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .desk import Desk

    Json = dict[str, Any]

_PUBLIC = {
    "broker_request_unavailable",
    "broker_unavailable",
    "dependency_preparation_timeout",
    "incarnation_unavailable",
    "invalid_input",
    "readiness_timeout",
    "spawn_failed",
    "startup_admission_refused",
    "startup_admission_timeout",
    "terminal_uncertain",
    "worktree_in_use",
    "worktree_preparation_timeout",
}


def _record(desk: Desk, session_id: str, cwd: str, *, ephemeral: bool) -> Json:
    session: Json = {"session_id": session_id, "cwd": cwd, "created_at": stamp(), "visible": True}
    session |= {"ephemeral": ephemeral, "_host": desk.host(session_id).data["generation"]}
    desk.sessions[session_id] = session
    return session


def create(desk: Desk, given: Json, *, delegated: bool) -> Json:
    cwd, worktree = desk.policy.workdir(given.get("cwd")), desk.policy.worktree(given)
    request = {"cwd": cwd, "worktree": worktree, "target": {"path": cwd, "worktree": worktree}}
    if given.get("model") and not desk.legacy:
        request["modelId"] = given["model"]
    try:
        broker.connect(desk.store)
        made = lifecycle.perform(desk.store, "coordinator", "session.create", request, uuid())[
            "result"
        ]
    except GjcError as error:
        raise _start_failure(desk, error) from None
    # A current GJC files a delegate's session under the repository, not under its worktree.
    home = cwd if delegated and not desk.legacy else made["cwd"]
    session = _record(desk, made["sessionId"], home, ephemeral=delegated or not desk.legacy)
    session["_worktree"] = worktree and {"enabled": True, "cwd": made["cwd"], "created": True}
    if worktree:
        session["_worktree"] |= {"branch": worktree["name"], "reused": False}
    return session


def _start_failure(desk: Desk, error: GjcError) -> RefusedError:
    """After 0.12 the broker's own words come through only beside a diagnostic."""
    if desk.legacy:
        return coded(error.code, error.message)
    if error.code == "spawn_failed" and error.diagnostic:
        said = {"code": error.code, "message": error.message, "diagnostic": error.diagnostic}
        return RefusedError(error=said)
    return coded(error.code if error.code in _PUBLIC else "unavailable", "No session was started.")


def register_session(desk: Desk, given: Json) -> Json:
    session_id, cwd = desk.policy.id("session", given), desk.policy.workdir(given.get("cwd"))
    host = desk.host(session_id)
    if host.cwd != cwd or not host.reachable:
        raise coded("not_found" if host.cwd != cwd else "endpoint_stale")
    if not (desk.legacy or desk.reachable(session_id)):
        raise coded("runtime_authority_unavailable")
    session = _record(desk, session_id, cwd, ephemeral=False)
    desk.set_state(session_id, "ready_for_input")
    desk.emit("session.registered", session_id)
    return {"session": bounded(session), "session_state": session["_state"], "registered": True}


def activate_session(desk: Desk, given: Json) -> Json:
    session = desk.session(given)
    session_id, state = session["session_id"], session["_state"]["state"]
    if state not in ("prepared", "ready_for_input"):
        raise coded("session_not_activatable", state=state)
    desk.set_state(session_id, "ready_for_input")
    return {
        "session_id": session_id,
        "status": "activated" if state == "prepared" else "already",
        "state": "ready_for_input",
        "session_state": session["_state"],
    }


def stop_session(desk: Desk, given: Json) -> Json:
    session_id, force = desk.policy.id("session", given), given.get("force") is True
    session = desk.sessions.get(session_id)
    if session_id in desk.reaped:
        return {"session_id": session_id, "closed": True}
    for reason, holds in {
        "force_not_authorized": force and not desk.policy.force_stop,
        "unknown_session": session is None,
        "not_ephemeral": session and not (session["ephemeral"] or force),
        "active_turn": desk.first(session_id, *ACTIVE),
        "endpoint_stale": not desk.reachable(session_id),
    }.items():
        if holds:
            raise RefusedError(session_id=session_id, closed=False, reason=reason)
    desk.host(session_id).stop_host(closed=True)
    desk.host(session_id).applied("session.close", {"sessionId": session_id}, "coordinator")
    for records in (desk.sessions,) if desk.legacy else (desk.sessions, desk.turns, desk.questions):
        for key in [key for key, row in records.items() if row["session_id"] == session_id]:
            del records[key]
    desk.reaped.append(session_id)
    desk.emit("session.reaped", session_id)
    return {"session_id": session_id, "closed": True}
