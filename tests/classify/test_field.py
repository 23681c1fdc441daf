from datetime import UTC, datetime, timedelta

import pytest

from gjc_sdk import Field, FieldError, Label, State, UsageError
from gjc_sdk.classify.field import Reason
from tests.support.checks import refused, told

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)

CONFIRMED = Field.confirmed(7, "session.stats", NOON)
DERIVED = Field.inferred(7, "context.get", NOON, "derived", ("a", "b"))
ESTIMATE = Field.inferred(7, "context.get", NOON, "estimate")
PARTIAL = Field.inferred(7, "todo.list", NOON, "partial")
STALE = CONFIRMED.as_stale("host_changed")
UNAVAILABLE = Field.unavailable("todo.list", NOON, "endpoint_stale")
UNKNOWN = Field.unknown("todo.list", NOON, "absent", ("a",))


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        (CONFIRMED, ("confirmed", None, "session.stats", ())),
        (DERIVED, ("inferred", "derived", "context.get", ("a", "b"))),
        (STALE, ("stale", "host_changed", "session.stats", ())),
        (UNAVAILABLE, ("unavailable", "endpoint_stale", "todo.list", ())),
        (UNKNOWN, ("unknown", "absent", "todo.list", ("a",))),
    ],
)
def test_a_field_names_its_label_reason_source_and_time(field, expected):
    assert (field.label, field.reason, field.source, field.inputs) == expected
    assert field.observed_at == NOON


@pytest.mark.parametrize(
    ("label", "held", "reason", "cause"),
    [
        ("unknown", (1,), "absent", "unknown fields have no value"),
        ("unavailable", (None,), "timeout", "unavailable fields have no value"),
        ("confirmed", (), None, "confirmed fields need a value"),
        ("stale", (), "too_old", "stale fields need a value"),
        ("inferred", (1,), None, "needs a reason"),
        ("confirmed", (1,), "partial", "needs a reason"),
        ("sure", (1,), None, "not a valid Label"),
    ],
)
def test_a_field_that_contradicts_its_label_cannot_be_built(label, held, reason, cause):
    with pytest.raises(ValueError, match=cause):
        Field(label, "source", NOON, held, reason)


@pytest.mark.parametrize("field", [CONFIRMED, UNAVAILABLE])
@pytest.mark.parametrize("misuse", [bool, lambda f: f == 7, lambda f: f != (), lambda f: f in {7}])
def test_a_field_cannot_be_mistaken_for_its_value(field, misuse):
    with pytest.raises(TypeError):
        misuse(field)


def test_fields_compare_with_each_other():
    assert Field.confirmed(7, "session.stats", NOON) == CONFIRMED
    assert Field.confirmed(8, "session.stats", NOON) != CONFIRMED
    assert STALE != CONFIRMED


@pytest.mark.parametrize("field", [CONFIRMED, DERIVED, ESTIMATE])
def test_the_best_label_that_a_field_can_have_is_accepted_by_default(field):
    assert (field.require(), field.get(), field.get("default")) == (7, 7, 7)


@pytest.mark.parametrize("field", [PARTIAL, STALE, DERIVED.as_stale("too_old")])
def test_a_lesser_value_is_given_only_on_request(field):
    with refused(f"field_{field.label}", FieldError) as caught:
        field.require()

    assert f"{field.source} is {field.label} ({field.reason})" in str(caught.value)
    assert f'accept={{"{field.label}"}}' in str(caught.value)
    assert (field.get(), field.get("default")) == (None, "default")
    assert field.require(accept={field.label}) == field.get(accept=field.label) == field.value == 7


def test_accept_is_exact():
    assert ESTIMATE.get(accept={"confirmed"}) is None
    with pytest.raises(FieldError, match="not accepted"):
        CONFIRMED.require(accept={"stale"})


@pytest.mark.parametrize("field", [UNAVAILABLE, UNKNOWN])
def test_a_field_without_a_value_never_gives_one(field):
    for take in (lambda: field.value, lambda: field.require(accept={"stale", "inferred"})):
        with pytest.raises(FieldError, match=rf"\({field.reason}\). It has no value"):
            take()
    assert field.as_stale("too_old") == field


@pytest.mark.parametrize("accept", [{"unknown"}, {"confirmed", "sure"}])
def test_accepting_a_label_without_a_value_is_a_mistake(accept):
    with refused("invalid_argument", UsageError):
        CONFIRMED.get(accept=accept)


def test_none_is_a_value():
    assert Field.confirmed(None, "goal.list/get", NOON).get("default") is None


def test_a_value_is_stale_only_past_max_age():
    later = NOON + timedelta(seconds=10)

    assert told(CONFIRMED.aged(10, later)) == ("confirmed", None, 7)
    assert told(CONFIRMED.aged(9.9, later)) == ("stale", "too_old", 7)
    assert told(CONFIRMED.aged(0, NOON)) == ("confirmed", None, 7)
    assert CONFIRMED.aged(9.9, later).observed_at == NOON


def test_require_and_get_age_a_value_by_the_clock():
    old = Field.confirmed(7, "session.stats", datetime.now(UTC) - timedelta(hours=1))

    assert (old.get(max_age=60), old.get(max_age=60, accept={"stale"})) == (None, 7)
    assert old.require(max_age=7200) == 7
    with refused("field_stale"):
        old.require(max_age=60)


@pytest.mark.parametrize("max_age", [-1, float("nan")])
def test_a_senseless_max_age_is_refused(max_age):
    with refused("invalid_argument"):
        CONFIRMED.aged(max_age)


def test_a_stale_part_is_still_known_to_be_a_part():
    stale = PARTIAL.as_stale("host_gone").as_stale("too_old")

    assert (stale.label, stale.reason, stale.partial) == (Label.STALE, "host_gone", True)
    assert not STALE.partial


@pytest.mark.parametrize(
    ("field", "shown"),
    [
        (
            Field.inferred(State.WAITING_FOR_ANSWER, "q", NOON, "derived", ("gates.pending",)),
            "Field(waiting_for_answer, inferred, from gates.pending)",
        ),
        (DERIVED, "Field(7, inferred, from a, b)"),
        (UNAVAILABLE, "Field(unavailable, endpoint_stale, from todo.list)"),
        (Field.confirmed((), "q", NOON), "Field((), confirmed, from q)"),
        (Field.confirmed(("a",), "q", NOON), "Field(<1 item>, confirmed, from q)"),
        (Field.confirmed(("a", "b"), "q", NOON), "Field(<2 items>, confirmed, from q)"),
        (Field.confirmed("x" * 78, "q", NOON), f"Field('{'x' * 78}', confirmed, from q)"),
        (Field.confirmed("x" * 79, "q", NOON), f"Field('{'x' * 78}…, confirmed, from q)"),
    ],
)
def test_a_repr_is_short_and_shows_the_label(field, shown):
    assert repr(field) == shown


def test_all_three_labels_may_be_accepted_at_once():
    assert STALE.require(accept={"confirmed", "inferred", "stale"}) == 7


def test_a_part_is_partial_before_and_after_it_goes_stale():
    fields = [PARTIAL, PARTIAL.as_stale("too_old"), CONFIRMED, STALE]
    assert [field.partial for field in fields] == [True, True, False, False]


def test_a_field_without_a_value_is_not_accepted_for_its_reason():
    assert Field.unavailable("context.get", NOON, "estimate").get("none") == "none"


def test_each_reason_is_spelled_as_it_is_named():
    assert [reason.value for reason in Reason] == [reason.name.lower() for reason in Reason]
