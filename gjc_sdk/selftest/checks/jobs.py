"""Work that outlives a turn, and what it does to a cost."""

from __future__ import annotations

import re
import threading

from gjc_sdk.selftest.case import REPLY_COST, Case, check, expect, expect_cost, known
from gjc_sdk.testing import ModelRequest, Say, UseTool

MONITOR = UseTool("monitor", {"command": "sleep 600", "kind": "log", "description": "Server"})
SEARCH = "search_tool_bm25"
SCHEDULE = UseTool("cron", {"op": "create", "cron_expression": "0 0 1 1 *", "prompt": "Look."})


def subagent(case: Case, may_end: threading.Event) -> UseTool:
    """Return a step that starts a subagent, which works until the event is set."""
    case.cleanup.callback(may_end.set)

    def finish(_: ModelRequest) -> UseTool:
        may_end.wait()
        return UseTool("yield", {"result": {"data": "Ported."}})

    task = {"id": "Port", "description": "Port the rules", "assignment": case.prompt(finish)}
    return UseTool("task", {"agent": "executor", "tasks": [task]})


@check("run, and every wait for rest", series="jobs")
def servers(case: Case) -> None:
    """A monitor and a schedule do not hold a task, and its result names them."""
    result = case.gjc.run(case.prompt(MONITOR, SCHEDULE, Say("It is up.")), timeout=case.timeout)
    expect("status, closed", (result.status, result.closed), ("succeeded", True))
    named = [word in (result.message or "") for word in ("Server", "1 scheduled")]
    expect("its message names both", named, [True, True])


@check("run, and every wait for rest", series="jobs")
def cancelled_job(case: Case) -> None:
    """A job that the agent cancels neither holds its task nor is said to run on."""

    def cancel(request: ModelRequest) -> UseTool:
        return UseTool("job", {"cancel": re.findall(r"bg_\d+", "".join(request.results))[-1:]})

    prompt = case.prompt(MONITOR, cancel, Say("Stopped."))
    result = case.gjc.run(prompt, session=case.session, timeout=case.timeout)
    expect("status, message", (result.status, result.message), ("succeeded", None))
    expect("jobs", case.gjc.jobs(case.session), ())


@check("run, and every wait for rest", alone=True)
def background_command(case: Case) -> None:
    """A task lasts until the agent has heard from a command that it left in the background."""
    build = UseTool("bash", {**case.long_tool().arguments, "async": True})

    def wait(_: ModelRequest) -> Say:
        threading.Timer(2, case.finish_tool).start()
        return Say("Building.")

    with case.settings({"async": {"enabled": True}}):
        result = case.gjc.run(case.prompt(build, wait, Say("Built.")), timeout=case.timeout)
    expect("status, reply", (result.status, result.text), ("succeeded", "Building.\n\nBuilt."))
    expect_cost("its cost", result.cost, replies=3)


@check("state, and abort", series="jobs")
def subagent_state(case: Case) -> None:
    """A session is working while its subagent is, and an abort does not hide that."""
    may_end = threading.Event()
    case.play(subagent(case, may_end), Say("Started."), Say("Ported."))
    snap = case.snapshot()
    expect("context.streaming", snap.context.streaming, False)
    expect("state", snap.state, "working")
    expect("jobs", [job.kind for job in known("jobs.awaited", snap.jobs.awaited)], ["task"])
    if case.dialect.operator_abort:
        receipt = case.gjc.abort(case.session)
        works_on = bool(known("jobs", case.gjc.jobs(case.session)))
        expect("the abort says that it works on", receipt.still_running, works_on)
    may_end.set()
    case.await_idle()
    expect("stats.cost is partial", case.snapshot(activity=True).stats.cost.partial, True)


@check("run, and its cost", series="jobs")
def subagent_run(case: Case) -> None:
    """A task lasts until its subagent's result is answered, and its cost is a lower bound."""
    may_end = threading.Event()

    def wait(_: ModelRequest) -> Say:
        threading.Timer(2, may_end.set).start()
        return Say("Started.")

    prompt = case.prompt(subagent(case, may_end), wait, Say("Ported."))
    result = case.gjc.run(prompt, session=case.session, timeout=case.timeout)
    expect("status, reply", (result.status, result.text), ("succeeded", "Started.\n\nPorted."))
    expect("its cost is partial", result.cost.partial, True)
    expect("its cost, without the subagent's", round(result.cost.value / REPLY_COST), 3)


@check("run with max_cost", alone=True)
def capped_tools(case: Case) -> None:
    """A capped task cannot start or find subagents, and its session gets its own tools back."""

    def offered(request: ModelRequest) -> Say:
        return Say(" ".join(name for name in ("job", "task", SEARCH) if name in request.tools))

    find = UseTool(SEARCH, {"query": "task"})
    prompt = case.prompt(find, subagent(case, threading.Event()), offered)
    with case.settings({"tools": {"discoveryMode": "all"}}):  # It is GJC's default.
        result = case.gjc.run(prompt, session=case.session, max_cost=1, timeout=case.timeout)
        expect("status, tools", (result.status, result.text), ("succeeded", "job"))
        expect_cost("its cost", result.cost, replies=3)
        expect("the tools afterwards", case.play(offered).text, SEARCH)


@check("run with max_cost", alone=True)
def unpriced(case: Case) -> None:
    """The cost of a model without prices is unknown, and a cap on it stops the task."""
    providers = case.saved("models.yml")["providers"]
    for model in providers["scripted"]["models"]:
        model["cost"] = dict.fromkeys(model["cost"], 0)
    with case.settings({"providers": providers}, "models.yml"):
        result = case.gjc.run(case.prompt(case.long_tool()), max_cost=1, timeout=case.timeout)
    expect("status, reason", (result.status, result.reason), ("over_budget", "unpriced"))
    expect("its cost, closed", (result.cost.label, result.closed), ("unknown", True))
