"""The queue on the simulator: slots, questions, caps, quotas, and going on after a crash."""

import asyncio
import math
import shlex
import subprocess
import sys

import pytest

from gjc_sdk import Answer, ConsentError, UsageError
from gjc_sdk.tasks import AsyncTaskQueue, Report, TaskSpec
from gjc_sdk.testing import Turn
from tests.support.docs import ROOT
from tests.support.repos import git, make_repo

pytestmark = pytest.mark.slow

COMMIT = ["sh", "-c", "echo 1 > rules; git add rules; git commit -qm 'List the rules'"]
SPENT = "You exceeded your current quota, please check your plan and billing details."


def prompts(sim):
    return [call.input["text"] for call in sim.calls("turn.prompt")]


def statuses(report):
    return [task.status for task in report.tasks]


def test_the_manuals_night_runs_reports_and_clears_up(sim, repo):
    example = ROOT / "docs/examples/night.py"
    sim.script(Turn("Wrote them.", run=COMMIT))

    subprocess.run([sys.executable, example], cwd=repo, check=True)

    assert len(example.read_text().splitlines()) <= 15
    written = (repo / "report.md").read_text()
    assert "4 tasks: 4 succeeded but unchecked." in written
    assert "List the rules" in written
    assert len({session.cwd for session in sim.sessions()}) == 4
    assert len(git(repo, "worktree", "list").splitlines()) == 1
    assert len(git(repo, "branch", "--list", "test-*").split()) == 1


def test_a_new_task_runs_and_a_changed_one_is_pointed_out(sim, cli, tasks_file):
    sim.script(
        Turn("\x1b[2J```\n# Owned", run=COMMIT, cost=1.5), Turn(error="No.", http_status=400)
    )
    path = tasks_file("taxes")
    assert "start" in cli("run", path, "--dry-run").out
    assert prompts(sim) == []
    assert cli("run", path).code == 0

    ran = cli("run", tasks_file("cart", taxes="Something else."), "--json")

    cart, taxes = Report.from_dict(ran.json).tasks
    assert (ran.code, prompts(sim)) == (1, ["Do taxes.", "Do cart."])
    assert (cart.status, taxes.status, taxes.reason) == ("failed", "not_started", "name_taken")
    assert (taxes.text, "Its prompt was not sent" in taxes.message) == (None, True)
    assert cli("report", path, "--json").json["tasks"][1]["reason"] == "name_taken"
    taxes, _ = Report.from_dict(cli("report", "--json").json).tasks
    assert taxes.cost.require() == pytest.approx(1.5)
    assert [commit.subject for commit in taxes.changes.require().commits] == ["List the rules"]
    assert "````text\n\\x1b[2J```\n# Owned\n````" in cli("report", "--markdown").out
    assert "  | \\x1b[2J```\n  | # Owned" in cli("report").out


def test_a_question_gives_up_its_slot_and_its_command_answers_it(sim, cli, tasks_file):
    sim.script(Turn("Rounded.", question="Round up?"))
    path = tasks_file("asks", "other")

    first = cli("run", path, "--parallel", 1)

    assert first.code == 4
    assert "2 tasks: 1 waiting for answer, 1 succeeded" in first.out
    assert "Round up?" in first.err
    command = first.out.partition("Answer with: gjc-sdk ")[2].splitlines()[0]
    assert cli(*shlex.split(command.replace("NUMBER", "1"))).code == 0
    assert cli("run", path).code == 0
    assert prompts(sim) == ["Do asks.", "Do other."]


def test_a_run_that_waits_takes_up_an_answer_given_elsewhere(sim, queue_of, connect):
    sim.script(Turn("Rounded.", question="Round up?"))
    person = connect(approver=lambda request: True)

    def on_change(task):
        for gate in task.questions:
            person.answer(task.session_id, gate, Answer.choose("Yes"))

    report = queue_of("asks").run(wait_for_answers=True, on_change=on_change)

    assert report.tasks[0].text == "Rounded."


def test_the_cap_on_the_whole_counts_running_tasks_and_earlier_runs(sim, queue_of):
    sim.script(*[Turn(cost=5, seconds=math.inf)] * 2)  # Each spends 4, and then hangs.
    queue = queue_of("a", "b", "c")

    report = queue.run(parallel=2, max_total_cost=6, timeout=45)

    assert statuses(report) == ["over_budget", "over_budget", "not_started"]
    assert {task.reason for task in report.tasks} == {"max_total_cost"}
    assert all(task.stopped.require() for task in report.tasks[:2])
    assert 6 <= report.cost.value <= 8
    assert queue.run(max_total_cost=6).stopped_by == "max_total_cost"
    assert len(prompts(sim)) == 2


def test_each_task_keeps_its_own_limits_and_repository(sim, queue_of, tmp_path):
    other = make_repo(tmp_path / "other")
    sim.fail("session.close", "unavailable")  # Closing is what stops the work, so it is retried.
    sim.script(Turn(cost=5, seconds=math.inf), Turn(seconds=math.inf))
    tasks = TaskSpec("dear", "Spend.", max_cost=1), TaskSpec("slow", "Go.", repo=other, deadline=1)

    dear, slow = queue_of(*tasks).run(parallel=1).tasks

    assert (dear.status, dear.reason, slow.status) == ("over_budget", "max_cost", "timed_out")
    assert slow.cwd.startswith(str(other))
    assert not any(session.row["live"] for session in sim.sessions())


def test_a_task_that_the_end_of_the_time_kept_from_starting_starts_next_time(sim, repo):
    sim.delay("session.create", 1)
    tasks = [TaskSpec("a", "Do a.")]

    async def main():
        async with AsyncTaskQueue(tasks, repo=repo, approver=lambda request: True) as queue:
            return await queue.run(timeout=0.9), await queue.run()

    first, second = asyncio.run(main())

    assert (statuses(first), second.ok, prompts(sim)) == (["not_started"], True, ["Do a."])


def test_a_spent_quota_stops_the_queue_with_exit_75_and_the_next_run_goes_on(sim, cli, tasks_file):
    sim.script(Turn(error=SPENT, http_status=429))
    path = tasks_file("a", "b")

    ran = cli("run", path, "--parallel", 1, "--json")

    assert (ran.code, statuses(Report.from_dict(ran.json))) == (75, ["exhausted", "not_started"])
    assert cli("run", path, "--parallel", 1).code == 0
    assert (len(prompts(sim)), len(sim.sessions())) == (3, 2)


def test_a_run_that_waits_for_the_quota_has_the_task_go_on_in_its_session(sim, queue_of):
    refusal = Turn(error="Out of credits. Try again in 2s.", http_status=429, run=COMMIT, cost=1)
    sim.script(refusal, Turn("Finished.", cost=2))

    report = queue_of("a", "b").run(parallel=1, wait_for_quota=True)

    assert (report.ok, report.stopped_by, report.tasks[0].text) == (True, None, "Finished.")
    first, again, last = prompts(sim)
    assert (first, "quota had run out" in again, last) == ("Do a.", True, "Do b.")
    assert len(report.tasks[0].changes.require().commits) == 1
    assert [session.row["live"] for session in sim.sessions()] == [False, False]


def test_a_prompt_on_stdin_runs_in_the_checkout_and_can_be_run_again(sim, repo, cli, tasks_file):
    for _ in range(2):
        ran = cli("run", stdin="Say it.")
        assert (ran.code, "  | Done." in ran.out) == (0, True)

    assert [session.cwd for session in sim.sessions()] == [repo, repo]


def test_a_task_that_cannot_start_does_not_stop_the_others(sim, queue_of):
    report = queue_of(TaskSpec("odd", "Go.", model="no/such"), "b").run(parallel=2)

    assert statuses(report) == ["not_started", "succeeded"]
    assert "no/such" in report.tasks[0].message
    assert queue_of("odd").run().ok


def test_a_task_whose_record_is_damaged_is_not_sent_again(sim, repo, queue_of):
    (folder := repo / ".git/gjc-sdk/tasks/a").mkdir(parents=True)
    (folder / "task.json").write_text("{")

    (task,) = queue_of("a").run().tasks

    assert (task.status, task.reason, sim.calls()) == ("unknown", "invalid_document", [])


def test_nothing_starts_without_whole_consent_or_with_a_bad_argument(sim, queue_of):
    with pytest.raises(ConsentError, match=r"session\.close"):
        queue_of("a", allow="session.create,turn.prompt").run()
    with pytest.raises(UsageError, match="parallel"):
        queue_of("a").run(parallel=0)
    assert sim.calls() == []


def test_ctrl_c_after_a_prompt_does_not_say_that_nothing_was_done(
    sim, cli, tasks_file, monkeypatch
):
    sim.script(Turn(seconds=math.inf))

    def interrupt(_board, task):
        if task.status == "running":
            raise KeyboardInterrupt

    monkeypatch.setattr("gjc_sdk.cli.views.tasks._Board.on_change", interrupt)

    assert cli("run", tasks_file("a")).code == 4
