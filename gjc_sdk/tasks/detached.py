"""What commands and tools ask of a queue's supervisor. Whatever needs one starts it.

The library's own `TaskQueue` uses none of this, since it leaves no process behind.
"""

from __future__ import annotations

import asyncio
import fcntl
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs

from gjc_sdk._base.files import storing
from gjc_sdk._base.names import folded
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.core import AllowList, Status, need_approver, repository
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.storage.saved import IN_USE
from gjc_sdk.tasks.bases import fix_bases
from gjc_sdk.tasks.orders import (
    Orders,
    QueueFolder,
    Reach,
    as_queued,
    prune_queues,
    queue_of,
    queues_of,
)
from gjc_sdk.tasks.ownership import NOT_FOLLOWED, Ownership, halt_unfollowed, needs_halting
from gjc_sdk.tasks.queue import AsyncTaskQueue, resolve
from gjc_sdk.tasks.report import Report
from gjc_sdk.tasks.revising import reopen, with_limits
from gjc_sdk.tasks.scheduler import counted_cost
from gjc_sdk.tasks.spec import NEEDED, TaskSpec
from gjc_sdk.tasks.store import SavedTask, TaskFolder

POLL_SECONDS = 0.1

_STOPPING_SECONDS = 60.0
_TOOLS = "tools"
# The fork leaves the supervisor nobody's child, so that it does not end with a tree of processes.
_LAUNCH = (
    "import os, runpy; "
    "os.fork() or runpy.run_module('gjc_sdk.tasks.supervisor', run_name='__main__')"
)


def submit(
    queue: QueueFolder,
    tasks: Sequence[TaskSpec],
    allow: Collection[str],
    reach: Reach,
    **named: Any,
) -> Orders:
    """Have a queue run these resolved tasks and no others. It is joined if it runs already.

    `named` are the limits of `Orders` that the user gave. One that is left out is not lifted while
    the queue runs, nor a limit on cost while a task that it held has yet to succeed.
    """
    need_approver(AllowList(*allow), *NEEDED)
    names = {spec.name for spec in tasks}
    reach = reach.pinned()
    prune_queues(but=queue)

    def change(old: Orders) -> Orders:
        is_joined = queue.is_supervised()
        if is_joined and reach != old.reach:
            message = "This queue runs with other settings for reaching GJC. Stop it first."
            raise UsageError(IN_USE, message, certainty="not-applied")
        states = [folder.load() for folder in old.folders()]
        unmet = {s.wanted.name for s in states if s.status is not Status.SUCCEEDED} & names
        new = _in_time(old) if is_joined else Orders(serial=old.serial)
        if unmet:
            new = attrs.evolve(new, max_cost=old.max_cost, max_total_cost=old.max_total_cost)
        raised = {name: cap for name, cap in old.raised.items() if name in unmet}
        for other, taken in () if is_joined else _taken_over(queue, tasks):
            new = attrs.evolve(
                new,
                max_cost=_lower(new.max_cost, other.max_cost),
                max_total_cost=_lower(new.max_total_cost, other.max_total_cost),
            )
            raised |= {name: cap for name, cap in other.raised.items() if name in taken}
        new = attrs.evolve(new, raised={} if "max_cost" in named else raised)
        # One that was taken out of the file must still be stopped, and its cost still counts.
        left = [s.wanted for s in states if s.may_be_at_work or (is_joined and not s.is_blank)]
        specs = (*tasks, *(spec for spec in left if spec.name not in names))
        new = attrs.evolve(new, tasks=specs, wanted={}, allow=tuple(allow), reach=reach, **named)
        return new.asking_for(spec.name for spec in tasks)

    return _order(queue, change)


def _taken_over(queue: QueueFolder, tasks: Sequence[TaskSpec]) -> list[tuple[Orders, set[str]]]:
    """Find the other queues that last had unfinished tasks of these, as before a file's rename."""
    found = []
    for repo in {str(spec.repo) for spec in tasks}:
        unseen = {(spec.name, spec.prompt) for spec in tasks if spec.repo == repo}
        for other, orders, folders in queues_of(repository(repo).common_dir):
            ours = [f for f in folders if (f.spec.name, f.spec.prompt) in unseen]
            unseen -= {(f.spec.name, f.spec.prompt) for f in ours}
            unmet = [f for f in ours if f.path.exists() and f.load().status is not Status.SUCCEEDED]
            if unmet and other.path != queue.path:
                found.append((orders, {folder.spec.name for folder in unmet}))
    return found


def _lower(*caps: float | None) -> float | None:
    return min(filter(None, caps), default=None)


def add_for_tools(
    task: TaskSpec, allow: Collection[str], reach: Reach, *, notify: Sequence[str] = ()
) -> QueueFolder:
    """Add a task to the one queue that tools have in its repository, and return at once."""
    need_approver(AllowList(*allow), *NEEDED)
    (task,) = resolve([task], None)
    folder, reach = TaskFolder(task, repository(str(task.repo)).common_dir), reach.pinned()
    queue = _for_tools(folder)

    def change(old: Orders) -> Orders:
        # Each is saved at once, so one that is not has been forgotten by `clean`.
        known = [f.spec for f in old.folders() if f.load().saved is not None]
        is_used = any(folded(s.name) == folded(task.name) and s != task for s in known)
        if is_used or (task not in known and folder.path.exists()):
            message = f"Another task is named '{task.name}'. Give this one a new name."
            raise UsageError("name_taken", message, certainty="not-applied")
        if task not in known:
            with folder.locked():
                folder.save(SavedTask(spec=task, created_at=now(), new_branch=False))
            known.append(task)
        new = attrs.evolve(
            old, tasks=tuple(known), allow=tuple(allow), reach=reach, notify=tuple(notify)
        )
        return _going_on(queue, new, folder)

    _order(queue, change)
    return queue


def is_task_of_tools(repo: Path, session_id: str) -> bool:
    """Say whether a session is that of a task in the queue for tools."""
    orders = QueueFolder.of(repository(repo).common_dir, _TOOLS).orders.load() or Orders()
    results = (folder.load().result for folder in orders.folders())
    return any(result is not None and result.session_id == session_id for result in results)


def take_up(
    folder: TaskFolder,
    *,
    max_cost: float | None = None,
    deadline: float | None = None,
    max_total_cost: float | None = None,
) -> QueueFolder | None:
    """Make sure that a task's queue is supervised, and have it look at the task again.

    The queue's own consent and limits apply, but for a limit that is named.
    A queue that had ended does only this task. Returns `None` if no command's queue has the task.
    """
    if (found := queue_of(folder)) is None:
        return None
    queue, name = found[0], folder.spec.name

    def change(old: Orders) -> Orders:
        new = _going_on(queue, old, folder)
        raised = new.raised | ({} if max_cost is None else {name: max_cost})
        specs = [
            attrs.evolve(s, deadline=deadline) if deadline and s.name == name else s
            for s in new.tasks
        ]
        total = max_total_cost or new.max_total_cost
        return attrs.evolve(new, tasks=tuple(specs), raised=raised, max_total_cost=total)

    _order(queue, change)
    return queue


async def revise(
    tasks: AsyncTaskQueue,
    name: str,
    comment: str | None,
    allow: Collection[str],
    reach: Reach,
    *,
    afresh: bool = False,
    max_cost: float | None = None,
    deadline: float | None = None,
    max_total_cost: float | None = None,
) -> QueueFolder:
    """Do as `tasks.revise`, but leave the work to a supervisor, and return at once.

    `tasks` has the specs of `as_queued`. `allow` and `reach` serve a task that has no queue yet.
    """
    need_approver(AllowList(*allow), *NEEDED)
    folder, total = tasks._folder(name), max_total_cost
    folder.spec = with_limits(folder.spec, max_cost, deadline)
    found = queue_of(folder)
    Ownership(found and found[0].path.name).check([folder])
    orders = found[1] if found else Orders(tasks=(folder.spec,))
    cap = total or orders.max_total_cost
    if cap and (spent := sum(counted_cost(f.load()) for f in orders.folders())) >= cap:
        message = (
            f"The tasks of its queue have cost {spent:g}, and their cap is {cap:g}. Name a "
            "higher one with --max-total-cost."
        )
        raise UsageError("cannot_revise", message, certainty="not-applied")
    client = tasks._client(folder.spec.repo)
    is_doubted = folder.spec.name in as_queued(folder.spec.repo).doubted
    await reopen(folder, client, comment, afresh=afresh, is_doubted=is_doubted)
    queue = take_up(folder, max_cost=max_cost, deadline=deadline, max_total_cost=total)
    if queue is None:
        queue = QueueFolder.of(folder.common_dir, "", folder.spec.name)
        submit(queue, [folder.spec], allow, reach, max_total_cost=total)
    return queue


def revive(queue: QueueFolder) -> Orders:
    """Start a supervisor in place of one that was killed."""
    return _order(queue, lambda orders: orders)


async def stop(repo: Path, tasks: AsyncTaskQueue, names: Collection[str]) -> Report:
    """Stop a repository's agents, or those of these tasks, and report on the tasks concerned.

    `tasks` are the repository's saved tasks. Its clients serve those that only Python has run.
    """
    queues = queues_of(repository(repo).common_dir)
    every = {f.path: f for f in (*(f for *_, ours in queues for f in ours), *tasks._folders)}
    asked = {folded(name): name for name in names}
    if strangers := sorted(asked.keys() - {folded(f.spec.name) for f in every.values()}):
        raise UsageError("invalid_argument", f"No task is named '{excerpt(asked[strangers[0]])}'.")
    chosen = {p: f for p, f in every.items() if not names or folded(f.spec.name) in asked}
    before = {path: folder.load() for path, folder in chosen.items()}
    concerned = {p for p, s in before.items() if names or s.may_be_at_work or s.damage}
    resting = {path for path, state in before.items() if state.is_resting}
    concerned |= {path for path, folder in chosen.items() if needs_halting(folder)}
    stopping = []
    for queue, orders, ours in queues:
        folders = [folder for folder in ours if folder.path in chosen]
        if not _has_ended(queue):
            wanted = [folder for folder in folders if folder.spec.name in orders.wanted]
            concerned |= {folder.path for folder in wanted if folder.load().has_work}
        looked_for = [folder for folder in folders if folder.path in resting]
        resting -= {folder.path for folder in looked_for}
        stopping += [stop_in(queue, folders, looked_for)] if folders else []
    failures = {f.path: e for some in await asyncio.gather(*stopping) for f, e in some.items()}
    queued = {folder.path for *_, ours in queues for folder in ours}
    unqueued = [folder for path, folder in chosen.items() if path not in queued]
    if any(needs_halting(f) and not f.load().has_lost_its_host for f in unqueued):
        need_approver(tasks._approver, "session.close")
    others = await halt_unfollowed(unqueued, tasks._client, [chosen[path] for path in resting])
    failures |= {folder.path: error for folder, error in others.items()}
    errors = {}
    for path, folder in chosen.items():
        if (error := _why_unstopped(folder, failures.get(path))) is not None:
            errors[folder] = error
        if error is not None or folder.load().bookmark.saved_at != before[path].bookmark.saved_at:
            concerned.add(path)
    return tasks._report([f for path, f in chosen.items() if path in concerned], errors, None)


def _why_unstopped(folder: TaskFolder, failure: GjcError | None) -> GjcError | None:
    state = folder.load()
    if state.may_be_at_work and folder.is_followed():
        return GjcError(
            IN_USE, "The process that follows it has not stopped it. Interrupt that one."
        )
    if failure is not None and failure.code == NOT_FOLLOWED:
        return failure
    if state.is_unstopped or (state.may_be_at_work and not state.has_lost_its_host):
        message = "Its session was not seen to close, so it may be at work with no cap."
        return GjcError(NOT_FOLLOWED, f"{message} {failure.message}" if failure else message)
    return None


async def stop_in(
    queue: QueueFolder, folders: Collection[TaskFolder], resting: Collection[TaskFolder] = ()
) -> dict[TaskFolder, GjcError]:
    """Stop some of a queue's tasks, be its supervisor alive or not. The others go on."""
    names, deadline = {folder.spec.name for folder in folders}, Deadline(_STOPPING_SECONDS)
    with queue.turn():
        orders = queue.orders.load() or Orders()
        wanted = {name: serial for name, serial in orders.wanted.items() if name not in names}
        try:
            if wanted != orders.wanted:
                orders = attrs.evolve(orders, wanted=wanted, serial=orders.serial + 1)
                queue.orders.save(orders)
            if wanted and not (_has_ended(queue) or queue.is_supervised()):
                _launch(queue)
        except GjcError:  # On a full disk it cannot be told which, so it stops them all.
            if queue.is_supervised() and (pid := queue.stands().pid):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGTERM)
    while queue.is_supervised() and queue.stands().serial < orders.serial and not deadline.expired:
        await deadline.pause(POLL_SECONDS)
    async with orders.connect() as tasks:
        return await halt_unfollowed(folders, tasks._client, resting)


def _has_ended(queue: QueueFolder) -> bool:
    return queue.stands().has_ended


def _in_time(orders: Orders) -> Orders:
    """Once its time is up, a queue wants nothing, and what is asked of it later has no end."""
    if orders.until is None or now() < orders.until:
        return orders
    return attrs.evolve(orders, until=None, wanted={})


def _for_tools(folder: TaskFolder) -> QueueFolder:
    return QueueFolder.of(folder.common_dir, _TOOLS)


def _going_on(queue: QueueFolder, orders: Orders, folder: TaskFolder) -> Orders:
    """Ask for one task more. Of a queue that had ended, only tools' unstarted tasks are owed."""
    if _has_ended(queue):
        owed = orders.folders() if queue.path == _for_tools(folder).path else []
        names = {f.spec.name for f in owed if f.path.exists() and f.load().is_blank}
        orders = attrs.evolve(orders, wanted={}).asking_for(names & orders.wanted.keys())
    return _in_time(orders).asking_for([folder.spec.name])


def _order(queue: QueueFolder, change: Callable[[Orders], Orders]) -> Orders:
    with queue.turn():
        old = queue.orders.load() or Orders()
        new = attrs.evolve(change(old), serial=old.serial + 1, given_at=now())
        new = queue.without_forgotten(new)
        wanted = [folder for folder in new.folders() if folder.spec.name in new.wanted]
        Ownership(queue.path.name).check(wanted)
        fix_bases(wanted)
        queue.orders.save(new)
        if not queue.is_supervised():
            _launch(queue)
    return new


def _launch(queue: QueueFolder) -> None:
    """The supervisor inherits its lock, so the queue counts as supervised from this moment."""
    level = "DEBUG" if logging.getLogger("gjc_sdk").isEnabledFor(logging.DEBUG) else "INFO"
    with storing(queue.path), queue.lock.open("ab") as lock, queue.log.open("ab") as log:
        fcntl.flock(lock, fcntl.LOCK_EX)
        queue.make_way()
        subprocess.run(
            [sys.executable, "-P", "-c", _LAUNCH, queue.path, str(lock.fileno()), level],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=os.sep,
            pass_fds=[lock.fileno()],
            start_new_session=True,
            check=False,
        )
