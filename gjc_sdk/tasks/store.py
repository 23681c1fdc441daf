"""What is saved of a task, so that any later process can go on with it or report on it.

A task is identified by its repository and its name, as its branch is. Its folder therefore lies in
the repository's Git directory, and moving or renaming the tasks file changes nothing. The folder
holds `task.json`, which is ours, and the `save_to` file of `Client.run`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar, TypeVar

import attrs

from gjc_sdk._base.files import exclusively, read_text, write_atomically, writing_to
from gjc_sdk._base.records import Document
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.discover.repository import repository
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.operate.run_result import RunResult, RunStatus, RunStatusName
from gjc_sdk.tasks.spec import TaskSpec
from gjc_sdk.transport.program import MAX_REPLY_BYTES

D = TypeVar("D", bound=Document)

IN_PROGRESS = "run_in_progress"

_LIMITS = {"max_cost": RunStatus.OVER_BUDGET, "deadline": RunStatus.TIMED_OUT}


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
        damage: Why what is saved cannot be read. Such a task is never started.
    """

    wanted: TaskSpec
    saved: SavedTask | None = None
    last: RunResult | None = None
    damage: GjcError | None = None

    @property
    def result(self) -> RunResult | None:
        """The result of all attempts together."""
        earlier, last = self.saved.earlier if self.saved else None, self.last
        if earlier is None or last is None or last.status == RunStatus.NOT_STARTED:
            return last if earlier is None else earlier
        return _joined(earlier, last)

    @property
    def status(self) -> RunStatusName:
        if self.damage is not None:
            return RunStatus.UNKNOWN
        return RunStatus.NOT_STARTED if (result := self.result) is None else result.status

    @property
    def is_blank(self) -> bool:
        """Whether nothing was sent and no session is held, so that the task may still change."""
        result = self.result
        holds_session = result is not None and (result.create_ref or result.made_session)
        return self.status == RunStatus.NOT_STARTED and not holds_session

    @property
    def is_open(self) -> bool:
        """Whether a prompt may have been sent, and there is more to follow or to clear up."""
        if self.saved is None or self.last is None or self.last.status == RunStatus.NOT_STARTED:
            return False
        return not self.last.finished or self.saved.reopened

    @property
    def can_go_on(self) -> bool:
        """Whether a spent quota ended the task, and its worktree is still there."""
        result = self.result
        is_there = result is not None and Path(str(result.cwd)).is_dir()
        return self.status == RunStatus.EXHAUSTED and not self.is_open and is_there

    @property
    def spec(self) -> TaskSpec:
        """The task as it runs. Once it has begun only its limits can change, until it ends."""
        if self.saved is None or self.is_blank:
            return self.wanted
        is_over = self.status != RunStatus.NOT_STARTED and not (self.is_open or self.can_go_on)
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
            saved = _read(self.path / "task.json", SavedTask)
            last = _read(self.run_file(saved.attempt), RunResult) if saved else None
        except UsageError as error:
            return TaskState(self.spec, damage=error)
        return TaskState(self.spec, saved, last)

    def save(self, saved: SavedTask) -> None:
        with writing_to(self.path):
            self.path.mkdir(mode=0o700, exist_ok=True)
            write_atomically(self.path / "task.json", saved.to_json().encode(), mode=0o600)

    def forget(self) -> None:
        """Delete what is saved, whole or not at all."""
        with writing_to(self.path), TemporaryDirectory(dir=self.path.parent, prefix=".") as bin:
            self.path.rename(Path(bin, "forgotten"))

    @contextmanager
    def locked(self, purpose: str = "task") -> Iterator[None]:
        """Keep other processes away. The lock outlasts `forget`, so it lies beside the folder."""
        taken = UsageError(IN_PROGRESS, f"Another process is running this {purpose}.")
        with ExitStack() as stack:
            with writing_to(self.path):
                (locks := self.path.parent / ".locks").mkdir(parents=True, exist_ok=True)
                stack.enter_context(exclusively(locks / f"{self.path.name}.{purpose}", taken))
            yield

    def is_followed(self) -> bool:
        """Say whether a process is working on the task now."""
        try:
            with self.locked():
                return False
        except UsageError as error:
            return error.code == IN_PROGRESS


def saved_specs(repo: Path) -> list[TaskSpec]:
    """Return every task that was started in a repository, oldest first."""
    files = _tasks_in(repository(repo).common_dir).glob("*/task.json")
    found = sorted(filter(None, (_read(f, SavedTask) for f in files)), key=lambda s: s.created_at)
    return [attrs.evolve(saved.spec, repo=repo) for saved in found]


def _tasks_in(common_dir: Path) -> Path:
    return common_dir / "gjc-sdk" / "tasks"


def _read(path: Path, kind: type[D]) -> D | None:
    if not path.exists():
        return None
    text = read_text(path, limit=MAX_REPLY_BYTES)
    try:
        return kind.from_json(text)
    except UsageError as error:
        raise UsageError(error.code, f"Cannot use {path}. {error.message}") from None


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
