"""Sessions in the states that were recorded."""

from __future__ import annotations

from . import goals, messages, models, turns
from .codec import now, uuid
from .recordings import recorded_items, recording
from .session import (
    CONTEXT,
    GATES,
    GOAL,
    LAST_REPLY,
    METADATA,
    QUEUE,
    STATS,
    TRANSCRIPT,
    Session,
    file_name,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .store import Store

# Not every query was recorded in every state: the second folder supplies the rest.
SCENARIOS = {
    "fresh": "fresh",
    "streaming": "fresh",
    "pending-gate": "fresh",
    "after-turn": "after-turn",
    "goal-continuing": "after-turn",
    "goal-complete": "after-turn",
    "after-model-error": "after-turn",
}
_QUERIES = (CONTEXT, GATES, GOAL, LAST_REPLY, STATS, TRANSCRIPT, "todo.list", "diff.list_files")


def add(
    store: Store,
    cwd: str,
    scenario: str = "fresh",
    session_id: str | None = None,
    *,
    terminal: bool = False,
    agent_dir: str | None = None,
) -> Session:
    with store.lock():
        if session_id is not None and store.read_bytes(file_name(session_id)):
            raise ValueError(f"there is a session {session_id!r} already")
        session_id = uuid() if session_id is None else session_id
        session = Session.create(store, session_id, cwd, terminal=terminal, agent_dir=agent_dir)
        models.choose(session, models.saved_default(store, agent_dir))
        load(session, scenario)
        session.save()
    return session


def load(session: Session, scenario: str) -> None:
    if scenario not in SCENARIOS:
        raise ValueError(f"no scenario {scenario!r}; choose from {', '.join(SCENARIOS)}")
    for query in _QUERIES:
        items = recorded_items(scenario, query)
        if items is None:
            items = recorded_items(SCENARIOS[scenario], query) or []
        if query == GOAL:
            items = items or goals.absent(session)
        if query == GATES and session.store.current:
            items = [gate | {"answer_recorded": False} for gate in items]
        session.put(query, items)
    session.put(METADATA, [{"sessionId": session.id, "cwd": session.cwd, "kind": "main"}])
    session.put(QUEUE, [])
    session.note(turn=None, waiting=[], prompts=[])

    if scenario in ("streaming", "goal-continuing"):
        record = recording(f"{scenario}/turn.prompt_status")["stdout"]["result"]
        session.note(prompts=[record | {"kind": "prompt", "receiptState": "absent"}])
    if scenario == "streaming":
        turns.hold(session, session.data["prompts"][0]["turnId"], ends=None)
    elif scenario == "after-model-error":
        stop = messages.stop_of({"error": "The request is malformed.", "http_status": 400})
        session.note(stops={session.resource(TRANSCRIPT).last_id: stop})
    elif scenario == "pending-gate":
        turns.hold(session, None, ends=now())["gates"] = [session.item(GATES)["gate_id"]]
        session.put(LAST_REPLY, [""])  # The newest entry is a tool call.
