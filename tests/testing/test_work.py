"""What a scripted turn does over time, and the controls that change a session's work."""

import json
import math

import pytest

from gjc_sdk.testing import Simulator, Turn


def events(frames, kind):
    return [frame["payload"]["event"] for frame in frames if frame.get("kind") == kind]


def current_model(resident, session):
    rows = resident.query(session, "models.list/current")["page"]["items"]
    return [f"{row['provider']}/{row['id']}" for row in rows if row["current"]]


def test_a_reply_comes_in_pieces_that_repeat_the_whole_message(sim, session, attach):
    reply = "word " * 40
    sim.script(Turn(reply, seconds=0.3))
    stream = attach(sim, session)
    stream.control("turn.prompt", text="Go.")
    said = ""
    for event in events(stream.until("agent_end"), "message_update"):
        if piece := event["assistantMessageEvent"].get("delta"):
            said += piece
            assert event["message"]["content"] == [{"type": "text", "text": said}]
    assert said == reply


def test_a_turn_runs_its_command_and_is_charged_call_by_call(sim, session, attach):
    sim.script(Turn(run=["sh", "-c", "echo made | tee new"], cost=2.5))
    stream = attach(sim, session)
    stream.control("turn.prompt", text="Go.")
    frames = stream.until("agent_end")
    assert events(frames, "tool_execution_end")[0]["result"]["content"][0]["text"] == "made\n"
    assert (session.cwd / "new").read_text() == "made\n"
    usages = [event["message"].get("usage") for event in events(frames, "message_end")]
    assert [usage["cost"]["total"] for usage in usages if usage] == [0, *[0.5] * 5]
    assert session.items("session.stats")[0]["cost"] == 2.5


@pytest.mark.parametrize(("version", "seen"), [("0.18.12", 0), ("0.19.0", 1)])
def test_an_observer_is_told_of_tools_from_0_19(tmp_path, shop, attach, serve, version, seen):
    sim = Simulator(tmp_path / version, version=version)
    session = sim.add_session(shop)
    sim.script(Turn(run=["true"]))
    stream = attach(sim, session)
    stream.request("event_replay", capabilities=["turn_stream", "session_host_observer_v1"])
    serve(sim).prompt(session)
    frames = [*stream.until("activity"), *stream.until("activity")]
    assert len(events(frames, "tool_execution_start")) == seen
    assert events(frames, "message_end") == []


@pytest.mark.slow
def test_a_replay_keeps_256_events_and_names_the_gap(sim, session, attach):
    stream = attach(sim, session)
    for _ in range(65):
        stream.control("turn.prompt", text="Go.")
    replay = stream.request("event_replay", sinceSeq=0)
    assert [event["seq"] for event in replay["events"]] == list(range(7, 263))
    assert (replay["gap"]["fromSeq"], replay["gap"]["toSeq"]) == (1, 6)


def test_a_turn_outlives_its_killed_relay(sim, session, attach):
    sim.script(Turn(seconds=math.inf))
    stream = attach(sim, session)
    stream.control("turn.prompt", text="Go.")
    sim.kill_relays()
    assert stream.process.wait(30) == -9
    assert session.items("context.get")[0]["isStreaming"] is True


def test_only_writes_that_took_effect_count_as_applied(sim, session, resident):
    sim.fail("session.rename")
    sim.fail("session.rename", when="after")
    for name in ("Refused", "Taken"):
        assert resident.control(session, "session.rename", {"name": name})["ok"] is False
    assert resident.control(session, "turn.abort", {})["ok"] is True
    assert [(call.name, call.input) for call in session.applied()] == [
        ("session.rename", {"name": "Taken"})
    ]


def test_a_model_is_saved_as_the_default_and_a_profile_is_not(sim, session, resident):
    resident.control(session, "model.set", {"id": "gajae-code/other"})
    assert current_model(resident, session) == ["gajae-code/other"]
    assert sim.default_model == "scripted/scripted"
    resident.control(session, "model.set", {"id": "scripted/other"})
    assert current_model(resident, session) == [sim.default_model] == ["scripted/other"]


@pytest.mark.parametrize(("version", "model"), [("0.12.16", "scripted"), ("0.16.3", "other")])
def test_a_create_takes_a_model_from_0_16(tmp_path, shop, serve, version, model):
    sim = Simulator(tmp_path / version, version=version)
    serve(sim).broker("session.create", "key", cwd=str(shop), modelId="scripted/other")
    assert current_model(serve(sim), sim.sessions()[0]) == [f"scripted/{model}"]
    assert sim.default_model == "scripted/scripted"


def test_on_0_12_a_follow_up_joins_the_turn_and_then_blocks_prompts(old, shop, serve):
    session, resident = old.add_session(shop), serve(old)
    old.script(Turn("First.", seconds=math.inf), Turn("Second."))
    resident.prompt(session)
    receipt = resident.control(session, "turn.follow_up", {"text": "More."})["result"]
    session.finish_turn()
    ids = {key: receipt[key] for key in ("commandId", "turnId")}
    assert resident.query(session, "turn.prompt_status", **ids)["result"] == {"status": "unknown"}
    said = [entry["body"] for entry in session.items("transcript.list")]
    assert said == ["Go.", "First.", "More.", "Second."]
    assert resident.prompt(session, "next")["error"]["code"] == "busy"


def test_a_goal_starts_no_run_and_keeps_the_next_one_going(session, resident):
    def goal(op, **more):
        return resident.control(session, "mode.goal.operate", {"op": op, **more})["result"]

    def streaming():
        return session.items("context.get")[0]["isStreaming"]

    assert goal("pause") is None
    goal("create", objective="Ship it")
    assert streaming() is False
    resident.prompt(session)
    assert (resident.status(session)["status"], streaming()) == ("terminal_ok", True)
    assert (goal("pause")["goal"]["status"], streaming()) == ("paused", False)


def test_the_coordinator_sees_a_plans_approval_and_a_goal_that_runs_on(
    sim, shop, serve, monkeypatch
):
    monkeypatch.setenv("GJC_COORDINATOR_MCP_WORKDIR_ROOTS", str(shop))
    monkeypatch.setenv("GJC_COORDINATOR_MCP_MUTATIONS", "sessions,questions")
    sim.script(Turn(approval=True), Turn(goal="Ship it"))
    server = serve(sim, server="coordinator")

    def call(tool, **arguments):
        result = server.request("tools/call", {"name": f"gjc_{tool}", "arguments": arguments})
        return json.loads(result["content"][0]["text"])

    def delegate(workflow):
        given = {"cwd": str(shop), "task": "Go.", "allow_mutation": True}
        return call(f"delegate_{workflow}", **given, idempotency_key=workflow)

    plan = delegate("plan")
    (asked,) = call("coordinator_list_questions", session_id=plan["session_id"])["questions"]
    assert (asked["stage"], asked["kind"]) == ("ralplan", "approval")
    assert [o["label"][:7] for o in asked["options"] if o["recommended"]] == ["Approve"]
    turn_id = delegate("execute")["turn_id"]
    read = call("coordinator_read_turn", turn_id=turn_id)
    assert (read["turn"]["status"], read["advisory_status"]["is_streaming"]) == ("completed", True)
