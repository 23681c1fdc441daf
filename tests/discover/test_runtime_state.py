"""GJC's runtime state never gets into a commit, and the user's work under `.gjc/` can."""

import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gjc_sdk import AllowList, Coordinator, GjcError, hermes
from gjc_sdk.afk import Runner
from gjc_sdk.discover.runtime_state import EXCEPTIONS, PATTERNS, is_runtime_state
from gjc_sdk.testing import Turn
from tests.support.checks import eventually
from tests.support.repos import add_worktree, git, make_repo
from tests.support.versions import NEWEST, OLDEST, versions

STATE = [
    ".gjc/state/sdk/one.json",
    ".gjc/state/sdk/snapshots/plans/page",
    ".gjc/_session-one/.session-activity.json",
    ".gjc/_session-one/runtime/runtime-state.json",
    ".gjc/_session-one/state/plans/gate.json",
    ".gjc/_session-one/plans-of-a-later-version/cache",
    "packages/web app/.gjc/state/sdk/two.json",
    "packages/web app/.gjc/_session-two/token-logs/log.jsonl",
]
WORK = [
    ".gjc/config.yml",
    ".gjc/skills/state/SKILL.md",
    ".gjc/statement.md",
    ".gjc/_session-notes.md",
    ".gjc/_session-one/plans/ralplan/plan.md",
    ".gjc/_session-one/specs/state/spec.md",
    ".gjc/_session-one/ultragoal/goals.json",
    "packages/web app/.gjc/_session-two/plans/plan.md",
    "my.gjc/state/a",
    "state/a",
]


@pytest.fixture
def exclude(repo):
    """The file of a repository that ignores nothing."""
    (path := repo / ".git/info/exclude").unlink()
    path.parent.rmdir()
    return path


def write(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("x\n")


def addable(root):
    return set(git(root, "ls-files", "--others", "--exclude-standard").splitlines())


def test_git_and_we_mean_the_same_files(repo):
    write(repo, STATE + WORK)
    (repo / ".git/info/exclude").write_text("\n".join(PATTERNS + EXCEPTIONS))

    assert addable(repo) == set(WORK)
    assert [name for name in STATE + WORK if is_runtime_state(name)] == STATE


def test_a_folder_is_state_only_if_all_in_it_is():
    folders = [".gjc/", ".gjc/state/", ".gjc/_session-a/", ".gjc/_session-a/plans/"]
    assert list(filter(is_runtime_state, folders)) == [".gjc/state/"]


@pytest.mark.slow
@versions(OLDEST, NEWEST)
def test_a_task_that_adds_all_while_ps_looks_commits_only_its_work(sim, repo, exclude, cli):
    ps = shlex.join([sys.executable, "-m", "gjc_sdk", "ps"])
    work = f"{ps}; find .gjc -type f > ../seen; echo 1 > tax.py; git add -A; git commit -qm Tax"
    sim.script(Turn("Done.", run=["sh", "-c", work]))
    (tasks := repo.parent / "tasks.toml").write_text('[[task]]\nname = "a"\nprompt = "Go."\n')

    assert cli("run", tasks, "--allow", "session.create,turn.prompt,session.close").code == 0

    seen = Path(sim.sessions()[0].cwd).with_name("seen").read_text()
    assert all(part in seen for part in ("state/sdk/snapshots/", "/_session-"))
    assert git(repo, "ls-tree", "-r", "--name-only", "a").split() == ["README.md", "tax.py"]
    assert addable(repo) == set()


def test_a_read_covers_a_folder_of_a_linked_worktree(gjc, sim, repo, exclude):
    (folder := add_worktree(repo, "side") / "web").mkdir()
    gjc.snapshot(sim.add_session(folder).id)

    assert (folder / ".gjc/state/sdk/snapshots").is_dir()
    assert addable(folder.parent) == set()


def test_ps_covers_each_repository_that_it_reads(sim, repo, exclude, cli):
    sim.add_session(other := make_repo(repo.with_name("other")))
    assert cli("ps").code == 0

    assert (other / ".gjc/state").is_dir()
    assert (addable(other), exclude.exists()) == (set(), False)


def test_the_coordinators_own_records_are_covered(sim, repo, exclude):
    with Coordinator(repo) as coordinator:
        coordinator.sessions()
    write(repo, [".gjc/state/coordinator-mcp/record.json"])

    assert addable(repo) == set()


def test_the_coordinator_that_hermes_runs_is_covered(sim, repo, exclude, tmp_path):
    (home := tmp_path / "hermes").mkdir()
    hermes.install([repo], home=home, coordinator=hermes.CoordinatorOptions(), dry_run=True)
    assert not exclude.exists()

    hermes.install([repo], home=home, coordinator=hermes.CoordinatorOptions())
    write(repo, [*STATE, ".worktrees/a/file"])
    assert addable(repo) == set()


def test_an_attempt_by_any_runner_is_covered(repo, exclude):
    (tree := add_worktree(repo, "side")).with_name("handoff.md").write_text("Go.\n")
    write(tree, [*STATE, "tax.py"])
    with Runner(["git", "add", "-A"]) as runner:
        runner.run(tree)

    assert git(tree, "ls-files").split() == ["README.md", "tax.py"]


def test_a_snapshot_starts_no_git(gjc, session, repo, exclude, tmp_path, monkeypatch):
    (fake := tmp_path / "git").write_text(f"#!/bin/sh\n: > {tmp_path}/ran\n")
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    gjc.snapshot()

    assert (exclude.exists(), (tmp_path / "ran").exists()) == (True, False)


@pytest.mark.parametrize(
    ("before", "end"),
    [(b"*.log", b"\n"), (b"\xef\xbb\xbf# caf\xe9\r\n*.log\r\n", b"\r\n")],
)
def test_the_users_lines_stay_and_ours_come_once(connect, session, repo, before, end):
    (path := repo / ".git/info/exclude").write_bytes(before)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda client: client.select(), [connect() for _ in range(4)]))
    write(repo, [*STATE, "a.log"])

    after = path.read_bytes()
    assert after.startswith(before)
    assert (after.count(PATTERNS[0].encode()), after.count(end)) == (1, after.count(b"\n"))
    assert addable(repo) == set()


def block_the_file(repo):
    (repo / ".git/info").touch()  # Unlike a permission, this also stops root.


def take_it_back(repo):
    (repo / ".gitignore").write_text("*\n!*/\n!*.json\n")


@pytest.mark.parametrize(
    ("spoil", "cause"), [(block_the_file, "cannot be written"), (take_it_back, "takes it back")]
)
def test_no_session_starts_where_git_would_add_its_state(sim, connect, repo, exclude, spoil, cause):
    spoil(repo)
    gjc = connect(approver=AllowList("session.create"))
    with pytest.raises(GjcError, match=cause) as caught:
        gjc.create_session()

    error = caught.value
    assert (error.code, error.certainty, sim.sessions()) == ("state_not_ignored", "not-applied", [])
    assert error.message in gjc.doctor().notes

    with (repo / ".gitignore").open("a") as file:
        file.write(error.message.rpartition(": ")[2].replace(" ", "\n"))
    gjc.create_session()
    assert not any(map(is_runtime_state, addable(repo)))


@pytest.mark.slow
def test_a_read_goes_on_and_warns_if_the_lines_cannot_be_written(connect, session, repo, exclude):
    block_the_file(repo)
    for result in (connect().snapshot(), connect().overview()):
        assert [warning for warning in result.warnings if "cannot be written" in warning]

    (repo / ".gitignore").write_text(".gjc/\n")
    assert connect().snapshot().warnings == ()


def test_doctor_reports_state_that_is_tracked_already(sim, connect, repo):
    def notes():
        return [note for note in connect().doctor().notes if "tracks" in note]

    write(repo, WORK)
    git(repo, "add", "-A")
    assert notes() == []

    write(repo, STATE)
    git(repo, "add", "-Af")
    (note,) = notes()
    assert f"{min(STATE)} and {len(STATE) - 1} more" in note


@pytest.mark.slow
def test_no_rule_that_an_agent_writes_takes_the_state_back_in(sim, repo, connect):
    commit = r"printf '*\n!*/\n!*.json\n!.gitignore\n' >.gitignore; git add -A; git commit -qm A"
    sim.script(Turn(run=["sh", "-c", commit]))
    approver = AllowList("session.create", "turn.prompt", "session.close")

    assert connect(approver=approver, transport="resident").run("Go.", worktree="a").ok

    assert git(repo, "diff", "--name-only", "main", "a") == ".gitignore\n"


@pytest.mark.slow
def test_nor_does_one_in_a_delegation_that_nobody_follows(sim, repo):
    sim.script(Turn(run=["sh", "-c", "echo '!*' > .gitignore"]))
    with Coordinator(repo, mutations="all", approver=lambda _: True) as coordinator:
        coordinator.delegate("Go.", worktree="a")
    tree = Path(sim.sessions()[-1].cwd)
    eventually(lambda: sim.sessions() and (tree / ".gitignore").exists())

    assert list(tree.glob(".gjc/state/sdk/*.json"))
    assert git(tree, "add", "-A", "--dry-run") == "add '.gitignore'\n"
