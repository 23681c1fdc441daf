"""Paging, turns and controls, as a host has them."""

import json
import math
import sys
import time
from datetime import datetime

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


def test_a_restart_keeps_prompt_records_and_forgets_cursors(sim, serve, session):
    sim.script(Turn(), Turn(seconds=math.inf))
    resident = serve(sim)
    resident.prompt(session, "ended")
    resident.prompt(session, "running")
    session.set("todo.list", ["x", "x" * 300_000])
    cursor = resident.query(session, "todo.list")["page"]["continuationCursor"]
    before = session.row
    session.restart()
    assert all(
        session.row[k] != before[k] for k in ("pid", "endpointGeneration", "hostIncarnation")
    )
    resident = serve(sim)
    assert resident.status(session, "ended")["status"] == "terminal_ok"
    assert "process restart" in resident.status(session, "running")["error"]["message"]
    assert code(resident.query(session, "todo.list", cursor)) == "cursor_expired"


@pytest.mark.parametrize("keys", [{"live": False}, {"ambiguous": True}, {"endpointGeneration": 0}])
def test_a_row_can_make_a_host_unreachable(resident, session, keys):
    session.set_row(**keys)
    assert code(resident.query(session, "todo.list")) == "not_found"


def test_a_turn_leaves_its_traces(sim, resident, session):
    write = [sys.executable, "-IS", "-c", "open('made', 'w').close()"]
    sim.script(Turn("é" * 9000, reason="max_tokens", run=write), Turn(""), Turn(goal="Ship it"))
    resident.prompt(session)
    record = resident.status(session)
    assert (record["status"], record["outcome"]["reason"]) == ("terminal_ok", "max_tokens")
    assert (record["content"]["text"], record["content"]["truncated"]) == ("é" * 8192, True)
    assert (session.cwd / "made").exists()
    roles = [entry["role"] for entry in session.items("transcript.list")]
    assert roles == ["user", "assistant", "toolResult", "assistant"]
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


def test_only_an_operator_on_the_command_line_aborts_anothers_turn(sim, cli, resident, session):
    sim.script(Turn(seconds=math.inf))
    cli("send", session.id, "--text=Go.", "--op-ref=r")
    assert resident.control(session, "turn.abort", {})["result"]["disposition"] == "idle"
    refusal = resident.control(session, "turn.abort", ABORT, confirm=True, idempotencyKey="k")
    assert code(refusal) == "operation_prohibited"
    abort = ["raw", "control", session.id, "--op=turn.abort", f"--json-input={json.dumps(ABORT)}"]
    assert code(cli(*abort, status=2)) == "usage"
    assert resident.status(session)["status"] == "in_flight"
    assert cli(*abort, "--confirm", "--idempotency-key=k")["result"]["turn"] == "stopped"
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
    assert code(resident.control(session, "bash.execute", {})) == "adapter_operation_prohibited"


def test_a_turns_entries_lie_within_its_record_and_reminders_leave_none(sim, resident, session):
    sim.script(Turn("Added.", reminded=["Nothing more."]))
    resident.prompt(session)
    record, entries = resident.status(session), session.items("transcript.list")
    assert [entry["body"] for entry in entries] == ["Go.", "Added.", "Nothing more."]
    assert record["content"]["text"] == "Nothing more."
    stamps = [round(datetime.fromisoformat(entry["ts"]).timestamp() * 1000) for entry in entries]
    times = [record["acceptedAt"], record["startedAt"], *stamps, record["terminalAt"]]
    assert times == sorted(set(times))


def test_0_12_has_the_providers_error_only_in_a_tree_that_outgrows_its_page(old, serve, shop):
    session, resident = old.add_session(shop), serve(old)
    old.script(Turn(error="No quota.", http_status=429))
    resident.prompt(session)
    assert "quota" not in json.dumps([resident.status(session), session.items("transcript.list")])
    (node,) = resident.query(session, "session.branch_candidates")["page"]["items"]
    while node["children"]:
        (node,) = node["children"]
    message = node["entry"]["message"]
    assert (message["errorStatus"], message["errorMessage"]) == (429, "429 No quota.")
    session.say("x" * 300_000)
    page = resident.query(session, "session.branch_candidates")["page"]
    assert page["items"] == [{"error": {"code": "item_too_large"}, "continuations": []}]
    assert not page["complete"]


def test_the_tree_is_refused_from_the_twentieth_turn(old, attach, shop):
    session = old.add_session(shop)
    stream, replies = attach(old, session), []
    for turns in (19, 1):
        for role in ("user", "assistant") * turns:
            session.say("Hello.", role)
        replies.append(stream.query("session.branch_candidates"))
    assert [(r["type"], r["ok"]) for r in replies] == [
        ("query_response", True),
        ("reverse_response", False),
    ]


@pytest.mark.slow
def test_cursors_outlive_their_connections_until_a_session_has_no_more(sim, cli, attach, session):
    session.set("todo.list", ["x" * 300_000])
    for count in (32, 32, 32, 30):
        stream = attach(sim, session)
        for _ in range(count):
            stream.query("todo.list")
        stream.process.kill()
    cli.query(session, "todo.list")
    cli("tail", session.id, "--until-idle")
    assert session.open_cursors == 128
    assert code(cli.query(session, "todo.list", status=1)) == "operation_failed"
    assert cli.query(session, "context.get")["ok"]


def test_on_0_12_a_second_reader_of_a_page_takes_over_its_cursor(old, serve, attach, shop):
    session = old.add_session(shop)
    session.set("todo.list", ["x" * 300_000])
    stream = attach(old, session)
    cursor = stream.query("todo.list")["page"]["continuationCursor"]
    assert serve(old).query(session, "todo.list")["page"]["continuationCursor"] == cursor
    assert session.open_cursors == 1
    assert code(stream.query("todo.list", cursor)) == "cursor_expired"


def test_a_frozen_host_keeps_its_row_and_answers_once_thawed(sim, cli, session):
    session.freeze()
    with cli.start("send", session.id, "--text=Go.") as sending:
        sim.wait_for("turn.prompt")
        assert cli("inspect", session.id)["result"]["session"]["live"]
        assert (sending.poll(), session.items("transcript.list")) == (None, [])
        session.thaw()
        assert json.loads(sending.stdout.read())["ok"]


def test_only_a_brokers_host_drops_a_large_request(old, serve, shop):
    hosted, terminal = old.add_session(shop), old.add_session(shop, terminal=True)
    resident, large = serve(old), {"text": "x" * 300_000}
    assert code(resident.control(hosted, "turn.prompt", large)) == "connection_closed"
    assert hosted.items("transcript.list") == []
    assert resident.control(terminal, "turn.prompt", large)["ok"]


def test_a_terminal_session_of_0_12_has_no_row_and_no_outcomes(old, serve, shop):
    session, resident = old.add_session(shop, terminal=True), serve(old)
    assert resident.broker("session.list")["result"]["sessions"] == []
    assert json.loads(resident.text("list"))["sessions"] == [{"sessionId": session.id}]
    assert code(resident.broker("session.close", "k", sessionId=session.id)) == "not_found"
    assert code(resident.control(session, "ask.answer", {})) == "unavailable"
    old.script(Turn(error="No."))
    resident.prompt(session)
    record = resident.status(session)
    assert (record["status"], "outcome" in record) == ("terminal_ok", False)


def test_a_prompt_steers_a_busy_terminal_session_and_0_12_loses_count(old, serve, shop):
    session, resident = old.add_session(shop, terminal=True), serve(old)
    old.script(Turn(seconds=math.inf))
    resident.prompt(session, "1")
    resident.prompt(session, "2")
    assert [row["mode"] for row in session.items("queue.messages.list")] == ["steer"]
    assert resident.control(session, "turn.abort", {})["result"] == {"aborted": True}
    resident.prompt(session, "3")
    statuses = [resident.status(session, ref)["status"] for ref in "123"]
    assert statuses == ["terminal_ok", "terminal_ok", "accepted"]


def test_a_current_resident_finds_a_new_session_late(sim, serve, session, shop):
    resident = serve(sim)
    assert resident.query(session, "todo.list")["ok"]
    time.sleep(0.002)
    new = sim.add_session(shop)
    assert code(resident.query(new, "todo.list")) == "not_found"
    assert serve(sim).query(new, "todo.list")["ok"]
