"""What the command promises besides its checks: isolation, clean-up and a record fit to publish."""

import json
import signal
import subprocess
import sys

import pytest

from gjc_sdk.selftest.recording import Anonymiser
from tests.selftest.runs import processes_under, run, start, wrapper
from tests.support.versions import OLDEST, versions


@versions(OLDEST)
@pytest.mark.slow
def test_gjc_sees_nothing_of_the_user_and_the_record_nothing_of_the_machine(sim, tmp_path):
    gjc = wrapper(tmp_path, sim.program, before=f"env >> {tmp_path}/seen")
    (home := tmp_path / "home").mkdir()
    theirs = {
        "HOME": str(home),
        "GJC_CODING_AGENT_DIR": str(home / "agent"),
        "GJC_COORDINATOR_MCP_STATE_ROOT": str(home / "state"),
        "ANTHROPIC_API_KEY": "private-key",
        "HTTPS_PROXY": "http://private-proxy.invalid",
    }

    code, report = run(tmp_path, gjc, "--only", "IDLE, help", "--record", "out", **theirs)

    assert code == 0
    assert [(check["name"], check["transport"], check["result"]) for check in report["checks"]] == [
        ("idle", "cli", "unsupported"),
        ("idle", "resident", "pass"),
        ("help", "cli", "unsupported"),
        ("help", "resident", "unsupported"),
    ]
    seen = (tmp_path / "seen").read_text()
    assert [name for name, value in theirs.items() if value in seen] == []
    assert [*home.iterdir(), *(tmp_path / "tmp").iterdir(), *processes_under(tmp_path)] == []
    texts = {path.name: path.read_text() for path in (tmp_path / "out").rglob("*.json")}
    assert json.loads(texts["selftest.json"]) == report
    assert [name for name, text in texts.items() if str(tmp_path) in text] == []
    (context,) = (json.loads(text) for name, text in texts.items() if "context.get" in name)
    assert context["argv"] == ["gjc", "mcp-serve", "sdk"]
    assert '"systemPrompt":["<removed>"' in context["stdout"]["result"]["content"][0]["text"]


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_no_process_is_left_however_it_ends(sim, tmp_path, number):
    # As GJC's broker does, this leaves its parent, its group and its session.
    daemon = f"{sys.executable} -c 'import os, time; os.setsid(); time.sleep(99)' <&- >&- 2>&- &"
    gjc = wrapper(tmp_path, sim.program, before=daemon)
    with subprocess.Popen(["sleep", "99"]) as bystander, start(tmp_path, gjc) as process:
        sim.wait_for("session.create", timeout=60)
        process.send_signal(number)
        process.communicate()
        assert bystander.poll() is None
        bystander.kill()

    assert process.returncode == (-number if number == signal.SIGKILL else 130)
    assert [*(tmp_path / "tmp").iterdir(), *processes_under(tmp_path)] == []


@pytest.mark.slow
@versions(OLDEST)
def test_a_failure_says_what_was_expected_and_what_is_unsafe(sim, tmp_path):
    sim.fail("session.stats", times=None)

    with start(tmp_path, sim.program, "--only", "idle,streaming") as process:
        out, err = process.communicate()

    assert process.returncode == 1
    assert "[1/2] fail idle (resident)" in err
    assert "[2/2] pass streaming (resident)" in err
    assert len(sim.sessions()) == 2, "the check after a failure gets a new session"
    assert (
        "idle (resident) failed at: the queries that failed\n"
        "  Expected: []\n  Got:      ['session.stats']\n  Unsafe:   list, select, snapshot\n"
    ) in out


@pytest.mark.slow
@versions(OLDEST)
def test_a_web_request_is_refused_and_reported(sim, tmp_path):
    fetch = "import urllib.request as r; r.urlopen('https://updates.invalid/latest')"
    gjc = wrapper(tmp_path, sim.program, before=f'{sys.executable} -c "{fetch}" <&- 2>&-')

    _, report = run(tmp_path, gjc, "--only", "help")

    assert report["warnings"] == ["GJC tried to reach updates.invalid:443, and was refused."]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--only", "idle,nope"], 2, "no check named 'nope'. The checks are: idle, "),
        (["--gjc", sys.executable, "--record", "."], 2, "is not empty"),
        (["--gjc", sys.executable, "--record", "README.md/in"], 2, "Cannot record into"),
        ([], 1, "Install GJC"),
        (["--gjc", "false"], 1, "--version"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(cli, arguments, code, words):
    ran = cli("selftest", *arguments)
    assert (ran.code, words in ran.err) == (code, True), ran


def test_a_record_keeps_shapes_and_loses_what_is_private():
    inner = {"endpoint": {"token": "abc"}, "tokens": 7, "cwd": "/tmp/x/home/shop"}
    said = {"text": json.dumps(inner), "stack": "at /Users/kim/gjc/cli.ts:3", "q": "goal.list/get"}

    assert Anonymiser({"/tmp/x/home": "/home/dev"}).clean(said) == {
        "text": '{"endpoint":{"token":"<removed>"},"tokens":7,"cwd":"/home/dev/shop"}',
        "stack": "at /path:3",
        "q": "goal.list/get",
    }
    assert Anonymiser({}).clean(
        [{"content": "Hi", "display": shown} for shown in (True, False)]
    ) == [
        {"content": "Hi", "display": True},
        {"content": "<removed>", "display": False},
    ]


def test_a_long_list_keeps_its_start_and_every_item_of_a_new_shape():
    cleaner, items = Anonymiser({}), [{"n": n} for n in range(100)]

    kept = cleaner.clean([*items, {"n": None}, {"n": None}, {"n": 1, "error": "late"}])

    assert kept == [*items[:30], {"n": None}, {"n": 1, "error": "late"}]
    assert cleaner.shortened
