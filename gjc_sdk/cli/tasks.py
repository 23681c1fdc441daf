"""The commands that run a list of tasks, report on it, and clear up after it."""

from __future__ import annotations

import functools
import hashlib
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import click

from gjc_sdk._base.clients import on_twin, run_blocking, twin_of
from gjc_sdk._base.paths import user_path
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.cli import supervised
from gjc_sdk.cli.config import Span, found_program
from gjc_sdk.cli.options import (
    Callback,
    call_timeout,
    connection,
    connection_options,
    free_text,
    here,
    repo_option,
    setting_option,
    subagents_option,
    with_consent,
    with_output,
)
from gjc_sdk.cli.output import Exit, Output, is_terminal
from gjc_sdk.cli.views import tasks as views
from gjc_sdk.core import Status, git_root, repository
from gjc_sdk.errors import GjcError
from gjc_sdk.git.changes import check_version
from gjc_sdk.storage.saved import IN_USE
from gjc_sdk.tasks import Report, TaskQueue, TaskSpec, detached
from gjc_sdk.tasks.onlooker import Onlooker
from gjc_sdk.tasks.orders import Orders, QueueFolder, Reach, started_or_waiting
from gjc_sdk.tasks.ownership import NOT_FOLLOWED
from gjc_sdk.tasks.queue import resolve
from gjc_sdk.tasks.scheduler import DEFAULT_PARALLEL
from gjc_sdk.tasks.spec import check, check_amount
from gjc_sdk.tasks.wording import revise_command

if TYPE_CHECKING:
    from gjc_sdk.core import Approver

_TASK_KEYS = ("model", "thinking", "subagents", "deadline")


def _amount(_context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None:
        check_amount(option.opts[0], value)
    return value


def cost_option(flag: str, help: str) -> Callable[[Callback], Callback]:
    return click.option(flag, type=float, callback=_amount, metavar="AMOUNT", help=help)


def _until(_context: click.Context, _option: click.Parameter, at: datetime | None) -> float | None:
    """Give the seconds until a local time of day next comes round."""
    if at is None:
        return None
    local = datetime.now()  # noqa: DTZ005 - without a zone, a change to summer time is allowed for
    end = datetime.combine(local.date(), at.time())
    return (end + timedelta(days=end <= local)).timestamp() - local.timestamp()


_file_argument = click.argument(
    "file", required=False, metavar="[TASKS.toml]", type=click.Path(path_type=Path)
)


@attrs.frozen
class Queues:
    """Makes queues by a command's options. A file's tasks get the limits that `run` gave them."""

    repo: Path | None
    reach: Reach

    def __call__(
        self, tasks: Path | list[TaskSpec] | None, approver: Approver | None = None
    ) -> TaskQueue:
        if isinstance(tasks, Path):
            orders = QueueFolder.of(user_path(tasks)).orders.load() or Orders()
            tasks = orders.capped(resolve(tasks, self.repo))
        return TaskQueue(tasks, repo=self.repo, approver=approver, **attrs.asdict(self.reach))


def with_queue(command: Callback) -> Callback:
    """Add the options that reach GJC, and pass `queue_of`, which makes the queue."""

    @repo_option
    @connection_options
    @functools.wraps(command)
    def run(*args: Any, **options: Any) -> int | None:
        queue_of = Queues(options["repo"], Reach(timeout=call_timeout(), **connection(options)))
        return command(*args, queue_of=queue_of, **options)

    return run


@click.command()
@click.option(
    "--parallel",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"How many tasks work at once.  [default: {DEFAULT_PARALLEL}]",
)
@click.option("--model", metavar="PROVIDER/MODEL", help="The model of each task.")
@click.option("--thinking", metavar="LEVEL", help="Its thinking level.")
@cost_option("--max-cost", "A ceiling on each task's cost, whatever the file says.")
@subagents_option
@click.option(
    "--deadline", type=Span(), metavar="SPAN", help="The time for each task.  [default: 1h]"
)
@cost_option("--max-total-cost", "The cap on the cost of all tasks together.")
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
    default=None,
    help="Wait for a spent quota to return.",
)
@click.option("--detach", is_flag=True, help="Leave the queue to run, and return at once.")
@click.option("--name", metavar="NAME", help="Run the prompt on stdin in a worktree of this name.")
@click.option("--dry-run", is_flag=True, help="Try GJC and the models, and show what would run.")
@setting_option(
    "notify",
    metavar="COMMAND",
    help="A program that gets each ending and question as JSON on stdin.",
)
@_file_argument
@with_consent
@with_queue
@with_output
def run(
    out: Output,
    queue_of: Queues,
    file: Path | None,
    repo: Path | None,
    name: str | None,
    dry_run: bool,
    detach: bool,
    wait_for_answers: bool | None,
    approver: Approver | None,
    **options: Any,
) -> Exit:
    """Run a file of tasks, or one prompt from stdin.

    Each task of the file gets its own session, worktree and branch. A process in the background
    runs them and keeps their caps, also if you close the terminal. Ctrl-C and `stop` stop the
    agents. Run the command again to join the queue or to go on: no prompt is sent twice. --model,
    --thinking and --deadline apply to the tasks that set none of their own. Needs --allow
    session.create,turn.prompt,session.close.

    Exits 0 if all tasks succeeded, 75 if the quota is spent, 3 if a task's outcome is unknown, 4 if
    one still runs or waits for an answer, and otherwise 1.
    """
    defaults = {key: value for key in _TASK_KEYS if (value := options.pop(key)) is not None}
    for key, value in defaults.items():
        check(key, value)
    notify = found_program(options.pop("notify"))
    if file is not None and name is not None:
        raise click.UsageError("--name is for a prompt on stdin. A file names its own tasks.")
    tasks = resolve(file or [_from_stdin(name, repo, defaults)], repo, defaults)
    if seconds := min(filter(None, [options.pop("timeout"), options.pop("until")]), default=None):
        options["until"] = now() + timedelta(seconds=seconds)
    limits = {key: value for key, value in options.items() if value is not None}
    if dry_run:
        tasks = Orders(max_cost=options["max_cost"]).capped(tasks)
        with queue_of(tasks, approver) as queue:
            out.show(plan := queue.dry_run(), lambda report: views.plan(report, tasks))
        return Exit.FAILED if any(task.refused for task in plan.tasks) else Exit.DONE
    if wait_for_answers is None:
        wait_for_answers = is_terminal(sys.stderr) and not out.as_json
    allow, place = supervised.consent_for(tasks, approver), repository(str(tasks[0].repo))
    run_blocking(lambda: check_version(place.path, Deadline(queue_of.reach.timeout)))
    folder = (
        QueueFolder.of(user_path(file))
        if file
        else QueueFolder.of(place.common_dir, "", tasks[0].name)
    )
    told = {"file": file and str(user_path(file))} | ({"notify": notify} if notify else {})
    with supervised.stopping_if_interrupted(folder):
        orders = detached.submit(folder, tasks, allow, queue_of.reach, **limits, **told)
        supervised.note_standing_limits(out, orders, limits)
        queue = queue_of(orders.capped(tasks), approver)
        onlooker = Onlooker(folder, orders.serial, twin_of(queue))
    with queue:
        code = supervised.look_on(out, onlooker, detach=detach, wait_for_answers=wait_for_answers)
        if file is None and name is None and not folder.is_supervised():
            with suppress(GjcError):  # Once it has ended, the same prompt may be run anew.
                if all(t.cleanup and t.cleanup.record for t in queue.clean(forget=True).tasks):
                    shutil.rmtree(folder.path, ignore_errors=True)
    return code


def _from_stdin(name: str | None, repo: Path | None, settings: dict[str, Any]) -> TaskSpec:
    prompt = free_text(None, "prompt")
    if name is not None:
        return TaskSpec(name, prompt, **settings)
    digest = hashlib.sha256(os.fsencode((repo or here()).resolve()) + prompt.encode()).hexdigest()
    return TaskSpec(f"prompt-{digest[:10]}", prompt, worktree=False, **settings)


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@with_consent
@with_queue
@with_output
def stop(
    out: Output,
    queue_of: Queues,
    names: tuple[str, ...],
    repo: Path | None,
    approver: Approver | None,
) -> Exit:
    """Stop the agents of tasks, until the next `run`.

    With no NAME, it stops every task of the repository. They go on in the same sessions, with the
    cost and time that they have spent. Only a task that Python started needs --allow session.close.

    Exits 1 if an agent was not seen to stop.
    """
    with queue_of(None, approver) as queue:
        result = on_twin(queue, lambda tasks: detached.stop(repo or git_root(), tasks, names))
    out.finished = True
    if result.tasks or out.as_json:
        views.show(out, result)
    else:
        out.print("No task is at work.")
    has_failed = any(
        task.reason in (NOT_FOLLOWED, IN_USE)
        or (task.status is Status.UNKNOWN and not task.ended_at)
        for task in result.tasks
    )
    return Exit.FAILED if has_failed else Exit.DONE


@click.command()
@click.option("--markdown", is_flag=True, help="Print Markdown, with each reply in full.")
@_file_argument
@with_queue
@with_output
def report(
    out: Output,
    queue_of: Queues,
    file: Path | None,
    repo: Path | None,
    markdown: bool,
) -> None:
    """Show each task's verdict, work, reply and cost.

    With no file, it shows every task that was started or queued in a repository. It reads only Git
    and what `run` has saved, and can be used during a run.
    """
    if markdown and out.as_json:
        raise click.UsageError("Give --markdown or --json, not both.")
    with queue_of(file or started_or_waiting(repo)) as queue:
        result = queue.report()
    if markdown:
        out.print(result.to_markdown())
    else:
        views.show(out, result, whole=len(result.tasks) == 1)


@click.command()
@click.option("--task", "names", multiple=True, metavar="NAME", help="Clear up only this task.")
@click.option("--dry-run", is_flag=True, help="Only show what would be removed.")
@click.option("--yes", is_flag=True, help="Do not ask first at a terminal.")
@click.option("--ignored", is_flag=True, help="Also remove ignored files, and the check's.")
@click.option("--forget", is_flag=True, help="Also forget the tasks, so that they can run again.")
@_file_argument
@with_consent
@with_queue
@with_output
def clean(
    out: Output,
    queue_of: Queues,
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

    Exits 1 after an error, or if --forget had to keep a task.

    A worktree goes only if each file is in its last commit, is GJC's runtime state or Python's
    bytecode, or is an ignored file that your checkout has too, or that a tool wrote into its own
    folder and nobody has changed, as in a virtual environment, node_modules or a cache. It stays if
    it holds another repository, staged changes, commits on a detached HEAD, a rebase or a lock, or
    while a session, a process or a task that waits for its quota may need it.

    Commits that only a reflog names are first saved under refs/gjc-sdk/saved/NAME/. `git update-ref
    -d REFERENCE` drops one.
    """
    with queue_of(file, approver=approver) as queue:
        result = queue.clean(names or None, dry_run=True, **options)
        chosen = [
            t.name for t in result.tasks if t.cleanup and (t.cleanup.removes or t.cleanup.earlier)
        ]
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
    kept = [task.cleanup for task in result.tasks if task.cleanup and task.cleanup.kept]
    if kept and options["forget"]:
        command = revise_command("NAME", "--afresh")
        out.note(f"A task that is kept is not forgotten. To run it anew: {command}")
    return Exit.FAILED if any(c.failed or options["forget"] for c in kept) else Exit.DONE
