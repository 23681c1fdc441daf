"""The whole loop in one call, and in one command."""

import json
import math
import shlex
from concurrent.futures import ThreadPoolExecutor

import attrs
import pytest

from gjc_sdk import Answer
from gjc_sdk.cli import delegate
from gjc_sdk.coordinator import Delegation
from gjc_sdk.testing import Turn
from tests.support.checks import eventually, refused
from tests.support.docs import blocks

ASKS = Turn("Noted.", question="Round\x1b[2J how?", options=["Half up", "Half even"])


@pytest.mark.slow
def test_without_a_callback_a_question_is_returned_and_can_be_taken_up(either, coordinate):
    either.script(ASKS)
    waiting = coordinate().run("Fix the Größe of totals, please, today.")

    assert waiting.status == "waiting_for_answer"
    assert waiting.worktree.startswith("fix-the-groe-of-totals-")
    done = coordinate().resume(
        Delegation.from_json(waiting.to_json()), on_question=lambda _: Answer.choose("Half up")
    )
    assert (done.status, done.handle) == ("succeeded", waiting.handle)


@pytest.mark.slow
def test_two_tasks_run_side_by_side_in_one_repository(either, coordinate, repo):
    either.script(*(Turn(seconds=math.inf, run=["touch", name]) for name in "ab"))
    gjc, seen = coordinate(), ([], [])

    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(gjc.run, "Same task.", on_event=log.append) for log in seen]
        eventually(lambda: all(seen))
        for session in either.sessions():
            eventually(lambda s=session: any((s.cwd / name).exists() for name in "ab"))
            session.finish_turn()

    places = {session.cwd for session in either.sessions()}
    assert len(places - {repo}) == 2
    for run, log in zip(runs, seen, strict=True):
        assert run.result().status == "succeeded"
        assert {event.session_id for event in log} == {run.result().handle.session_id}


@pytest.mark.slow
def test_the_result_is_saved_even_if_the_stop_is_refused(sim, coordinate, tmp_path):
    sim.fail("stop_session", "close_failed")
    result = coordinate().run("Go.", save_to=tmp_path / "task.json", stop=True)

    saved = Delegation.from_json((tmp_path / "task.json").read_bytes())
    assert (saved, saved.turn.reply.require()) == (result, "Done.")
    assert saved.stopped.label == "unavailable"
    assert "not known to have stopped" in saved.problems[0]


@pytest.mark.slow
def test_a_file_that_holds_something_else_is_left_alone(sim, coordinate, tmp_path):
    gjc, notes, task = coordinate(), tmp_path / "notes", tmp_path / "task.json"
    notes.write_text("Mine.")
    gjc.run("One.", save_to=task)

    with refused("invalid_document"):
        gjc.run("Two.", save_to=notes)
    with refused("file_taken"):
        gjc.run("Two.", save_to=task)
    with refused("invalid_argument"):
        gjc.run("Two.", stop=True)
    assert (notes.read_text(), len(sim.sessions())) == ("Mine.", 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("play", "code", "state"),
    [(Turn(), 0, "succeeded"), (Turn(error="429"), 1, "failed"), (ASKS, 4, "waiting_for_answer")],
)
def test_the_command_exits_0_only_for_a_completed_turn(sim, cli, play, code, state):
    sim.script(play)
    ran = cli("delegate", "execute", "--allow", "sessions", "--json", stdin="Go.")
    assert (ran.code, ran.json["status"]) == (code, state)
    assert "turn.active" in ran.err


def test_the_command_needs_consent(sim, cli):
    ran = cli("delegate", "plan", "--json", stdin="Go.")
    assert (ran.code, ran.json["code"], sim.calls()) == (1, "no_approver", [])


@pytest.mark.slow
def test_a_person_attaches_from_anywhere_and_answers(sim, cli, repo, tmp_path, monkeypatch):
    sim.script(ASKS)
    monkeypatch.chdir(tmp_path)
    flags = ("--allow=sessions", "--worktree=totals", f"--repo={repo}")
    left = cli("delegate", "plan", *flags, stdin="Go.")
    assert "Branch: totals" in left.out
    (tmp_path / "tty").write_text("7\n2\n")
    monkeypatch.setattr(delegate, "_TERMINAL", tmp_path / "tty")

    done = cli(*shlex.split(left.out.rpartition("Go on with: ")[2])[1:])

    assert (done.code, done.out.splitlines()[-1]) == (0, "  | Noted.")
    assert "The question has 2 options." in done.err
    assert "\x1b" not in left.out + done.err
    assert sim.calls("submit_question_answer")[0].input["answer"] == {"selected": ["opt_1"]}


@pytest.mark.slow
def test_the_manuals_examples(sim, repo, monkeypatch, capsys):
    monkeypatch.chdir(repo)
    sim.script(ASKS)
    for code in blocks("docs/coordinator.md", "python"):
        exec(code, {})
    assert capsys.readouterr().out.splitlines().count("succeeded Noted.") == 1
    assert json.loads((repo / "cursor.json").read_text())["after_seq"] > 0


@pytest.mark.slow
def test_every_result_reads_back_equal(old_sim, coordinate):
    old_sim.script(ASKS)
    gjc = coordinate(stall_after=0.05)
    asked = gjc.run("One.")
    old_sim.misrecord("stuck")
    stalled = gjc.run("Two.")
    results = [asked, stalled, asked.turn, *asked.pending.require(), gjc.overview()]
    results += [gjc.sessions(), gjc.session_status(asked.handle), *gjc.events(follow=False)]

    for result in results:
        assert type(result).from_json(result.to_json()) == result
    assert attrs.evolve(stalled, tail=None) != stalled
    assert (asked.ok, asked.text, bool(asked)) == (False, None, False)
