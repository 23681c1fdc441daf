"""Where a task's work begins: at the commit for which it was queued, or on the work of others."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

import attrs

from gjc_sdk._base.files import writing_to
from gjc_sdk._base.records import Document
from gjc_sdk._base.time import Deadline
from gjc_sdk.core import Status, repository
from gjc_sdk.errors import GjcError
from gjc_sdk.git.commits import CONFLICT, commit_of, contains, joined
from gjc_sdk.runner.outset import base_commit
from gjc_sdk.runner.ready import SETUP_FAILED
from gjc_sdk.storage.saved import SavedFile
from gjc_sdk.tasks.spec import TaskSpec, branch_name
from gjc_sdk.tasks.store import TaskFolder

DEPENDENCY_FAILED = "dependency_failed"

_GIT_SECONDS = 600.0


@attrs.frozen(kw_only=True)
class Base(Document):
    """A task's `base` as it was written, and the commit that this was when it was queued."""

    schema: ClassVar[str] = "gjc-sdk.task-base"

    given: str | None
    commit: str


def fix_bases(folders: Iterable[TaskFolder]) -> None:
    """Note the base of each task that is queued for the first time, or refuse them all.

    After a failed set-up it is noted anew, since the mend may be a commit.
    """
    resolve, bases = functools.cache(base_commit), {}
    for folder in (folder for folder in folders if folder.spec.worktree):
        if not (state := folder.load()).is_blank:
            continue
        old, given = _file(folder).load(), folder.spec.base
        has_failed = state.result is not None and state.result.reason == SETUP_FAILED
        if old is None or old.given != given or has_failed:
            bases[folder] = Base(given=given, commit=resolve(str(folder.spec.repo), given))
    for folder, base in bases.items():
        with writing_to(folder.path):
            folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        _file(folder).save(base)


def unfix_base(folder: TaskFolder) -> None:
    with writing_to(folder.path):
        _file(folder).path.unlink(missing_ok=True)


async def start_of(folder: TaskFolder) -> str:
    """Return the commit for a task's new branch, or raise `dependency_failed`."""
    spec, deadline = folder.spec, Deadline(_GIT_SECONDS)
    root, fixed = repository(str(spec.repo)).root, _file(folder).load()
    base = fixed.commit if fixed else base_commit(root, spec.base)
    if not spec.after:
        return base
    works = [_work_of(name, folder, root) for name in spec.after]
    # The caller's commit may lie on another line than their work, so it is not joined unasked.
    if spec.base or await contains(root, deadline, base, *works):
        works.insert(0, base)
    names = ", ".join([*filter(None, [spec.base]), *spec.after])
    try:
        start = await joined(root, works, f"Merge {names} for {spec.name}", deadline)
    except GjcError as error:
        cause = error.message if error.code == CONFLICT else error.stderr_tail or error.message
        message = f"It is to start from {names}, which cannot be merged. {cause}"
        raise GjcError(DEPENDENCY_FAILED, message) from error
    is_given = spec.branch is not None and folder.load().bookmark.new_branch is None
    tip = commit_of(root, f"refs/heads/{spec.branch}") if is_given else None
    if tip is not None and not await contains(root, deadline, tip, *works):
        message = f"Its branch '{spec.branch}' lacks the work of {names}. Merge that into it."
        raise GjcError(DEPENDENCY_FAILED, message)
    return start


def _work_of(name: str, waiting: TaskFolder, root: Path) -> str:
    state = TaskFolder(TaskSpec(name, "(not read)"), waiting.common_dir).load()

    def failed(why: str) -> GjcError:
        return GjcError(DEPENDENCY_FAILED, f"It is after '{name}', {why}.")

    if state.result is None or state.status is not Status.SUCCEEDED:
        raise failed(f"which has not succeeded ({state.status})")
    if not state.result.changes.has_value or (head := state.result.changes.value.head) is None:
        raise failed("whose commits are not known")
    changes = state.result.changes.value
    branch = None if branch_name(state.spec) is None else changes.branch
    tip = (branch and commit_of(root, f"refs/heads/{branch}")) or head
    if changes.uncommitted and tip == head and not state.result.verified.get():
        raise failed(f"which left its work uncommitted in {state.result.cwd}")
    return tip


def _file(folder: TaskFolder) -> SavedFile[Base]:
    return SavedFile(folder.path / "base.json", Base.from_dict)
