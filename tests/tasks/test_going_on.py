"""A task takes further turns in its own session: after a stop, a setback or a kept question."""

import asyncio
import math

import pytest

from gjc_sdk import AllowList, Answer, AsyncClient
from gjc_sdk.runner import sequels
from gjc_sdk.tasks import AsyncTaskQueue, TaskSpec
from gjc_sdk.testing import Turn
from tests.support.checks import refused

pytestmark = pytest.mark.slow

CONSENT = AllowList("session.create", "turn.prompt", "session.close", "workflow.gate_answer")
EXPIRED = Turn(error="The access token has expired.", http_status=401)
OUTAGE = Turn(error="Overloaded.", http_status=529, cost=1)


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(sequels, "RETRY_PAUSES", (0.01,))


def prompts(sim):
    return [call.input["text"] for call in sim.calls("turn.prompt")]


def live(sim):
    return [session.id for session in sim.sessions() if session.row["live"]]


def commit(name):
    return ["sh", "-c", f"echo 1 > {name}; git add {name}; git commit -qm {name}"]


def interrupt_once(repo, tasks, holds):
    """Run a queue until a task's report shows something, and then cancel the call."""

    async def main():
        seen = asyncio.Event()
        async with AsyncTaskQueue(
            tasks, repo=repo, approver=CONSENT, transport="resident"
        ) as queue:
            run = asyncio.create_task(
                queue.run(wait_for_answers=True, on_change=lambda t: holds(t) and seen.set())
            )
            await asyncio.wait_for(seen.wait(), 60)
            run.cancel()
            await asyncio.gather(run, return_exceptions=True)
            return (await queue.report()).tasks

    return asyncio.run(main())


def test_an_interrupt_stops_the_agent_and_the_next_run_goes_on_with_its_cost(sim, repo, queue_of):
    sim.script(Turn(cost=5, seconds=math.inf, run=commit("a")), Turn("Finished.", cost=1))
    task = TaskSpec("a", "Do a.", max_cost=20)

    (paused,) = interrupt_once(repo, [task], lambda report: report.cost.get(0) >= 4)

    assert (paused.status, paused.reason, live(sim)) == ("paused", "interrupted", [])
    assert len(paused.changes.require().commits) == 1
    (done,) = queue_of(task).run().tasks
    assert (done.text, done.session_id, live(sim)) == ("Finished.", paused.session_id, [])
    assert done.cost.require() == pytest.approx(paused.cost.value + 1)
    assert [prompt.startswith("Do a.") for prompt in prompts(sim)] == [True, False]


@pytest.mark.parametrize("ending", ["stop", "reboot", "time limit"])
def test_a_question_outlives_its_session(sim, repo, queue_of, ending):
    sim.script(Turn(question="Round up?"), Turn("Rounded."))
    task = TaskSpec("a", "Do a.")
    if ending == "stop":
        interrupt_once(repo, [task], lambda report: report.questions)
    elif ending == "reboot":
        queue_of(task).run()
        sim.sessions()[0].kill()
    else:  # GJC 0.12 ends the run, and leaves the prompt in flight and the question listed.
        queue_of(task).run()
        sim.sessions()[0].update("context.get", isStreaming=False)

    (kept,) = queue_of(task).run().tasks
    assert (kept.status, kept.reason, live(sim)) == ("waiting_for_answer", "question_kept", [])
    assert [gate.prompt for gate in kept.questions] == ["Round up?"]
    answering = queue_of(task, allow=",".join(CONSENT.names))
    assert (
        answering.run(on_question=lambda *_: Answer.choose("Sure")).tasks[0].reason
        == "invalid_answer"
    )
    (done,) = answering.run(on_question=lambda *_: Answer.choose("Yes")).tasks

    assert (done.text, len(sim.sessions())) == ("Rounded.", 1)
    assert "| Round up?\n\nThe user answered:\n  | Yes" in prompts(sim)[1]


def test_an_outage_is_ridden_out_a_few_times_and_a_refusal_is_not(sim, queue_of):
    refusal = Turn(error="No.", http_status=400)
    sim.script(OUTAGE, OUTAGE, Turn("Finished.", cost=1), refusal, *[OUTAGE] * 5)

    rode, refusal, gave_up = queue_of("a", "b", "c").run(parallel=1).tasks

    assert (rode.text, rode.cost.require()) == ("Finished.", pytest.approx(3))
    assert (refusal.status, gave_up.status) == ("failed", "failed")
    assert [len(s.applied("turn.prompt")) for s in sim.sessions()] == [3, 1, 5]
    assert sim.calls("session.resume") == []


@pytest.mark.parametrize(("end", "status"), [("kill", "succeeded"), ("close", "unknown")])
def test_a_lost_host_is_resumed_and_a_closed_one_is_not(sim, queue_of, monkeypatch, end, status):
    monkeypatch.setattr("gjc_sdk.operate.following.LAPSE_SECONDS", 0.1)
    sim.script(Turn(cost=5, seconds=math.inf), Turn("Finished."))
    ends = [end]

    def on_change(task):
        if task.cost.get(0) >= 4 and ends:
            getattr(sim.sessions()[0], ends.pop())()

    (task,) = queue_of("a").run(on_change=on_change).tasks

    assert (task.status, len(sim.sessions()), live(sim)) == (status, 1, [])


def test_an_expired_login_holds_the_queue_and_the_next_run_takes_the_tasks_up(sim, queue_of):
    sim.script(EXPIRED, EXPIRED)
    queue = queue_of("a", "b", "c")

    night = queue.run(parallel=1)

    assert [task.status for task in night.tasks] == ["failed", "failed", "not_started"]
    assert (night.stopped_by, night.tasks[2].reason) == ("provider", "provider")
    assert (queue.run(parallel=1).ok, len(sim.sessions())) == (True, 3)


def test_a_task_goes_on_only_once_its_cap_is_raised(sim, queue_of):
    sim.script(Turn(cost=5, seconds=math.inf), Turn("Finished.", cost=1))
    (over,) = queue_of(TaskSpec("a", "Do a.", max_cost=1.5)).run().tasks

    assert over.overspent == pytest.approx(over.cost.value - 1.5)
    assert queue_of(TaskSpec("a", "Do a.")).run().tasks[0].status == "over_budget"
    (done,) = queue_of(TaskSpec("a", "Do a.", max_cost=9)).run().tasks
    assert (done.text, done.max_cost, done.overspent) == ("Finished.", 9, None)


def test_tasks_in_one_checkout_take_turns_and_claim_only_their_own(sim, repo, queue_of):
    (repo / "notes.txt").write_text("The user's.")
    spent = Turn(error="Out of credits.", http_status=402, run=commit("a"), cost=1)
    sim.script(spent, *(Turn(run=commit(name), seconds=0.2) for name in "bcd"))
    a, b, c = (TaskSpec(name, f"Do {name}.", worktree=False) for name in "abc")

    queue_of(a).run()
    others = queue_of(b, c).run().tasks
    (first,) = queue_of(a).run().tasks

    claimed = [task.changes.require() for task in (first, *others)]
    assert [[c.subject for c in each.commits] for each in claimed] == [["a", "d"], ["b"], ["c"]]
    assert [each.uncommitted for each in claimed] == [(), (), ()]


def test_a_file_that_cannot_be_saved_stops_the_agent_first(sim, connect, tmp_path):
    sim.script(Turn(cost=5, seconds=math.inf))
    path = tmp_path / "task.json"

    def spoil():
        if sim.calls("turn.prompt") and path.is_file():
            path.unlink()
            path.mkdir()
        return 100.0

    with refused("unwritable_file"):
        connect(approver=CONSENT, transport="resident").run("Go", save_to=path, max_cost=spoil)

    assert live(sim) == []


def test_an_answer_between_two_calls_is_said_to_have_been_uncapped(sim, repo, tmp_path):
    sim.script(Turn("Done.", question="Sure?", cost=5, seconds=0.3))

    async def main():
        async with AsyncClient(repo, approver=CONSENT, transport="resident") as gjc:
            task = {"save_to": tmp_path / "task.json", "max_cost": 100}
            waiting = await gjc.run("Go", **task)
            still = await gjc.run("Go", **task)
            await gjc.answer(waiting, waiting.pending.require()[0], Answer.choose("Yes"))
            await gjc.wait(waiting.outcome.handle)
            return still, await gjc.run("Go", **task | {"max_cost": 2})

    still, done = asyncio.run(main())

    assert (still.uncapped_seconds, done.uncapped_seconds > 0) == (0, True)
    assert (done.status, done.overspent) == ("succeeded", pytest.approx(3))
