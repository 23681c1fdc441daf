"""GJC makes a worktree inside a repository only where Git ignores it."""

import asyncio

import pytest

from gjc_sdk import AllowList, Coordinator
from gjc_sdk._base.time import Deadline
from gjc_sdk.discover.repository import repository
from gjc_sdk.discover.worktrees import ignore_advice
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


def advice(path):
    return asyncio.run(ignore_advice(repository(path), Deadline(30)))


@pytest.mark.parametrize("folder", ["", "{repo}/build/trees", "{repo}/[a] *trees"])
def test_the_advised_line_is_enough(checkout, monkeypatch, folder):
    monkeypatch.setenv("GJC_WORKTREE_DIR", folder)
    file, _, line = advice(checkout).partition("Add this line to ")[2].partition(": ")
    assert file == str(checkout / ".gitignore")

    (checkout / ".gitignore").write_text(f"{line}\n")
    assert advice(checkout) is None


@pytest.mark.parametrize("folder", ["{repo}.worktrees", "~/trees", "{repo}/../trees"])
def test_a_folder_outside_needs_no_line(checkout, monkeypatch, folder):
    monkeypatch.setenv("GJC_WORKTREE_DIR", folder)
    assert advice(checkout) is None


def test_a_linked_worktree_goes_by_the_main_checkout(checkout):
    git(checkout, "worktree", "add", "../side")
    (checkout.parent / "side/.gitignore").write_text(".worktrees\n")
    assert advice(checkout.parent / "side").endswith(f"{checkout}/.gitignore: /.worktrees/")

    (checkout / ".git/info/exclude").write_text(".worktrees\n")
    assert advice(checkout.parent / "side") is None


def test_a_task_is_refused_beforehand_with_the_line_to_add(sim, checkout, cli):
    def delegate():
        return cli(
            "delegate", "execute", "--repo", checkout, "--allow", "sessions", "--json", stdin="Go."
        )

    error = delegate().json
    assert (error["code"], error["certainty"]) == ("worktree_bucket_not_ignored", "not-applied")
    assert sim.calls("delegate_execute") == []

    (checkout / ".gitignore").write_text(error["message"].rpartition(" ")[2])
    assert delegate().code == 0


@pytest.mark.parametrize(("gjc_version", "command"), [(OLDEST, "gjc --worktree"), (CURRENT, "gjc")])
def test_no_line_is_needed_where_no_worktree_is_made_inside(sim, checkout, command):
    with Coordinator(checkout, approver=AllowList("sessions"), session_command=command) as gjc:
        assert gjc.run("Go.").state == "completed"
