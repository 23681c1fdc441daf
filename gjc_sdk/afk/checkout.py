"""What Git says of the worktree and the main checkout, before and after. Nothing is written."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.afk.attempt import Changes
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.discover.repository import Place, locate
from gjc_sdk.errors import GjcError, SetupError, UsageError
from gjc_sdk.transport import process
from gjc_sdk.transport.program import StrPath

_SOURCE = "git"
_PATIENCE = 120.0
_MAX_BYTES = 64 * 2**20
# Set inside a Git hook, these would turn every command on the checkout that ran the hook.
_REDIRECTIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# The state of GJC and of the orchestrator's other workers, which is nobody's work.
_BOOKKEEPING = (".gjc", ".red/tmp")
# How many fields come before the path, by the kind of an entry in `git status --porcelain=v2`.
_FIELDS = {"1": 8, "u": 10, "?": 1}


class State(NamedTuple):
    """A checkout at one moment. `dirty` has the status, time and size of each changed file."""

    head: str
    branch: str | None
    dirty: dict[str, tuple[str, int, int]]


def environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _REDIRECTIONS}


def linked_worktree(directory: StrPath) -> Place:
    """Place the root of a linked worktree, or refuse the directory."""
    place = locate(Path(directory).expanduser()) if os.fspath(directory) else None
    if place is None or not place.in_git:
        cause = "is not a Git worktree"
    elif place.path != place.root:
        cause = f"is inside {place.root}, and not the root of a worktree"
    elif not _is_linked(place):
        cause = "is a main checkout, which would isolate nothing"
    else:
        return place
    raise UsageError(
        "invalid_worktree",
        f"'{excerpt(os.fspath(directory))}' {cause}. Name one that `git worktree add` made.",
    )


def _is_linked(place: Place) -> bool:
    # A submodule has a .git file too, but it points at the common directory itself.
    marker = place.root / ".git"
    if not marker.is_file():
        return False
    target = os.fsdecode(marker.read_bytes()).removeprefix("gitdir:").strip()
    return (place.root / target).resolve() != place.common_dir


class Worktree(NamedTuple):
    """A worktree as the attempt found it."""

    path: Path
    before: State

    @classmethod
    async def look(cls, path: Path) -> Worktree:
        return cls(path, await _state(path))

    async def latest_commits(self) -> list[str]:
        arguments = ("log", "-5", "-z", "--no-show-signature", "--format=%h %s", "HEAD", "--")
        return (await _git(self.path, *arguments)).split("\0")[:-1]

    async def changes(self) -> Field[Changes]:
        try:
            after = await _state(self.path)
            span = f"{self.before.head}..{after.head}"
            commits = await _git(self.path, "rev-list", "--count", span, "--")
            numstat = await _git(self.path, "diff", "--numstat", "--no-textconv", span, "--")
        except GjcError as error:
            return Field.unavailable(_SOURCE, now(), error.code)
        # A binary file has dashes for its counts.
        rows = [line.replace("-", "0").split("\t") for line in numstat.split("\n") if line]
        changes = Changes(
            branch=after.branch,
            head=after.head,
            commits=int(commits),
            files=len(rows),
            added=sum(int(row[0]) for row in rows),
            removed=sum(int(row[1]) for row in rows),
            uncommitted=len(after.dirty),
        )
        return Field.confirmed(changes, _SOURCE, now())


class MainCheckout:
    """Tells whether the main checkout changed since `remember`, apart from our own files."""

    def __init__(self, place: Place, log: Path) -> None:
        self._place = place
        self._log = log
        self._before: Field[State] = Field.unknown(_SOURCE, now(), Reason.NOT_REQUESTED)

    async def remember(self) -> None:
        self._before = await self._read()

    async def changed(self) -> Field[bool]:
        after = await self._read() if self._before.has_value else self._before
        if not after.has_value:
            return Field(after.label, _SOURCE, after.observed_at, (), after.reason)
        return Field.confirmed(after.value != self._before.value, _SOURCE, now())

    async def _read(self) -> Field[State]:
        common, worktree = self._place.common_dir, self._place.root
        try:
            # A submodule's Git directory names its checkout. A bare one has none, and Git fails.
            inside = common.parent if common.name == ".git" else common
            root = Path((await _git(inside, "rev-parse", "--show-toplevel")).removesuffix("\n"))
            ours = [worktree, worktree.parent / "handoff.md", self._log]
            if root in worktree.parent.parents:
                ours.append(worktree.parent)
            return Field.confirmed(await _state(root, ours), _SOURCE, now())
        except GjcError as error:
            return Field.unavailable(_SOURCE, now(), error.code)


async def _state(root: Path, ours: Sequence[Path] = ()) -> State:
    options = ("--porcelain=v2", "--branch", "-z", "--no-renames", "--untracked-files=all")
    skipped = [*ours, *(root / name for name in _BOOKKEEPING)]
    headers, dirty = {}, {}
    for entry in (await _git(root, "status", *options)).split("\0")[:-1]:
        if entry.startswith("# "):
            name, _, value = entry[2:].partition(" ")
            headers[name] = value
            continue
        path = root / entry.split(" ", _FIELDS.get(entry[0], 1))[-1]
        # Only what is untracked is skipped, so that a real change there is still seen.
        if entry[0] != "?" or not any(path.is_relative_to(other) for other in skipped):
            dirty[str(path)] = (entry, *_stamp(path))
    branch = headers["branch.head"]
    return State(headers["branch.oid"], None if branch == "(detached)" else branch, dirty)


def _stamp(path: Path) -> tuple[int, int]:
    """Tell a further edit of a file that was changed already."""
    try:
        status = path.lstat()
    except OSError:
        return 0, 0
    return status.st_mtime_ns, status.st_size


async def _git(directory: Path, *arguments: str) -> str:
    verb = f"git {arguments[0]}"
    try:
        output = await process.run(
            # No lock that a person's own Git could trip over, and no daemon left behind.
            ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments],
            verb=verb,
            cwd=directory,
            # If the runner removed the .git file, Git must not answer for a checkout above.
            env=environment() | {"GIT_CEILING_DIRECTORIES": str(directory.parent)},
            deadline=Deadline(_PATIENCE),
            max_bytes=_MAX_BYTES,
        )
    except OSError as error:
        raise SetupError(
            "git_failed", f"Cannot run git in {directory}: {error.strerror}. Is Git installed?"
        ) from None
    if output.status != 0:
        raise SetupError(
            "git_failed",
            f"`{verb}` failed in {directory}. Run it there to see why.",
            stderr_tail=output.stderr_tail,
        )
    return os.fsdecode(output.stdout)
