"""The Coordinator client against a real GJC."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from gjc_sdk import AllowList, Answer
from gjc_sdk.coordinator import Coordinator
from tests.support.checks import refused, told
from tests.support.repos import git

pytestmark = pytest.mark.real_gjc

ALLOW = AllowList("sessions", "questions", "reports")


@pytest.fixture
def coordinator(repo, real):
    (repo / ".git/info").mkdir(exist_ok=True)
    (repo / ".git/info/exclude").write_text(".worktrees/\n.gjc/\n")
    with Coordinator(repo, approver=ALLOW, force_stop=True, stall_after=20) as client:
        yield client


def test_start_prompt_question_answer_result(coordinator, repo):
    session = coordinator.start_session(worktree="rounding")
    assert [row.id for row in coordinator.sessions()] == [session.session_id]

    handle = coordinator.send(session, "Ask me about rounding.", op_ref="first")
    assert coordinator.send(session, "Ask me about rounding.", op_ref="first") == handle
    (question,) = coordinator.wait(handle, timeout=60).questions.require()
    assert question.prompt == "How should totals be rounded?"
    assert coordinator.answer(session, question, Answer.choose("half up")).applied.require()
    with refused("already_answered"):
        coordinator.answer(session, question, Answer.choose("half up"))

    turn = coordinator.wait(handle, timeout=60)
    assert (turn.state, told(turn.reply)) == ("completed", ("confirmed", None, "Thanks, noted."))
    assert coordinator.tail(session).require() == "Thanks, noted."
    kinds = [event.kind for event in coordinator.events(session=session, follow=False)]
    assert kinds.index("question.opened") < kinds.index("turn.completed")
    assert coordinator.artifact("README.md").require() == "A shop.\n"
    coordinator.report("reviewed", session=session, evidence=["README.md"])
    assert [report.status for report in coordinator.overview().reports] == ["reviewed"]
    assert "[rounding]" in git(repo, "worktree", "list")
    assert coordinator.stop_session(session, force=True).applied.require()
    assert not coordinator.sessions()


def test_two_tasks_run_side_by_side(coordinator, repo, tmp_path):
    def run(name):
        return coordinator.run(
            f"Ask about {name}.",
            on_question=lambda question: Answer.text("To the cent."),
            save_to=tmp_path / f"{name}.json",
            stop=True,
            timeout=180,
        )

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(run, ("totals", "taxes")))

    for result in results:
        assert (result.state, result.problems) == ("completed", ())
        assert result.turn.reply.require() == "Thanks, noted."
        assert result.stopped.require()
        assert f"[{result.worktree}]" in git(repo, "worktree", "list")
    assert results[0].worktree != results[1].worktree


def test_the_command_leaves_a_question_waiting_and_attaches_again(coordinator, cli):
    asked = cli("delegate", "plan", "--allow", "sessions", "--json", stdin="Ask about rounding.")
    assert (asked.code, asked.json["state"]) == (4, "waiting_for_answer")

    handle, (question,) = asked.json["handle"], asked.json["turn"]["questions"]["value"]
    coordinator.answer(handle["session_id"], question["id"], Answer.choose("Half up"))

    done = cli("delegate", "attach", handle["turn_id"])
    assert (done.code, done.out.splitlines()[-1]) == (0, "Thanks, noted.")
