"""Finding commits, checking one out away from everybody's work, and joining several."""

from __future__ import annotations

import asyncio
import os
import shutil
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from gjc_sdk._base.files import exclusively, is_locked
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, uninterrupted
from gjc_sdk.core import StrPath, git_environment, repository
from gjc_sdk.errors import GjcError, SetupError
from gjc_sdk.git.changes import git

CONFLICT = "merge_conflict"

_PREFIX = "gjc-sdk-"
_LOCK = ".scratch.lock"
_LOOK_UP_SECONDS = 10.0
_REMOVING_SECONDS = 60.0


def commit_of(repo: StrPath, name: str) -> str | None:
    """Return the commit that a name stands for, or `None` if there is none or Git cannot tell."""
    argv = ["git", "rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}"]
    with suppress(OSError, subprocess.SubprocessError):
        found = subprocess.run(
            argv,
            cwd=repo,
            env=git_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_LOOK_UP_SECONDS,
            check=True,
        )
        return found.stdout.decode().strip()
    return None


async def contains(root: Path, deadline: Deadline, commit: str, *others: str) -> bool:
    """Say whether a commit has all these others in its history."""
    return not await git(root, deadline, "rev-list", "-1", *others, f"^{commit}", "--")


@asynccontextmanager
async def scratch_checkout(root: Path, commit: str, deadline: Deadline) -> AsyncIterator[Path]:
    """Check a commit out in a temporary worktree, on no branch. No hook runs.

    Any that a killed process has left is removed first.
    """
    for left in _abandoned(root):
        await _remove(root, left)
    path = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve() / root.name
    try:
        with exclusively(path.with_name(_LOCK), GjcError("git_failed", f"{path} is in use.")):
            await git(root, deadline, "worktree", "add", "--quiet", "--detach", str(path), commit)
            yield path
    finally:
        await uninterrupted(_remove(root, path))


def _abandoned(root: Path) -> Iterator[Path]:
    for pointer in list(repository(root).common_dir.glob("worktrees/*/gitdir")):
        with suppress(OSError, ValueError):
            path = (pointer.parent / os.fsdecode(pointer.read_bytes())).parent.resolve()
            lock = path.with_name(_LOCK)
            if path.parent.name.startswith(_PREFIX) and lock.exists() and not is_locked(lock):
                yield path


async def _remove(root: Path, scratch: Path) -> None:
    await asyncio.to_thread(shutil.rmtree, scratch.parent, ignore_errors=True)
    with suppress(GjcError):
        await git(root, Deadline(_REMOVING_SECONDS), "worktree", "remove", "-ff", str(scratch))


async def joined(root: Path, commits: Sequence[str], subject: str, deadline: Deadline) -> str:
    """Return a commit that holds all of these, or raise `merge_conflict`. No branch moves."""
    first, *others = (await git(root, deadline, "merge-base", "--independent", *commits)).split()
    if not others:
        return first
    async with scratch_checkout(root, first, deadline) as scratch:
        for other in others:
            options = ("--no-ff", "--no-gpg-sign", "--no-verify-signatures", "-m", subject)
            try:
                await git(scratch, deadline, "merge", *options, other)
            except SetupError:
                names = await git(scratch, deadline, "diff", "-z", "--name-only", "--diff-filter=U")
                if not names:
                    raise
                files = excerpt(", ".join(names.split("\0")[:-1]))
                raise GjcError(CONFLICT, f"They conflict in {files}.") from None
        return (await git(scratch, deadline, "rev-parse", "HEAD")).strip()
