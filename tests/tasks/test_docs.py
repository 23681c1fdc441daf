"""The page on tasks: its examples run, and its tables are complete."""

import shlex

import attrs
import pytest

from gjc_sdk.tasks import TaskSpec
from gjc_sdk.testing import Turn
from tests.support.docs import ROOT, blocks

pytestmark = pytest.mark.slow

PAGE = "docs/tasks.md"


def test_the_python_runs_one_task(sim, repo, monkeypatch, capsys):
    monkeypatch.chdir(repo)
    sim.script(Turn("Two rules."), Turn('{"rate": 0.2, "exempt": []}'), Turn(question="Up?"))
    names = {"__name__": "__main__"}

    for code in blocks(PAGE, "python"):
        exec(code, names)

    first, second = capsys.readouterr().out.splitlines()
    assert (first.startswith("succeeded Two rules. "), second) == (True, "0.2")
    assert names["result"].pending.require()[0].prompt == "Up?"


def test_the_commands_run_the_file(sim, repo, cli, monkeypatch):
    monkeypatch.setenv("GJC_SDK_TRANSPORT", "resident")
    (repo / "tasks.toml").write_text(next(b for b in blocks(PAGE, "toml") if "cart-tests" in b))

    for line in blocks(PAGE, "sh")[0].splitlines():
        ran = cli(*shlex.split(line)[1:])
        assert (ran.code, "cart-tests" in ran.out) == (0, True), ran


def test_the_tables_are_complete():
    text = (ROOT / PAGE).read_text()

    assert [n for n in attrs.fields_dict(TaskSpec) if f"`{n}`" not in text] == []
