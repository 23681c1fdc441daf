"""A turn's reply, and the cause of its failure, on every version."""

import pytest

from gjc_sdk import Outcome
from gjc_sdk.testing import Turn
from tests.support.versions import CURRENT, OLDEST, RESIDENT, every_way, on, versions

# A prompt's record holds the first 16 KiB of its reply.
LONG = "가재 " * 10_000
QUOTA = "You exceeded your current quota, please check your plan and billing details."
BAD_REQUEST = "Unsupported parameter: 'temperature'."


@every_way
@pytest.mark.slow
def test_the_reply_is_given_at_every_length(gjc, sim, session):
    replies = ["Done.", LONG, "x" * 300_000]
    sim.script(*map(Turn, replies))

    outcomes = [gjc.wait(gjc.send(None, "Go")) for _ in replies]

    assert [outcome.reply.get() for outcome in outcomes] == replies
    assert all(outcome.status == "succeeded" and not outcome.reply.partial for outcome in outcomes)
    assert session.open_cursors == 0


@on(OLDEST, CURRENT, RESIDENT)
@pytest.mark.parametrize(
    "later", [[""], ["y" * 40_000] * 4], ids=["an empty reply", "several pages"]
)
@pytest.mark.slow
def test_a_finished_turns_outcome_stays_when_later_turns_follow(gjc, sim, session, later):
    session.say("z" * 130_000)
    sim.script(Turn(LONG), *map(Turn, later))
    first = gjc.wait(gjc.send(None, "Go"))

    for _ in later:
        gjc.send(None, "Go on")
    again = gjc.status(first.handle)

    assert (again.status, again.reply.get()) == ("succeeded", LONG)
    assert (first.status, first.reply.get()) == ("succeeded", LONG)


@every_way
@pytest.mark.parametrize("last", ["Nothing more to do.", ""])
def test_the_answer_to_a_hidden_reminder_does_not_replace_the_reply(gjc, sim, session, last):
    sim.script(Turn("Totals are rounded.", reminded=(last,)))

    outcome = gjc.wait(gjc.send(None, "Go"))

    assert (outcome.status, outcome.reply.require()) == ("succeeded", "Totals are rounded.")
    assert list(filter(None, outcome.replies)) == list(filter(None, ["Totals are rounded.", last]))


@every_way
def test_a_failed_turn_says_why(gjc, sim, session):
    sim.script(Turn(error=BAD_REQUEST, http_status=400), Turn(error=QUOTA, http_status=429))

    bad, spent = (gjc.wait(gjc.send(None, "Go")) for _ in range(2))

    assert (bad.status, spent.status) == ("failed", "exhausted")
    for outcome, status, message in ((bad, 400, BAD_REQUEST), (spent, 429, QUOTA)):
        assert str(status) in outcome.message
        assert message in outcome.message
        failure = outcome.failure.require()
        assert (failure.status, failure.quota_spent) == (status, status == 429)
        assert message in failure.message
    assert gjc.status(bad.handle).failure.require().status == 400
    assert Outcome.from_json(spent.to_json()) == spent


@pytest.mark.slow
@on(OLDEST, CURRENT)
def test_a_turn_that_succeeds_after_a_failed_one_has_no_failure(gjc, sim, session):
    sim.script(Turn(error=QUOTA, http_status=429), Turn("Done."))
    gjc.wait(gjc.send(None, "Go"))

    outcome = gjc.wait(gjc.send(None, "Again"))

    assert (outcome.status, outcome.failure.require()) == ("succeeded", None)


@pytest.mark.slow
@versions(OLDEST, CURRENT)
def test_the_command_prints_the_reply_or_the_cause(cli, sim, session):
    sim.script(Turn("Totals are rounded."), Turn(error=QUOTA, http_status=429))

    done, failed = (
        cli("send", session.id, "--wait", "--allow=turn.prompt", stdin="Go") for _ in range(2)
    )

    assert (done.code, "Totals are rounded." in done.out) == (0, True)
    assert (failed.code, "429" in failed.out, QUOTA in failed.out) == (75, True, True)
