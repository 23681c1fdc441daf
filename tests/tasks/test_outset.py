"""Before the agent: a task's base, the tasks that it is after, and its worktree's set-up."""

from pathlib import Path

import attrs
import pytest

from gjc_sdk.tasks import TaskQueue, TaskSpec
from gjc_sdk.testing import Turn
from tests.support.checks import eventually, is_running, refused
from tests.support.repos import git, make_repo
from tests.tasks.test_check import ALLOWED, COMMIT, _project, calling, prompts, run, sh  # noqa: F401

pytestmark = pytest.mark.slow


def commit(repo, name):
    (repo / name).write_text(name)
    git(repo, "add", name)
    git(repo, "commit", "-qm", f"Add {name}")
    return git(repo, "rev-parse", "HEAD").strip()


def test_the_base_is_the_callers_commit_when_the_task_was_first_queued(sim, repo):
    git(repo, "worktree", "add", "-q", "-b", "feature", str(mine := repo.parent / "mine"))
    first, main = commit(mine, "first"), git(repo, "rev-parse", "HEAD").strip()
    specs = [TaskSpec("a", "Do a."), TaskSpec("b", "Do b."), TaskSpec("c", "Do c.", base=main[:9])]
    sim.script(Turn("Done.", cost=2.0))
    with TaskQueue(specs, repo=mine, approver=ALLOWED, transport="resident") as queue:
        assert queue.run(parallel=1, max_total_cost=1).tasks[1].status == "not_started"
        commit(mine, "second")

        assert [task.base for task in queue.run().tasks] == [first, first, main]


def test_a_base_that_is_no_commit_starts_nothing(sim, queue_of):
    with refused("invalid_argument"):
        queue_of("a", TaskSpec("b", "Do b.", base="--all")).run()
    assert sim.calls() == []


def test_the_worktree_gets_files_submodules_and_packages_of_its_own(sim, repo, queue_of):
    library = make_repo(repo.parent / "library")
    commit(library, "shelf")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "vendor")
    (repo / ".worktreeinclude").write_text("lib/*.json\nnotes\n")
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "Say what a worktree needs")
    for name in (".env", "lib/a.json", "lib/b.log", "node_modules/mine", "notes"):
        (repo / name).parent.mkdir(exist_ok=True)
        (repo / name).write_text("Mine.")
    hook = repo / ".git/hooks/post-checkout"
    hook.write_text(f"#!/bin/sh\ntest -d vendor && ln -s {repo}/node_modules node_modules\ntrue")
    hook.chmod(0o755)
    setup = "test -f .env && mkdir -p node_modules && touch node_modules/new"

    (task,) = queue_of(TaskSpec("a", "Do a.", copy=[".env"], setup=setup)).run().tasks

    there = Path(task.cwd)
    assert (task.status, task.changes.value.uncommitted) == ("succeeded", ())
    assert [p.name for p in (there / "lib").iterdir()] == ["a.json"]
    assert ((there / "notes").read_text(), (there / "vendor/shelf").exists()) == ("one\n", True)
    assert [p.name for p in (repo / "node_modules").iterdir()] == ["mine"]


@pytest.mark.parametrize("ignored", ["node_modules/", ""])
def test_without_a_set_up_the_packages_are_a_copy_that_is_not_committed(
    sim, repo, queue_of, ignored
):
    (repo / "node_modules/mine").mkdir(parents=True)
    (repo / "node_modules/workspace").symlink_to("../notes")
    (repo / ".git/info").mkdir(exist_ok=True)
    (repo / ".git/info/exclude").write_text(f"{ignored}\n")
    hook = repo / ".git/hooks/post-checkout"
    hook.write_text(f"#!/bin/sh\nln -s {repo}/node_modules node_modules")
    hook.chmod(0o755)
    sim.script(sh(f"echo two > notes; touch node_modules/by-agent; {COMMIT}"))
    check = "cd node_modules && test -d mine && grep two workspace && touch by-check"
    queue = queue_of(TaskSpec("a", "Do a.", check=check, attempts=1))

    assert queue.run().tasks[0].verified.get() is True
    assert git(repo, "diff", "--name-only", "HEAD", "a").split() == ["notes"]
    hook.unlink()
    assert queue.merge().tasks[0].outcome == "merged"
    assert {p.name for p in (repo / "node_modules").iterdir()} == {"mine", "workspace"}


def test_a_pattern_that_protects_nothing_starts_nothing(sim, queue_of):
    spec = TaskSpec("a", "Do a.", check="true", protect=["tests/**", "!tests/new", "test/**"])

    (task,) = queue_of(spec).run().tasks

    assert (task.status, task.reason, prompts(sim)) == ("not_started", "setup_failed", [])
    assert "'test/**', which matches no committed file" in task.message


@pytest.mark.parametrize("signal", [2, 9])
def test_a_set_up_ends_with_its_caller_and_is_run_again(sim, repo, run, signal):  # noqa: F811
    pid, saved = repo.parent / "pid", repo.parent / "saved.json"
    hang = f"sleep 600 & echo $! > {pid}.new; mv {pid}.new {pid}; wait"
    keys = {"setup": f"test -f {pid} || {{ {hang}; }}; touch .env", "check": "test -f .env"}
    with calling(repo, save_to=str(saved), **keys) as caller:
        eventually(pid.exists)
        caller.send_signal(signal)
    eventually(lambda: not is_running(int(pid.read_text())))
    assert prompts(sim) == []

    result = run(save_to=saved, **keys)

    assert (result.verified.get(), prompts(sim), result.closed) == (True, ["Do it."], True)
    assert len(sim.calls("session.create")) == len(sim.calls("session.close"))


def test_a_failed_set_up_sends_nothing_and_a_commit_can_mend_it(sim, repo, queue_of):
    queue = queue_of(TaskSpec("a", "Do a.", setup="echo Installing; test -f installer"))
    queue.run()

    (task,) = queue.report().tasks
    assert (task.status, task.reason) == ("not_started", "setup_failed")
    assert (task.setup_output, prompts(sim)) == ("Installing", [])

    mended = commit(repo, "installer")
    (task,) = queue.run().tasks
    assert (task.status, task.base, task.setup_output) == ("succeeded", mended, None)


def test_a_failing_hook_holds_the_task_in_every_run(sim, repo, queue_of):
    hook = repo / ".git/hooks/post-checkout"
    hook.write_text("#!/bin/sh\necho 'No installer' >&2\nexit 1\n")
    hook.chmod(0o755)

    for _ in range(2):
        (task,) = queue_of("a").run().tasks
        assert (task.reason, task.setup_output) == ("setup_failed", "No installer")
    assert prompts(sim) == []


def test_a_task_starts_from_the_work_that_it_is_after(sim, queue_of):
    write = [sh(f"echo {text} > {name}; {COMMIT}") for name, text in ("x1", "y1", "x2")]
    sim.script(*write, sh("date > loose"), Turn(error="No.", http_status=400))
    after = {"both": ["x", "y"], "clash": ["x", "x2"], "bare": ["loose"], "last": ["clash"]}
    specs = [TaskSpec(name, f"Do {name}.", after=names) for name, names in after.items()]
    specs += [TaskSpec(name, f"Do {name}.") for name in ("x", "y", "x2", "loose", "bad")]
    specs += [attrs.evolve(specs[0], name="late", after=["bad"])]
    specs.append(specs.pop(0))
    queue = queue_of(*specs)
    queue.run(parallel=1)

    tasks = {task.name: task for task in queue.report().tasks}
    both = tasks["both"]
    assert (both.status, both.changes.value.commits) == ("succeeded", ())
    assert {"x", "y"} <= {path.name for path in Path(both.cwd).iterdir()}
    causes = {"clash": "conflict in x", "bare": "uncommitted", "last": "clash", "late": "(failed)"}
    for name, cause in causes.items():
        assert (tasks[name].status, tasks[name].reason) == ("not_started", "dependency_failed")
        assert cause in tasks[name].message


@pytest.mark.parametrize(
    ("after", "cause"), [("c", "which is no task"), ("a", "a after b after a")]
)
def test_an_order_that_cannot_be_met_is_refused_with_its_line(cli, tasks_file, after, cause):
    path = tasks_file("a", "b")
    text = path.read_text().replace('"Do a."', '"Do a."\nafter = ["b"]')
    path.write_text(f'{text}after = ["{after}"]\n')

    ran = cli("run", path)

    assert (ran.code, cause in ran.err) == (2, True)
    assert f"line {9 if after == 'c' else 4}" in ran.err
