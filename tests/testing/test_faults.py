"""Each fault, and the log of calls."""

import json
import os
import select
import signal

import pytest

from gjc_sdk.testing import Turn

LIST = ("sdk", "session", "list", "--json")


def test_calls_have_the_same_names_on_both_transports(sim, cli, resident, session, shop):
    cli("send", session.id, "--text=Go.", "--op-ref=r")
    resident.prompt(session)
    first, second = sim.calls("turn.prompt")
    assert (first.transport, second.transport) == ("cli", "resident")
    assert first.input == second.input == {"text": "Go.", "clientRef": "r"}
    assert (second.session_id, second.cwd, second.pid) == (session.id, shop, resident.process.pid)
    sim.clear_calls()
    with pytest.raises(TimeoutError):
        sim.wait_for("turn.prompt", timeout=0)


def test_a_fault_strikes_only_where_it_is_aimed(sim, resident, session, shop):
    other = sim.add_session(shop)
    sim.fail("todo.list", session=session, skip=1, times=2)
    order = [other, session, session, other, session, session]
    answered = [resident.query(target, "todo.list")["ok"] for target in order]
    assert answered == [True, True, False, True, False, True]
    sim.fail("*", times=None)
    assert resident.request("initialize", {})["serverInfo"]["version"] == "0.18.12"
    assert not resident.query(other, "context.get")["ok"]
    sim.clear_faults()
    assert resident.query(other, "context.get")["ok"]


def test_only_the_cli_collapses_codes(sim, cli, resident, session):
    sim.fail("todo.list", "resource_gone", certainty="not-applied", times=None)
    assert resident.query(session, "todo.list")["error"]["code"] == "resource_gone"
    envelope = cli.query(session, "todo.list", status=1)
    assert envelope["error"]["code"] == "operation_failed"
    assert envelope["error"]["outcomeCertainty"] == "not-applied"
    assert envelope["diagnostics"][0]["code"] == "sdk_resource_gone"


@pytest.mark.parametrize(("when", "entries"), [("before", 0), ("after", 2)])
def test_a_crash_comes_before_or_after_the_effect(sim, cli, session, when, entries):
    sim.crash("turn.prompt", when=when)
    done = cli.run("sdk", "session", "send", session.id, "--text=Go.")
    assert (done.returncode, done.stdout) == (-signal.SIGKILL, b"")
    assert len(session.items("transcript.list")) == entries


def test_slow_and_hung_requests_block_neither_others_nor_the_exit(sim, resident, session):
    sim.hang("session.list")
    sim.delay("todo.list", 0.01)
    resident.post("tools/call", {"name": "gjc_session_list"})
    assert resident.query(session, "todo.list")["ok"]
    resident.process.stdin.close()
    assert resident.process.wait(10) == 0


def test_a_hang_can_ignore_sigterm(sim, cli):
    sim.hang("session.list", ignore_term=True)
    with cli.start("list") as process:
        sim.wait_for("session.list")
        process.terminate()
        process.kill()
    assert process.returncode == -signal.SIGKILL


@pytest.mark.parametrize("how", ["empty", "truncated", "twice", "not-json", "deep"])
def test_garbled_replies_are_not_json(sim, cli, resident, how):
    sim.garble("session.list", how, times=2)
    done = cli.run(*LIST)
    assert done.returncode == 0
    for text in (done.stdout, resident.text("list")):
        with pytest.raises((ValueError, RecursionError)):
            json.loads(text)
    assert resident.broker("session.list")["ok"]


def test_endless_output_ends_when_the_reader_leaves(sim, cli):
    sim.garble("session.list", "endless")
    with cli.start("list") as process:
        assert len(process.stdout.read(1 << 20)) == 1 << 20


def test_held_pipes_stay_open_after_the_exit(gjc_simulator, cli_of):
    assert os.environ["GJC_BIN"] == str(gjc_simulator.program)
    gjc_simulator.garble("session.list", "held-pipes")
    with cli_of(gjc_simulator).start("list") as process:
        assert json.loads(process.stdout.readline())["ok"]
        assert process.wait(10) == 0
        assert select.select([process.stdout], [], [], 0)[0] == []


def test_replies_and_banners(sim, cli, resident):
    sim.reply("session.list", {"token": "é"})
    sim.reply("session.list", b"\xff")
    assert resident.broker("session.list") == {"token": "é"}
    sim.banner("Welcome!")
    assert cli.run(*LIST).stdout == b"Welcome!\n\xff\n"


def test_hosts_restart_and_die_on_cue(sim, resident, session):
    sim.restart_host("session.list", session=session)
    assert resident.broker("session.list")["result"]["sessions"][0]["endpointGeneration"] == 2
    sim.script(Turn(seconds=0.01))
    sim.kill_host("turn.prompt", when="after")
    assert resident.prompt(session)["ok"]
    assert not resident.query(session, "todo.list")["ok"]
