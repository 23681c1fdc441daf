"""What a queue tells: before the night by a dry run, and during it by events."""

import json
import sys

import pytest

from gjc_sdk import UsageError
from gjc_sdk.tasks import TaskSpec
from gjc_sdk.testing import Turn
from tests.support.repos import git

pytestmark = pytest.mark.slow


def test_a_dry_run_finds_what_would_not_start_and_sends_nothing(sim, queue_of):
    tasks = [
        TaskSpec("fine", "Go."),
        TaskSpec("model", "Go.", model="nobody/nothing"),
        TaskSpec("same-model", "Go.", model="nobody/nothing"),
        TaskSpec("level", "Go.", thinking="deepest"),
    ]

    plan = queue_of(*tasks).dry_run()

    assert [task.refused for task in plan.tasks] == [False, True, True, True]
    assert "'deepest' is not a thinking level" in plan.tasks[3].message
    assert (len(sim.calls("session.create")), sim.calls("turn.prompt")) == (3, [])
    assert not any(session.row["live"] for session in sim.sessions())


def test_a_dry_run_finds_missing_consent_and_a_gjc_that_does_not_start(sim, cli, tasks_file):
    path = tasks_file("a", "b")

    unapproved = cli("run", path, "--dry-run", "--allow", "turn.prompt")
    sim.fail("session.create", "spawn_failed")
    broken = cli("run", path, "--dry-run", "--json")

    assert (unapproved.code, unapproved.out.count("session.close was not approved")) == (1, 1)
    assert (broken.code, [t["reason"] for t in broken.json["tasks"]]) == (1, ["spawn_failed"] * 2)


def test_a_dry_run_refuses_a_cap_on_a_model_that_was_seen_to_have_no_prices(sim, queue_of):
    sim.script(Turn("Done.", cost=0))
    queue_of("first").run()

    plan = queue_of("free", TaskSpec("capped", "Go.", max_cost=1)).dry_run()

    assert [task.reason for task in plan.tasks] == [None, "unpriced"]


def test_a_watcher_hears_of_each_end_and_of_no_idle_run(sim, queue_of, connect, tmp_path):
    def look():
        events = connect(transport="resident").watch(state_dir=tmp_path / "state", once=True)
        return [event for event in events if event.type in ("task_ended", "queue_ended")]

    sim.script(Turn("Done."), Turn(error="No.", http_status=400))
    look()
    queue_of("a", "b").run(parallel=1)
    queue_of("a", "b").run()

    a, b, queue = look()

    assert [(a.task, a.status), (b.task, b.status)] == [("a", "succeeded"), ("b", "failed")]
    assert queue.statuses == {"succeeded": 1, "failed": 1}


def test_notify_gets_the_question_and_the_ends_in_order(sim, cli, tasks_file, tmp_path):
    sim.script(Turn("Done.", question="Sure?"))
    path, heard = tasks_file("a"), tmp_path / "heard"
    notify = f'{sys.executable} -c \'import sys; open(sys.argv[1], "a").write(input() + "\\n")\''
    run = ["run", path, "--notify", f"{notify} {heard}", "--json"]

    (asking,) = cli(*run).json["tasks"]
    answer = [asking["session_id"], asking["questions"][0]["id"], "--choose", "Yes"]
    assert cli("run", path).code == 4  # A run that joins and names no program leaves it set.
    assert cli("answer", *answer, "--allow", "workflow.gate_answer").code == 0
    assert cli(*run, "--wait-for-answers").code == 0

    events = [json.loads(line) for line in heard.read_text().splitlines()]
    assert [event["type"] for event in events] == ["question_opened", "task_ended", "queue_ended"]
    assert {event["queue"] for event in events} == {str(path)}


def test_a_notify_program_that_is_missing_is_refused_at_once(sim, cli, tasks_file):
    ran = cli("run", tasks_file("a"), "--notify", "no-such-program --flag")

    assert (ran.code, "'no-such-program' is no program" in ran.err, sim.calls()) == (2, True, [])


def test_a_repository_without_a_commit_is_refused_by_both_runs(sim, repo, queue_of):
    git(repo, "update-ref", "-d", "HEAD")

    (task,) = queue_of("a").dry_run().tasks
    with pytest.raises(UsageError, match="has no commit yet"):
        queue_of("a").run()

    assert (task.refused, "has no commit yet" in task.message) == (True, True)
    assert sim.calls("session.create") == []


def test_a_dry_run_finds_a_pattern_that_protects_nothing(repo, queue_of):
    (repo / "rules").write_text("Mine.")
    git(repo, "add", "rules")
    git(repo, "commit", "-qm", "Add rules")
    tasks = [TaskSpec(name, "Go.", check="true", protect=[name]) for name in ("rules", "rulse")]
    later = TaskSpec("later", "Go.", check="true", protect=["new"], after=["rules"])

    plan = queue_of(*tasks, later).dry_run()

    assert [task.refused for task in plan.tasks] == [False, True, False]
    assert "matches no committed file" in plan.tasks[1].message


def test_a_task_between_attempts_is_shown_as_resuming(sim, cli, tasks_file):
    path = tasks_file("a")
    path.write_text(f'check = "false"\nattempts = 2\n{path.read_text()}')

    shown = cli("run", path).err

    assert ("a: resuming" in shown, "paused" in shown) == (True, False)
