"""GJC makes a worktree inside a repository only where Git ignores it."""

import asyncio
import subprocess

import pytest

from gjc_sdk._time import Deadline
from gjc_sdk.discover.repository import repository
from gjc_sdk.discover.worktrees import ignore_advice


def git(cwd, *arguments):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *who, *arguments], cwd=cwd, check=True, capture_output=True)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.delenv("GJC_WORKTREE_DIR", raising=False)
    (path := tmp_path.resolve() / "store").mkdir()
    git(path, "init")
    git(path, "commit", "--allow-empty", "-m", "Start")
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
