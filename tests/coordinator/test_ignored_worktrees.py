"""GJC makes a worktree inside a repository only where Git ignores it."""

import asyncio

import pytest

from gjc_sdk import AllowList, Coordinator
from gjc_sdk._base.time import Deadline
from gjc_sdk.discover.ignoring import ignore_worktrees
from gjc_sdk.discover.repository import repository
from tests.support.checks import refused
from tests.support.repos import git
from tests.support.versions import CURRENT, OLDEST


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.delenv("GJC_WORKTREE_DIR", raising=False)
    (path := tmp_path.resolve() / "store").mkdir()
    git(path, "init")
    git(
        path,
        "-c",
        "user.name=Test",
        "-c",
        "user.email=t@example.invalid",
        "commit",
        "--allow-empty",
        "-m",
        "Start",
    )
    return path


def ignore(path):
    return asyncio.run(ignore_worktrees(repository(path), Deadline(30)))


def excluded(checkout):
    path = checkout / ".git/info/exclude"
    return path.read_text() if path.exists() else ""


@pytest.mark.parametrize("folder", [".worktrees", "build/trees", "[a] *trees"])
def test_the_folder_is_ignored_and_no_other(checkout, monkeypatch, folder):
    monkeypatch.setenv("GJC_WORKTREE_DIR", f"{{repo}}/{folder}")
    for name in (folder, f"src/{folder}", "a trees"):
        (checkout / name).mkdir(parents=True)
        (checkout / name / "file").touch()

    assert ignore(checkout) is None
    added = git(checkout, "ls-files", "--others", "--exclude-standard").splitlines()
    assert added == ["a trees/file", f"src/{folder}/file"]


@pytest.mark.parametrize("folder", ["{repo}.worktrees", "~/trees", "{repo}/../trees"])
def test_a_folder_outside_needs_no_line(checkout, monkeypatch, folder):
    monkeypatch.setenv("GJC_WORKTREE_DIR", folder)
    before = excluded(checkout)
    assert (ignore(checkout), excluded(checkout)) == (None, before)


def test_a_linked_worktree_goes_by_the_main_checkout(checkout):
    git(checkout, "worktree", "add", "../side")
    assert ignore(checkout.parent / "side") is None
    assert git(checkout, "check-ignore", ".worktrees/a") == ".worktrees/a\n"


@pytest.mark.slow
def test_a_task_is_refused_beforehand_only_if_a_rule_takes_the_folder_back(sim, checkout, cli):
    def delegate():
        return cli(
            "delegate", "execute", "--repo", checkout, "--allow", "sessions", "--json", stdin="Go."
        )

    (checkout / ".gitignore").write_text("!.worktrees\n")
    error = delegate().json
    assert (error["code"], error["certainty"]) == ("worktree_bucket_not_ignored", "not-applied")
    assert sim.calls("delegate_execute") == []

    (checkout / ".gitignore").unlink()
    assert delegate().code == 0
    assert git(checkout, "status", "--porcelain") == ""


@pytest.mark.parametrize(("gjc_version", "command"), [(OLDEST, "gjc --worktree"), (CURRENT, "gjc")])
def test_no_line_is_added_where_no_worktree_is_made_inside(sim, checkout, command):
    with Coordinator(checkout, approver=AllowList("sessions"), session_command=command) as gjc:
        assert gjc.run("Go.").status == "succeeded"
    assert ".worktrees" not in excluded(checkout)


def test_a_state_root_in_the_checkout_is_ignored_unless_it_holds_tracked_files(sim, checkout):
    def start(state_root):
        with Coordinator(checkout, approver=AllowList("sessions"), state_root=state_root) as gjc:
            gjc.start_session()

    start("var/records")
    (checkout / "var/records").mkdir(parents=True, exist_ok=True)
    (checkout / "var/records/turn.json").touch()
    (checkout / "var/mine").touch()
    git(checkout, "add", "-A")
    assert git(checkout, "ls-files") == "var/mine\n"

    for state_root in ("var", "."):
        with refused("state_not_ignored"):
            start(state_root)
    assert len(sim.calls("start_session")) == 1
