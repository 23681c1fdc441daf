"""One namespace's records. They learn what a host has done only when somebody reads them."""

from __future__ import annotations

from .. import gates
from ..codec import cut, iso, now, random_hex, utf8, uuid
from ..host import catch_up
from ..session import LAST_REPLY, Session, file_name
from .policy import RefusedError, coded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..store import Store
    from .policy import Policy

ACTIVE = ("active", "waiting_for_answer")
_STRING_BYTES = 8192


def stamp() -> str:
    return iso(now())


def bounded(value: Any) -> Any:
    """Cut long text as GJC does: with a mark in the text, and no flag."""
    if isinstance(value, dict):
        return {key: bounded(item) for key, item in value.items() if not key.startswith("_")}
    if isinstance(value, list):
        return [bounded(item) for item in value]
    if isinstance(value, str) and len(data := utf8(value)) > _STRING_BYTES:
        return f"{cut(data, 0, _STRING_BYTES)[0]}[truncated]"
    return value


class Desk:
    """The records in memory, valid while the store's lock is held. A key with `_` is private."""

    def __init__(self, store: Store, policy: Policy, data: dict[str, Any]) -> None:
        self.store = store
        self.policy = policy
        self.legacy = store.legacy
        self.sessions: dict[str, Any] = data.setdefault("sessions", {})
        self.turns: dict[str, Any] = data.setdefault("turns", {})
        self.questions: dict[str, Any] = data.setdefault("questions", {})
        self.ledger: dict[str, Any] = data.setdefault("ledger", {})
        self.reports: list[Any] = data.setdefault("reports", [])
        self.events: list[Any] = data.setdefault("events", [])
        self.reaped: list[str] = data.setdefault("reaped", [])
        self.hosts: dict[str, Session] = {}

    def host(self, session_id: str) -> Session:
        if session_id not in self.hosts:
            if (data := self.store.read(file_name(session_id))) is None:
                raise coded("not_found", "session is not indexed")
            self.hosts[session_id] = Session(self.store, data)
        catch_up(self.hosts[session_id])
        return self.hosts[session_id]

    def session(self, given: dict[str, Any], code: str = "not_found") -> dict[str, Any]:
        session_id = self.policy.id("session", given)
        if session_id not in self.sessions:
            if code == "resource_gone":
                raise self.policy.internal(code, code)
            raise coded(code, f"Coordinator session not found: {session_id}")
        session: dict[str, Any] = self.sessions[session_id]
        return session

    def turn(self, given: dict[str, Any]) -> dict[str, Any]:
        turn: dict[str, Any] | None = self.turns.get(self.policy.id("turn", given))
        if turn is None:
            raise RefusedError(reason="unknown_turn")
        if given.get("session_id", turn["session_id"]) != turn["session_id"]:
            raise RefusedError(reason="turn_session_mismatch")
        return turn

    def reachable(self, session_id: str) -> bool:
        """Whether the very host that was registered still answers."""
        if session_id not in self.sessions:
            return False
        host = self.host(session_id)
        return host.reachable and host.data["generation"] == self.sessions[session_id]["_host"]

    def first(self, session_id: str, *statuses: str) -> dict[str, Any] | None:
        own = (turn for turn in self.turns.values() if turn["session_id"] == session_id)
        return next((turn for turn in own if turn["status"] in statuses), None)

    def emit(self, kind: str, session_id: str | None, **ids: Any) -> None:
        seq = len(self.events) + 1
        event = {"schema_version": 1, "seq": seq, "id": f"event-{seq:012}", "timestamp": stamp()}
        event |= {"kind": kind, "summary": f"Coordinator event {kind}.", "session_id": session_id}
        event |= self._payload(kind, session_id, ids)
        self.events.append({k: v for k, v in (event | ids).items() if v is not None})

    def _payload(self, kind: str, session_id: str | None, ids: dict[str, Any]) -> dict[str, Any]:
        """The file that an event is about, and a few of its keys."""
        if kind.startswith("turn."):
            turn = self.turns[ids["turn_id"]]
            facts = {"status": turn["status"], "queued": turn["delivery"]["queued"]}
            facts["tmux_keys_sent"] = None
            return {"payload_ref": f"turns/{turn['turn_id']}.json", "metadata": facts}
        if kind == "session.state_changed":
            state = self.sessions[str(session_id)]["_state"]
            facts = {key: state.get(key) for key in ("state", "ready_for_input", "live", "reason")}
            return {"payload_ref": f"session-states/{session_id}.json", "metadata": facts}
        if kind == "report.written":
            name, facts = f"report-{uuid()}", {"status": self.reports[-1]["status"]}
            return {"report_id": name, "payload_ref": f"reports/{name}.json", "metadata": facts}
        return {"payload_ref": f"sessions/{session_id}.json"} if kind == "session.started" else {}

    def state(self, session_id: str) -> dict[str, Any] | None:
        """A session's state. On 0.12 its host adds `live` to it while a turn runs."""
        state: dict[str, Any] | None = self.sessions.get(session_id, {}).get("_state")
        if state and self.legacy and self.reachable(session_id) and self.host(session_id).busy:
            return state | {"live": True}
        return state

    def set_state(self, session_id: str, state: str, turn_id: str | None = None) -> None:
        ready = state == "ready_for_input" or (self.legacy and state == "completed")
        self.sessions[session_id]["_state"] = {
            "session_id": session_id,
            "state": state,
            "ready_for_input": ready,
            "current_turn_id": turn_id,
            "last_turn_id": None,
            "updated_at": stamp(),
        }
        if self.legacy or state == "ready_for_input":
            self.emit("session.state_changed", session_id, turn_id=turn_id)

    def end(self, turn: dict[str, Any], status: str, text: str | None, source: str | None) -> None:
        session_id = turn["session_id"]
        turn |= {"status": status, "updated_at": stamp(), "completed_at": stamp()}
        turn["final_response"] |= {"text": text, "source": source}
        if status == "failed":
            code = "agent_error" if self.legacy else "unavailable"
            code = "reported_failure" if source == "report_status" else code
            turn["error"] = {"code": code, "message": "GJC agent reported an error"}
            turn["error"] |= {"recoverable": True} if self.legacy else {}
        self.emit(f"turn.{status}", session_id, turn_id=turn["turn_id"])
        if status == "superseded" or self.first(session_id, *ACTIVE):
            return
        if following := self.first(session_id, "queued"):
            following |= {"status": "active", "started_at": stamp()}  # With no event.
            self.set_state(session_id, "running", following["turn_id"])
        else:
            self.set_state(session_id, "errored" if status == "failed" else "completed")

    def take_in(self, session_id: str) -> None:
        """Record the ends of the turns that the host has finished."""
        while self.reachable(session_id) and (turn := self.first(session_id, *ACTIVE)):
            host = self.host(session_id)
            record = next(r for r in host.data["prompts"] if r["turnId"] == turn["_runtime"])
            if turn.get("_stuck") or record["status"] not in ("terminal_ok", "failed"):
                return
            text = record.get("content", {}).get("text")
            if text and record["content"]["truncated"]:
                text = host.items(LAST_REPLY)[0]
            failed = record["status"] == "failed" or not (text or self.legacy)
            self.end(turn, "failed" if failed else "completed", text, "agent_end")

    def reconcile(self, session_id: str) -> bool:
        """Make questions of the host's gates, and say whether they could be seen."""
        if not self.reachable(session_id):
            return False
        pending = {gate["gate_id"]: gate for gate in gates.pending(self.host(session_id))}
        turn = self.first(session_id, *ACTIVE)
        for row in self.questions.values():
            gone = row["question_id"] not in pending or self.turns[row["turn_id"]] is not turn
            if row["session_id"] == session_id and row["status"] == "pending" and gone:
                row["status"] = "stale"
        for gate_id, gate in pending.items():
            if turn is not None and gate_id not in self.questions:
                self._open(turn, gate)
        return True

    def _open(self, turn: dict[str, Any], gate: dict[str, Any]) -> None:
        ids = {"question_id": gate["gate_id"], "turn_id": turn["turn_id"]}
        marked = ("(Recommended)" in option["label"] for option in gate["options"])
        favourite = next((number for number, is_marked in enumerate(marked) if is_marked), 0)
        self.questions[gate["gate_id"]] = {
            "schema_version": 1,
            **ids,
            "session_id": turn["session_id"],
            "status": "pending",
            "stage": gate["stage"],
            "kind": gate["kind"],
            "prompt": gate["context"]["prompt"],
            "multi": False,
            "allow_empty": False,
            "options": [
                {
                    "id": f"opt_{number}",
                    "label": option["label"],
                    "recommended": number == favourite,
                }
                for number, option in enumerate(gate["options"])
            ],
            "other_allowed": True,
            "clarification_allowed": True,
            "created_at": stamp(),
            "updated_at": stamp(),
            "answered_at": None,
            "reason": None,
            "_binding": f"binding-{random_hex(34)}",
        }
        turn["question_ids"].append(gate["gate_id"])
        if not self.legacy and turn["status"] == "active":
            turn["status"] = "waiting_for_answer"  # Nothing ever sets it back.
            self.emit("turn.waiting_for_answer", turn["session_id"], turn_id=turn["turn_id"])
        self.emit("question.opened", turn["session_id"], **ids)

    def notice(self, session_id: str) -> None:
        """What most reads do on a current GJC. On 0.12, only reading the turn takes in its end."""
        if not self.legacy:
            self.take_in(session_id)
