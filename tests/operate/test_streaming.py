"""`stream` and `tail` show a turn as it happens, and losing the relay loses no fact."""

import asyncio
import math
import threading

import pytest

from gjc_sdk import Answer, AsyncClient, ConsentError, Update
from gjc_sdk.live.streaming import LiveTurn
from gjc_sdk.live.updates import Updates
from gjc_sdk.testing import Turn
from tests.support.checks import eventually, refused
from tests.support.schemas import conforming
from tests.support.versions import CURRENT, NEWEST, OLDEST, RESIDENT, on, versions

REPLY = "The totals are rounded to cents now."


def kinds(updates):
    """The kinds in order, with a run of texts as one."""
    names = [update.kind for update in updates]
    return [
        k for k, before in zip(names, [None, *names], strict=False) if k != "text" or k != before
    ]


def text_of(updates):
    return "".join(update.text for update in updates if update.kind == "text")


@on(OLDEST, CURRENT, NEWEST)
def test_a_stream_gives_the_tools_the_text_and_the_outcome(gjc, sim, session):
    sim.script(Turn(REPLY, run=["echo", "hi"], seconds=0.2))

    updates = list(gjc.stream(session.id, "Round the totals."))

    assert kinds(updates) == ["tool_started", "tool_finished", "text", "ended"]
    assert (updates[0].tool, updates[0].call.arguments) == ("bash", {"command": "echo hi"})
    assert text_of(updates) == updates[-1].outcome.text == REPLY
    assert updates[-1].outcome.ok
    assert updates[-1].cost.require() == session.items("session.stats")[0]["cost"] > 0
    assert len(session.applied("turn.prompt")) == 1
    for update in updates:
        assert Update.from_dict(conforming(update.to_dict())) == update


@on(OLDEST, RESIDENT)
def test_a_question_comes_once_and_can_be_answered_in_the_loop(gjc, sim, session):
    sim.script(Turn(REPLY, question="Round up?"))
    asked = []

    for update in gjc.stream(session.id, "Go"):
        if update.kind == "question":
            asked.append(update.question.prompt)
            gjc.answer(session.id, update.question, Answer.choose("Yes"))

    assert (asked, update.outcome.text) == (["Round up?"], REPLY)


@on(OLDEST, RESIDENT)
def test_a_failed_turn_ends_its_stream_with_the_cause(gjc, sim, session):
    sim.script(Turn(error="You exceeded your current quota", http_status=429))

    *_, end = gjc.stream(session.id, "Go")

    failure = end.outcome.failure.require()
    assert (end.outcome.status, failure.status, failure.quota_spent) == ("exhausted", 429, True)


@on(OLDEST, CURRENT)
@pytest.mark.slow
def test_leaving_the_loop_leaves_the_turn_running_and_abort_stops_it(gjc, sim, session):
    sim.script(Turn(run=["true"], seconds=math.inf))

    for _ in gjc.stream(session.id, "Go"):
        break
    assert gjc.snapshot(session.id).state.require() == "working"
    sim.delay("turn.abort", 0.3, when="after")

    assert gjc.abort(session.id).applied.require() is True
    assert gjc.snapshot(session.id).state.require() == "idle"


@on(OLDEST, RESIDENT)
def test_a_dead_relay_is_a_gap_and_nothing_is_lost_or_sent_again(gjc, sim, session):
    sim.script(Turn(REPLY, run=["true"], seconds=math.inf))
    updates = []

    for update in gjc.stream(session.id, "Go"):
        updates.append(update)
        if update.kind == "tool_finished":
            sim.kill_relays()
        elif update.kind == "gap":
            session.finish_turn()

    assert [kind for kind in kinds(updates) if kind != "text"] == [
        "tool_started",
        "tool_finished",
        "gap",
        "ended",
    ]
    assert text_of(updates) == update.outcome.text == REPLY
    assert len(sim.calls("turn.prompt")) == 1


@on(RESIDENT)
def test_a_relay_that_dies_with_the_prompt_does_not_send_it_again(gjc, sim, session):
    sim.script(Turn(REPLY))
    sim.crash("turn.prompt", when="after")

    updates = list(gjc.stream(session.id, "Go"))

    assert text_of(updates) == updates[-1].outcome.text == REPLY
    assert len(sim.calls("turn.prompt")) == 1


@on(RESIDENT)
def test_a_stream_that_cannot_attach_polls(gjc, sim, session):
    sim.script(Turn(REPLY, run=["true"]))
    sim.crash("attach", times=None)

    updates = list(gjc.stream(session.id, "Go"))

    assert (text_of(updates), updates[-1].outcome.ok) == (REPLY, True)
    assert kinds(updates) == ["gap", "tool_started", "tool_finished", "text", "ended"]


@on(RESIDENT)
def test_nothing_attaches_without_consent_or_to_a_stopped_session(gjc, sim, session, connect):
    with refused("no_approver", ConsentError):
        next(connect().stream(session.id, "Go"))
    session.kill()
    for updates in (gjc.stream(session.id, "Go"), gjc.tail(session.id)):
        with refused("not_live"):
            next(updates)

    assert sim.calls("attach") == sim.calls("turn.prompt") == []


@on(RESIDENT)
def test_closing_the_client_in_the_loop_does_not_deny_the_prompt(gjc, sim, session, caplog):
    sim.script(Turn(run=["true"], seconds=math.inf))
    updates = gjc.stream(session.id, "Go", op_ref="mine")
    next(updates)

    gjc.close()
    with refused("client_closed") as caught:
        next(updates)

    assert (caught.value.certainty, caught.value.op_ref) == ("applied", "mine")
    assert caplog.records == []


def test_the_async_stream_is_the_same(sim, session, repo, anything):
    sim.script(Turn(REPLY))

    async def main():
        async with AsyncClient(repo, transport="resident", approver=anything) as gjc:
            return [update async for update in gjc.stream(session.id, "Go")]

    assert text_of(asyncio.run(main())) == REPLY


@on(OLDEST, RESIDENT, NEWEST)
def test_a_tail_shows_another_clients_turn_and_writes_nothing(gjc, sim, session, connect):
    session.say("An old reply.")
    sim.script(Turn(REPLY, run=["echo", "hi"], seconds=math.inf))
    gjc.send(session.id, "Go")
    updates = []

    for update in connect(transport="resident").tail(session.id, until_rest=True):
        updates.append(update)
        if update.kind == "tool_finished":
            session.finish_turn()

    assert kinds(updates) == ["tool_started", "tool_finished", "text", "ended"]
    assert (text_of(updates), update.turn.status) == (REPLY, "succeeded")
    assert [call.name for call in session.applied()] == ["turn.prompt"]


@on(OLDEST)
def test_a_tail_ends_when_its_session_is_closed(gjc, sim, session):
    def close_once_seen():
        eventually(lambda: sim.calls("context.get"))
        session.close()

    closer = threading.Thread(target=close_once_seen)
    closer.start()
    updates = list(gjc.tail(session.id))
    closer.join()

    assert updates == []


@pytest.mark.parametrize("lost", [(), (1,), (0, 2)])
def test_a_slow_reader_gets_the_text_whole_in_one_update(lost):
    updates, pieces = Updates(), ["한", "글 ", "is ", "whole"]

    for index in set(range(len(pieces))) - set(lost):
        content = [{"type": "text", "text": "".join(pieces[: index + 1])}]
        event = {
            "type": "message_update",
            "message": {"role": "assistant", "content": content},
            "assistantMessageEvent": {"type": "text_delta", "delta": pieces[index]},
        }
        updates.hear(event, with_text=True)

    assert (updates.take().text, updates.take()) == ("한글 is whole", None)


@pytest.mark.slow
@versions(OLDEST, CURRENT)
def test_an_end_that_a_query_shows_before_its_frames_keeps_the_reply(
    sim, session, connect, anything, tmp_path
):
    launcher = tmp_path / "launcher"
    late = r'^\{"type":"(event",.*Rounded|agent_end)'
    launcher.write_text(f"'{sim.program}' \"$@\" | grep --line-buffered -Ev '{late}'\n")
    sim.script(Turn("Rounded.", question="Sure?"))
    gjc, updates = connect(gjc=["sh", launcher], approver=anything), []

    for update in gjc.stream(session.id, "Go"):
        updates.append(update)
        if update.question:
            gjc.answer(session.id, update.question, Answer.choose("Yes"))

    assert (update.outcome.status, update.outcome.text) == ("succeeded", "Rounded.")
    assert text_of(updates) == "Rounded."


@pytest.mark.slow
@on(RESIDENT)
def test_a_slow_reader_gets_nothing_after_the_end(gjc, sim, session, monkeypatch):
    added, heard, add = [], [], Updates.add
    on_frame = LiveTurn._on_frame
    monkeypatch.setattr(Updates, "add", lambda *a, **k: (add(*a, **k), added.append(a[1])))
    monkeypatch.setattr(LiveTurn, "_on_frame", lambda *a: (on_frame(*a), heard.append(a[1])))
    sim.script(Turn(REPLY, question="Sure?"))
    updates = gjc.stream(session.id, "Go", timeout=5)
    gate = next(update.question for update in updates if update.question)

    eventually(lambda: "ended" in added)
    gjc.answer(session.id, gate, Answer.choose("Yes"))
    eventually(lambda: any(frame["type"] == "agent_end" for frame in heard))

    assert kinds(list(updates))[-1] == "ended"
