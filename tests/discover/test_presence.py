"""Without a broker, the processes say whether anything runs."""

import asyncio
import subprocess
import sys
import time

import pytest

from gjc_sdk.discover.presence import how_it_ended, is_gone, started_at
from gjc_sdk.errors import CommandError
from tests.support.checks import refused
from tests.support.hosts import missed_heartbeat


@pytest.fixture
def start():
    children = []

    def start(*words, **env):
        argv = [sys.executable, "-S", "-c", "print(flush=True); input()", *words]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        children.append(child := subprocess.Popen(argv, env=env, **pipes))
        child.stdout.readline()
        return child

    yield start
    for child in children:
        with child:
            child.kill()


def gone(code, *host):
    async def selection():
        raise CommandError(code, "")

    return asyncio.run(is_gone(selection(), *host)).get()


@pytest.mark.parametrize("code", ["broker_unavailable", "broker_unreachable", "no_such_session"])
def test_a_saved_host_decides_where_the_broker_cannot(start, code):
    host = start()
    started = started_at(host.pid)

    assert gone(code, host.pid, started) is False
    assert gone(code, host.pid, started - 3600) is True  # Its id has a new owner.
    host.kill()
    host.wait()
    assert gone(code, host.pid, started) is True


def test_a_host_that_was_never_seen_is_not_proved_gone():
    assert started_at(2**30) is None
    assert gone("broker_unavailable", 2**30, None) is None
    assert gone("broker_unreachable") is None
    assert gone("timeout", 2**30, 1.0) is None


def test_an_old_broker_or_its_host_is_not_a_quiet_machine(
    start, sim, connect, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("GJC_CODING_AGENT_DIR", raising=False)
    sim.stop_broker()
    gjc = connect(transport="cli")
    start("sdk", "broker-internal", "--agent-dir", "/another", HOME="/another")
    assert gjc.overview().running.require() == 0

    host = start("sdk", "session-host-internal", HOME=str(tmp_path), GJC_AGENT_DIR="/theirs")

    with refused("broker_unreachable") as caught:
        gjc.overview()
    assert f"pid {host.pid})" in caught.value.message
    assert {check.code for check in gjc.doctor().transports} == {"broker_unreachable"}
    assert connect(transport="cli", agent_dir=tmp_path).overview().running.require() == 0


def test_an_unreadable_live_is_not_called_closed(session, connect):
    session.set_row(live="true")

    with refused("unreadable_row"):
        connect(transport="cli").select(session.id, stopped=True)


def test_a_host_that_has_only_missed_its_heartbeat_is_not_left_out(sim, repo, session, connect):
    other, gjc = sim.add_session(repo), connect(transport="resident")

    with missed_heartbeat(session):
        with refused("several_candidates"):
            gjc.select()
        assert (list(gjc.snapshots().errors), gjc.overview().running.require()) == ([session.id], 2)

    assert gjc.select().id == other.id


@pytest.mark.parametrize(("beat_ago", "has_ended"), [(0, False), (3600, True)])
def test_followers_and_lists_agree_on_a_row_that_is_not_live(
    start, session, connect, beat_ago, has_ended
):
    process = start()  # As one in a terminal, it is no service of the broker's.
    beat = int((time.time() - beat_ago) * 1000)  # If long ago, the id has a new owner.
    session.set_row(live=False, pid=process.pid, lastHeartbeatAt=beat)
    listing = connect(transport="resident").sessions()
    (row,) = listing

    assert asyncio.run(is_gone(asyncio.sleep(0, row))).get() is has_ended
    assert how_it_ended(row.id, [row], listing) == ("not_live" if has_ended else None)


def test_no_snapshots_of_an_unreadable_list_is_not_no_sessions(sim, connect):
    sim.add_row({"sessionId": 7})

    with refused("listing_incomplete"):
        connect(transport="resident").snapshots()
