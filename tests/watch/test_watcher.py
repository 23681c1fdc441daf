"""The running watcher, and what outlives it."""

import asyncio
import json
import os
import stat
import subprocess
import sys
from contextlib import aclosing, closing
from itertools import islice

import pytest

from gjc_sdk import AsyncClient
from gjc_sdk.watch import default_state_dir
from tests.support.checks import refused

QUICK = {"interval": 0.01}


def test_it_follows_a_session_on_each_transport(gjc, session, state):
    with closing(gjc.watch(**QUICK)) as events:
        appeared = next(events)
        session.kill()

        assert (appeared.type, appeared.context_id) == ("session_appeared", None)
        assert next(events).type == "session_ended"
    assert not state.exists()


def test_it_follows_a_session_that_was_started_in_a_terminal(old_sim, repo, connect):
    session = old_sim.add_session(repo, terminal=True)
    with closing(connect().watch(**QUICK)) as events:
        assert (first := next(events)).type == "session_appeared"
        assert (first.session_id, first.state) == (session.id, "idle")
        session.kill()
        assert next(events).type == "session_ended"


def test_async(session, repo):
    session.ask("Round?")

    async def main():
        async with (
            AsyncClient(repo, transport="resident") as gjc,
            aclosing(gjc.watch(once=True)) as events,
        ):
            return [event.type async for event in events]

    assert asyncio.run(main()) == ["session_appeared", "question_opened"]


def test_an_unhandled_event_comes_again_unchanged_and_a_handled_one_never(
    client, session, state, look
):
    session.ask("Round?")
    with closing(client.watch(state_dir=state)) as events:
        _, in_hand = islice(events, 2)

    assert in_hand.type == "question_opened"
    assert look() == [in_hand]
    assert look() == []


def test_a_session_that_hangs_delays_no_other(sim, repo, client):
    hung, well = sim.add_session(repo), sim.add_session(repo)
    sim.hang("workflow.gates.list", session=hung, times=None)
    with closing(client.watch(**QUICK)) as events:
        assert next(events).session_id == well.id
        well.ask("Round?")

        assert "question_opened" in [event.type for event in islice(events, 2)]
    assert len([c for c in sim.calls("workflow.gates.list") if c.session_id == hung.id]) <= 1


def test_a_failing_list_is_lost_sight_and_ends_no_session(sim, session, client):
    with closing(client.watch(settle=0.001, **QUICK)) as events:
        next(events)
        sim.fail("session.list", "broker_unavailable", times=None)
        lost = next(events)
        sim.clear_faults()
        regained = next(events)

    assert (lost.type, lost.session_id, lost.reason) == ("sight_lost", None, "broker_unavailable")
    assert (regained.type, regained.session_id) == ("sight_regained", None)


def test_one_look_that_cannot_list_is_an_error_and_not_silence(sim, look):
    sim.fail("session.list")
    with refused("operation_failed"):
        look()


def test_a_quiet_machine_is_no_lost_sight(sim, repo, cli, state, caplog):
    sim.stop_broker()
    looks = [cli("watch", "--once", "--settle", 0.001) for _ in range(2)]
    assert (looks, caplog.messages) == ([(0, "", "")] * 2, [])


def test_a_running_watcher_waits_calmly_for_a_first_session(sim, session, client):
    sim.fail("session.list", "broker_unavailable", times=4)
    with closing(client.watch(settle=0.001, **QUICK)) as events:
        assert next(events).type == "session_appeared"


@pytest.mark.parametrize(
    ("pid", "expected"), [(2**30, []), (os.getpid(), ["sight_lost"])], ids=["gone", "runs"]
)
def test_no_broker_after_a_pause_is_lost_sight_only_while_a_host_runs(
    sim, session, look, pid, expected
):
    session.set_row(pid=pid)
    look()
    sim.stop_broker()
    assert [event.type for _ in range(3) for event in look(settle=0.001)] == expected


def test_a_session_that_ended_before_the_broker_is_reported_as_ended(sim, session, look):
    look()
    session.kill()
    look()
    sim.stop_broker()
    assert [event.type for _ in range(3) for event in look(settle=0.001)] == ["session_ended"]


def test_a_missing_gjc_is_refused_at_once(connect):
    with refused("gjc_missing"):
        next(connect().watch())


def test_a_closed_client_ends_its_watcher(client, session):
    events = client.watch(**QUICK)
    next(events)
    client.close()
    with refused("client_closed"):
        next(events)


@pytest.mark.parametrize(
    "setting", [{"interval": 0}, {"settle": -1}, {"idle_interval": "1"}, {"context_percent": 101}]
)
def test_bad_settings_are_refused(client, setting):
    with refused("invalid_argument"):
        next(client.watch(**setting))


def test_one_watcher_for_each_name(client, session, state, look):
    with closing(client.watch(state_dir=state)) as events:
        next(events)
        with refused("file_in_use"):
            look()
        assert len(look(name="another")) == 1


@pytest.mark.parametrize(
    ("change", "code"),
    [({"version": 2}, "unsupported_version"), ({"sessions": {"s": 1}}, "invalid_document")],
)
def test_a_newer_or_damaged_memory_is_refused_untouched(session, state, look, change, code):
    look()
    (file,) = state.glob("watchers/*.json")
    file.write_text(text := json.dumps(json.loads(file.read_text()) | change))

    with refused(code) as caught:
        look()

    assert str(file) in caught.value.message
    assert file.read_text() == text


def test_state_is_private(session, state, look):
    look()
    held = [path for path in (state, *state.rglob("*")) if path.suffix != ".lock"]

    assert len(held) == 5
    assert {stat.S_IMODE(path.stat().st_mode) for path in held} == {0o600, 0o700}


def test_a_state_directory_that_cannot_be_written_is_loud_and_loses_nothing(session, state, look):
    state.mkdir()
    (state / "contexts").touch()
    with refused("storage_failed"):
        look()
    (state / "contexts").unlink()

    assert [event.type for event in look()] == ["session_appeared"]


def test_the_default_state_directory(monkeypatch, tmp_path, state):
    assert default_state_dir() == state
    monkeypatch.delenv("GJC_SDK_STATE_DIR")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", "/srv/state")
    assert str(default_state_dir()) == "/srv/state/gjc-sdk"
    monkeypatch.setenv("XDG_STATE_HOME", "relative")
    assert default_state_dir() == tmp_path / ".local/state/gjc-sdk"


@pytest.mark.slow
def test_only_those_who_watch_or_send_load_it():
    code = """
import sys, gjc_sdk.cli.watch
assert not {"gjc_sdk.watch.watcher", "gjc_sdk.webhook"} & set(sys.modules)
import gjc_sdk.watch, gjc_sdk.webhook
assert not {"httpx", "tenacity", "uvicorn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
