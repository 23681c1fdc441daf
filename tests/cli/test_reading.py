import codecs
import json
import os
import subprocess

import pytest

from gjc_sdk import Snapshots
from gjc_sdk.cli.main import gjc_sdk as root
from gjc_sdk.inspect.recipe import QUERIES
from tests.support.checks import GJC_SDK

pytestmark = pytest.mark.usefixtures("quick_commands")

HOSTILE = "[bold]가재[/] :smile: \x1b]0;x\x07\x1b[2J\u202e"
AS_TEXT = "[bold]가재[/] :smile: \\x1b]0;x\\x07\\x1b[2J\\u202e"


@pytest.mark.slow
def test_the_demo_says_that_it_is_one_and_shows_all_five_labels(cli):
    for_people, document = cli("demo"), cli("demo", "--json").json

    five = {"confirmed", "inferred", "stale", "unavailable", "unknown"}
    assert (for_people.code, "simulated" in for_people.err) == (0, True)
    assert five <= set(for_people.out.rpartition("\nconfirmed  ")[0].split())
    assert {f.label for snap in Snapshots.from_dict(document) for f in snap.fields.values()} == five


def test_list_works_from_a_subdirectory(cli, sim, session, repo, monkeypatch):
    sim.add_session(repo).kill()
    (repo / "src").mkdir()
    monkeypatch.chdir(repo / "src")

    document, lines = cli("list", "--json").json, cli("list").out.splitlines()

    assert (document["schema"], document["repo"]) == ("gjc-sdk.sessions", str(repo))
    assert document["sessions"][0]["session_id"] == session.id
    assert (lines[1].split()[:2], "not live" in lines[2]) == ([session.id, "live"], True)


def test_outside_git_the_repository_must_be_named(cli, session, repo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    assert (cli("list").code, cli("list", "--json").json["code"]) == (2, "invalid_repo")
    assert session.id in cli("list", "--repo", repo).out


def test_the_table_goes_from_state_to_cost(cli, sim, repo):
    sim.add_session(repo, "after-turn").ask("Which?")

    lines = cli("snapshot").out.splitlines()[3:]

    headings = [line[:10].strip() for line in lines if line[:10].strip()]
    assert headings == [
        "State",
        "Goal",
        "Todos",
        "Questions",
        "Context",
        "Tokens in",
        "Tokens out",
        "Cost",
    ]
    assert lines[0].split() == [
        "State",
        "waiting",
        "for",
        "answer",
        "inferred",
        "workflow.gates.list",
    ]


@pytest.mark.slow
def test_a_partial_snapshot_exits_0_and_an_empty_one_1(cli, sim, session):
    sim.fail("todo.list")
    assert cli("snapshot").code == 0

    for query in QUERIES:
        sim.fail(query, times=None)
    for arguments, schema in (([], "gjc-sdk.snapshot"), (["--all"], "gjc-sdk.snapshots")):
        ran = cli("snapshot", *arguments, "--json")
        assert (ran.code, ran.json["schema"]) == (1, schema)


@pytest.mark.parametrize(
    "save", [str.encode, lambda t: codecs.BOM_UTF8 + t.encode(), lambda t: t.encode("utf-16")]
)
def test_an_earlier_snapshot_is_read_as_people_save_it(cli, sim, session, tmp_path, save):
    pretty = json.dumps(cli("snapshot", "--json").json, indent=2).replace("\n", "\r\n")
    (tmp_path / "earlier.json").write_bytes(save(pretty))
    sim.fail("session.stats")

    document = cli("snapshot", "--previous", tmp_path / "earlier.json", "--json").json

    assert document["fields"]["stats.cost"]["reason"] == "carried_over"


@pytest.mark.parametrize(
    ("arguments", "code", "status"),
    [
        (["snapshot", "nope"], "no_such_session", 1),
        (["snapshot", "--gjc", "/no/gjc"], "gjc_missing", 1),
        (["snapshot", "a", "--all"], "usage", 2),
        (["snapshot", "--nope"], "usage", 2),
        (["snapshot", "--timeout", "nan"], "invalid_argument", 2),
        (["snapshot", "--previous", "missing.json"], "unreadable_file", 2),
        (["query", "a", "todo.list", "--input", "[]"], "invalid_json", 2),
        (["nope"], "usage", 2),
    ],
)
def test_a_failure_is_one_document_or_one_line(cli, sim, arguments, code, status):
    as_json, for_people = cli(*arguments, "--json"), cli(*arguments)

    assert (as_json.code, as_json.err, for_people.code, for_people.out) == (status, "", status, "")
    assert (as_json.json["schema"], as_json.json["code"]) == ("gjc-sdk.error", code)
    assert for_people.err == f"Error ({code}): {as_json.json['message']}\n"


@pytest.mark.parametrize("command", ["snapshot", "transcript", "diff", "list"])
def test_text_from_a_session_stays_text(cli, sim, session, command):
    session.update("session.metadata", name=HOSTILE)
    session.update("goal.list/get", goal={"objective": HOSTILE, "status": HOSTILE})
    session.set("todo.list", [{"name": "x", "tasks": [{"content": HOSTILE, "status": HOSTILE}]}])
    session.set("diff.list_files", [{"path": HOSTILE, "body": f"+++ b/{HOSTILE}\n"}])
    session.ask(HOSTILE, [HOSTILE])
    session.say(HOSTILE)
    sim.set_warnings([HOSTILE])

    shown = cli(command).out

    assert AS_TEXT in shown
    assert not {"\x1b", "\x07", "\u202e"} & set(shown)


@pytest.mark.slow
def test_output_is_utf8_under_any_locale(session, repo):
    session.say("가재 🦞")
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    done = subprocess.run([*GJC_SDK, "transcript"], cwd=repo, env=env, capture_output=True)

    assert (done.returncode, "가재 🦞" in done.stdout.decode()) == (0, True)


@pytest.mark.slow
def test_the_other_reads(cli, sim, repo):
    session = sim.add_session(repo, "after-turn")
    first, second = session.say("One"), session.say("Two")

    assert cli("transcript", f"--after={first}", "--json").json["position"] == second
    assert cli("transcript", "--entry", first).out == "  | One\nconfirmed, from transcript.body\n"
    assert cli("transcript", "--last-reply", "--json").json["value"] == "Two"
    assert cli("query", session.id, "usage.get", "--json").json["value"][0]["input"] == 27447
    assert cli("query", session.id, "no.such").code == 1
    assert cli("wait").code == 0


def test_doctor_says_what_works_and_what_to_fix(cli, old_sim):
    report, missing = cli("doctor", "--json"), cli("doctor", "--gjc", "/no/gjc")

    checks = {check["transport"]: check["code"] for check in report.json["transports"]}
    assert (report.code, report.json["gjc_version"]["value"]) == (0, "0.12.16")
    assert checks == {"cli": "gjc_too_old", "resident": None}
    assert (missing.code, "Install GJC" in missing.out) == (1, True)


def test_the_lists(cli, sim, session):
    def lines(command):
        return cli(command, "--transport=resident").out.splitlines()

    assert lines("models")[-1].startswith("In use: scripted/scripted")
    assert "ralplan" in [line.split()[0] for line in lines("list-skills")]
    assert lines("jobs") == ["Jobs: 0; confirmed, from runtime.jobs.list."]
    sim.fail("queue.messages.list")
    assert lines("queue")[0].startswith("Queued messages: not read; unavailable")


def test_diff_names_what_git_sees(cli, session, repo):
    (repo / "new\nfile").write_text("x")
    (repo / "staged.py").write_text("x")
    subprocess.run(["git", "add", "staged.py"], cwd=repo, check=True)

    lines = cli("diff", "--transport=resident").out.splitlines()

    assert lines[-2:] == ["  | staged   staged.py", "  | new      new\\nfile"]


def test_help_names_every_command(cli):
    shown = cli("--help").out

    assert set(root.list_commands(None)) <= set(shown.replace(",", " ").split())
