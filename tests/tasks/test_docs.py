"""The examples of the pages on tasks."""

import shlex

import pytest

from gjc_sdk.testing import Turn
from tests.support.docs import blocks, run_python
from tests.support.repos import git

pytestmark = pytest.mark.slow


def test_the_python_runs_one_task(sim, repo, monkeypatch, capsys):
    monkeypatch.chdir(repo)
    sim.script(Turn("Two rules."), Turn('{"rate": 0.2, "exempt": []}'), Turn(question="Up?"))

    names = run_python("docs/run.md")

    first, *rest = capsys.readouterr().out.splitlines()
    assert (first.startswith("succeeded Two rules. "), rest) == (True, ["[]", "0.2"])
    assert names["result"].pending.require()[0].prompt == "Up?"


def commits(name):
    return Turn(run=["sh", "-c", f"touch {name} && git add {name} && git commit -qm {name}"])


def test_the_first_night_ends_in_a_merge(sim, repo, cli, monkeypatch):
    monkeypatch.setenv("GJC_SDK_TRANSPORT", "resident")
    (repo / "Makefile").write_text("test:\n\tsh tests/taxes.sh\n")
    (repo / "tests").mkdir()
    (repo / "tests/taxes.sh").write_text("test -f taxes\n")
    git(repo, "add", ".")
    git(repo, "commit", "--message", "Add a test")
    (repo / "tasks.toml").write_text(*blocks("docs/tasks.md", "toml"))
    sim.script(commits("taxes"), commits("invoices"), commits("books"))
    night, morning = blocks("docs/tasks.md", "sh")

    for line in "".join([night, *blocks("docs/morning.md", "sh"), morning]).splitlines():
        *echo, command = map(shlex.split, line.split(" | "))
        ran = cli(*command[1:], stdin=echo[0][1] if echo else "")
        assert (ran.code, "taxes" in ran.out) == (0, True), f"{line}\n{ran}"

    assert {"taxes", "invoices", "books"} <= set(git(repo, "ls-files").split())
