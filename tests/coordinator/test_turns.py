"""One prompt gives one turn, and a turn is finished only when its status is terminal."""

import math

import pytest

from gjc_sdk import UncertainError
from gjc_sdk.testing import Turn
from tests.support.checks import refused, told
from tests.support.versions import DIALECTS, versions

ENDLESS = Turn("First.", seconds=math.inf)


def prompts(simulator):
    entries = [entry for s in simulator.sessions() for entry in s.items("transcript.list")]
    return [entry["body"] for entry in entries if entry["role"] == "user"]


@pytest.mark.slow
def test_a_prompt_becomes_a_turn_that_another_process_can_read(either, coordinate):
    with coordinate() as gjc:
        handle = gjc.send(gjc.start_session(), "--fix\nit & 直す")

    turn = coordinate(approver=None).wait(handle.turn_id)

    assert (turn.status, turn.ended, not turn.reply.partial) == ("succeeded", True, True)
    assert (turn.reply.require(), prompts(either)) == ("Done.", ["--fix\nit & 直す"])


def test_a_repeated_reference_acts_once(either, coordinate):
    gjc = coordinate()
    session = gjc.start_session()

    assert gjc.send(session, "Go.", op_ref="a") == gjc.send(session, "Go.", op_ref="a")
    with refused("idempotency_conflict"):
        gjc.send(session, "Other.", op_ref="a")
    assert prompts(either) == ["Go."]


@pytest.mark.slow
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_server_that_dies_on_a_prompt_delivers_it_once(either, coordinate, when):
    gjc = coordinate()
    session = gjc.start_session()
    either.crash("send_prompt", when=when)

    assert gjc.wait(gjc.send(session, "Go.")).status == "succeeded"
    assert prompts(either) == ["Go."]
    assert len({call.input["idempotency_key"] for call in either.calls("send_prompt")}) == 1


def test_a_task_reported_as_failed_is_found_by_its_worktree(old_sim, coordinate):
    gjc = coordinate()
    old_sim.misrecord("failed")

    handle = gjc.delegate("Go.")

    assert (handle.inferred, gjc.wait(handle).status) == (True, "succeeded")
    assert len(prompts(old_sim)) == 1


def test_a_turn_with_the_same_text_could_be_anybodys(old_sim, coordinate):
    gjc = coordinate()
    session = gjc.start_session()
    old_sim.misrecord("failed")

    with refused("outcome_unknown", UncertainError) as caught:
        gjc.send(session, "Go.")

    (turn,) = gjc.overview().turns
    assert turn.id in caught.value.message
    assert prompts(old_sim) == ["Go."]


def test_a_failure_that_no_turn_explains_stays_uncertain(sim, coordinate):
    gjc = coordinate()
    session = gjc.start_session()
    sim.fail("send_prompt", "uncertain_after_send")

    with refused("outcome_unknown", UncertainError) as caught:
        gjc.send(session, "Go.", op_ref="mine")
    assert (caught.value.op_ref, len(sim.calls("send_prompt"))) == ("mine", 1)
    # GJC has stored this failure, so its ledger can tell nothing more.
    assert "uncertain_after_send" in caught.value.message
    assert f"Look it up with: gjc-sdk transcript {session.session_id}" in caught.value.message


def test_a_queued_prompt_goes_behind_a_running_turn(either, coordinate):
    either.script(ENDLESS, Turn("Second."))
    gjc = coordinate()
    session = gjc.start_session()
    first = gjc.send(session, "One.")

    with refused("active_turn_exists") as caught:
        gjc.send(session, "Two.")
    second = gjc.send(session, "Two.", queue=True, op_ref="b")
    assert caught.value.details["turn_id"] == first.turn_id
    assert (gjc.status(second).status, gjc.status(second).reason) == ("running", "queued")

    either.sessions()[0].finish_turn()
    assert gjc.wait(second).reply.require() == "Second."
    assert gjc.send(session, "Two.", queue=True, op_ref="b") == second
    assert prompts(either) == ["One.", "Two."]


def test_nothing_is_queued_onto_an_idle_session(either, coordinate):
    gjc = coordinate()
    session = gjc.start_session()
    gjc.send(session, "One.")  # It ends at once, but nobody has read it.

    assert gjc.wait(gjc.send(session, "Two.", queue=True)).status == "succeeded"
    assert not any(call.input.get("queue") for call in either.calls("send_prompt"))


@pytest.mark.slow
def test_force_supersedes_the_running_turn(either, coordinate):
    either.script(ENDLESS)
    gjc = coordinate()
    session = gjc.start_session()
    first = gjc.send(session, "One.")

    second = gjc.send(session, "Two.", force=True)

    assert (gjc.status(first).status, gjc.status(first).reason) == ("cancelled", "superseded")
    assert gjc.wait(second).ok


def test_steering_adds_to_a_turn(sim, coordinate):
    sim.script(ENDLESS)
    gjc = coordinate()
    gjc.steer(gjc.delegate("One."), "Use Decimal.")
    assert sim.sessions()[0].items("queue.messages.list")[0]["text"] == "Use Decimal."


def test_an_old_server_is_not_sent_a_steer_that_it_would_take_for_a_prompt(old_sim, coordinate):
    gjc = coordinate()
    with refused("unsupported"):
        gjc.steer(gjc.delegate("One."), "Use Decimal.")
    assert old_sim.calls("send_prompt") == []


def test_the_servers_own_wait_running_out_is_no_failure(either, coordinate):
    either.script(ENDLESS)
    gjc = coordinate()
    expired = gjc.call("await_turn", {"turn_id": gjc.delegate("Go.").turn_id, "timeout_ms": 1})
    assert expired["turn"]["status"] == "active"


@pytest.mark.slow
def test_a_wait_outlives_passing_failures_and_ends_at_a_final_one(sim, coordinate):
    gjc = coordinate()
    handle = gjc.delegate("Go.")
    sim.fail("read_turn", "broker_restarting", times=5)
    assert gjc.wait(handle).text == "Done."

    gjc.stop_session(handle)
    before = len(sim.calls("read_turn"))
    with refused("unknown_turn"):
        gjc.wait(handle)
    assert len(sim.calls("read_turn")) == before + 1


@pytest.mark.parametrize(
    ("reason", "state"), [("max_tokens", "cut_short"), ("cancelled", "cancelled")]
)
def test_a_turn_that_was_stopped_early_is_not_completed(old_sim, coordinate, reason, state):
    old_sim.script(Turn("Half of", reason=reason))
    result = coordinate().run("Go.")
    assert (result.status, bool(result), bool(result.turn)) == (state, False, False)


@pytest.mark.slow
def test_a_wait_ends_at_our_deadline_with_the_turn_as_it_is(either, coordinate):
    either.script(ENDLESS)
    gjc = coordinate()
    turn = gjc.wait(gjc.delegate("Go."), timeout=1)
    assert (turn.status, turn.ended, turn.reply.has_value) == ("running", False, False)


def test_a_turn_that_stays_active_while_nothing_runs_is_stalled(old_sim, coordinate):
    old_sim.misrecord("stuck")
    result = coordinate(stall_after=0.05).run("Go.")

    assert (result.status, result.reason) == ("unknown", "stalled")
    assert (result.turn.recorded, result.turn.ended) == ("active", False)
    assert result.turn.quiet_since is not None
    assert result.tail.require() == result.turn.reply.require() == "Done."


LONG = "\n".join(f"Zeile {number}, é" for number in range(3000))
SPENT = Turn(error="You exceeded your current quota.", http_status=429)


@pytest.mark.slow
@versions(*DIALECTS)
def test_a_reply_that_the_server_cut_comes_whole(sim, coordinate):
    sim.script(Turn(LONG))
    turn = coordinate().run("Go.").turn
    assert (turn.reply.get(""), not turn.reply.partial, turn.failure.require()) == (
        LONG,
        True,
        None,
    )


@pytest.mark.slow
def test_a_long_reply_stays_whole_after_later_turns(either, coordinate):
    either.script(Turn(LONG), Turn("Second."))
    gjc = coordinate()
    first = gjc.wait(gjc.delegate("One."))
    gjc.wait(gjc.send(first, "Two."))
    assert gjc.status(first).reply.get("") == LONG


@pytest.mark.slow
def test_a_cut_reply_is_marked_once_its_session_is_gone(either, coordinate):
    either.script(Turn(LONG))
    gjc = coordinate()
    handle = gjc.run("Go.").handle
    either.sessions()[0].kill()

    turn = gjc.status(handle)

    assert (*told(turn.reply)[:2], not turn.reply.partial) == ("inferred", "partial", False)
    assert (turn.reply.get(), LONG.startswith(turn.reply.value)) == (None, True)


@pytest.mark.slow
def test_the_reply_is_not_lost_to_a_hidden_reminder(either, coordinate):
    either.script(Turn("Added the discount.", reminded=("Nothing more to do.",)))
    turn = coordinate().run("Go.").turn
    assert turn.reply.get("") == "Added the discount."
    assert turn.replies == ("Added the discount.", "Nothing more to do.")


@pytest.mark.slow
def test_without_its_session_a_reply_is_only_the_last_message(sim, coordinate):
    sim.script(Turn("Added the discount.", reminded=("Nothing more to do.",)))
    gjc = coordinate()
    handle = gjc.run("Go.").handle
    sim.sessions()[0].kill()
    assert told(gjc.status(handle).reply) == ("inferred", "last_message", "Nothing more to do.")


@pytest.mark.slow
def test_a_failed_turn_gives_the_providers_cause(either, coordinate):
    either.script(SPENT)
    turn = coordinate().run("Go.").turn
    failure = turn.failure.require()
    assert (turn.status, failure.status, failure.quota_spent) == ("exhausted", 429, True)
    assert "exceeded your current quota" in turn.message


def test_a_failure_that_the_server_missed_is_not_waited_for(old_sim, cli, monkeypatch):
    monkeypatch.setattr("gjc_sdk.coordinator.following._ASK_HOST_AFTER", 0.01)
    old_sim.script(SPENT)
    old_sim.misrecord("stuck")

    ran = cli("delegate", "execute", "--allow", "sessions", "--timeout", 20, stdin="Go.")

    assert (ran.code, "HTTP 429" in ran.out, "attach" in ran.out) == (75, True, False)


@pytest.mark.parametrize(
    ("play", "state"), [(Turn(error="429"), "failed"), (Turn(""), "no_result")]
)
def test_ended_is_not_completed(old_sim, coordinate, play, state):
    old_sim.script(play)
    turn = coordinate().run("Go.").turn
    assert (turn.status, turn.ended) == (state, True)


def test_a_dead_session_shows_both_opinions_and_takes_no_write(either, coordinate):
    either.script(ENDLESS)
    gjc = coordinate()
    handle = gjc.delegate("Go.")
    either.sessions()[0].kill()

    status = gjc.session_status(handle)
    assert (status.live.require(), status.live.source) == (False, "read_status")
    assert (status.turn.recorded, status.turn.live.source) == ("active", "read_turn")
    with refused("not_live"):
        gjc.send(handle, "More.", force=True)
    assert either.calls("send_prompt") == []


@pytest.mark.slow
def test_a_file_that_was_there_before_is_not_a_delegations_change(sim, repo, coordinate):
    (repo / "mine.txt").touch()
    sim.script(Turn(run=["touch", "theirs.txt"]))

    assert coordinate().run("Go.").changes.require().uncommitted == ("theirs.txt",)
