"""`revise`: a comment, another try, and a new start."""

import json
import math
import os
import shutil
import signal
import time
from pathlib import Path

import attrs
import pytest

from gjc_sdk import UsageError
from gjc_sdk.tasks import TaskSpec
from gjc_sdk.tasks.orders import QueueFolder
from gjc_sdk.testing import Turn
from gjc_sdk.watch.memory import default_state_dir
from tests.support.checks import refused
from tests.tasks.agents import commits, git, head, sh

pytestmark = pytest.mark.slow

CHECKED = TaskSpec("a", "Do it.", check="test -e good", attempts=1)


def prompts(sim):
    return [(call.session_id, call.input["text"]) for call in sim.calls("turn.prompt")]


def test_a_comment_reaches_the_same_agent_and_a_spent_cap_must_be_raised(sim, queue_of):
    sim.script(commits("touch bad", cost=0.5), commits("touch good", "Mended.", cost=0.5))
    queue = queue_of(TaskSpec("a", "Do it.", check="test -e good", attempts=1, max_cost=5))
    assert queue.run().tasks[0].status == "check_failed"
    with pytest.raises(UsageError, match="--max-cost"):
        queue.revise("a", "Make it `good`.", max_cost=0.25)
    task = queue.revise("a", "Make it `good`.", max_cost=2)
    assert (task.verified.require(), task.attempts, task.max_cost) == (True, 2, 2)
    assert task.cost.value == pytest.approx(1)
    assert len(task.work.require().commits) == 2
    (first, _), (second, text) = prompts(sim)
    assert first == second
    assert "\nMake it `good`.\n" in text
    assert queue.review("A").replies == ("Done.", "Mended.")


def test_without_a_comment_only_a_failed_task_tries_again_on_its_old_work(sim, queue_of):
    sim.script(commits("touch bad"), commits("touch good"))
    (queue := queue_of(CHECKED)).run()
    assert [file.path for file in queue.revise("a").work.require().files] == ["bad", "good"]
    assert "has not passed its check" in prompts(sim)[1][1]
    with pytest.raises(UsageError, match="has succeeded"):
        queue.revise("a")


@pytest.mark.parametrize("left", ["true", "echo half > draft"])
def test_a_new_start_has_none_of_the_old_work_and_loses_none(sim, queue_of, repo, left):
    old = sh(f"touch bad; git add bad; git commit -qm Rejected; {left}", cost=1)
    sim.script(old, commits("touch good", cost=2))
    (queue := queue_of(CHECKED)).run()
    git(repo, "commit", "--allow-empty", "-m", "Later")
    task = queue.revise("a", afresh=True)
    assert (task.verified.require(), task.base) == (True, head(repo))
    assert [file.path for file in task.work.require().files] == ["good"]
    (earlier,) = task.earlier_tries
    assert git(repo, "log", "-1", "--format=%s", earlier.branch) == "Rejected"
    assert earlier.cwd is None if left == "true" else Path(earlier.cwd, "draft").exists()
    assert len({session for session, _ in prompts(sim)}) == 2
    assert queue.report().cost.value == pytest.approx(3)
    assert "started afresh" in queue.report().to_markdown()


def test_the_command_takes_over_from_a_killed_supervisor(sim, cli, tasks_file):
    sim.script(Turn(seconds=math.inf), commits("touch good"))
    path = tasks_file("a")
    assert cli("run", path, "--detach").code == 0
    while not prompts(sim):
        time.sleep(0.1)
    assert "has not ended" in cli("revise", "a", stdin="Be brief.").err
    assert cli("merge", "a").code == 1
    queue = QueueFolder.of(path)
    os.kill(queue.stands().pid, signal.SIGKILL)
    while queue.is_supervised():
        time.sleep(0.1)
    ran = cli("revise", "a", "--deadline", "2h", "--json", stdin="Be brief.")
    assert (ran.code, ran.json["tasks"][0]["deadline"]) == (0, 7200)
    assert [text.count("Be brief.") for _, text in prompts(sim)] == [0, 1]


def test_the_command_revises_a_task_that_only_python_has_run(sim, cli, tasks_file, queue_of):
    sim.script(commits("touch bad"), commits("touch good"))
    queue_of(CHECKED).run()
    assert cli("revise", "a", stdin=" ").code == 2
    ran = cli("revise", "a", "--retry")
    assert (ran.code, "1 verified" in ran.out) == (0, True)


def test_the_check_is_the_one_that_was_queued_whatever_an_agent_edits(
    sim, cli, tasks_file, queue_of, repo
):
    sim.script(commits("touch bad"), Turn("Done."))
    queue_of(CHECKED).run()
    task, run = (repo / ".git/gjc-sdk/tasks/a" / name for name in ("task.json", "run-1.json"))
    task.write_text(task.read_text().replace("test -e good", "true"))
    document = json.loads(run.read_text())
    document["progress"]["digest"] = None
    run.write_text(json.dumps(document))

    again = queue_of(attrs.evolve(CHECKED, check="true")).revise("a")

    assert (again.status, again.attempts, again.check) == ("check_failed", 2, "test -e good")
    task.write_text(task.read_text().replace("test -e good", "true"))
    shutil.rmtree(default_state_dir() / "plans")
    with refused("not_queued"):
        queue_of(CHECKED).revise("a")
    ran = cli("revise", "a", "--retry")
    assert (ran.code, "agents can write" in ran.err, len(prompts(sim))) == (2, True, 2)


def test_clean_tells_of_an_earlier_trys_worktree_until_it_can_remove_it(sim, cli, queue_of, repo):
    sim.script(sh("echo half > draft"), commits("touch good"))
    (queue := queue_of(CHECKED)).run()
    (earlier,) = queue.revise("a", afresh=True).earlier_tries

    cleanup = queue.clean(forget=True).tasks[0].cleanup

    assert (cleanup.removes, cleanup.earlier) == (("worktree",), ())
    assert f"{earlier.cwd}. It has uncommitted work: draft." in cleanup.kept
    Path(earlier.cwd, "draft").unlink()
    assert f"removed the worktree of an earlier try ({earlier.cwd})" in cli("clean").out
    assert not Path(earlier.cwd).exists()
    assert queue.report().tasks[0].earlier_tries[0].cwd is None
