"""A cap on a delegation's cost, which is kept as that of a run is."""

import math
import shlex

import pytest

from gjc_sdk import AllowList
from gjc_sdk.testing import Turn
from tests.support.checks import eventually, refused

pytestmark = pytest.mark.slow

TASK = "Round the totals."


def is_closed(sim):
    return [session.row["live"] for session in sim.sessions()] == [False]


def test_the_work_is_stopped_at_its_cap(sim, coordinate):
    sim.script(Turn(cost=5, seconds=math.inf))

    result = coordinate().run(TASK, max_cost=1.5, subagents=True)

    assert (result.status, result.reason, result.finished) == ("over_budget", "max_cost", True)
    assert result.cost.value >= 1.5
    assert (result.stopped.require(), is_closed(sim)) == (True, True)


def test_capped_work_is_not_left_running_when_the_time_is_up(sim, coordinate):
    sim.script(Turn(seconds=math.inf))
    gjc = coordinate()

    result = gjc.resume(gjc.delegate(TASK).turn_id, max_cost=100, subagents=True, timeout=3)

    assert (result.status, result.reason, is_closed(sim)) == ("timed_out", "timeout", True)


def test_capped_work_is_not_left_running_when_its_turn_cannot_be_read(sim, coordinate):
    sim.script(Turn(seconds=math.inf))
    sim.fail("read_turn", "unknown_turn", times=None)

    result = coordinate().run(TASK, max_cost=100, subagents=True)

    assert (result.status, result.stopped.require(), is_closed(sim)) == ("unknown", True, True)


def test_a_cap_that_is_no_amount_is_refused(sim, coordinate):
    with refused("invalid_argument"):
        coordinate().run(TASK, max_cost=0, subagents=True)

    assert sim.sessions() == []


def test_a_task_whose_time_was_up_before_it_was_sent_is_over(sim, cli):
    ran = cli("delegate", "execute", "--allow", "sessions", "--timeout", 0.001, stdin=TASK)

    assert (ran.code, sim.sessions()) == (1, [])
    assert "before the prompt was sent" in ran.out


def test_the_command_to_go_on_with_keeps_the_cap(sim, cli):
    sim.script(Turn(question="Half up?"))
    first = cli(
        "delegate", "execute", "--allow", "sessions", "--max-cost", 1.5, "--subagents", stdin=TASK
    )
    (command,) = (line for line in first.out.splitlines() if line.startswith("Go on with: "))
    words = shlex.split(command)
    sim.sessions()[0].update("session.stats", cost=2.0)

    second = cli(*words[words.index("delegate") :], "--json")

    assert (first.code, second.code, second.json["status"]) == (4, 1, "over_budget")
    assert is_closed(sim)


@pytest.mark.parametrize("callback", ["on_event", "on_update"])
def test_a_slow_callback_does_not_delay_the_cap(sim, connect, coordinate, callback):
    sim.script(Turn(run=["true"], seconds=math.inf))
    writes = AllowList("session.create", "turn.prompt", "session.close")
    gjc = coordinate() if callback == "on_event" else connect(approver=writes, transport="resident")

    def spend_and_return_only_after_the_stop(_news):
        if not is_closed(sim):
            sim.sessions()[0].update("session.stats", cost=2.0)
            eventually(lambda: is_closed(sim))

    result = gjc.run(
        TASK, max_cost=1.5, subagents=True, **{callback: spend_and_return_only_after_the_stop}
    )

    assert result.status == "over_budget"


@pytest.mark.parametrize("options", [{"max_cost": 9}, {"subagents": False}])
def test_a_workflow_is_refused_until_its_subagents_are_accepted(sim, coordinate, options):
    with refused("subagents_needed"):
        coordinate().run(TASK, **options)

    assert sim.sessions() == []


def test_a_delegation_outlasts_its_subagent_and_its_cost_is_a_lower_bound(sim, coordinate):
    sim.script(Turn("Started.", subagent=1, woken="Ported."))

    result = coordinate().run(TASK)

    assert (result.status, result.text) == ("succeeded", "Started.\n\nPorted.")
    assert result.cost.partial


def test_a_cost_that_reaches_the_cap_in_mid_turn_is_a_lower_bound_too(sim, coordinate):
    sim.script(Turn(cost=5, subagent=math.inf, seconds=math.inf))

    result = coordinate().run(TASK, max_cost=1.5, subagents=True)

    assert (result.reason, result.cost.partial) == ("max_cost", True)
