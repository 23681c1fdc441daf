"""An error is never edited: a caller who knows more raises a new one."""

import pickle

import pytest

from gjc_sdk._base.writes import after_sending
from gjc_sdk.cli.output import OutputError
from gjc_sdk.coordinator.refusals import refuse
from gjc_sdk.errors import GjcError, SelectionError


@pytest.mark.parametrize(
    "first",
    [
        SelectionError("ambiguous", "Two fit.", candidates=("a", "b")),
        refuse("not_live", "It has ended", {"turn_id": "t"}),
        OutputError(BrokenPipeError(32, "Broken pipe")),
    ],
)
def test_a_failure_after_a_write_is_a_new_error_of_the_same_kind(first):
    before = first.to_dict()
    known = {"session_id": "s", "op_ref": "r", "certainty": "applied"}

    with pytest.raises(GjcError) as caught, after_sending(**known), after_sending(**known):
        raise first

    assert (type(caught.value), caught.value.__cause__) == (type(first), first)
    assert caught.value.to_dict() == before | known
    assert first.to_dict() == before


def test_a_restated_error_can_cross_to_another_process():
    error = refuse("not_live", "It has ended")._restated(advice="Resume it.")
    copy = pickle.loads(pickle.dumps(error))

    assert (copy.args, copy.to_dict()) == (("not_live", error.message), error.to_dict())
    assert str(copy).endswith("not live. Resume it.")
