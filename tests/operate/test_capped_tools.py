"""A cap holds only over what GJC counts, so a capped task gets no subagent and needs prices."""

import math
import time

import pytest

from gjc_sdk import AllowList
from gjc_sdk.tasks import TaskQueue, TaskSpec
from gjc_sdk.testing import Turn
from tests.support.checks import refused
from tests.support.versions import RESIDENT, on

pytestmark = on(RESIDENT)

OWN = AllowList("session.create,turn.prompt,session.close")
SUBAGENT = {"id": "0-Work", "type": "task", "status": "running"}


def tools_set(sim):
    return [call.input["names"] for call in sim.calls("tools.active.set")]


def list_subagent(session):
    running = [SUBAGENT | {"startTime": time.time() * 1000}]
    session.set(
        "runtime.jobs.list", [{"running": running, "recent": [], "delivery": {"queued": 0}}]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "is_barred"),
    [
        ({"max_cost": 9}, True),
        ({"subagents": False}, True),
        ({"max_cost": 9, "subagents": True}, False),
    ],
)
def test_a_capped_task_has_subagents_only_if_asked(sim, connect, transport, options, is_barred):
    sim.script(Turn(subagent=0.1))

    result = connect(transport=transport, approver=OWN).run("Work.", **options)

    assert result.ok
    assert result.cost.partial is not is_barred
    assert ("task" in result.withheld_tools) is is_barred
    assert [("task" in names, "ask" in names) for names in tools_set(sim)] == [
        (False, True)
    ] * is_barred


def test_a_borrowed_session_needs_consent_and_gets_its_tools_back(gjc, sim, session, connect):
    with refused("not_approved"):
        connect(approver=AllowList("turn.prompt,turn.abort")).run(
            "Go", session=session.id, max_cost=9
        )

    assert gjc.run("Go", session=session.id, max_cost=9).ok
    for tool in ("task", "monitor", "cron"):  # The last two would wake it once its cap is gone.
        assert [tool in names for names in tools_set(sim)] == [False, True]


def test_a_session_that_cannot_be_limited_gets_no_prompt(gjc, sim, session):
    sim.fail("tools.active.set", "operation_prohibited")
    with refused("subagents_not_barred"):
        gjc.run("Go", max_cost=9)
    list_subagent(session)
    with refused("subagents_not_barred"):
        gjc.run("Go", session=session.id, max_cost=9)

    assert sim.calls("turn.prompt") == []


def test_a_subagent_that_appears_anyway_stops_the_task(gjc, sim):
    sim.script(Turn(run=["true"], seconds=math.inf))

    def on_update(update):
        if update.kind == "tool_finished":
            list_subagent(sim.sessions()[0])

    result = gjc.run("Go", max_cost=9, on_update=on_update, timeout=30)

    assert (result.status, result.reason, result.closed) == (
        "over_budget",
        "subagent_started",
        True,
    )
    assert result.cost.partial


@pytest.mark.slow
def test_a_cap_on_a_model_without_prices_stops_the_task_and_refuses_the_next(gjc, sim, session):
    sim.script(Turn(cost=0.0, seconds=math.inf))

    result = gjc.run("Go", session=session.id, max_cost=9, timeout=30)

    assert (result.status, result.reason) == ("over_budget", "unpriced")
    assert (result.cost.label, result.stopped.require()) == ("unknown", True)
    with refused("unpriced"):
        gjc.run("Go", session=session.id, max_cost=9)


@pytest.mark.slow
def test_a_resumed_task_is_limited_again_and_the_report_says_so(sim, repo, transport):
    def run(cap, *turns):
        sim.script(*turns)
        tasks = [TaskSpec("capped", "Go", max_cost=cap), TaskSpec("free", "Go")]
        with TaskQueue(tasks, repo=repo, approver=OWN, transport=transport) as queue:
            return queue.run(parallel=1)

    run(1, Turn(cost=5, seconds=math.inf), Turn(cost=1, subagent=0.1))
    report = run(20, Turn(cost=1, subagent=0.1))

    capped, free = report.tasks
    assert (capped.ok, capped.cost.partial, len(tools_set(sim))) == (True, False, 2)
    assert (free.cost.partial, report.cost.partial) == (True, True)
    assert "capped worked without subagents" in report.to_markdown()
    assert "Cost: at least" in report.to_markdown()


@pytest.mark.slow
def test_an_unpriced_task_goes_on_only_without_its_cap(sim, repo, transport):
    def run(cap, **options):
        with TaskQueue(
            [TaskSpec("a", "Go", max_cost=cap)], repo=repo, approver=OWN, transport=transport
        ) as queue:
            return queue.run(**options).tasks[0]

    sim.script(Turn(cost=0.0, seconds=math.inf), Turn("Finished.", cost=0.0))
    stopped = [run(1), run(2), run(None, max_total_cost=5)]
    freed = run(None)

    assert [task.reason for task in stopped] == ["unpriced"] * 3
    assert (freed.text, freed.cost.label, len(sim.calls("turn.prompt"))) == (
        "Finished.",
        "unknown",
        2,
    )
    assert not any(session.row["live"] for session in sim.sessions())


@pytest.mark.slow
def test_a_cost_stays_a_lower_bound_in_later_turns_and_a_stop_names_the_subagent(
    sim, repo, transport
):
    def run(cap):
        task = TaskSpec("a", "Go", max_cost=cap, subagents=True)
        with TaskQueue([task], repo=repo, approver=OWN, transport=transport) as queue:
            return queue.run().tasks[0]

    sim.script(Turn(cost=2, subagent=math.inf), Turn(cost=1))
    first = run(1)
    sim.sessions()[0].set(
        "runtime.jobs.list", [{"running": [], "recent": [], "delivery": {"queued": 0}}]
    )
    second = run(9)

    assert (first.reason, "ended the subagent" in first.message) == ("max_cost", True)
    assert (second.ok, second.cost.partial, second.cost.value) == (True, True, 3)
