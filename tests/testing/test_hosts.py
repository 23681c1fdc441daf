"""Paging, turns and lifecycle, seen through the resident server."""

import json
import math
import sys

import pytest

from gjc_sdk.testing import Turn

ABORT = {"mode": "terminal", "scope": "turn", "operator": True}


def code(reply):
    return reply["error"]["code"]


def drained(resident, session, name, **given):
    items, cursor = [], None
    while True:
        page = resident.query(session, name, cursor, **given)["page"]
        items += page["items"]
        if not (cursor := page.get("continuationCursor")):
            return items


def test_large_values_come_back_whole(resident, session):
    text = "가재 🦞" * 40_000
    ids = [session.say(body) for body in ("x" * 100_000, "y" * 100_000, text)]
    entries = drained(resident, session, "transcript.list")
    assert [entry["id"] for entry in entries] == ids
    assert code(entries[-1]) == "item_too_large"

    def body(name, **given):
        return "".join(item["body"] for item in drained(resident, session, name, **given))

    assert body("transcript.body", entryId=ids[-1]) == text
    assert json.loads(body("session.last_assistant")) == text
    where = entries[-1]["continuations"][-1]
    del where["query"]
    session.say("A later revision.")
    assert body("resource.body", **where) == text
    assert code(resident.query(session, "resource.body", **where | {"field": "content"})) == (
        "resource_gone"
    )


def test_abandoned_cursors_run_out(resident, session):
    session.set("todo.list", ["x", "x" * 300_000])
    replies = [resident.query(session, "todo.list") for _ in range(33)]
    assert code(replies[-1]) == "snapshot_capacity_exceeded"


def test_a_restart_forgets_prompts_and_cursors(resident, session):
    resident.prompt(session)
    session.set("todo.list", ["x", "x" * 300_000])
    cursor = resident.query(session, "todo.list")["page"]["continuationCursor"]
    before = session.row
    session.restart()
    assert all(
        session.row[k] != before[k] for k in ("pid", "endpointGeneration", "hostIncarnation")
    )
    assert resident.status(session)["status"] == "unknown"
    assert code(resident.query(session, "todo.list", cursor)) == "cursor_expired"


@pytest.mark.parametrize("keys", [{"live": False}, {"ambiguous": True}, {"endpointGeneration": 0}])
def test_a_row_can_make_a_host_unreachable(resident, session, keys):
    session.set_row(**keys)
    assert code(resident.query(session, "todo.list")) == "endpoint_stale"


def test_a_turn_leaves_its_traces(sim, resident, session):
    write = [sys.executable, "-IS", "-c", "open('made', 'w').close()"]
    sim.script(Turn("é" * 9000, reason="max_tokens", run=write), Turn(""), Turn(goal="Ship it"))
    resident.prompt(session)
    record = resident.status(session)
    assert (record["status"], record["outcome"]["reason"]) == ("terminal_ok", "max_tokens")
    assert (record["content"]["text"], record["content"]["truncated"]) == ("é" * 8192, True)
    assert (session.cwd / "made").exists()
    assert [entry["role"] for entry in session.items("transcript.list")] == ["user", "assistant"]
    assert session.items("session.last_assistant") == ["é" * 9000]
    assert session.items("session.stats")[0]["cost"] > 0
    assert code(resident.prompt(session)) == "client_ref_conflict"

    resident.prompt(session, "silent")
    assert "content" not in resident.status(session, "silent")
    assert session.row["activity"]["state"] == "idle"
    resident.prompt(session, "goal")
    assert resident.status(session, "goal")["status"] == "terminal_ok"
    assert session.row["activity"]["state"] == "active"


def test_a_question_holds_the_turn_until_it_is_answered(sim, resident, session):
    sim.script(Turn(question="Sure?"))
    resident.prompt(session)
    (gate,) = session.items("workflow.gates.list")

    def answer(choice, **more):
        given = {"id": gate["gate_id"], "response": {"selected": [choice]}, **more}
        return resident.control(session, "workflow.gate_answer", given)

    assert answer("Perhaps")["result"]["status"] == "rejected"
    assert code(answer("Yes", expectedSessionId="another")) == "resource_gone"
    assert resident.status(session)["status"] == "in_flight"
    assert answer("Yes", expectedSessionId=session.id)["result"]["status"] == "accepted"
    assert resident.status(session)["status"] == "terminal_ok"
    assert session.items("workflow.gates.list")[0]["tag"] == "accepted"


def test_only_an_operator_can_abort(sim, resident, session):
    sim.script(Turn(seconds=math.inf))
    resident.prompt(session)
    assert resident.control(session, "turn.abort", {})["result"]["turn"] == "no_active_turn"
    assert code(resident.control(session, "turn.abort", ABORT)) == "invalid_input"
    assert resident.status(session)["status"] == "in_flight"
    resident.control(session, "turn.abort", ABORT, confirm=True, idempotencyKey="k")
    record = resident.status(session)
    assert (record["status"], record["outcome"]["reason"]) == ("terminal_ok", "cancelled")


def test_a_follow_up_runs_after_the_turn(sim, resident, shop):
    session = sim.add_session(shop, "streaming")
    sim.script(Turn("Followed."))
    resident.control(session, "turn.follow_up", {"text": "And then?"})
    assert session.items("context.get")[0]["followupQueueDepth"] == 1
    session.finish_turn()
    assert [e["body"] for e in session.items("transcript.list")[-2:]] == ["And then?", "Followed."]


def test_small_controls(resident, session):
    phases = [{"name": "Ship", "tasks": []}]
    resident.control(session, "todo.replace", {"items": phases})
    resident.control(session, "session.rename", {"name": "Checkout"})
    resident.control(session, "ask.answer", {"id": session.ask("Sure?"), "answer": "Yes"})
    assert session.items("todo.list") == phases
    assert session.items("session.metadata")[0]["name"] == "Checkout"
    assert session.items("context.get")[0]["isStreaming"] is False
    assert code(resident.control(session, "bash.execute", {})) == "forbidden"


def test_lifecycle_keys(sim, resident, shop):
    cwd = str(shop)
    assert resident.broker("session.lookup", "k", cwd=cwd)["status"] == "not_found"
    created = resident.broker("session.create", "k", cwd=cwd)
    assert resident.broker("session.create", "k", cwd=cwd) == created
    assert resident.broker("session.lookup", "k", cwd=cwd)["result"] == created["result"]
    assert code(resident.broker("session.create", "k", cwd=cwd, x=1)) == "idempotency_conflict"
    (session,) = sim.sessions()
    session.say("Remember this.")
    resident.broker("session.close", "k", sessionId=session.id)
    resident.broker("session.fork", "k", cwd=cwd, sourceSessionId=session.id)
    assert sim.sessions()[1].items("transcript.list") == session.items("transcript.list")
    assert not session.row["live"]
    resident.broker("session.resume", "k", sessionId=session.id)
    assert session.row["live"]


def test_lifecycle_quirks_of_0_12(old, serve, shop):
    resident, cwd = serve(old), str(shop)
    created = resident.broker("session.create", "k", cwd=cwd, worktree={"enabled": True})["result"]
    assert created["cwd"] == cwd
    named = {"sessionId": created["sessionId"]}
    resident.broker("session.close", "1", **named)
    assert code(resident.broker("session.close", "2", **named)) == "not_found"
    assert code(resident.broker("session.lookup", "k", cwd=cwd)) == "unknown_operation"
    assert code(resident.broker("session.resume", "k", **named)) == "invalid_input"
    listing = resident.broker("session.list", cwd=cwd, resolveSessionId=created["sessionId"])
    path = listing["result"]["savedSession"]["path"]
    assert resident.broker("session.resume", "k", **named, sessionPath=path)["ok"]
