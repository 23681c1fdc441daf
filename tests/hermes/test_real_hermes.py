"""The installed skills and tools, used by the real Hermes with a scripted model."""

import json
import os
import re
import subprocess
from string import Template

import pytest

from gjc_sdk import read_template
from gjc_sdk.hermes import CoordinatorOptions, check, install, skills
from tests.hermes.homes import LIVED_IN
from tests.support.docs import ROOT
from tests.support.hermes import Call, Hermes, Model, briefing

pytestmark = pytest.mark.hermes

SHIPPED = [name for name in skills.ALL if (ROOT / "skills" / name).is_dir()]
SCAN = """
import pathlib, sys
from tools.skills_guard import scan_skill
from tools.skills_hub import _referenced_support_paths
for skill in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    taken = _referenced_support_paths((skill / "SKILL.md").read_text())
    held = {str(path.relative_to(skill)) for path in skill.glob("*/*.*")}
    print(skill.name, scan_skill(skill, source="community").verdict, taken == held)
"""


def test_from_one_command_to_a_labelled_answer(tmp_path, sim, repo, cli):
    sim.add_session(repo, "pending-gate")
    script = [Call("skill_view", {"name": skills.DISCOVER}), Call("gjc_snapshot")]
    with Model(script) as model:
        hermes = Hermes(tmp_path, model)
        hermes.config.write_text(LIVED_IN.replace("\n", "\r\n"))
        assert cli("hermes", "install", "--home", hermes.home).code == 0
        with hermes.config.open("a", newline="\r\n") as file:
            file.write(hermes.model_settings)

        done = hermes.chat("What is my GJC session doing?")
        assert check(home=hermes.home).findings == ()
        (hermes.home / "plugins/gjc-sdk/setup.json").unlink()
        last = model.turns[-1]
        hermes.chat("And now?")

    assert done.returncode == 0, done
    view, snapshot = map(json.loads, last.results)
    assert f"- {skills.DISCOVER}: {view['description']}" in briefing(last)
    state = snapshot["result"]["fields"]["state"]
    assert (state["label"], state["value"]) == ("inferred", "waiting_for_answer")
    assert "gjc_send" not in last.tools
    assert not [tool for tool in model.turns[-1].tools if "gjc" in tool]


def test_after_a_plain_copy_every_skill_loads_and_a_template_opens(tmp_path):
    script = [Call("skill_view", {"name": name}) for name in SHIPPED]
    template = {"name": "gjc-sdk-author", "file_path": "templates/starter.py"}
    with Model([*script, Call("skill_view", template)]) as model:
        hermes = Hermes(tmp_path, model)
        subprocess.run(["cp", "-r", ROOT / "skills", hermes.home], check=True)
        hermes.chat("Look around.")

    *views, opened = map(json.loads, model.turns[-1].results)
    assert [view["name"] for view in views] == SHIPPED
    assert opened["content"] == read_template("starter.py")


def test_with_consent_it_answers_and_sends_by_tool_and_by_shell(tmp_path, sim, repo):
    by_tool, by_shell = sim.add_session(repo), sim.add_session(repo)
    gate, other = by_tool.ask("Round half up?"), by_shell.ask("Round half up?")
    (tmp_path / "prompt").write_text("Go on.")
    values = {"GATE": other, "NUMBER": 1, "SESSION": by_shell.id, "REPO": repo, "REF": "mine"}
    values["TEXT_FILE"] = tmp_path / "prompt"

    def from_the_skill(marker):
        def step(request):
            lines = json.loads(request.results[0])["content"].splitlines()
            (line,) = (line for line in lines if marker in line)
            return Call("terminal", {"command": Template(line).substitute(values)})

        return step

    script = [
        Call("skill_view", {"name": "gjc-sdk-operate"}),
        Call("gjc_overview"),
        Call("gjc_answer", {"session": by_tool.id, "gate": gate, "choose": ["Yes"]}),
        Call("gjc_send", {"session": f"@{by_tool.id[:8]}", "prompt": "Go on."}),
        from_the_skill('answer "$SESSION"'),
        from_the_skill('send "$SESSION"'),
        Call("mcp__gjc_coordinator__gjc_coordinator_list_sessions"),
    ]
    with Model(script) as model:
        hermes = Hermes(tmp_path, model)
        hermes.env["PATH"] = os.defpath
        allow = ["workflow.gate_answer", "turn.prompt"]
        install([repo], home=hermes.home, allow=allow, coordinator=CoordinatorOptions())
        hermes.chat("Answer them, and tell them to go on.")

    _, overview, answered, sent, *ran, listed = model.turns[-1].results
    assert by_tool.id in overview
    assert by_shell.id in overview
    assert [json.loads(result)["result"]["outcome"] for result in (answered, sent)] == [
        "applied"
    ] * 2
    assert [json.loads(result)["exit_code"] for result in ran] == [0, 0]
    for session in (by_tool, by_shell):
        assert [call.name for call in session.applied()] == allow
    assert by_tool.id in listed
    pages = "".join(page.read_text() for page in (hermes.home / "skills").glob("*/SKILL.md"))
    assert set() < set(re.findall(r"mcp__gjc_\w+__\w+", pages)) <= set(model.turns[-1].tools)
    assert check(home=hermes.home).findings == ()


def test_hermess_installer_would_take_every_skill_whole_and_call_it_safe(tmp_path):
    with Model() as model:
        hermes = Hermes(tmp_path, model)
        done = hermes.run("-c", SCAN, ROOT / "skills", program=hermes.python)
    assert done.stdout.splitlines() == [f"{name} safe True" for name in sorted(SHIPPED)], done
