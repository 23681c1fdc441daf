"""Every result can be stored and compared, and none is true by accident."""

import inspect
import json
import typing

import attrs
import pytest

from gjc_sdk import AsyncClient, Handle
from gjc_sdk.inspect.recipe import QUERIES
from gjc_sdk.testing import Turn
from tests.support.public import attributes, exported, is_ours
from tests.support.schemas import conforming
from tests.support.versions import RESIDENT, on


def stored(result):
    """Return a result after checking that it reads back equal."""
    assert json.loads(result.to_json()) == result.to_dict()
    conforming(result.to_dict())
    assert type(result).from_json(result.to_json()) == result
    return result


def test_whatever_a_verb_returns_can_be_stored():
    returned = set()
    for name in attributes(AsyncClient):
        if inspect.isfunction(verb := getattr(AsyncClient, name)):
            hint = typing.get_type_hints(verb)["return"]
            returned |= {typing.get_origin(hint) or hint, *typing.get_args(hint)[:1]} - {None}
            if is_ours(typing.get_origin(hint)):  # A Field stores its value itself.
                returned -= {typing.get_args(hint)[0]}
    needed = {"to_dict", "to_json", "from_dict", "from_json"}

    assert len(records := [cls for cls in returned if attrs.has(cls)]) > 10
    assert [cls.__name__ for cls in records if not needed <= set(dir(cls))] == []


def test_whatever_has_ok_is_true_by_it():
    with_ok = {name: cls for name, cls in exported().items() if hasattr(cls, "ok")}

    assert {"gjc_sdk.Outcome", "gjc_sdk.coordinator.Delegation"} <= set(with_ok)
    assert [name for name, cls in with_ok.items() if not hasattr(cls, "__bool__")] == []


@on(RESIDENT)
def test_good_results_are_true_and_read_back_equal(gjc, sim, repo):
    session = sim.add_session(repo, "after-turn")

    results = [
        gjc.snapshot(),
        gjc.transcript(),
        gjc.diff(),
        gjc.doctor(),
        gjc.rename(None, "Taxes"),
        gjc.send_and_wait(None, "Go"),
        gjc.wait_until(None, lambda _: True),
    ]

    assert [type(r).__name__ for r in results if not (stored(r).ok is True and r)] == []
    for other in (gjc.sessions(), gjc.select(), gjc.snapshots(), gjc.last_reply(session.id)):
        stored(other)


@pytest.mark.slow
@on(RESIDENT)
def test_bad_results_are_false_and_read_back_equal(gjc, sim, session):
    sim.script(Turn(error="No credit", http_status=402), Turn(""), Turn(question="Which?"))
    results = [gjc.abort(None), *(gjc.send_and_wait(None, "Go") for _ in range(3))]
    results.append(gjc.status(Handle(session.id, "never-sent")))
    for query in (*QUERIES, "diff.list_files", "transcript.list"):
        sim.fail(query, times=None)

    results += [gjc.snapshot(), gjc.transcript(), gjc.diff()]

    assert [type(r).__name__ for r in results if stored(r).ok is not False or r] == []


@on(RESIDENT)
@pytest.mark.parametrize("read", ["query", "entry_text"])
def test_a_field_that_a_verb_returns_reads_back_equal(gjc, sim, session, read):
    entry = session.say("Hello.")

    field = getattr(gjc, read)(None, entry if read == "entry_text" else "session.stats")

    assert stored(field).has_value
