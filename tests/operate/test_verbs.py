"""Each row of the table of verbs does what it says, and says no more than it knows."""

import inspect
import math

import pytest

from gjc_sdk import AllowList, Client, ConsentError, GjcError, UncertainError
from gjc_sdk.operate.consent import OPERATIONS
from gjc_sdk.operate.verbs import VERBS
from gjc_sdk.testing import Turn
from tests.support.checks import refused
from tests.support.verbs import ARGUMENTS
from tests.support.versions import CURRENT, RESIDENT, on

# These carry a reference that nobody else has, and GJC can be asked about it.
PROVABLE = {"send", "steer", "invoke_skill"}

every_verb = pytest.mark.parametrize("name", VERBS)


def writes(sim):
    return [call.name for call in sim.calls() if call.name in OPERATIONS]


def test_every_row_is_complete():
    assert set(ARGUMENTS) == set(VERBS)
    assert len({verb.command for verb in VERBS.values()}) == len(VERBS)
    for name, verb in VERBS.items():
        assert verb.stdin in (None, *inspect.signature(getattr(Client, name)).parameters)
        assert inspect.getdoc(getattr(Client, name))


@every_verb
def test_a_verb_sends_its_operation_once_under_that_consent_alone(sim, session, connect, name):
    operation, arguments = VERBS[name].operation, ARGUMENTS[name](session)
    allowed, asked = AllowList(*set(OPERATIONS) - {operation}), []
    gjc = connect(
        transport="resident", approver=lambda request: asked.append(request) or allowed(request)
    )

    with refused("not_approved", ConsentError) as caught:
        getattr(gjc, name)(*arguments)
    assert (caught.value.certainty, writes(sim)) == ("not-applied", [])

    allowed = AllowList(operation)
    result = getattr(gjc, name)(*arguments)

    assert (writes(sim), [request.operation for request in asked]) == ([operation], [operation] * 2)
    assert result
    assert type(result).from_json(result.to_json()) == result


def test_no_verb_writes_without_an_approver_or_to_a_session_that_failed_selection(
    sim, session, connect, anything
):
    arguments = {f"{verb}_session": (session.id,) for verb in ("fork", "resume", "close")}
    arguments |= {name: make(session) for name, make in ARGUMENTS.items() if "session" not in name}
    session.set_row(terminalUncertain=True)

    for approver, code in ((None, "no_approver"), (anything, "terminal_uncertain")):
        gjc = connect(transport="resident", approver=approver)
        for name, given in arguments.items():
            with refused(code) as caught:
                getattr(gjc, name)(*given)
            assert caught.value.certainty == "not-applied", name

    assert writes(sim) == []


@on(RESIDENT)
@every_verb
def test_a_write_that_never_arrived_is_uncertain_though_anothers_did(
    gjc, sim, session, connect, anything, name
):
    operation, arguments = VERBS[name].operation, ARGUMENTS[name](session)
    other = connect(transport="resident", approver=anything)

    def after_the_other(_request):
        getattr(other, name)(*arguments)
        sim.crash(operation)
        return True

    with pytest.raises(GjcError) as caught:
        getattr(connect(transport="resident", approver=after_the_other), name)(*arguments)

    was_sent = len(sim.calls(operation)) == 2
    assert caught.value.certainty == ("unknown" if was_sent else "not-applied")
    assert caught.value.op_ref


@on(RESIDENT)
@every_verb
def test_a_lost_reply_is_settled_only_by_proof_of_that_very_write(gjc, sim, session, name):
    operation, arguments = VERBS[name].operation, ARGUMENTS[name](session)
    sim.crash(operation, when="after")

    if name in PROVABLE:
        assert getattr(gjc, name)(*arguments)
    else:
        with refused("outcome_unknown", UncertainError) as caught:
            getattr(gjc, name)(*arguments)
        assert caught.value.op_ref in caught.value.message

    assert writes(sim) == [operation]


@pytest.mark.slow
@on(CURRENT)
def test_the_receipt_of_a_create_stands_for_its_session(gjc, sim, session):
    sim.script(Turn(seconds=math.inf))

    created = gjc.create_session()

    assert gjc.send(created, "Go").session_id == created.session_id != session.id
    assert gjc.close_session(created).session_id == created.session_id
