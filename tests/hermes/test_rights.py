"""Each call is judged by its run's origin, and rights that are taken away end at once."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

from gjc_sdk import hermes
from gjc_sdk.hermes import CoordinatorOptions, RouteOptions, plugin
from gjc_sdk.hermes.bridge import Caller, call_tool, judge_coordinator
from gjc_sdk.hermes.plugin import runs
from gjc_sdk.hermes.record import RECORD, read_record
from tests.hermes.homes import change, config, edit, files, found_in_settings
from tests.support.checks import refused

RELEASED = Path(__file__).parents[1] / "released"
ALLOW = ["turn.prompt"]


def rights(home, origin):
    """A call that is admitted fails later, for its arguments."""

    def is_admitted(tool):
        result = asyncio.run(call_tool(Caller(home, origin), tool, {"no": "such argument"}))
        return json.loads(result)["code"] == "invalid_argument"

    return "write" if is_admitted("send") else "read" if is_admitted("snapshot") else "none"


@pytest.mark.slow
def test_only_a_persons_conversations_get_the_tools_unless_granted(home, cli, port):
    others = ["cron", "webhook:ci", "api_server", "email", "tool", "subagent", None]
    route = RouteOptions(deliver="log", port=port)
    hermes.install(allow=ALLOW, unattended=route)
    assert [rights(home, o) for o in ("cli", "irc", "webhook:gjc")] == ["write", "write", "read"]
    assert {rights(home, origin) for origin in others} == {"none"}

    assert cli("hermes", "install", "--grant=cron,webhook:ci=write", "--grant=irc=none").code == 0
    assert cli("hermes", "install").code == 0
    assert [rights(home, o) for o in ("cron", "webhook:ci", "irc")] == ["read", "write", "none"]


@pytest.mark.parametrize(
    "options",
    [
        *({"allow": ["sessions"]}, {"allow": ["x"]}, {"ask": True}),
        *({"grants": {"webhook": "read"}}, {"grants": {"cron": "all"}}),
        {"grants": {"telegarm": "none"}},
    ],
)
def test_bad_consent_is_refused(home, repo, options):
    with refused("invalid_argument"):
        hermes.install([repo], **options)
    assert not home.exists()


def test_the_tools_for_tasks_stay_until_the_install_is_read_only(home, cli):
    def code(origin, tool):
        return json.loads(asyncio.run(call_tool(Caller(home, origin), tool, {"x": 1})))["code"]

    limits = ["--max-daily-tasks=3", "--task-command=make"]
    assert cli("hermes", "install", "--max-task-cost=1", *limits).code == 0
    assert cli("hermes", "install", "--max-task-cost=2", "--grant=cron").code == 0
    kept = hermes.TaskLimits(max_cost=2, commands=["make"], max_daily_tasks=3)
    assert read_record(home / RECORD).tasks == kept
    assert cli("hermes", "install", "--allow=turn.prompt").code == 0
    assert (code("irc", "revise"), code("cron", "revise")) == ("invalid_argument", "origin_refused")
    assert not list(home.glob("skills/*/scripts/*"))

    assert cli("hermes", "install", "--read-only").code == 0
    assert (code("irc", "revise"), code("irc", "report")) == ("unknown_tool", "invalid_argument")


def test_writes_that_come_back_are_asked_for_as_before_and_reach_no_cron_job(home):
    hermes.install(allow=ALLOW, ask=True, grants={"cron": "write"})
    hermes.install(allow=[])
    assert rights(home, "irc") == "read"
    hermes.install(allow=ALLOW)
    assert (rights(home, "irc"), rights(home, "cron")) == ("write", "read")
    assert read_record(home / RECORD).ask is True


def test_a_subagent_has_its_parents_origin_and_an_orphan_none():
    runs.note_turn("webhook", "webhook:ci", session_id="parent", turn_id="turn")
    runs.note_subagent("parent", "turn", "child")
    assert runs.note_turn("subagent", session_id="child") == ("webhook:ci", None, True)
    assert runs.note_turn("subagent", session_id="orphan").origin is None


def test_a_write_that_cannot_be_put_to_the_person_is_refused(home, session, repo):
    hermes.install([repo], allow=ALLOW, ask=True)
    send = call_tool(Caller(home, "cli"), "send", {"session": session.id, "prompt": "Go on."})
    assert (json.loads(asyncio.run(send))["code"], session.applied()) == ("cannot_ask", [])
    assert not list(home.glob("skills/*/scripts/*"))


@pytest.mark.slow
def test_all_reaches_a_session_of_any_repository(home, session, cli, tmp_path, monkeypatch):
    (tmp_path / "user").mkdir()
    monkeypatch.chdir(tmp_path / "user")
    assert cli("hermes", "install", "--all").code == 0
    for tool, arguments in (("overview", {}), ("snapshot", {"session": session.id})):
        told = json.loads(asyncio.run(call_tool(Caller(home, "cli"), tool, arguments)))
        assert session.id in json.dumps(told["result"])


def test_all_reaches_a_repository_that_has_had_no_session(home, repo, tmp_path):
    def report(place):
        told = call_tool(Caller(home, "cli"), "report", {"repo": str(place)})
        return json.loads(asyncio.run(told))

    (tmp_path / "user").mkdir()
    hermes.install(everywhere=True)
    assert report(repo)["result"]["tasks"] == []
    assert report(tmp_path / "user")["code"] == "outside_roots"


EDITS = {
    "skill": lambda home: edit(home / "skills/gjc-sdk-operate/SKILL.md", "Consent", "Mine"),
    "other skill": lambda home: edit(home / "skills/gjc-sdk-discover/SKILL.md", "reads", "Mine"),
    "server": lambda home: change(home, "mcp_servers.gjc_coordinator.args", ["mcp-serve"]),
    "plugin": lambda home: (home / "plugins/gjc-sdk/setup.json").write_text("{}"),
    "renamed": lambda home: edit(home / "config.yaml", "gjc_coordinator:", "mine:"),
    "record": lambda home: (home / RECORD).unlink(),
    "record and skill": lambda home: [EDITS[name](home) for name in ("record", "other skill")],
}


@pytest.mark.parametrize("edited", EDITS)
@pytest.mark.parametrize(
    ("command", "left"), [("install --read-only", "read"), ("uninstall", "none")]
)
def test_rights_are_taken_away_whatever_was_edited(home, cli, edited, command, left):
    hermes.install(allow=ALLOW, coordinator=CoordinatorOptions(mutations="sessions"))
    EDITS[edited](home)

    cli("hermes", *command.split())

    assert rights(home, "cli") == ("none" if edited == "record and skill" else left)
    assert not [name for name in files(home / "skills") if "operate" in name or "scripts" in name]
    assert b"MUTATIONS" not in files(home).get("config.yaml", b"")


@pytest.mark.slow
def test_the_tools_stop_writing_even_if_the_settings_do_not_parse(home, cli):
    hermes.install(allow=ALLOW, coordinator=CoordinatorOptions(mutations="all"))
    sound = (home / "config.yaml").read_text()
    (home / "config.yaml").write_text("a: 1\n\tb: 2\n")
    ran = cli("hermes", "install", "--read-only")
    assert (ran.code, rights(home, "cli")) == (2, "read")
    assert "lost its write tools all the same" in " ".join(ran.err.split())

    (home / "config.yaml").write_text(sound)
    with refused("not_approved"):
        asyncio.run(judge_coordinator(Caller(home, "cli"), "plan", {"allow_mutation": True}))
    hermes.install()
    assert "MUTATIONS" not in (home / "config.yaml").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    "stored", ["135c6ec/hermes", "095989e/hermes/installed", "095989e/hermes/killed"]
)
def test_an_earlier_releases_install_is_moved_over(home, repo, stored):
    shutil.copytree(RELEASED / stored, home)
    for file in home.glob("gjc-sdk/**/*.json"):
        file.write_text(file.read_text().replace("/home/dev/.hermes", str(home)))
        file.chmod(0o600)
    (record,) = (json.loads(file.read_text()) for file in home.glob("gjc-sdk/install*.json"))
    change(home, "platform_toolsets.discord", ["web", "no_mcp"])

    hermes.install([repo])

    settings = config(home)
    assert settings.get("mcp_servers") != {}
    assert not {"gjc-sdk", "gjc-sdk-write"} & settings.get("mcp_servers", {}).keys()
    assert settings["platform_toolsets"] == {"discord": ["web", "no_mcp"]}
    assert (settings["plugins"], found_in_settings(home)) == ({"enabled": ["gjc-sdk"]}, set())
    assert rights(home, "cli") == ("write" if record.get("allow") else "read")
    assert [rights(home, origin) for origin in ("discord", "cron")] == ["none", "none"]
    assert hermes.install().files == ()


@pytest.mark.slow
def test_the_coordinator_is_under_the_same_rules(home, repo, monkeypatch):
    def refusal(origin, **arguments):
        runs.note_turn(origin, session_id="run")
        tool = "mcp__gjc_coordinator__gjc_delegate_plan"
        verdict = plugin._guard(tool, arguments, session_id="run")
        return verdict and json.loads(verdict["message"])["code"]

    monkeypatch.setattr(plugin.link, "_FOLDER", home / "plugins/gjc-sdk")
    hermes.install([repo], allow=ALLOW, coordinator=CoordinatorOptions(mutations="all"))
    assert refusal("telegram", allow_mutation=True) is None
    assert refusal("cron") == refusal("") == "origin_refused"
    assert plugin._guard("mcp__mine__gjc_delegate_plan", {}, session_id="run")["action"] == "block"
    assert plugin._guard("web_search", {}, session_id="run") is None

    hermes.install(ask=True, grants={"kanban": "read"})
    assert (refusal("kanban"), refusal("kanban", allow_mutation=True)) == (None, "origin_refused")
    assert refusal("telegram", allow_mutation=True) == "cannot_ask"
    hermes.install(allow=[])
    assert (refusal("telegram"), refusal("telegram", allow_mutation=True)) == (None, "not_approved")
    hermes.install(coordinator=CoordinatorOptions(server_key="renamed"))
    assert refusal("cron") == "origin_refused"
    hermes.uninstall()
    assert refusal("telegram") == "origin_refused"
