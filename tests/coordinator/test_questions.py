"""A question is answered once, and its binding stays secret."""

import logging

import pytest

from gjc_sdk import AllowList, Answer, UncertainError
from gjc_sdk.testing import Turn
from tests.support.checks import refused, told

SUBMIT = "submit_question_answer"


@pytest.fixture
def asked(either, coordinate):
    either.script(Turn("Noted.", question="Round how?", options=["Half up", "Half even"]))
    gjc = coordinate()
    turn = gjc.wait(gjc.delegate("Fix totals."))
    (question,) = turn.pending.require()
    return gjc, turn, question


def keys(simulator):
    return [call.input["idempotency_key"] for call in simulator.calls(SUBMIT)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "sent"),
    [
        (Answer.choose("half EVEN"), {"selected": ["opt_1"]}),
        (Answer.text("Down."), {"selected": [], "other": True, "custom": "Down."}),
        (Answer.ask_back("Why?"), {"action": "clarify", "question": "Why?"}),
    ],
)
def test_the_three_kinds_of_answer(either, asked, answer, sent):
    gjc, turn, question = asked

    assert gjc.answer(turn, question, answer).applied.require()
    with refused("gate_not_pending"):
        gjc.answer(turn, question, answer)

    assert [call.input["answer"] for call in either.calls(SUBMIT)] == [sent]
    assert gjc.wait(turn).reply.require() == "Noted."


def test_an_answer_that_cannot_fit_is_not_sent(either, asked):
    gjc, turn, question = asked
    too_long = Answer.text("é" * 2049)
    for answer in (Answer.choose("Up"), Answer.choose(), Answer.choose("opt_0", "opt_1"), too_long):
        with refused("invalid_answer") as caught:
            gjc.answer(turn, question, answer)
        assert caught.value.certainty == "not-applied"
    assert either.calls(SUBMIT) == []


def test_a_lost_reply_is_asked_for_under_the_same_key(either, asked):
    gjc, turn, question = asked
    either.crash(SUBMIT, when="after")

    assert gjc.answer(turn, question, Answer.choose("Half up")).applied.require()
    assert (len(keys(either)), len(set(keys(either)))) == (2, 1)


def test_a_stored_refusal_gets_a_new_key_while_the_question_still_waits(either, asked):
    gjc, turn, question = asked
    either.fail(SUBMIT, "terminal_uncertain")

    assert gjc.answer(turn, question, Answer.choose("Half up")).applied.require()
    assert len(set(keys(either))) == 2


def test_a_failure_in_transit_is_never_answered_again(either, asked):
    gjc, turn, question = asked
    either.fail(SUBMIT, "connection_closed")

    with refused("outcome_unknown", UncertainError):
        gjc.answer(turn, question, Answer.choose("Half up"))
    assert len(keys(either)) == 1


def test_questions_are_unknown_while_reconciliation_is_incomplete(either, asked):
    gjc, turn, _ = asked
    either.sessions()[0].kill()
    assert told(gjc.questions(turn)) == ("unknown", "query_unavailable")


def test_the_binding_reaches_no_approver_log_or_result(either, asked, coordinate, caplog):
    _, turn, question = asked
    caplog.set_level(logging.DEBUG)
    requests = []
    gjc = coordinate(lambda request: requests.append(request) is None, mutations="questions")

    seen = [gjc.call("list_questions", {"session_id": turn.session_id}), turn.to_json()]
    seen.append(gjc.answer(turn, question, Answer.choose("Half up")).to_json())

    binding = either.calls(SUBMIT)[0].input["answer_binding"]
    assert binding not in f"{seen} {requests[0].input} {caplog.text}"


def test_a_callback_needs_the_questions_class_before_any_task_is_sent(sim, coordinate):
    with refused("mutation_class_disabled"):
        coordinate(AllowList("sessions")).run("Go.", on_question=lambda question: None)
    assert sim.calls() == []
