"""The skills are whole folders, and everything that they quote runs."""

import json
import math
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from gjc_sdk import CommandError, Coordinator
from gjc_sdk.hermes import install, skills, write_skills
from gjc_sdk.testing import Turn
from tests.hermes.homes import files
from tests.support.checks import eventually, refused
from tests.support.docs import ROOT, blocks, run_python

PAGES = sorted(path.relative_to(ROOT) for path in (ROOT / "skills").rglob("*.md"))


def test_each_is_whole_as_it_lies_and_is_written_out_unchanged(tmp_path, cli):
    assert cli("skills", tmp_path / "out").code == 0

    shipped = {name: text for name, text in files(ROOT / "skills").items() if ".pyc" not in name}
    assert files(tmp_path / "out") == shipped
    assert {*skills.ALL} - {*skills.names_of(shipped)} == {"gjc-sdk-mc-events"}
    shipped = skills.skill_files(skills.ALL)
    for skill in skills.ALL:
        text = shipped[f"{skill}/SKILL.md"].decode()
        name, description = re.match(r"---\nname: (.*)\ndescription: (.*)\n---", text).groups()
        assert (name, len(description) <= 60) == (skill, True)
        # `hermes skills install` takes just the files that SKILL.md names.
        linked = {f"{skill}/{link}" for link in ("SKILL.md", *re.findall(r"\]\((.*?)\)", text))}
        assert linked == {path for path in shipped if path.startswith(f"{skill}/")}


def test_no_shell_line_has_a_place_for_a_sessions_words():
    lines = "".join(block for page in PAGES for block in blocks(page, "sh"))
    ids = {"SESSION", "GATE", "REF", "NUMBER", "ERROR_ID", "ERROR_SHA256"}
    assert {*re.findall(r"\$(\w+)", lines)} == ids | {"REPO", "TASKS", "TEXT_FILE", "SCRIPTS"}


def test_the_author_skill_has_the_same_templates():
    copies = ROOT / "skills/gjc-sdk-author/templates"
    assert {path.name: path.read_text() for path in copies.glob("*.*")} == {
        path.name: path.read_text() for path in (ROOT / "templates").glob("*.*")
    }


@pytest.mark.slow
def test_installed_over_a_copy_they_run_in_a_shell_that_knows_nothing(tmp_path, session, repo):
    home = tmp_path / "someone's home"
    shutil.copytree(ROOT / "skills", home / "skills", ignore=shutil.ignore_patterns("__pycache__"))

    install([repo], home=home, allow=["turn.prompt"])

    pages = [page for name in skills.BASIC for page in (home / "skills" / name).rglob("*.md")]
    lines = "".join(block for page in pages for block in blocks(page, "sh")).splitlines()
    programs = {shlex.split(line)[0] for line in lines} - {"export"}
    assert programs == set(map(str, (home / "skills/gjc-sdk-discover/scripts").iterdir()))
    env = {"PATH": os.defpath, "REPO": str(repo), "SESSION": session.id, "SCRIPTS": "scripts"}
    for start in ("tool sessions", "sdk session list --scope", "templates", '"$SCRIPTS'):
        (line,) = (line for line in lines if line.partition("' ")[2].startswith(start))
        done = subprocess.run(line, shell=True, env=env, cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done
        assert start == "templates" or session.id.encode() in done.stdout


def test_an_edited_copy_is_not_overwritten(tmp_path):
    write_skills(tmp_path / "out")
    (tmp_path / "out/gjc-sdk-operate/SKILL.md").write_text("Mine.")
    with refused("conflict"):
        write_skills(tmp_path / "out")


def test_the_operator_instructions_name_only_tools_that_exist(sim, repo):
    (text,) = skills.for_home([skills.COORDINATOR], repo, "my-gjc", launched=False).values()
    named = re.findall(r"mcp__my_gjc__gjc_(?:coordinator_)?(\w+)", text.decode())
    assert b"mcp__gjc_coordinator" not in text
    with Coordinator(repo) as gjc:
        assert set() < set(named) <= gjc.tools().keys()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=str)
@pytest.mark.slow
def test_every_quoted_command_runs(page, sim, repo, connect, cli, tmp_path):
    session = sim.add_session(repo, "after-turn")
    sim.fail("session.list", references=200)
    with pytest.raises(CommandError) as overflowing:
        connect().sessions()
    (tmp_path / "tasks.toml").write_text("".join(blocks(page, "toml")))
    (tmp_path / "text").write_text("Half up.")
    values = {
        "REPO": str(repo),
        "SESSION": session.id,
        "TASKS": str(tmp_path / "tasks.toml"),
        "REF": "mine",
        "NUMBER": "1",
        "TEXT_FILE": str(tmp_path / "text"),
        "SCRIPTS": str(tmp_path / "scripts"),
        "ERROR_ID": overflowing.value.continuation["id"],
        "ERROR_SHA256": overflowing.value.continuation["sha256"],
    }
    programs = {"gjc": sim.program, "python3": sys.executable}
    env = os.environ | {"PATH": f"{sim.program.parent}:{os.environ['PATH']}"}

    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("gjc-sdk answer"):
            values["GATE"] = session.ask("Round half up?")
        if line.startswith("gjc-sdk steer"):
            sim.script(Turn(seconds=math.inf))
            cli("send", session.id, "--allow", "turn.prompt", stdin="Work.")
        if line.startswith("gjc-sdk clean"):
            eventually(lambda: cli("report", values["TASKS"]).code == 0)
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


@pytest.mark.slow
def test_the_librarys_examples_run(sim, session, repo, monkeypatch, capsys, tmp_path_factory):
    monkeypatch.chdir(repo)
    names = run_python("skills/gjc-sdk-author/references/library.md")
    assert capsys.readouterr().out.splitlines() == ["inferred idle", "[] confirmed", "succeeded"]
    names["test_a_failed_read_is_not_an_empty_list"](sim, tmp_path_factory.mktemp("example"))


def test_an_install_leaves_a_copy_that_it_does_not_need(home, repo):
    write_skills(home / "skills")
    copied = files(home / "skills")

    notes = install([repo]).notes

    assert files(home / "skills") == copied
    assert sum("is your own copy" in note for note in notes) == 2


def test_read_only_takes_away_copies_of_the_skills_that_write(home, repo):
    write_skills(home / "skills")

    install([repo], allow=[])

    left = {path.parent.name for path in (home / "skills").glob("*/SKILL.md")}
    assert left.isdisjoint({"gjc-sdk-operate", "gjc-sdk-author"})
    assert "gjc-sdk-discover" in left
