"""What holds for every path through the runner's table of transitions."""

from gjc_sdk.runner.phases import BEFORE_SENDING, TRANSITIONS, Event, Phase


def reachable(start, without=()):
    found, new = set(), {start}
    while new:
        found |= new
        steps = TRANSITIONS.items()
        new = {to for (at, event), to in steps if at in found and event not in without} - found
    return found


def test_every_phase_can_be_reached_and_can_come_to_an_end():
    assert reachable(Phase.NEW) == set(Phase)
    assert all(Phase.DONE in reachable(phase) for phase in Phase)
    assert {event for _, event in TRANSITIONS} == set(Event)


def test_no_prompt_is_followed_that_was_not_saved_as_going_out():
    assert not reachable(Phase.NEW, without=[Event.GOING_OUT]) & {Phase.SENDING, Phase.FOLLOWING}


def test_a_prompt_that_may_be_out_is_taken_back_only_if_it_had_no_effect():
    back = {
        event
        for (at, event), to in TRANSITIONS.items()
        if at is Phase.SENDING and to in BEFORE_SENDING
    }

    assert back == {Event.REFUSED, Event.NOTHING_SAVED}


def test_a_task_that_is_over_sends_nothing_until_it_is_given_a_new_prompt():
    assert reachable(Phase.ENDING, without=[Event.SET_ASIDE]) == {Phase.ENDING, Phase.DONE}
