"""A task's branch and checkout, from before its session is made until its agent can begin.

GJC would start a new branch from a commit of its own choice. So we make the branch, and GJC
checks out the one that it finds.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs

from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.core import Judgement, Place, StrPath, repository
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.git import branches
from gjc_sdk.git.changes import git, head_of, read_status
from gjc_sdk.git.commits import commit_of
from gjc_sdk.git.history import matching
from gjc_sdk.runner.logbook import Logbook
from gjc_sdk.runner.plan import Plan
from gjc_sdk.runner.ready import make_ready, run_checkout_hook, setup_failed
from gjc_sdk.runner.results import RunResult
from gjc_sdk.runner.way import Terms

Start = Callable[[], Awaitable[str | None]]
"""Gives the commit that a task's new branch begins at, in place of its plan's `base`."""


def base_commit(repo: StrPath, base: str | None) -> str:
    """Return the commit that a task's worktree starts from."""
    if commit := commit_of(repo, base or "HEAD"):
        return commit
    if base is None:
        message = f"{repo} has no commit yet. A task starts from your last commit, so make one."
    else:
        message = f"base is '{excerpt(base, 60)}', which names no commit in {repo}."
    raise UsageError("invalid_argument", message)


async def prove_protect(
    directory: StrPath, patterns: Sequence[str], commit: str, step: Callable[[], Deadline]
) -> None:
    """Refuse a pattern that protects nothing, as after a slip in its spelling."""
    for pattern in (p for p in patterns if not p.startswith("!")):
        root = repository(directory).root
        found = commit_of(root, commit)
        if found is None or not await matching(root, [pattern], found, step()):
            message = f"protect has '{excerpt(pattern)}', which matches no committed file."
            raise setup_failed(message)


@attrs.frozen
class Outset:
    """Each step can be taken again after a crash or a failure.

    Attributes:
        branch: The task's branch and worktree, if it gets one.
    """

    log: Logbook[RunResult[Any]]
    plan: Plan
    terms: Terms
    repo: Place
    branch: str | None
    may_exist: bool
    start: Start | None

    async def make_branch(self) -> None:
        log, name, root, step = self.log, self.branch, self.repo.root, self.terms.step
        if name is None or log.bookmark.create_ref:
            return
        start = await self.start() if self.start else base_commit(root, self.plan.base)
        if log.bookmark.new_branch != name:
            new = await branches.claim(self.repo, name, step(), may_exist=self.may_exist)
            log.mark(new_branch=new, start=None)
        if log.bookmark.new_branch is None:
            if self.plan.base is not None:
                message = f"The branch '{name}' exists, so it cannot begin at another base."
                raise UsageError("branch_exists", message)
            return
        tip = commit_of(root, ref := f"refs/heads/{name}")
        # What an earlier try made can still be moved, unless somebody has committed there.
        if start is not None and tip in (None, log.bookmark.start):
            log.mark(start=start)
            log.save()
            if (checkout := await self._checkout()) is None:
                await git(
                    root, step(), "update-ref", "-m", "branch: Created", ref, start, tip or ""
                )
            elif tip != start:
                await git(checkout, step(), "reset", "--quiet", "--keep", start)

    async def prove_hook(self) -> None:
        """Run the checkout hook again in a worktree that a failed start has left.

        Git keeps the worktree when its hook fails, and GJC's next start would use it as it is.
        """
        if self.log.bookmark.new_branch and (checkout := await self._checkout()) is not None:
            await self._until_limit(run_checkout_hook(checkout, self.terms.deadline))

    async def prepare(self, directory: Path) -> None:
        log, plan, step = self.log, self.plan, self.terms.step
        await prove_protect(directory, plan.protect, "HEAD", step)
        if self.branch or plan.setup or plan.check:
            source = self.repo.root if self.branch else repository(directory).root
            is_ours = log.bookmark.new_branch is not None
            ready = make_ready(
                directory,
                source,
                self.terms.deadline,
                copy=plan.copy,
                setup=plan.setup,
                overwrite=is_ours,
            )
            await self._until_limit(ready)
        log.note(branch=self.branch, base=await head_of(directory, step()))
        if (plan.setup or plan.check) and (place := repository(directory)).in_git:
            status = await read_status(place.root, step())
            log.note(branch=self.branch or status.branch)
            log.mark(leftovers=tuple(status.files))
        log.mark(ready_at=now())

    async def undo(self) -> None:
        """After a failed start, keep the branch only if GJC got as far as checking it out."""
        log, step = self.log, self.terms.step
        name, start = log.bookmark.new_branch, log.bookmark.start
        with suppress(GjcError):
            if name and start and await self._checkout() is None:
                await git(self.repo.root, step(), "update-ref", "-d", f"refs/heads/{name}", start)
        log.mark(new_branch=await branches.if_made(self.repo, name, step()))

    async def _checkout(self) -> Path | None:
        found = await branches.read_branches(self.repo, self.terms.step())
        path = found.local.get(str(self.log.bookmark.new_branch))
        return path if path and path != self.repo.main_checkout and path.is_dir() else None

    async def _until_limit(self, work: Awaitable[None]) -> None:
        if isinstance(limit := await self.terms.until_limit(work), Judgement):
            raise GjcError(str(limit.reason), str(limit.message), certainty="not-applied")
