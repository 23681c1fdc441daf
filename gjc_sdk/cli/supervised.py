"""What `run` does at the terminal while a supervisor has the queue."""

from __future__ import annotations

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from gjc_sdk._base.clients import run_blocking
from gjc_sdk._base.records import to_plain
from gjc_sdk._base.time import Deadline
from gjc_sdk.cli.output import Exit, Output, OutputError, exit_for
from gjc_sdk.cli.views import tasks as views
from gjc_sdk.core import Approver, Status, TypedChallenge, WriteRequest, need_approver, obtain
from gjc_sdk.runner.sequels import INTERRUPTED
from gjc_sdk.tasks import TaskSpec
from gjc_sdk.tasks.detached import stop_in
from gjc_sdk.tasks.onlooker import Onlooker
from gjc_sdk.tasks.orders import Orders, QueueFolder
from gjc_sdk.tasks.scheduler import counted_cost
from gjc_sdk.tasks.spec import NEEDED
from gjc_sdk.tasks.survey import surveyed
from gjc_sdk.tasks.wording import some


class _HungUp(KeyboardInterrupt):
    """The terminal is gone, which is no reason to stop the queue."""


def consent_for(tasks: Sequence[TaskSpec], approver: Approver | None) -> tuple[str, ...]:
    """Settle the queue's consent now, since a supervisor has no terminal to ask at."""
    if isinstance(need_approver(approver, *NEEDED), TypedChallenge):
        shown = [{k: v for k, v in to_plain(task).items() if v is not None} for task in tasks]
        request = WriteRequest(",".join(NEEDED), None, {"tasks": shown})
        run_blocking(lambda: obtain(approver, request, Deadline(1)))
    return NEEDED


def note_standing_limits(out: Output, orders: Orders, named: dict[str, object]) -> None:
    until = orders.until and f"{orders.until.astimezone():%H:%M}"
    limits = {"max_cost": orders.max_cost, "max_total_cost": orders.max_total_cost, "until": until}
    for key, value in limits.items():
        if value is not None and key not in named:
            flag = f"--{key.replace('_', '-')}"
            out.note(f"{flag} {value} of an earlier run still holds. Name it to change it.")
    if orders.max_total_cost is not None:
        others = [f.load() for f in orders.folders() if f.spec.name not in orders.wanted]
        if spent := sum(map(counted_cost, others)):
            names = some([state.wanted.name for state in others])
            out.note(f"The total includes {spent:.2f} for what is no longer in the file: {names}.")


@contextmanager
def stopping_if_interrupted(queue: QueueFolder) -> Iterator[None]:
    """Cover the moment between giving the orders and `look_on`, in which the queue has begun."""
    try:
        yield
    except KeyboardInterrupt:
        if (orders := queue.orders.load()) is not None:
            run_blocking(lambda: stop_in(queue, orders.folders()))
        raise


def look_on(out: Output, onlooker: Onlooker, *, detach: bool, wait_for_answers: bool) -> Exit:
    """Show the queue until it is over or this command is cut short, and print its report."""
    failure, code = None, None
    try:
        with _noticing_a_hang_up():
            if detach:
                standing = run_blocking(onlooker.until_begun)
            else:
                with views.progress(out, onlooker.report()) as on_change:
                    standing = run_blocking(
                        lambda: onlooker.until_over(on_change, wait_for_answers=wait_for_answers)
                    )
        failure = standing.failure
        if failure is not None and failure.code != INTERRUPTED:
            raise failure.error()
        note = failure and f"{failure.message} Run the same command again to go on."
        if not standing.has_ended:
            note, code = _goes_on(onlooker), Exit.DONE if detach else None
    except (_HungUp, OSError):  # Drawing fails once the terminal is gone.
        out.finished = True
        with suppress(OutputError, OSError):
            views.show(out, onlooker.report())
        return Exit.UNFINISHED
    except KeyboardInterrupt:
        with suppress(KeyboardInterrupt):  # Once it has been told, the supervisor needs no help.
            run_blocking(onlooker.stop)
        note, code = "Interrupted. Run the same command again to go on.", Exit.INTERRUPTED
    out.finished = True
    report = run_blocking(lambda: surveyed(onlooker.report()))
    if code is not Exit.DONE or out.as_json:  # After --detach there is nothing to show yet.
        views.show(out, report, whole=len(report.tasks) == 1)
    if note:
        out.note(note)
    if code is Exit.INTERRUPTED and any(t.status is not Status.NOT_STARTED for t in report.tasks):
        code = Exit.UNFINISHED
    statuses = [task.status for task in report.tasks]
    statuses += [Status.EXHAUSTED] * (report.stopped_by == "quota")
    return exit_for(*statuses) if code is None else code


def _goes_on(onlooker: Onlooker) -> str:
    return f"The queue goes on, with its caps, until `gjc-sdk stop`. Its log is {onlooker.log}"


@contextmanager
def _noticing_a_hang_up() -> Iterator[None]:
    def hang_up(_number: int, _frame: object) -> None:
        # The shell sends one, and so does the system.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        raise _HungUp

    if (before := signal.getsignal(signal.SIGHUP)) is not signal.SIG_IGN:  # As under nohup.
        signal.signal(signal.SIGHUP, hang_up)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGHUP) is hang_up:
            signal.signal(signal.SIGHUP, before)
