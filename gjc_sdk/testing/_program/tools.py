"""The agent's tools, which take the arguments that GJC's do."""

from __future__ import annotations

import os
import time

from . import gates, goals, jobs, steps, subagents
from .codec import decode, encode, random_hex, utf8
from .errors import GjcError
from .playing import POLL_SECONDS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .playing import Run
    from .session import Session

    Json = dict[str, Any]

_TODOS = "todo.list"
_OPEN = ("in_progress", "pending")
_MARKS = {"start": "in_progress", "done": "completed", "drop": "abandoned"}


def use(run: Run, call: Json) -> None:
    name, given = call["name"], call["arguments"]
    with run.step() as session:
        steps.start_tool(session, call)
        is_offered = name in jobs.active_tools(session)
    try:
        if not is_offered:
            text, status = f"Tool {name} not found", "failed"
        elif name == "ask":
            _ask(run, call)
            return
        elif name == "bash" and not given.get("async"):
            cwd = os.path.join(session.cwd, given.get("cwd", ""))
            text, status = run.execute(call, ["bash", "-c", given["command"]], cwd)
        else:
            with run.step() as session:
                text, status = _IMMEDIATE[name](session, given), "completed"
    except GjcError as error:
        text, status = error.message, "failed"
    except (LookupError, TypeError, OSError) as error:
        text, status = f'Tool "{name}" failed: {error!r}', "failed"
    with run.step() as session:
        steps.end_tool(session, call, text, status)


def open_todos(session: Session) -> list[str]:
    return [task["content"] for task in _tasks(session.items(_TODOS)) if task["status"] in _OPEN]


def _ask(run: Run, call: Json) -> None:
    """Ask the first question. Whoever answers it, or the last one, gives the tool's result."""
    with run.step() as session:
        gates.open_gate(session, call, call["arguments"]["questions"][0])
    while run.peek()["gates"]:
        time.sleep(POLL_SECONDS)


def _write(session: Session, given: Json) -> str:
    path, data = os.path.join(session.cwd, given["path"]), utf8(given["content"])
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(data)
    return f"Successfully wrote {len(data)} bytes to {given['path']}"


def _monitor(session: Session, given: Json) -> str:
    """It is listed as a job, but its command is not run."""
    label = f"[monitor:{given['kind']}] {given['description']}"
    return f"Monitor started · task {jobs.start(session, 'bash', label, monitor=True)}"


def _job(session: Session, given: Json) -> str:
    """It only cancels. That wakes nobody."""
    ended = [job for job in given["cancel"] if jobs.end(session, job, "cancelled")]
    return "\n".join(f"- Cancelled background job {job}." for job in ended)


def _search(session: Session, given: Json) -> str:
    """It finds a tool only by its name."""
    active = jobs.active_tools(session)
    found = [name for name in jobs.TOOLS if name in given["query"].split() and name not in active]
    jobs.activate(session, [*active, *found])
    return encode({"query": given["query"], "activated_tools": found}).decode()


def _cron(_session: Session, given: Json) -> str:
    """No query shows a schedule, and here it never fires."""
    return f"Scheduled {random_hex(8)}" if given["op"] == "create" else "No scheduled jobs"


def _goal(session: Session, given: Json) -> str:
    state = goals.operate(session, given)
    if state is None:
        return "No active goal."
    goal = state.get("goal", state)
    return f"Goal: {goal['objective']}\nStatus: {goal['status']}\nTokens used: {goal['tokensUsed']}"


def _todo_write(session: Session, given: Json) -> str:
    phases = decode(encode(session.items(_TODOS)))
    for step in given["ops"]:
        phases = _changed(phases, step)
    # One task is in progress for as long as any is open.
    left = [task for task in _tasks(phases) if task["status"] in _OPEN]
    current = min(left, key=lambda task: _OPEN.index(task["status"]), default=None)
    for task in left:
        task["status"] = "in_progress" if task is current else "pending"
    session.put(_TODOS, phases)
    lines = [f"  - {task['content']} [{task['status']}]" for task in left]
    return (
        "\n".join([f"Remaining items ({len(left)}):", *lines]) if left else "Remaining items: none."
    )


def _changed(phases: list[Json], step: Json) -> list[Json]:
    op = step["op"]
    if op == "init":
        return [{"name": part["phase"], "tasks": _new(part["items"])} for part in step["list"]]
    within = [phase for phase in phases if step.get("phase") in (None, phase["name"])]
    if op == "append":
        if not within:
            return [*phases, {"name": step["phase"], "tasks": _new(step["items"])}]
        within[0]["tasks"] += _new(step["items"])
        return phases
    chosen = [task for task in _tasks(within) if step.get("task") in (None, task["content"])]
    if "task" in step and not chosen:
        raise GjcError("invalid_input", f'Task "{step["task"]}" not found')
    for phase in phases:
        if op == "rm":
            phase["tasks"] = [task for task in phase["tasks"] if task not in chosen]
        for task in phase["tasks"]:
            if task in chosen and op == "note":
                task.setdefault("notes", []).append(step["text"])
            elif task in chosen:
                task["status"] = _MARKS[op]
            elif op == "start" and task["status"] == "in_progress":
                task["status"] = "pending"
    return phases


def _new(items: list[str]) -> list[Json]:
    return [{"content": item, "status": "pending"} for item in items]


def _tasks(phases: list[Json]) -> list[Json]:
    return [task for phase in phases for task in phase["tasks"]]


_IMMEDIATE = {
    "write": _write,
    "todo_write": _todo_write,
    "goal": _goal,
    "task": subagents.start,
    "bash": subagents.start_command,
    "job": _job,
    jobs.SEARCH: _search,
    "monitor": _monitor,
    "cron": _cron,
}
