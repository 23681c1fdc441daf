"""Bringing tasks into the current branch, one by one.

Each merge is made and checked in a scratch checkout. The user's own changes in one step, a
fast-forward. Git takes that step in a session of its own, so neither a signal nor our death cuts it
short. No hook runs but `post-checkout`, which makes the scratch checkout ready.
"""

from __future__ import annotations

import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal

import attrs

from gjc_sdk._base.clients import call_back
from gjc_sdk._base.records import Result
from gjc_sdk._base.text import printable, scrub
from gjc_sdk._base.time import Deadline, now, uninterrupted
from gjc_sdk.core import Place, Status, locate, repository
from gjc_sdk.errors import GjcError
from gjc_sdk.git.account import git_dir_of, operation_in
from gjc_sdk.git.changes import NO_COMMIT, Commit, commits_between, git, run_git
from gjc_sdk.git.commits import CONFLICT, commit_of, contains, scratch_checkout
from gjc_sdk.git.disposable import is_litter
from gjc_sdk.git.history import History
from gjc_sdk.git.work import merge_in
from gjc_sdk.runner.plan import DEFAULT_CHECK_TIMEOUT
from gjc_sdk.runner.ready import SETUP_FAILED, copy_packages, make_ready, run_checkout_hook
from gjc_sdk.runner.shell import run_command
from gjc_sdk.storage.saved import locked
from gjc_sdk.storage.task_folders import tasks_in
from gjc_sdk.tasks.plans import NOT_QUEUED
from gjc_sdk.tasks.report import TaskReport
from gjc_sdk.tasks.spec import DEFAULT_DEADLINE, TaskSpec
from gjc_sdk.tasks.survey import current_branch, foreign_commits
from gjc_sdk.tasks.wording import revise_command, some

_GIT_SECONDS = 600.0


@attrs.frozen(kw_only=True)
class TaskMerge:
    """What `merge` did with one task.

    Attributes:
        outcome: `ready` is a dry run's word for one that would be tried. One that is `skipped`
            was not asked for, or has nothing to bring. One that is `refused` changed nothing.
        reason: Why it was skipped or refused, as a code, and `message` the outcome in words.
        into: The branch that it is for.
        commit: Where that stood after it was merged.
        commands: The set-ups and checks that were to be run for it, masked.
        output: The end of the output of what failed, masked.
        mend_with: The command that has its agent mend what failed.
    """

    name: str
    outcome: Literal["merged", "ready", "skipped", "refused"]
    reason: str | None = None
    message: str
    into: str | None = None
    commit: str | None = None
    commands: tuple[str, ...] = ()
    output: str | None = None
    mend_with: str | None = None


@attrs.frozen(kw_only=True)
class MergeReport(Result):
    """What `merge` did, in the order in which it did it. It is true unless a task was refused."""

    schema: ClassVar[str] = "gjc-sdk.merge"

    tasks: tuple[TaskMerge, ...]

    @property
    def ok(self) -> bool:
        """Whether no task was refused."""
        return all(task.outcome != "refused" for task in self.tasks)


class _RefusalError(GjcError):
    """Why a task is not merged. `comment` tells its agent what would mend that."""

    def __init__(
        self, code: str, message: str, output: str | None = None, comment: str | None = None
    ) -> None:
        super().__init__(code, message, stderr_tail=output or "")
        self.comment = comment


@attrs.define(kw_only=True)
class Merger:
    """One call of `merge`.

    Attributes:
        tasks: Every task of the queue, with its `work`.
        specs: By name, where the commands to run are taken from.
        doubted: The tasks whose commands only a file that agents can write vouches for.
        names: The tasks that were asked for by name.
    """

    tasks: Mapping[str, TaskReport]
    specs: Mapping[str, TaskSpec]
    doubted: Collection[str]
    names: Collection[str] | None
    dry_run: bool
    on_change: Callable[[TaskMerge], object] | None
    _merged: set[str] = attrs.field(init=False, factory=set)

    async def merge(self) -> MergeReport:
        done = []
        for task in self._in_order():
            done.append(merge := await self._one(task))
            if self.on_change is not None:
                await call_back(self.on_change, merge)
        return MergeReport(tasks=tuple(done))

    def _in_order(self) -> list[TaskReport]:
        """Keep the given order, but put each task behind those that it is `after`."""
        names, seen = list(self.tasks if self.names is None else self.names), set()

        def visit(name: str) -> Iterator[str]:
            if name in self.tasks and name not in seen:
                seen.add(name)
                for before in self.tasks[name].after:
                    yield from visit(before)
                yield name

        return [self.tasks[name] for first in names for name in visit(first) if name in names]

    async def _one(self, task: TaskReport) -> TaskMerge:
        place = repository(task.repo)
        into = await current_branch(place.root, _for_git())
        entry = TaskMerge(name=task.name, outcome="skipped", message="", into=into)
        try:
            if task.work.has_value and task.ended_at and await _holds(place, "HEAD", task):
                if task.work.value.commits:
                    return attrs.evolve(
                        entry, reason="merged_already", message="It is merged already."
                    )
                is_clean = task.changes.has_value and not task.changes.value.uncommitted
                if task.verified.get() or is_clean:
                    return attrs.evolve(entry, reason="no_commits", message="It has no commits.")
            if (why := self._objection(task)) is not None:
                if self.names is None:
                    return attrs.evolve(entry, reason=why.code, message=why.message)
                raise why
            with locked(tasks_in(place.common_dir) / ".locks" / ".merge", "a merge"):
                onto = await _start(place, into)
                await self._refuse_strays(task, onto)
                checked = await self._to_check(place, task, onto)
                entry = attrs.evolve(entry, commands=self._commands(checked))
                if self.dry_run:
                    return attrs.evolve(entry, outcome="ready", message=_readiness(task))
                commit = await self._tried(place, task, str(into), onto, checked)
                await _fast_forward(place, str(into), onto, commit)
        except GjcError as error:
            comment = error.comment if isinstance(error, _RefusalError) else None
            echo = f"echo {shlex.quote(printable(comment))}" if comment else None
            return attrs.evolve(
                entry,
                outcome="refused",
                reason=error.code,
                message=error.message,
                output=error.stderr_tail or None,
                mend_with=echo and f"{echo} | {revise_command(task.name)}",
            )
        self._merged.add(task.name)
        has_check = any(self.specs[other.name].check for other in checked)
        message = "The checks passed on the merged work." if has_check else "No check was run."
        return attrs.evolve(entry, outcome="merged", message=message, commit=commit)

    def _objection(self, task: TaskReport) -> GjcError | None:
        """Say what keeps a task from being merged, whatever the current branch holds."""
        is_named = self.names is not None and task.name in self.names
        if task.status is Status.NOT_STARTED:
            return GjcError("not_verified", "It has not started.")
        if task.ended_at is None:
            return GjcError("not_verified", f"It has not ended ({task.status}).")
        if task.verified.get() is False:
            comment = "Your work has not passed its check. Mend that."
            return _RefusalError("not_verified", "It failed its check.", comment=comment)
        if not (task.work.has_value and task.changes.has_value):
            return GjcError("not_verified", "Git cannot tell what its work is.")
        if not task.work.value.commits:
            return _RefusalError(
                "no_commits", "Its work is not committed.", comment="Commit your work."
            )
        if not (is_named or task.verified.get()):
            why = (
                "Its branch has moved since its check"
                if task.verified.has_value
                else "It is unchecked"
            )
            return GjcError("not_verified", f"{why}, so it is merged only by name.")
        return None

    async def _refuse_strays(self, task: TaskReport, onto: str) -> None:
        root, work = repository(task.repo).root, task.work.value
        owners = [other for other in self._beside(task) if self._objection(other) is None]
        if foreign := await foreign_commits(task, onto, owners, _for_git()):
            raise await self._for_foreign(task, onto, foreign)
        patterns = () if work.since == NO_COMMIT else self.specs[task.name].protect
        history = History(root, work.head, now(), _for_git())
        if patterns and (files := await history.breaches(patterns, work.since, onto)):
            message = f"It changes protected files: {some(files)}."
            raise _RefusalError("not_verified", message, comment=f"{message} Undo that.")

    async def _for_foreign(
        self, task: TaskReport, onto: str, foreign: Sequence[Commit]
    ) -> GjcError:
        """Refuse a task for these commits, and say what would help."""
        commits = some([f"{commit.id[:8]} ({commit.subject})" for commit in foreign], 3)
        message, comment = f"It would bring commits of no verified or named task: {commits}.", None
        by_name = [t for t in self._beside(task) if t.ended_at and t.verified.get() is not False]
        if not await foreign_commits(task, onto, by_name, _for_git()):
            owners = [t.name for t in by_name if {*foreign} & {*t.work.value.commits}]
            message += f" To take them, name {some(owners)} too."
        elif {*foreign} <= {*task.work.value.commits}:
            ids = some([commit.id[:12] for commit in foreign])
            comment = f"Rewrite your branch without these commits, which are not yours: {ids}."
        else:
            afresh = revise_command(task.name, "--afresh")
            message += f" It began from them, so merge them first, or use: {afresh}"
        return _RefusalError("foreign_commits", message, comment=comment)

    def _beside(self, task: TaskReport) -> list[TaskReport]:
        """The other tasks of its repository that have commits."""
        common_dir = repository(task.repo).common_dir
        return [
            other
            for other in self.tasks.values()
            if other is not task and other.work.has_value and other.work.value.commits
            if repository(other.repo).common_dir == common_dir
        ]

    async def _to_check(self, place: Place, task: TaskReport, onto: str) -> list[TaskReport]:
        """Return the task, and those whose work the merge has, unless that is long since there."""
        work, found = task.work.value, [task]
        brought = await _between(place, onto, work.head)
        unseen = await _between(place, task.base or work.since, onto)
        for other in self._beside(task):
            tip, is_near = other.work.value.head, other.name in {*self._merged, *task.after}
            is_there = tip in unseen or (is_near and await _holds(place, onto, other))
            if tip in brought or (is_there and other.name not in self.doubted):
                found.append(other)
        if doubted := [other.name for other in found if other.name in self.doubted]:
            raise GjcError(
                NOT_QUEUED,
                f"Only a file that agents can write says what to run for {some(doubted)}. Merge "
                "at a terminal, which shows it and asks, or from a queue that is given the tasks.",
            )
        return found

    def _commands(self, tasks: Iterable[TaskReport]) -> tuple[str, ...]:
        specs = [self.specs[task.name] for task in tasks]
        commands = [*(spec.setup for spec in specs), *(spec.check for spec in specs)]
        return tuple(dict.fromkeys(scrub(command) for command in commands if command))

    async def _tried(
        self, place: Place, task: TaskReport, into: str, onto: str, checked: list[TaskReport]
    ) -> str:
        """Return the commit that merges a task, once it has passed the checks."""
        head, catch_up = task.work.value.head, f"Merge {into} into your branch"
        if not await contains(place.root, _for_git(), head, onto):
            await _need_identity(place.root)
        async with scratch_checkout(place.root, onto, _for_git()) as scratch:
            options = ("--no-edit", "--quiet", "-m", f"Merge branch '{task.branch or task.name}'")
            if files := await merge_in(scratch, head, _for_git(), *options):
                message = f"It conflicts with {into} in {some(files)}."
                raise _RefusalError(
                    CONFLICT, message, comment=f"{catch_up}, and resolve the conflicts."
                )
            commit = (await git(scratch, _for_git(), "rev-parse", "HEAD")).strip()
            specs = [(self.specs[t.name], scratch / _subfolder(t)) for t in checked]
            if not any(spec.check for spec, _ in specs):
                return commit
            try:
                await _make_ready(scratch, place.root, specs)
            except GjcError as error:
                comment = f"{catch_up}. The set-up then fails: mend that."
                raise _RefusalError(
                    SETUP_FAILED, error.message, error.stderr_tail, comment
                ) from None
            as_set_up = await _dirty_files(scratch)  # As in a worktree, it may rewrite a lock file.
            checks = {(spec.check, folder): spec for spec, folder in reversed(specs) if spec.check}
            for (command, folder), spec in reversed(checks.items()):
                seconds = spec.check_timeout or DEFAULT_CHECK_TIMEOUT
                if not (ran := await run_command(command, folder, Deadline(seconds))).ok:
                    whose = "its check" if spec.name == task.name else f"the check of {spec.name}"
                    message = f"Merged with {into}, {whose} {ran.ending}."
                    comment = f"{catch_up}, and make this pass: {scrub(command)}"
                    raise _RefusalError(Status.CHECK_FAILED.value, message, ran.output, comment)
            if commit_of(scratch, "HEAD") != commit:
                raise GjcError("not_verified", "The set-up or a check made a commit.")
            changed = (name for name in await _dirty_files(scratch) if name not in as_set_up)
            if files := [name for name in changed if not is_litter(scratch, name)]:
                message = f"A check changed committed files, so it proves nothing: {some(files)}."
                comment = f"{catch_up}. {message} Commit what it writes, or take them out of Git."
                raise _RefusalError("not_verified", message, comment=comment)
        return commit


async def _holds(place: Place, commit: str, task: TaskReport) -> bool:
    return await contains(place.root, _for_git(), commit, task.work.value.head)


async def _between(place: Place, old: str, new: str) -> set[str]:
    return {commit.id for commit in await commits_between(place.root, _for_git(), old, new)}


def _readiness(task: TaskReport) -> str:
    if task.verified.get():
        return "It is verified."
    return (
        "Its branch has moved since its check." if task.verified.has_value else "It is unchecked."
    )


def _subfolder(task: TaskReport) -> Path:
    """Where in its checkout the agent worked, and so where its commands run."""
    place = locate(task.cwd) if task.cwd else None
    return Path() if place is None else place.path.relative_to(place.root)


async def _make_ready(scratch: Path, source: Path, specs: list[tuple[TaskSpec, Path]]) -> None:
    seconds = max(spec.deadline or DEFAULT_DEADLINE for spec, _ in specs)
    await run_checkout_hook(scratch, Deadline(seconds))
    if not any(spec.setup for spec, _ in specs):  # Their agents had the user's packages too.
        for checkout in (source, repository(source).main_checkout):
            await copy_packages(checkout, scratch, Deadline(seconds))
    # The task's own comes last, so that it has the last word.
    for folder, copy, setup in dict.fromkeys((f, s.copy, s.setup) for s, f in reversed(specs)):
        await make_ready(folder, source, Deadline(seconds), copy=copy, setup=setup)


async def _start(place: Place, into: str | None) -> str:
    """Return the commit of a checkout that can take a merge, or refuse."""
    if operation := operation_in(git_dir_of(place, place.root) or place.common_dir):
        raise GjcError("checkout_busy", f"Your checkout has {operation}. Finish or abort it.")
    if into is None or (commit := commit_of(place.root, "HEAD")) is None:
        raise GjcError(
            "checkout_busy", "Your checkout is on no branch with a commit. Switch to one."
        )
    if files := await _dirty_files(place.root):
        message = f"Your checkout has uncommitted changes: {some(files)}. Commit or stash them."
        raise GjcError("checkout_dirty", message)
    return commit


async def _dirty_files(root: Path) -> list[str]:
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules")
    return [line[3:] for line in (await git(root, _for_git(), "status", *options)).split("\0")[:-1]]


async def _need_identity(root: Path) -> None:
    for who in ("GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"):
        if (await run_git(root, _for_git(), "var", who)).status != 0:
            message = "Git needs your name for the merge commit. Set user.name and user.email."
            raise GjcError("no_identity", message)


async def _fast_forward(place: Place, into: str, onto: str, commit: str) -> None:
    now_on = await current_branch(place.root, _for_git())
    if (now_on, await _start(place, now_on)) != (into, onto):
        raise GjcError(
            "checkout_moved", f"Your checkout left {onto[:8]} during the checks. Merge again."
        )
    settings = ("-c", f"branch.{into}.mergeOptions=", "-c", "gc.auto=0")
    options = ("--ff-only", "--quiet", "--no-overwrite-ignore", "--no-autostash")
    step = run_git(place.root, _for_git(), *settings, "merge", *options, commit)
    said = printable((await uninterrupted(step, to_the_end=True)).stderr_tail, multiline=True)
    if not await contains(place.root, _for_git(), f"refs/heads/{into}", commit):
        if "overwritten" in said or "would lose" in said:
            raise _RefusalError(
                "would_overwrite", "It would overwrite files of yours. Move them.", said
            )
        raise _RefusalError("git_failed", f"Git would not move {into}.", said)


def _for_git() -> Deadline:
    return Deadline(_GIT_SECONDS)
