"""The simulator says what real GJC was recorded saying."""

import json
from importlib.resources import files

import pytest

from gjc_sdk.testing import Turn

RECORDINGS = files("gjc_sdk.testing") / "recordings"
SCENARIOS = [
    "fresh",
    "streaming",
    "pending-gate",
    "after-turn",
    "goal-continuing",
    "goal-complete",
    "after-model-error",
]


def recorded(name):
    folder = "gjc-0.16" if name.startswith("0.") else "gjc-0.12"
    return json.loads((RECORDINGS / folder / f"{name}.json").read_bytes())


def printed(name):
    return json.loads(recorded(f"0.16.3-{name}")["stdout"])


def shape(value):
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items()}
    if isinstance(value, list):
        return [shape(item) for item in value]
    return type(value)


def flag(argv, name, default=None):
    return argv[argv.index(name) + 1] if name in argv else default


def stable(reply):
    """A reply without what differs from call to call."""
    page = {"page": reply["page"] | {"revision": None}} if "page" in reply else {}
    return reply | {"id": None} | page


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_recorded_query_gives_the_recorded_reply(old, serve, shop, scenario):
    resident, session = serve(old), old.add_session(shop, scenario)
    compared = 0
    for file in (RECORDINGS / "gjc-0.12" / scenario).iterdir():
        call = json.loads(file.read_bytes())
        argv = call["argv"]
        if "--query" not in argv or "-after-" in file.name:
            continue
        text = json.dumps(call["stdout"]).replace(argv[4], session.id)
        expected = json.loads(text.replace("/home/dev/shop", str(shop)))
        given = json.loads(flag(argv, "--json-input", "{}"))
        reply = resident.query(session, flag(argv, "--query"), **given)
        assert (stable(reply), shape(reply)) == (stable(expected), shape(expected)), file.name
        compared += 1
    assert compared


def test_resident_conversation(old, serve, shop):
    old.add_session(shop).kill()
    old.add_session(shop, id="74d8ea86-60d8-47f0-94e9-dbcd2f3394b5").update(
        "session.stats", cost=0.1
    )
    resident = serve(old)
    for file in (RECORDINGS / "gjc-0.12" / "resident").iterdir():
        call = json.loads(file.read_bytes())
        expected = call["stdout"]["result"]
        result = resident.request(call["request"]["method"], call["request"]["params"])
        if "content" not in expected or expected["isError"]:
            assert result == expected, file.name
        elif "gjc_session_list" not in file.name:
            ours, theirs = (json.loads(r["content"][0]["text"]) for r in (result, expected))
            assert shape(ours) == shape(theirs), file.name


def test_0_12_has_no_session_verb(old, cli_of):
    done, call = cli_of(old).run("sdk", "session", "list"), recorded("errors/sdk-session-verb")
    assert done.returncode == call["exit"]
    assert (done.stdout.decode(), done.stderr.decode()) == (call["stdout"], call["stderr"])


def test_0_12_controls_and_lifecycle(old, serve, shop):
    resident = serve(old)
    created = resident.broker("session.create", "k", cwd=str(shop))
    real = recorded("lifecycle/session.create")["stdout"]
    del real["result"]["endpoint"]  # The command line prints it, and the resident adapter does not.
    assert shape(created) == shape(real)
    (session,) = old.sessions()
    old.script(Turn(question="Round how?", options=["Half up", "Banker's rounding"]))
    assert shape(resident.prompt(session)) == shape(recorded("control/turn.prompt")["stdout"])
    assert resident.prompt(session, "2") == recorded("streaming/turn.prompt-while-busy")["stdout"]

    aborted = resident.control(session, "turn.abort", {})
    assert stable(aborted) == stable(recorded("goal-continuing/turn.abort")["stdout"])
    running = recorded("streaming/turn.prompt_status")["stdout"]["result"]
    assert shape(resident.status(session)) == shape(running)

    (gate,) = session.items("workflow.gates.list")
    (real,) = recorded("pending-gate/workflow.gates.list")["stdout"]["page"]["items"]
    assert gate["schema"] == real["schema"]
    assert shape(gate | {"options": []}) == shape(real | {"options": []})
    answer = {"id": gate["gate_id"], "response": {"selected": ["Half up"]}}
    answered = resident.control(session, "workflow.gate_answer", answer)
    assert shape(answered) == shape(recorded("pending-gate/workflow.gate_answer")["stdout"])
    assert session.items("workflow.gates.list") == []
    ended = recorded("goal-continuing/turn.prompt_status")["stdout"]["result"]
    assert shape(resident.status(session)) == shape(ended)

    closed = resident.broker("session.close", "k", sessionId=session.id)
    assert shape(closed) == shape(recorded("lifecycle/session.close")["stdout"])
    assert shape(resident.broker("session.list")) == shape(recorded("list/after-close")["stdout"])


def test_0_12_answers_only_from_a_live_sessions_own_directory(old, serve, shop):
    session = old.add_session(shop)
    assert serve(old, shop.parent).query(session, "todo.list")["error"]["code"] == "not_found"
    session.kill()
    assert serve(old).query(session, "todo.list") == recorded("errors/dead-session")["stdout"]


def test_0_12_paging(old, serve, shop):
    resident, session = serve(old), old.add_session(shop)
    entry = session.say("".join(f"Line {n:05} of a long answer.\n" for n in range(11_000)))
    first = resident.query(session, "transcript.list")
    stubbed = recorded("paging/one-connection-page2")["stdout"]
    assert shape(first["page"]["items"]) == shape(stubbed["page"]["items"])
    chunk = resident.query(session, "transcript.body", entryId=entry)
    assert shape(chunk) == shape(recorded("paging/transcript.body-chunk1")["stdout"])
    again = resident.query(session, "transcript.body", chunk["page"]["continuationCursor"])
    assert again == recorded("paging/transcript.body-chunk2-next-process")["stdout"]

    where = first["page"]["items"][0]["continuations"][-1]
    del where["query"]
    rest = resident.query(session, "resource.body", **where, byteOffset=262144)
    real = recorded("paging/resource.body-by-offset")["stdout"]
    assert shape(rest) == shape(real)
    assert rest["page"]["items"][0]["body"].startswith(real["page"]["items"][0]["body"])


def test_current_rows(sim, cli_of, tmp_path):
    cli = cli_of(sim, tmp_path)
    assert cli.run("--version").stdout == b"gjc/0.18.12\n"
    assert shape(cli("list", "--scope", "cwd")) == shape(printed("list-empty"))
    session = sim.add_session(tmp_path, "streaming")
    assert shape(cli("list", "--scope", "cwd")) == shape(printed("list-live"))
    session.kill()
    inspected = cli("inspect", session.id)
    assert shape(inspected) == shape(printed("inspect-live"))
    row = inspected["result"]["session"]
    assert (row["live"], row["activity"]["state"]) == (False, "active")


def test_current_prompts(sim, cli, session):
    sim.script(Turn(), Turn(), Turn(error="No quota.", http_status=429))
    send = ["send", session.id, "--text", "Hello"]
    assert shape(cli(*send)) == shape(printed("send-accepted"))
    assert shape(cli(*send, "--wait")) == shape(printed("send-wait-ok"))
    assert cli(*send, "--op-ref", "r", "--wait")["result"]["status"] == "failed"
    status = cli("status", session.id, "r")
    outcome = status["result"]["status"]["outcome"]
    newer = [outcome.pop(key) for key in ("phase", "category", "providerDiagnostic")]
    assert newer[-1] == {"category": "unknown", "httpStatus": 429, "evidence": "structured_status"}
    assert shape(status) == shape(printed("status-failed"))
    assert shape(cli.query(session, "session.checkpoint")) == shape(printed("query-checkpoint"))


def test_current_steering(sim, resident, shop):
    session = sim.add_session(shop, "streaming")
    steer = recorded("0.16.3-frame-turn-steer")
    reply = resident.control(session, "turn.steer", steer["request"]["input"])
    assert shape(reply) == shape(steer["response"])
    queue = resident.query(session, "queue.messages.list")
    assert stable(queue) == stable(recorded("0.16.3-frame-queue-list")["response"])


def test_current_error_envelope(cli):
    real = recorded("0.18.1-inspect-endpoint-stale.abridged")
    envelope = cli("inspect", "old-session", status=1)
    envelope["error"]["nextSteps"] = []
    assert {key: envelope[key] for key in real} == real
