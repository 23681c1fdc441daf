"""`gjc sdk serve --stdio`, against what the real relay was recorded to do."""

import json
import math

import pytest

from gjc_sdk.testing import Turn
from gjc_sdk.testing._program.recordings import recording


def recorded(name):
    return [frame["out"] for frame in recording(f"stream/{name}")["frames"] if "out" in frame]


def first(frames, kind):
    return next(frame for frame in frames if frame["type"] == kind)


def serve_once(cli, session, stdin=b""):
    return cli.run("sdk", "serve", "--stdio", "--session", session.id, stdin=stdin)


def test_cursors_work_and_none_is_left_open(old, shop, attach):
    session = old.add_session(shop)
    said = [session.say("x" * 100_000) for _ in range(3)]
    stream = attach(old, session)
    pages = [stream.query("transcript.list")["page"]]
    while not pages[-1]["complete"]:
        assert session.open_cursors == 1
        pages.append(stream.query("transcript.list", pages[-1]["continuationCursor"])["page"])
    assert [item["id"] for page in pages for item in page["items"]] == said
    assert session.open_cursors == 0
    calls = [(call.name, call.transport) for call in old.calls()]
    assert calls == [("attach", "stream"), *[("transcript.list", "stream")] * 3]


def test_a_failed_turn_is_pushed_to_its_sender_as_recorded(old, shop, attach):
    old.script(Turn(error="Quota exceeded.", http_status=429))
    stream = attach(old, old.add_session(shop))
    stream.control("turn.prompt", text="Go.")
    frames, real = stream.until("agent_failed"), recorded("owner-quota")
    assert stream.hello.keys() == real[0].keys()
    for kind in ("agent_start", "activity", "event", "agent_failed"):
        assert first(frames, kind).keys() == first(real, kind).keys()
    assert frames[-1]["outcome"] == first(real, "agent_failed")["outcome"]
    message = frames[-3]["payload"]["event"]["message"]
    assert (message["stopReason"], message["errorStatus"]) == ("error", 429)
    assert message["errorMessage"] == "429 Quota exceeded."


def test_a_question_is_pushed_as_the_start_of_a_tool(sim, session, attach):
    sim.script(Turn("Noted.", question="Sure?"))
    stream = attach(sim, session)
    stream.control("turn.prompt", text="Go.")
    gate = stream.query("workflow.gates.list")["page"]["items"][0]
    assert stream.pushed[-1]["payload"]["event"]["toolName"] == "ask"
    assert stream.pushed[-1]["kind"] == "tool_execution_start"
    stream.control("workflow.gate_answer", id=gate["gate_id"], response={"selected": ["Yes"]})
    frames = stream.until("agent_end")
    assert "tool_execution_end" in [frame.get("kind") for frame in frames]
    assert frames[-1]["finalText"] == "Noted."


def test_an_observer_gets_activity_and_learns_the_rest_by_replay(old, shop, attach, serve):
    session = old.add_session(shop)
    stream = attach(old, session)
    serve(old).prompt(session)
    assert [stream.read()["state"] for _ in range(2)] == ["busy", "idle"]
    replay = stream.request("event_replay", sinceSeq=0)
    real = recorded("observer")[-1]
    assert replay.keys() == real.keys()
    assert [(e.get("kind"), e["seq"], e.keys()) for e in replay["events"]] == [
        (e.get("kind"), e["seq"], e.keys()) for e in real["events"][:6]
    ]
    assert stream.request("event_replay", sinceSeq=5)["events"] == replay["events"][5:]
    assert stream.pushed == []


def test_only_a_turns_sender_stops_it(old, shop, attach):
    session = old.add_session(shop)
    old.script(Turn(seconds=math.inf))
    owner, other = attach(old, session), attach(old, session)
    owner.control("turn.prompt", text="Go.")
    assert other.control("turn.abort")["result"] == {"aborted": True, "disposition": "idle"}
    assert session.items("context.get")[0]["isStreaming"] is True
    assert owner.control("turn.abort")["result"] == {"aborted": True, "disposition": "cancelled"}
    ended = owner.until("agent_end")[-1]
    assert ended["outcome"] == first(recorded("owner-abort"), "agent_end")["outcome"]


def test_an_operator_cannot_abort_here(sim, session, attach):
    refusal = attach(sim, session).control("turn.abort", mode="terminal", operator=True)
    assert (refusal["type"], refusal["error"]["code"]) == (
        "control_response",
        "operation_prohibited",
    )


def test_closing_the_session_ends_the_relay(sim, session, attach):
    stream = attach(sim, session)
    session.close()
    assert stream.read() == {"type": "session_closed", "sessionId": session.id}
    assert stream.process.wait(10) == 0


def test_an_oversized_request_ends_the_relay_unsent(sim, session, cli):
    request = {
        "type": "control_request",
        "operation": "turn.prompt",
        "input": {"text": "x" * 2**18},
    }
    done = serve_once(cli, session, json.dumps(request).encode() + b"\n")
    assert done.returncode == 1
    assert json.loads(done.stderr.splitlines()[0])["code"] == "frame_oversize"
    assert session.items("transcript.list") == []


def test_0_12_attaches_only_from_the_sessions_directory(old, shop, cli_of):
    session = old.add_session(shop)
    assert serve_once(cli_of(old), session).returncode == 0
    elsewhere = serve_once(cli_of(old, shop.parent), session)
    assert (elsewhere.returncode, elsewhere.stdout) == (1, b"")
    assert b"not_found" in elsewhere.stderr


@pytest.mark.parametrize("flags", [["--session=s"], ["--session", "s", "--agent-dir", "d"]])
def test_other_flags_are_refused(cli, flags):
    assert cli.run("sdk", "serve", "--stdio", *flags).returncode == 2


def test_faults_keep_the_requests_id(sim, session, attach):
    sim.fail("*", "internal")
    sim.reply("todo.list", {"id": "other", "ok": True, "page": 7})
    stream = attach(sim, session)
    assert stream.query("context.get")["error"]["code"] == "internal"
    assert stream.query("todo.list")["page"] == 7
