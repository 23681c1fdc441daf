"""Whole attempts by the real Hermes, with a scripted model."""

import json
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.afk.attempts import BLOCKED, COMMIT, DONE, HANG, LEAVE_NOTE
from tests.support.checks import GJC_SDK, is_running
from tests.support.hermes import PATIENCE, Call, Hermes, Model, Say, Status
from tests.support.repos import git

pytestmark = pytest.mark.hermes


def terminal(command, **options):
    return Call("terminal", {"command": command, **options})


@pytest.fixture
def start(tmp_path, worktree, repo):
    @contextmanager
    def start(model, *options):
        hermes = Hermes(tmp_path, model)
        # Neither of these may move the work, or count against Hermes.
        env = {"TERMINAL_CWD": str(repo), "RED_AFK_STALL_KILL_THRESHOLD_S": "0.1"}
        with subprocess.Popen(
            [*GJC_SDK, "afk", "--json", "--worktree", worktree, "--runner", "hermes", *options],
            env=hermes.env | env | {"HERMES_BIN": str(hermes.program)},
            cwd=repo,
            stdout=subprocess.PIPE,
        ) as command:
            try:
                yield command
            finally:
                command.terminate()

    return start


def finish(command):
    out, _ = command.communicate(timeout=PATIENCE)
    return command.returncode, json.loads(out)


def test_done(start, worktree):
    read = Call("read_file", {"path": "../handoff.md"})
    # After a failed edit, Hermes would by default add a notice below the sentinel.
    miss = Call("patch", {"path": "README.md", "old_string": "zzzz qqqq", "new_string": "x"})
    script = [read, miss, terminal(COMMIT), Say(f"No quota was harmed.\n\n{DONE}")]
    with Model(script) as model, start(model) as command:
        code, result = finish(command)

    assert (code, result["status"], result["warnings"]) == (0, "done", [])
    assert "Your task is in the file ../handoff.md" in model.turns[0].prompt
    assert "Write the word marzipan" in model.turns[-1].results[0]
    assert git(worktree, "show", "HEAD:work.txt") == "marzipan\n"
    assert result["changes"]["value"]["commits"] == 1
    assert result["main_checkout_changed"]["value"] is False


@pytest.mark.parametrize(
    ("script", "exit", "status", "key", "words"),
    [
        ([terminal(LEAVE_NOTE), Say(BLOCKED)], 1, "blocked", "notes", "Need the staging URL."),
        ([Say(f"I would say {DONE} if I were.")], 1, "no-sentinel", "envelope", "if I were."),
        ([Status(429, "Slow down.")], 75, "exhausted", "tail", "HTTP 429"),
        ([Status(402, "Pay up.")], 75, "exhausted", "tail", "HTTP 402"),
        ([Status(400, "Your credit balance is too low.")], 75, "exhausted", "tail", "HTTP 400"),
        ([Status(401, "Who?")], 1, "no-sentinel", "tail", "HTTP 401"),
    ],
    ids=["blocked", "no sentinel", "429", "402", "400", "401"],
)
def test_other_verdicts(start, script, exit, status, key, words):
    with Model(script) as model, start(model) as command:
        code, result = finish(command)
    assert (code, result["status"]) == (exit, status)
    assert words in result[key]


def test_an_interrupt_ends_what_its_terminal_started(start, worktree):
    """Hermes gives each command a session of its own, and does not know of the daemon at all."""
    daemon = worktree.with_name("daemon.py")
    daemon.write_text(
        "import subprocess\n"
        "quiet = dict.fromkeys(['stdin', 'stdout', 'stderr'], subprocess.DEVNULL)\n"
        f"print(subprocess.Popen({HANG.split()}, start_new_session=True, **quiet).pid)\n"
    )
    pid_file, ready = worktree.with_name("pids"), worktree.with_name("ready")
    line = f"{GJC_SDK[0]} {daemon} > ../pids; echo $$ >> ../pids; touch ../ready; {HANG}"
    with Model([terminal(line)]) as model, start(model) as command:
        while not ready.exists():
            with pytest.raises(subprocess.TimeoutExpired):
                command.wait(0.05)
        pids = [int(pid) for pid in pid_file.read_text().split()]
        assert [*map(is_running, pids)] == [True, True]
        command.send_signal(signal.SIGTERM)
        code, result = finish(command)

    assert (code, result["code"]) == (130, "interrupted")
    assert [*map(is_running, pids)] == [False, False]
