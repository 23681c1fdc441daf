"""`clean` removes what is finished, and never work that exists nowhere else."""

import shutil
import subprocess
from pathlib import Path

import attrs
import pytest

from gjc_sdk import AsyncClient
from gjc_sdk.tasks import Report
from gjc_sdk.testing import Turn
from tests.support.hosts import missed_heartbeat
from tests.support.repos import git

COMMIT = "echo 1 > rules; git add rules; git commit -qm Rules"

# What a user or an agent left in the worktree, and a word of the reason for keeping it.
KEPT = {
    "echo 1 > notes.txt": "notes.txt",
    "echo 2 >> README.md; git update-index --assume-unchanged README.md": "README.md",
    "echo 1 > findings.log": "findings.log",
    f"git checkout -q --detach; {COMMIT}": "on no branch",
    "git worktree lock .": "a lock",
}
UNDO = (
    "git update-index --no-assume-unchanged README.md; git worktree unlock .; "
    "git checkout -qf a; git clean -qfx"
)


@pytest.mark.slow
def test_a_worktree_stays_while_it_holds_anything_of_its_own(sim, repo, queue_of):
    def sh(command):
        subprocess.run(command, shell=True, cwd=cwd, check=True, capture_output=True)

    (repo / ".git/info/exclude").write_text("/.worktrees/\n*.log\n__pycache__/\n")
    queue = queue_of("a")
    cwd = Path(queue.run().tasks[0].cwd)
    for command, word in KEPT.items():
        sh(command)
        cleanup = queue.clean(forget=True).tasks[0].cleanup
        assert (word in cleanup.kept, cleanup.removes, cwd.exists()) == (True, (), True)
        sh(UNDO)
    visitor = sim.add_session(cwd)
    assert visitor.id in queue.clean().tasks[0].cleanup.kept
    visitor.close()
    sh("mkdir -p .gjc/state/sdk; touch .gjc/state/sdk/a .DS_Store")
    (cwd / "node_modules").symlink_to(repo / "node_modules")

    assert queue.clean().tasks[0].cleanup.removes == ("worktree", "branch")
    assert not cwd.exists()
    assert queue.run().ok
    assert len(sim.calls("turn.prompt")) == 1


@pytest.mark.slow
def test_it_shows_its_plan_first_and_keeps_commits_and_open_tasks(sim, repo, cli, tasks_file):
    sim.script(Turn(run=["sh", "-c", COMMIT]), Turn(), Turn(question="Sure?"))
    path = tasks_file("commits", "mine", "asks")
    cli("run", path, "--parallel", 1)
    plan = cli("clean", path, "--dry-run", "--json")
    assert len(git(repo, "worktree", "list").splitlines()) == 4

    ran = cli("clean", path, "--json")

    assert (ran.code, ran.json) == (0, plan.json)
    assert "commits: will remove its worktree" in ran.err
    cleanups = [task.cleanup for task in Report.from_dict(ran.json).tasks]
    assert [cleanup.removes for cleanup in cleanups] == [("worktree",), ("worktree", "branch"), ()]
    assert len(git(repo, "worktree", "list").splitlines()) == 2
    assert git(repo, "show", "commits:rules") == "1\n"

    assert cli("clean", "--task", "mine", "--forget").out == "mine: removed its record\n"
    assert cli("report", path, "--json").json["tasks"][1]["status"] == "not_started"


@pytest.mark.slow
def test_a_worktree_stays_while_a_host_that_missed_its_heartbeat_is_in_it(sim, cli, tasks_file):
    cli("run", path := tasks_file("a"))
    visitor = sim.add_session(sim.sessions()[0].cwd)

    with missed_heartbeat(visitor):
        assert "is open in it" in cli("clean", path).out

    assert visitor.cwd.exists()


@pytest.mark.slow
def test_a_worktree_stays_while_an_unreadable_session_may_be_in_it(
    sim, repo, cli, tasks_file, monkeypatch
):
    cli("run", path := tasks_file("a"))
    listed = AsyncClient.sessions

    async def with_a_bad_row(*args):
        return attrs.evolve(await listed(*args), unreadable=({"sessionId": 7},))

    monkeypatch.setattr(AsyncClient, "sessions", with_a_bad_row)

    assert "could not be read whole" in cli("clean", path).out
    assert len(git(repo, "worktree", "list").splitlines()) == 2


@pytest.mark.slow
def test_commits_that_only_a_reflog_names_are_saved_first(sim, repo, cli, tasks_file):
    work = f"git checkout -q --detach; {COMMIT}; git checkout -q a"
    sim.script(Turn(run=["sh", "-c", work]))
    cli("run", path := tasks_file("a"))
    (ref,) = cli("clean", path, "--dry-run", "--json").json["tasks"][0]["cleanup"]["saved"]
    assert not git(repo, "for-each-ref", ref)

    assert ref in cli("clean", path).out

    assert git(repo, "show", f"{ref}:rules") == "1\n"
    assert len(git(repo, "worktree", "list").splitlines()) == 1


@pytest.mark.slow
def test_a_task_that_waits_for_its_quota_keeps_its_worktree(sim, queue_of):
    sim.script(Turn(error="Insufficient credits", http_status=402))
    queue = queue_of("a")
    cwd = Path(queue.run().tasks[0].cwd)

    cleanup = queue.clean().tasks[0].cleanup

    assert ("--forget" in cleanup.kept, cleanup.removes, cwd.exists()) == (True, (), True)
    assert queue.clean(forget=True).tasks[0].cleanup.removes == ("worktree", "branch", "record")


@pytest.mark.slow
def test_only_the_worktree_and_branch_that_the_task_made_are_removed(repo, queue_of):
    queue = queue_of("a")
    cwd = Path(queue.run().tasks[0].cwd)
    shutil.rmtree(cwd)
    assert queue.clean().tasks[0].cleanup.removes == ("worktree", "branch")
    assert len(git(repo, "worktree", "list").splitlines()) == 1

    git(repo, "worktree", "add", "-b", "a", cwd)
    assert "not a worktree that the task made" in queue.clean().tasks[0].cleanup.kept
    git(repo, "worktree", "remove", cwd)
    assert queue.clean().tasks[0].cleanup.removes == ()
