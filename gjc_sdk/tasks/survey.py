"""How each task's work stands in Git now, which what is saved cannot tell."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import attrs

from gjc_sdk._base.time import Deadline, now
from gjc_sdk.core import Field, Reason, repository
from gjc_sdk.errors import GjcError
from gjc_sdk.git.changes import NO_COMMIT, SOURCE, Commit, commits_between, git, run_git
from gjc_sdk.git.commits import commit_of, contains
from gjc_sdk.git.work import Mergeability, Work, conflicts_between, read_work
from gjc_sdk.tasks.report import Report, TaskReport

_GIT_SECONDS = 120.0


async def surveyed(report: Report) -> Report:
    """Give each task of a report its `work` and its `mergeability`."""
    tasks = {task.name: await with_work(task) for task in report.tasks}
    done = [await _with_mergeability(task, _before(task, tasks)) for task in tasks.values()]
    return attrs.evolve(report, tasks=tuple(done))


async def with_work(task: TaskReport) -> TaskReport:
    changes = task.changes.value if task.changes.has_value else None
    if task.started_at is None or not (base := task.base or (changes and changes.base)):
        return task
    try:
        root, deadline = repository(task.repo).root, Deadline(_GIT_SECONDS)
        tip = (
            commit_of(root, f"refs/heads/{task.branch}") if task.worktree and task.branch else None
        )
        if (head := tip or (changes.head if changes else None)) is None:
            return task
        work = await read_work(root, base, head, deadline)
        if changes and not task.worktree:  # Others commit in a shared checkout too.
            work = attrs.evolve(work, commits=changes.commits)
        elif changes and changes.head and base != NO_COMMIT:
            merged_in = await _caught_up(root, base, changes.head, changes.commits, deadline)
            if merged_in and await contains(root, deadline, head, merged_in):
                work = await read_work(root, merged_in, head, deadline)
    except GjcError as error:
        return attrs.evolve(task, work=Field.unavailable(SOURCE, now(), error.code))
    if task.verified.has_value:
        # It is judged by the very commit that is shown. A branch that was deleted has not moved.
        last = task.checks[-1]
        verified = Field.confirmed(last.passed, task.verified.source, last.ended_at)
        is_there = last.commit == head
        task = attrs.evolve(
            task, verified=verified if is_there else verified.as_stale(Reason.BRANCH_MOVED)
        )
    if task.changes.reason == Reason.SHARED_CHECKOUT:
        return attrs.evolve(task, work=Field.inferred(work, SOURCE, now(), Reason.SHARED_CHECKOUT))
    return attrs.evolve(task, work=Field.confirmed(work, SOURCE, now()))


async def current_branch(root: Path, deadline: Deadline) -> str | None:
    found = await run_git(root, deadline, "symbolic-ref", "--quiet", "HEAD")
    return found.stdout.decode(errors="replace").strip().removeprefix("refs/heads/") or None


async def foreign_commits(
    task: TaskReport, onto: str, owners: Iterable[TaskReport], deadline: Deadline
) -> tuple[Commit, ...]:
    """Return what a merge would bring that belongs neither to the task nor to these others."""
    root = repository(task.repo).root
    foreign = await commits_between(root, deadline, onto, task.work.value.head)
    for owner in (task, *owners):
        if foreign and owner.work.has_value and owner.changes.has_value:
            own = await _own_commits(root, onto, owner, deadline)
            foreign = tuple(commit for commit in foreign if commit.id not in own)
    return foreign


async def _own_commits(root: Path, onto: str, task: TaskReport, deadline: Deadline) -> set[str]:
    """Those that its agent made, any added to its branch since, and what joined its `after`."""
    changes, head = task.changes.value, task.work.value.head
    since = await git(root, deadline, "rev-list", "--first-parent", head, f"^{changes.head}", "--")
    own = {commit.id for commit in changes.commits} | {*since.split()}
    if task.after:
        joins = await git(root, deadline, "rev-list", "--merges", str(task.base), f"^{onto}", "--")
        own |= {*joins.split()}
    return own


async def _caught_up(
    root: Path, base: str, head: str, own: Iterable[Commit], deadline: Deadline
) -> str | None:
    """Find the newest commit of the current branch that the agent merged in, on top of its base."""
    later = await git(root, deadline, "rev-list", "--ancestry-path", f"{base}..{head}", "--")
    ours = {commit.id for commit in own}
    for commit in (commit for commit in later.split() if commit not in ours):
        if await contains(root, deadline, "HEAD", commit):
            return commit
    return None


def _before(task: TaskReport, tasks: dict[str, TaskReport]) -> list[TaskReport]:
    names, found = list(task.after), {}
    while names:
        if (name := names.pop()) in tasks and name not in found:
            found[name] = tasks[name]
            names += tasks[name].after
    return list(found.values())


async def _with_mergeability(task: TaskReport, before: list[TaskReport]) -> TaskReport:
    if not task.work.has_value:
        return task
    try:
        found = Field.confirmed(await _mergeability(task, task.work.value, before), SOURCE, now())
    except GjcError as error:
        found = Field.unavailable(SOURCE, now(), error.code)
    return attrs.evolve(task, mergeability=found)


async def _mergeability(task: TaskReport, work: Work, before: list[TaskReport]) -> Mergeability:
    root, deadline = repository(task.repo).root, Deadline(_GIT_SECONDS)
    into = await current_branch(root, deadline)
    if not work.commits:
        return Mergeability(into=into, state="empty")
    if (onto := commit_of(root, "HEAD")) is None:
        raise GjcError("git_failed", "The current branch has no commit.")
    if await contains(root, deadline, onto, work.head):
        return Mergeability(into=into, state="merged")
    conflicts = await conflicts_between(root, onto, work.head, deadline)
    return Mergeability(
        into=into,
        state="conflict" if conflicts else "clean",
        conflicts=tuple(conflicts),
        foreign=await foreign_commits(task, onto, before, deadline) if task.ended_at else (),
    )
