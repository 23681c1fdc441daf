"""The skills are whole folders, and everything that they quote runs."""

import json
import math
import os
import re
import shlex
import subprocess
import sys

import pytest

from gjc_sdk import CommandError, Coordinator
from gjc_sdk.hermes import skills, write_skills
from gjc_sdk.testing import Turn
from tests.support.checks import refused
from tests.support.docs import ROOT, blocks, run_python

PAGES = sorted(path.relative_to(ROOT) for path in (ROOT / "skills").rglob("*.md"))


def test_they_are_written_whole_and_portable(tmp_path, cli):
    assert cli("skills", tmp_path / "out").code == 0

    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == sorted(skills.ALL)
    assert len(list((tmp_path / "out/gjc-sdk-author/templates").iterdir())) == 3
    for page in (tmp_path / "out").glob("*/SKILL.md"):
        text = page.read_text()
        name, description = re.match(r"---\nname: (.*)\ndescription: (.*)\n---", text).groups()
        assert (name, len(description) <= 60) == (page.parent.name, True)
        assert all((page.parent / link).is_file() for link in re.findall(r"\]\((.*?)\)", text))
        assert str(tmp_path) not in text


def test_an_edited_copy_is_not_overwritten(tmp_path):
    write_skills(tmp_path / "out")
    (tmp_path / "out/gjc-sdk-operate/SKILL.md").write_text("Mine.")
    with refused("conflict"):
        write_skills(tmp_path / "out")


def test_the_operator_instructions_name_only_tools_that_exist(sim, repo):
    named = re.findall(
        r"mcp__my_gjc__gjc_(?:coordinator_)?(\w+)", skills.operator_instructions("my-gjc")
    )
    with Coordinator(repo) as gjc:
        assert set() < set(named) <= gjc.tools().keys()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=str)
def test_every_quoted_command_runs(page, sim, repo, connect, cli, tmp_path):
    session = sim.add_session(repo, "after-turn")
    sim.fail("session.list", references=200)
    with pytest.raises(CommandError) as overflowing:
        connect().sessions()
    (tmp_path / "text").write_text("Half up.")
    values = {
        "REPO": str(repo),
        "SESSION": session.id,
        "REF": "mine",
        "OPTION": "Yes",
        "TEXT_FILE": str(tmp_path / "text"),
        "SCRIPTS": str(tmp_path / "scripts"),
        "ERROR_ID": overflowing.value.continuation["id"],
        "ERROR_SHA256": overflowing.value.continuation["sha256"],
    }
    programs = {"gjc": sim.program, "python3": sys.executable}
    env = os.environ | {"PATH": f"{sim.program.parent}:{os.environ['PATH']}"}

    for line in "".join(blocks(page, "sh")).splitlines():
        if "$GATE" in line:
            values["GATE"] = session.ask("Round half up?")
        if line.startswith("gjc-sdk steer"):
            sim.script(Turn(seconds=math.inf))
            cli("send", session.id, "--allow", "turn.prompt", stdin="Work.")
        program, *words = (
            re.sub(r"\$(\w+)", lambda hit: values[hit[1]], word) for word in shlex.split(line)
        )
        if program == "export":
            env.update([words[0].split("=")])
        elif program == "gjc-sdk":
            ran = cli(*words)
            assert ran.code == 0, f"{line}\n{ran}"
        else:
            done = subprocess.run([programs[program], *words], env=env, capture_output=True)
            assert done.returncode == 0, f"{line}\n{done}"
            assert json.loads(done.stdout)


def test_the_librarys_examples_run(sim, session, repo, monkeypatch, capsys, tmp_path_factory):
    monkeypatch.chdir(repo)
    names = run_python("skills/gjc-sdk-author/references/library.md")
    assert capsys.readouterr().out.splitlines() == ["inferred idle", "[] confirmed", "succeeded"]
    names["test_a_failed_read_is_not_an_empty_list"](sim, tmp_path_factory.mktemp("example"))
