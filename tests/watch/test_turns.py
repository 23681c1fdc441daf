"""Every turn is reported once, with how it ended; and a session's end, with its cause."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice

import pytest

from gjc_sdk import AllowList
from gjc_sdk._base.time import now
from gjc_sdk.testing import Turn
from gjc_sdk.watch import ContextStore
from gjc_sdk.watch.events import WORTH_A_MESSAGE
from gjc_sdk.watch.observers import MAX_HELD
from tests.support.checks import eventually, is_running, refused
from tests.support.repos import make_repo
from tests.support.versions import NEWEST, versions

INSTANT = 1e-9
QUOTA = Turn(error="You exceeded your current quota. Try again in 2 hours.", http_status=429)
MIXED = [Turn("One."), QUOTA, Turn(""), Turn(error="Bad", http_status=400), Turn("Two.")]


@pytest.fixture
def play(connect):
    sender = connect(transport="resident", approver=AllowList("turn.prompt"))

    def play(sim, session, *turns):
        sim.script(*turns)
        for _ in turns:
            sender.send(session.id, "Go on.")

    return play


def ends(events):
    return [(e.type, e.status) for e in events if e.type in ("work_finished", "turn_failed")]


def wakes(event):
    return event.type in WORTH_A_MESSAGE or event.category in WORTH_A_MESSAGE


@pytest.mark.slow
@pytest.mark.parametrize("which", ["sim", "old_sim"])
def test_each_turn_between_two_looks_of_a_settled_session(which, request, repo, connect, state):
    sim = request.getfixturevalue(which)
    session = sim.add_session(repo, "after-turn")
    gjc = connect(transport="resident", approver=AllowList("turn.prompt"))

    def look():
        return list(gjc.watch(state_dir=state, once=True, settle=INSTANT))

    assert ends(look() + look()) == []
    before = gjc.transcript().position
    sim.script(*MIXED)
    for _ in MIXED:
        gjc.send(session.id, "Go on.")

    events = look()

    assert [event.type for event in events[::2]] == ["work_started"] * 5
    assert [(e.type, e.status, e.reason, e.quota_spent) for e in events[1::2]] == [
        ("work_finished", "succeeded", None, None),
        ("turn_failed", "exhausted", "http_429", True),
        ("work_finished", "no_result", None, None),
        ("turn_failed", "failed", "http_400", False),
        ("work_finished", "succeeded", None, None),
    ]
    prompts = [e.id for e in gjc.transcript(after=before).entries.require() if e.role == "user"]
    assert [event.turn_id for event in events[1::2]] == prompts
    assert look() + look() == []


def test_the_providers_words_are_only_in_the_context(sim, session, look, play, state):
    look()
    play(sim, session, QUOTA)

    _, failed = look()

    assert (failed.http_status, wakes(failed)) == (429, True)
    assert (failed.resets_at - failed.observed_at).total_seconds() == pytest.approx(7200, abs=120)
    assert "exceeded" not in failed.to_json()
    turn = ContextStore(state).fetch(failed.context_id).snapshot.activity.last_turn.require()
    assert "exceeded your current quota" in turn.failure.message


def test_a_failure_is_reported_though_a_goal_stays_active(sim, session, look, play):
    look()
    play(sim, session, QUOTA)
    session.set(
        "goal.list/get", [{"enabled": True, "goal": {"objective": "x", "status": "active"}}]
    )

    assert ends(look()) == [("turn_failed", "exhausted")]
    assert look() == []


@pytest.mark.slow
def test_a_history_that_outgrew_a_page_is_judged_by_the_hosts_events(sim, session, look, play):
    play(sim, session, Turn("x" * 150_000), Turn("y" * 150_000))
    look()
    play(sim, session, *MIXED, Turn(seconds=math.inf))

    events = look()

    statuses = ["succeeded", "failed", "no_result", "failed", "succeeded"]
    assert [status for _, status in ends(events)] == statuses
    assert events[-1].type == "work_started"


def test_a_turn_that_was_broken_off_is_reported_as_unknown(sim, session, look, play):
    look()
    session.say("Go on.", "user")

    assert look() == []
    assert ends(look()) == [("work_finished", "unknown")]


@pytest.mark.slow
def test_a_new_session_has_its_first_turn_reported(sim, repo, look, play):
    look()
    play(sim, sim.add_session(repo), Turn())

    assert [e.type for e in look()] == ["session_appeared", "work_started", "work_finished"]


def test_a_session_that_came_and_went_between_two_looks(sim, repo, look, play):
    look()
    play(sim, session := sim.add_session(repo), QUOTA)
    session.close()

    events = look() + look() + look() + look()

    assert [e.type for e in events] == ["work_started", "turn_failed", "session_ended"]
    assert (events[-1].missed_turns, wakes(events[-1])) == (False, False)


def test_it_says_when_turns_may_have_been_missed(sim, session, look, play):
    play(sim, session, Turn())
    look()
    session.set("transcript.list", [])
    play(sim, session, Turn())
    assert [(e.type, e.reason) for e in look() if e.type != "work_started"] == [
        ("turns_missed", "history_rewritten"),
        ("work_finished", None),
    ]

    for query in ("session.branch_candidates", "transcript.list"):
        sim.fail(query, times=None)
    play(sim, session, QUOTA)
    unread = look() + look(settle=INSTANT) + look(settle=INSTANT)
    assert [(e.type, e.reason) for e in unread] == [("turns_missed", "history_unreadable")]
    sim.clear_faults()
    assert ends(look()) == [("turn_failed", "exhausted")]


def test_the_brokers_routine_renewal_wakes_no_host(sim, session, look):
    def is_queried(marked, beat):
        session.set_row(activity={"state": "idle", "at": marked}, lastHeartbeatAt=beat)
        sim.clear_calls()
        look(settle=INSTANT)
        return bool(sim.calls("context.get"))

    assert [is_queried(0, 0) for _ in range(3)] == [True, True, False]
    assert not is_queried(0, 500_000)
    assert not is_queried(562_000, 562_000)
    assert not is_queried(562_000, 562_000)
    assert is_queried(570_000, 570_000)
    # A watcher that looks every five minutes reads once in vain, and then lets the host exit.
    assert [is_queried(at, at) for at in (870_000, 1_170_000, 1_470_000)] == [True, False, False]
    assert [is_queried(at, at) for at in (1_532_000, 1_832_000)] == [False, True]


def test_the_oldest_gjc_tells_a_close_from_a_crash_by_its_list(old_sim, repo, connect, state):
    closed, killed = old_sim.add_session(repo, "streaming"), old_sim.add_session(repo)
    gjc = connect()
    list(gjc.watch(state_dir=state, once=True))
    closed.close()
    killed.kill()

    events = [event for _ in range(2) for event in gjc.watch(state_dir=state, once=True)]

    assert {(e.session_id, e.reason, wakes(e), e.missed_turns) for e in events} == {
        (closed.id, "closed", False, True),
        (killed.id, "crashed", True, True),
    }


@pytest.mark.slow
def test_a_few_working_sessions_are_listened_to_until_they_settle(sim, repo, client):
    sessions = {s.id: s for s in (sim.add_session(repo, "streaming") for _ in range(MAX_HELD + 1))}
    with closing(client.watch(interval=0.1, settle=INSTANT)) as events:
        list(islice(events, len(sessions)))
        for session in sessions.values():
            session.ask("Round?")
        list(islice(events, len(sessions)))
        relays = {call.session_id: call.pid for call in sim.wait_for("event_replay", MAX_HELD)}
        (unheard,) = sessions.keys() - relays.keys()
        heard, resting, *_ = relays
        sessions[heard].close()
        eventually(lambda: not is_running(relays[heard]))
        sessions[unheard].kill()
        ended = list(islice((e for e in events if e.type == "session_ended"), 2))
        assert {(e.session_id, e.reason, wakes(e)) for e in ended} == {
            (heard, "closed", False),
            (unheard, "not_live", True),
        }

        sessions[resting].finish_turn()
        next(event for event in events if event.type == "work_finished")
        for _ in range(3):  # Each takes at least one more look.
            sim.add_session(repo)
            next(event for event in events if event.type == "session_appeared")
        assert not is_running(relays[resting])


@pytest.mark.slow
def test_one_watcher_covers_several_repositories_or_all(sim, repo, tmp_path, cli, look):
    other, third = make_repo(tmp_path / "other"), make_repo(tmp_path / "third")
    here, there, beyond = (sim.add_session(place) for place in (repo, other, third))

    assert [event.session_id for event in look()] == [here.id]
    assert [(e.session_id, e.repo) for e in look(repos=[other])] == [(there.id, str(other))]
    assert {event.session_id for event in look(scope="all")} == {beyond.id}
    lines = cli("watch", "--once", "--transport", "resident", "--repo", other, "--repo", third).out
    assert {tuple(line.split()[1:3]) for line in lines.splitlines()} == {
        ("other", there.id),
        ("third", beyond.id),
    }
    with refused("invalid_repo"):
        look(repos=[tmp_path / "nowhere"])


@pytest.mark.slow
def test_a_look_lists_twice_however_many_sessions_there_are(sim, repo, gjc):
    for _ in range(3):
        sim.add_session(repo, "streaming")

    assert len(list(gjc.watch(once=True))) == 3
    assert (len(sim.calls("session.list")), sim.calls("session.inspect")) == (2, [])


@versions(NEWEST)
@pytest.mark.slow
def test_a_tool_is_a_stall_only_once_its_output_has_stopped(sim, session, client, play, repo):
    ticks = "for n in $(seq 600); do [ -e quiet ] || echo $n; [ -e end ] && exit; sleep 0.05; done"
    with closing(client.watch(interval=0.1, no_progress_after=1)) as events:
        next(events)
        play(sim, session, Turn(run=["sh", "-c", ticks]))
        assert next(events).type == "work_started"
        with ThreadPoolExecutor() as pool:
            stall = pool.submit(next, events)
            sim.wait_for("event_replay", timeout=30)
            time.sleep(1.5)
            silenced = now()
            (repo / "quiet").touch()
    (repo / "end").touch()

    event = stall.result()
    assert (event.type, event.reason, event.tool) == ("no_progress", "tool", "bash")
    assert event.observed_at > silenced


def test_a_tool_whose_output_is_hidden_is_no_stall(sim, session, look):
    call = {"type": "toolCall", "id": "c", "name": "bash", "arguments": {}}
    session.set("transcript.list", [{"id": "a", "role": "assistant", "content": [call]}])
    session.update("context.get", isStreaming=True)
    look()

    assert look(no_progress_after=INSTANT) == []
