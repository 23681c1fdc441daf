import json
import signal

import pytest

from gjc_sdk.webhook import write_settings
from tests.support.checks import eventually
from tests.webhook.receiver import SECRET, kept, running

WATCH = ("watch", "--transport", "resident")
ONCE = (*WATCH, "--once")


@pytest.fixture
def configure(state, receiver):
    return lambda **changes: write_settings(state / "webhook.json", receiver.settings(**changes))


def test_people_get_a_line_an_event_and_the_command(cli, session):
    gate = session.ask("Round?")

    appeared, opened, command = cli(*ONCE).out.splitlines()

    assert f"{session.id}  session_appeared" in appeared
    assert "The agent is waiting for an answer." in opened
    assert command.startswith(f"  gjc-sdk answer {session.id} {gate} --repo ")
    assert cli(*ONCE) == (0, "", "")


def test_a_read_that_fails_is_said_on_stderr(cli, sim, session):
    sim.fail("workflow.gates.list", "timeout")

    assert f"Warning: Cannot read session {session.id} (timeout)." in cli(*ONCE).err


def test_a_look_by_a_person_takes_no_event_from_the_service(cli, session, receiver, configure):
    session.ask("Round?")
    configure(events=["Question_Opened"])
    cli(*ONCE)
    assert receiver.requests == []

    ran = cli(*ONCE, "--forward", "--json")

    _, opened = map(json.loads, ran.out.splitlines())
    assert ran.code == 0
    assert [request.json for request in receiver.requests] == [opened]
    assert (opened["schema"], receiver.ids) == ("gjc-sdk.event", [opened["event_id"]])


@pytest.mark.parametrize(
    ("events", "advice"),
    [
        (["work_finished", "question_opend"], "Did you mean question_opened?"),
        (["question_opened", "death"], "Its events are "),
    ],
)
def test_a_filter_that_would_drop_events_is_refused(
    cli, session, receiver, configure, events, advice
):
    session.ask("Round?")
    configure(events=events)

    ran = cli(*ONCE, "--forward", "--json")

    assert (ran.code, ran.json["code"]) == (2, "invalid_settings")
    assert advice in ran.json["message"]
    configure(events=["question_opened"])
    assert (cli(*ONCE, "--forward").code, len(receiver.requests)) == (0, 1)


@pytest.mark.slow
@pytest.mark.parametrize("answers", [[401, 401], [202, 404], [(200, {"status": "ignored"})]])
def test_an_event_that_did_not_arrive_exits_1(cli, session, receiver, configure, state, answers):
    session.ask("Round?")
    configure()
    receiver.script = list(answers)

    ran = cli(*ONCE, "--forward", "--json")

    error = json.loads(ran.out.splitlines()[-1])
    assert (ran.code, error["code"]) == (1, "not_delivered")
    assert error["message"].startswith(f"{len(kept(state))} of the events")
    assert cli(*ONCE, "--forward").code == 1  # It has still not arrived.
    assert (cli("outbox", "discard", "--all").code, cli(*ONCE, "--forward").code) == (0, 0)


@pytest.mark.parametrize("variable", [None, "URL", "SECRET"])
def test_forwarding_needs_both_settings(cli, sim, receiver, monkeypatch, variable):
    if variable:
        monkeypatch.setenv(f"GJC_SDK_WEBHOOK_{variable}", receiver.url)

    ran = cli(*ONCE, "--forward", "--json")

    assert (ran.code, ran.json["code"], sim.calls()) == (2, "delivery_off", [])


@pytest.mark.slow
def test_an_outage_exits_4_and_the_next_run_delivers(cli, session, receiver, configure, state):
    configure(rate_limit=0)
    receiver.usual = 503
    assert cli(*ONCE, "--forward", "--timeout", 1).code == 4
    ((id, *_),) = kept(state)

    receiver.usual = 202
    assert cli(*ONCE, "--forward").code == 0
    assert (set(receiver.ids), kept(state)) == ({id}, [])


def test_a_full_outbox_is_loud_and_forgets_no_question(cli, session, receiver, configure):
    session.ask("Round?")
    configure(max_events=1)
    receiver.script = [401]

    full = cli(*ONCE, "--forward")

    assert full.code == 1
    assert "Error (outbox_full)" in full.err
    assert "is kept as refused (HTTP 401)" in full.err
    assert cli("outbox", "resend", "--all").code == 0
    assert cli(*ONCE, "--forward").code == 0
    assert [request.json["type"] for request in receiver.requests] == [
        "session_appeared",
        "session_appeared",
        "question_opened",
    ]


@pytest.mark.slow
def test_a_service_survives_a_kill_and_stops_cleanly(session, repo, receiver, configure):
    configure(events=["question_opened"], rate_limit=0)
    receiver.usual = 503
    session.ask("Round?")
    command = (*WATCH, "--forward", "--interval", 0.05)
    with running(*command, cwd=repo):
        eventually(lambda: receiver.requests)

    receiver.usual = 202
    with running(*command, cwd=repo) as service:
        session.kill()
        eventually(lambda: "session_ended" in service.stdout.readline())
        service.send_signal(signal.SIGTERM)
        _, err = service.communicate()

    assert service.returncode == 0
    assert len({request.body for request in receiver.requests}) == 1
    assert not any(word in err for word in (SECRET, receiver.url, "Traceback"))
