"""The examples of docs/afk.md."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.afk.attempts import BLOCKED, COMMIT, DONE, say
from tests.support.docs import blocks
from tests.support.hermes import Call, Hermes, Model, Say

PAGE = "docs/afk.md"
FIRST_RUN, ORCHESTRATOR = blocks(PAGE, "sh")


def shell(script, cwd, env):
    path = os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]])
    done = subprocess.run(
        ["sh", "-ec", script], cwd=cwd, env=env | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.hermes
def test_the_first_run(repo, tmp_path):
    work = Call("terminal", {"command": "cp ../handoff.md a && git add a && git commit -m Work"})
    with Model([work, Say(DONE)]) as model:
        hermes = Hermes(tmp_path, model)
        out = shell(FIRST_RUN, repo, hermes.env | {"HERMES_BIN": str(hermes.program)})

    (shown,) = blocks(PAGE, "text")
    assert shown.replace("+5 -1", "+1 -0").partition(" for ")[0] in out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "last_call", "is_merged"),
    [
        (f"{COMMIT}; {say(DONE)}", "make -C", True),
        (say(BLOCKED), "gh issue edit 12 --add-label ready-for-human", False),
        (
            say("Usage limit reached") + "; exit 1",
            "gh issue edit 12 --add-label ready-for-agent",
            False,
        ),
    ],
    ids=["done", "blocked", "exhausted"],
)
def test_the_orchestrator(repo, worktree, tmp_path, script, last_call, is_merged):
    (program := tmp_path / "runner").write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    env = os.environ | {"WORKTREE": str(worktree), "ISSUE": "12", "RED_AFK_RUNNER": str(program)}
    shown_not_run = 'gh() { echo gh "$@" >> ../calls; }; make() { echo make "$@" >> ../calls; }'
    shell(f"{shown_not_run}\n{ORCHESTRATOR}", repo, env)

    first, last = (tmp_path / "calls").read_text().splitlines()
    assert first == f"gh issue comment 12 --body-file {worktree}/../envelope.md"
    assert last.startswith(last_call)
    assert (repo / "work.txt").exists() is is_merged
