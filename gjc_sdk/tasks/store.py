"""What is saved of a task, so that any later process can go on with it or report on it.

A task is identified by its repository and its name, as its branch is. Its folder therefore lies in
the repository's Git directory, and moving or renaming the tasks file changes nothing. The folder
holds `task.json`, which is ours, the runner's file, and those of tries that were set aside.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

import attrs

from gjc_sdk._base.files import is_locked, writing_to
from gjc_sdk._base.records import Document
from gjc_sdk.core import STOPPED_BY_US, Reason, Status, is_running, repository
from gjc_sdk.core.driving import is_passing, is_shared
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.runner.budget import at_least
from gjc_sdk.runner.logbook import Bookmark, Logbook, Saved, file_of
from gjc_sdk.runner.phases import AT_WORK, Phase
from gjc_sdk.runner.results import RunResult
from gjc_sdk.runner.sequels import Sequel, going_on
from gjc_sdk.storage.saved import SavedFile, locked
from gjc_sdk.storage.task_folders import folder_of, lock_of, name_of, need_repository, tasks_in
from gjc_sdk.tasks.plans import drop_plan, kept_plan
from gjc_sdk.tasks.spec import DEFAULT_DEADLINE, TaskSpec, branch_name
from gjc_sdk.tasks.upgrades import as_one_run, task_from_version_1

LAST_LOOK_SECONDS = 10.0

_LIMITS = {"max_cost": Status.OVER_BUDGET, "deadline": Status.TIMED_OUT}


@attrs.frozen(kw_only=True)
class SavedTask(Document):
    """A task as it was started.

    Attributes:
        new_branch: Whether the repository had no branch of the task's name before.
        is_supervised: Whether a command's queue ran it last, and not a caller's own process.
        attempt: The number in the name of its run's file.
        earlier: From version 1, the result of the files before that one.
        reopened: From version 1, whether its session may have been resumed for that file.
    """

    schema: ClassVar[str] = "gjc-sdk.task"
    version: ClassVar[int] = 2
    _upgrades: ClassVar = {1: task_from_version_1}

    spec: TaskSpec
    created_at: datetime
    new_branch: bool
    is_supervised: bool = False
    attempt: int = 1
    earlier: RunResult | None = None
    reopened: bool = False


@attrs.frozen
class TaskState:
    """A task as it is asked for now, with what is saved of it.

    Attributes:
        result: Its result, as far as it has come.
        bookmark: Where the runner stands in it.
        damage: Why what is saved cannot be read. Such a task is never started.
        tries: The results of those that were set aside for a new start.
        stamp: Changes whenever one of its files does.
    """

    wanted: TaskSpec
    saved: SavedTask | None = None
    result: RunResult | None = None
    bookmark: Bookmark = attrs.Factory(Bookmark)
    damage: GjcError | None = None
    tries: tuple[RunResult, ...] = ()
    stamp: object = None

    @property
    def status(self) -> Status:
        if self.damage is not None:
            return Status.UNKNOWN
        return Status.NOT_STARTED if self.result is None else self.result.status

    @property
    def is_blank(self) -> bool:
        """Whether nothing was sent and no session is held, so that the task may still change."""
        return self.damage is None and self.bookmark.is_blank

    @property
    def is_open(self) -> bool:
        """Whether a prompt may have been sent, and there is more to do or to clear up."""
        return not self.bookmark.is_unsent and self.bookmark.phase is not Phase.DONE

    @property
    def may_be_at_work(self) -> bool:
        """Whether its agent may be working, or could be set going by an answer."""
        return self.bookmark.phase in AT_WORK and self.status is not Status.PAUSED

    @property
    def is_resting(self) -> bool:
        """Whether it is to go on later, in a session in which nothing of ours is at work."""
        return self.bookmark.phase in (Phase.ASKING, Phase.PAUSED)

    @property
    def is_being_checked(self) -> bool:
        return self.bookmark.phase is Phase.CHECKING and self.status is Status.RUNNING

    @property
    def is_unstopped(self) -> bool:
        """Whether it has ended at a limit, and its agent was not seen to stop."""
        result = self.result
        if result is None or self.bookmark.phase is not Phase.ENDING:
            return False
        return result.status in STOPPED_BY_US and not (result.stopped.get() or result.closed)

    @property
    def has_lost_its_host(self) -> bool:
        """Whether the process of its session, which we had seen, is gone."""
        pid, started = self.bookmark.host_pid, self.bookmark.host_started
        return started is not None and not is_running(pid, started)

    @property
    def has_work(self) -> bool:
        """Whether a run takes the task up."""
        is_over = self.bookmark.phase is Phase.DONE and self.sequel is None
        return self.damage is None and not is_over

    @property
    def is_name_taken(self) -> bool:
        """Whether what is saved under this name is of another prompt."""
        return (
            not self.is_blank
            and self.saved is not None
            and self.saved.spec.prompt != self.wanted.prompt
        )

    @property
    def has_met_provider_failure(self) -> bool:
        """Whether the task ended in a failure that had nothing to do with its own prompt."""
        outcome = None if self.result is None else self.result.outcome
        failure = None if outcome is None else outcome.failure.get()
        if self.status is not Status.FAILED or failure is None:
            return False
        return is_shared(failure) or is_passing(failure)

    @property
    def sequel(self) -> Sequel | None:
        """The next turn of a task that has ended, if what ended it may since have passed."""
        result = self.result
        if result is None or self.bookmark.phase is not Phase.DONE or self.is_name_taken:
            return None
        if result.outcome is None or not Path(str(result.cwd)).is_dir():
            return None
        if result.status is Status.EXHAUSTED:
            return going_on("quota", "The model's quota had run out.")
        if self.has_met_provider_failure:
            return going_on("provider_failed", "The model's provider had failed.")
        # Its own limit has been raised, or it was the whole run's that stopped it.
        limits = self.with_new_limits()
        if result.reason == Reason.UNPRICED and limits.max_cost is not None:
            return None
        spent = at_least(result.cost)
        if result.status is Status.OVER_BUDGET and spent < (limits.max_cost or math.inf):
            return going_on("max_cost", "A limit on cost had stopped it.")
        time_left = (limits.deadline or DEFAULT_DEADLINE) - result.seconds
        if result.status is Status.TIMED_OUT and time_left > LAST_LOOK_SECONDS:
            return going_on("timeout", "A limit on time had stopped it.")
        return None

    @property
    def spec(self) -> TaskSpec:
        """The task as it runs. Once it has begun only its limits can change, until it ends."""
        if self.saved is None or self.is_blank:
            return self.wanted
        return self.with_new_limits() if self.has_work else self.saved.spec

    def with_new_limits(self) -> TaskSpec:
        spec = self.wanted if self.saved is None else self.saved.spec
        named = {key: getattr(self.wanted, key) for key in (*_LIMITS, "subagents")}
        new = {key: v for key, v in named.items() if v not in (None, getattr(spec, key))}
        if self.result is not None and self.result.reason == Reason.UNPRICED:
            new["max_cost"] = self.wanted.max_cost  # Only taking the cap away lets it go on.
        return attrs.evolve(spec, **new) if new else spec

    @property
    def shared_checkout(self) -> Path | None:
        """The checkout that the task works in, unless it has a worktree of its own."""
        spec = self.spec
        return None if branch_name(spec) is not None else repository(str(spec.repo)).root

    @property
    def changed(self) -> tuple[str, ...]:
        """The keys whose values were changed too late to take effect."""
        used = attrs.asdict(self.spec)
        # A new limit matters only to a task that the old one stopped.
        unmet = (key for key, status in _LIMITS.items() if status != self.status)
        asked = attrs.asdict(self.wanted) | dict.fromkeys(("repo", "subagents", *unmet))
        return tuple(key for key, value in asked.items() if value not in (None, used[key]))


class TaskFolder:
    """The files of one task, whose `repo` has been resolved."""

    def __init__(self, spec: TaskSpec, common_dir: Path) -> None:
        self.spec = spec
        self.common_dir = common_dir
        self.path = folder_of(common_dir, spec.name)
        self._lock = lock_of(self.path)
        self.locks = self._lock.parent
        self._is_kept = False
        self.was_deleted = False

    def run_file(self, saved: SavedTask) -> Path:
        return self.path / f"run-{saved.attempt}.json"

    def load(self, known: TaskState | None = None) -> TaskState:
        """Read what is saved, unless it is still as `known` has it."""
        stamp = self.spec, self._stamp()
        if known is not None and known.stamp == stamp:
            return known
        try:
            need_repository(self.common_dir)
            saved = _read_task(self.path)
            run = None if saved is None else file_of(RunResult, self.run_file(saved)).load()
            olds = (
                file_of(RunResult, path).load() for path in sorted(self.path.glob("try-*.json"))
            )
            tries = tuple(old.result for old in olds if old is not None)
        except UsageError as error:
            return TaskState(self.spec, damage=error)
        if saved is not None and saved.earlier is not None:
            run = as_one_run(saved.earlier, run, reopened=saved.reopened)
        if run is None:
            return TaskState(self.spec, saved, tries=tries, stamp=stamp)
        return TaskState(self.spec, saved, run.result, run.bookmark, tries=tries, stamp=stamp)

    def _stamp(self) -> object:
        try:
            with os.scandir(self.path) as files:
                return sorted((f.name, f.inode(), f.stat().st_mtime_ns) for f in files)
        except OSError:
            return object()

    def logbook(self, state: TaskState) -> Logbook[RunResult] | None:
        """Open the task's run for a change. The caller holds the task's lock."""
        if state.saved is None or state.result is None:
            return None
        file = file_of(RunResult, self.run_file(state.saved))
        run = Saved(state.result, state.bookmark)
        if state.saved.earlier is not None:
            file.save(run)  # The runner knows only this one file.
        return Logbook(run, file)

    def save(self, saved: SavedTask) -> None:
        need_repository(self.common_dir)
        with writing_to(self.path):
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        _task_file(self.path).save(saved)

    def is_lost(self) -> bool:
        """Say whether the record has gone while it is being `kept`."""
        return self._is_kept and not _task_file(self.path).path.exists()

    def restore(self, state: TaskState) -> None:
        """Save again what was deleted of a task. One that is forgotten leaves its lock behind."""
        if state.saved is None or self._lock.exists():
            return
        if not _task_file(self.path).path.exists():
            self.save(state.saved)
        runs = {
            self.path / f"try-{number:03}.json": Saved(result, Bookmark(phase=Phase.DONE))
            for number, result in enumerate(state.tries, 1)
        }
        if state.result is not None:
            runs[self.run_file(state.saved)] = Saved(state.result, state.bookmark)
        for path, run in runs.items():
            if not path.exists():
                file_of(RunResult, path).save(run)

    @contextmanager
    def kept(self, saved: SavedTask) -> Iterator[None]:
        """Have the task saved so for a block, and also after it, whoever deletes that meanwhile."""
        if _task_file(self.path).load() != saved:
            self.save(saved)
        self._is_kept = True
        try:
            yield
        finally:
            self.was_deleted, self._is_kept = self.is_lost(), False
            if self.was_deleted:
                with suppress(GjcError):
                    self.save(saved)

    def set_try_aside(self, state: TaskState, branch: str | None, cwd: str | None) -> None:
        """Make the task one that has not started, and note where its old work now is."""
        log = self.logbook(state)
        assert log is not None
        assert state.saved is not None
        self.save(attrs.evolve(state.saved, earlier=None, reopened=False, new_branch=False))
        log.save(branch=branch, cwd=cwd)
        with writing_to(self.path):
            self.run_file(state.saved).rename(self.path / f"try-{len(state.tries) + 1:03}.json")

    def forget(self) -> None:
        """Delete what is saved, whole or not at all."""
        with writing_to(self.path), TemporaryDirectory(dir=self.path.parent, prefix=".") as bin:
            self.path.rename(Path(bin, "forgotten"))
        drop_plan(self.path)

    def locked(self) -> AbstractContextManager[None]:
        """Keep other processes away."""
        need_repository(self.common_dir)
        return locked(self._lock, "this task")

    def is_followed(self) -> bool:
        """Say whether a process is working on the task now."""
        return is_locked(self._lock)


def saved_specs(repo: Path) -> list[TaskSpec]:
    """Return every task that was started in a repository, oldest first, and then the damaged."""
    found: list[SavedTask] = []
    damaged = []
    for folder in sorted(tasks_in(repository(repo).common_dir).glob("[!.]*/")):
        try:
            found += filter(None, [_read_task(folder)])
        except UsageError:
            with suppress(UsageError):  # Its folder's name is all that is known of it.
                damaged.append(TaskSpec(name_of(folder), "(not readable)"))
    specs = [saved.spec for saved in sorted(found, key=lambda saved: saved.created_at)]
    return [attrs.evolve(spec, repo=repo) for spec in (*specs, *damaged)]


def _read_task(folder: Path) -> SavedTask | None:
    saved = _task_file(folder).load()
    if saved is None and any(folder.glob("run-*.json")) and not _task_file(folder).path.exists():
        raise UsageError("unreadable_file", f"The task has run, but {folder}/task.json is gone.")
    if saved is None or (plan := kept_plan(folder)) is None:
        return saved
    return attrs.evolve(saved, spec=attrs.evolve(saved.spec, **attrs.asdict(plan, recurse=False)))


def _task_file(folder: Path) -> SavedFile[SavedTask]:
    return SavedFile(folder / "task.json", SavedTask.from_dict)
