"""What became of each task, as a document and as Markdown."""

from __future__ import annotations

import re
from collections import Counter
from datetime import datetime
from typing import Any, ClassVar, Literal

import attrs

from gjc_sdk._base.records import Result
from gjc_sdk._base.spans import duration
from gjc_sdk._base.text import fenced, printable, scrub
from gjc_sdk._base.time import now
from gjc_sdk.core import (
    GATES,
    STOPPED_BY_US,
    CommandLine,
    Field,
    Gate,
    Reason,
    Status,
    answer_command,
    items_of,
)
from gjc_sdk.core.driving import WorkResult
from gjc_sdk.errors import GjcError
from gjc_sdk.git.branches import REFUSALS
from gjc_sdk.git.changes import GitChanges
from gjc_sdk.runner.budget import at_least, passed_by, total_of
from gjc_sdk.runner.results import CHECK, Check, RunResult
from gjc_sdk.runner.verdicts import verified_now
from gjc_sdk.tasks.spec import DEFAULT_DEADLINE, branch_name
from gjc_sdk.tasks.store import TaskState

StoppedBy = Literal["quota", "max_total_cost", "timeout", "provider"]

STARTING = "starting"
"""The `reason` of a task that has a slot, and whose session is being started."""

STOPPED_BY: dict[StoppedBy, str] = {
    "quota": "The provider's quota is spent.",
    "max_total_cost": "The cap on all tasks together was reached.",
    "timeout": "The time for the whole run ran out.",
    "provider": "The provider failed task after task. Once that is mended, run them again.",
}


@attrs.frozen(kw_only=True)
class Cleanup:
    """What `clean` did for one task, or in a dry run would do.

    Attributes:
        session: Whether its session, which was still open, is closed.
        worktree: Whether its worktree is removed.
        branch: Whether its branch, which holds no commit of its own, is deleted.
        record: Whether what was saved of it is deleted, so that it can run again.
        saved: The references under which commits are saved that only a reflog still named.
        kept: Why its worktree is left alone.
        failed: Whether that was because of an error.
    """

    session: bool = False
    worktree: bool = False
    branch: bool = False
    record: bool = False
    saved: tuple[str, ...] = ()
    kept: str | None = None
    failed: bool = False

    @property
    def removes(self) -> tuple[str, ...]:
        """Which of `session`, `worktree`, `branch` and `record` go."""
        return tuple(
            key for key in ("session", "worktree", "branch", "record") if getattr(self, key)
        )


@attrs.frozen(kw_only=True)
class TaskReport(WorkResult):
    """What became of one task. It is true only if the task succeeded.

    Attributes:
        text: The agent's whole reply, or `None` if there is none or only a part could be read.
        cost: What it has cost so far. It is `partial` once a subagent has run.
        withheld_tools: The tools that it worked without, so that it could start no subagent.
        overspent: By how much that passed its cap, if it did.
        uncapped_seconds: For how long, at most, its agent worked while no run kept its limits.
        seconds: For how long it was followed. Waiting for an answer does not count.
        changes: The commits and the uncommitted files that it left.
        stopped: Where a cap or a deadline ended it, whether the work was seen to stop.
        pending: The questions that it waits on, as of the last look.
        questions: The value of `pending`. It is also empty if that was not read.
        answer_with: For each question, the command that answers it.
        resets_at: After a spent quota, when the provider said that it returns.
        changed: The keys that were changed after it had started, and so had no effect.
        branch: The branch that it is given to work on, if it has a worktree.
        base: The commit that its work began at.
        attempts: How many tries the agent has begun.
        check: The command that checks its work, as it was when the task was queued.
        verified: Whether its work passed that. It is `confirmed` for the commit of the last of
            `checks`, `stale` once the branch has moved, and otherwise `unknown`.
        checks: The verdict on each attempt that was checked, oldest first.
        setup_output: After `setup_failed`, the end of the output, masked.
        cwd: The directory that the agent worked in.
        processes: Once it has ended, what still runs in its worktree, by name and process id.
        refused: In a dry run, whether it could not start.
        cleanup: In the report of `clean`, what was removed.
    """

    schema: ClassVar[str] = "gjc-sdk.task-report"

    name: str
    text: str | None = None
    cost: Field[float]
    withheld_tools: tuple[str, ...] = ()
    overspent: float | None = None
    uncapped_seconds: float = 0.0
    seconds: float = 0.0
    changes: Field[GitChanges]
    stopped: Field[bool]
    questions: tuple[Gate, ...] = ()
    answer_with: tuple[str | None, ...] = ()
    resets_at: datetime | None = None
    changed: tuple[str, ...] = ()
    repo: str
    model: str | None = None
    max_cost: float | None = None
    deadline: float = DEFAULT_DEADLINE
    session_id: str | None = None
    branch: str | None = None
    base: str | None = None
    attempts: int = 0
    check: str | None = None
    verified: Field[bool] = attrs.Factory(lambda: Field.unknown(CHECK, now(), Reason.NOT_REQUESTED))
    checks: tuple[Check, ...] = ()
    setup_output: str | None = None
    cwd: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    processes: tuple[str, ...] = ()
    refused: bool = False
    cleanup: Cleanup | None = None
    pending: Field[tuple[Gate, ...]] = attrs.field()

    @pending.default
    def _as_asked(self) -> Field[tuple[Gate, ...]]:
        if self.questions:
            return Field.inferred(self.questions, GATES, self.cost.observed_at, Reason.SAVED_FILE)
        return Field.unknown(GATES, self.cost.observed_at, Reason.NOT_REQUESTED)


@attrs.frozen(kw_only=True)
class Report(Result):
    """What became of a list of tasks. It is true only if all of them succeeded.

    Attributes:
        tasks: One entry for each task, in the order in which they were given.
        stopped_by: Why this run stopped starting tasks, if it did.
    """

    schema: ClassVar[str] = "gjc-sdk.report"

    tasks: tuple[TaskReport, ...]
    stopped_by: StoppedBy | None = None

    @property
    def ok(self) -> bool:
        """Whether every task succeeded."""
        return all(self.tasks)

    @property
    def cost(self) -> Field[float]:
        """The cost of all tasks. It is partial if that of a started task is not known."""
        costs = [task.cost for task in self.tasks if task.status != Status.NOT_STARTED]
        return total_of(costs or [Field.confirmed(0.0, "session.stats", now())])

    def to_markdown(self) -> str:
        """Return the report as Markdown: a table, and then each task's reply and commits."""
        lines = ["# Tasks", "", _inline(summary(self)), ""]
        lines += [f"| {' | '.join(COLUMNS)} |", "|---" * len(COLUMNS) + "|"]
        lines += [f"| {' | '.join(map(_inline, cells(task)))} |" for task in self.tasks]
        for task in self.tasks:
            parts = [*map(_inline, remarks(task))]
            parts += [_fenced(text) for text in (*questions(task), task.text) if text]
            parts += ["\n".join(f"- {_inline(line)}" for line in work(task))]
            if body := "\n\n".join(filter(None, parts)):
                lines += ["", f"## {_inline(task.name)}", "", body]
        return "\n".join(lines) + "\n"


def report_on(state: TaskState, spell: CommandLine, error: GjcError | None = None) -> TaskReport:
    """Report what is saved of a task. `error` is what kept this run from going on with it."""
    spec, error = state.spec, state.damage or error
    result = state.result
    if state.is_name_taken and not state.is_open:
        # What is saved is no answer to this prompt.
        state, result, error = TaskState(state.wanted), None, error or _name_taken(state)
        spec = state.spec
    if result is None:
        result = RunResult(op_ref="", started_at=now())
    asked = items_of(result.pending) if state.status == Status.WAITING_FOR_ANSWER else ()
    failure = None if result.outcome is None else result.outcome.failure.get()
    reason, message = result.reason, result.message
    if error is not None:
        reason, message = error.code, error.message
    elif state.is_blank and spec.after and reason is None:
        message = f"It starts once these have succeeded: {', '.join(spec.after)}."
    elif (state.status == Status.RUNNING and not state.is_being_checked) or reason in REFUSALS:
        reason = message = None  # They would be those of an earlier try to start it.
    elif reason == "max_cost" and at_least(result.cost) < (spec.max_cost or float("inf")):
        reason, message = "max_total_cost", STOPPED_BY["max_total_cost"]
    return TaskReport(
        name=spec.name,
        status=state.status,
        reason=reason,
        message=message,
        text=result.text,
        cost=result.cost,
        withheld_tools=result.withheld_tools,
        overspent=passed_by(result.cost, spec.max_cost),
        uncapped_seconds=result.uncapped_seconds,
        seconds=round(result.seconds, 3),
        changes=result.changes,
        stopped=result.stopped,
        pending=result.pending,
        questions=asked,
        answer_with=tuple(answer_command(spell, str(result.session_id), gate) for gate in asked),
        resets_at=failure.resets_at if failure else None,
        changed=state.changed,
        repo=str(spec.repo),
        model=spec.model,
        max_cost=spec.max_cost,
        deadline=spec.deadline or DEFAULT_DEADLINE,
        session_id=result.session_id,
        branch=branch_name(spec),
        base=result.base,
        attempts=result.attempts,
        check=spec.check and scrub(spec.check),
        verified=verified_now(result, str(spec.repo)),
        checks=result.checks,
        setup_output=result.setup_output,
        cwd=result.cwd,
        started_at=None if state.status == Status.NOT_STARTED else result.started_at,
        ended_at=result.ended_at,
    )


def _name_taken(state: TaskState) -> GjcError:
    return GjcError(
        "name_taken",
        f"Its prompt was not sent, since another prompt has run under this name ({state.status}). "
        f"Give it a new name, or first use: gjc-sdk clean --forget --task {state.wanted.name}",
    )


# The words that the Markdown and the command's table share. None is safe to print as it is.

COLUMNS = ("Task", "Status", "Commits", "Uncommitted", "Cost", "Time")


def cells(task: TaskReport) -> tuple[str, ...]:
    if task.status == Status.NOT_STARTED:
        return task.name, STARTING if task.reason == STARTING else task.status, "", "", "", ""
    counts = ["", ""] if task.changes.reason == Reason.NOT_REQUESTED else ["unknown", "unknown"]
    if task.changes.has_value:
        changes = task.changes.value
        counts = [
            _known(len(items), task.changes) for items in (changes.commits, changes.uncommitted)
        ]
    return task.name, task.status, *counts, amount(task.cost), duration(task.seconds)


def summary(report: Report) -> str:
    counts = Counter(task.status.replace("_", " ") for task in report.tasks)
    statuses = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    stopped = f" {STOPPED_BY[report.stopped_by]}" if report.stopped_by else ""
    tasks = f"{len(report.tasks)} task{'s' * (len(report.tasks) != 1)}"
    return f"{tasks}: {statuses or 'none has run'}. Cost: {amount(report.cost)}.{stopped}"


def remarks(task: TaskReport) -> list[str]:
    lines = [task.message] if task.message else []
    if task.overspent is not None:
        lines.append(f"It passed its cap of {task.max_cost:g} by {task.overspent:g}.")
    if task.withheld_tools and task.ended_at:
        lines.append("It worked without subagents. To allow them, set subagents = true.")
    if task.cost.partial:
        lines.append("Its cost leaves out that of its subagents, which GJC does not show.")
    if task.cost.reason == Reason.UNPRICED and task.reason != Reason.UNPRICED:
        lines.append("GJC has no prices for its model, so its cost is unknown and met no cap.")
    if task.uncapped_seconds >= 1:
        lines.append(f"For up to {duration(task.uncapped_seconds)}, no run kept its limits.")
    if task.resets_at is not None:
        lines.append(f"The quota returns at {task.resets_at.astimezone():%Y-%m-%d %H:%M %Z}.")
    if task.status is Status.EXHAUSTED:
        lines.append("The next run has it go on. With --wait-for-quota, that waits for the quota.")
    if task.status in STOPPED_BY_US and task.ended_at:
        lines.append(f"The work was {'' if task.stopped.get() else 'not '}seen to stop.")
    if task.processes:
        lines.append(f"These processes still run in its worktree: {', '.join(task.processes)}.")
    if task.changed:
        lines.append(
            f"It has changed: it was started with another {' and '.join(task.changed)}, and is "
            "not repeated. To run it as it is now, give it a new name."
        )
    return lines


def questions(task: TaskReport) -> list[str]:
    """Give each question with its options and the command that answers it."""
    blocks = []
    for gate, command in zip(task.questions, task.answer_with, strict=True):
        lines = [f"Question: {gate.prompt or '(no text)'}"]
        lines += [f"  {n}. {option.label}" for n, option in enumerate(gate.options, 1)]
        lines += [f"Answer with: {command}"] if command else []
        blocks.append("\n".join(map(printable, lines)))
    return blocks


def work(task: TaskReport) -> list[str]:
    if not task.changes.has_value:
        return []
    changes = task.changes.value
    lines = [f"Commit {commit.id[:8]}: {commit.subject}" for commit in changes.commits]
    if files := changes.uncommitted:
        more = f" and {len(files) - 10} more" * (len(files) > 10)
        lines.append(f"Uncommitted in {task.cwd}: {', '.join(files[:10])}{more}")
    return lines


def amount(cost: Field[float]) -> str:
    if not cost.has_value:
        return "" if cost.reason == Reason.NOT_REQUESTED else "unknown"
    return _known(f"{cost.value:.{4 if 0 < cost.value < 0.1 else 2}f}", cost)


def _known(value: object, field: Field[Any]) -> str:
    return f"at least {value}" if field.get() is None else str(value)


def _inline(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~#@$]|\b_|_\b", r"\\\g<0>", printable(text))


def _fenced(text: str) -> str:
    return fenced(printable(text, multiline=True).rstrip(), "text")
