"""The rules by which every wait ends: as a table, and through the verbs that wait."""

import math
from datetime import UTC, datetime, timedelta

import attrs
import pytest

from gjc_sdk import CommandError, DeadlineError, ProtocolError, SelectionError, SetupError
from gjc_sdk.operate.following import RULES, Limits, Look, Progress, Sight, Verdict, advance
from gjc_sdk.testing import Turn
from tests.support.checks import refused, told
from tests.support.versions import RESIDENT, on

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
LIMITS = Limits(look=60, stall=30, failing=300, lapse=10)

WORKING, ASKING, QUIET, RUNNING_ON, DONE = (
    Look(name, Sight[name]) for name in ("WORKING", "ASKING", "QUIET", "RUNNING_ON", "DONE")
)
RESTARTING = CommandError("broker_restarting", "", retryability="yes")
NOT_LIVE = SelectionError("not_live", "")
FORBIDDEN = CommandError("authorization_denied", "")


def steps(looks, **limits):
    """Apply looks, given by the second at which each was made."""
    progress, limits = Progress(), attrs.evolve(LIMITS, **limits)
    for second, seen in looks.items():
        progress = advance(progress, seen, limits, second, NOON + timedelta(seconds=second))
        yield progress


TABLE = {
    "work has no limit": ({0: WORKING, 10**6: WORKING}, {}, None),
    "rest ends it": ({0: WORKING, 1: DONE}, {}, Verdict.DONE),
    "a question ends it": ({0: ASKING}, {}, Verdict.ASKED),
    "a question may wait": ({0: ASKING, 59: ASKING, 60: ASKING}, {"question": 60}, Verdict.ASKED),
    "ended is not at rest": (
        {0: RUNNING_ON, 999: RUNNING_ON, 1000: DONE},
        {},
        Verdict.DONE,
    ),
    "long quiet is a stall": ({0: QUIET, 29: QUIET, 30: QUIET}, {}, Verdict.STALLED),
    "work ends the quiet": ({0: QUIET, 20: WORKING, 21: QUIET, 50: QUIET}, {}, None),
    "a failure passes": ({0: RESTARTING, 1: WORKING, 2: RESTARTING, 301: RESTARTING}, {}, None),
    "failing lasts too long": ({0: RESTARTING, 299: RESTARTING, 300: RESTARTING}, {}, Verdict.LOST),
    "a refusal is final": ({0: WORKING, 1: FORBIDDEN}, {}, Verdict.REFUSED),
    "never live": ({0: NOT_LIVE}, {}, Verdict.LOST),
    "a missed heartbeat": ({0: WORKING, 1: NOT_LIVE, 10: NOT_LIVE, 11: WORKING}, {}, None),
    "a dead host": ({0: WORKING, 1: NOT_LIVE, 10: NOT_LIVE, 11: NOT_LIVE}, {}, Verdict.LOST),
}


@pytest.mark.parametrize(("looks", "limits", "verdict"), TABLE.values(), ids=TABLE)
def test_only_the_last_look_ends_the_wait(looks, limits, verdict):
    verdicts = [step.verdict for step in steps(looks, **limits)]

    assert verdicts == [*[None] * (len(looks) - 1), verdict]


def test_every_sight_has_a_rule():
    assert set(RULES) == set(Sight)


@pytest.mark.parametrize(
    ("error", "sight"),
    [
        (RESTARTING, Sight.FAILING),
        (CommandError("never_seen_before", ""), Sight.FAILING),
        (DeadlineError("timeout", ""), Sight.FAILING),
        (ProtocolError("malformed_reply", ""), Sight.FAILING),
        (SelectionError("listing_incomplete", ""), Sight.FAILING),
        (CommandError("broker_unavailable", ""), Sight.NOT_LIVE),
        (CommandError("never_seen_before", "", retryability="no"), Sight.REFUSED),
        (CommandError("unknown_operation", "", retryability="yes"), Sight.REFUSED),
        (ProtocolError("reply_too_large", ""), Sight.REFUSED),
        (SelectionError("other_repository", ""), Sight.REFUSED),
        (SetupError("gjc_missing", ""), Sight.REFUSED),
    ],
    ids=lambda value: getattr(value, "code", None),
)
def test_a_failure_is_passing_or_final(error, sight):
    *_, last = steps({0: WORKING, 1: error})

    assert (last.sight, last.error, last.value) == (sight, error, "WORKING")


def test_only_a_sign_that_was_read_and_differs_is_a_change():
    signs = [{}, {"tokens": 1}, {"tokens": 1}, {}, {"tokens": 1}, {"tokens": 2}, {"goal": "new"}]
    looks = {second: Look(None, Sight.WORKING, seen) for second, seen in enumerate(signs)}

    since = [step.unchanged_since and step.unchanged_since.second for step in steps(looks)]

    assert since == [None, 1, 1, 1, 1, 5, 5]


@pytest.mark.parametrize("jump", [timedelta(days=1), timedelta(days=-1)], ids=["ahead", "back"])
def test_a_wall_clock_that_moves_neither_ends_a_wait_nor_prolongs_it(jump):
    first = advance(Progress(), QUIET, LIMITS, 0, NOON)

    assert advance(first, QUIET, LIMITS, 29, NOON + jump).verdict is None
    assert advance(first, QUIET, LIMITS, 30, NOON + jump).verdict is Verdict.STALLED


@pytest.fixture
def running(gjc, sim, session):
    """The handle of a turn that runs until the test ends it."""
    sim.script(Turn(seconds=math.inf))
    return gjc.send(None, "Go")


@pytest.mark.parametrize("skip", [0, 2], ids=["at first", "later"])
def test_a_restarting_broker_does_not_end_wait_until(gjc, sim, session, skip):
    gjc.sessions()
    sim.fail("session.list", "broker_restarting", skip=skip)
    looks = []

    assert gjc.wait_until(None, lambda snap: looks.append(snap) or len(looks) == 2)


@pytest.mark.parametrize("code", ["authorization_denied", "unknown_operation"])
def test_a_permanent_refusal_is_asked_once(gjc, sim, running, code):
    sim.fail("turn.prompt_status", code, times=None)
    sim.clear_calls()

    outcome = gjc.wait(running, timeout=5)

    assert (outcome.status, len(sim.calls("turn.prompt_status"))) == ("unknown", 1)


@pytest.mark.slow
@on(RESIDENT)
def test_a_missed_heartbeat_does_not_end_a_wait(gjc, sim, session):
    seen = []

    def has_looked_again(snap):
        seen.append(snap)
        rows = {"ok": True, "result": {"sessions": [session.row | {"live": False}]}}
        sim.reply("session.list", rows, times=2)
        return len(seen) == 2

    assert gjc.wait_until(session.id, has_looked_again)


@on(RESIDENT)
def test_a_session_that_is_dead_from_the_start_is_not_waited_for(gjc, sim, session, running):
    session.kill()

    assert (gjc.wait(running).status, gjc.wait(running).reason) == ("unknown", "not_live")
    with refused("not_live"):
        gjc.wait_until(session.id, lambda _: True)


@on(RESIDENT)
def test_a_mistake_in_the_condition_is_raised_and_not_polled(gjc, session):
    with pytest.raises(ZeroDivisionError):
        gjc.wait_until(None, lambda _: 1 / 0)


@pytest.mark.slow
@on(RESIDENT)
@pytest.mark.parametrize("is_streaming", [True, False])
def test_a_wait_that_runs_out_says_how_things_stand(gjc, session, running, is_streaming):
    session.update("context.get", isStreaming=is_streaming)

    outcome = gjc.wait(running, timeout=1.5)

    assert (outcome.status, bool(outcome), outcome.text) == ("running", False, None)
    assert outcome.working.require() is is_streaming
    assert outcome.accepted_at <= outcome.unchanged_since.require() <= outcome.observed_at
    assert f"{outcome.unchanged_since.require():%H:%M:%S}" in outcome.message


@on(RESIDENT)
def test_questions_that_cannot_be_read_are_not_called_none(gjc, sim, running):
    sim.fail("workflow.gates.list", "internal", times=None)

    outcome = gjc.status(running)

    assert (outcome.status, told(outcome.pending)) == ("running", ("unavailable", "internal"))


@pytest.mark.slow
@on(RESIDENT)
def test_a_goal_keeps_a_wait_for_rest_going(gjc, sim, session):
    sim.script(Turn(goal="Ship it"))
    handle = gjc.send(None, "Go")

    busy = gjc.wait(handle, until_rest=True, timeout=1)
    session.update("goal.list/get", goal=None)
    session.finish_turn()
    rested = gjc.wait(handle, until_rest=True)

    assert (busy.ended, busy.working.require(), rested.working.require()) == (True, True, False)
