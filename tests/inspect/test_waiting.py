import pytest

from gjc_sdk import Waited
from tests.support.checks import told


def test_a_wait_ends_when_its_condition_holds(sim, repo, connect):
    session = sim.add_session(repo, "streaming")
    sim.fail("context.get")

    def is_idle(snap):
        if snap.state.require() == "working":
            session.finish_turn()
        return snap.state.require() == "idle"

    waited = connect(transport="resident").wait_until(None, is_idle)

    assert (waited.met, len(sim.calls("context.get"))) == (True, 3)
    assert waited.unchanged_since.require() >= waited.snapshot.started_at
    assert Waited.from_json(waited.to_json()) == waited


@pytest.mark.slow
def test_at_the_deadline_it_says_since_when_nothing_changed(sim, repo, connect):
    sim.add_session(repo, "streaming")
    gjc, seen = connect(transport="resident"), []
    gjc.snapshot()

    waited = gjc.wait_until(None, seen.append, timeout=1.5)

    assert (waited.met, waited.ok, bool(waited)) == (False, False, False)
    assert seen[0].started_at <= waited.unchanged_since.require() <= seen[1].started_at
    assert "stats.output" in waited.unchanged_since.inputs


def test_no_change_is_not_claimed_of_what_could_not_be_read(sim, session, connect):
    sim.fail("session.stats", times=None)

    waited = connect(transport="resident").wait_until(None, lambda _: True)

    assert told(waited.unchanged_since) == ("unknown", "inputs_missing")
