"""The installed skills and tools, used by the real Hermes with a scripted model."""

import json
import re

import pytest

from gjc_sdk.hermes import CoordinatorOptions, check, install, skills, write_skills
from tests.hermes.homes import LIVED_IN
from tests.support.hermes import Call, Hermes, Model, briefing

pytestmark = pytest.mark.hermes

SNAPSHOT = "mcp__gjc_sdk__snapshot"
SCAN = """
import pathlib, sys
from tools.skills_guard import scan_skill
for skill in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    print(skill.name, scan_skill(skill, source="community").verdict)
"""


def document(result):
    """Take our document out of Hermes's wrapping of a tool's result."""
    wrapped, _ = json.JSONDecoder().raw_decode(result, result.index('{"result"'))
    return json.loads(wrapped["result"])


@pytest.mark.parametrize("lived_in", [False, True], ids=["empty", "lived-in"])
def test_from_one_command_to_a_labelled_answer(tmp_path, sim, repo, cli, lived_in):
    sim.add_session(repo, "pending-gate")
    failing = [Call(SNAPSHOT, {"session": f"unheard-of-{number}"}) for number in range(4)]
    views = [Call("skill_view", {"name": name}) for name in skills.BASIC]
    with Model([*views, *failing, Call(SNAPSHOT)]) as model:
        hermes = Hermes(tmp_path, model)
        hermes.config.unlink()
        if lived_in:
            hermes.config.write_text(LIVED_IN.replace("\n", "\r\n"))
        assert cli("hermes", "install", "--home", hermes.home).code == 0
        with hermes.config.open("a", newline="\r\n" if lived_in else "\n") as file:
            file.write(hermes.model_settings)

        done = hermes.chat("What is my GJC session doing?")

    assert done.returncode == 0, done
    last = model.turns[-1]
    for name, result in zip(skills.BASIC, last.results, strict=False):
        assert (json.loads(result)["success"], json.loads(result)["name"]) == (True, name)
        assert f"- {name}: {json.loads(result)['description']}" in briefing(last)
    *failures, snapshot = map(document, last.results[len(views) :])
    assert [failure["code"] for failure in failures] == ["no_such_session"] * 4
    state = snapshot["result"]["fields"]["state"]
    assert (state["label"], state["value"]) == ("inferred", "waiting_for_answer")
    assert check(home=hermes.home).findings == ()


def test_every_skill_loads_and_names_tools_as_hermes_shows_them(tmp_path, sim, repo):
    script = [Call("skill_view", {"name": name}) for name in skills.ALL]
    script.append(Call("mcp__gjc_coordinator__gjc_coordinator_list_sessions"))
    session = sim.add_session(repo)
    with Model(script) as model:
        hermes = Hermes(tmp_path, model)
        write_skills(hermes.home / "skills")
        install([repo], home=hermes.home, coordinator=CoordinatorOptions())
        hermes.chat("Look around.")

    *views, listed = model.turns[-1].results
    assert [json.loads(view)["name"] for view in views] == list(skills.ALL)
    named = set(re.findall(r"mcp__gjc_\w+__\w+", "".join(views))) - {"mcp__gjc_sdk__context"}
    assert set() < named <= set(model.turns[-1].tools)
    assert document(listed)["sessions"][0]["session_id"] == session.id


def test_hermess_scanner_calls_every_skill_safe(tmp_path):
    write_skills(tmp_path / "skills")
    with Model() as model:
        hermes = Hermes(tmp_path, model)
        done = hermes.run("-c", SCAN, tmp_path / "skills", program=hermes.python)
    assert done.stdout.splitlines() == [f"{name} safe" for name in sorted(skills.ALL)], done
