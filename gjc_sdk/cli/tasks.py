"""The commands that run a list of tasks, report on it, and clear up after it."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gjc_sdk.cli.config import Span
from gjc_sdk.cli.options import (
    Callback,
    call_timeout,
    connection,
    connection_options,
    free_text,
    here,
    repo_option,
    with_consent,
    with_output,
)
from gjc_sdk.cli.output import Exit, Output, exit_for, is_terminal
from gjc_sdk.cli.views import tasks as views
from gjc_sdk.core import Status, TypedChallenge
from gjc_sdk.errors import GjcError
from gjc_sdk.git.branches import REFUSALS
from gjc_sdk.tasks import Report, TaskQueue, TaskSpec
from gjc_sdk.tasks.queue import DEFAULT_PARALLEL, resolve
from gjc_sdk.tasks.spec import check, check_amount

if TYPE_CHECKING:
    from gjc_sdk.core import Approver

_TASK_KEYS = ("model", "thinking", "max_cost", "deadline")


def _amount(_context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None:
        check_amount(option.opts[0], value)
    return value


def _until(_context: click.Context, _option: click.Parameter, at: datetime | None) -> float | None:
    """Give the seconds until a local time of day next comes round."""
    if at is None:
        return None
    local = datetime.now()  # noqa: DTZ005 - without a zone, a change to summer time is allowed for
    end = datetime.combine(local.date(), at.time())
    return (end + timedelta(days=end <= local)).timestamp() - local.timestamp()


def _with_queue(command: Callback) -> Callback:
    """Add the file and the options that reach GJC, and pass `queue_of`, which makes the queue."""

    @click.argument("file", required=False, metavar="[TASKS.toml]", type=click.Path(path_type=Path))
    @repo_option
    @connection_options
    @functools.wraps(command)
    def run(*args: Any, **options: Any) -> int | None:
        settings = connection(options)
        queue_of = functools.partial(
            TaskQueue, repo=options["repo"], timeout=call_timeout(), **settings
        )
        return command(*args, queue_of=queue_of, **options)

    return run


@click.command()
@click.option(
    "--parallel",
    type=click.IntRange(min=1),
    default=DEFAULT_PARALLEL,
    show_default=True,
    metavar="N",
    help="How many tasks work at once.",
)
@click.option("--model", metavar="PROVIDER/MODEL", help="The model of each task.")
@click.option("--thinking", metavar="LEVEL", help="Its thinking level.")
@click.option(
    "--max-cost",
    type=float,
    callback=_amount,
    metavar="AMOUNT",
    help="The cap on each task's cost.",
)
@click.option(
    "--deadline", type=Span(), metavar="SPAN", help="The time for each task.  [default: 1h]"
)
@click.option(
    "--max-total-cost",
    type=float,
    callback=_amount,
    metavar="AMOUNT",
    help="The cap on the cost of all tasks together.",
)
@click.option(
    "--timeout", type=Span(), metavar="SPAN", help="Stop all work after this time, such as 8h."
)
@click.option(
    "--until",
    type=click.DateTime(["%H:%M"]),
    callback=_until,
    metavar="HH:MM",
    help="Stop all work at this time of day.",
)
@click.option(
    "--wait-for-answers/--no-wait-for-answers",
    default=None,
    help="Wait when only questions are left.  [default: only at a terminal]",
)
@click.option(
    "--wait-for-quota",
    is_flag=True,
    help="Wait for a spent quota to return.",
)
@click.option("--name", metavar="NAME", help="Run the prompt on stdin in a worktree of this name.")
@click.option("--dry-run", is_flag=True, help="Check the file and show what would run.")
@with_consent
@_with_queue
@with_output
def run(
    out: Output,
    queue_of: Callable[..., TaskQueue],
    file: Path | None,
    repo: Path | None,
    name: str | None,
    dry_run: bool,
    approver: Approver | None,
    **options: Any,
) -> Exit:
    """Run a file of tasks, or one prompt from stdin.

    Each task of the file gets its own session, worktree and branch. Run the same command again to
    go on after a crash or an answer: no prompt is sent twice. --model, --thinking, --max-cost and
    --deadline apply to the tasks that set none of their own. Needs --allow
    session.create,turn.prompt,session.close.

    Exits 0 if all tasks succeeded, 75 if the quota is spent, 3 if a task's outcome is unknown, 4 if
    one still runs or waits for an answer, and otherwise 1.
    """
    defaults = {key: value for key in _TASK_KEYS if (value := options.pop(key)) is not None}
    for key, value in defaults.items():
        check(key, value)
    if file is not None and name is not None:
        raise click.UsageError("--name is for a prompt on stdin. A file names its own tasks.")
    tasks = resolve(file or [_from_stdin(name, repo, defaults)], repo, defaults)
    times = [options.pop("timeout"), options.pop("until")]
    options["timeout"] = min(filter(None, times), default=None)
    if options["wait_for_answers"] is None:
        options["wait_for_answers"] = is_terminal(sys.stderr) and not out.as_json
    with queue_of(tasks, approver=approver) as queue:
        if dry_run:
            out.show(plan := queue.report(), lambda report: views.plan(report, tasks))
            return Exit.FAILED if any(t.reason in REFUSALS for t in plan.tasks) else Exit.DONE
        try:
            is_typed = isinstance(approver, TypedChallenge)
            with views.progress(out, queue.report(), plainly=is_typed) as on_change:
                result = queue.run(on_change=on_change, **options)
        except KeyboardInterrupt:
            out.finished = True
            views.show(out, so_far := queue.report())
            out.note("Interrupted. Run the same command again to go on.")
            has_begun = any(task.status != "not_started" for task in so_far.tasks)
            return Exit.UNFINISHED if has_begun else Exit.INTERRUPTED
        out.finished = True
        views.show(out, result, whole=len(tasks) == 1)
        if file is None and name is None:
            with suppress(GjcError):
                queue.clean(forget=True)  # Once it has ended, the same prompt may be run anew.
    return _exit_for(result)


def _from_stdin(name: str | None, repo: Path | None, settings: dict[str, Any]) -> TaskSpec:
    prompt = free_text(None, "prompt")
    if name is not None:
        return TaskSpec(name, prompt, **settings)
    digest = hashlib.sha256(os.fsencode((repo or here()).resolve()) + prompt.encode()).hexdigest()
    return TaskSpec(f"prompt-{digest[:10]}", prompt, worktree=False, **settings)


def _exit_for(result: Report) -> Exit:
    statuses = {task.status for task in result.tasks}
    return exit_for(*statuses, *[Status.EXHAUSTED] * (result.stopped_by == "quota"))


@click.command()
@click.option("--markdown", is_flag=True, help="Print Markdown, with each reply in full.")
@_with_queue
@with_output
def report(
    out: Output,
    queue_of: Callable[..., TaskQueue],
    file: Path | None,
    repo: Path | None,
    markdown: bool,
) -> None:
    """Show each task's outcome, reply, commits and cost.

    With no file, it shows every task that has been started in the repository. It reads only what
    `run` has saved, and can be used during a run.
    """
    if markdown and out.as_json:
        raise click.UsageError("Give --markdown or --json, not both.")
    with queue_of(file) as queue:
        result = queue.report()
    if markdown:
        out.print(result.to_markdown())
    else:
        views.show(out, result, whole=len(result.tasks) == 1)


@click.command()
@click.option("--task", "names", multiple=True, metavar="NAME", help="Clear up only this task.")
@click.option("--dry-run", is_flag=True, help="Only show what would be removed.")
@click.option("--yes", is_flag=True, help="Do not ask first at a terminal.")
@click.option("--ignored", is_flag=True, help="Also remove files that Git ignores.")
@click.option("--forget", is_flag=True, help="Also forget the tasks, so that they can run again.")
@with_consent
@_with_queue
@with_output
def clean(
    out: Output,
    queue_of: Callable[..., TaskQueue],
    file: Path | None,
    repo: Path | None,
    names: tuple[str, ...],
    dry_run: bool,
    yes: bool,
    approver: Approver | None,
    **options: bool,
) -> Exit:
    """Remove the worktrees and sessions of finished tasks.

    It shows first what it will remove, and at a terminal it asks. A worktree stays if it holds
    anything that exists nowhere else, and so does a branch with commits of its own. With no file,
    it goes through every task of the repository. Closing a session that is still open needs
    --allow session.close.
    """
    with queue_of(file, approver=approver) as queue:
        result = queue.clean(names or None, dry_run=True, **options)
        chosen = [task.name for task in result.tasks if task.cleanup and task.cleanup.removes]
        if dry_run or not chosen:
            out.show(result, lambda plan: views.cleanup(plan, "would remove"))
        else:
            out.note(views.cleanup(result, "will remove"))
            if not yes and is_terminal(sys.stdin) and is_terminal(sys.stderr):
                click.confirm("Go ahead?", abort=True, err=True)
            done = queue.clean(chosen, **options)
            by_name = {task.name: task for task in (*result.tasks, *done.tasks)}
            result = Report(tasks=tuple(by_name.values()))
            out.show(result, lambda both: views.cleanup(both, "removed"))
    return Exit.FAILED if any(t.cleanup and t.cleanup.failed for t in result.tasks) else Exit.DONE
