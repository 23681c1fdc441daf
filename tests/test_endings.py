"""One ending has one status, however the work was handed over."""

import asyncio
import itertools
import json
import math
import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

from gjc_sdk import AllowList, Coordinator, Handle
from gjc_sdk.afk import Runner
from gjc_sdk.mcp.roots import GjcOptions
from gjc_sdk.mcp.toolbox import Toolbox
from gjc_sdk.tasks import TaskQueue, TaskSpec
from gjc_sdk.testing import Turn
from tests.afk.attempts import DONE, WRITES, make_worktree
from tests.support.checks import eventually

PROMPT = "Round the totals."
ENDLESS = Turn(DONE, seconds=math.inf)
QUOTA = "You exceeded your current quota, please check your plan and billing details."


def set_paused_goal(session, at):
    goal = {"id": "g", "objective": "Ship it", "status": "paused", "updatedAt": int(at * 1000)}
    session.set("goal.list/get", [{"enabled": False, "mode": "active", "goal": goal}])


def pause_the_goal(session):
    set_paused_goal(session, time.time())
    session.finish_turn()


class Ending(NamedTuple):
    turn: Turn
    status: str
    reason: str | None
    exit: int
    meanwhile: object = None


NO_CODE = "unknown"  # What GJC records of a provider's error that has no code.
ENDINGS = {
    "success": Ending(Turn(DONE), "succeeded", None, 0),
    "no reply": Ending(Turn(""), "no_result", None, 1),
    "provider error": Ending(Turn(error="Bad request.", http_status=400), "failed", NO_CODE, 1),
    "spent quota": Ending(Turn(error=QUOTA, http_status=429), "exhausted", NO_CODE, 75),
    "question": Ending(Turn(question="Half up?"), "waiting_for_answer", None, 4),
    "abort": Ending(Turn("", reason="cancelled"), "cancelled", "cancelled", 1),
    "paused goal": Ending(ENDLESS, "cut_short", "goal_paused", 1, pause_the_goal),
    "lost host": Ending(ENDLESS, "unknown", "not_live", 3, lambda session: session.kill()),
    "timeout": Ending(ENDLESS, "running", "timeout", 4),
}
STOPPED_AT_TIMEOUT = Ending(ENDLESS, "timed_out", "timeout", 1)


class Told(NamedTuple):
    status: str
    reason: str | None
    ok: bool
    exit: int | None = None


def told(result):
    assert bool(result) is result.ok
    assert result.text == DONE or not result.ok
    assert bool(result.pending.get()) is (result.status == "waiting_for_answer")
    return Told(result.status, result.reason, result.ok)


def printed(ran, document):
    return Told(document["status"], document["reason"], ran.code == 0, ran.code)


class Ways:
    """Each public method hands the prompt over in one way, and tells what came of it."""

    def __init__(self, sim, repo, connect, cli, timeout):
        self._sim, self._repo, self._cli, self._timeout = sim, repo, cli, timeout
        self._consent = AllowList(WRITES)
        self._gjc = connect(approver=self._consent, transport="resident")

    def _session(self):
        return self._sim.add_session(self._repo).id

    def _command(self, *words, allow=WRITES):
        options = ("--allow", allow, "--json", "--timeout", self._timeout)
        return self._cli(*words, *options, stdin=PROMPT)

    def send_and_wait(self):
        return told(self._gjc.send_and_wait(self._session(), PROMPT, timeout=self._timeout))

    def stream(self):
        for update in self._gjc.stream(self._session(), PROMPT, timeout=self._timeout):
            if update.kind == "question":  # The stream itself waits for the answer.
                (prompt,) = self._sim.calls("turn.prompt")
                return told(self._gjc.status(Handle(update.session_id, prompt.input["clientRef"])))
        return told(update.outcome)

    def run(self, **keys):
        return told(self._gjc.run(PROMPT, timeout=self._timeout, **keys))

    def queue(self, **keys):
        tasks = [TaskSpec("totals", PROMPT, deadline=self._timeout, **keys)]
        with TaskQueue(tasks, repo=self._repo, approver=self._consent, transport="resident") as q:
            return told(q.run().tasks[0])

    def coordinator(self):
        with Coordinator(self._repo, approver=AllowList("sessions")) as gjc:
            return told(gjc.run(PROMPT, timeout=self._timeout))

    def afk(self):
        settings = {"approver": self._consent, "transport": "resident", "timeout": self._timeout}
        with Runner("gjc", **settings) as runner:
            attempt = runner.run(make_worktree(self._repo))
        return Told(attempt.work_status, attempt.reason, attempt.ok)

    def send_command(self):
        ran = self._command("send", self._session(), "--wait")
        return printed(ran, ran.json)

    def run_command(self, **keys):
        options = ("--allow", WRITES, "--json", "--deadline", self._timeout)
        if keys:  # Only a file has these.
            lines = (f"{k} = {json.dumps(v)}" for k, v in dict(keys, prompt=PROMPT).items())
            path = self._repo.parent / "tasks.toml"
            path.write_text("\n".join(["[[task]]", 'name = "totals"', *lines]))
            ran = self._cli("run", path, *options)
        else:
            ran = self._cli("run", *options, stdin=PROMPT)
        return printed(ran, ran.json["tasks"][0])

    def delegate_command(self):
        ran = self._command("delegate", "execute", allow="sessions")
        return printed(ran, ran.json)

    def mcp(self):
        settings = {"state_dir": None, "timeout": 60, "max_chars": 6000, "allow": ["turn.prompt"]}
        session = self._session()

        async def call_the_tools():
            async with Toolbox([self._repo], GjcOptions(transport="resident"), **settings) as tools:

                async def call(name, **arguments):
                    text = await tools.call(name, {"session": session, **arguments}, None)
                    return json.loads(text)["result"]

                sent = await call("send", prompt=PROMPT)
                return await call("status", op_ref=sent["op_ref"], wait=min(self._timeout, 45))

        result = asyncio.run(call_the_tools())
        return Told(result["status"], result["reason"], result["ok"])


STOP_THE_WORK = ("run", "queue", "afk", "run_command")


@pytest.fixture(autouse=True)
def _surroundings(monkeypatch, tmp_path):
    monkeypatch.setattr("gjc_sdk.operate.waiting.HEARTBEAT_LAPSE_SECONDS", 0.1)
    monkeypatch.setattr("gjc_sdk.operate.following.LAPSE_SECONDS", 0.1)
    # A lost host ends a queue's task only when no tries are left.
    monkeypatch.setattr("gjc_sdk.tasks.attempt.RETRY_PAUSES", ())
    monkeypatch.setenv("GJC_SDK_TRANSPORT", "resident")
    monkeypatch.setenv("GJC_SDK_STATE_DIR", str(tmp_path / "state"))
    for name in [name for name in os.environ if name.startswith("RED_AFK_")]:
        monkeypatch.delenv(name)


def once_it_is_followed(sim, act):
    """Act on the session when its turn has been looked at, so that the prompt's reply is in."""
    eventually(lambda: sim.calls("workflow.gates.list") or sim.calls("read_turn"))
    act(sim.sessions()[0])


WAYS = [name for name in vars(Ways) if not name.startswith("_")]
QUICK = {("spent quota", "send_and_wait"), ("spent quota", "mcp"), ("abort", "coordinator")}
CASES = [
    pytest.param(*case, marks=() if case in QUICK else pytest.mark.slow)
    for case in itertools.product(ENDINGS, WAYS)
    # The command's queue is another process, whose tries cannot be taken away: it rides this out.
    if case != ("lost host", "run_command")
]


@pytest.mark.parametrize(("name", "way"), CASES)
def test_an_ending_has_one_status(sim, repo, connect, cli, name, way):
    ending = STOPPED_AT_TIMEOUT if name == "timeout" and way in STOP_THE_WORK else ENDINGS[name]
    sim.script(ending.turn)
    hand_over = getattr(Ways(sim, repo, connect, cli, 6 if name == "timeout" else 120), way)

    with ThreadPoolExecutor() as pool:
        meddling = ending.meanwhile and pool.submit(once_it_is_followed, sim, ending.meanwhile)
        result = hand_over()
        if meddling:
            meddling.result()

    assert (result.status, result.ok) == (ending.status, name == "success")
    is_left = (name, way) == ("question", "queue")  # Its report says that nobody follows the task.
    assert result.reason == ("not_followed" if is_left else ending.reason)
    assert result.exit == (ending.exit if way.endswith("_command") else None)


@pytest.mark.slow
@pytest.mark.parametrize("until_rest", [False, True])
def test_a_goal_that_was_paused_before_the_turn_says_nothing_of_it(session, connect, until_rest):
    set_paused_goal(session, time.time() - 60)
    gjc = connect(approver=AllowList("turn.prompt"), transport="resident")

    outcome = gjc.send_and_wait(session.id, PROMPT, until_rest=until_rest)

    assert gjc.snapshot(session.id).goal.status.require() == "paused"
    assert (outcome.status, outcome.reason) == ("succeeded", None)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["run", "queue", "run_command"])
def test_a_failed_check_has_one_status_in_each_way_that_takes_one(sim, repo, connect, cli, way):
    sim.script(Turn(DONE))

    result = getattr(Ways(sim, repo, connect, cli, 120), way)(check="false", attempts=1)

    assert result == Told("check_failed", "command_failed", False, 1 if "_" in way else None)
