"""A host that is stopped by a signal stays listed as live, and answers nothing."""

import pytest

from gjc_sdk import AllowList, DeadlineError
from gjc_sdk.transport import router
from tests.support.checks import refused, told
from tests.support.versions import CURRENT, OLDEST, RESIDENT, on


@pytest.fixture
def frozen(session, monkeypatch):
    monkeypatch.setattr(router, "ANSWER_SECONDS", 0.5)
    session.freeze()
    return session


def test_the_limit_leaves_time_to_report_within_fifteen_seconds():
    assert router.ANSWER_SECONDS <= 12


@on(OLDEST, CURRENT, RESIDENT)
def test_it_is_reported_as_not_answering_until_it_answers_again(gjc, frozen, monkeypatch):
    snap = gjc.snapshot()

    assert told(snap.stats.cost) == ("unavailable", "not_answering")
    assert snap.state.get() is None

    monkeypatch.setattr(router, "ANSWER_SECONDS", 12)
    frozen.thaw()
    assert gjc.snapshot().state.require() == "idle"


@on(OLDEST, CURRENT)
@pytest.mark.parametrize(("verb", "operation"), [("send", "turn.prompt"), ("steer", "turn.steer")])
def test_a_write_to_it_is_refused_for_certain(sim, frozen, connect, transport, verb, operation):
    gjc = connect(transport=transport, approver=AllowList(operation))

    with refused("not_answering", DeadlineError) as caught:
        getattr(gjc, verb)(frozen.id, "Go")

    assert (caught.value.certainty, sim.calls(operation)) == ("not-applied", [])
