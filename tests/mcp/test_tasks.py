"""Tools hand work to the queue once, within the user's cap, and run no command unseen."""

import asyncio
import json
import os
import time

import pytest

from gjc_sdk.errors import ConsentError, UsageError
from gjc_sdk.mcp.roots import GjcOptions
from gjc_sdk.mcp.tasks import TaskLimits
from gjc_sdk.mcp.toolbox import Toolbox
from gjc_sdk.tasks import detached
from gjc_sdk.testing import Turn
from gjc_sdk.watch.memory import default_state_dir
from tests.support.checks import eventually
from tests.support.schemas import conforming

CHECK = "test -f taxes"
COMMIT = "git add -A; git -c user.name=A -c user.email=a@example.org commit -qm Work"
TASK = {"name": "taxes", "prompt": "Add the taxes."}
LIMITS = TaskLimits(max_cost=2, commands=[CHECK])


@pytest.fixture
def call(sim, repo):
    def call(tool, ask=None, options=(), /, **arguments):
        async def main():
            settings = {"state_dir": None, "timeout": 60, "max_chars": 6000, "tasks": LIMITS}
            gjc = GjcOptions(transport="resident")
            async with Toolbox([repo], gjc, **settings | dict(options)) as toolbox:
                return await toolbox.call(tool, arguments, ask)

        document = conforming(json.loads(asyncio.run(main())))
        return document.get("result", document)

    return call


def wait_for(call, **facts):
    eventually(lambda: facts.items() <= call("report", task="taxes").items())
    return call("report", task="taxes")


@pytest.mark.slow
def test_a_task_is_started_once_reported_and_revised_under_its_cap(call, sim, tmp_path):
    work = Turn("Added.", cost=1.0, run=["sh", "-c", f"echo 7 > taxes; {COMMIT}"])
    sim.script(work, Turn("Rounded.", cost=0.5))
    told = tmp_path / "told"
    notifying = {"notify": lambda: ["/bin/sh", "-c", 'cat >> "$0"', str(told)]}

    first = call("start_task", None, notifying, **TASK, check=CHECK)
    renamed = call("start_task", **TASK | {"name": "again"}, check=CHECK, max_cost=2)
    eventually(lambda: told.exists() and "queue_ended" in told.read_text())
    done = call("report", task="taxes")

    assert (first["outcome"], renamed["repeated"], renamed["task"]) == ("applied", True, "taxes")
    assert (done["verified"]["value"], done["max_cost"], done["reply"]) == (True, 2, "Added.")
    assert "+7" in done["diff"]["value"]
    assert sim.calls("tools.active.set")
    assert call("start_task", name="taxes", prompt="Another.")["code"] == "name_taken"
    resuming = {"allow": ["session.resume"]}
    session = sim.sessions()[0].id
    assert "Use revise" in call("resume_session", None, resuming, session=session)["message"]

    comment = {"task": "taxes", "comment": "Round up."}
    lowered = {"tasks": TaskLimits(max_cost=1.5)}
    assert call("revise", **comment, max_cost=3)["code"] == "invalid_argument"
    assert call("revise", None, lowered, **comment)["code"] == "cannot_revise"
    one = {"tasks": TaskLimits(max_cost=2, max_daily_tasks=1)}  # It was counted when it started.
    assert [call("revise", None, one, **comment)["repeated"] for _ in range(2)] == [False, True]
    wait_for(call, status="succeeded", reply="Rounded.")
    (row,) = call("report")["tasks"]
    assert (row["cost"]["value"], len(sim.calls("turn.prompt"))) == (1.5, 2)


@pytest.mark.parametrize(
    ("more", "code"),
    [
        *(({"max_cost": cost}, "invalid_argument") for cost in (2.01, 0, float("nan"), True)),
        ({"subagents": True}, "invalid_argument"),
        ({"check": f"{CHECK}; touch ran"}, "command_not_allowed"),
        ({"check": CHECK, "setup": "touch ran"}, "command_not_allowed"),
    ],
)
def test_what_the_user_has_not_allowed_starts_nothing(call, more, code):
    told = call("start_task", **TASK, **more)
    assert (told["code"], told["certainty"]) == (code, "not-applied")
    assert call("report")["tasks"] == []


def test_tools_start_only_so_many_tasks_in_a_day(call, monkeypatch):
    started = []

    def add(spec, *_, **__):
        if spec.name == "refused":
            raise UsageError("name_taken", "No.")
        started.append(spec.name)

    def start(name, **limits):
        tasks = TaskLimits(max_cost=2, **limits)
        return call("start_task", None, {"tasks": tasks}, name=name, prompt=name).get("code")

    monkeypatch.setattr(detached, "add_for_tools", add)
    assert start("refused") == "name_taken"
    assert [start(f"task-{n}") for n in range(11)] == [None] * 10 + ["too_many_tasks"]
    assert start("task-10", max_daily_tasks=11) is None
    for mark in sorted(default_state_dir().glob("tasks-of-tools/*.task"))[:2]:
        os.utime(mark, (time.time() - 24 * 3600,) * 2)
    assert [start("next-day"), start("one-more")] == [None, "too_many_tasks"]
    assert len(started) == 12


def test_another_command_is_put_to_the_user_first_and_whole_or_not_at_all(call):
    asked = []

    async def decline(message, _seconds):
        asked.append(message)
        raise ConsentError("not_approved", "No.")

    def code(check):
        return call("start_task", decline, name="a", prompt="Go. " * 99, check=check)["code"]

    hidden = ["true " * 40, "true\nrm x", "true \N{RIGHT-TO-LEFT OVERRIDE}x", "TOKEN=hunter2 make"]
    hidden += ["echo `rm x`", "rm *x*"]
    assert {*map(code, hidden)} == {"command_not_allowed"}
    assert code("make test") == "not_approved"
    (message,) = asked
    assert message.startswith("Allow start_task, up to 2?\nIt runs as check: make test\n")
    assert call("start_task", decline, {"ask_timeout": 9}, **TASK)["code"] == "not_approved"
    assert call("report")["tasks"] == []


def test_only_the_limit_adds_the_tools_and_it_adds_no_other(cli, sim, repo):
    def tools(*flags):
        return {*cli("mcp", "--repo", repo, "--check", "--json", *flags).json["tools"]}

    assert "report" in tools()
    assert tools("--max-task-cost", "2") - tools() == {"start_task", "revise"}
    assert "start_task" not in tools("--allow", "session.create,turn.prompt,session.close")
    assert [cli("mcp", flag).code for flag in ("--max-task-cost=inf", "--task-command=x")] == [2, 2]
