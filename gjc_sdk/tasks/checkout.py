"""Whether a task's branch is its own, and whether it may start on it."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gjc_sdk._base.names import folded
from gjc_sdk._base.time import Deadline
from gjc_sdk.core import repository
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.git.branches import Branches, read_branches
from gjc_sdk.tasks.spec import TaskSpec, branch_name
from gjc_sdk.tasks.store import TaskState

_GIT_SECONDS = 60.0


async def branches_for(spec: TaskSpec) -> Branches:
    return await read_branches(repository(str(spec.repo)), Deadline(_GIT_SECONDS))


def check_unshared(specs: Iterable[TaskSpec]) -> None:
    """Refuse tasks that would work on one branch, and so in one worktree."""
    owners: dict[tuple[str | None, str], str] = {}
    for spec in specs:
        if (name := branch_name(spec)) is not None:
            owner = owners.setdefault((spec.repo, folded(name)), spec.name)
            if owner != spec.name:
                raise UsageError(
                    "invalid_argument",
                    f"The tasks '{owner}' and '{spec.name}' would share a branch and a worktree. "
                    "Give each a branch of its own.",
                )


def made_its_branch(state: TaskState) -> bool:
    """Say whether an earlier try made the task's branch, though it sent no prompt."""
    saved, last = state.saved, state.result
    if saved is None or not saved.new_branch or branch_name(saved.spec) != branch_name(state.spec):
        return False
    # A try for which the whole run's time ran out leaves no result.
    return (
        last is None
        or bool(state.bookmark.new_branch)
        or bool(last.cwd and Path(last.cwd).is_dir())
    )


def allowed_branch(state: TaskState) -> str | None:
    """Return the branch that a task may work on even if it exists."""
    return branch_name(state.spec) if made_its_branch(state) else state.spec.branch


async def refusals(states: Iterable[TaskState]) -> dict[str, GjcError]:
    """Say, by name, which of the tasks that have yet to start would be refused their branch."""
    found: dict[str, GjcError] = {}
    known: dict[str | None, Branches] = {}
    for state in states:
        spec = state.spec
        if not state.is_blank or (name := branch_name(spec)) is None:
            continue
        with suppress(GjcError):  # If Git cannot tell now, the task's start says so.
            branches = known[spec.repo] = known.get(spec.repo) or await branches_for(spec)
            try:
                may_exist = allowed_branch(state) is not None
                await branches.check_for_task(name, Deadline(_GIT_SECONDS), may_exist=may_exist)
            except UsageError as error:
                found[spec.name] = error
    return found
