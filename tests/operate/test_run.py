"""`run` does one task from start to rest, within its limits, and never sends it twice."""

import asyncio
import math
import subprocess
import sys

import attrs
import pytest

from gjc_sdk import AllowList, Answer, ConsentError, GjcError, RunResult, UncertainError
from gjc_sdk.runner import budget
from gjc_sdk.testing import Turn
from tests.support.checks import eventually, refused
from tests.support.schemas import conforming
from tests.support.versions import CURRENT, OLDEST, RESIDENT, on

COMMIT = "echo a > a.txt; git add a.txt; git commit -qm Round; echo b > b.txt"


@attrs.frozen
class Rules:
    rules: list[str]


def applied(session):
    return [call.name for call in session.applied()]


@pytest.mark.slow
@on(OLDEST, CURRENT)
def test_a_run_makes_a_session_reports_what_changed_and_closes_it(gjc, sim, repo):
    (repo / ".git/info/exclude").write_text(".worktrees/\n")
    sim.script(Turn("Done.", run=["sh", "-c", COMMIT], cost=0.25))

    result = gjc.run("Round the totals.", worktree="taxes")

    assert (result.ok, result.text, result.cost.require()) == (True, "Done.", 0.25)
    changes = result.changes.require()
    assert ([c.subject for c in changes.commits], changes.new) == (["Round"], ("b.txt",))
    assert (changes.branch, result.closed, (repo / "a.txt").exists()) == ("taxes", True, False)
    assert applied(*sim.sessions()) == ["session.create", "turn.prompt", "session.close"]
    assert RunResult.from_dict(conforming(result.to_dict())) == result


@pytest.mark.slow
@on(RESIDENT)
def test_a_given_session_stays_open_and_its_questions_are_passed_on(gjc, sim, session):
    sim.script(Turn('{"rules": ["VAT"]}', question="Which?"))

    result = gjc.run(
        "List.", session=session.id, output=Rules, on_question=lambda _: Answer.choose("No")
    )

    assert (result.output, result.data) == (Rules(["VAT"]), {"rules": ["VAT"]})
    assert applied(session) == ["turn.prompt", "workflow.gate_answer"]


@on(RESIDENT)
def test_a_question_that_is_answered_elsewhere_is_withdrawn(gjc, sim, session, connect, anything):
    sim.script(Turn("Done.", question="Sure?"))
    other, withdrawn = connect(transport="resident", approver=anything), []

    async def never_answers(gate):
        try:
            await asyncio.to_thread(other.answer, session.id, gate, Answer.choose("Yes"))
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            withdrawn.append(gate.prompt)
            raise

    assert gjc.run("Go", session=session.id, on_question=never_answers).text == "Done."
    assert withdrawn == ["Sure?"]


@on(RESIDENT)
def test_a_mistake_in_on_question_is_raised_and_the_session_is_closed(gjc, sim):
    sim.script(Turn(question="Sure?"))

    with pytest.raises(ZeroDivisionError):
        gjc.run("Go", on_question=lambda _: 1 / 0)

    assert applied(*sim.sessions())[-1] == "session.close"


@pytest.mark.slow
@on(OLDEST)
def test_one_failed_read_does_not_lose_the_reply(gjc, sim):
    sim.script(Turn("Done."))
    sim.crash("attach", times=None)
    sim.fail("transcript.list", times=3)

    assert gjc.run("Go").text == "Done."


@pytest.mark.slow
@on(RESIDENT)
@pytest.mark.parametrize(
    ("then", "output"),
    [("That was an example.", None), ('Yes. {"rules": ["VAT"]}', Rules(["VAT"]))],
)
def test_a_value_after_words_counts_only_if_the_agent_confirms_it(gjc, sim, session, then, output):
    sim.script(Turn('It might look so:\n```json\n{"rules": ["VAT"]}\n```'), Turn(then))

    result = gjc.run("List.", session=session.id, output=Rules, attempts=1)

    assert (result.ok, result.output, result.attempts) == (output is not None, output, 1)


@pytest.mark.slow
def test_changes_in_a_shared_checkout_are_not_claimed(sim, repo, cli):
    sim.script(Turn(run=["git", "commit", "--allow-empty", "-qm", "By anybody"]))

    ran = cli("run", "--allow", "session.create,turn.prompt,session.close", stdin="Look.")

    assert "author unknown" in ran.out
    assert "1 commit" not in ran.out


@on(RESIDENT)
def test_a_reply_that_does_not_fit_is_a_failure_with_the_cause(gjc, sim, session):
    sim.script(Turn('{"rules": [7]}'))

    result = gjc.run("List.", session=session.id, output=Rules, attempts=1)

    assert (result.status, result.reason, result.output) == ("failed", "invalid_output", None)
    assert "$.rules[0]" in result.message
    assert not result


@pytest.mark.slow
@on(RESIDENT)
def test_a_spent_quota_is_exhausted_and_another_failure_is_not(gjc, sim, session):
    sim.script(
        Turn(error="You exceeded your current quota", http_status=429),
        Turn(error="Bad request", http_status=400),
    )

    assert [gjc.run("Go", session=session.id).status for _ in "ab"] == ["exhausted", "failed"]


@pytest.mark.slow
@on(RESIDENT)
def test_a_run_goes_on_until_the_goal_lets_the_agent_rest(gjc, sim, session):
    sim.script(Turn("Started.", goal="Ship it"))

    def finish_late():
        if len(sim.calls("goal.list/get")) > 3:
            session.load("goal-complete")
        return 100.0

    result = gjc.run("Go", session=session.id, max_cost=finish_late)

    assert (result.ok, result.outcome.working.require()) == (True, False)
    assert len(sim.calls("goal.list/get")) > 3


@pytest.mark.slow
@on(RESIDENT)
def test_a_paused_goal_is_not_finished_work(gjc, sim, connect, anything):
    sim.script(Turn("Started.", goal="Ship it"))
    other = connect(transport="resident", approver=anything)

    def pause():
        for session in sim.sessions():
            if other.snapshot(session.id).goal.status.get() == "active":
                other.pause_goal(session.id)
        return 100.0

    result = gjc.run("Go", max_cost=pause)

    assert (result.status, result.reason) == ("cut_short", "goal_paused")


@pytest.mark.slow
@on(CURRENT)
def test_a_deadline_does_not_stop_somebody_elses_turn(gjc, sim, session, tmp_path):
    sim.script(Turn(question="Sure?"), Turn(seconds=math.inf))
    task = {"session": session.id, "save_to": tmp_path / "task.json"}
    waiting = gjc.run("Go", **task)
    gjc.answer(session.id, waiting.pending.require()[0], Answer.choose("Yes"))
    gjc.send(session.id, "Somebody else's work")

    result = gjc.run("Go", **task, timeout=0.01)

    assert (result.status, sim.calls("turn.abort")) == ("timed_out", [])


@pytest.mark.slow
@on(OLDEST, CURRENT)
@pytest.mark.parametrize("is_given", [True, False])
def test_the_cap_stops_the_work_itself(gjc, sim, session, is_given):
    sim.script(Turn(cost=5.0, seconds=math.inf))

    result = gjc.run("Go", session=session.id if is_given else None, max_cost=1.5)

    assert (result.status, result.stopped.require()) == ("over_budget", True)
    assert result.cost.value >= 1.5
    assert ("turn.abort" if is_given else "session.close") in applied(sim.sessions()[-1])


@pytest.mark.slow
@on(RESIDENT)
def test_the_deadline_stops_the_work_itself(gjc, sim, tmp_path):
    sim.script(Turn(question="Sure?", seconds=math.inf))
    waiting = gjc.run("Go", save_to=tmp_path / "task.json")
    gjc.answer(waiting, waiting.pending.require()[0], Answer.choose("Yes"))

    result = gjc.run("Go", save_to=tmp_path / "task.json", timeout=0.3)

    assert (result.status, result.stopped.require(), result.closed) == ("timed_out", True, True)


@on(RESIDENT)
def test_no_prompt_is_sent_once_the_time_or_the_money_is_gone(gjc, sim):
    late = gjc.run("Go", timeout=0.001)
    with refused("over_budget"):
        gjc.run("Go", max_cost=lambda: 0.0, subagents=True)

    assert (late.status, late.closed) == ("timed_out", True)
    assert [applied(each) for each in sim.sessions()] == [["session.create", "session.close"]] * 2


@on(RESIDENT)
def test_a_capped_run_stops_when_its_cost_cannot_be_read(gjc, sim, monkeypatch):
    monkeypatch.setattr(budget, "UNREAD_COST_SECONDS", 0.01)
    sim.script(Turn(seconds=math.inf))
    sim.fail("session.stats", skip=1, times=None)

    result = gjc.run("Go", max_cost=1.0)

    assert (result.status, result.reason, result.closed) == ("over_budget", "cost_unreadable", True)


@on(RESIDENT)
def test_a_capped_run_does_not_start_if_its_cost_cannot_be_read(gjc, sim):
    sim.fail("session.stats", times=None)

    with refused("cost_unreadable") as caught:
        gjc.run("Go", max_cost=1.0, subagents=True)

    assert caught.value.certainty == "not-applied"
    assert applied(*sim.sessions()) == ["session.create", "session.close"]


@on(OLDEST)
def test_a_capped_run_does_not_start_if_it_could_not_be_stopped(gjc, sim, session):
    sim.crash("attach", times=None)

    with refused("unsupported"):
        gjc.run("Go", session=session.id, max_cost=1.0, subagents=True)

    assert applied(session) == []


@on(CURRENT)
def test_a_failed_read_before_the_prompt_is_not_uncertain(gjc, sim, session):
    sim.fail("session.list", "uncertain_after_send", certainty="unknown")

    with refused("uncertain_after_send") as caught:
        gjc.run("Go", session=session.id)

    assert caught.value.certainty == "not-applied"


def test_missing_consent_is_refused_before_anything_starts(sim, connect):
    with pytest.raises(ConsentError, match=r"session\.close"):
        connect(approver=AllowList("session.create", "turn.prompt")).run("Go")

    assert sim.sessions() == []


@on(RESIDENT)
def test_a_task_that_waits_for_an_answer_goes_on_from_its_file(gjc, sim, tmp_path):
    sim.script(Turn("Done.", question="Sure?"))
    path = tmp_path / "task.json"

    waiting = gjc.run("Go", save_to=path)
    assert (waiting.status, waiting.closed) == ("waiting_for_answer", False)
    with refused("file_taken"):
        gjc.run("Another task", save_to=path)
    gjc.answer(waiting, waiting.pending.require()[0], Answer.choose("Yes"))
    done = gjc.run("Go", save_to=path)

    assert (done.text, done.closed, gjc.run("Go", save_to=path)) == ("Done.", True, done)
    assert len(sim.calls("turn.prompt")) == 1


@pytest.mark.slow
@on(RESIDENT)
def test_a_prompt_that_never_arrived_is_sent_by_the_next_call(gjc, sim, tmp_path):
    sim.crash("turn.prompt")

    with pytest.raises(UncertainError):
        gjc.run("Go", save_to=tmp_path / "task.json")

    assert not sim.sessions()[0].row["live"]  # Had it arrived, nothing would keep its limits.
    assert gjc.run("Go", save_to=tmp_path / "task.json").ok
    assert [call.input["text"] for call in sim.sessions()[0].applied("turn.prompt")] == ["Go"]


@on(OLDEST, RESIDENT)
@pytest.mark.parametrize("setback", ["no consent", "no broker", "no adapter"])
def test_an_uncertain_create_outlives_a_call_that_did_not_reach_the_broker(
    gjc, sim, connect, transport, tmp_path, setback
):
    path = tmp_path / "task.json"
    sim.crash("session.create", when="after")
    with refused("outcome_unknown"):
        gjc.run("Go", save_to=path)
    if setback == "no broker":
        sim.fail("session.create", "broker_unavailable")
    elif setback == "no adapter":
        sim.crash("initialize", times=None)

    with pytest.raises(GjcError):
        connect(transport=transport, approver=lambda _: setback != "no consent").run(
            "Go", save_to=path
        )
    sim.clear_faults()

    assert gjc.run("Go", save_to=path).ok
    assert [applied(s) for s in sim.sessions()] == [
        ["session.create", "turn.prompt", "session.close"]
    ]


@on(OLDEST, CURRENT, RESIDENT)
def test_a_create_whose_failure_shows_only_later_is_made_anew(gjc, sim, tmp_path):
    path = tmp_path / "task.json"
    sim.fail_start()
    sim.crash("session.create", when="after")
    sim.crash("session.lookup")

    for certainty in ("unknown", "not-applied"):
        with pytest.raises(GjcError) as caught:
            gjc.run("Go", save_to=path)
        assert caught.value.certainty == certainty

    assert gjc.run("Go", save_to=path).ok


@on(RESIDENT)
def test_a_file_that_cannot_be_written_later_does_not_deny_the_prompt(gjc, sim, tmp_path):
    path = tmp_path / "task.json"
    sim.script(Turn(run=["true"], question="Sure?"))

    def spoil(_update):
        if path.is_file():
            path.unlink()
            path.mkdir()

    with refused("unwritable_file") as caught:
        gjc.run("Go", save_to=path, on_update=spoil)

    (call,) = sim.calls("turn.prompt")
    assert (caught.value.certainty, caught.value.op_ref) == ("applied", call.input["clientRef"])


PROGRAM = """
import sys, gjc_sdk
allowed = gjc_sdk.AllowList("session.create", "turn.prompt", "session.close")
gjc_sdk.Client(sys.argv[1], transport="resident", approver=allowed).run("Go", save_to=sys.argv[2])
"""


@pytest.mark.slow
@on(RESIDENT)
@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("call", ["session.create", "turn.prompt", "session.close"])
def test_a_killed_run_goes_on_and_does_nothing_twice(gjc, sim, repo, tmp_path, call, when):
    path = tmp_path / "task.json"
    sim.script(Turn("Done."))
    sim.hang(call, when=when)

    with subprocess.Popen([sys.executable, "-c", PROGRAM, repo, path]) as process:
        sim.wait_for(call, timeout=60)
        eventually(lambda: when == "before" or any(s.applied(call) for s in sim.sessions()))
        with refused("file_in_use"):
            gjc.run("Go", save_to=path)
        process.kill()
    result = gjc.run("Go", save_to=path)

    assert (result.text, result.closed) == ("Done.", True)
    assert applied(*sim.sessions()) == ["session.create", "turn.prompt", "session.close"]


@pytest.mark.slow
@on(RESIDENT)
def test_commits_that_a_task_only_brings_in_are_not_its_own(gjc, sim, repo):
    commit = "git commit -q --allow-empty -m"
    work = (
        f"{commit} Rebased; git -C {repo} commit -q --allow-empty -m Theirs; git rebase -q main; "
        f"git -C {repo} commit -q --allow-empty -m 'Theirs too'; git merge -q main -m Merge; "
        f"{commit} Pushed; git branch backup"
    )
    sim.script(Turn(run=["sh", "-c", work]))

    changes = gjc.run("Go", worktree="taxes").changes

    assert [commit.subject for commit in changes.require().commits] == [
        "Rebased",
        "Merge",
        "Pushed",
    ]
    assert changes.label == "inferred"
