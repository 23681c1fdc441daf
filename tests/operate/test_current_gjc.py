"""What newer GJCs do differently, and terminals' questions on all of them."""

import math

import pytest

from gjc_sdk import Answer, UncertainError
from gjc_sdk.classify.judge import Facts, judge
from gjc_sdk.operate.asks import refusal_in
from gjc_sdk.testing import Turn
from gjc_sdk.transport.stream import ends_turn
from tests.support.checks import refused
from tests.support.versions import CURRENT, MIDDLE, NEWEST, OLDEST, on

newest = on((NEWEST, "resident"))


@pytest.fixture
def terminal(sim, repo):
    return sim.add_session(repo, terminal=True)


def asked(gjc, session):
    snap = gjc.snapshot(session.id)
    assert snap.state.require() == "waiting_for_answer"
    [gate] = snap.gates.pending.require()
    return gate


def last_words(session):
    return [e["body"] for e in session.items("transcript.list") if e["role"] == "toolResult"][-1]


@newest
def test_a_terminals_question_is_answered_as_any_other(gjc, terminal):
    terminal.ask("Round how?", ["Half up", "Even"])
    gate = asked(gjc, terminal)
    assert (gate.prompt, [o.label for o in gate.options]) == ("Round how?", ["Half up", "Even"])
    assert (gate.other_allowed, gate.clarification_allowed) == (True, False)
    for wrong in Answer.choose("Half up", "Even"), Answer.ask_back("Why?"), {"selected": []}:
        with refused("invalid_answer"):
            gjc.answer(terminal.id, gate, wrong)

    assert gjc.answer(terminal.id, gate, Answer.choose("even")).applied.label == "confirmed"

    assert last_words(terminal) == "User selected: Even"
    with refused("gate_not_pending"):
        gjc.answer(terminal.id, gate, Answer.choose("Even"))


@newest
def test_free_text_and_several_choices_take_several_key_presses(gjc, terminal):
    terminal.ask("Round how?")
    assert gjc.answer(terminal.id, asked(gjc, terminal), Answer.text("Truncate"))
    assert last_words(terminal) == "User provided custom input: Truncate"

    terminal.ask("Which taxes?", ["Duty", "Toll", "VAT"], multi=True)
    toggled = gjc.answer_ask(
        terminal.id, asked(gjc, terminal).id, {"kind": "value", "value": "Toll"}
    )
    assert toggled.result["settlement"]["reason"] == "toggle"

    assert gjc.answer(terminal.id, asked(gjc, terminal), Answer.choose("Duty", "VAT"))
    assert last_words(terminal) == "User selected: Duty, VAT"


@on((OLDEST, "resident"), (CURRENT, "resident"))
def test_an_older_terminals_question_is_seen_but_not_answerable(gjc, sim, terminal, cli):
    terminal.ask("Round how?", ["Half up", "Even"])

    gate = asked(gjc, terminal)

    assert (gate.prompt, gate.answerable) == ("Round how?", False)
    with refused("unsupported"):
        gjc.answer(terminal.id, gate, Answer.choose("Even"))
    assert sim.calls("workflow.gate_answer") == sim.calls("ask.answer") == []
    shown = cli("ps").out
    assert ("1 asking" in shown, "gjc-sdk answer" in shown) == (True, False)


@newest
def test_unreadable_ask_requests_are_not_no_questions(gjc, sim, terminal):
    terminal.ask("Round how?")
    sim.fail("ask.requests.list", "internal")

    snap = gjc.snapshot(terminal.id)

    assert (snap.gates.pending.label, snap.state.label) == ("unavailable", "unknown")


@pytest.mark.parametrize(
    ("settlement", "refusal"),
    [
        ({"kind": "commit"}, None),
        ({"kind": "invalid"}, "invalid"),
        ({"kind": "resolve_without_commit", "reason": "clarification_submitted"}, None),
        ({"kind": "resolve_without_commit", "reason": "timed_out"}, "timed_out"),
        ({}, "no cause given"),
    ],
)
def test_an_answer_counts_only_if_its_settlement_took_it(settlement, refusal):
    assert refusal_in(settlement) == refusal


@newest
def test_abort_and_prompt_stops_anothers_turn_or_says_that_it_only_steered(gjc, sim, session):
    sim.script(Turn(seconds=math.inf), Turn(seconds=math.inf))
    first = gjc.send(session.id, "Drop the table.")

    assert gjc.abort_and_prompt(session.id, "Keep it.")
    assert gjc.status(first).status == "cancelled"

    sim.reply("turn.abort", {"ok": True, "result": {"turn": "no_effect"}})
    sim.reply(
        "turn.abort_and_prompt",
        {"ok": True, "result": {"accepted": True, "aborted": False, "queuedAs": "steer"}},
    )
    receipt = gjc.abort_and_prompt(session.id, "Stop.")
    assert (receipt.applied.require(), receipt.still_running) == (False, True)


@on((CURRENT, "resident"))
def test_a_terminal_that_knows_no_operator_gets_the_plain_abort(gjc, sim, repo):
    assert gjc.abort(sim.add_session(repo, "streaming", terminal=True).id)


@newest
def test_a_model_is_set_for_one_session_where_the_host_can(gjc, sim, session):
    assert gjc.set_model(session.id, "scripted/other")

    current = [model.selector for model in gjc.models(session.id).require() if model.current]
    assert (current, sim.default_model) == (["scripted/other"], "scripted/scripted")


def test_an_error_frame_ends_a_turn_only_with_an_outcome():
    assert not ends_turn({"type": "agent_failed", "error": {}})
    assert ends_turn({"type": "agent_failed", "outcome": {"kind": "failed"}})


def test_gjcs_own_deadline_cuts_a_turn_short():
    facts = Facts(ended=True, stop_reason="failed", error_code="prompt_deadline_exceeded")

    status, reason, message = judge(facts)

    assert (status, reason) == ("cut_short", "prompt_deadline_exceeded")
    assert "sdk.promptDeadlineMs" in message


@on((MIDDLE, "resident"))
def test_an_operators_abort_that_misses_the_turn_says_what_stops_it(gjc, sim, repo):
    receipt = gjc.abort(sim.add_session(repo, "streaming").id)

    assert (receipt.ok, receipt.still_running) == (False, True)
    assert "--allow session.close" in receipt.message


@newest
def test_a_failure_that_is_told_before_the_end_is_a_failure(gjc, sim, session):
    sim.script(Turn(error="Bad request", http_status=400))

    *_, end = gjc.stream(session.id, "Go")

    assert (end.outcome.status, end.outcome.failure.require().status) == ("failed", 400)


@on(CURRENT)
def test_a_create_that_gjc_doubts_is_uncertain_since_it_may_have_worked(gjc, sim):
    sim.fail_start("terminal_uncertain")

    with pytest.raises(UncertainError):
        gjc.create_session(timeout=10)

    assert (len(sim.sessions()), len(sim.calls("session.create"))) == (1, 1)
