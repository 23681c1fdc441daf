"""The simulated CLI is as strict, and as odd, as GJC's."""

import base64
import hashlib
import json
import math
import subprocess

import pytest

from gjc_sdk.testing import Simulator, Turn


def code(envelope):
    return envelope["error"]["code"]


def joined(fragments, sha256):
    data = b"".join(base64.b64decode(fragment["data"]) for fragment in fragments)
    assert len(data) == fragments[0]["totalBytes"]
    return json.loads(data) if hashlib.sha256(data).hexdigest() == sha256 else None


@pytest.mark.parametrize(
    "line",
    [
        "list --limit 5",
        "list --json",
        "list --scope everywhere",
        "inspect",
        "inspect a b",
        "send a --text -x",
        "send a --text x --idempotency-key k",
        "send a --text x --json-input {}",
        "status a r --timeout-ms 0",
        "raw query a",
        'raw query a --query todo.list --json-input {"maxTokens":1}',
        "raw control a --op turn.prompt --repo .",
        "raw global --op session.list --timeout-ms 5",
    ],
)
def test_usage_errors(cli, line):
    envelope = cli(*line.split(), status=2)
    assert (code(envelope), envelope["error"]["outcomeCertainty"]) == ("usage", "not-applied")


def test_without_json_a_failure_is_text_on_stderr(cli):
    done = cli.run("sdk", "session", "inspect", "nobody")
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"endpoint_stale" in done.stderr


def test_an_input_file_must_be_private(cli, session, shop):
    file = shop / "input.json"
    file.write_text("{}")
    for mode, status in [(0o644, 2), (0o600, 0)]:
        file.chmod(mode)
        cli(
            "raw",
            "query",
            session.id,
            "--query=todo.list",
            "--json-input-file",
            file,
            status=status,
        )


def test_only_the_cli_removes_token_counts(cli, resident, session):
    (truth,) = session.items("context.get")
    assert resident.query(session, "context.get")["page"]["items"] == [truth]
    del truth["usage"]["tokens"]
    assert cli.query(session, "context.get")["page"]["items"] == [truth]


@pytest.mark.slow
def test_scopes_cover_a_created_worktree(sim, cli, session, shop, tmp_path):
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(
        ["git", *author, "commit", "-qm", "Start", "--allow-empty"], cwd=shop, check=True
    )
    (shop / ".gitignore").write_text(".worktrees/\n")
    given = json.dumps({"cwd": str(shop), "worktree": {"enabled": True, "name": "fix"}})
    cli("raw", "global", "--op=session.create", "--idempotency-key=k", "--json-input", given)
    linked, outside = sim.sessions()[1], sim.add_session(tmp_path)
    assert (linked.cwd / ".git").is_file()
    sim.add_row({"sessionId": "unreadable"})
    sim.set_warnings(["Mind the gap."])

    def listed(scope):
        result = cli("list", "--scope", scope)["result"]
        return [row["sessionId"] for row in result["sessions"]], len(result["warnings"])

    assert listed("repo") == ([session.id, linked.id, "unreadable"], 2)
    assert listed("worktree") == ([session.id, "unreadable"], 2)
    assert listed("all") == ([session.id, linked.id, outside.id, "unreadable"], 1)
    refusal = cli("list", "--repo", tmp_path, status=2)
    assert refusal["diagnostics"][0]["code"] == "sdk_scope_requires_repository"


def test_the_brokers_cursor_outlives_the_process_and_works_once(sim, cli, shop, session):
    second = sim.add_session(shop)
    argv = ["raw", "global", "--op=session.list", "--page", "--limit=1"]
    argv += ["--cursor", cli(*argv)["result"]["continuationCursor"]]
    assert cli(*argv)["result"]["sessions"] == [second.row]
    cli(*argv, status=2)


def test_a_stopped_broker_starts_unless_told_not_to(sim, cli):
    sim.stop_broker()
    attach = {"GJC_SDK_BROKER_AUTOSTART": "0"}
    assert code(cli("list", env=attach, status=1)) == "broker_unavailable"
    cli("list")
    cli("list", env=attach)


def test_a_query_cursor_dies_with_the_process(cli, session):
    session.set("todo.list", [{"name": "x" * 200_000, "tasks": []}] * 2)
    cursor = cli.query(session, "todo.list")["page"]["continuationCursor"]
    assert code(cli.query(session, "todo.list", "--cursor", cursor, status=1)) == "operation_failed"


@pytest.mark.slow
def test_tail_resumes_once_and_reads_a_stopped_session(cli, session):
    first = session.say("one")
    cursor = cli("tail", session.id, "--until-idle")["result"]["cursor"]
    second = session.say("two")
    resume = [
        "tail",
        session.id,
        "--until-idle",
        "--cursor",
        cursor,
        "--after-transcript-id",
        first,
    ]
    assert [item["id"] for item in cli(*resume)["result"]["items"]] == [second]
    cli(*resume, status=1)
    cli("close", session.id)
    offline = cli("tail", session.id)["result"]
    assert offline["source"] == "offline"
    assert offline["items"][-1]["payload"]["message"]["content"][0]["text"] == "two"


def test_waits_run_out(sim, cli, session):
    sim.script(Turn(seconds=math.inf))
    error = cli("send", session.id, "--text=Go.", "--wait", "--timeout-ms=20", status=1)["error"]
    assert (error["code"], error["outcomeCertainty"]) == ("wait_timeout", "applied")
    error = cli("send", session.id, "--text=Go.", status=1)["error"]
    assert (error["code"], error["retryability"]) == ("busy", "yes")
    assert cli("tail", session.id, "--until-idle", "--timeout-ms=20")["result"]["terminal"] is False


@pytest.mark.slow
def test_help_pages_lead_to_the_end(cli):
    pages = [cli("list", "--help")]
    sections = {
        entry["section"]: entry["ids"] for entry in pages[0]["entries"][0]["value"]["entries"]
    }
    assert "sdk/session/list/options/scope" in sections["options"]
    pages = [cli("list", "--help", "--help-section=examples")]
    while pages[-1]["next"]:
        pages.append(cli.follow(pages[-1]["next"]["argv"]))
    assert pages[-1]["documentComplete"]
    fragments = [entry for page in pages for entry in page["entries"]]
    assert len(fragments) > 1
    assert joined(fragments, fragments[0]["sha256"])["disruption"] == "none"
    cli("list", "--help", "--help-revision", "0" * 64, status=2)


@pytest.mark.slow
def test_overflowing_references_become_evidence(sim, cli):
    sim.fail("session.list", references=125)
    done = cli.run("sdk", "session", "list", "--json")
    envelope = json.loads(done.stdout)
    assert len(done.stdout) <= 8192
    assert (envelope["complete"], envelope["evidence"]["status"]) == (False, "retained")
    fragments, link = [], envelope["continuation"]
    while link:
        page = cli.follow(link["argv"])
        fragments += page["fragments"]
        link = page["next"]
    sha256, first = envelope["evidence"]["sha256"], envelope["continuation"]["argv"]
    assert len(joined(fragments, sha256)["references"]) == 125

    sim.spoil_evidence("corrupt")
    assert joined(cli.follow(first)["fragments"] + fragments[1:], sha256) is None
    sim.spoil_evidence("expired")
    assert code(cli.follow(first)) == "evidence_unavailable"


def test_versions_before_0_12_are_refused(tmp_path):
    with pytest.raises(ValueError, match="cannot imitate"):
        Simulator(tmp_path, version="0.11.9")
