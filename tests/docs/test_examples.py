"""The programs of the manual, each as a real process."""

import math
import subprocess
import sys

import pytest

from gjc_sdk import AllowList, Answer
from gjc_sdk.testing import Turn
from tests.support.docs import ROOT

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "docs" / "examples"


@pytest.fixture
def run(repo, sim):
    def run(name, *arguments, stdin=""):
        argv = [sys.executable, EXAMPLES / f"{name}.py", *arguments]
        done = subprocess.run(argv, cwd=repo, input=stdin, capture_output=True, text=True)
        return (done.stdout + done.stderr).splitlines()

    return run


def test_none_needs_more_than_twenty_lines():
    lengths = [len(path.read_text().splitlines()) for path in EXAMPLES.glob("*.py")]
    assert max(lengths) <= 20


def test_find_tells_which_sessions_may_be_driven(run, sim, repo, session):
    session.update("session.metadata", name="Totals")
    (killed := sim.add_session(repo)).kill()

    assert sorted(run("find")) == sorted(
        [f"{session.id} may be driven: 'Totals'", f"{killed.id} may not be driven: not_live"]
    )


def test_diagnose_tells_waiting_from_idle_gone_and_not_known(run, sim, session):
    assert run("diagnose", session.id, "60") == ["idle"]
    session.ask("Sure?")
    assert run("diagnose", session.id, "60") == ["waiting_for_answer"]
    session.kill()
    assert run("diagnose", session.id, "60") == ["gone"]
    assert run("diagnose", "other", "60") == ["not known: no_such_session"]


def test_diagnose_suspects_a_session_that_streams_without_change(run, session):
    session.load("streaming")
    assert run("diagnose", session.id, "6") == ["perhaps stuck"]


def test_send_once_looks_up_what_an_earlier_run_left_uncertain(run, sim, session):
    sim.script(Turn("Rounded.", seconds=math.inf))
    sim.crash("turn.prompt", when="after")
    sim.fail("turn.prompt_status", skip=1)
    assert "UncertainError" in run("send_once")[-1]

    session.finish_turn()
    assert run("send_once") == ["succeeded 'Rounded.'"]
    assert len(sim.calls("turn.prompt")) == 1


def test_follow_gives_everything_and_then_only_what_is_new(run, session):
    session.load("after-turn")
    entries, files = session.items("transcript.list"), session.items("diff.list_files")
    assert len(run("follow")) == len(entries) + len(files)

    session.say("One more thing.")
    assert run("follow")[: -len(files)] == ["assistant 'One more thing.'"]


def test_converse_asks_again_after_a_mistyped_answer(run, sim, session):
    sim.script(Turn("Rounded down.", question="Up or down?", options=["Up", "Down"]))
    asked = "'Up or down?' {'1': 'Up', '2': 'Down'} "

    assert run("converse", stdin="dwon\n2\n") == [
        f"{asked}Please type one of the numbers.",
        f"{asked}succeeded 'Rounded down.'",
    ]
    assert len(sim.calls("turn.prompt")) == len(sim.calls("workflow.gate_answer")) == 1


def test_converse_first_answers_what_an_earlier_run_left_open(run, sim, session):
    sim.script(Turn(question="Up or down?"), Turn("Rounded."))
    assert "EOFError" in run("converse")[-1]

    assert run("converse", stdin="1\n")[-1].endswith("succeeded 'Rounded.'")
    assert len(session.applied("workflow.gate_answer")) == 1


def test_converse_goes_on_if_its_question_was_answered_elsewhere(sim, repo, session, connect):
    sim.script(Turn("Rounded.", question="Up or down?", options=["Up", "Down"]))
    argv, pipe = [sys.executable, EXAMPLES / "converse.py"], subprocess.PIPE
    with subprocess.Popen(argv, cwd=repo, stdin=pipe, stdout=pipe, text=True) as program:
        program.stdout.read(1)  # It has asked.
        gjc = connect(approver=AllowList("workflow.gate_answer"))
        gjc.answer(None, gjc.snapshot().gates.pending.require()[0], Answer.choose("Down"))

        assert program.communicate("1\n")[0].endswith("succeeded 'Rounded.'\n")
    assert len(sim.calls("workflow.gate_answer")) == 1
