"""The worktree and the main checkout, before and after an attempt. Nothing is written."""

from __future__ import annotations

import os
from pathlib import Path

from gjc_sdk._base.paths import user_path
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.afk.attempt import AttemptChanges
from gjc_sdk.afk.strays import Strays
from gjc_sdk.core import Field, Reason, StrPath, locate
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.git.changes import SOURCE, git, read_changes, read_status

_GIT_SECONDS = 120.0
# The state of the orchestrator's workers, which is nobody's work.
_BOOKKEEPING = ".red/tmp/"

_State = dict[Path, object]


class Worktree:
    """The root of a linked worktree. Any other directory is refused.

    Attributes:
        git_dir: Git's own directory for it, which no status shows and which is removed with it.
        branch: Its branch at `remember`.
    """

    def __init__(self, directory: StrPath) -> None:
        place = locate(user_path(directory)) if os.fspath(directory) else None
        if place is None or not place.in_git:
            cause = "is not a Git worktree"
        elif place.path != place.root:
            cause = f"is inside {place.root}, and not the root of a worktree"
        elif (git_dir := place.git_dir()) == place.common_dir:  # As a submodule's is too.
            cause = "is a main checkout, which would isolate nothing"
        else:
            self.path, self.git_dir, self.common_dir = place.root, git_dir, place.common_dir
            self.branch: str | None = None
            self._base = ""
            self._strays: Strays | None = None
            return
        raise UsageError(
            "invalid_worktree",
            f"'{excerpt(os.fspath(directory))}' {cause}. Name one that `git worktree add` made.",
        )

    def in_use(self, advice: str) -> GjcError:
        return GjcError("worktree_in_use", f"Another attempt is running in {self.path}. {advice}")

    async def remember(self) -> None:
        self._base = (await self._git("rev-parse", "--verify", "HEAD")).strip()
        self.branch = (await self._git("branch", "--show-current")).removesuffix("\n") or None
        self._strays = await Strays.before(
            self.path, self.git_dir, self._base, self.branch, Deadline(_GIT_SECONDS)
        )

    async def latest_commits(self) -> list[str]:
        return (await self._git("log", "-5", "-z", "--format=%h %s", "HEAD", "--")).split("\0")[:-1]

    async def changes(self, log: Path) -> Field[AttemptChanges]:
        """Read what changed since `remember`. Our `log` is nobody's work."""
        try:
            # First, since it fails if the runner has removed the worktree's .git file.
            options = ("--numstat", "--no-textconv", "--ignore-submodules=none")
            numstat = await self._git("diff", *options, self._base, "HEAD", "--")
            strays = await self._strays.found(Deadline(_GIT_SECONDS)) if self._strays else []
        except GjcError as error:
            return Field.unavailable(SOURCE, now(), error.code)
        read = await read_changes(self.path, Deadline(_GIT_SECONDS), base=self._base)
        if not read.has_value:
            return Field.unavailable(SOURCE, now(), str(read.reason))
        # A binary file has dashes for its counts.
        rows = [line.replace("-", "0").split("\t") for line in numstat.split("\n") if line]
        changes = AttemptChanges(
            branch=read.value.branch,
            head=str(read.value.head),
            commits=len(read.value.commits),
            files=len(rows),
            added=sum(int(row[0]) for row in rows),
            removed=sum(int(row[1]) for row in rows),
            uncommitted=sum(
                not path.startswith(_BOOKKEEPING) and self.path / path != log
                for path in read.value.uncommitted
            ),
            strays=tuple(strays),
        )
        if read.partial:
            return Field.inferred(changes, SOURCE, now(), Reason.PARTIAL)
        return Field.confirmed(changes, SOURCE, now())

    async def _git(self, *arguments: str) -> str:
        return await git(self.path, Deadline(_GIT_SECONDS), *arguments)


class MainCheckout:
    """Tells whether the main checkout changed since `remember`, apart from our own files."""

    def __init__(self, worktree: Worktree, log: Path) -> None:
        self._worktree = worktree
        self._log = log
        self._before: _State | GjcError = {}
        self._is_whole = True

    async def remember(self) -> None:
        self._before = await self._read()

    async def changed(self) -> Field[bool]:
        after = self._before if isinstance(self._before, GjcError) else await self._read()
        if isinstance(after, GjcError):
            return Field.unavailable(SOURCE, now(), after.code)
        if after == self._before and not self._is_whole:
            return Field.inferred(False, SOURCE, now(), Reason.PARTIAL)
        return Field.confirmed(after != self._before, SOURCE, now())

    async def _read(self) -> _State | GjcError:
        common, attempt = self._worktree.common_dir, self._worktree.path.parent
        deadline = Deadline(_GIT_SECONDS)
        try:
            # A submodule's Git directory names its checkout. A bare one has none, and Git fails.
            inside = common.parent if common.name == ".git" else common
            root = Path((await git(inside, deadline, "rev-parse", "--show-toplevel"))[:-1])
            ours = [self._worktree.path, attempt / "handoff.md", self._log, root / _BOOKKEEPING]
            return await self._state(root, ours + [attempt] * (root in attempt.parents), deadline)
        except GjcError as error:
            return error

    async def _state(self, root: Path, ours: list[Path], deadline: Deadline) -> _State:
        status = await read_status(root, deadline, ignored=True)
        self._is_whole &= status.whole
        state: _State = {root: (status.head, status.branch)}
        for name, entry in status.files.items():
            path = root / name
            # A tracked file is never skipped, so that a real change among ours is still seen.
            if entry in ("?", "!") and any(path.is_relative_to(other) for other in ours):
                continue
            if not name.endswith("/"):
                state[path] = entry, _stamp(path)
            elif entry == "?" and (path / ".git").is_dir():  # Git does not look into a clone.
                state |= await self._state(path, ours, deadline)
        return state


def _stamp(path: Path) -> tuple[int, ...]:
    """Tell a further edit of a file that was changed already, even if its time was put back."""
    try:
        status = path.lstat()
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size
