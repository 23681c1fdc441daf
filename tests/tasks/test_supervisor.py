"""The command's queue under its supervisor, with real processes, signals and terminals."""

import asyncio
import json
import math
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from gjc_sdk import ConsentError, UsageError
from gjc_sdk.core import started_at
from gjc_sdk.mcp.roots import GjcOptions
from gjc_sdk.mcp.toolbox import Toolbox
from gjc_sdk.tasks import TaskSpec
from gjc_sdk.tasks.detached import add_for_tools, take_up
from gjc_sdk.tasks.orders import QueueFolder, Reach
from gjc_sdk.tasks.queue import NEEDED
from gjc_sdk.testing import Turn

pytestmark = pytest.mark.slow

ANSWER = ("--choose", "Yes", "--allow", "workflow.gate_answer")
ENDLESS = Turn(seconds=math.inf)
DEAR = Turn(cost=5, seconds=math.inf)  # It spends 4, and then hangs.


def until(condition):
    end = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.1)


def prompts(sim):
    return [call.input["text"] for call in sim.calls("turn.prompt")]


def live(sim):
    return [session for session in sim.sessions() if session.row["live"]]


def kill_supervisor(path):
    queue = QueueFolder.of(path)
    pid = queue.stands().pid
    os.kill(pid, signal.SIGKILL)
    until(lambda: queue.stands().pid != pid or not queue.is_supervised())


@pytest.fixture
def tasks(cli):
    """Give the rows of the report, by name."""
    return lambda *file: {t["name"]: t for t in cli("report", *file, "--json").json["tasks"]}


@pytest.fixture
def running(tasks):
    """Wait until a task's prompt is known to have been taken."""
    return lambda name: until(
        lambda: tasks().get(name, {}).get("cost", {}).get("value") is not None
    )


@pytest.fixture
def start(repo):
    """Start the command as a process of its own."""
    with ExitStack() as stack:

        def make(*words, **streams):
            argv = [sys.executable, "-m", "gjc_sdk", *map(str, words)]
            child = stack.enter_context(subprocess.Popen(argv, cwd=repo, **streams))
            stack.callback(child.kill)
            return child

        yield make


def test_the_cap_holds_after_the_terminal_has_closed(sim, tasks_file, tasks, start):
    sim.script(ENDLESS, DEAR)
    path, (keyboard, terminal) = tasks_file("first", "dear"), pty.openpty()
    child = start(
        *("run", path, "--parallel=1", "--max-cost=1.5"),
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
        preexec_fn=lambda: (signal.signal(signal.SIGHUP, signal.SIG_DFL), os.login_tty(0)),
    )
    os.close(terminal)
    shown = b""
    while b"first: running" not in shown:
        shown += os.read(keyboard, 4096)

    os.close(keyboard)

    assert child.wait(60) == 4
    sim.wait_for("turn.prompt", timeout=60)
    sim.sessions()[0].finish_turn()
    until(lambda: not QueueFolder.of(path).is_supervised())
    first, dear = tasks(path).values()
    assert (first["status"], dear["status"], dear["reason"]) == (
        "succeeded",
        "over_budget",
        "max_cost",
    )
    assert (dear["overspent"] > 0, live(sim)) == (True, [])


def test_ask_is_settled_once_before_detaching(sim, repo, tasks_file, start, monkeypatch):
    monkeypatch.delenv("GJC_SDK_ALLOW")
    path, (keyboard, terminal) = tasks_file("a", "b"), pty.openpty()
    child = start(
        *("run", path, "--ask", "--detach"),
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
        preexec_fn=lambda: os.login_tty(0),
    )
    shown = b""
    while not shown.endswith(b"> "):
        shown += os.read(keyboard, 4096)
    assert (b"Do a." in shown, b"Do b." in shown, sim.calls()) == (True, True, [])

    os.write(keyboard, shown.splitlines()[-2] + b"\n")

    assert child.wait(60) == 0
    os.close(keyboard)
    os.close(terminal)
    until(lambda: not QueueFolder.of(path).is_supervised())
    assert sorted(prompts(sim)) == ["Do a.", "Do b."]
    assert QueueFolder.of(path).orders.path.stat().st_mode & 0o077 == 0


def test_sigterm_stops_the_agents_and_the_next_run_goes_on(sim, cli, tasks_file, start, running):
    sim.script(DEAR, Turn("Went on.", cost=1))
    child = start("run", path := tasks_file("a"), stdout=subprocess.DEVNULL)
    until(lambda: cli("report", path, "--json").json["tasks"][0]["cost"].get("value") == 4)

    child.terminate()

    assert (child.wait(60), live(sim)) == (4, [])
    (task,) = cli("run", path, "--json").json["tasks"]
    assert (task["text"], task["cost"]["value"], len(sim.sessions())) == ("Went on.", 5, 1)


def test_stop_takes_the_named_tasks_or_all_and_needs_no_consent(
    sim, cli, tasks_file, tasks, running, monkeypatch
):
    sim.script(ENDLESS, ENDLESS)
    path = tasks_file("a", "b", "c")
    assert cli("run", path, "--detach", "--parallel=1").code == 0
    running("a")
    monkeypatch.delenv("GJC_SDK_ALLOW")
    assert cli("stop", "d").code == 2

    assert [task["status"] for task in cli("stop", "A", "--json").json["tasks"]] == ["paused"]
    running("b")
    assert cli("stop").code == 0

    assert [t["status"] for t in tasks(path).values()] == ["paused", "paused", "not_started"]
    assert live(sim) == []
    until(lambda: not QueueFolder.of(path).is_supervised())
    assert cli("stop").out == "No task is at work.\n"


def test_a_second_run_of_an_edited_file_joins_with_one_total(sim, cli, tasks_file, running):
    sim.script(DEAR, DEAR)
    cli("run", tasks_file("a"), "--detach", "--max-total-cost=6")
    running("a")
    other = tasks_file("a").rename(tasks_file("a").with_name("other.toml"))
    assert "Another queue is running the task 'a'" in cli("run", other).err
    assert "other settings" in cli("run", tasks_file("a"), "--transport=cli").err

    ran = cli("run", tasks_file("new", "a"), "--json")

    assert [task["reason"] for task in ran.json["tasks"]] == ["max_total_cost"] * 2
    assert (prompts(sim), "--max-total-cost 6" in ran.err) == (["Do a.", "Do new."], True)


def test_runs_that_start_together_share_one_supervisor(sim, tasks_file, start):
    path = tasks_file("a", "b", "c")

    children = [start("run", path, stdout=subprocess.DEVNULL) for _ in range(4)]

    assert [child.wait(90) for child in children] == [0] * 4
    assert (sorted(prompts(sim)), len(sim.sessions())) == (["Do a.", "Do b.", "Do c."], 3)


def test_the_flag_is_a_ceiling_until_it_is_raised_by_name(sim, cli, tasks_file):
    sim.script(DEAR, Turn("Went on."))
    path = tasks_file("a")
    path.write_text(path.read_text() + "max_cost = 50\n")

    for flags in (["--max-cost=1"], []):
        (task,) = cli("run", path, "--json", *flags).json["tasks"]
        assert (task["status"], task["max_cost"], len(prompts(sim))) == ("over_budget", 1, 1)

    (task,) = cli("run", path, "--json", "--max-cost=99").json["tasks"]
    assert (task["text"], task["max_cost"]) == ("Went on.", 50)


def test_after_a_kill_the_report_warns_and_the_next_run_takes_over(
    sim, cli, tasks_file, tasks, running
):
    sim.script(Turn("First.", seconds=math.inf))
    cli("run", path := tasks_file("a", "b"), "--detach", "--parallel=1")
    running("a")
    assert "no cap" not in cli("ps").out

    kill_supervisor(path)

    said = tasks()["a"]["message"], cli("ps").out, cli("list").err
    assert ["no cap is being kept" in text for text in said] == [True] * 3
    sim.sessions()[0].finish_turn()
    first, second = cli("run", path, "--json").json["tasks"]
    assert (first["text"], second["text"], prompts(sim)) == ("First.", "Done.", ["Do a.", "Do b."])
    assert first["uncapped_seconds"] > 0


def test_stop_takes_over_after_a_kill(sim, cli, tasks_file, tasks, running):
    sim.script(ENDLESS)
    cli("run", path := tasks_file("a"), "--detach")
    running("a")
    kill_supervisor(path)

    assert (cli("stop").code, tasks()["a"]["status"], live(sim)) == (0, "paused", [])


def test_a_run_that_looks_on_replaces_a_killed_supervisor(sim, tasks_file, start, running):
    sim.script(ENDLESS)
    child = start("run", path := tasks_file("a"), stdout=subprocess.DEVNULL)
    running("a")

    kill_supervisor(path)
    sim.sessions()[0].finish_turn()

    assert (child.wait(60), prompts(sim)) == (0, ["Do a."])


def test_an_answer_takes_over_before_it_is_sent(sim, cli, tasks_file, tasks):
    sim.script(Turn("Rounded.", question="Round up?"))
    path = tasks_file("a", "forgotten")
    assert cli("run", path, "--parallel=1").code == 4
    kill_supervisor(path)
    assert "removed its" in cli("clean", "--task=forgotten", "--forget").out

    assert cli("answer", tasks()["a"]["session_id"], *ANSWER).code == 0

    until(lambda: not QueueFolder.of(path).is_supervised())
    (task,) = tasks().values()
    assert (task["text"], task["uncapped_seconds"]) == ("Rounded.", 0)
    assert prompts(sim) == ["Do a.", "Do forgotten."]


def by_command(cli, repo, task):
    assert cli("answer", task["session_id"], *ANSWER).code == 0
    assert cli("answer", task["session_id"], *ANSWER).code == 1


def by_tool(cli, repo, task):
    given = {"session": task["session_id"], "gate": task["questions"][0]["id"], "choose": ["Yes"]}

    settings = {"state_dir": None, "timeout": 60, "max_chars": 16_000}

    async def main():
        async with Toolbox(
            [repo], GjcOptions(), allow=["workflow.gate_answer"], **settings
        ) as tools:
            return await tools.call("answer", given)

    assert "goes on with this answer" in asyncio.run(main())


@pytest.mark.parametrize("answer", [by_command, by_tool])
def test_a_question_is_answered_after_all_has_ended(sim, repo, cli, tasks_file, tasks, answer):
    sim.script(Turn(question="Round up?", cost=1), Turn("Rounded."))
    path = tasks_file("a")
    assert cli("run", path).code == 4
    kill_supervisor(path)
    cli("close", tasks()["a"]["session_id"])

    answer(cli, repo, tasks()["a"])

    until(lambda: tasks()["a"]["ended_at"])
    _, sequel = prompts(sim)
    assert (tasks()["a"]["text"], "Round up?" in sequel, "Yes" in sequel) == (
        "Rounded.",
        True,
        True,
    )


@pytest.mark.parametrize("where", ["repository", "state"])
def test_agents_are_stopped_when_nothing_can_be_saved(sim, repo, cli, tasks_file, running, where):
    sim.script(ENDLESS)
    cli("run", path := tasks_file("a"), "--detach")
    running("a")
    queue = QueueFolder.of(path)

    if where == "state":
        queue.orders.path.unlink()
    else:
        (record := repo / ".git/gjc-sdk/tasks/a/run-1.json").unlink()
        record.mkdir()
        sim.sessions()[0].finish_turn()

    until(lambda: not queue.is_supervised())
    assert live(sim) == []


def test_tools_have_one_queue_in_a_repository(sim, repo, cli, tasks):
    first, second = (TaskSpec(name, f"Do {name}.", repo=repo) for name in "ab")
    with pytest.raises(ConsentError):
        add_for_tools(first, ["turn.prompt"], Reach())

    queues = [add_for_tools(t, NEEDED, Reach(transport="resident")) for t in (first, second, first)]

    with pytest.raises(UsageError, match="new name"):
        add_for_tools(TaskSpec("B", "Something else.", repo=repo), NEEDED, Reach())
    until(lambda: not queues[0].is_supervised())
    assert (len({queue.path for queue in queues}), sorted(prompts(sim))) == (1, ["Do a.", "Do b."])
    assert [task["status"] for task in tasks().values()] == ["succeeded"] * 2
    cli("clean", "--forget")
    add_for_tools(TaskSpec("c", "Do c.", repo=repo), NEEDED, Reach(transport="resident"))
    until(lambda: not queues[0].is_supervised())
    assert prompts(sim)[2:] == ["Do c."]


def test_one_task_is_taken_up_with_a_higher_cap_of_its_own(sim, cli, tasks_file, tasks):
    sim.script(DEAR, DEAR, Turn("Went on."))
    cli("run", path := tasks_file("a", "b"), "--max-cost=1", "--parallel=1")
    first, _ = QueueFolder.of(path).orders.load().folders()

    queue = take_up(first, max_cost=9)

    until(lambda: not queue.is_supervised())
    assert [(t["status"], t["max_cost"]) for t in tasks(path).values()] == [
        ("succeeded", 9),
        ("over_budget", 1),
    ]


def test_a_supervisor_that_slept_past_the_end_starts_nothing(sim, cli, tasks_file, tasks):
    sim.script(ENDLESS)
    cli("run", path := tasks_file("a", "b"), "--detach", "--parallel=1", "--timeout=8")
    queue = QueueFolder.of(path)
    os.kill(pid := queue.stands().pid, signal.SIGSTOP)
    until(lambda: datetime.now(UTC) > queue.orders.load().until)

    os.kill(pid, signal.SIGCONT)

    until(lambda: not queue.is_supervised())
    assert (tasks(path)["b"]["status"], live(sim)) == ("not_started", [])


def test_an_answer_is_refused_where_no_queue_can_take_over(
    sim, cli, tasks_file, tasks, monkeypatch, tmp_path
):
    sim.script(Turn(question="Round up?"))
    cli("run", path := tasks_file("a"))
    kill_supervisor(path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other"))

    ran = cli("answer", tasks()["a"]["session_id"], *ANSWER)

    assert (ran.code, "Nothing keeps the caps" in ran.err) == (1, True)
    assert sim.calls("workflow.gate_answer") == []


def test_a_question_that_was_taken_over_is_watched_over_one_process(sim, cli, tasks_file):
    sim.script(Turn(question="Round up?"))
    cli("run", path := tasks_file("a"), "--transport=cli")
    kill_supervisor(path)
    assert cli("run", path, "--transport=cli").code == 4
    sim.clear_calls()

    until(lambda: [call.transport for call in sim.calls("workflow.gates.list")].count("stream") > 2)

    assert cli("stop").code == 0


def test_stop_reaches_an_agent_that_its_cap_did_not_stop(sim, cli, tasks_file):
    sim.script(DEAR)
    sim.fail("session.close", "invalid_input", times=None)
    cli("run", tasks_file("a"), "--max-cost=1")
    assert (cli("stop").code, len(live(sim))) == (1, 1)
    sim.clear_faults()

    assert (cli("stop").code, live(sim)) == (0, [])


def test_a_cost_that_cannot_be_read_stops_the_agent(sim, cli, tasks_file):
    sim.script(ENDLESS)
    sim.fail("session.stats", skip=2, times=None)

    (task,) = cli("run", tasks_file("a"), "--max-cost=1", "--json").json["tasks"]

    assert (task["status"], task["reason"], live(sim)) == ("over_budget", "cost_unreadable", [])


def test_stop_needs_consent_for_a_task_of_a_killed_program(
    sim, repo, cli, tasks_file, tasks, running, monkeypatch
):
    sim.script(ENDLESS)
    code = (
        "import sys; from gjc_sdk import AllowList; from gjc_sdk.tasks import TaskQueue; "
        f"TaskQueue(sys.argv[1], approver=AllowList(*{NEEDED})).run()"
    )
    with subprocess.Popen([sys.executable, "-c", code, tasks_file("a")], cwd=repo) as program:
        running("a")
        said = cli("stop")
        program.kill()
    monkeypatch.delenv("GJC_SDK_ALLOW")
    assert (said.code, "Interrupt that one" in said.out) == (1, True)

    refused = cli("stop")

    assert ("--allow session.close" in refused.err, len(live(sim))) == (True, 1)
    assert cli("stop", "--allow=session.close").code == 0
    assert (tasks()["a"]["status"], live(sim)) == ("paused", [])


def test_a_task_whose_host_is_gone_is_not_reported_as_running(
    sim, repo, cli, tasks_file, tasks, running
):
    sim.script(ENDLESS)
    cli("run", path := tasks_file("a"), "--detach")
    running("a")
    kill_supervisor(path)
    record = repo / ".git/gjc-sdk/tasks/a/run-1.json"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as host:
        run = json.loads(record.read_text())
        run["progress"] |= {"host_pid": host.pid, "host_started": started_at(host.pid)}
        record.write_text(json.dumps(run))
        assert tasks()["a"]["status"] == "running"

    assert (tasks()["a"]["status"], tasks()["a"]["reason"]) == ("paused", "session_ended")


def test_an_interrupt_just_after_the_orders_stops_the_queue(sim, cli, tasks_file, monkeypatch):
    def interrupt(*_):
        sim.wait_for("turn.prompt", timeout=60)
        raise KeyboardInterrupt

    sim.script(ENDLESS)
    monkeypatch.setattr("gjc_sdk.cli.supervised.note_standing_limits", interrupt)

    assert (cli("run", tasks_file("a")).code, live(sim)) == (130, [])


def test_old_queues_are_deleted_once_their_tasks_are_forgotten(sim, repo, cli, tasks_file):
    files = [tasks_file(name).rename(repo.parent / f"{name}.toml") for name in "ab"]
    for file in files:
        assert cli("run", file).code == 0
    for file in files:
        os.utime(QueueFolder.of(file).path, (0, 0))
    cli("clean", "--task=a", "--forget")

    cli("run", tasks_file("c"))

    assert [QueueFolder.of(file).path.exists() for file in files] == [False, True]
