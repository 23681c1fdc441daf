import math

import pytest

from gjc_sdk import Answer, Phase, Receipt, SetupError, Task, UncertainError, UsageError
from gjc_sdk.testing import Turn
from tests.support.checks import refused, told
from tests.support.versions import CURRENT, NEWEST, OLDEST, RESIDENT, on

TODOS = [Phase("Fix", (Task("Round totals", "pending", ("Half up",)),))]


@pytest.mark.parametrize(
    ("answer", "response"),
    [
        (Answer.choose(" yes"), {"selected": ["Yes"]}),
        (Answer.text("Neither"), {"selected": [], "other": True, "custom": "Neither"}),
        (Answer.ask_back("Why?"), {"action": "clarify", "question": "Why?"}),
        ({"selected": ["No"]}, {"selected": ["No"]}),
    ],
)
def test_an_answer_is_bound_to_its_session_and_given_once(gjc, sim, session, answer, response):
    gate = session.ask("Which?")

    receipt = gjc.answer(None, gate, answer)
    with refused("gate_not_pending"):
        gjc.answer(None, gate, answer)

    (call,) = sim.calls("workflow.gate_answer")
    assert call.input == {"id": gate, "response": response, "expectedSessionId": session.id}
    assert (receipt.op_ref, receipt.applied.require()) == (gate, True)
    assert Receipt.from_json(receipt.to_json()) == receipt


@pytest.mark.parametrize(
    "answer",
    [Answer.choose("Maybe"), Answer.choose("Yes", "No"), Answer.choose(), {"x": "PRIVATE"}],
)
def test_an_answer_that_the_schema_refuses_is_not_sent(sim, session, connect, anything, answer):
    with refused("invalid_answer", UsageError) as caught:
        connect(transport="resident", approver=anything).answer(None, session.ask("Which?"), answer)

    assert "PRIVATE" not in caught.value.message
    assert sim.calls("workflow.gate_answer") == []


def with_schema(session, schema):
    gate_id = session.ask("Proceed?", ["approve", "reject"])
    session.set(
        "workflow.gates.list", [session.items("workflow.gates.list")[0] | {"schema": schema}]
    )
    return gate_id


def test_an_approval_takes_its_choice_in_its_own_shape(sim, session, connect, anything):
    decision = {"decision": {"enum": ["approve", "reject"]}}
    gate = with_schema(
        session, {"type": "object", "properties": decision, "required": ["decision"]}
    )

    connect(approver=anything).answer(None, gate, Answer.choose("approve"))

    assert sim.calls("workflow.gate_answer")[0].input["response"] == {"decision": "approve"}


@pytest.mark.parametrize("schema", [None, {"type": 7}, {"$ref": "urn:elsewhere"}])
def test_a_gate_without_a_usable_schema_is_not_answered(session, connect, anything, schema):
    with refused("unreadable_gate"):
        connect(approver=anything).answer(
            None, with_schema(session, schema), Answer.choose("approve")
        )


def test_ok_with_a_rejection_inside_is_a_rejection(gjc, sim, session):
    sim.reply("workflow.gate_answer", {"ok": True, "result": {"status": "rejected"}})

    with refused("rejected") as caught:
        gjc.answer(None, session.ask("Which?"), Answer.choose("Yes"))

    assert caught.value.certainty == "not-applied"


@pytest.mark.slow
def test_each_control_does_what_it_says(gjc, session):
    gjc.answer_ask(None, session.ask("Which?"), {"selected": ["Yes"]})
    session.load("streaming")
    gjc.steer(None, "Left")
    gjc.follow_up(None, "Then right")
    gjc.rename(None, "--가재")
    gjc.replace_todos(None, TODOS)

    snap = gjc.snapshot()

    assert (snap.context.steering_queue.require(), snap.context.followup_queue.require()) == (1, 1)
    assert (snap.metadata.name.require(), snap.todos.phases.require()) == ("--가재", tuple(TODOS))


@pytest.mark.parametrize(
    "phases", [None, {"name": "x"}, [{"name": "x", "tasks": [{"content": "y", "status": "done"}]}]]
)
def test_todos_of_another_shape_are_refused(sim, connect, anything, phases):
    with refused("invalid_argument"):
        connect(approver=anything).replace_todos(None, phases)


def test_a_phase_that_does_not_fit_is_named(sim, connect, anything):
    with pytest.raises(UsageError, match="Phase 2 lacks"):
        connect(approver=anything).replace_todos(None, [*TODOS[:1], {"tasks": []}])


def test_a_steer_whose_reply_is_lost_is_found_by_its_own_reference(gjc, sim, session):
    session.load("streaming")
    sim.crash("turn.steer")
    with pytest.raises(UncertainError):
        gjc.steer(None, "Left")

    sim.crash("turn.steer", when="after")
    assert gjc.steer(None, "Left").applied.require() is True
    assert len(sim.calls("turn.steer")) == 2


def test_a_follow_up_leaves_no_evidence_and_stays_uncertain(gjc, sim, session):
    sim.crash("turn.follow_up", when="after")

    with refused("outcome_unknown"):
        gjc.follow_up(None, "Then right")


@on(CURRENT, NEWEST, RESIDENT)
def test_an_abort_is_applied_when_the_turn_is_seen_stopped(gjc, sim, session):
    sim.script(Turn(seconds=math.inf))
    handle = gjc.send(None, "Go")

    assert told(gjc.abort(None).applied) == ("inferred", "derived", True)
    assert gjc.status(handle).status == "cancelled"


@on(CURRENT)
def test_an_acknowledged_abort_is_not_a_stop(gjc, sim, repo, monkeypatch):
    monkeypatch.setattr("gjc_sdk.operate.controls._STOPPING_SECONDS", 0.1)
    sim.add_session(repo, "streaming")
    sim.reply("turn.abort", {"ok": True, "result": {"aborted": True}})

    receipt = gjc.abort(None)

    assert (receipt.result["aborted"], receipt.applied.require()) == (True, False)
    assert (bool(receipt), receipt.still_running) == (False, True)


@on(CURRENT)
def test_an_abort_of_an_idle_session_stopped_nothing(gjc, session):
    receipt = gjc.abort(None)

    assert (receipt.applied.require(), receipt.still_running) == (False, False)


@on(OLDEST)
def test_an_abort_that_cannot_work_says_so_and_names_what_does(gjc, sim, repo):
    sim.add_session(repo, "streaming")

    with refused("unsupported", SetupError) as caught:
        gjc.abort(None)

    assert (caught.value.certainty, "close" in caught.value.message) == ("not-applied", True)
    assert sim.calls("turn.abort") == []


@on(OLDEST)
def test_a_terminal_session_can_be_aborted_even_there(gjc, sim, repo):
    session = sim.add_session(repo, "streaming", terminal=True)

    assert gjc.abort(session.id).applied.require() is True
