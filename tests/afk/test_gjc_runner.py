"""GJC as the runner, on the simulator."""

import math
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gjc_sdk import AllowList, CommandError, UncertainError
from gjc_sdk.afk import Attempt, Runner
from gjc_sdk.testing import Turn
from tests.afk.attempts import BLOCKED, COMMIT, DONE, LEAVE_NOTE, WRITES, sh
from tests.support.checks import GJC_SDK, eventually, refused
from tests.support.versions import DIALECTS, versions

ONCE_EACH = WRITES.split(",")
# As GJC 0.18 classifies a provider's failure in mid-stream, which has no HTTP status.
RATE_LIMIT = {"category": "rate_limit", "evidence": "structured_code"}


@pytest.fixture
def drive(worktree):
    def run(**settings):
        settings = {
            "approver": AllowList(WRITES),
            "transport": "resident",
            "timeout": 120,
        } | settings
        with Runner("gjc", **settings) as runner:
            return runner.run(worktree)

    return run


def writes(sim):
    return [call.name for call in sim.calls() if call.name in ONCE_EACH]


def all_closed(sim):
    return [session.row["live"] for session in sim.sessions()] == [False]


@pytest.mark.slow
def test_done(sim, cli, worktree, transport):
    sim.script(Turn(f"Fixed.\n{DONE}", run=sh(COMMIT)))
    options = "--runner", "gjc", "--allow", WRITES, "--transport", transport
    ran = cli("afk", "--json", "--worktree", worktree, *options)

    (session,) = sim.sessions()
    assert (ran.code, ran.json["status"], ran.json["warnings"]) == (0, "done", [])
    assert (ran.json["session_id"], session.cwd) == (session.id, worktree)
    assert ran.json["changes"]["value"]["commits"] == 1
    assert (worktree / "work.txt").read_text() == "marzipan\n"
    assert "../handoff.md" in sim.calls("turn.prompt")[0].input["text"]
    assert f"Fixed.\n{DONE}\n" in Path(ran.json["log"]).read_text()
    assert (writes(sim), all_closed(sim)) == (ONCE_EACH, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("turn", "status", "words"),
    [
        (Turn(BLOCKED, run=sh(LEAVE_NOTE)), "blocked", "Need the staging URL."),
        (Turn(DONE, reminded=(BLOCKED,)), "blocked", "status: blocked"),
        (Turn("I had a look."), "no-sentinel", "I had a look."),
        (Turn(DONE, reason="max_tokens"), "no-sentinel", "max_tokens"),
        (Turn(error="Bad key.", http_status=401), "no-sentinel", "Bad key."),
        (Turn(error="Slow down.", http_status=429), "exhausted", "ran out of quota"),
        (Turn("A long story. " * 2000 + f"\n{DONE}"), "done", "status: done"),
    ],
    ids=["blocked", "taken back", "no sentinel", "cut short", "failed", "rate limit", "long"],
)
def test_other_verdicts(sim, drive, turn, status, words):
    sim.script(turn)
    result = drive()
    assert (result.status, result.ending, all_closed(sim)) == (status, "finished", True)
    assert words in result.envelope


def test_a_rate_limit_that_only_gjcs_class_shows(sim, drive):
    outcome = {"kind": "failed", "code": "prompt_failed", "providerDiagnostic": RATE_LIMIT}
    record = {"status": "failed", "receiptState": "missing", "outcome": outcome}
    sim.script(Turn(seconds=math.inf))

    def fail(_):
        sim.reply("turn.prompt_status", {"ok": True, "result": record}, times=None)
        sim.sessions()[0].finish_turn()

    assert in_mid_run(sim, drive, "workflow.gates.list", fail).status == "exhausted"


def test_a_429_on_the_cli_transport(sim, drive):
    sim.script(Turn(error="HTTP 429: slow down"))
    assert drive(transport="cli").status == "exhausted"


@pytest.mark.slow
@versions(*DIALECTS)
@pytest.mark.parametrize(
    ("turn", "status"),
    [
        (Turn(DONE, reminded=("Nothing more to do.",)), "done"),
        (Turn(error="Your credit balance is too low.", http_status=400), "exhausted"),
    ],
    ids=["reminded", "spent"],
)
def test_every_gjc_with_nothing_to_configure(sim, worktree, turn, status):
    sim.script(turn)
    with Runner("gjc", approver=AllowList(WRITES)) as runner:
        assert (runner.run(worktree).status, all_closed(sim)) == (status, True)


@pytest.mark.slow
def test_a_question_blocks_and_is_not_answered(sim, drive):
    sim.script(Turn(DONE, run=sh(LEAVE_NOTE), question="Which quota?", options=["Low", "High"]))
    result = drive()

    assert (result.status, result.ending) == ("blocked", "question")
    assert result.notes == "Need the staging URL.\n\nGJC asked: Which quota?\n- Low\n- High"
    assert (sim.calls("workflow.gate_answer"), all_closed(sim)) == ([], True)


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "ending"), [("timeout", "deadline"), ("silence", "silent")])
def test_the_watchdog_closes_its_own_session_only(sim, drive, worktree, limit, ending):
    other = sim.add_session(worktree)
    sim.script(Turn(seconds=math.inf))
    result = drive(**{limit: 0.3})

    assert (result.status, result.ending, result.stopped) == ("no-sentinel", ending, True)
    assert [session for session in sim.sessions() if session.row["live"]] == [other]


def test_what_the_agent_says_on_its_way_is_no_verdict(sim, drive):
    def chatter(session):
        session.say(f"So far:\n{DONE}")
        session.say("3 tests failed.", role="toolResult")
        session.finish_turn()

    sim.script(Turn("I gave up.", seconds=math.inf))
    result = in_mid_run(sim, drive, "workflow.gates.list", chatter)
    assert (result.status, result.tail) == ("no-sentinel", "I gave up.")


@pytest.mark.slow
def test_a_goal_that_runs_on_after_the_sentinel_is_lingering(sim, drive):
    sim.script(Turn(DONE, goal="Polish for ever"))
    result = drive(grace=0.05)
    assert (result.status, result.ending, all_closed(sim)) == ("done", "lingered", True)


@pytest.mark.slow
def test_a_subagent_outlasts_the_grace_and_makes_the_cost_a_lower_bound(sim, drive):
    sim.script(Turn(DONE, subagent=4, woken=BLOCKED))
    result = drive(grace=3, max_cost=9, subagents=True)
    assert (result.status, result.cost.partial) == ("blocked", True)


def in_mid_run(sim, drive, call, deed):
    """Make an attempt, and do something to its session once GJC has had this call."""
    with ThreadPoolExecutor() as pool:
        result = pool.submit(drive)
        sim.wait_for(call, timeout=60)
        deed(sim.sessions()[0])
        return result.result()


@pytest.mark.slow
def test_a_goal_may_give_the_verdict_after_the_turn(sim, drive):
    def complete(session):
        session.say(f"Goal reached.\n{DONE}")
        session.set("goal.list/get", [{"enabled": False, "goal": None, "reason": "no_active_goal"}])
        session.finish_turn()

    sim.script(Turn("Starting on it.", goal="Fix the parser"))
    result = in_mid_run(sim, drive, "goal.list/get", complete)
    assert (result.status, result.tail) == ("done", f"Starting on it.\nGoal reached.\n{DONE}")


@pytest.mark.slow
def test_a_goal_may_ask_after_the_turn(sim, drive):
    sim.script(Turn("Starting on it.", goal="Fix the parser"))
    result = in_mid_run(sim, drive, "goal.list/get", lambda session: session.ask("Go on?", []))
    assert (result.status, result.notes) == ("blocked", "GJC asked: Go on?")


@pytest.mark.slow
def test_a_host_that_dies_is_no_verdict(sim, drive, monkeypatch):
    monkeypatch.setattr("gjc_sdk.operate.waiting.HEARTBEAT_LAPSE_SECONDS", 0.1)
    monkeypatch.setattr("gjc_sdk.operate.following.LAPSE_SECONDS", 0.1)
    sim.script(Turn(seconds=math.inf))
    result = in_mid_run(sim, drive, "workflow.gates.list", lambda session: session.kill())
    assert (result.status, result.ending) == ("no-sentinel", "lost")
    assert "not_live" in result.tail


@pytest.mark.slow
def test_the_model_is_chosen_and_the_cap_is_kept(sim, cli, worktree):
    sim.script(Turn(DONE, cost=5, seconds=math.inf))
    options = "--runner", "gjc", "--allow", WRITES, "--model", "scripted/other", "--max-cost", "2"
    result = Attempt.from_dict(cli("afk", "--json", "--worktree", worktree, *options).json)

    assert (result.status, result.ending, result.stopped) == ("no-sentinel", "over_budget", True)
    assert 2 <= result.cost.value <= 4
    assert "other" in str([call.input for call in sim.sessions()[0].applied()])
    assert all_closed(sim)


@pytest.mark.slow
def test_a_killed_commands_session_holds_the_worktree_until_it_rests(sim, drive, attempt, worktree):
    sim.script(Turn(seconds=math.inf), Turn(DONE))
    options = "--runner", "gjc", "--allow", WRITES
    with subprocess.Popen([*GJC_SDK, "afk", "--worktree", worktree, *options]) as command:
        try:
            eventually(lambda: any(session.applied("turn.prompt") for session in sim.sessions()))
        finally:
            command.kill()
    (first,) = sim.sessions()
    for second in (drive, lambda: attempt("true")):
        with refused("worktree_in_use") as caught:
            second()
        assert f"gjc-sdk close {first.id}" in caught.value.message

    first.finish_turn()
    assert (drive().status, len(sim.calls("turn.prompt"))) == ("done", 2)
    assert [session.row["live"] for session in sim.sessions()] == [False, False]


def test_nothing_is_created_without_all_three_approvals(sim, drive):
    with refused("not_approved") as caught:
        drive(approver=AllowList("session.create,turn.prompt"))
    assert "add session.close" in caught.value.message
    assert sim.calls() == []


def test_an_uncertain_create_is_not_repeated(sim, drive):
    sim.crash("session.create")
    with refused("outcome_unknown", UncertainError) as caught:
        drive()
    assert caught.value.op_ref
    assert writes(sim) == ["session.create"]


@pytest.mark.slow
@pytest.mark.parametrize(("when", "status"), [("before", "no-sentinel"), ("after", "done")])
def test_an_uncertain_send_is_followed_and_not_repeated(sim, drive, when, status):
    sim.script(Turn(DONE))
    sim.crash("turn.prompt", when=when)
    sim.crash("turn.prompt_status")
    assert (drive().status, writes(sim), all_closed(sim)) == (status, ONCE_EACH, True)


@pytest.mark.slow
def test_a_refused_prompt_is_an_error_and_the_session_is_closed(sim, drive):
    sim.fail("turn.prompt", "invalid_input", certainty="not-applied")
    with pytest.raises(CommandError) as caught:
        drive()
    assert (caught.value.certainty, all_closed(sim)) == ("not-applied", True)


@pytest.mark.slow
def test_a_refused_close_is_never_stopped(sim, drive):
    sim.script(Turn(BLOCKED))
    sim.fail("session.close")
    result = drive()
    assert (result.status, result.stopped, writes(sim)) == ("blocked", False, ONCE_EACH)
    assert f"gjc-sdk close {result.session_id}" in result.warnings[0]


@pytest.mark.parametrize("during", ["session.create", "turn.prompt"])
@pytest.mark.slow
def test_an_interrupt_closes_the_session(sim, worktree, during):
    sim.script(Turn(seconds=math.inf))
    sim.delay("session.create", 0.2 * (during == "session.create"))
    options = "--runner", "gjc", "--allow", WRITES, "--transport", "resident"
    with subprocess.Popen([*GJC_SDK, "afk", "--worktree", worktree, *options]) as command:
        try:
            eventually(lambda: sim.calls(during))
        finally:
            command.send_signal(signal.SIGTERM)
    assert (command.returncode, all_closed(sim)) == (130, True)
