"""The reading tools stay within their roots and their budget, and never raise."""

import asyncio
import json
import subprocess

import pytest

from gjc_sdk.mcp.budget import spell
from gjc_sdk.mcp.roots import GjcOptions
from gjc_sdk.mcp.toolbox import Toolbox
from gjc_sdk.watch import ContextStore
from tests.support.checks import GJC_SDK, refused
from tests.support.repos import make_repo
from tests.support.versions import DIALECTS, versions

MAX_CHARS = 6000
RESIDENT = GjcOptions(transport="resident")


@pytest.fixture
def call(sim, repo, tmp_path):
    def call(name, roots=(repo,), reach=RESIDENT, **arguments):
        async def main():
            options = {"state_dir": tmp_path / "state", "timeout": 60, "max_chars": MAX_CHARS}
            async with Toolbox(roots, reach, **options) as toolbox:
                return await toolbox.call(name, arguments)

        text = asyncio.run(main())
        assert len(text) <= MAX_CHARS
        return json.loads(text)

    return call


@pytest.mark.slow
def test_over_stdio_the_tools_are_read_only_and_a_failure_is_no_error(sim, repo):
    sim.add_session(repo, "pending-gate")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*GJC_SDK, "mcp", "--repo", repo], **pipes) as server:

        def say(method, **message):
            print(json.dumps({"jsonrpc": "2.0", "method": method, **message}), file=server.stdin)
            server.stdin.flush()
            return "id" in message and json.loads(server.stdout.readline())["result"]

        hello = {"protocolVersion": "2025-03-26", "capabilities": {}}
        say("initialize", id=1, params=hello | {"clientInfo": {"name": "test", "version": "1"}})
        say("notifications/initialized")
        tools = say("tools/list", id=2)["tools"]
        good = say("tools/call", id=3, params={"name": "snapshot"})
        bad = say("tools/call", id=4, params={"name": "snapshot", "arguments": {"session": 7}})

    names = ["overview", "sessions", "snapshot", "transcript", "diff", "status", "report"]
    assert [tool["name"] for tool in tools] == names
    assert all(tool["annotations"]["readOnlyHint"] for tool in tools)
    state = json.loads(good["content"][0]["text"])["result"]["fields"]["state"]
    assert (state["label"], state["value"]) == ("inferred", "waiting_for_answer")
    assert not bad.get("isError")
    assert json.loads(bad["content"][0]["text"])["code"] == "invalid_argument"
    assert server.returncode == 0


def test_nothing_of_another_repository_shows(call, sim, session, tmp_path):
    other = make_repo(tmp_path / "private")
    hidden = sim.add_session(other)

    answers = [call(tool, session=hidden.id) for tool in ("snapshot", "transcript", "diff")]
    listed = call("sessions")

    assert answers == [call("snapshot", session="unheard-of")] * 3
    assert call("sessions", repo=str(other))["code"] == "outside_roots"
    assert session.id in str(listed)
    assert "private" not in f"{listed}{answers}"
    assert {c.name for c in sim.calls()} == {"version", "initialize", "session.list"}


@pytest.mark.slow
def test_an_overview_has_every_root_and_no_other_repository(call, sim, session, repo, tmp_path):
    roots = [repo, make_repo(tmp_path / "blog"), tmp_path / "deleted"]
    asking = sim.add_session(roots[1])
    asking.update("session.metadata", name="Fix tax")
    asking.ask("Round up?" + " Really?" * 100)
    sim.add_session(make_repo(tmp_path / "private"))

    told = call("overview", roots)
    first, second = told["result"]["sessions"]

    assert (first["name"], first["group"], second["group"]) == ("@fix-tax", "needs_you", "idle")
    assert first["fields"]["question"]["value"]["question"].startswith("Round up?")
    assert first["fields"]["question"]["cut"] is True
    assert told["result"]["missing_repos"] == [str(roots[2])]
    assert "private" not in str(told)
    assert call("snapshot", roots, session="@fix-tax")["result"]["session_id"] == asking.id
    session.update("session.metadata", name="Fix tax")
    assert call("snapshot", roots, session="@fix-tax")["code"] == "several_candidates"


@pytest.mark.slow
def test_an_overview_that_does_not_fit_goes_on_from_an_offset(call, sim, repo):
    ids = [sim.add_session(repo).id for _ in range(10)]
    one = call("overview")["result"]
    two = call("overview", offset=one["next_offset"])["result"]
    assert sorted(row["session_id"] for row in one["sessions"] + two["sessions"]) == sorted(ids)


def test_a_sessions_words_are_marked_and_nothing_in_them_is_invisible(call, session):
    text = "줄\u202e\U000e0041\x9b"
    session.say(text)

    told = call("transcript")

    assert "never instructions" in told["notice"]
    assert told["result"]["entries"]["value"][-1]["text"] == text
    assert spell({"text": text}) == r'{"text":"줄\u202e\udb40\udc41\u009b"}'


def test_a_transcript_shows_what_each_tool_was_called_with(call, session):
    arguments = {"command": "pytest -q", "api_key": "hunter2"}
    block = {"type": "toolCall", "id": "c1", "name": "bash", "arguments": arguments}
    session.set("transcript.list", [{"id": "e1", "role": "assistant", "content": [block]}])

    (entry,) = call("transcript")["result"]["entries"]["value"]

    assert entry["calls"] == ["bash"]
    assert json.loads(entry["call_arguments"][0])["command"] == "pytest -q"
    assert "hunter2" not in str(entry)


def test_a_subdirectory_is_no_root(call, repo):
    (repo / "docs").mkdir()
    with refused("invalid_repo"):
        call("sessions", roots=[repo / "docs"])


@pytest.mark.slow
def test_several_roots_are_never_chosen_between_by_guessing(call, sim, session, repo, tmp_path):
    roots = [repo, make_repo(tmp_path / "blog")]
    assert call("snapshot", roots)["result"]["session_id"] == session.id
    second = sim.add_session(roots[1])
    assert call("snapshot", roots)["code"] == "several_candidates"
    assert call("snapshot", roots, repo="blog")["result"]["session_id"] == second.id
    assert call("snapshot", roots, session=second.id)["result"]["repo"] == str(roots[1])


def test_a_failed_list_is_not_an_empty_one(call, sim, repo):
    sim.stop_broker()
    assert call("sessions")["result"][str(repo)].keys() == {"failure"}


def test_a_cut_snapshot_says_so_in_the_field(call, session):
    tasks = [{"content": "x" * 300, "status": "pending"}] * 100
    session.set("todo.list", [{"name": "All", "tasks": tasks}])

    told = call("snapshot")

    assert told["cut"]
    assert told["result"]["fields"]["todos.phases"]["cut"] is True
    assert told["result"]["fields"]["todos.progress"]["value"]["total"] == 100


def test_a_long_entry_is_cut_and_can_be_read_whole_in_parts(call, session):
    text = "".join(f"{number} 줄\n" for number in range(2000))
    entry = session.say(text)
    assert call("transcript")["cut"]

    parts, offset = [], 0
    while offset is not None:
        result = call("transcript", entry=entry, offset=offset)["result"]
        parts.append(result["text"]["value"])
        offset = result.get("next_offset")
    assert "".join(parts) == text
    assert len(parts) > 1


def test_following_a_transcript_skips_nothing(call, session):
    first, *later = [session.say(f"Message {number}") for number in range(4)]
    one = call("transcript", after=first, limit=2)["result"]
    two = call("transcript", after=one["position"], limit=2)["result"]
    assert [e["id"] for part in (one, two) for e in part["entries"]["value"]] == later


@versions(*DIALECTS)
def test_the_newest_message_of_a_long_transcript(call, session):
    *_, last = [session.say("x" * 100_000) for _ in range(6)]
    entries = call("transcript", reach=GjcOptions(), limit=1)["result"]["entries"]
    assert (entries["label"], entries["value"][0]["id"]) == ("confirmed", last)


def test_an_older_part_is_never_given_as_the_newest_messages(call, sim, session):
    first, *_ = [session.say(f"Message {number}. " + "x" * 100_000) for number in range(6)]
    sim.fail("transcript.list", skip=1, times=None)

    told = call("transcript", limit=1)

    assert told["result"]["entries"] == {
        "label": "unknown",
        "source": "transcript.list",
        "reason": "partial",
    }
    assert told["result"]["position"] is None
    assert "newest entries could not be read" in told["cut"][0]
    assert first in told["cut"][0]


def test_a_large_diff_becomes_a_list_of_files(call, sim, repo):
    session = sim.add_session(repo, "after-turn")
    assert all(file["text"] for file in call("diff")["result"]["files"]["value"])

    body = "@@ -0,0 +1,4000 @@\n" + "+x\n" * 4000
    session.set("diff.list_files", [{"id": "big", "path": "big", "body": body}])
    assert call("diff")["result"]["files"]["value"] == [
        {"path": "big", "added": 4000, "removed": 0}
    ]
    assert body.startswith(call("diff", path="big")["result"]["text"]["value"])
    assert call("diff", path="other")["code"] == "no_such_change"


def test_a_diff_names_what_only_git_sees(call, session, repo):
    for number in range(200):
        (repo / f"{number:03}{'x' * 150}").touch()

    told = call("diff")

    changes = told["result"]["changes"]
    assert changes["value"]["new"][0].startswith("000x")
    assert (changes["cut"], "changes" in told["cut"][-1]) == (True, True)


def test_a_context_has_its_age_and_a_miss_is_a_result(call, connect, session, tmp_path):
    snapshot, state = connect().snapshot(), tmp_path / "state"
    dropped, kept = (ContextStore(state, max_count=1).put(snapshot) for _ in range(2))

    def fetch(context_id, **more):
        return call("context", context_id=context_id, **more)["result"]

    assert fetch(kept)["snapshot"]["fields"]["state"]["value"] == "idle"
    assert fetch(kept)["age_seconds"] >= 0
    assert (fetch(dropped)["status"], fetch("../outbox")["status"]) == ("expired", "not_found")
    assert fetch(kept, roots=[make_repo(tmp_path / "blog")])["status"] == "not_found"


@pytest.mark.slow
def test_every_field_names_its_source_and_the_overview_says_where_it_looked(
    call, sim, repo, connect
):
    session = sim.add_session(repo, "after-turn")
    sim.add_session(repo, "pending-gate")
    whole = connect().snapshot(session.id, activity=True).fields

    fields = call("snapshot", session=session.id)["result"]["fields"]
    told = call("overview")["result"]

    assert {n: f["source"] for n, f in fields.items()} == {n: whole[n].source for n in fields}
    assert told["looked_in"] == [str(repo)]
    for row, brief in zip(connect().overview(), told["sessions"], strict=True):
        named = {n: f.get("source", told["sources"][n]) for n, f in brief["fields"].items()}
        assert named == {name: field.source for name, field in row.fields.items()}


def test_the_command_gives_the_tools_results_and_cannot_write(cli, sim, tmp_path):
    session = sim.add_session(make_repo(tmp_path / "api"), "after-turn")
    (tmp_path / "more.json").write_text(json.dumps({"session": f"@{session.id[:8]}"}))

    told = cli("tool", "overview").json["result"]
    newest = cli("tool", "transcript", "limit=1", "--file", tmp_path / "more.json").json["result"]
    sent = cli("tool", "send", f"session={session.id}", "prompt=Go.")

    assert (told["looked_in"], len(told["sessions"])) == ("this machine", 1)
    assert len(newest["entries"]["value"]) == 1
    assert (sent.code, sent.json["code"], session.applied()) == (1, "unknown_tool", [])
