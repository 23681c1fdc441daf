"""A model drives a simulated 0.12 through the turns that the real one was recorded in."""

import itertools

import pytest

from gjc_sdk.testing import Refuse, Say, ScriptedModel, UseTool
from gjc_sdk.testing._program.recordings import recording

# What GJC only passes on from a tool or a provider, and what it measures of a model's call.
UNCOMPARED = {"arguments", "args", "details", "partialArgs", "transportFailure", "duration", "ttft"}
ENDLESS = Say("word " * 3000, seconds=3000)


def recorded(name, direction="out"):
    frames = recording(f"stream/{name}")["frames"]
    return [frame[direction] for frame in frames if direction in frame]


def event_of(frame):
    return frame.get("payload", {}).get("event", {})


def tool_calls(name):
    starts = [event_of(frame) for frame in recorded(name)]
    return [
        UseTool(e["toolName"], e["args"]) for e in starts if e.get("type") == "tool_execution_start"
    ]


def shape(value):
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items() if key not in UNCOMPARED}
    if isinstance(value, list):
        return [shape(item) for item in value]
    return "number" if type(value) in (int, float) else type(value).__name__


def outline(frames):
    """The pushed frames in order, each with its keys and types. A run of pieces counts once."""

    def name(frame):
        event = event_of(frame)
        step = event.get("assistantMessageEvent", event).get("type", frame["type"])
        return step, frame.get("state"), event.get("message", {}).get("role"), event.get("toolName")

    # A tool's output is pushed as often as somebody happens to look at it.
    pushed = [f for f in frames if "id" not in f and f.get("kind") != "tool_execution_update"]
    # GJC pushes this before or after `agent_start`, as it happens.
    pushed.sort(key=lambda frame: frame.get("state") != "busy")
    return [(key, shape(next(same))) for key, same in itertools.groupby(pushed, name)]


@pytest.fixture
def model(tmp_path, monkeypatch):
    with ScriptedModel() as model:
        model.configure_gjc(tmp_path / "agent")
        monkeypatch.setenv("GJC_CODING_AGENT_DIR", str(tmp_path / "agent"))
        yield model


@pytest.fixture
def stream(model, old, serve, shop, attach):
    assert serve(old).broker("session.create", "key", cwd=str(shop))["ok"]
    (session,) = old.sessions()
    yield attach(old, session)
    session.close()


def assert_as_recorded(frames, name):
    ours, real = outline(frames), outline(recorded(name)[1:])
    assert [key for key, _ in ours] == [key for key, _ in real]
    for one, other in zip(ours, real, strict=True):
        assert one == other


def test_tools_and_the_reminders_of_open_todos(model, stream, shop):
    steps = [*tool_calls("owner-tools"), Say("Done.")]
    model.script = lambda r: steps[len(r.results)] if r.prompt == "Go." else Say("No more.")
    stream.control("turn.prompt", text="Go.")
    frames = stream.until("agent_end")
    assert_as_recorded(frames, "owner-tools")
    assert frames[-1]["finalText"] == "No more."
    assert (shop / "test_cart.py").read_text() == "def test_total(): pass\n"


@pytest.mark.slow
def test_a_question(model, stream):
    model.script = [*tool_calls("owner-question"), lambda request: Say(request.results[0])]
    stream.control("turn.prompt", text="Go.")
    while not (gates := stream.query("workflow.gates.list")["page"]["items"]):
        pass
    for choice, code in ("Half up", None), ("Half up", None), ("No", "idempotency_conflict"):
        answer = {"id": gates[0]["gate_id"], "response": {"selected": [choice]}}
        assert stream.control("workflow.gate_answer", **answer).get("error", {}).get("code") == code
    frames = stream.until("agent_end")
    assert_as_recorded(frames, "owner-question")
    assert frames[-1]["finalText"] == "User selected: Half up"


@pytest.mark.slow
def test_an_abort_in_mid_reply(model, stream):
    model.script = [ENDLESS]
    stream.control("turn.prompt", text="Go.")
    while "message_update" not in [frame.get("kind") for frame in stream.pushed]:
        stream.pushed.append(stream.read())
    stream.control("turn.abort")
    assert_as_recorded(stream.until("agent_end"), "owner-abort")


def test_a_spent_quota(model, stream):
    model.script = [Refuse(429)]
    stream.control("turn.prompt", text="Go.")
    assert_as_recorded(stream.until("agent_failed"), "owner-quota")


def test_the_recorded_controls(model, stream):
    sleep = UseTool("bash", {"command": "sleep 60"})
    model.script = lambda request: sleep if request.prompt == "tool" else Say("Hello.")
    replies = {frame["id"]: frame for frame in recorded("controls") if "id" in frame}
    # The list of models was cut short in the recording, and the last request ends the relay.
    for request in recorded("controls", "in")[1:-1]:
        real, given = replies[request["id"]], request["input"]
        given |= {"id": "scripted/other"} if given.get("id") == "lab/mock" else {}
        keys = {key: request[key] for key in request.keys() - {"id", "type"}}
        reply = stream.request(request["type"], **keys)
        assert (shape(reply), reply.get("error")) == (shape(real), real.get("error")), request
        if given.get("text") == "hello":
            stream.until("agent_end")
        while given.get("text") == "tool" and "tool_execution_start" not in str(stream.pushed):
            stream.pushed.append(stream.read())
    assert model.requests[0].body["reasoning_effort"] == "low"
    assert model.requests[0].body["messages"][-1]["content"][1]["type"] == "image_url"
