import math

import pytest

from gjc_sdk import Answer, Handle, Outcome, Status
from gjc_sdk.testing import Turn
from tests.support.checks import refused, told
from tests.support.recordings import decoded
from tests.support.repos import make_repo
from tests.support.versions import RESIDENT, on

LONG = "가재 " * 10_000
ENDINGS = [
    (Turn("Done."), "succeeded", None),
    (Turn(""), "no_result", None),
    (Turn("I was", reason="cancelled"), "cancelled", "cancelled"),
    (Turn("I was", reason="max_tokens"), "cut_short", "max_tokens"),
    (Turn("I was", reason="max_turn_requests"), "cut_short", "max_turn_requests"),
    (Turn("I won't.", reason="refusal"), "cut_short", "refusal"),
    (Turn(LONG), "succeeded", None),
]


@pytest.mark.parametrize(("turn", "status", "reason"), ENDINGS, ids=[e[2] or e[1] for e in ENDINGS])
def test_ended_is_not_succeeded(gjc, sim, session, turn, status, reason):
    sim.script(turn)

    outcome = gjc.wait(gjc.send(None, "Fix it"))

    assert (outcome.status, outcome.reason, outcome.ended) == (status, reason, True)
    assert (outcome.reply.value, not outcome.reply.partial) == (turn.reply, True)
    assert outcome.goal_continues.require() is False
    assert Outcome.from_json(outcome.to_json()).status is Status(status)


@pytest.mark.parametrize(
    ("name", "path", "expected"),
    [
        ("gjc-0.16/0.16.3-send-wait-ok.json", "statusDetail", ("succeeded", None)),
        ("gjc-0.16/0.16.3-send-wait-failed.json", "statusDetail", ("failed", "agent_error")),
        ("gjc-0.16/0.16.3-status-failed.json", "status", ("failed", "agent_error")),
        ("gjc-0.12/streaming/turn.prompt_status.json", None, ("running", None)),
        ("gjc-0.12/goal-continuing/turn.prompt_status.json", None, ("unknown", "reply_unreadable")),
    ],
)
def test_a_recorded_prompt_record(sim, session, connect, name, path, expected):
    result = decoded(name)["result"]
    sim.reply("turn.prompt_status", {"ok": True, "result": result[path] if path else result})

    outcome = connect(transport="resident").status(Handle(session.id, "r1"))

    assert (outcome.status, outcome.reason) == expected


@pytest.mark.parametrize(
    "record",
    [
        {"status": "paused"},
        {"status": "terminal_ok"},
        {"status": "terminal_ok", "outcome": {"reason": "new"}},
        {},
    ],
)
def test_an_unfamiliar_record_is_never_success(sim, session, connect, record):
    content = {"content": {"text": "Done.", "truncated": False}}
    sim.reply("turn.prompt_status", {"ok": True, "result": record | content})

    assert connect(transport="resident").status(Handle(session.id, "r1")).status is Status.UNKNOWN


def test_a_reply_that_gjc_cut_says_so_if_the_rest_cannot_be_read(gjc, sim, session):
    sim.script(Turn(LONG))
    sim.fail("transcript.list")

    outcome = gjc.wait(gjc.send(None, "Fix it"))

    assert (outcome.status, not outcome.reply.partial, outcome.reply.reason) == (
        "succeeded",
        False,
        "partial",
    )


@pytest.mark.slow
def test_on_an_old_gjc_each_turn_gets_its_own_reply_from_the_transcript(old_gjc, old_sim, repo):
    old_sim.add_session(repo)
    old_sim.script(*(Turn(reply, seconds=0.02) for reply in ("One", "", "x" * 300_000)))
    handles = [old_gjc.wait(old_gjc.send(None, "Go")).handle for _ in range(3)]

    outcomes = [old_gjc.status(handle) for handle in handles]

    assert [outcome.status for outcome in outcomes] == ["succeeded", "no_result", "succeeded"]
    assert told(outcomes[0].reply) == ("inferred", "from_transcript", "One")
    assert len(outcomes[2].reply.value) == 300_000


def test_it_says_when_a_goal_keeps_the_agent_running(gjc, sim, session):
    sim.script(Turn(goal="Ship it"))

    assert gjc.wait(gjc.send(None, "Go")).goal_continues.require() is True


def test_a_wait_returns_at_a_question_and_goes_on_after_the_answer(gjc, sim, session):
    sim.script(Turn("Thanks.", question="Which?"))

    asked = gjc.wait(gjc.send(None, "Go"))
    gjc.answer(None, asked.questions[0], Answer.choose("no"))

    assert (asked.status, asked.questions[0].prompt) == ("waiting_for_answer", "Which?")
    assert gjc.wait(asked.handle).reply.require() == "Thanks."


@pytest.mark.slow
def test_a_wait_ends_at_our_deadline_and_outlasts_a_failed_look(sim, session, connect, anything):
    gjc = connect(transport="resident", approver=anything)
    sim.script(Turn(seconds=math.inf))
    handle = gjc.send(None, "Go")

    assert gjc.wait(handle, timeout=0.5).status is Status.RUNNING

    session.finish_turn()
    sim.crash("turn.prompt_status")
    assert gjc.wait(handle).status is Status.SUCCEEDED


def test_a_handle_of_another_repository_is_refused(gjc, sim, tmp_path):
    foreign = sim.add_session(make_repo(tmp_path / "other"))

    with refused("other_repository"):
        gjc.status(Handle(foreign.id, "r1"))


@pytest.mark.slow
@on(RESIDENT)
@pytest.mark.parametrize("read", ["turn.prompt_status", "workflow.gates.list"])
def test_a_look_that_our_deadline_cuts_does_not_spoil_the_one_before(gjc, sim, session, read):
    sim.script(Turn(seconds=math.inf))
    handle = gjc.send(None, "Go")
    sim.hang(read, skip=1)

    outcome = gjc.wait(handle, timeout=1)

    assert (outcome.status, outcome.reason, outcome.pending.require()) == ("running", "timeout", ())
