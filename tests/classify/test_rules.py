from datetime import UTC, datetime, timedelta

import pytest

from gjc_sdk import Field
from gjc_sdk.classify.rules import Host, carry_over, derive, derive_state, label_list, stale_reason
from tests.support.checks import told

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
EARLIER = NOON - timedelta(minutes=5)
FAILED = Field.unavailable("failed.query", EARLIER, "timeout")
HOST = Host(live=True, pid=10, generation=1, incarnation="a")
QUIET = {
    "context.streaming": False,
    "context.steering_queue": 0,
    "context.followup_queue": 0,
    "goal.status": None,
    "jobs.awaited": (),
    "jobs.undelivered": 0,
    "gates.pending": (),
}


def sure(value, at=NOON):
    return Field.confirmed(value, "query", at)


def stale(value):
    return sure(value, EARLIER).as_stale("carried_over")


def state_of(changes):
    values = QUIET | {"jobs.running": (), "jobs.recent": ()} | changes
    return derive_state({k: v if isinstance(v, Field) else sure(v) for k, v in values.items()})


@pytest.mark.parametrize(
    ("before", "after", "doubt"),
    [
        (HOST, HOST, None),
        (HOST._replace(incarnation=None), HOST, None),
        (HOST, None, "host_gone"),
        (HOST, HOST._replace(live=False), "host_gone"),
        (HOST, HOST._replace(pid=11), "host_changed"),
        (HOST, HOST._replace(generation=2), "host_changed"),
        (HOST, HOST._replace(incarnation="b"), "host_changed"),
        (HOST, HOST._replace(live=None), "host_unverified"),
        (HOST, HOST._replace(incarnation=None), "host_unverified"),
        (HOST, HOST._replace(pid=0), "host_unverified"),
        (HOST._replace(pid=None), HOST, "host_unverified"),
        (HOST._replace(pid=0), HOST._replace(pid=0), "host_unverified"),
    ],
)
def test_reads_hold_only_if_one_live_host_served_them(before, after, doubt):
    assert stale_reason(before, after) == doubt


@pytest.mark.parametrize(
    ("items", "whole", "expected"),
    [
        ((), True, ("confirmed", None, ())),
        ((1,), True, ("confirmed", None, (1,))),
        ((1,), False, ("inferred", "partial", (1,))),
        ((), False, ("unknown", "partial")),
    ],
)
def test_an_empty_part_of_a_list_is_not_an_empty_list(items, whole, expected):
    field = label_list(items, "query", NOON, whole=whole)

    assert (told(field), field.source, field.observed_at) == (expected, "query", NOON)


def test_only_a_failed_read_takes_over_the_earlier_value():
    absent = Field.unknown("query", NOON, "absent")

    assert carry_over(FAILED, sure(1, EARLIER)) == stale(1)
    assert carry_over(sure(2), sure(1)) == sure(2)
    assert carry_over(absent, sure(1)) == absent
    assert carry_over(FAILED, absent) == FAILED


def test_a_derived_value_is_as_old_and_as_doubtful_as_its_worst_input():
    fields = {"a": Field.confirmed(5, "first", NOON), "b": sure(2, EARLIER), "old": stale(1)}
    difference = derive(int.__sub__, fields, "a", "b")

    assert difference == Field.inferred(3, "first", EARLIER, "derived", ("a", "b"))
    assert told(derive(int.__sub__, fields, "a", "old")) == ("stale", "carried_over", 4)


def test_nothing_is_derived_from_a_missing_input():
    field = derive(int.__add__, {"a": sure(1), "b": FAILED}, "a", "b")

    assert told(field) == ("unavailable", "timeout")
    assert (field.source, field.observed_at, field.inputs) == ("failed.query", EARLIER, ("a", "b"))


@pytest.mark.parametrize(
    ("changes", "state", "inputs"),
    [
        ({}, "idle", tuple(QUIET)),
        ({"goal.status": "paused"}, "idle", tuple(QUIET)),
        ({"context.streaming": True}, "working", ("context.streaming", "gates.pending")),
        ({"context.steering_queue": 1}, "working", ("context.steering_queue", "gates.pending")),
        ({"context.followup_queue": 2}, "working", ("context.followup_queue", "gates.pending")),
        ({"goal.status": "active"}, "working", ("goal.status", "gates.pending")),
        (
            {"goal.status": "active", "context.streaming": FAILED},
            "working",
            ("goal.status", "gates.pending"),
        ),
        (
            {"goal.status": "active", "context.streaming": stale(True)},
            "working",
            ("goal.status", "gates.pending"),
        ),
        (
            {"gates.pending": ("gate",), "context.streaming": stale(True), "goal.status": FAILED},
            "waiting_for_answer",
            ("gates.pending",),
        ),
    ],
)
def test_the_first_rule_that_matches_gives_the_state(changes, state, inputs):
    field = state_of(changes)

    assert (told(field), field.inputs) == (("inferred", "derived", state), inputs)


@pytest.mark.parametrize(
    ("changes", "missing"),
    [
        ({"gates.pending": FAILED, "context.streaming": True}, ("gates.pending",)),
        ({"goal.status": FAILED}, ("goal.status",)),
        ({"jobs.awaited": FAILED}, ("jobs.awaited",)),
        (
            {"context.streaming": FAILED, "goal.status": FAILED},
            ("context.streaming", "goal.status"),
        ),
    ],
)
def test_the_state_is_unknown_if_a_deciding_input_is_missing(changes, missing):
    assert state_of(changes) == Field.unknown("failed.query", EARLIER, "inputs_missing", missing)


@pytest.mark.parametrize(
    ("changes", "state"),
    [
        ({"gates.pending": stale(("gate",))}, "waiting_for_answer"),
        ({"gates.pending": stale(()), "context.streaming": True}, "working"),
        ({"goal.status": stale(None)}, "idle"),
    ],
)
def test_the_state_is_stale_if_a_deciding_input_is(changes, state):
    assert told(state_of(changes)) == ("stale", "carried_over", state)
