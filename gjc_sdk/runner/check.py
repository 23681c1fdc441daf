"""Whether the commit in a checkout passes a task's check.

The command runs where the agent worked, and yet the verdict must hold for the commit alone. So
the checkout has to be at that commit before and after. And if anything else could have helped,
such as an ignored file or a process of the agent's, a pass counts only once a fresh checkout of
the commit has passed too.
"""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import attrs

from gjc_sdk._base.text import excerpt, scrub
from gjc_sdk._base.time import Deadline
from gjc_sdk.core import repository
from gjc_sdk.errors import SetupError
from gjc_sdk.git import doubts
from gjc_sdk.git.changes import NO_COMMIT, GitStatus, read_status
from gjc_sdk.git.commits import commit_of, contains, scratch_checkout
from gjc_sdk.git.disposable import is_litter
from gjc_sdk.git.history import History
from gjc_sdk.runner.leftovers import Leftovers
from gjc_sdk.runner.logbook import Bookmark
from gjc_sdk.runner.plan import DEFAULT_CHECK_TIMEOUT, Plan
from gjc_sdk.runner.ready import SETUP_FAILED, make_ready, run_checkout_hook
from gjc_sdk.runner.sharing import is_left_over
from gjc_sdk.runner.shell import Ran, run_command

_GIT_SECONDS = 600.0


class Ruling(NamedTuple):
    """How a commit fared. Without a `reason` it passed."""

    reason: str | None
    message: str
    ran: Ran | None = None


@attrs.define(kw_only=True)
class Examination:
    """One look at the work in a checkout.

    Attributes:
        directory: Where the agent worked.
        source: The root of the user's checkout, from which a fresh one is made ready.
        branch: Where the work belongs.
        deadline: The task's own. It also bounds the command.
        left: Afterwards, the files that the command made.
    """

    plan: Plan
    directory: Path
    source: Path
    base: str | None
    branch: str | None
    ready_at: datetime
    bookmark: Bookmark
    deadline: Deadline
    commit: str | None = attrs.field(init=False, default=None)
    left: set[str] = attrs.field(init=False, factory=set)

    @property
    def _root(self) -> Path:
        return repository(self.directory).root

    @property
    def _history(self) -> History:
        return History(self._root, str(self.commit), self.ready_at, _for_git())

    async def ruling(self) -> Ruling:
        status = await read_status(self._root, _for_git())
        self.commit = status.head
        return (
            await self._misplaced(status)
            or self._uncommitted(status)
            or await self._forbidden()
            or await self._tried(status)
        )

    async def _misplaced(self, status: GitStatus) -> Ruling | None:
        if self.branch is None or self.commit is None:
            return None
        tip = commit_of(self._root, f"refs/heads/{self.branch}")
        if tip != self.commit:
            self.commit = tip  # The verdict is on the task's own branch.
            where = f"'{status.branch}'" if status.branch else "no branch"
        elif others := await self._history.branches_left():
            where = f"'{others[0]}'"
        else:
            return None
        return Ruling("other_branch", f"Work was left on {where}, and belongs on '{self.branch}'.")

    def _uncommitted(self, status: GitStatus) -> Ruling | None:
        root = self._root
        if files := [name for name in status.files if not is_left_over(root, name, self.bookmark)]:
            return Ruling("uncommitted", f"These files are not committed: {_some(files)}.")
        if not status.whole:
            return Ruling("uncommitted", "Git cannot read all folders, so work may be hidden.")
        return None if self.commit else Ruling("uncommitted", "Nothing is committed.")

    async def _forbidden(self) -> Ruling | None:
        root, base, commit = self._root, self.base, str(self.commit)
        if base == NO_COMMIT:
            return None
        if base is None:
            raise SetupError("git_failed", "Git could not tell where the work began.")
        if not await contains(root, _for_git(), commit, base):
            message = f"The branch no longer holds {base[:12]}, the commit that the task began at."
            return Ruling("base_dropped", message)
        history, protect = self._history, self.plan.protect
        theirs = None if root == self.source else commit_of(self.source, "HEAD")
        if protect and (files := await history.breaches(protect, base, theirs)):
            message = f"These protected files were changed or deleted: {_some(files)}."
            return Ruling("protected", message)
        own = await history.changed(base) & await history.changed(theirs or base)
        if links := sorted(n for n in own if doubts.leads_astray(root, n, self.ready_at)):
            message = f"These committed links lead to files outside the commit: {_some(links)}."
            return Ruling("link_committed", message)
        return None

    async def _tried(self, before: GitStatus) -> Ruling:
        root, has_setup = self._root, self.plan.setup is not None
        times = await doubts.tracked_times(root, _for_git())
        found = doubts.untracked_since(root, times, self.ready_at, in_packages=has_setup)
        files = await asyncio.to_thread(sorted, found)
        files += [name for name, time in times.items() if time is None]
        by_setup = self.bookmark.leftovers if self.bookmark.new_branch else ()
        files += before.files.keys() - {*by_setup, *files}
        processes = await asyncio.to_thread(Leftovers().inside, root, self.ready_at)
        ruling = await self._run(self.directory, before)
        if ruling.reason is not None:
            return ruling
        later = await doubts.tracked_times(root, _for_git())
        files += [name for name, time in times.items() if later.get(name) != time]
        if (files or processes) and (afresh := await self._afresh(files)).reason is not None:
            message = (
                f"The check passes where the agent worked, but not in a fresh checkout of the "
                f"commit. {afresh.message} It may depend on these: {_some([*processes, *files])}."
            )
            return Ruling("not_reproducible", message, afresh.ran)
        return ruling

    async def _afresh(self, doubtful: Collection[str]) -> Ruling:
        plan, root = self.plan, self._root
        async with scratch_checkout(self.source, str(self.commit), _for_git()) as fresh:
            directory = fresh / self.directory.resolve().relative_to(root)
            try:
                await run_checkout_hook(fresh, self.deadline)
                await make_ready(
                    directory, self.source, self.deadline, copy=plan.copy, setup=plan.setup
                )
            except SetupError as error:
                return Ruling(SETUP_FAILED, error.message, Ran(None, error.stderr_tail or ""))
            if plan.setup is None:  # Nothing else would give it the packages that are installed.
                await doubts.lend_ignored(root, fresh, doubtful, _for_git())
            return await self._run(directory, await read_status(fresh, _for_git()))

    async def _run(self, directory: Path, before: GitStatus) -> Ruling:
        root, seconds = repository(directory).root, self.plan.check_timeout or DEFAULT_CHECK_TIMEOUT
        try:
            ran = await run_command(str(self.plan.check), directory, self.deadline.within(seconds))
        finally:  # One that is interrupted leaves files too.
            after = await read_status(root, _for_git())
            changed = {n: e for n, e in after.files.items() if e != before.files.get(n)}
            # The agent may have committed what an earlier run of it left.
            own = {n for n, e in changed.items() if e == "?" or self._is_byproduct(root, n)}
            self.left |= own if directory == self.directory else set()
        if not ran.ok:
            reason = "check_timeout" if ran.status is None else "command_failed"
            return Ruling(reason, f"The check {ran.ending}.", ran)
        if after.head != self.commit:
            return Ruling("changed_during_check", "A commit was made while the check ran.", ran)
        if files := sorted(changed.keys() - own):
            message = f"These committed files were changed while the check ran: {_some(files)}."
            return Ruling("changed_during_check", message, ran)
        return Ruling(None, "The check passed.", ran)

    def _is_byproduct(self, root: Path, name: str) -> bool:
        return name in self.bookmark.left_by_check or is_litter(root, name)


def _for_git() -> Deadline:
    return Deadline(_GIT_SECONDS)


def _some(names: list[str]) -> str:
    shown = ", ".join(excerpt(scrub(name), 100) for name in names[:10])
    return shown + f" and {len(names) - 10} more" * (len(names) > 10)
