"""`get` and `require` give every whole value, on every version and at every length."""

import pytest

from tests.support.versions import CURRENT, NEWEST, OLDEST, every_way, on, versions

FOUR_LONG = [f"{n} " + "x" * 40_000 for n in range(4)]
HUGE = "가재 " * 50_000


@every_way
def test_a_fresh_session_has_no_goal_no_todos_and_no_reply(gjc, session):
    snap = gjc.snapshot()

    assert (snap.goal.objective.require(), snap.goal.status.get("not known")) == (None, None)
    assert (snap.todos.phases.require(), snap.gates.pending.require()) == ((), ())
    assert gjc.last_reply().require() is None


@every_way
def test_every_whole_value_of_a_snapshot_is_given(gjc, sim, repo):
    sim.add_session(repo, "after-turn")

    fields = {name: field for name, field in gjc.snapshot().fields.items() if field.has_value}

    assert {"state", "stats.cost", "context.percent", "goal.objective"} <= set(fields)
    assert {name: field.require() for name, field in fields.items()} == {
        name: field.value for name, field in fields.items()
    }


@every_way
def test_the_last_reply_is_given_when_it_is_long_or_not_the_last_message(gjc, session):
    session.say(HUGE)
    assert gjc.last_reply().require() == HUGE

    session.say("Let me ask.")
    session.ask("Which?")
    assert gjc.last_reply().require() == "Let me ask."


@every_way
@pytest.mark.slow
def test_a_transcript_of_several_pages_comes_whole_and_leaves_no_cursor(gjc, session):
    said = [*FOUR_LONG, HUGE, "The newest."]
    ids = [session.say(text) for text in said]

    whole, newer = gjc.transcript(), gjc.transcript(after=ids[-2])

    assert [entry.text for entry in whole.entries.require()] == said
    assert [entry.text for entry in newer.entries.require()] == ["The newest."]
    assert gjc.entry_text(None, ids[-2]).require() == HUGE
    assert session.open_cursors == 0


@versions(OLDEST, CURRENT)
def test_the_command_prints_the_newest_message_of_a_long_transcript(cli, session):
    for text in [*FOUR_LONG, "The newest."]:
        session.say(text)

    entries = cli("transcript", "--json").json["entries"]

    assert (entries["label"], entries["value"][-1]["text"]) == ("confirmed", "The newest.")


@on(CURRENT, NEWEST)
@pytest.mark.parametrize("count", [2, 205], ids=["whole", "partial"])
def test_a_saved_transcript_is_given_only_if_it_is_whole(gjc, session, count):
    for n in range(count):
        session.say(f"line {n}")
    session.kill()

    entries = gjc.transcript(session.id).entries

    assert len(entries.get(())) == (2 if count == 2 else 0)
