"""Clearing up after a finished task: only what it made, and only what exists elsewhere too.

Commits are safe on the task's branch, so they do not keep its worktree. Commits that only a reflog
names are saved under a reference. Anything else in the worktree's account keeps it, and so does
any doubt.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import attrs

from gjc_sdk._base.time import Deadline
from gjc_sdk.client import AsyncClient
from gjc_sdk.core import UNDER_WAY, Place, Status, locate, may_be_live, repository
from gjc_sdk.errors import GjcError
from gjc_sdk.git.account import SAVED, Account, git_dir_of, on_no_branch, take_account
from gjc_sdk.git.changes import git
from gjc_sdk.git.doubts import changed_at
from gjc_sdk.runner.leftovers import Leftovers
from gjc_sdk.runner.phases import Phase
from gjc_sdk.runner.results import RunResult
from gjc_sdk.storage.saved import IN_USE
from gjc_sdk.tasks.attempt import is_live
from gjc_sdk.tasks.checkout import branches_for, made_its_branch
from gjc_sdk.tasks.report import Cleanup
from gjc_sdk.tasks.spec import branch_name
from gjc_sdk.tasks.store import SavedTask, TaskFolder, TaskState, saved_specs

_UNFINISHED = {Status.NOT_STARTED, Status.PAUSED, *UNDER_WAY}
# Reading or deleting a large worktree takes a while, and a removal must not stop halfway.
_GIT_SECONDS = 600.0


@attrs.define(kw_only=True)
class Cleaner:
    """Clears up after one task. A dry run takes the same decisions, and changes nothing.

    Attributes:
        awaited: What `awaited_in` gives for the task's repository.
    """

    folder: TaskFolder
    awaited: Mapping[str, Path]
    client: AsyncClient
    dry_run: bool
    ignored: bool
    forget: bool
    _done: Cleanup = attrs.field(init=False, factory=Cleanup)

    async def clean(self) -> Cleanup:
        if not self.folder.path.exists():
            return self._done
        try:
            with self.folder.locked():
                kept = await self._clean(self.folder.load())
        except GjcError as error:
            return attrs.evolve(self._done, kept=error.message, failed=error.code != IN_USE)
        return attrs.evolve(self._done, kept=kept)

    @property
    def _repo(self) -> Place:
        return repository(self.client.repo)

    async def _clean(self, state: TaskState) -> str | None:
        if state.damage is not None:
            raise state.damage
        # No agent is at work on a paused task, so it can be given up.
        is_given_up = self.forget and state.bookmark.phase in (Phase.PAUSED, Phase.ASKING)
        if state.status in _UNFINISHED and not (state.is_blank or is_given_up):
            return "The task has not finished."
        if _goes_on_in(state) and not self.forget:
            return "The next run has the task go on in its worktree. --forget gives it up."
        result, saved = state.result, state.saved
        if result is not None and saved is not None:
            may_be_open = state.bookmark.made_session and not result.closed
            if may_be_open and await is_live(self.client, result.session_id):
                if not self.dry_run:
                    await self.client.close_session(result.session_id)
                self._done = attrs.evolve(self._done, session=True)
        reasons = [await self._remove_earlier(old) for old in state.tries]
        if saved is not None and (cwd := await self._worktree_of(state, saved)):
            ended = (result.ended_at if result is not None else None) or _written_at(
                self.folder.path
            )
            session_id = None if result is None else result.session_id
            reasons.insert(0, await self._remove(saved, cwd, session_id, ended))
        if kept := " ".join(filter(None, reasons)):
            return kept
        if self.forget:
            if not self.dry_run:
                self.folder.forget()
            self._done = attrs.evolve(self._done, record=True)
        return None

    async def _worktree_of(self, state: TaskState, saved: SavedTask) -> Path | None:
        if (name := branch_name(saved.spec)) is None:
            return None
        if not state.is_blank:
            return Path(state.result.cwd) if state.result is not None and state.result.cwd else None
        # A start that failed may have left one, which the next try would use.
        is_given_up = self.forget and made_its_branch(attrs.evolve(state, wanted=saved.spec))
        return (await branches_for(state.spec)).local.get(name) if is_given_up else None

    async def _remove(
        self, saved: SavedTask, cwd: Path, session_id: str | None, ended: datetime
    ) -> str | None:
        """Remove the task's worktree and its branch, or say why the worktree stays."""
        place = locate(cwd)
        root = cwd if place is None else place.root
        git_dir = git_dir_of(self._repo, root)
        if git_dir is None and not cwd.exists():
            await self._delete_branch(saved, ended)
            return None
        # Git writes `commondir` once, when it makes the worktree.
        if git_dir is None or not saved.created_at <= _written_at(git_dir / "commondir") <= ended:
            # It stays whatever it holds, so it is no reason to remember the task.
            return None if self.forget else f"{cwd} is not a worktree that the task made."
        if kept := await self._remove_worktree(root, git_dir, session_id, saved.created_at):
            return kept
        self._done = attrs.evolve(self._done, worktree=True)
        await self._delete_branch(saved, ended)
        return None

    async def _remove_earlier(self, old: RunResult) -> str | None:
        """Remove the worktree that a new start has set aside, or say why it stays."""
        if old.cwd is None or (git_dir := git_dir_of(self._repo, Path(old.cwd))) is None:
            return None
        if _written_at(git_dir / "commondir") > (old.ended_at or _written_at(self.folder.path)):
            return None  # Somebody has made another there since.
        if kept := await self._remove_worktree(Path(old.cwd), git_dir, None, old.started_at):
            return f"An earlier try's worktree stays, {old.cwd}. {kept}"
        self._done = attrs.evolve(self._done, earlier=(*self._done.earlier, old.cwd))
        return None

    async def _remove_worktree(
        self, root: Path, git_dir: Path, session_id: str | None, since: datetime
    ) -> str | None:
        if root == self._repo.root:
            return "It is the checkout that you are in."
        place = locate(root)
        if root.exists() and (place is None or place.common_dir != self._repo.common_dir):
            return f"{root} no longer belongs to this repository."
        for name, directory in self.awaited.items():
            if name != self.folder.spec.name and directory.is_relative_to(root):
                return f"Task {name} can go on in it."
        closing = session_id if self._done.session else None
        if kept := await self._in_use(root, closing):
            return kept
        is_still_open = self.dry_run and self._done.session  # Its close would end what it runs.
        if not is_still_open and (left := Leftovers().inside(root, since)):
            return f"These processes still run in it: {_some(list(left))}. End them first."
        account = await take_account(self._repo, root, git_dir, Deadline(_GIT_SECONDS))
        by_check = self._left_by_check(root, account.uncommitted)
        account.uncommitted = [name for name in account.uncommitted if name not in by_check]
        if kept := _only_here(account, by_check, with_ignored=not self.ignored):
            return kept
        await self._save(account.former_commits)
        if not self.dry_run:
            # Without --force, Git would refuse for what is disposable.
            await self._git("worktree", "remove", "--force", str(root))
        return None

    def _left_by_check(self, root: Path, names: list[str]) -> list[str]:
        """Pick the files that the task's check made, and that nobody has touched since."""
        state = self.folder.load()
        result = state.result
        if result is None or not result.checks or not Path(str(result.cwd)).is_relative_to(root):
            return []
        ended = result.checks[-1].ended_at.timestamp()
        left = (name for name in names if name in state.bookmark.left_by_check)
        return [name for name in left if (changed_at(root / name) or math.inf) <= ended]

    async def _in_use(self, root: Path, closing: str | None) -> str | None:
        try:
            sessions = await self.client.sessions("all")
        except GjcError as error:
            if error.code == "broker_unavailable":
                return None
            raise
        for row in sessions:
            if row.id != closing and Path(row.cwd).is_relative_to(root) and may_be_live(row):
                return f"Session {row.id} is open in it."
        is_whole = sessions.complete and not sessions.unreadable
        return None if is_whole else "GJC's list of sessions could not be read whole."

    async def _delete_branch(self, saved: SavedTask, ended: datetime) -> None:
        """Delete the task's branch, if another has all of its commits and nobody has it out."""
        name = str(branch_name(saved.spec))
        ref = f"refs/heads/{name}"
        found = await self._git("for-each-ref", "--format=%(refname) %(worktreepath)", ref)
        listed, _, checkout = found.rstrip("\n").partition(" ")
        is_out = checkout and not (self.dry_run and self._done.worktree)
        if not saved.new_branch or listed != ref or is_out:
            return
        log = await self._git("log", "--walk-reflogs", "--date=unix", "--format=%H %gd", ref, "--")
        moves = re.findall(r"^(\w+) .*@\{(\d+)\}$", log, re.MULTILINE)
        if moves and int(moves[-1][1]) > ended.timestamp():
            return  # Somebody has made another branch of that name since.
        real = "--format=%(if)%(symref)%(then)%(else)%(refname)%(end)"
        holders = await self._git("for-each-ref", real, f"--contains={ref}", "refs/heads")
        if len(holders.split()) > 1:
            former = (commit for commit, _ in moves)
            await self._save(await on_no_branch(self._repo.root, Deadline(_GIT_SECONDS), former))
            if not self.dry_run:
                await self._git("branch", "--delete", "--force", name)
                self.folder.save(attrs.evolve(saved, new_branch=False))
            self._done = attrs.evolve(self._done, branch=True)

    async def _save(self, commits: list[str]) -> None:
        for commit in commits:
            if (ref := f"{SAVED}/{self.folder.spec.name}/{commit[:12]}") not in self._done.saved:
                if not self.dry_run:
                    await self._git("update-ref", ref, commit)
                self._done = attrs.evolve(self._done, saved=(*self._done.saved, ref))

    async def _git(self, *arguments: str) -> str:
        return await git(self._repo.root, Deadline(_GIT_SECONDS), *arguments)


def awaited_in(repo: Path) -> dict[str, Path]:
    """Return, by name, the directories in which a repository's tasks can still go on."""
    found, common_dir = {}, repository(repo).common_dir
    with suppress(GjcError):  # A damaged record is reported with its own task.
        for spec in saved_specs(repo):
            if directory := _goes_on_in(TaskFolder(spec, common_dir).load()):
                found[spec.name] = directory
    return found


def _goes_on_in(state: TaskState) -> Path | None:
    cwd = state.result.cwd if state.result is not None else None
    is_open = state.status in _UNFINISHED or state.sequel is not None
    return Path(cwd) if is_open and cwd is not None and Path(cwd).is_dir() else None


def _only_here(account: Account, by_check: list[str], *, with_ignored: bool) -> str | None:
    found = {
        "It has repositories of its own: {}.": account.repositories,
        "It has uncommitted work: {}.": account.uncommitted,
        "Git would not give these files back as they are: {}.": account.converted,
        "Git holds for it alone: {}.": account.in_git,
        "It has files that Git ignores: {}. --ignored removes those too.": (
            account.ignored if with_ignored else []
        ),
        "Its check has left {}. --ignored removes those too.": by_check if with_ignored else [],
    }
    return " ".join(text.format(_some(items)) for text, items in found.items() if items) or None


def _written_at(file: Path) -> datetime:
    """Return when a file or folder was written. One that is gone counts as older than any task."""
    return datetime.fromtimestamp(file.stat().st_mtime if file.exists() else 0, UTC)


def _some(items: list[str]) -> str:
    items = list(dict.fromkeys(items))
    return ", ".join(items[:3]) + f" and {len(items) - 3} more" * (len(items) > 3)
