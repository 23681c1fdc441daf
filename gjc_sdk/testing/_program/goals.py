"""A session's goal, which a client's control and the agent's tool change in the same way."""

from __future__ import annotations

from .codec import now, random_hex
from .errors import GjcError
from .session import GOAL

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .session import Session

REMINDER = "<system-reminder>\nYour goal is still active. Go on with it.\n</system-reminder>"

_NONE = {
    "enabled": False,
    "goal": None,
    "reason": "no_active_goal",
    "message": "This session has no active goal.",
}


def absent(session: Session) -> list[Any]:
    """What the query holds when there is no goal."""
    return [_NONE] if session.store.since(0, 16) else []


def is_active(session: Session) -> bool:
    return session.item(GOAL).get("enabled") is True


def begin(session: Session, objective: str) -> dict[str, Any]:
    goal = {"id": random_hex(16), "objective": objective, "status": "active"}
    whole = {**goal, "tokensUsed": 0, "timeUsedSeconds": 0, "createdAt": now(), "updatedAt": now()}
    state = {"enabled": True, "mode": "active", "goal": whole | {"provenance": {"source": "user"}}}
    session.put(GOAL, [state])
    return state


def spend(session: Session, tokens: int) -> None:
    if is_active(session):
        goal = session.item(GOAL)["goal"]
        session.merge(GOAL, goal=goal | {"tokensUsed": goal["tokensUsed"] + tokens})


def operate(session: Session, given: dict[str, Any]) -> dict[str, Any] | None:
    """Return the state afterwards, or the goal alone if it has ended, or None if there is none."""
    state, op = session.item(GOAL), given.get("op")
    goal = state.get("goal") or {}
    status = goal.get("status")
    if op == "create":
        if not str(given.get("objective") or "").strip():
            raise _refusal("objective is required when op=create")
        if status not in (None, "complete"):
            raise _refusal("cannot create a new goal because this session already has a goal")
        return begin(session, given["objective"].strip())
    if op not in ("get", "pause", "resume", "complete", "drop"):
        raise _refusal("mode.goal.operate requires a supported op.")
    if op == "resume" and status in (None, "complete"):
        raise _refusal("No paused goal.")
    if op == "complete" and status in (None, "complete"):
        raise _refusal("cannot complete goal because no goal is active")
    if not goal or op == "get":
        return state if goal else None
    if op == "pause" and status != "active":
        raise _refusal(f"cannot pause a goal that is not active (current status: {status})")
    status = {"pause": "paused", "resume": "active", "drop": "dropped"}.get(op, op)
    goal = goal | {"status": status, "updatedAt": now()}
    state = {"enabled": op == "resume", "mode": "active", "goal": goal}
    if op == "complete":
        state |= {"mode": "exiting", "reason": "completed"}
    session.put(GOAL, absent(session) if op == "drop" else [state])
    return goal if op in ("complete", "drop") else state


def _refusal(message: str) -> GjcError:
    return GjcError("invalid_input", message)
