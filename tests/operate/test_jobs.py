"""Work that outlives a turn is waited for or named, and a cost says when it lacks a part."""

import asyncio
import math
import time

import pytest

from gjc_sdk import AllowList, Answer, AsyncClient
from gjc_sdk.testing import Turn
from tests.support.checks import eventually
from tests.support.versions import NEWEST, on

JOBS = "runtime.jobs.list"
OWN = AllowList("session.create,turn.prompt,session.close")


def job(kind, age=0, *, ended=None, status="completed", **keys):
    made = {"id": "j", "type": kind, "status": "running", "label": "npm run dev", **keys}
    made["startTime"] = (time.time() - age) * 1000
    if ended is None:
        return made
    return made | {"status": status, "endTime": (time.time() - ended) * 1000}


def list_jobs(session, running=(), recent=(), queued=0):
    jobs = {"running": list(running), "recent": list(recent), "delivery": {"queued": queued}}
    session.set(JOBS, [jobs])


@on((NEWEST, "resident"))
def test_each_kind_of_job_has_its_rule(gjc, session):
    def seen(**jobs):
        list_jobs(session, **jobs)
        snap = gjc.snapshot(session.id)
        return snap.state.require(), snap.stats.cost.partial

    assert seen(running=[job("task", 9000)]) == ("working", True)
    assert seen(running=[job("unheard-of", 9000)]) == ("working", False)
    assert seen(running=[job("bash", 3000)]) == ("working", False)  # It may be a long build.
    assert seen(running=[job("bash", 4000)]) == ("idle", False)
    assert seen(running=[job("bash", metadata={"monitor": True})]) == ("idle", False)
    assert seen(queued=1) == ("working", False)
    assert seen(recent=[job("task", 9, ended=-1.5)]) == ("working", True)  # It is about to wake.
    assert seen(recent=[job("task", 9, ended=0, status="cancelled")]) == ("idle", True)
    assert seen(recent=[job("task", 90, ended=60)]) == ("idle", True)


@pytest.mark.slow
@on((NEWEST, "resident"))
def test_rest_is_not_known_while_the_jobs_cannot_be_read(gjc, session):
    session.set(JOBS, ["nonsense"])

    result = gjc.run("Work.", session=session.id, timeout=1.5)

    assert gjc.snapshot(session.id).state.label == "unknown"
    assert not result.ok
    assert "jobs could not be read" in result.message
    assert result.outcome.at_rest.label == "unknown"


@pytest.mark.slow
@on((NEWEST, "resident"))
@pytest.mark.parametrize(("reply", "text"), [("Started.", "Started.\n\nPorted."), ("", "Ported.")])
def test_a_task_waits_for_its_subagent_and_has_the_woken_agents_words(gjc, sim, reply, text):
    sim.script(Turn(reply, subagent=0.5, woken="Ported."))

    result = gjc.run("Port the rules.")

    assert (result.status, result.text, result.closed) == ("succeeded", text, True)
    assert result.cost.get() is None
    assert result.cost.partial


@pytest.mark.slow
@on((NEWEST, "resident"))
def test_every_way_to_follow_a_turn_goes_on_past_its_subagent(gjc, sim, session):
    turn = Turn("Started.", subagent=0.3, woken="Ported.")
    sim.script(turn, turn, Turn(seconds=math.inf))

    waited = gjc.send_and_wait(session.id, "Port the rules.")
    streamed = list(gjc.stream(session.id, "Port the rates."))[-1].outcome
    gjc.send(session.id, "Something else.")

    for outcome in (waited, streamed, gjc.status(waited.handle)):
        assert (outcome.status, outcome.text) == ("succeeded", "Started.\n\nPorted.")


@pytest.mark.slow
@on((NEWEST, "resident"))
def test_an_agent_that_its_monitor_can_wake_has_not_stopped(gjc, sim, session):
    sim.script(Turn(seconds=math.inf))
    list_jobs(session, running=[job("bash", -60, metadata={"monitor": True})])

    result = gjc.run("Work.", session=session.id, timeout=3)

    assert (result.status, result.stopped.require()) == ("timed_out", False)
    assert "can be woken by the command `npm run dev`" in result.message


@pytest.mark.slow
@on((NEWEST, "resident"))
def test_what_ended_with_a_tasks_session_is_not_said_to_run(gjc, sim):
    sim.script(Turn(question="Sure?"))

    def serve(gate):
        list_jobs(*sim.sessions(), running=[job("bash", metadata={"monitor": True})])
        return Answer.choose("Yes")

    result = gjc.run("Work.", on_question=serve)

    assert (result.ok, result.message) == (
        True,
        "Closing its session ended the command `npm run dev`.",
    )


@pytest.mark.slow
@on((NEWEST, "resident"))
def test_a_subagent_that_ended_with_its_session_is_named(gjc, sim, repo, tmp_path):
    sim.script(Turn(subagent=math.inf), Turn("Redone."))
    path = tmp_path / "task.json"

    async def interrupt():
        async with AsyncClient(repo, gjc=sim.program, approver=OWN) as client:
            work = asyncio.ensure_future(client.run("Work.", save_to=path))
            await asyncio.to_thread(
                eventually, lambda: path.exists() and "the subagent" in path.read_text()
            )
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)

    asyncio.run(interrupt())
    result = gjc.run("Work.", save_to=path)

    assert result.ok
    assert "cut off the subagent" in result.message
    assert "will never report" in sim.calls("turn.prompt")[-1].input["text"]


@pytest.mark.slow
@on((NEWEST, "resident"))
def test_a_subagent_that_gjc_has_forgotten_still_makes_costs_lower_bounds(gjc, sim, session, cli):
    sim.script(Turn(subagent=math.inf, cost=0.5))
    outcome = gjc.status(gjc.send(session.id, "Port the rules."))
    assert (outcome.status, outcome.ended) == ("running", True)
    assert "waits for the subagent" in outcome.message
    assert "waits for the subagent" in cli("ps").out
    list_jobs(session)

    assert gjc.overview().total_cost.partial
    assert "0.50+" in cli("ps").out
    assert "at least 0.5000" in cli("snapshot", session.id, "--activity").out


@pytest.mark.slow
def test_a_plain_snapshot_knows_of_a_subagent_that_gjc_has_saved(connect, session, tmp_path):
    gjc = connect(agent_dir=tmp_path)
    assert not gjc.snapshot(session.id).stats.cost.partial
    saved = tmp_path / f"sessions/v2-scope/2026-01-01T00-00-00-000Z_{session.id}"
    saved.mkdir(parents=True)
    (saved / "0-Work.jsonl").touch()

    assert gjc.snapshot(session.id).stats.cost.partial


@on((NEWEST, "resident"))
def test_a_server_does_not_hold_a_task_and_is_named(gjc, session):
    list_jobs(session, running=[job("bash", 4000)])

    result = gjc.run("Work.", session=session.id)

    assert result.ok
    assert "left running, until its session closes: the command `npm run dev`" in result.message


@on((NEWEST, "resident"))
@pytest.mark.parametrize("seconds", [math.inf, 0])
def test_an_abort_stops_subagents_or_says_that_it_did_not(gjc, sim, session, seconds):
    sim.script(Turn(subagent=math.inf, seconds=seconds))
    gjc.send(session.id, "Port the rules.")

    receipt = gjc.abort(session.id)

    works_on = seconds == 0  # With no turn to stop, GJC stops nothing.
    assert bool(gjc.jobs(session.id).require()) is works_on
    assert (receipt.ok, receipt.still_running) == (not works_on, works_on)
    assert ("did not stop the subagent" in receipt.message) is works_on


@on((NEWEST, "resident"))
def test_tokens_at_no_cost_have_an_unknown_cost(gjc, sim, session):
    sim.script(Turn(cost=0.0))

    result = gjc.run("Work.", session=session.id)

    for cost in (result.cost, gjc.snapshot(session.id).stats.cost):
        assert (cost.label, cost.reason) == ("unknown", "unpriced")
