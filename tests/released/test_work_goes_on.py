"""Work that 095989e left at any stage goes on to its end, and nothing is sent twice."""

import re
import threading
from contextlib import contextmanager

import pytest

from gjc_sdk import AllowList, Answer, Client, Coordinator
from gjc_sdk.tasks import TaskQueue, TaskSpec
from gjc_sdk.testing import Turn
from tests.released.stages import PROMPT, SCHEMA, names
from tests.support.repos import git

pytestmark = pytest.mark.slow

CONSENT = AllowList(
    "session.create",
    "turn.prompt",
    "session.close",
    "session.resume",
    "turn.abort",
    "workflow.gate_answer",
    "tools.active.set",  # The upgrade step for a cap in the caller's own session.
)
# At these stages the agent has committed, and has spent this much.
WORKED = {"running", "ended-not-closed", "closed-unsaved", "closed", "finished", "cleaned"}
COST = 0.05


def yes(*_):
    return Answer.choose("Yes")


@contextmanager
def turn_ending(at, name):
    """End a stage's running turn, most likely while it is being followed again."""
    timer = threading.Timer(1, lambda: at.sim.sessions()[0].finish_turn())
    if name.endswith("running") or name.startswith("accepted"):
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def subjects(result):
    return [commit.subject for commit in result.changes.require().commits]


def run(at, **options):
    asked = {"worktree": "taxes", "max_cost": 2.0, "save_to": at.home / "run.json", "timeout": 60}
    with Client(at.repo, approver=CONSENT) as gjc:
        return gjc.run(PROMPT, **asked | options)


RUNS_THAT_FAILED = {"exhausted": "exhausted", "over-budget-not-closed": "over_budget"}
GIVEN = [name for name in names("run") if name.startswith("given-")]


@pytest.mark.parametrize("name", sorted({*names("run")} - {*RUNS_THAT_FAILED, *GIVEN}))
def test_a_run_goes_on(stage, name):
    at = stage(f"run/{name}")

    with turn_ending(at, name):
        result = run(at, on_question=yes)

    assert (result.status, result.text) == ("succeeded", "Listed.")
    assert [session.id for session in at.sim.sessions()] == [result.session_id]
    assert (at.prompts(), len(at.writes("session.close")), at.live()) == ([PROMPT], 1, [])
    assert len(at.writes("workflow.gate_answer")) == (name == "waiting")
    assert subjects(result) == ["Add the rates"] * (name in WORKED)
    if name in WORKED:
        assert result.cost.require() == pytest.approx(COST)


@pytest.mark.parametrize(("name", "status"), RUNS_THAT_FAILED.items())
def test_a_run_that_failed_is_cleared_up_and_not_repeated(stage, name, status):
    at = stage(f"run/{name}")
    stored = at.stored("run.json")

    result = run(at)

    assert (result.status, result.message) == (status, stored["message"])
    # The agent that was not stopped has worked on, and its cost is read as it is stopped now.
    spent = 40 if name == "over-budget-not-closed" else stored["cost"]["value"]
    assert result.cost.value == spent
    assert (at.prompts(), at.live()) == ([PROMPT], [])


@pytest.mark.parametrize("name", GIVEN)
def test_a_run_in_the_callers_session_goes_on_and_leaves_it_open(stage, name):
    at = stage(f"run/{name}")
    (session,) = at.sim.sessions()
    at.sim.script(Turn('{"rate": 19}'))

    with turn_ending(at, name):
        result = run(at, session=session.id, worktree=None, output=SCHEMA)

    assert (result.status, result.output) == ("succeeded", {"rate": 19})
    assert (len(at.prompts()), at.live()) == (1, [session.id])


def test_a_run_still_waits_for_its_answer(stage):
    at = stage("run/waiting")

    result = run(at)

    assert result.status == "waiting_for_answer"
    assert [question.prompt for question in result.pending.require()] == ["Round half up?"]
    assert (at.prompts(), at.live()) == ([PROMPT], [result.session_id])


def test_a_finished_run_needs_no_gjc(stage):
    at = stage("run/finished")
    at.sim.fail("*", times=None)

    assert run(at).text == "Listed."


def queue(at):
    spec = TaskSpec(name="taxes", prompt=PROMPT, max_cost=2.0, deadline=2700)
    return TaskQueue([spec], repo=at.repo, approver=CONSENT)


AFTER_QUOTA = [name for name in names("task") if name.startswith(("exhausted", "second-"))]


@pytest.mark.parametrize("name", sorted({*names("task")} - {*AFTER_QUOTA}))
def test_a_task_goes_on(stage, name):
    at = stage(f"task/{name}")

    with turn_ending(at, name), queue(at) as tasks:
        (task,) = tasks.run(on_question=yes, timeout=60).tasks

    assert (task.status, task.text, task.changed) == ("succeeded", "Listed.", ())
    assert [session.id for session in at.sim.sessions()] == [task.session_id]
    assert (at.prompts(), len(at.writes("session.close")), at.live()) == ([PROMPT], 1, [])
    assert subjects(task) == ["Add the rates"] * (name in WORKED)
    if name in WORKED:
        assert task.cost.require() == pytest.approx(COST)


@pytest.mark.parametrize("name", AFTER_QUOTA)
def test_a_task_goes_on_after_its_quota_in_the_same_session(stage, name):
    at = stage(f"task/{name}")
    # The wait for the quota counts from the refusal, which must not lie ahead of this clock.
    for file in at.repo.glob(".git/gjc-sdk/tasks/taxes/*[!2].json"):  # Not the second attempt's.
        file.write_text(re.sub(r'("observed_at": ?")2026-12', r"\g<1>2025-12", file.read_text()))

    with turn_ending(at, name), queue(at) as tasks:
        (task,) = tasks.run(wait_for_quota=True, timeout=60).tasks

    assert (task.status, task.text, subjects(task)) == ("succeeded", "Listed.", ["Add the rates"])
    assert [session.id for session in at.sim.sessions()] == [task.session_id]
    first, _second = at.prompts()
    assert (first, len(at.writes("session.resume")), at.live()) == (PROMPT, 1, [])


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("saved", "not_started"),
        ("key-saved", "not_started"),
        ("running", "running"),
        ("waiting", "waiting_for_answer"),
        ("exhausted", "exhausted"),
        ("second-counted", "exhausted"),
        ("second-running", "running"),
        ("second-finished", "succeeded"),
        ("cleaned", "succeeded"),
    ],
)
def test_a_task_is_reported_without_its_file(stage, name, status):
    at = stage(f"task/{name}")

    with TaskQueue(repo=at.repo) as tasks:
        (task,) = tasks.report().tasks

    assert (task.name, task.status, task.max_cost, task.deadline) == ("taxes", status, 2.0, 2700)


def test_a_finished_task_is_cleaned_and_its_commit_stays(stage):
    at = stage("task/finished")

    with queue(at) as tasks:
        (task,) = tasks.clean().tasks

    assert list(at.repo.glob(".worktrees/*")) == [], task.cleanup
    assert git(at.repo, "show", "taxes:rates.txt") == "19\n"


def delegate(at, **options):
    with Coordinator(at.repo, approver=AllowList("sessions", "questions")) as gjc:
        return gjc.run(PROMPT, save_to=at.home / "delegation.json", timeout=60, **options)


@pytest.mark.parametrize("name", sorted({*names("delegation")} - {"planned", "exhausted"}))
def test_a_delegation_goes_on(stage, name):
    at = stage(f"delegation/{name}")
    stored, events = at.stored("delegation.json"), []

    with turn_ending(at, name):
        result = delegate(at, on_question=yes, on_event=events.append, stop=True)

    assert (result.ok, result.text, result.stopped.require()) == (True, "Listed.", True)
    assert (result.op_ref, result.worktree) == (stored["op_ref"], stored["worktree"])
    assert (len(at.sim.sessions()), len(at.prompts()), at.live()) == (1, 1, [])
    was_asked = name in ("waiting", "answered-unsaved", "finished")
    assert len(at.writes("workflow.gate_answer")) == was_asked
    assert all(event.seq > stored["cursor"]["after_seq"] for event in events)
    if not (stored["turn"] and stored["state"] == "completed"):
        assert "turn.completed" in [event.kind for event in events]


def test_a_plan_still_waits_for_approval(stage):
    at = stage("delegation/planned")

    result = delegate(at, workflow="plan", on_question=yes)

    assert (result.status, result.reason) == ("succeeded", "planned")
    assert (len(at.prompts()), at.writes("workflow.gate_answer")) == (1, [])


def test_a_delegation_that_spent_its_quota_is_not_repeated(stage):
    at = stage("delegation/exhausted")

    result = delegate(at)

    assert result.status == "exhausted"
    assert "exceeded your current quota" in result.turn.failure.require().message
    assert len(at.prompts()) == 1
