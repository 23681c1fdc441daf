"""An agent commits onto a branch that exists only if `branch` asks for that."""

from pathlib import Path

import pytest

from gjc_sdk import AllowList, Client, Coordinator, GjcError, UsageError
from gjc_sdk.tasks import TaskSpec
from gjc_sdk.testing import Turn
from tests.support.checks import refused
from tests.support.repos import add_worktree, git

COMMITS = Turn(run=["sh", "-c", "echo 1 > notes; git add -A; git commit -qm Notes"])
WRITES = ("session.create", "turn.prompt", "session.close")


@pytest.fixture
def gjc(sim, repo):
    with Client(repo, approver=AllowList(*WRITES), transport="resident") as client:
        yield client


@pytest.mark.parametrize(
    ("ref", "name"),
    [
        ("heads/release", "release"),
        ("heads/Release", "release"),
        ("heads/caf\xe9", "cafe\u0301"),
        ("heads/release/1.0", "release"),
        ("heads/release", "release/notes"),
        ("remotes/origin/release", "release"),
        ("remotes/origin/release", "origin/release"),
        ("heads/main", "main"),
        ("heads/release", "heads/release"),
        ("tags/v1", "v1"),
        ("remotes/origin/HEAD", "origin"),
        ("heads/release", "ORIG_HEAD"),
    ],
)
def test_a_name_that_a_branch_has_is_refused(sim, repo, gjc, ref, name):
    git(repo, "update-ref", f"refs/{ref}", "HEAD")
    for call in (lambda: gjc.run("Go.", worktree=name), lambda: gjc.create_session(worktree=name)):
        with pytest.raises(UsageError) as caught:
            call()
        assert (caught.value.code, caught.value.certainty) == ("branch_exists", "not-applied")
    assert not sim.calls("session.create")


def test_a_branch_with_work_in_progress_is_refused_even_if_asked_for(sim, repo, gjc):
    (add_worktree(repo, "mine") / "draft").touch()
    for branch, cause in {"mine": "uncommitted work", "main": "is checked out"}.items():
        with pytest.raises(UsageError, match=cause) as caught:
            gjc.run("Go.", branch=branch)
        assert caught.value.code == "branch_in_use"
    assert not sim.calls("session.create")


@pytest.mark.parametrize("way", ["create_session", "delegate"])
def test_only_a_repeat_may_name_a_worktree_with_uncommitted_work(sim, repo, way):
    def start(op_ref, *, allowed=True):
        options = {"worktree": "mine", "op_ref": op_ref}
        if way == "delegate":
            with Coordinator(repo, mutations="all", approver=lambda _: allowed) as gjc:
                return gjc.delegate("Go.", **options).session_id
        with Client(repo, approver=lambda _: allowed, transport="resident") as gjc:
            return gjc.create_session(**options).session_id

    with refused("not_approved"):
        start("denied", allowed=False)
    made = start("first")
    checkout = git(repo, "for-each-ref", "--format=%(worktreepath)", "refs/heads/mine").strip()
    Path(checkout, "draft").touch()

    assert start("first") == made
    for op_ref in ("second", "denied", None):
        with refused("branch_in_use") as caught:
            start(op_ref)
        assert caught.value.certainty == "not-applied"


@pytest.mark.slow
def test_a_file_needs_branch_and_a_dry_run_says_so(sim, repo, cli, tasks_file):
    git(repo, "branch", "release")
    sim.script(COMMITS, COMMITS)
    path = tasks_file("other", "release")

    plan, ran = cli("run", path, "--dry-run"), cli("run", path, "--json")

    assert (plan.code, 'set branch = "release"' in " ".join(plan.out.split())) == (1, True)
    rows = [(task["status"], task["reason"]) for task in ran.json["tasks"]]
    assert (ran.code, rows) == (1, [("succeeded", None), ("not_started", "branch_exists")])
    assert git(repo, "rev-list", "--count", "main..release") == "0\n"

    path.write_text(path.read_text() + 'branch = "release"\n')
    assert (cli("run", path, "--dry-run").code, cli("run", path).code) == (0, 0)
    assert git(repo, "show", "release:notes") == "1\n"
    git(repo, "merge", "release")
    cleanup = cli("clean", path, "--json").json["tasks"][1]["cleanup"]
    assert (cleanup["worktree"], cleanup["branch"]) == (True, False)


@pytest.mark.slow
def test_clean_leaves_a_worktree_that_was_there_before_the_task(repo, gjc, queue_of):
    cwd = gjc.run("Go.", worktree="mine").cwd
    queue = queue_of(TaskSpec("more", "Go on.", branch="mine"))
    assert queue.run().tasks[0].cwd == cwd
    assert (queue.clean().tasks[0].cleanup.removes, Path(cwd).exists()) == ((), True)


@pytest.mark.slow
def test_a_task_that_could_not_start_keeps_the_branch_that_it_made(repo, queue_of, tmp_path):
    def no_prompts(request):
        return request.operation != "turn.prompt"

    call = {"worktree": "a", "save_to": tmp_path / "a.json"}
    with Client(repo, approver=no_prompts) as gjc, pytest.raises(GjcError, match=r"turn\.prompt"):
        gjc.run("Go.", **call)
    assert git(repo, "branch", "--list", "a")
    with Client(repo, approver=AllowList(*WRITES)) as gjc:
        assert gjc.run("Go.", **call).ok

    assert queue_of("b").run(timeout=0.05).tasks[0].status == "not_started"
    assert queue_of("b").run().ok


def test_a_start_that_made_nothing_claims_nothing(sim, repo, gjc, tmp_path):
    call = {"worktree": "release", "save_to": tmp_path / "run.json"}
    with Client(repo, approver=lambda _: False) as denied, pytest.raises(GjcError):
        denied.run("Go.", **call)
    git(repo, "branch", "release")
    with pytest.raises(UsageError, match="exists already"):
        gjc.run("Go.", **call)


def test_two_tasks_cannot_share_a_branch(queue_of):
    with pytest.raises(UsageError, match="'a' and 'b' would share"):
        queue_of("a", TaskSpec("b", "Go.", branch="A"))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"branch": "a b"}, "cannot name a Git branch"),
        ({"branch": "a", "worktree": False}, "false"),
    ],
)
def test_a_branch_that_cannot_be_had_is_refused(keys, cause):
    with pytest.raises(UsageError, match=cause):
        TaskSpec("a", "Go.", **keys)
