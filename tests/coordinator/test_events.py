"""The journal can be left and taken up again, and nothing is skipped."""

import math

import pytest

from gjc_sdk.coordinator import Cursor
from gjc_sdk.testing import Turn
from tests.support.checks import refused


def test_events_alone_are_enough_to_see_a_question_and_an_end(either, coordinate):
    either.script(Turn(seconds=math.inf), Turn(question="Sure?"))
    gjc = coordinate()
    handle = gjc.delegate("One.")
    events = gjc.events(kinds=["turn.active", "turn.completed", "question.opened"])

    assert next(events).kind == "turn.active"
    either.sessions()[0].finish_turn()
    assert (event := next(events)).kind == "turn.completed"
    assert event.turn_id == handle.turn_id
    gjc.delegate("Two.")
    assert [next(events).kind, next(events).kind] == ["turn.active", "question.opened"]
    events.close()

    for call in either.calls("watch_events"):
        assert (call.input["timeout_ms"] <= 30_000, call.input["limit"] <= 100) == (True, True)


@pytest.mark.slow
def test_a_stored_cursor_goes_on_across_pages(either, coordinate):
    gjc = coordinate()
    for number in range(105):
        gjc.report(f"note {number}")

    every = list(gjc.events(kinds="report.written", follow=False))
    stored = every[1].cursor.to_json()
    rest = list(coordinate().events(Cursor.from_json(stored), follow=False))

    assert len(every) == 105
    assert rest == every[2:]


def test_an_empty_journal_is_no_failure(either, coordinate):
    assert list(coordinate().events(follow=False)) == []


def test_a_cursor_is_refused_under_another_filter_or_past_the_end(either, coordinate):
    gjc = coordinate()
    with refused("cursor_mismatch"):
        next(gjc.events(Cursor(0, None, ("turn.failed",)), kinds=["turn.completed"]))
    with refused("cursor_ahead"):
        next(gjc.events(Cursor(7)))
    with refused("invalid_argument"):
        next(gjc.events(kinds=["turn.complete"]))


def test_following_outlives_a_server_that_dies(sim, coordinate):
    gjc = coordinate()
    gjc.report("note")
    sim.crash("watch_events", skip=1)
    assert [event.kind for event in gjc.events(follow=False)] == ["report.written"]
