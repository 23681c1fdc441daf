"""What a branch holds since its base, and what merging it would do. No checkout is written."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import attrs

from gjc_sdk._base.time import Deadline
from gjc_sdk.errors import SetupError
from gjc_sdk.git.changes import NO_COMMIT, Commit, commits_between, git, run_git
from gjc_sdk.git.commits import contains, scratch_checkout

# No setting of the user's may run a program, or hide a file.
_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--ignore-submodules=dirty")


@attrs.frozen
class ChangedFile:
    """One file's changed lines. A binary file has no counts."""

    path: str
    added: int | None
    removed: int | None


@attrs.frozen(kw_only=True)
class Work:
    """What is committed for a task now, be it by its agent or by somebody since.

    Attributes:
        since: The commit that `files` are compared with. That is the task's base, unless the
            agent has merged a later commit of the current branch.
        head: The tip of its branch.
        commits: Those that `head` has and `since` has not, oldest first.
    """

    since: str
    head: str
    commits: tuple[Commit, ...]
    files: tuple[ChangedFile, ...]


@attrs.frozen(kw_only=True)
class Mergeability:
    """What merging a task's work into the current branch would do now.

    Attributes:
        into: That branch, or `None` on a detached HEAD.
        state: `clean` says only that Git finds no conflict. It is `empty` with no commits.
        conflicts: The files in which it finds one.
        foreign: The commits that would come along, and belong neither to this task nor to one
            that it is `after`.
    """

    into: str | None
    state: Literal["clean", "conflict", "merged", "empty"]
    conflicts: tuple[str, ...] = ()
    foreign: tuple[Commit, ...] = ()


async def read_work(root: Path, since: str, head: str, deadline: Deadline) -> Work:
    span = await _span(root, since, head, deadline)
    listing = await git(root, deadline, *_DIFF, "--numstat", "--no-renames", "-z", *span)
    rows = (row.split("\t", 2) for row in listing.split("\0")[:-1])
    files = [
        ChangedFile(path, *(None if count == "-" else int(count) for count in counts))
        for *counts, path in rows
    ]
    commits = await commits_between(root, deadline, since, head)
    return Work(since=since, head=head, commits=commits, files=tuple(files))


async def diff_of(root: Path, work: Work, deadline: Deadline) -> str:
    span = await _span(root, work.since, work.head, deadline)
    return await _diff(root, deadline, *span)


async def uncommitted_diff(root: Path, files: Sequence[str], deadline: Deadline) -> str:
    """Compare these files with HEAD, new ones too, through an index of our own."""
    with tempfile.TemporaryDirectory() as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_LITERAL_PATHSPECS": "1"}
        await git(root, deadline, "read-tree", "HEAD", env=env)
        there = "".join(f"{name}\0" for name in files if os.path.lexists(root / name))
        add = ("add", "--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul")
        if there:
            await git(root, deadline, *add, env=env, stdin=os.fsencode(there))
        return await _diff(root, deadline, "HEAD", "--", env=env)


async def conflicts_between(root: Path, ours: str, theirs: str, deadline: Deadline) -> list[str]:
    if await contains(root, deadline, theirs, ours):
        return []
    options = ("--write-tree", "--name-only", "--no-messages", "-z")
    tried = await run_git(root, deadline, "merge-tree", *options, ours, theirs)
    if tried.status in (0, 1) and tried.stdout:
        return os.fsdecode(tried.stdout).split("\0")[1:-1]
    # Git before 2.38 can merge only in a checkout. It wants a name, though nothing is committed.
    async with scratch_checkout(root, ours, deadline) as scratch:
        nobody = {"GIT_COMMITTER_NAME": "gjc-sdk", "GIT_COMMITTER_EMAIL": "gjc-sdk@invalid"}
        options = ("--no-commit", "--no-ff", "--no-verify-signatures", "--quiet")
        return await merge_in(scratch, theirs, deadline, *options, env=nobody)


async def merge_in(
    scratch: Path, commit: str, deadline: Deadline, *options: str, env: dict[str, str] | None = None
) -> list[str]:
    """Merge a commit in a checkout that nobody needs, and return the files that conflict."""
    settings = ("-c", "rerere.enabled=false", "-c", "gc.auto=0")
    try:
        await git(scratch, deadline, *settings, "merge", *options, commit, env=env)
    except SetupError as error:
        with suppress(SetupError):
            if names := await git(
                scratch, deadline, "diff", "-z", "--name-only", "--diff-filter=U"
            ):
                return names.split("\0")[:-1]
        raise SetupError(
            error.code, "Git would not merge it.", stderr_tail=error.stderr_tail
        ) from None
    return []


async def _span(root: Path, since: str, head: str, deadline: Deadline) -> tuple[str, ...]:
    if since == NO_COMMIT:
        since = (await git(root, deadline, "hash-object", "-t", "tree", "--stdin")).strip()
    return since, head, "--"


async def _diff(
    root: Path, deadline: Deadline, *span: str, env: dict[str, str] | None = None
) -> str:
    return os.fsencode(await git(root, deadline, *_DIFF, *span, env=env)).decode(errors="replace")
