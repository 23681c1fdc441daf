"""From version 1 of the Coordinator's documents, which had words of their own, to version 2."""

from __future__ import annotations

from gjc_sdk._base.json import JsonObject, object_at
from gjc_sdk.core import GOAL_PAUSED, PLANNED, STALLED, Status, gate_from_version_1
from gjc_sdk.core.driving import outcome_from_version_1
from gjc_sdk.runner.phases import Phase

# The other states have kept their word.
_STATES = {
    "queued": (Status.RUNNING, "queued"),
    "stalled": (Status.UNKNOWN, STALLED),
    "completed": (Status.SUCCEEDED, None),
    "superseded": (Status.CANCELLED, "superseded"),
    "planned": (Status.SUCCEEDED, PLANNED),
}
_ENDS = ("completed", "no_result", "failed", "cancelled", "superseded", "cut_short")
_RENAMED = {
    "status": "recorded",
    "error_message": "message",
    "questions": "pending",
    "streaming": "working",
    "created_at": "accepted_at",
}


def _standing(state: str, turn: JsonObject) -> JsonObject:
    status, reason = _STATES.get(state) or (Status(state), None)
    if (code := turn.get("error_code")) == GOAL_PAUSED:
        status = Status.CUT_SHORT
    judged = outcome_from_version_1({"status": status.value, "failure": turn.get("failure")})
    return {"status": judged["status"], "reason": code or reason}


def turn_from_version_1(turn: JsonObject) -> JsonObject:
    body = {_RENAMED.get(key, key): value for key, value in turn.items()}
    if "value" in (pending := body["pending"]):
        body["pending"] = pending | {"value": [*map(gate_from_version_1, pending["value"])]}
    return body | _standing(turn["state"], turn)


def with_upgraded_turn(holder: JsonObject) -> JsonObject:
    turn = holder.get("turn")
    return holder | {"turn": turn and turn_from_version_1(turn)}


def overview_from_version_1(overview: JsonObject) -> JsonObject:
    return overview | {"turns": [*map(turn_from_version_1, overview["turns"])]}


def delegation_from_version_1(delegation: JsonObject) -> JsonObject:
    turn, state = object_at(delegation, "turn"), delegation.get("state", "unknown")
    is_over = turn.get("ended") is True and state in _ENDS
    has_turn = delegation.get("handle") is not None
    stopped = delegation["stopped"]
    phase = Phase.DONE if is_over else Phase.FOLLOWING if has_turn else Phase.SENDING
    return with_upgraded_turn(delegation) | {
        **_standing(state, turn),
        "message": turn.get("error_message"),
        "session_id": object_at(delegation, "handle").get("session_id"),
        "started_at": turn.get("created_at") or stopped["observed_at"],
        "ended_at": turn.get("ended_at") if is_over else None,
        "closed": stopped.get("value") is True,
        "finished": is_over,
        "progress": {"phase": phase.value, "digest": delegation.get("digest"), "taken": has_turn},
    }
