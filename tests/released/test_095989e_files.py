"""What users stored with 095989e opens whole. `stages.py` says what the folder holds."""

import asyncio
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime

import mcp
import psutil
import pytest
from mcp.client.stdio import stdio_client

import gjc_sdk
from gjc_sdk import afk, coordinator, hermes, tasks, watch
from gjc_sdk.selftest.report import Selftest
from gjc_sdk.testing import Turn
from gjc_sdk.webhook import Outbox, Verifier, load_settings
from tests.released.comparing import assert_whole, cut_to
from tests.released.stages import HOME, PROMPT, STORED, names
from tests.support.checks import GJC_SDK, refused
from tests.support.repos import make_repo
from tests.support.schemas import conforming
from tests.webhook.receiver import SECRET, Receiver, as_toolkit, chat

EVENT = json.loads((STORED / "documents/event.json").read_text())
DOCUMENTS = {
    "attempt": afk.Attempt,
    "coordinator-overview": coordinator.CoordinatorOverview,
    "cursor": coordinator.Cursor,
    "delegation": coordinator.Delegation,
    "diff": gjc_sdk.Diff,
    "event": watch.WatchEvent,
    "handle": gjc_sdk.Handle,
    "outcome": gjc_sdk.Outcome,
    "overview": gjc_sdk.Overview,
    "question": gjc_sdk.Gate,
    "receipt": gjc_sdk.Receipt,
    "report": tasks.Report,
    "run": gjc_sdk.RunResult,
    "selftest": Selftest,
    "session-status": coordinator.SessionStatus,
    "sessions": gjc_sdk.Sessions,
    "snapshot": gjc_sdk.Snapshot,
    "transcript": gjc_sdk.Transcript,
    "turn": coordinator.CoordinatorTurn,
    "turn-handle": coordinator.TurnHandle,
    "update": gjc_sdk.Update,
}
READ_BY_USERS = sorted(
    [*STORED.glob("documents/*"), *STORED.glob("*/*/run.json"), *STORED.glob("*/*/delegation.json")]
)


@pytest.mark.parametrize("path", READ_BY_USERS, ids=lambda path: str(path.relative_to(STORED)))
def test_a_document_is_read_without_loss(path):
    stored = json.loads(path.read_text())

    written_again = DOCUMENTS[path.stem].from_json(path.read_bytes()).to_dict()

    assert_whole(stored, conforming(written_again))


@pytest.mark.parametrize(
    ("status", "ending", "work_status"),
    [
        ("done", "lingered", "succeeded"),
        ("blocked", "finished", "waiting_for_answer"),
        ("exhausted", "finished", "exhausted"),
        ("no-sentinel", "silent", "timed_out"),
        ("no-sentinel", "over_budget", "over_budget"),
        ("no-sentinel", "finished", "unknown"),
    ],
)
def test_an_attempt_gets_the_status_that_its_words_show(status, ending, work_status):
    stored = json.loads((STORED / "documents/attempt.json").read_text())

    attempt = afk.Attempt.from_dict(stored | {"status": status, "ending": ending})

    assert (attempt.work_status, attempt.ok) == (work_status, status == "done")


@pytest.mark.slow
@pytest.mark.parametrize("name", names("tool-write"))
def test_a_tools_write_is_not_repeated(stage, name):
    at = stage(f"tool-write/{name}")
    (session,), (file,) = at.sim.sessions(), at.home.glob("state/mcp-writes/*/write.json")
    stored, before = json.loads(file.read_text()), at.prompts()
    file.write_text(json.dumps(stored | {"at": datetime.now(UTC).isoformat()}))  # It lapses.
    server = mcp.StdioServerParameters(
        command=GJC_SDK[0],
        args=[*GJC_SDK[1:], "mcp", f"--repo={at.repo}", "--allow=turn.prompt"],
        env={"GJC_BIN": str(at.sim.program), "GJC_SDK_STATE_DIR": str(at.home / "state")},
    )

    async def send():
        async with (
            stdio_client(server, sys.__stderr__) as pipes,
            mcp.ClientSession(*pipes) as tools,
        ):
            await tools.initialize()
            return await tools.call_tool("send", {"session": session.id, "prompt": PROMPT})

    told = json.loads(asyncio.run(send()).content[0].text)["result"]

    kept = ("outcome", "write_id", "op_ref", "session_id")
    assert [told[key] for key in kept] == [stored[key] for key in kept]
    assert (told["repeated"], at.prompts()) == (True, before)


@pytest.fixture
def attempt(tmp_path):
    def attempt(runner, **options):
        (tmp_path / "dev/parser/handoff.md").write_text("Accept empty lines.\n")
        with afk.Runner(runner, **options) as made:
            return made.run(tmp_path / "dev/parser/worktree")

    return attempt


def test_a_killed_attempts_process_holds_its_worktree_until_it_ends(stage, attempt):
    at = stage("afk/command-running")
    file = at.repo / ".git/worktrees/worktree/gjc-sdk-runner.json"
    done = ["echo", "<promise>DONE</promise>"]

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as runner:
        ours = {"pid": runner.pid, "at": psutil.Process(runner.pid).create_time()}
        file.write_text(json.dumps(json.loads(file.read_text()) | ours))
        with refused("worktree_in_use"):
            attempt(done)

    assert attempt(done).status == "done"


@pytest.mark.slow
def test_a_killed_attempts_session_holds_its_worktree_and_is_then_closed(stage, attempt):
    at = stage("afk/gjc-running")
    consent = gjc_sdk.AllowList("session.create", "turn.prompt", "session.close")
    at.sim.script(Turn("<promise>DONE</promise>"))

    with refused("worktree_in_use"):
        attempt("gjc", approver=consent)
    at.sim.sessions()[0].finish_turn()

    assert attempt("gjc", approver=consent).status == "done"
    assert (len(at.sim.sessions()), at.live()) == (2, [])


@pytest.mark.parametrize("name", names("hermes"))
def test_an_install_is_taken_back_by_its_record(tmp_path, name):
    home = shutil.copytree(STORED / "hermes" / name, tmp_path / ".hermes")
    for record in home.glob("gjc-sdk/install*.json"):
        # The state directory is the one path outside the home that an uninstall changes.
        record.write_text(record.read_text().replace(f"{HOME}/.hermes", str(home)))

    hermes.uninstall(home=home)

    assert (home / "config.yaml").read_text() == "# My settings\nmodel: example/model\n"
    assert [*home.glob("skills/*/SKILL.md"), *home.glob("gjc-sdk/install*")] == []
    assert not (home / "webhook_subscriptions.json").exists()


def test_the_settings_load(tmp_path):
    file = tmp_path / "webhook.json"
    shutil.copy(STORED / "hermes/installed/gjc-sdk/state/webhook.json", file)
    file.chmod(0o600)  # Git does not keep that.
    stored = json.loads(file.read_text())

    settings = load_settings(file, environ={})

    assert (settings.url, settings.secret) == (stored["url"], "an-example-secret")
    assert list(settings.events) == stored["events"]


def test_a_watcher_yields_the_unhandled_event_and_repeats_nothing(stage):
    at = stage("watch")

    with gjc_sdk.Client(at.repo) as gjc:
        events = list(gjc.watch(state_dir=at.home / "state", once=True))

    assert [(event.type, event.gate_id) for event in events] == [(EVENT["type"], EVENT["gate_id"])]
    assert events[0].observed_at.date().isoformat() == EVENT["observed_at"][:10]


@pytest.mark.slow
@pytest.mark.parametrize("in_front", ["shop", "other"])
def test_a_forwarder_delivers_what_was_pending_and_keeps_the_rest(stage, monkeypatch, in_front):
    at = stage("watch")
    make_repo(at.home / "other")
    repos = [f"--repo={at.home / in_front}", f"--repo={at.repo}"]
    with closing(sqlite3.connect(at.home / "state/outbox.sqlite3")) as sql, sql:
        sql.execute("UPDATE letters SET queue = replace(queue, ?, ?)", (HOME, str(at.home)))

    with Receiver() as receiver:
        monkeypatch.setenv("GJC_SDK_WEBHOOK_URL", receiver.url)
        monkeypatch.setenv("GJC_SDK_WEBHOOK_SECRET", SECRET)
        ran = subprocess.run([*GJC_SDK, "watch", "--once", "--forward", *repos], check=False)

    assert ran.returncode == 1  # One is kept.
    assert [request.json for request in receiver.requests] == [EVENT]
    with Outbox(at.home / "state") as outbox:
        assert [(letter.type, letter.state, letter.detail) for letter in outbox.letters()] == [
            ("session_appeared", "refused", "HTTP 400"),
            ("chat", "pending", "HTTP 503"),  # The relay's.
        ]


def test_a_handled_event_is_still_a_duplicate(stage):
    with Verifier(SECRET, stage("watch").home / "state") as verifier:
        for number, was_handled in ((7, True), (8, False)):
            with verifier.receive(*as_toolkit(chat(number))) as received:
                assert received.duplicate is was_handled


def test_a_context_is_fetched_whole(stage):
    state = stage("watch").home / "state"
    file = state / "contexts" / EVENT["context_id"]
    stored = json.loads(file.read_text())
    file.write_text(json.dumps(stored | {"expires_at": "2999-01-01T00:00:00Z"}))

    context = watch.ContextStore(state).fetch(EVENT["context_id"], max_age=1e12)

    assert cut_to(stored["snapshot"], context.snapshot.to_dict()) == stored["snapshot"]


def test_a_stored_reply_fits_todays_schema():
    assert conforming(json.loads((STORED / "replies.jsonl").read_text()))["text"] == "Hello."
