"""Caps and costs when folders, records and processes are taken away from a queue."""

import json
import re
import shutil
import signal
import subprocess
import sys

import pytest

from gjc_sdk.discover.presence import started_at
from gjc_sdk.tasks.orders import QueueFolder
from gjc_sdk.testing import Turn
from tests.tasks.test_supervisor import DEAR, ENDLESS, kill_supervisor, live, prompts, until

pytestmark = pytest.mark.slow

PROGRAM = """
import asyncio, sys
from gjc_sdk import AllowList
from gjc_sdk.tasks import AsyncTaskQueue, TaskQueue
options = {"approver": AllowList("session.create,turn.prompt,session.close"), "repo": "."}
if sys.argv[2] == "blocking":
    TaskQueue(sys.argv[1], **options).run()
else:
    asyncio.run(AsyncTaskQueue(sys.argv[1], **options).run())
"""


@pytest.fixture
def task(cli):
    """Give the report's row of one task."""

    def read():
        ran = cli("report", "--json")
        assert ran.code == 0, ran.out
        return next(iter(ran.json["tasks"]), {})

    return read


@pytest.fixture
def spending(sim, cli, tasks_file, task):
    """Leave a queue to run whose one task has spent 4, and works on."""

    def start(*flags):
        sim.script(DEAR, ENDLESS)
        cli("run", path := tasks_file("a"), "--detach", *flags)
        until(lambda: task().get("cost", {}).get("value") == 4)
        return path

    return start


def ended(path):
    until(lambda: not QueueFolder.of(path).is_supervised())


def cost(task):
    return task["cost"]["value"], task["cost"].get("reason")


@pytest.fixture
def host():
    """Stand in for a session's process, which a simulated session lacks."""
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        yield process


def test_agents_are_stopped_when_the_repository_is_renamed(
    repo, cli, spending, task, host, monkeypatch
):
    kill_supervisor(path := spending("--max-cost=9"))
    run = json.loads((record := repo / ".git/gjc-sdk/tasks/a/run-1.json").read_text())
    run["progress"] |= {"host_pid": host.pid, "host_started": started_at(host.pid)}
    record.write_text(json.dumps(run))
    cli("run", path, "--detach")
    until(lambda: task()["reason"] is None)

    monkeypatch.chdir(moved := repo.rename(repo.with_name("moved")))

    ended(path)
    assert (host.poll(), repo.exists()) == (-signal.SIGTERM, False)
    assert "1 unknown. Cost: at least" in QueueFolder.of(path).log.read_text()
    stopped = cli("stop", "--json", "--repo", moved)
    (row,) = stopped.json["tasks"]
    assert (stopped.code, row["status"], cost(row)) == (0, "paused", (4, "partial"))


def test_deleted_records_are_restored_and_their_agent_is_stopped(sim, repo, cli, tasks_file, task):
    sim.script(Turn("First.", cost=1), DEAR)
    cli("run", path := tasks_file("a", "b"), "--detach", "--parallel=1")
    until(lambda: "Cost: 5.00" in cli("report", path).out)

    shutil.rmtree((repo / ".git/gjc-sdk").rename(repo.parent / "bin"))

    ended(path)
    a, b = cli("report", "--json").json["tasks"]
    assert (a["text"], a["cost"]["value"], live(sim)) == ("First.", 1, [])
    assert (b["status"], cost(b), prompts(sim)) == ("paused", (4, "partial"), ["Do a.", "Do b."])


def test_a_run_without_its_task_is_unknown_and_not_repeated(sim, repo, cli, tasks_file, task):
    cli("run", path := tasks_file("a"))
    (repo / ".git/gjc-sdk/tasks/a/task.json").unlink()

    assert (cli("run", path).code, task()["status"], len(prompts(sim))) == (3, "unknown", 1)


def test_a_damaged_record_holds_a_queue_with_a_total_cap(sim, repo, cli, tasks_file):
    cli("run", tasks_file("a"))
    (repo / ".git/gjc-sdk/tasks/a/run-1.json").write_text("")

    ran = cli("run", tasks_file("a", "b"), "--max-total-cost=9", "--json").json

    assert (ran["stopped_by"], prompts(sim)) == ("cost_unreadable", ["Do a."])
    stopped = cli("stop", "--json")
    assert (stopped.code, stopped.json["tasks"][0]["status"]) == (1, "unknown")


def test_a_stop_after_a_kill_reads_the_cost_and_counts_the_time(sim, repo, cli, spending, task):
    kill_supervisor(path := spending("--max-cost=9"))
    run = json.loads((record := repo / ".git/gjc-sdk/tasks/a/run-1.json").read_text())
    run["cost"]["value"] = 1  # As if it had spent the rest since.
    record.write_text(json.dumps(run))
    assert (cost(task()), task()["uncapped_seconds"] > 0) == ((1, "partial"), True)

    assert "Cost: at least 4.00" in cli("stop").out

    assert task()["uncapped_seconds"] > 0
    cli("run", path, "--max-cost=3")
    assert (task()["status"], len(prompts(sim)), live(sim)) == ("over_budget", 1, [])


def test_a_session_that_turns_out_over_its_cap_gets_no_prompt(sim, repo, cli, spending, task):
    path = spending("--max-cost=9")
    cli("stop")
    run = json.loads((record := repo / ".git/gjc-sdk/tasks/a/run-1.json").read_text())
    run["cost"]["value"] = 1  # As if its last calls had come after the last look.
    record.write_text(json.dumps(run))

    cli("run", path, "--max-cost=3")

    assert (task()["status"], task()["cost"]["value"]) == ("over_budget", 4)
    assert (len(prompts(sim)), live(sim)) == (1, [])


def test_a_resting_task_is_not_resumed_behind_its_queue(sim, cli, tasks_file, task, monkeypatch):
    sim.script(Turn(question="Round up?", cost=1), DEAR)
    cli("run", tasks_file("a"), "--max-cost=2")
    cli("stop")
    session = task()["session_id"]

    refused = cli("resume", session, "--allow=session.resume")

    assert ("unfinished task 'a'" in refused.err, live(sim)) == (True, [])
    # GJC's own commands ask nobody.
    monkeypatch.setattr("gjc_sdk.client.AsyncClient._check_resume", lambda *_: None)
    assert cli("resume", session, "--allow=session.resume").code == 0
    assert cli("send", session, "--allow=turn.prompt", stdin="Yes").code == 0
    until(lambda: re.search(r"Cost +[45]\.", cli("snapshot", session).out))
    (stopped,) = cli("stop", "--json").json["tasks"]
    assert (stopped["status"], stopped["cost"]["value"] >= 4, live(sim)) == ("paused", True, [])
    assert stopped["uncapped_seconds"] > 0


@pytest.mark.parametrize("kind", ["blocking", "async"])
def test_sigterm_to_a_program_stops_its_agents_first(sim, repo, tasks_file, task, kind):
    sim.script(DEAR)
    with subprocess.Popen([sys.executable, "-c", PROGRAM, tasks_file("a"), kind], cwd=repo) as own:
        try:
            until(lambda: task().get("cost", {}).get("value") == 4)
        finally:
            own.terminate()

    assert (own.returncode, task()["status"], live(sim)) == (-signal.SIGTERM, "paused", [])


def test_an_interrupted_queue_does_not_call_its_saved_writes_uncertain(sim, queue_of):
    def interrupt(task):
        if task.cost.get() == 4:
            raise KeyboardInterrupt

    sim.script(DEAR)

    with pytest.raises(KeyboardInterrupt) as caught:
        queue_of("a").run(on_change=interrupt)

    assert (getattr(caught.value, "__notes__", []), live(sim)) == ([], [])


def test_a_renamed_file_keeps_its_caps(cli, spending):
    path = spending("--max-cost=9", "--max-total-cost=7")
    cli("stop")

    ran = cli("run", other := path.rename(path.with_name("other.toml")), "--detach")

    orders = QueueFolder.of(other).orders.load()
    cli("stop")
    assert (orders.max_cost, orders.max_total_cost, "still holds" in ran.err) == (9, 7, True)


def test_the_share_of_a_removed_task_is_named(cli, tasks_file, spending):
    spending("--max-total-cost=7")

    ran = cli("run", tasks_file("b"), "--detach")

    cli("stop")
    assert "The total includes 4.00 for what is no longer in the file: a." in ran.err
