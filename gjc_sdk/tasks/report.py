"""What became of each task, as a document."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Literal

import attrs

from gjc_sdk._base.records import Result
from gjc_sdk._base.text import scrub
from gjc_sdk._base.time import now
from gjc_sdk.core import (
    GATES,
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
from gjc_sdk.git.changes import SOURCE, GitChanges
from gjc_sdk.git.work import Mergeability, Work
from gjc_sdk.runner.budget import at_least, passed_by, total_of
from gjc_sdk.runner.results import CHECK, Check, RunResult
from gjc_sdk.runner.verdicts import verified_now
from gjc_sdk.tasks.spec import DEFAULT_DEADLINE, branch_name
from gjc_sdk.tasks.store import TaskState
from gjc_sdk.tasks.wording import STOPPED_BY, markdown, revise_command

StoppedBy = Literal["quota", "max_total_cost", "timeout", "provider", "cost_unreadable"]

SESSION_ENDED = "session_ended"
"""The `reason` of a task that was saved as at work, and whose session is gone."""


@attrs.frozen(kw_only=True)
class Cleanup:
    """What `clean` did for one task, or in a dry run would do.

    Attributes:
        session: Whether its session, which was still open, is closed.
        worktree: Whether its worktree is removed.
        branch: Whether its branch, which holds no commit of its own, is deleted.
        record: Whether what was saved of it is deleted, so that it can run again.
        earlier: The worktrees of its earlier tries that are removed. Their branches stay.
        saved: The references under which commits are saved that only a reflog still named.
        kept: Why its worktree is left alone.
        failed: Whether that was because of an error.
    """

    session: bool = False
    worktree: bool = False
    branch: bool = False
    record: bool = False
    earlier: tuple[str, ...] = ()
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
class EarlierTry:
    """What a task had done before it was started afresh.

    Attributes:
        branch: Where its commits are kept, if it had any of its own.
        cwd: Its worktree, if that held anything else.
    """

    status: Status
    cost: Field[float]
    branch: str | None
    cwd: str | None


def _not_asked(source: str) -> Any:
    def unknown(task: TaskReport) -> Field[Any]:
        return Field.unknown(source, task.cost.observed_at, Reason.NOT_REQUESTED)

    return attrs.Factory(unknown, takes_self=True)


@attrs.frozen(kw_only=True)
class TaskReport(WorkResult):
    """What became of one task. It is true only if the task succeeded.

    Attributes:
        text: The agent's whole reply, or `None` if there is none or only a part could be read.
        cost: What it has cost so far. It is `partial` once a subagent has run, after a stop in
            mid-work, and while nothing follows the task.
        had_subagent: Whether one was seen to run. GJC does not show their cost.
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
        worktree: Whether it has one of its own.
        branch: The branch that holds its work. Until that is known, the one that it is given.
        after: The tasks from whose work it starts.
        work: Every commit on that branch since its base, and the changed files. Like
            `mergeability`, it is read for a whole report, and is `unknown` in `on_change`.
        mergeability: Whether that merges cleanly into the current branch now.
        earlier_tries: Those that were set aside, oldest first. The report's cost has theirs too.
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
    had_subagent: bool = False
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
    worktree: bool = True
    branch: str | None = None
    after: tuple[str, ...] = ()
    work: Field[Work] = attrs.field(default=_not_asked(SOURCE))
    mergeability: Field[Mergeability] = attrs.field(default=_not_asked(SOURCE))
    earlier_tries: tuple[EarlierTry, ...] = ()
    base: str | None = None
    attempts: int = 0
    check: str | None = None
    verified: Field[bool] = attrs.field(default=_not_asked(CHECK))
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
        costs += [earlier.cost for task in self.tasks for earlier in task.earlier_tries]
        return total_of(costs or [Field.confirmed(0.0, "session.stats", now())])

    def to_markdown(self) -> str:
        """Return the report as Markdown: a table, and then each task's work and reply."""
        return markdown(self)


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
    is_paused = (state.status, reason) == (Status.RUNNING, SESSION_ENDED)
    return TaskReport(
        name=spec.name,
        status=Status.PAUSED if is_paused else state.status,
        reason=reason,
        message=message,
        text=result.text,
        cost=result.cost,
        had_subagent=state.bookmark.had_subagent,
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
        worktree=spec.worktree,
        branch=_holder(result, branch_name(spec)),
        after=tuple(spec.after),
        earlier_tries=tuple(
            EarlierTry(status=old.status, cost=old.cost, branch=old.branch, cwd=_if_there(old.cwd))
            for old in state.tries
        ),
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


def _if_there(cwd: str | None) -> str | None:
    return cwd if cwd and Path(cwd).is_dir() else None


def _holder(result: RunResult, given: str | None) -> str | None:
    """Name the branch that holds the work, since an agent may have left the one it was given."""
    has_passed = result.verified.has_value and result.verified.value
    if result.changes.has_value and not has_passed:
        return result.changes.value.branch
    return result.branch or given


def _name_taken(state: TaskState) -> GjcError:
    return GjcError(
        "name_taken",
        f"Its prompt was not sent, since another prompt has run under this name ({state.status}). "
        f"Give it a new name, or use: {revise_command(state.wanted.name, '--afresh')}",
    )
