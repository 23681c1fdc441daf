"""The watchdog, on real processes."""

import asyncio
import json
import os
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from gjc_sdk import UncertainError
from gjc_sdk.afk import AsyncRunner, Runner, processes
from gjc_sdk.afk.attempt import ending_for
from gjc_sdk.afk.job import AttemptLimits, Watchdog
from gjc_sdk.afk.verdict import OutputTail
from gjc_sdk.transport.process import Child
from tests.afk.attempts import BLOCKED, DONE, HANG, say, sh
from tests.support.checks import GJC_SDK, eventually, is_running, refused

_NEW_SESSION = "import os, sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])"
SETSID = shlex.join([sys.executable, "-IS", "-c", _NEW_SESSION])


def helper(name, launcher="", *, first=":", words=""):
    """Start a process in the background, and wait until it has left its id in a file."""
    script = f"{first}; echo $$ > ../{name}.pid; {HANG} & wait"
    return (
        f"{launcher} sh -c {shlex.quote(script)} {words} >/dev/null 2>&1 &\n"
        f"until [ -s ../{name}.pid ]; do sleep 0.01; done"
    )


def pids(worktree):
    return {path.stem: int(path.read_text()) for path in worktree.parent.glob("*.pid")}


def running(worktree):
    return {name for name, pid in pids(worktree).items() if is_running(pid)}


@pytest.mark.slow
def test_a_lingering_runner_is_ended_and_its_verdict_stands(attempt, worktree, monkeypatch):
    monkeypatch.setenv("RED_AFK_WATCHDOG_GRACE_S", "0.05")
    result = attempt(
        f"trap 'echo Terminating; exit' TERM; {helper('child')}; {say(BLOCKED)}; "
        "while sleep 0.01; do echo; done"
    )

    assert (result.status, result.ending, result.exit_code) == ("blocked", "lingered", None)
    assert "lingered for 0.05 s" in result.warnings[0]
    assert "Terminating" in Path(result.log).read_text()
    assert running(worktree) == set()


@pytest.mark.parametrize(("limit", "ending"), [("silence", "silent"), ("timeout", "deadline")])
def test_a_sentinel_in_answer_to_term_comes_too_late(attempt, limit, ending):
    result = attempt(f'trap "{say(DONE)}; exit" TERM; {HANG} & wait', **{limit: 0.1})
    assert (result.status, result.ending, result.stopped) == ("no-sentinel", ending, True)


@pytest.mark.slow
def test_endless_output_meets_the_deadline(attempt):
    result = attempt("while :; do echo working; done", timeout=0.1)
    assert (result.status, result.ending) == ("no-sentinel", "deadline")


@pytest.mark.parametrize(
    ("said", "limits", "ending"),
    [
        (
            [DONE, "That was a quotation."],
            AttemptLimits(timeout=0.05, grace=0, silence=9e9),
            "deadline",
        ),
        ([DONE], AttemptLimits(timeout=0.05, grace=9e9, silence=0), "deadline"),
        (["Working.", DONE], AttemptLimits(timeout=9e9, grace=0, silence=9e9), "lingered"),
    ],
)
def test_only_the_last_line_starts_the_grace_and_stops_the_silence(said, limits, ending):
    async def watch():
        watchdog = Watchdog(limits, message := OutputTail())
        for line in said:
            message.add(f"{line}\n")
            watchdog.notice()
        return await watchdog.watch(asyncio.Future())

    assert ending_for(asyncio.run(watch())) == ending


def test_each_sign_of_life_puts_the_silence_off(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(
        "gjc_sdk._base.time.time", type("time", (), {"monotonic": lambda: clock[0]})
    )

    async def watch():
        watchdog = Watchdog(AttemptLimits(timeout=15, grace=1, silence=10), OutputTail())
        clock[0] = 9
        watchdog.notice()
        clock[0] = 16
        return await watchdog.watch(asyncio.Future())

    assert ending_for(asyncio.run(watch())) == "deadline"


@pytest.mark.slow
def test_children_in_other_sessions_get_term_and_then_kill(attempt, worktree, monkeypatch):
    monkeypatch.setattr(processes, "KILL_AFTER", 0.2)
    stubborn = helper("stubborn", f"env -i {SETSID}", first="trap '' TERM")
    result = attempt(
        f"trap '' TERM; echo $$ > ../runner.pid; {stubborn}; {say(DONE)}; {HANG}", grace=0.01
    )

    assert (result.status, result.stopped) == ("done", True)
    assert (set(pids(worktree)), running(worktree)) == ({"runner", "stubborn"}, set())


@pytest.mark.slow
def test_orphans_are_ended_after_a_clean_exit_with_time_to_tidy_up(attempt, worktree):
    daemon = helper("daemon", SETSID, first="trap 'sleep 0.05; touch ../tidied; exit' TERM")
    result = attempt(f"({daemon}); {helper('unmarked', 'env -i')}; {say(DONE)}", grace=0.3)

    assert (result.status, result.ending) == ("done", "finished")
    assert (set(pids(worktree)), running(worktree)) == ({"daemon", "unmarked"}, set())
    assert worktree.with_name("tidied").exists()


def test_an_orphan_without_the_mark_is_remembered(worktree):
    async def orphan_and_end():
        started, kin = asyncio.Event(), processes.ProcessTree("UNUSED")
        child = Child(lambda _: started.set())
        await child.start(sh(f"{helper('orphan', SETSID)}; echo; read line"), cwd=worktree)
        kin.group = child.pid
        await started.wait()
        kin.keep_track()
        child.close_stdin()
        await child.finished()
        await child.stop()
        return running(worktree), await kin.end()

    assert asyncio.run(orphan_and_end()) == ({"orphan"}, True)
    assert running(worktree) == set()


@pytest.mark.slow
def test_the_broker_its_hosts_and_strangers_survive(attempt, worktree):
    words = "sdk broker-internal --agent-dir /srv/agent"
    broker = helper("broker", SETSID, first=helper("host", SETSID), words=words)
    script = f"{broker}; {helper('pretender', words=words)}; {helper('tool', SETSID)}"
    with subprocess.Popen(HANG.split(), cwd=worktree) as stranger:
        try:
            result = attempt(f"{script}; {say(DONE)}; {HANG}", grace=0.01)
            assert (running(worktree), stranger.poll()) == ({"broker", "host"}, None)
            assert result.stopped
        finally:
            stranger.kill()
            for name in running(worktree) & {"broker", "host"}:
                os.killpg(pids(worktree)[name], signal.SIGKILL)


def test_without_a_process_table_nothing_is_promised(attempt, worktree, monkeypatch):
    def pids():
        if worktree.with_name("ready").exists():
            raise psutil.AccessDenied
        return []

    monkeypatch.setattr(psutil, "pids", pids)
    result = attempt(f"touch ../ready; {say(BLOCKED)}; {HANG}", grace=0.01)
    assert (result.status, result.stopped) == ("blocked", False)
    assert "may still be running" in result.warnings[-1]


@pytest.mark.parametrize(
    "script",
    [
        f"echo $$ > ../left.pid; exec env -i {HANG}",
        f"{helper('left', SETSID)}; while echo; do sleep 0.05; done",
    ],
    ids=["a runner without the mark", "a child that outlives the runner"],
)
@pytest.mark.slow
def test_a_killed_commands_work_holds_the_worktree(attempt, worktree, repo, script):
    record, left = repo / ".git/worktrees/worktree/gjc-sdk-runner.json", worktree / "../left.pid"
    with subprocess.Popen([*GJC_SDK, "afk", "--worktree", worktree, "--", *sh(script)]) as command:
        try:
            eventually(lambda: record.exists() and left.exists() and left.read_text())
        finally:
            command.kill()
    try:
        with refused("worktree_in_use") as caught:
            attempt("touch twice")
    finally:
        os.killpg(pid := int(left.read_text()), signal.SIGKILL)
    named = [*map(int, caught.value.message.partition(" with: kill ")[2].split())]
    assert pid in named
    eventually(lambda: not any(map(is_running, named)))
    assert (attempt(say(DONE)).status, (worktree / "twice").exists()) == ("done", False)


@pytest.mark.slow
def test_cancelling_twice_still_ends_everything(worktree):
    async def cancel():
        script = f"{helper('child', SETSID)}; touch ../ready; {HANG}"
        task = asyncio.create_task(AsyncRunner(sh(script)).run(worktree))
        await asyncio.to_thread(eventually, worktree.with_name("ready").exists)
        for _ in range(2):
            task.cancel()
            await asyncio.sleep(0)
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(cancel())
    assert running(worktree) == set()


@pytest.mark.slow
def test_ctrl_c_leaves_nothing_running_and_the_worktree_as_it_is(worktree):
    script = (
        f"echo $$ > ../runner.pid; touch half-done; {helper('child', SETSID)}; echo Ready; {HANG}"
    )
    log = worktree.with_name("afk.log")
    with subprocess.Popen(
        [*GJC_SDK, "afk", "--json", "--worktree", worktree, "--", *sh(script)],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        try:
            eventually(lambda: log.exists() and log.read_text() == "Ready\n")
        finally:
            command.send_signal(signal.SIGINT)
        out, _ = command.communicate()

    assert (command.returncode, json.loads(out)["code"]) == (130, "interrupted")
    assert (set(pids(worktree)), running(worktree)) == ({"runner", "child"}, set())
    assert (worktree / "half-done").exists()


def test_closing_the_runner_during_an_attempt_does_not_deny_its_work(worktree):
    with ThreadPoolExecutor(1) as thread, Runner(sh(f"touch half-done; {HANG}")) as runner:
        attempt = thread.submit(runner.run, worktree)
        eventually((worktree / "half-done").exists)

    error = attempt.exception()
    assert (type(error), error.code, error.certainty) == (
        UncertainError,
        "client_closed",
        "unknown",
    )


@pytest.mark.slow
def test_a_result_that_cannot_be_printed_is_not_taken_for_blocked(worktree):
    reading, writing = os.pipe()
    os.close(reading)
    command = [*GJC_SDK, "afk", "--worktree", worktree, "--", *sh(say(DONE))]

    ran = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True, check=False)

    os.close(writing)
    assert (ran.returncode, "its status is done" in ran.stderr) == (4, True)
