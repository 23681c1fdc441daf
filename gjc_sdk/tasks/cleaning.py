"""Clearing up after a finished task, without removing work that exists nowhere else.

Commits are safe on the task's branch, so they do not keep its worktree. Anything that only the
worktree holds does, and so does any doubt.
"""

from __future__ import annotations

from pathlib import Path

import attrs

from gjc_sdk._base.time import Deadline
from gjc_sdk.client import AsyncClient
from gjc_sdk.discover.repository import locate, repository
from gjc_sdk.errors import GjcError
from gjc_sdk.inspect.changes import git, read_status
from gjc_sdk.operate.run_result import RunStatus
from gjc_sdk.tasks.attempt import GIT_SECONDS, checkout_of, is_live
from gjc_sdk.tasks.report import Cleanup
from gjc_sdk.tasks.store import IN_PROGRESS, TaskFolder, TaskState

_UNFINISHED = (RunStatus.NOT_STARTED, RunStatus.RUNNING, RunStatus.WAITING_FOR_ANSWER)
# What tools make again by themselves. The two files mark a cache and a virtual environment.
_CACHES = ("__pycache__", "node_modules", ".DS_Store")
_CACHE_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg")


@attrs.define(kw_only=True)
class Cleaner:
    """Clears up after one task. A dry run takes the same decisions, and changes nothing."""

    folder: TaskFolder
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
            return attrs.evolve(self._done, kept=error.message, failed=error.code != IN_PROGRESS)
        return attrs.evolve(self._done, kept=kept)

    async def _clean(self, state: TaskState) -> str | None:
        if state.damage is not None:
            raise state.damage
        if state.status in _UNFINISHED and not state.is_blank:
            return "The task has not finished."
        result, saved = state.result, state.saved
        if result is not None and saved is not None:
            may_be_open = saved.reopened or (result.made_session and not result.closed)
            if may_be_open and await is_live(self.client, result.session_id):
                if not self.dry_run:
                    await self.client.close_session(result.session_id)
                self._done = attrs.evolve(self._done, session=True)
            if saved.spec.worktree and result.cwd is not None:
                if kept := await self._remove_worktree(Path(result.cwd), result.session_id):
                    return kept
                if saved.new_branch:
                    await self._delete_branch(saved.spec.name)
        if self.forget:
            if not self.dry_run:
                self.folder.forget()
            self._done = attrs.evolve(self._done, record=True)
        return None

    async def _remove_worktree(self, cwd: Path, session_id: str | None) -> str | None:
        if not cwd.exists():
            return None
        place, repo = locate(cwd), repository(self.client.repo)
        if (
            place is None
            or place.common_dir != repo.common_dir
            or place.root in (repo.root, repo.main_checkout)
        ):
            return f"{cwd} is not a worktree of the task's own."
        closing = session_id if self._done.session else None
        if kept := await self._in_use(place.root, closing) or await self._only_here(place.root):
            return kept
        if not self.dry_run:
            # Without --force, Git would refuse for GJC's own .gjc/. A locked worktree still stays.
            await self._git(repo.root, "worktree", "remove", "--force", str(place.root))
        self._done = attrs.evolve(self._done, worktree=True)
        return None

    async def _in_use(self, root: Path, closing: str | None) -> str | None:
        try:
            sessions = await self.client.sessions("all")
        except GjcError as error:
            if error.code == "broker_unavailable":
                return None
            raise
        for row in sessions:
            if row.live is not False and row.id != closing and Path(row.cwd).is_relative_to(root):
                return f"Session {row.id} is open in it."
        is_whole = sessions.complete and not sessions.unreadable
        return None if is_whole else "GJC's list of sessions could not be read whole."

    async def _only_here(self, root: Path) -> str | None:
        """Say what a worktree holds that would be lost with it."""
        status = await read_status(root, Deadline(GIT_SECONDS), ignored=True)
        if not status.whole:
            return "Git could not read all of it."
        files = {
            path: entry
            for path, entry in status.files.items()
            # GJC links the repository's node_modules into each worktree.
            if not (path == "node_modules" and entry == "?" and (root / path).is_symlink())
        }
        if changed := [path for path, entry in files.items() if entry != "!"]:
            return f"It has uncommitted work: {_some(changed)}."
        if not self.ignored and (own := [path for path in files if not _is_cache(root / path)]):
            return f"It has files that Git ignores: {_some(own)}. --ignored removes those too."
        if status.branch is None and not await self._git(root, "for-each-ref", "--contains=HEAD"):
            return "It has commits that are on no branch."
        git_dir = Path((await self._git(root, "rev-parse", "--absolute-git-dir")).rstrip("\n"))
        if (git_dir / "modules").exists():
            return "It has submodules, whose commits may exist only there."
        return "It is locked with `git worktree lock`." if (git_dir / "locked").exists() else None

    async def _delete_branch(self, name: str) -> None:
        """Delete the task's branch, if another has all of its commits and nobody has it out."""
        root, ref = checkout_of(str(self.client.repo)), f"refs/heads/{name}"
        found = await self._git(root, "for-each-ref", "--format=%(refname) %(worktreepath)", ref)
        listed, _, checkout = found.rstrip("\n").partition(" ")
        if listed != ref or (checkout and not (self.dry_run and self._done.worktree)):
            return
        holders = await self._git(root, "for-each-ref", f"--contains={ref}", "refs/heads")
        if len(holders.splitlines()) > 1:
            if not self.dry_run:
                await self._git(root, "branch", "--delete", "--force", name)
            self._done = attrs.evolve(self._done, branch=True)

    async def _git(self, root: Path, *arguments: str) -> str:
        return await git(root, Deadline(GIT_SECONDS), *arguments)


def _is_cache(path: Path) -> bool:
    is_marked = any(
        (folder / mark).exists() for folder in (path, path.parent) for mark in _CACHE_MARKS
    )
    return path.name in _CACHES or path.suffix == ".pyc" or is_marked


def _some(paths: list[str]) -> str:
    return ", ".join(paths[:3]) + f" and {len(paths) - 3} more" * (len(paths) > 3)
