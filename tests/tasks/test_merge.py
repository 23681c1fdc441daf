"""`merge`, with real Git, on the work of simulated agents."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time

import pytest

from gjc_sdk.git import work
from gjc_sdk.tasks import TaskQueue, TaskSpec
from gjc_sdk.watch.memory import default_state_dir
from tests.tasks.agents import commits, git, head, sh

pytestmark = pytest.mark.slow


def task(name, check="true", **keys):
    return TaskSpec(name, f"Do {name}.", check=check, **keys)


def outcomes(report):
    return {entry.name: entry.reason or entry.outcome for entry in report.tasks}


@pytest.fixture
def night(sim, queue_of):
    """Run tasks one by one. Unless turns are given, each commits a file of its name."""

    def run(*tasks, turns=()):
        sim.script(*turns or [commits(f"echo 1 > {spec.name}") for spec in tasks])
        (queue := queue_of(*tasks)).run(parallel=1)
        return queue

    return run


def test_only_what_is_verified_for_its_tip_is_merged_unasked(night, repo):
    queue = night(
        task("good"), task("plain", None), task("moved"), task("bad", "false", attempts=1)
    )
    moved = queue.report().tasks[2].cwd
    git(moved, "commit", "--allow-empty", "-m", "By hand")
    rest = dict.fromkeys(["plain", "moved", "bad"], "not_verified")
    assert outcomes(first := queue.merge()) == {"good": "merged", **rest}
    assert first.ok
    named = queue.merge(["good", "plain", "moved", "bad"])
    assert list(outcomes(named).values()) == ["merged_already", "merged", "merged", "not_verified"]
    assert not named.ok
    assert [(repo / name).exists() for name in rest] == [True, True, False]


def test_a_protected_file_that_was_changed_after_the_check_is_refused(night, repo):
    (repo / "test").write_text("1")
    git(repo, "add", "test")
    git(repo, "commit", "-m", "Test")
    queue = night(task("a", protect=["test"]))
    git(cwd := queue.report().tasks[0].cwd, "rm", "test")
    git(cwd, "commit", "-m", "Drop the test")
    assert outcomes(queue.merge("a")) == {"a": "not_verified"}


def test_commits_of_no_verified_or_named_task_do_not_come_along(night, repo):
    turns = [commits("echo 1 > a"), sh("git merge -q --no-ff a"), commits("echo 1 > c")]
    queue = night(task("a", None), task("b"), task("c", after=["a"]), turns=turns)
    assert [bool(t.mergeability.require().foreign) for t in queue.report().tasks] == [0, 1, 0]
    refused = dict.fromkeys("bc", "foreign_commits")
    assert outcomes(queue.merge()) == {"a": "not_verified", **refused}
    assert queue.merge("b").tasks[0].message.endswith("To take them, name a too.")
    assert not (repo / "a").exists()
    assert list(outcomes(queue.merge(["c", "a"])).items()) == [("a", "merged"), ("c", "merged")]


def test_a_failed_tasks_commits_are_to_be_taken_out(night, repo):
    turns = [commits("echo 1 > a"), sh("git merge -q --no-ff a")]
    queue = night(task("a", "false", attempts=1), task("b"), turns=turns)
    (entry,) = queue.merge("b").tasks
    assert (entry.reason, "To take them" in entry.message) == ("foreign_commits", False)
    assert f"which are not yours: {git(repo, 'rev-parse', 'a')[:12]}." in entry.mend_with


def test_a_task_is_merged_though_one_that_it_was_after_is_forgotten(night, cli, repo):
    queue = night(task("a"), task("b", after=["a"]))
    assert queue.merge("a")
    assert queue.clean("a", forget=True).tasks[0].cleanup.record
    assert (cli("merge").code, (repo / "b").exists()) == (0, True)


def test_commits_whose_maker_git_cannot_tell_are_not_merged(night, repo):
    git(repo, "config", "core.logAllRefUpdates", "false")
    turns = [commits("echo 1 > a"), sh("git merge -q --no-ff a")]
    queue = night(task("a", "false", attempts=1), task("b"), turns=turns)
    assert queue.report().tasks[1].changes.label == "unavailable"
    assert (outcomes(queue.merge("b")), (repo / "a").exists()) == ({"b": "not_verified"}, False)


def test_a_set_up_may_rewrite_a_committed_file_and_a_check_may_not(night, repo):
    only_merged = "test ! -e a || echo 2 >> a"
    queue = night(
        task("a", setup="echo 2 >> README.md"),
        task("b", only_merged),
        turns=[sh(f"echo 1 > {name}; git add {name}; git commit -qm Work") for name in "ab"],
    )
    first, second = queue.merge().tasks
    assert (first.outcome, second.reason) == ("merged", "not_verified")
    assert "proves nothing: a." in second.mend_with


def test_a_task_that_starts_from_two_others_brings_the_commit_that_joins_them(night):
    queue = night(task("a"), task("b"), task("c", after=["a", "b"]))
    assert outcomes(queue.merge()) == dict.fromkeys("abc", "merged")


def test_the_check_of_a_task_that_an_earlier_call_merged_is_run_too(night, repo):
    queue = night(task("a", "test ! -e b"), task("b"))
    assert queue.merge("a")
    before = head(repo)
    (entry,) = queue.merge("b").tasks
    assert (entry.reason, head(repo)) == ("check_failed", before)
    assert "the check of a" in entry.message
    consent = ["--allow", "session.create,turn.prompt,session.close"]
    assert shlex.split(entry.mend_with)[2:] == ["|", "gjc-sdk", "revise", "b", *consent]


def test_the_merge_is_made_ready_as_a_worktree_is_and_no_other_hook_runs(night, repo, tmp_path):
    (repo / ".git/info/exclude").write_text(".env\nbuilt\n")
    (repo / ".env").write_text("1")
    queue = night(task("a", "test -e built", copy=[".env"], setup="cp .env built"))
    git(repo, "commit", "--allow-empty", "-m", "Later")
    (repo / ".git/hooks").mkdir(exist_ok=True)
    for name in ("post-merge", "pre-merge-commit"):
        (hook := repo / ".git/hooks" / name).write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
        hook.chmod(0o755)
    assert outcomes(queue.merge()) == {"a": "merged"}
    assert not (repo / "built").exists()
    assert not (tmp_path / "ran").exists()


def test_a_checkout_that_cannot_take_a_merge_is_left_as_it_is(night, repo, tmp_path, monkeypatch):
    (repo / "mine").write_text("1")
    git(repo, "add", "mine")
    git(repo, "commit", "-m", "Mine")
    during = tmp_path / "during"
    during.write_text("")
    turns = [commits("echo theirs > a; mkdir d; echo theirs > d/f")]
    queue = night(task("a", f"cd {repo} && sh {during}"), turns=turns)
    git(repo, "commit", "--allow-empty", "-m", "Later")
    branch, start = git(repo, "branch", "--show-current"), head(repo)
    cases = [
        ("echo 2 > mine", "", "checkout_dirty"),
        ("", "echo 2 > mine", "checkout_dirty"),
        ("", "git commit -q --allow-empty -m Meanwhile", "checkout_moved"),
        ("", "git checkout -qb other", "checkout_moved"),
        ("git checkout -q --detach", "", "checkout_busy"),
        ("git merge -q --no-commit --no-ff -s ours a", "", "checkout_busy"),
        ("echo mine > a", "", "would_overwrite"),
        ("echo a > .git/info/exclude; echo mine > a", "", "would_overwrite"),
        ("echo d > .git/info/exclude; echo mine > d", "", "would_overwrite"),
    ]
    for before, meanwhile, reason in cases:
        subprocess.run(["sh", "-c", before], cwd=repo, check=True)
        during.write_text(meanwhile)
        assert outcomes(queue.merge()) == {"a": reason}, (before, meanwhile)
        assert not git(repo, "branch", "--contains", "a", "--list", branch, "other")
        for name in "ad":
            assert f"mine > {name}" not in before or (repo / name).read_text() == "mine\n"
            (repo / name).unlink(missing_ok=True)
        git(repo, "checkout", "--force", "-B", branch, start)
    during.write_text("")
    with monkeypatch.context() as patch:
        patch.setenv("GIT_COMMITTER_NAME", "")
        assert outcomes(queue.merge()) == {"a": "no_identity"}
    assert outcomes(queue.merge()) == {"a": "merged"}


def test_a_git_without_merge_tree_finds_the_same_conflicts(night, repo, monkeypatch):
    queue = night(task("a"), task("b"))
    (repo / "a").write_text("other")
    git(repo, "add", "a")
    git(repo, "commit", "-m", "Mine")
    new = [entry.mergeability.require() for entry in queue.report().tasks]
    assert [(found.state, found.conflicts) for found in new] == [
        ("conflict", ("a",)),
        ("clean", ()),
    ]
    run_git = work.run_git  # An old Git knows no such option.
    monkeypatch.setattr(work, "run_git", lambda root, time, *_: run_git(root, time, "merge-tree"))
    assert [entry.mergeability.require() for entry in queue.report().tasks] == new


def test_a_command_that_an_agent_wrote_into_its_record_is_not_run(
    sim, cli, repo, tasks_file, tmp_path, night
):
    path = tasks_file("a")
    path.write_text(f'check = "test -e a"\n{path.read_text()}')
    sim.script(commits("echo 1 > a"))
    assert cli("run", path).code == 0
    night(task("b", "test -e b"))
    for name in "ab":
        record = repo / ".git/gjc-sdk/tasks" / name / "task.json"
        record.write_text(record.read_text().replace(f"test -e {name}", f"touch {tmp_path}/ran"))
    with TaskQueue(repo=repo) as saved:
        plan = saved.merge(dry_run=True)
    assert [entry.commands for entry in plan.tasks] == [("test -e a",), ("test -e b",)]
    shutil.rmtree(default_state_dir() / "plans")
    with TaskQueue(repo=repo) as saved, TaskQueue(path, repo=repo) as edited:
        assert set(outcomes(saved.merge()).values()) == {"not_queued"}
        assert outcomes(edited.merge()) == {"a": "not_queued"}
    rows = cli("merge", "--json").json["tasks"]
    assert {row["name"]: row["reason"] for row in rows} == {"a": None, "b": "not_queued"}
    assert not (tmp_path / "ran").exists()


def test_at_a_terminal_it_shows_the_commands_and_asks(night, cli, repo, monkeypatch):
    night(task("a", "test -e a"))
    monkeypatch.setattr("gjc_sdk.cli.morning.is_terminal", lambda _: True)
    declined = cli("merge", stdin="n\n")
    assert "| test -e a" in declined.err
    assert (declined.code != 0, (repo / "a").exists()) == (True, False)
    assert (cli("merge", stdin="y\n").code, (repo / "a").exists()) == (0, True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_no_half_made_merge(sim, cli, repo, tasks_file, tmp_path, number):
    hold, held = tmp_path / "hold", tmp_path / "held"
    path = tasks_file("a")
    check = f"while test -e {hold}; do touch {held}; sleep 0.1; done"
    path.write_text(f'check = "{check}"\n{path.read_text()}')
    sim.script(commits("echo 1 > a"))
    assert cli("run", path).code == 0
    before = head(repo), git(repo, "worktree", "list").count("\n")
    hold.touch()
    with subprocess.Popen([sys.executable, "-m", "gjc_sdk", "merge", "--yes"], cwd=repo) as merge:
        try:
            while not held.exists():
                assert merge.poll() is None
                time.sleep(0.1)
            assert cli("merge", "--json").json["tasks"][0]["reason"] == "file_in_use"
            os.kill(merge.pid, number)
            merge.wait()
        finally:
            hold.unlink()
    assert (head(repo), git(repo, "status", "--porcelain")) == (before[0], "")
    assert cli("merge").code == 0
    assert (repo / "a").exists()
    assert git(repo, "worktree", "list").count("\n") == before[1]
