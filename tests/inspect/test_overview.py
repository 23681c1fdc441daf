"""What each session is doing, on request, and all of them at a glance."""

import math

import pytest

from gjc_sdk import AllowList, Overview
from gjc_sdk.testing import Turn
from tests.support.checks import eventually, told
from tests.support.repos import make_repo
from tests.support.schemas import conforming
from tests.support.versions import CURRENT, NEWEST, OLDEST, RESIDENT, on


@pytest.fixture
def gjc(sim, connect, transport):
    return connect(transport=transport, approver=AllowList("turn.prompt"))


@on(OLDEST, CURRENT)
@pytest.mark.slow
def test_a_session_whose_last_turn_failed_says_so_on_request(gjc, sim, session):
    sim.script(Turn(error="You exceeded your current quota", http_status=429))
    gjc.send_and_wait(session.id, "Go")

    assert told(gjc.snapshot(session.id).activity.last_turn) == ("unknown", "not_requested")
    turn = gjc.snapshot(session.id, activity=True).activity.last_turn.require()

    assert (turn.status, turn.failure.status, turn.failure.quota_spent) == ("exhausted", 429, True)


@pytest.mark.slow
@on(OLDEST, RESIDENT)
def test_a_long_tool_is_told_from_a_slow_model(gjc, sim, session, tmp_path):
    go = tmp_path / "go"
    script = f"while [ ! -e {go} ] && [ -d {tmp_path} ]; do sleep 0.05; done"
    sim.script(Turn(run=["sh", "-c", script], seconds=math.inf))
    gjc.send(session.id, "Go")

    def activity():
        return gjc.snapshot(session.id, activity=True).activity

    try:
        busy = activity()
    finally:
        go.touch()

    assert busy.tool.require().name == "bash"
    assert busy.tool_since.require() <= busy.tool.observed_at
    assert eventually(lambda: activity().tool.require() is None)


@on(OLDEST, NEWEST)
def test_those_that_need_a_person_come_first(gjc, sim, repo, tmp_path):
    other = make_repo(tmp_path / "blog")
    idle, working = sim.add_session(repo), sim.add_session(other, "streaming")
    failed, asking, broken = (sim.add_session(path) for path in (repo, other, repo))
    sim.add_session(repo).kill()
    sim.script(Turn(error="Bad request", http_status=400))
    gjc.send_and_wait(failed.id, "Go")
    asking.ask("Which?")
    asking.update("session.metadata", name="Fix tax")
    sim.fail("context.get", session=broken, times=None)

    overview = gjc.overview("all")

    assert [(row.session_id, row.group) for row in overview] == [
        (asking.id, "needs_you"),
        (failed.id, "failed"),
        (broken.id, "unreadable"),
        (working.id, "working"),
        (idle.id, "idle"),
    ]
    first = overview.sessions[0]
    assert (first.name, first.repo) == ("@fix-tax", str(other.resolve()))
    assert first.fields["question"].require().prompt == "Which?"
    assert (overview.running.require(), overview.ok) == (5, False)
    assert Overview.from_dict(conforming(overview.to_dict())) == overview
    assert (len(gjc.overview()), len(gjc.overview(repos=[other]))) == (3, 5)


@pytest.mark.slow
@on(RESIDENT)
def test_a_hung_session_is_a_row_and_makes_the_total_partial(gjc, sim, session, repo):
    sim.add_session(repo).freeze()

    overview = gjc.overview(timeout=4)

    assert [row.group for row in overview] == ["unreadable", "idle"]
    assert "does not answer" in overview.sessions[0].problem
    assert (overview.total_cost.partial, overview.total_cost.get()) == (True, None)


@on(NEWEST)
def test_no_broker_means_that_nothing_is_running(gjc, sim):
    sim.stop_broker()

    overview = gjc.overview("all")

    assert (len(overview), told(overview.running)) == (0, ("inferred", "no_broker", 0))


@on(CURRENT)
def test_looking_again_leaves_idle_hosts_alone(gjc, sim, session):
    session.set_row(activity={"state": "idle", "at": 1})
    first = gjc.overview()
    sim.clear_calls()

    (row,) = gjc.overview(previous=first)

    assert (row.group, row.fields["cost"].label) == ("idle", "stale")
    assert [call for call in sim.calls() if call.session_id] == []


@on(RESIDENT)
def test_snapshots_of_several_repositories_name_their_own(gjc, sim, session, repo, tmp_path):
    other = make_repo(tmp_path / "blog").resolve()
    sim.add_session(other)
    sim.add_session(make_repo(tmp_path / "third"))

    assert sorted(snap.repo for snap in gjc.snapshots(repos=[other])) == [str(other), str(repo)]
