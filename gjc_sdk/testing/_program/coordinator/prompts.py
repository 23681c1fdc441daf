"""Prompts, delegated tasks, answers and reports."""

from __future__ import annotations

from .. import gates, records, turns
from ..codec import now, utf8, uuid
from . import MISRECORDS, sessions
from .desk import ACTIVE, bounded, stamp
from .policy import RefusedError, coded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .desk import Desk

    Json = dict[str, Any]

_SKILLS = {"plan": "ralplan", "execute": "ultragoal", "team": "team"}
_REPORTED = ("turn_id", "summary", "blocker", "pr_url")
_ENDINGS = {"blocked": "failed"} | {
    s: s for s in ("completed", "failed", "cancelled", "superseded")
}


def admit(desk: Desk, session_id: str, text: str, given: Json) -> Json:
    running, force = desk.first(session_id, *ACTIVE), given.get("force") is True
    queue = given.get("queue") is True and not force
    if running and not (queue or force):
        message = f"Session {session_id} already has active turn {running['turn_id']}."
        raise coded("active_turn_exists", message, turn_id=running["turn_id"])
    if not desk.reachable(session_id):
        raise coded("endpoint_stale")
    host = desk.host(session_id)
    if force:
        turns.set_queue(host, [])
        turns.finish(host, now(), cancelled=True)
        if running:
            desk.end(running, "superseded", None, None)
    busy = host.busy
    if busy and not queue:
        raise coded("busy" if desk.legacy else "unavailable")
    record = records.admit(host)
    if busy:
        message_row = {"mode": "followUp", "text": text, "turnId": record["turnId"]}
        turns.set_queue(host, [*host.data["waiting"], message_row])
    else:
        turns.start(host, record["turnId"], text)
    operation = f"turn.{'abort_and_prompt' if force else 'follow_up' if queue else 'prompt'}"
    host.applied(operation, {"text": text}, "coordinator")
    turn = _new_turn(desk, session_id, text, record, queue)
    turn_id = turn["turn_id"]
    desk.emit(f"turn.{turn['status']}", session_id, turn_id=turn_id)
    if not desk.legacy:
        desk.emit("turn.acknowledged", session_id, turn_id=turn_id)
    if not queue:
        desk.set_state(session_id, "running", turn_id)
    _misrecord(desk, turn)
    return {
        "session_id": session_id,
        "turn_id": turn_id,
        "active_turn_id": (running and running["turn_id"]) if queue else turn_id,
        "status": turn["status"],
        "queued": queue,
        "delivered": True,
        "operation": operation,
        "result": {
            "accepted": True,
            "command_id": record["commandId"],
            "turn_id": record["turnId"],
        },
        "turn": bounded(turn),
        "session_state": desk.sessions[session_id]["_state"],
    }


def _misrecord(desk: Desk, turn: Json) -> None:
    if armed := desk.store.read(MISRECORDS, []):
        desk.store.write(MISRECORDS, armed[1:])
        if armed[0] == "failed":
            raise coded("unavailable", "EISDIR: illegal operation on a directory, read")
        turn["_stuck"] = True


def _new_turn(desk: Desk, session_id: str, text: str, record: Json, queued: bool) -> Json:
    at = stamp()
    attempt = {"delivered": True, "channel": "runtime_ack", "created_at": at, "reason": None}
    turn: Json = {
        "schema_version": 1,
        "turn_id": f"turn-{uuid()}",
        "session_id": session_id,
        "namespace": desk.policy.namespace,
        "status": "queued" if queued else "active",
        "prompt": {"text": text, "created_at": at, "source": "mcp"},
        "delivery": {
            "delivered": True,
            "queued": queued,
            "target": None,
            "prompt_acknowledged": True,
            "runtime_command_id": record["commandId"],
            "runtime_turn_id": record["turnId"],
            "state": "acknowledged",
            "attempts": [attempt],
        },
        "question_ids": [],
        "final_response": dict.fromkeys(("text", "source", "artifact_path"))
        | {"format": "markdown", "truncated": False},
        "evidence": [],
        "error": None,
        "liveness": dict.fromkeys(("checked_at", "live", "reason")),
        "created_at": at,
        "updated_at": at,
        "started_at": None if queued else at,
        "completed_at": None,
        "_runtime": record["turnId"],
    }
    desk.turns[turn["turn_id"]] = turn
    return turn


def start_session(desk: Desk, given: Json) -> Json:
    session = sessions.create(desk, given, delegated=False)
    session_id = session["session_id"]
    started = {"session_id": session_id}
    reply = {
        "session": {"session_id": session_id, "cwd": session["cwd"]},
        "lifecycle": started | ({"worktree": session["_worktree"]} if session["_worktree"] else {}),
    }
    if not given.get("prompt"):
        desk.set_state(
            session_id, "prepared" if given.get("prepare_existing_thread") else "ready_for_input"
        )
    desk.emit("session.started", session_id)
    if given.get("prompt"):
        return reply | admit(desk, session_id, given["prompt"], {})
    return reply | {"session_state": session["_state"]}


def send_prompt(desk: Desk, given: Json) -> Json:
    session = desk.session(given)
    session_id, text = session["session_id"], given["prompt"]
    if session["_state"]["state"] == "prepared":
        raise coded("session_not_activated" if desk.legacy else "unavailable", state="prepared")
    if desk.legacy or given.get("steer") is not True:
        return admit(desk, session_id, text, given)
    turn, host = desk.turn(given), desk.host(session_id)
    if turn["status"] not in ACTIVE or host.data["turn"] is None:
        raise coded("turn_not_active")
    turns.set_queue(
        host, [*host.data["waiting"], {"mode": "steer", "text": text, "turnId": uuid()}]
    )
    return {
        "session_id": session_id,
        "turn_id": turn["turn_id"],
        "delivery": "steer",
        "queued": False,
        "consumption_verified": False,
        "steer_client_ref": uuid(),
        "result": {"accepted": True, "status": "accepted"},
    }


def delegate(desk: Desk, given: Json, workflow: str) -> Json:
    cwd, tool = desk.policy.workdir(given.get("cwd")), f"gjc_delegate_{workflow}"
    if "session_id" not in given:
        session = sessions.create(desk, given, delegated=True)
        session["_state"] = {"session_id": session["session_id"], "state": "booting"}
    elif (session := desk.session(given))["cwd"] != cwd:
        raise coded("workspace_mismatch")
    text = (
        f"/skill:{_SKILLS[workflow]}\n\nDelegated by coordinator MCP tool: {tool}\n"
        f"Workflow: {workflow}\nCWD: {cwd}\n\nTask:\n{given.get('task') or given['prompt']}\n\n"
        "Return durable status and artifact references."
    )
    reply = admit(desk, session["session_id"], text, given)
    desk.emit("delegation.started", session["session_id"], turn_id=reply["turn_id"])
    del reply["operation"]
    shown = {key: value for key, value in session.items() if not (desk.legacy and key == "visible")}
    return reply | {
        "workflow": workflow,
        "tool_name": tool,
        "delivery": reply["turn"]["delivery"],
        "session": bounded(shown),
        "codex_handoff": {"auto_bound": False},
    }


def submit_question_answer(desk: Desk, given: Json) -> Json:
    session_id = desk.session(given, "resource_gone")["session_id"]
    desk.notice(session_id)
    if not desk.reconcile(session_id):
        raise coded("terminal_uncertain", "Workflow gate snapshot is incomplete.")
    if (question := desk.questions.get(str(given.get("question_id")))) is None:
        raise coded("not_found")
    ids = {key: question[key] for key in ("session_id", "turn_id", "question_id")}
    for code, holds in (
        ("ownership_mismatch", not ids.items() <= given.items()),
        ("idempotency_conflict", question["status"] == "answered"),
        ("resource_gone", question["status"] != "pending"),
        ("ownership_mismatch", given.get("answer_binding") != question["_binding"]),
    ):
        if holds:
            raise coded(code)
    if (response := _translated(question, given.get("answer"))) is None:
        raise coded("validation_rejected", **ids, question_status="pending")
    host = desk.host(session_id)
    gate = next(gate for gate in gates.pending(host) if gate["gate_id"] == question["question_id"])
    gates.accept(host, gate, response)
    answer = {"id": gate["gate_id"], "response": response}
    host.applied("workflow.gate_answer", answer, "coordinator")
    question |= {"status": "answered", "answered_at": stamp()}
    done = {"operation": "workflow.gate_answer", "status": "accepted", "replayed": False}
    return {"schema_version": 1, **ids, **done, "resolved_at": question["answered_at"]}


def _translated(question: Json, answer: Any) -> Json | None:
    """The gate's own form of an answer, which names options by label; None if it is invalid."""
    labels = {option["id"]: option["label"] for option in question["options"]}
    keys = set(answer) if isinstance(answer, dict) else set()
    if "selected" in keys and answer.get("action") == "answer":
        keys.remove("action")
    match answer:
        case {"selected": [str(choice)]} if keys == {"selected"} and choice in labels:
            return {"selected": [labels[choice]]}
        case {"selected": [], "other": True, "custom": str(text)} if len(keys) == 3:
            pass
        case {"action": "clarify", "question": str(text)} if len(keys) == 2:
            pass
        case _:
            return None
    return dict(answer) if text.strip() and len(utf8(text)) <= 4096 else None


def report_status(desk: Desk, given: Json) -> Json:
    paths = [desk.policy.artifact(path) for path in given.get("evidence_paths", [])]
    report: Json = {key: given[key] for key in _REPORTED if key in given}
    report |= {"session_id": given.get("session_id"), "status": given.get("status")}
    report |= {"evidence_paths": paths, "created_at": stamp()}
    reply: Json = {"report": dict.fromkeys(_REPORTED) | report}
    if "turn_id" in given:
        turn, status = desk.turn(given), _ENDINGS.get(str(given.get("status")).lower())
        if status and turn["completed_at"] is None:
            desk.end(turn, status, given.get("summary", given.get("blocker")), "report_status")
        state = desk.sessions.get(turn["session_id"], {}).get("_state")
        reply |= {"turn": turn, "session_state": state}
    elif "session_id" in given:
        desk.session(given, "resource_gone")
    desk.reports.append(report)
    desk.emit("report.written", report["session_id"], turn_id=given.get("turn_id"))
    answer: Json = bounded(reply)
    return answer


def check_text(tool: str, given: Json) -> None:
    text = given.get("task") or given.get("prompt")
    if not (isinstance(text, str) and text.strip()):
        if tool.startswith("delegate_"):
            raise RefusedError(reason="task_required")
        if tool == "send_prompt" or "prompt" in given:
            raise coded("invalid_input", "prompt is required")
