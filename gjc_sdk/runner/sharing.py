"""Which changes are a task's own.

Others may have worked in its checkout, unless its branch was made for it. Even there, a merge or
a rebase brings in their commits.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs

from gjc_sdk._base.time import Deadline
from gjc_sdk.core import Field, Reason, locate
from gjc_sdk.errors import GjcError
from gjc_sdk.git.changes import GitChanges, git, read_changes
from gjc_sdk.git.doubts import changed_at
from gjc_sdk.git.reflog import reflog
from gjc_sdk.runner.logbook import Bookmark, Logbook
from gjc_sdk.runner.results import TaskResult


async def note_others_commits(log: Logbook[Any], deadline: Deadline) -> None:
    """Before a task that had ended goes on, note what has been committed since."""
    result: TaskResult = log.result
    if log.bookmark.new_branch is None and result.cwd is not None and result.changes.has_value:
        since = await read_changes(Path(result.cwd), deadline, base=result.changes.value.head)
        ids = [commit.id for commit in since.value.commits] if since.has_value else []
        log.mark(others_commits=tuple({*log.bookmark.others_commits, *ids}))
        log.note(changes=Field.unknown("git", result.started_at, Reason.NOT_REQUESTED))


async def changes_of(log: Logbook[Any], step: Callable[[], Deadline]) -> Field[GitChanges]:
    """Read what a task has changed so far."""
    result: TaskResult = log.result
    if result.cwd is None:
        return result.changes
    found = await read_changes(Path(result.cwd), step(), base=result.base, since=result.started_at)
    if result.changes.has_value and not found.has_value:
        return result.changes  # An earlier call read them before the worktree went.
    return await _own_changes(found, log.bookmark, result, step())


def is_left_over(root: Path, name: str, bookmark: Bookmark) -> bool:
    """Say whether an uncommitted file is the check's, or still as it was before the agent."""
    if name in bookmark.left_by_check:
        return True
    if name not in bookmark.leftovers or bookmark.ready_at is None:
        return False
    return (changed_at(root / name) or 0) <= bookmark.ready_at.timestamp()


async def _own_changes(
    found: Field[GitChanges], bookmark: Bookmark, result: TaskResult, deadline: Deadline
) -> Field[GitChanges]:
    """Leave out the commits of others, and files that nobody has touched since the task began."""
    place = locate(result.cwd) if result.cwd else None
    if not found.has_value or place is None:
        return found
    changes, is_shared = found.value, bookmark.new_branch is None
    try:
        others = {*bookmark.others_commits, *await _brought_in(place.root, changes, deadline)}
    except GjcError as error:  # A merge would take any commit that is listed for the task's own.
        return Field.unavailable(found.source, found.observed_at, error.code)
    if not (others or is_shared or bookmark.leftovers or bookmark.left_by_check):
        return found

    def is_touched(name: str) -> bool:
        if is_left_over(place.root, name, bookmark):
            return False
        with suppress(OSError):
            return (place.root / name).lstat().st_ctime >= result.started_at.timestamp()
        return True

    own = attrs.evolve(
        changes,
        commits=tuple(c for c in changes.commits if c.id not in others),
        staged=tuple(filter(is_touched, changes.staged)),
        unstaged=tuple(filter(is_touched, changes.unstaged)),
        new=tuple(filter(is_touched, changes.new)),
    )
    # Git does not record whether the agent or a person beside it made these.
    is_doubtful = is_shared and not found.partial and bool(own.commits or own.uncommitted)
    reason = Reason.SHARED_CHECKOUT if is_doubtful else found.reason or Reason.DERIVED
    return Field.inferred(own, found.source, found.observed_at, reason)


async def _brought_in(root: Path, changes: GitChanges, deadline: Deadline) -> set[str]:
    """Return the new commits that another branch has too, and that were not made here."""
    if not changes.commits:
        return set()
    elsewhere = (f"--exclude={changes.branch}", "--branches", "--remotes")
    span = (str(changes.head), "--not", *filter(None, [changes.base]), *elsewhere)
    only_here = (await git(root, deadline, "rev-list", *span, "--")).split()
    if not (shared := {commit.id for commit in changes.commits} - set(only_here)):
        return shared
    # Each checkout has a reflog of its own. Without one, nothing can be told apart.
    if not (moves := await reflog(root, deadline)):
        raise GjcError("git_failed", "Without a reflog, Git cannot tell who made these commits.")
    return shared - {move.commit for move in moves if move.is_made}
