"""The commands for a task that has ended: read it, send it back, or merge it."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import click

from gjc_sdk._base.clients import on_twin, twin_of
from gjc_sdk.cli import supervised
from gjc_sdk.cli.config import Span
from gjc_sdk.cli.options import free_text, stdin_has_input, with_consent, with_output
from gjc_sdk.cli.output import Exit, Output, is_terminal
from gjc_sdk.cli.tasks import Queues, cost_option, with_queue
from gjc_sdk.cli.views import morning as views
from gjc_sdk.tasks import TaskMerge, detached
from gjc_sdk.tasks.onlooker import Onlooker
from gjc_sdk.tasks.orders import as_queued

if TYPE_CHECKING:
    from gjc_sdk.core import Approver


@click.command()
@click.argument("name")
@with_queue
@with_output
def review(out: Output, queue_of: Queues, name: str, repo: Path | None) -> None:
    """Show one task's replies, commits, diff and check output.

    It reads only Git and what `run` has saved, so it needs no session.
    """
    with queue_of(as_queued(repo).specs) as queue:
        out.show(queue.review(name), views.review)


@click.command()
@click.argument("name")
@click.option("--retry", is_flag=True, help="Try again on the old work, with no comment.")
@click.option("--afresh", is_flag=True, help="Set the old work aside, and start a new agent.")
@cost_option("--max-cost", "A new cap on all that the task costs.")
@click.option("--deadline", type=Span(), metavar="SPAN", help="A new limit on all of its time.")
@cost_option("--max-total-cost", "A new cap on all tasks of its queue.")
@click.option("--detach", is_flag=True, help="Leave it to run, and return at once.")
@with_consent
@with_queue
@with_output
def revise(
    out: Output,
    queue_of: Queues,
    name: str,
    repo: Path | None,
    retry: bool,
    afresh: bool,
    detach: bool,
    approver: Approver | None,
    **limits: Any,
) -> Exit:
    """Send a comment on stdin to a task's agent, or try the task again.

    The same agent goes on in its worktree, under the task's caps and its check, and the report
    follows. With --afresh a new one starts from your current commit, and the old work stays on a
    branch such as NAME.try-1. Needs --allow session.create,turn.prompt,session.close.

    Exits as `run` does.
    """
    if (retry or afresh) and ((retry and afresh) or stdin_has_input()):
        raise click.UsageError("Give only one of a comment, --retry and --afresh.")
    with queue_of(as_queued(repo).specs, approver) as queue:
        spec = twin_of(queue)._folder(name).spec
        comment = None if retry or afresh else free_text(None, "comment")
        allow = supervised.consent_for(
            [attrs.evolve(spec, prompt=comment or spec.prompt)], approver
        )
        folder = on_twin(
            queue,
            lambda tasks: detached.revise(
                tasks, name, comment, allow, queue_of.reach, afresh=afresh, **limits
            ),
        )
    out.note(f"{spec.name} {'starts afresh' if afresh else 'goes on with the work it has'}.")
    orders = folder.orders.load()
    assert orders is not None
    with queue_of(orders.capped(s for s in orders.tasks if s.name == spec.name), approver) as queue:
        onlooker = Onlooker(folder, orders.serial, twin_of(queue), until_queue_ends=False)
        waits = is_terminal(sys.stderr) and not out.as_json
        return supervised.look_on(out, onlooker, detach=detach, wait_for_answers=waits)


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--yes", is_flag=True, help="Do not ask first at a terminal.")
@with_queue
@with_output
def merge(
    out: Output, queue_of: Queues, names: tuple[str, ...], yes: bool, repo: Path | None
) -> Exit:
    """Bring the verified tasks, or the named ones, into the current branch.

    Each is merged away from your checkout, where its check and those of the tasks before it must
    pass. Only then does your branch move. Nothing is pushed.

    Exits 1 if a task was refused, which then has changed nothing.

    The temporary checkout gets each task's `copy` and `setup`, and no hook runs but post-checkout.
    The commands are those that the task began with. If your state directory does not have them,
    they are run only after you have seen them at a terminal.
    """

    def tell(task: TaskMerge) -> None:
        (out.note if out.as_json else out.print)(views.merge_of(task))

    queued = as_queued(repo, here=True)
    asks = not yes and is_terminal(sys.stdin) and is_terminal(sys.stderr)
    with queue_of(queued.specs) as queue:
        tasks = twin_of(queue)
        if asks:
            plan = queue.merge(names or None, dry_run=True)
            if any(task.outcome == "ready" for task in plan.tasks):
                out.note(views.merge_plan(plan))
                click.confirm("Go ahead?", abort=True, err=True)
                # A person has read their commands, and so vouches for them.
                shown = {task.name for task in plan.tasks if task.outcome == "ready"}
                queued = queued._replace(doubted=queued.doubted - shown)
        tasks._doubted = queued.doubted
        result = queue.merge(names or None, on_change=tell)
    out.finished = True
    out.show(result, lambda report: "\n" * bool(report.tasks) + views.merge_summary(report))
    return Exit.DONE if result else Exit.FAILED
