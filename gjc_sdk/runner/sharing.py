"""Which changes are a task's own, in a checkout that others use too."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs

from gjc_sdk._base.time import Deadline
from gjc_sdk.core import Field, Reason, locate
from gjc_sdk.git.changes import GitChanges, read_changes
from gjc_sdk.runner.logbook import Bookmark, Logbook
from gjc_sdk.runner.results import TaskResult


async def note_others_commits(log: Logbook[Any], deadline: Deadline) -> None:
    """Before a task that had ended goes on, note what has been committed since."""
    result: TaskResult = log.result
    if log.bookmark.is_shared and result.cwd is not None and result.changes.has_value:
        since = await read_changes(Path(result.cwd), deadline, base=result.changes.value.head)
        ids = [commit.id for commit in since.value.commits] if since.has_value else []
        log.mark(others_commits=tuple({*log.bookmark.others_commits, *ids}))
        log.note(changes=Field.unknown("git", result.started_at, Reason.NOT_REQUESTED))


def own_changes(
    found: Field[GitChanges], bookmark: Bookmark, result: TaskResult
) -> Field[GitChanges]:
    """Leave out the commits of others, and files that nobody has touched since the task began."""
    place = locate(result.cwd) if result.cwd else None
    if not bookmark.is_shared or not found.has_value or place is None:
        return found

    def is_touched(name: str) -> bool:
        with suppress(OSError):
            return (place.root / name).lstat().st_ctime >= result.started_at.timestamp()
        return True

    changes = found.value
    own = attrs.evolve(
        changes,
        commits=tuple(c for c in changes.commits if c.id not in bookmark.others_commits),
        staged=tuple(filter(is_touched, changes.staged)),
        unstaged=tuple(filter(is_touched, changes.unstaged)),
        new=tuple(filter(is_touched, changes.new)),
    )
    # A person may have worked there meanwhile, so even these are only likely to be the task's.
    return Field.inferred(own, found.source, found.observed_at, found.reason or Reason.DERIVED)
