"""GJC misbehaves. Each kind of fault costs one call, names its cause, and leaves no child."""

import asyncio
import json
import logging
import os
import signal
import sys
from contextlib import aclosing

import pytest

from gjc_sdk import AsyncClient, CommandError, DeadlineError, ProtocolError, SetupError
from gjc_sdk._base.time import Deadline
from gjc_sdk.transport.channel import Channel
from tests.support.checks import eventually, is_reaped, is_running, refused, told, work


def script(tmp_path, code):
    """A `gjc` that runs this Python, for faults of the launcher and not of GJC."""
    (tmp_path / "launcher.py").write_text(f"import os, subprocess, sys, time\n{code}")
    return [sys.executable, "-IS", tmp_path / "launcher.py"]


def test_a_large_reply_then_an_endless_one_then_a_normal_one(sim, session, connect, transport):
    gjc = connect(transport=transport, max_reply_bytes=6 * 2**20)
    sim.set_warnings(["x" * 5 * 2**20])
    assert len(gjc.sessions().warnings[0]) == 5 * 2**20

    sim.set_warnings([])
    sim.garble("session.list", "endless")
    with refused("reply_too_large", ProtocolError) as caught:
        gjc.sessions()

    assert "max_reply_bytes (6,291,456)" in caught.value.message
    assert gjc.select().id == session.id


@pytest.mark.parametrize("how", ["empty", "truncated", "not-json", "deep", "twice"])
def test_output_that_is_not_one_reply_is_never_success(gjc, sim, session, how):
    sim.garble("session.list", how)

    with refused("protocol_error", ProtocolError) as caught:
        gjc.sessions()

    assert "bytes" in caught.value.message or "twice" in caught.value.message
    assert gjc.select().id == session.id


@pytest.mark.parametrize(
    "reply",
    [[], {"ok": "true"}, {"ok": True}, {"ok": True, "page": {"items": None, "complete": True}}],
)
def test_a_reply_of_another_shape_makes_its_fields_unavailable(gjc, sim, session, reply):
    sim.reply("todo.list", reply)

    assert told(gjc.snapshot().todos.phases) == ("unavailable", "protocol_error")


def test_huge_numbers_are_unknown_and_still_serialise(gjc, sim, session):
    item = b'{"input":%b,"output":1e999,"cacheRead":9007199254740993,"cost":NaN,"cacheWrite":3}'
    page = b'{"ok":true,"page":{"complete":true,"items":[%b]}}' % (item % (b"9" * 5000))
    sim.reply("session.stats", page)

    snap = gjc.snapshot()

    stats = snap.stats
    for field in (stats.input, stats.output, stats.cache_read, stats.cost):
        assert told(field) == ("unknown", "wrong_type")
    assert json.loads(snap.to_json())["fields"]["stats.cache_write"]["value"] == 3


def test_a_banner_is_skipped_and_noted_up_to_a_limit(sim, session, connect, transport):
    sim.banner('Update available!\n{"level":"info"}\n')
    snap = connect(transport=transport).snapshot()

    assert snap.errors == {}
    assert "banner" in snap.warnings[0]

    sim.banner("noise\n" * 20_000)
    with refused("protocol_error"):
        connect(transport=transport).sessions()


def test_stderr_stays_out_of_messages_and_its_tail_is_scrubbed(connect, transport, tmp_path):
    code = """
print("Usage: gjc COMMAND")
print("early\\n" * 9999 + "No such command, PRIVATE. token=hunter2", file=sys.stderr)
sys.exit(2)
"""
    with refused("gjc_incompatible", SetupError) as caught:
        connect(transport=transport, gjc=script(tmp_path, code)).sessions()

    error = caught.value
    assert "launcher" in error.message
    assert "PRIVATE" not in f"{error!r} {error.to_dict()}"
    assert error.stderr_tail.endswith("PRIVATE. token=[redacted]\n")
    assert len(error.stderr_tail) < 5000


def test_a_failure_keeps_all_that_gjc_said_but_the_advice_to_restart(sim, connect):
    step = {"description": "Look.", "disruption": "none", "requiresConfirmation": False}
    error = {
        "code": "a_new_code",
        "category": "unavailable",
        "retryability": "yes",
        "outcomeCertainty": "not-applied",
        "references": [{"kind": "sessionId", "value": "s1"}] * 2,
        "nextSteps": [
            step | {"argv": ["sdk", "help"]},
            step | {"argv": ["daemon", "restart", "sdk"]},
        ],
    }
    sim.reply("session.list", {"schema": "gjc.command-error", "ok": False, "error": error})

    with refused("a_new_code", CommandError) as caught:
        connect().sessions()

    failure = caught.value
    assert (failure.category, failure.retryability) == ("unavailable", "yes")
    assert (failure.certainty, failure.references) == ("not-applied", (("sessionId", "s1"),))
    assert failure.next_steps == (("Look.", "none", False, ("sdk", "help")),)
    assert len(work(sim)) == 1, "a next step is never run, and a read never retried"


def test_a_child_that_dies_in_mid_request_is_replaced(gjc, sim, session):
    sim.crash("session.list")

    with pytest.raises(ProtocolError, match="exited -9"):
        gjc.sessions()

    assert gjc.snapshot().errors == {}


@pytest.mark.slow
def test_a_child_that_ignores_sigterm_is_killed_at_the_deadline(gjc, sim):
    gjc.sessions()
    sim.hang("session.list", ignore_term=True)

    with refused("timeout", DeadlineError):
        gjc.sessions(timeout=0.5)

    eventually(lambda: is_reaped(sim.calls("session.list")[-1].pid))
    assert list(gjc.sessions()) == []


def test_a_helper_that_holds_the_pipes_does_not_hold_the_call(gjc, sim, session):
    sim.garble("session.list", "held-pipes")

    assert gjc.select(timeout=20).id == session.id


def test_cancelling_reaps_the_child(sim, repo, transport):
    sim.hang("session.list", ignore_term=True)

    async def cancel():
        async with AsyncClient(repo, transport=transport) as gjc:
            call = asyncio.create_task(gjc.sessions())
            await asyncio.to_thread(sim.wait_for, "session.list", timeout=60)
            call.cancel()
            await asyncio.wait([call])
            assert call.cancelled()

    asyncio.run(cancel())

    assert is_reaped(sim.calls("session.list")[-1].pid)


def test_our_helpers_end_with_a_call_and_a_detached_broker_survives(sim, connect, tmp_path):
    code = f"""
if "--version" in sys.argv:
    os.execv({str(sim.program)!r}, sys.argv)
sleep = [sys.executable, "-IS", "-c", "import time; time.sleep(60)"]
helper = subprocess.Popen(sleep)
quiet = subprocess.DEVNULL
broker = subprocess.Popen(sleep, start_new_session=True, stdout=quiet, stderr=quiet)
open({str(tmp_path / "pids")!r}, "w").write(f"{{helper.pid}} {{broker.pid}}")
os.execv({str(sim.program)!r}, sys.argv)
"""
    connect(gjc=script(tmp_path, code)).sessions()

    helper, broker = map(int, (tmp_path / "pids").read_text().split())
    try:
        eventually(lambda: not is_running(helper))
        assert is_running(broker)
    finally:
        os.kill(broker, signal.SIGKILL)


def test_an_unused_resident_child_closes_itself_and_comes_back(sim, connect):
    gjc = connect(transport="resident", idle_timeout=0.05)
    gjc.sessions()

    eventually(lambda: is_reaped(sim.calls("session.list")[0].pid))
    gjc.sessions()

    assert len(sim.calls("initialize")) == 2


def test_the_log_has_verb_time_and_outcome_and_no_content(gjc, sim, session, caplog):
    session.update("session.metadata", name="PRIVATE")
    sim.fail("todo.list", "timeout")

    with caplog.at_level(logging.DEBUG, logger="gjc_sdk"):
        gjc.snapshot()

    assert sum(not line.startswith("version: ") for line in caplog.messages) == 9
    assert any(line.startswith("todo.list: timeout in ") for line in caplog.messages)
    assert any(line.startswith("session.metadata: ok in ") for line in caplog.messages)
    assert "PRIVATE" not in caplog.text


def test_a_flood_that_comes_before_the_request_is_named(tmp_path):
    argv = script(tmp_path, "print('x' * 2000, flush=True); time.sleep(60)")

    class Late(Channel):
        async def _greet(self, deadline):
            await self._ended.wait()
            await self._exchange(lambda _: b"{}\n", "hello", deadline)

    async def open_it():
        program = AsyncClient(tmp_path, gjc=argv, max_reply_bytes=1000)._program
        async with aclosing(Late(program, "gjc", argv, cwd=tmp_path, env={})) as channel:
            await channel.open(Deadline(30))

    with refused("reply_too_large", ProtocolError) as caught:
        asyncio.run(open_it())
    assert caught.value.certainty == "not-applied"
