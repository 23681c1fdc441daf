"""What is saved of a task, so that any later process can go on with it or report on it.

A task is identified by its repository and its name, as its branch is. Its folder therefore lies in
the repository's Git directory, and moving or renaming the tasks file changes nothing. The folder
holds `task.json`, which is ours, and the `save_to` file of `Client.run`.
"""

from __future__ import annotations

from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

import attrs

from gjc_sdk._base.files import writing_to
from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.records import Document
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.classify.status import Status
from gjc_sdk.discover.repository import repository
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.runner.logbook import Bookmark, file_of
from gjc_sdk.runner.results import RunResult, run_from_version_1
from gjc_sdk.storage.saved import IN_USE, SavedFile, locked
from gjc_sdk.tasks.spec import TaskSpec

_LIMITS = {"max_cost": Status.OVER_BUDGET, "deadline": Status.TIMED_OUT}


def _from_version_1(task: JsonObject) -> JsonObject:
    earlier = task.get("earlier")
    return task | {"earlier": earlier and run_from_version_1(earlier)}


@attrs.frozen(kw_only=True)
class SavedTask(Document):
    """A task as it was started.

    Attributes:
        new_branch: Whether the repository had no branch of the task's name before.
        attempt: Counts up each time that the task goes on after a spent quota.
        earlier: The result of the attempts before this one, taken together.
        reopened: Whether its session may have been resumed, and so is ours to close again.
    """

    schema: ClassVar[str] = "gjc-sdk.task"
    version: ClassVar[int] = 2
    _upgrades: ClassVar = {1: _from_version_1}

    spec: TaskSpec
    created_at: datetime
    new_branch: bool
    attempt: int = 1
    earlier: RunResult | None = None
    reopened: bool = False


@attrs.frozen
class TaskState:
    """A task as it is asked for now, with what is saved of it.

    Attributes:
        last: The result of the newest attempt, as far as it has come.
        bookmark: Where the runner stands in that attempt.
        damage: Why what is saved cannot be read. Such a task is never started.
    """

    wanted: TaskSpec
    saved: SavedTask | None = None
    last: RunResult | None = None
    bookmark: Bookmark = attrs.Factory(Bookmark)
    damage: GjcError | None = None

    @property
    def result(self) -> RunResult | None:
        """The result of all attempts together."""
        earlier, last = self.saved.earlier if self.saved else None, self.last
        if earlier is None or last is None or last.status == Status.NOT_STARTED:
            return last if earlier is None else earlier
        return _joined(earlier, last)

    @property
    def status(self) -> Status:
        if self.damage is not None:
            return Status.UNKNOWN
        return Status.NOT_STARTED if (result := self.result) is None else result.status

    @property
    def is_blank(self) -> bool:
        """Whether nothing was sent and no session is held, so that the task may still change."""
        return self.status == Status.NOT_STARTED and self.bookmark.is_blank

    @property
    def is_open(self) -> bool:
        """Whether a prompt may have been sent, and there is more to follow or to clear up."""
        if self.saved is None or self.last is None or self.last.status == Status.NOT_STARTED:
            return False
        return not self.last.finished or self.saved.reopened

    @property
    def can_go_on(self) -> bool:
        """Whether a spent quota ended the task, and its worktree is still there."""
        result = self.result
        is_there = result is not None and Path(str(result.cwd)).is_dir()
        return self.status == Status.EXHAUSTED and not self.is_open and is_there

    @property
    def spec(self) -> TaskSpec:
        """The task as it runs. Once it has begun only its limits can change, until it ends."""
        if self.saved is None or self.is_blank:
            return self.wanted
        is_over = self.status != Status.NOT_STARTED and not (self.is_open or self.can_go_on)
        limits = {key: getattr(self.wanted, key) for key in _LIMITS if not is_over}
        new = {
            key: v for key, v in limits.items() if v not in (None, getattr(self.saved.spec, key))
        }
        return attrs.evolve(self.saved.spec, **new) if new else self.saved.spec

    @property
    def changed(self) -> tuple[str, ...]:
        """The keys whose values were changed too late to take effect."""
        used = attrs.asdict(self.spec)
        # A new limit matters only to a task that the old one stopped.
        unmet = (key for key, status in _LIMITS.items() if status != self.status)
        asked = attrs.asdict(self.wanted) | dict.fromkeys(("repo", *unmet))
        return tuple(key for key, value in asked.items() if value not in (None, used[key]))


class TaskFolder:
    """The files of one task, whose `repo` has been resolved."""

    def __init__(self, spec: TaskSpec, common_dir: Path) -> None:
        self.spec = spec
        self.path = _tasks_in(common_dir) / spec.name.replace("/", "%")

    def run_file(self, attempt: int) -> Path:
        return self.path / f"run-{attempt}.json"

    def load(self) -> TaskState:
        try:
            saved = _task_file(self.path).load()
            run = file_of(RunResult, self.run_file(saved.attempt)).load() if saved else None
        except UsageError as error:
            return TaskState(self.spec, damage=error)
        if run is None:
            return TaskState(self.spec, saved)
        return TaskState(self.spec, saved, run.result, run.bookmark)

    def save(self, saved: SavedTask) -> None:
        with writing_to(self.path):
            self.path.mkdir(mode=0o700, exist_ok=True)
        _task_file(self.path).save(saved)

    def forget(self) -> None:
        """Delete what is saved, whole or not at all."""
        with writing_to(self.path), TemporaryDirectory(dir=self.path.parent, prefix=".") as bin:
            self.path.rename(Path(bin, "forgotten"))

    def locked(self, purpose: str = "task") -> AbstractContextManager[None]:
        """Keep other processes away. The lock outlasts `forget`, so it lies beside the folder."""
        lock = self.path.parent / ".locks" / f"{self.path.name}.{purpose}"
        return locked(lock, f"this {purpose}")

    def is_followed(self) -> bool:
        """Say whether a process is working on the task now."""
        try:
            with self.locked():
                return False
        except UsageError as error:
            return error.code == IN_USE


def saved_specs(repo: Path) -> list[TaskSpec]:
    """Return every task that was started in a repository, oldest first."""
    files = _tasks_in(repository(repo).common_dir).glob("*/task.json")
    found = sorted(
        filter(None, (_task_file(f.parent).load() for f in files)), key=lambda s: s.created_at
    )
    return [attrs.evolve(saved.spec, repo=repo) for saved in found]


def _tasks_in(common_dir: Path) -> Path:
    return common_dir / "gjc-sdk" / "tasks"


def _task_file(folder: Path) -> SavedFile[SavedTask]:
    return SavedFile(folder / "task.json", SavedTask.from_dict)


def _joined(earlier: RunResult, last: RunResult) -> RunResult:
    changes = last.changes
    if changes.has_value:
        before = earlier.changes.get()
        commits = (*(before.commits if before else ()), *changes.value.commits)
        changes = Field.inferred(
            attrs.evolve(changes.value, base=earlier.base, commits=commits),
            changes.source,
            changes.observed_at,
            Reason.PARTIAL if before is None or changes.partial else Reason.DERIVED,
        )
    return attrs.evolve(
        last,
        started_at=earlier.started_at,
        seconds=earlier.seconds + last.seconds,
        cost=total_of([earlier.cost, last.cost]),
        changes=changes,
        base=earlier.base,
    )


def total_of(costs: list[Field[float]]) -> Field[float]:
    """Add up one or more costs. If one is not known whole, the sum is partial."""
    total = round(sum(cost.value for cost in costs if cost.has_value), 10)
    reason = Reason.DERIVED if all(cost.get() is not None for cost in costs) else Reason.PARTIAL
    return Field.inferred(float(total), "session.stats", max(c.observed_at for c in costs), reason)
