import io
import re

import pytest

from gjc_sdk import AllowList, TypedChallenge, WriteRequest
from tests.support.checks import refused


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
