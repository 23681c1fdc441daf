import io
import re

import pytest

from gjc_sdk import AllowList, Answer, ConsentError, TypedChallenge, WriteRequest
from gjc_sdk.operate.consent import OPERATIONS
from tests.support.checks import refused

WRITES = {
    "turn.prompt": lambda gjc, gate: gjc.send(None, "Hi"),
    "turn.steer": lambda gjc, gate: gjc.steer(None, "Hi"),
    "turn.follow_up": lambda gjc, gate: gjc.follow_up(None, "Hi"),
    "turn.abort": lambda gjc, gate: gjc.abort(None),
    "workflow.gate_answer": lambda gjc, gate: gjc.answer(None, gate, Answer.choose("Yes")),
    "ask.answer": lambda gjc, gate: gjc.answer_ask(None, gate, "Yes"),
    "todo.replace": lambda gjc, gate: gjc.replace_todos(None, []),
    "session.rename": lambda gjc, gate: gjc.rename(None, "Name"),
    "session.create": lambda gjc, gate: gjc.create_session(),
    "session.fork": lambda gjc, gate: gjc.fork_session(None),
    "session.resume": lambda gjc, gate: gjc.resume_session(None),
    "session.close": lambda gjc, gate: gjc.close_session(None),
}


@pytest.mark.parametrize("operation", OPERATIONS)
def test_no_write_goes_out_without_its_own_consent(sim, session, connect, operation):
    gate, others = session.ask("Which?"), AllowList(*set(OPERATIONS) - {operation}, "sessions")

    for approver, code in ((None, "no_approver"), (others, "not_approved")):
        with refused(code, ConsentError) as caught:
            WRITES[operation](connect(transport="resident", approver=approver), gate)
        assert caught.value.certainty == "not-applied"
        assert operation in caught.value.message

    assert sim.calls(operation) == []


@pytest.mark.parametrize("operation", [name for name in OPERATIONS if name != "session.create"])
def test_no_write_goes_to_a_session_that_failed_selection(
    sim, session, connect, anything, operation
):
    session.set_row(terminalUncertain=True)

    with refused("terminal_uncertain"):
        WRITES[operation](connect(transport="resident", approver=anything), "gate")

    assert sim.calls(operation) == []


def test_the_approver_sees_exactly_what_is_sent_and_cannot_change_it(sim, session, connect):
    seen = []

    async def approver(request):
        seen.append((request.session_id, request.operation, dict(request.input)))
        request.input["text"] = "Changed"
        return True

    connect(approver=approver).send(None, "Hi", op_ref="r1")

    assert seen == [(session.id, "turn.prompt", sim.calls("turn.prompt")[0].input)]
    assert seen[0][2] == {"text": "Hi", "clientRef": "r1"}


@pytest.mark.parametrize("verdict", ["no", 1, None])
def test_only_true_approves(session, connect, verdict):
    with refused("not_approved"):
        connect(approver=lambda _: verdict).rename(None, "Name")


def test_a_session_that_died_while_a_person_decided_is_not_written_to(
    sim, session, connect, monkeypatch
):
    monkeypatch.setattr("gjc_sdk.operate.writer._ROW_LIFE", 0)

    with refused("not_live"):
        connect(approver=lambda _: session.kill() or True).send(None, "Hi")

    assert sim.calls("turn.prompt") == []


@pytest.mark.parametrize("name", ["session.delete", "bash.execute", "session.get_endpoint", "*"])
def test_what_is_not_offered_cannot_be_allowed(name):
    with refused("invalid_argument"):
        AllowList(name)


def test_an_allow_list_reads_names_as_people_type_them():
    assert AllowList("Turn.Prompt, turn.steer,").names == {"turn.prompt", "turn.steer"}


class Person(io.StringIO):
    """Types back the first challenge that they were ever shown."""

    def readline(self):
        return re.search("APPROVE .*", self.getvalue())[0] + "\r\n"


def test_a_typed_challenge_shows_the_payload_and_is_good_once():
    person = Person()
    approve = TypedChallenge(input=person, output=person)
    request = WriteRequest("turn.prompt", "s1", {"text": "가재\x1b[2J\u202e"})

    assert [approve(request), approve(request)] == [True, False]
    assert f"APPROVE s1 turn.prompt {request.digest} " in person.getvalue()
    assert '"text": "가재\\u001b[2J\\u202e"' in person.getvalue()
    assert request.digest != WriteRequest("turn.prompt", "s1", {"text": "Other"}).digest
    assert request.digest != WriteRequest("turn.prompt", "s2", request.input).digest
    assert "가재" not in repr(request)
