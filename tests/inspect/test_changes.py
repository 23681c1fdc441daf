import asyncio
import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from gjc_sdk._base.records import from_plain, to_plain
from gjc_sdk._base.time import Deadline
from gjc_sdk.git.changes import GitChanges, head_of, read_changes


def git(where, *words, at=1000):
    who = ("-c", "user.name=A", "-c", "user.email=a@example.org")
    env = os.environ | {"GIT_COMMITTER_DATE": f"@{1_700_000_000 + at} +0000"}
    argv = ["git", *who, "-c", "protocol.file.allow=always", *map(str, words)]
    done = subprocess.run(argv, cwd=where, env=env, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def commit(where, *names, at=1000):
    for name in names:
        (where / name).write_text(f"{name!a} at {at}\n")
    git(where, "add", "-A")
    git(where, "commit", "-qm", f"Add {names[0]}", at=at)
    return git(where, "rev-parse", "HEAD")


def moment(at):
    return datetime.fromtimestamp(1_700_000_000 + at, UTC)


def read(where, **options):
    return asyncio.run(read_changes(where, Deadline(30), **options))


def new_repository(path):
    path.mkdir()
    git(path, "init", "-q", "-b", "main")
    return path


@pytest.fixture
def tree(tmp_path):
    return new_repository(tmp_path / "tree")


def test_commits_and_each_kind_of_file(tree):
    base = commit(tree, "a", "b", "c")
    first, second = commit(tree, "d"), commit(tree, "e")
    git(tree, "mv", "a", "moved")
    (tree / "moved").write_text("and edited\n")
    (tree / "b").unlink()
    for name in ("deep/new", ".gjc/state/sdk/a", "deep/.gjc/state/sdk/a", ".DS_Store"):
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).touch()
    git(tree, "config", "status.showUntrackedFiles", "no")

    field = read(tree / "deep", base=base[:9])

    changes = field.require(accept={"confirmed"})
    assert (changes.base, changes.head, changes.branch) == (base, second, "main")
    assert [(c.id, c.subject) for c in changes.commits] == [(first, "Add d"), (second, "Add e")]
    assert (changes.staged, changes.unstaged) == (("a", "moved"), ("b", "moved"))
    assert changes.new == ("deep/new",)
    assert changes.uncommitted == ("a", "b", "deep/new", "moved")
    assert from_plain(to_plain(changes), GitChanges) == changes


def test_odd_names_are_kept_as_they_are(tree):
    names = ["# a b", "-n", 'line\nbreak\t"', "한글"]
    names += [os.fsdecode(b"\xff")] * (sys.platform == "linux")
    base = commit(tree, *names)
    git(tree, "update-index", "--assume-unchanged", "--", *names[2:])
    for name in names:
        (tree / name).write_text("edited")
    assert read(tree, base=base).require().unstaged == tuple(sorted(names))


@pytest.mark.parametrize(
    ("mark", "expected"), [("--assume-unchanged", ("a", "c")), ("--skip-worktree", ("a",))]
)
def test_marked_files_are_compared_too(tree, mark, expected):
    base = commit(tree, "a", "b", "c")
    git(tree, "update-index", mark, "a", "b", "c")
    (tree / "a").write_text("edited")
    (tree / "c").unlink()
    index = (tree / ".git/index").read_bytes()
    assert read(tree, base=base).require().uncommitted == expected
    assert (tree / ".git/index").read_bytes() == index


def test_a_submodule_is_looked_into_whatever_the_settings(tree, tmp_path):
    commit(new_repository(tmp_path / "lib"), "a.c")
    git(tree, "submodule", "add", "-q", tmp_path / "lib", "lib")
    base = commit(tree, "a")
    git(tree, "config", "submodule.lib.ignore", "all")
    assert read(tree, base=base).require().uncommitted == ()
    commit(tree / "lib", "b.c")
    (tree / "lib/a.c").write_text("edited")
    (tree / "lib/c.c").touch()
    changes = read(tree, base=base).require()
    assert (changes.unstaged, changes.new) == (("lib", "lib/a.c"), ("lib/c.c",))


def test_a_repository_with_no_commit_yet(tree):
    base = asyncio.run(head_of(tree, Deadline(30)))
    (tree / "a").touch()
    assert read(tree).require() == GitChanges(base=None, head=None, branch="main", new=("a",))
    head = commit(tree, "a")
    for changes in (read(tree, base=base).require(), read(tree, since=moment(0)).require()):
        assert (changes.base, [c.id for c in changes.commits]) == (None, [head])


def test_the_reflog_gives_the_base_as_inferred(tree, tmp_path):
    commit(tree, "a", at=10)
    base = commit(tree, "b", at=20)
    git(tree, "worktree", "add", "-q", "--detach", tmp_path / "linked", at=27)
    for where in (tree, tmp_path / "linked"):
        head = commit(where, "c", at=30)
        field = read(where, since=moment(25))
        assert (field.label, field.require().base) == ("inferred", base)
        assert [c.id for c in field.require().commits] == [head]
    assert field.require().branch is None


def test_with_no_base_the_commits_are_not_said_to_be_none(tree):
    commit(tree, "a", at=10)
    git(tree, "reflog", "expire", "--expire=all", "--all")
    assert read(tree, since=moment(20)).partial
    commit(tree, "b", at=30)
    assert read(tree, since=moment(20)).partial
    assert read(tree).get() is None


def test_failures_are_unavailable(tree, tmp_path):
    commit(tree, "a")
    outside = tmp_path / "outside"
    outside.mkdir()
    assert asyncio.run(head_of(outside, Deadline(30))) is None
    fields = [read(outside), read(tmp_path / "gone"), read(tree, base="--all")]
    assert [field.label for field in fields] == ["unavailable"] * 3
    assert (fields[0].reason, fields[2].reason) == ("not_a_repository", "git_failed")


def test_a_key_in_a_subject_is_masked(tree):
    base = commit(tree, "a")
    git(tree, "commit", "--allow-empty", "-m", "Use sk-abcdefghijklmnop1234 for now")

    assert read(tree, base=base).value.commits[0].subject == "Use [redacted] for now"
