"""What changed in a checkout, as Git sees it. Nothing in the checkout is written.

`git status` alone would miss changes: it passes over files that are marked `assume-unchanged` or
`skip-worktree`, and says little or nothing of a submodule. Both are looked into here. Files that
Git ignores are no changes.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import attrs

from gjc_sdk._base.text import scrub
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.core import Field, Reason, StrPath, git_environment, process, repository
from gjc_sdk.errors import GjcError, SetupError
from gjc_sdk.git.disposable import is_litter

SOURCE = "git"
NO_COMMIT = "0" * 40
"""Git's own name for where a branch stands before its first commit."""

_OLDEST_GIT = (2, 30)  # For `rev-parse --end-of-options`.
_MAX_BYTES = 64 * 2**20
# No daemon is left behind and no hook runs, and no setting of the user's hides a change.
_SETTINGS = (
    "core.fsmonitor=false",
    f"core.hooksPath={os.devnull}",
    "core.ignoreStat=false",
    "core.splitIndex=false",
    "core.useReplaceRefs=false",
    "diff.autoRefreshIndex=true",
    "i18n.logOutputEncoding=UTF-8",
    "log.showSignature=false",
)
# How many words come before the path, by the kind of an entry in `git status --porcelain=v2`.
_WORDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1, "!": 1}
_SUBMODULE_MODE = "160000"


@attrs.frozen
class Commit:
    """One commit: its whole id, and the first line of its message, with credentials masked."""

    id: str
    subject: str


@attrs.frozen(kw_only=True)
class GitChanges:
    """What changed in a checkout since a commit.

    Paths start at the checkout's root, and lead into submodules too. A renamed file is listed
    under both of its names.

    Attributes:
        base: The commit to compare with. `None` if there was none yet, or it is not known.
        head: The commit that is checked out. `None` before the first one.
        branch: The branch that is checked out. `None` if HEAD is detached.
        commits: Those that `head` has and `base` has not, oldest first.
        staged: Files with changes in the index.
        unstaged: Tracked files with changes that are not in the index, or with a conflict.
        new: Files that Git neither tracks nor ignores, and repositories of which a commit holds
            only a pointer. GJC's runtime state and Python's bytecode are left out.
    """

    base: str | None
    head: str | None
    branch: str | None
    commits: tuple[Commit, ...] = ()
    staged: tuple[str, ...] = ()
    unstaged: tuple[str, ...] = ()
    new: tuple[str, ...] = ()

    @property
    def uncommitted(self) -> tuple[str, ...]:
        """Every staged, unstaged or new file, once."""
        return tuple(sorted({*self.staged, *self.unstaged, *self.new}))


class GitStatus(NamedTuple):
    """A checkout at one moment.

    Attributes:
        files: For each path that is not as committed, its entry in `git status --porcelain=v2`
            without the path, such as `?` or `1 .M`.
        whole: Whether Git could look everywhere.
    """

    head: str | None
    branch: str | None
    files: dict[str, str]
    whole: bool


async def head_of(cwd: StrPath, deadline: Deadline) -> str | None:
    """Return a `base` for a later `read_changes`, or `None` if Git cannot tell.

    Before the first commit that is `NO_COMMIT`.
    """
    try:
        output = await run_git(_root(cwd), deadline, "rev-parse", "--quiet", "--verify", "HEAD")
    except GjcError:
        return None
    return {0: output.stdout.decode().strip(), 1: NO_COMMIT}.get(output.status)


async def read_changes(
    cwd: StrPath, deadline: Deadline, *, base: str | None = None, since: datetime | None = None
) -> Field[GitChanges]:
    """Read what changed in the checkout that holds `cwd`. A failure gives `unavailable`.

    Without `base`, HEAD's reflog tells where the checkout stood at the time `since`, and the
    result is `inferred`. If neither tells the base, the commits are missing and it is partial.
    """
    reason: Reason | None = None
    try:
        root = _root(cwd)
        status = await read_status(root, deadline)
        if base is None and status.head:
            base = await _head_at(root, deadline, since) if since else None
            reason = Reason.DERIVED if base else Reason.PARTIAL
        if base and base != NO_COMMIT:
            words = ("rev-parse", "--verify", "--end-of-options", f"{base}^{{commit}}")
            base = (await git(root, deadline, *words)).strip()
        commits = (
            await commits_between(root, deadline, base, status.head) if base and status.head else ()
        )
    except GjcError as error:
        return Field.unavailable(SOURCE, now(), error.code)
    files = sorted(status.files.items())
    changes = GitChanges(
        base=None if base == NO_COMMIT else base,
        head=status.head,
        branch=status.branch,
        commits=commits,
        staged=tuple(path for path, entry in files if entry[0] == "1" and entry[2] != "."),
        unstaged=tuple(path for path, entry in files if entry != "?" and entry[3] != "."),
        new=tuple(path for path, entry in files if entry == "?"),
    )
    if reason := reason if status.whole else Reason.PARTIAL:
        return Field.inferred(changes, SOURCE, now(), reason)
    return Field.confirmed(changes, SOURCE, now())


async def read_status(root: Path, deadline: Deadline, *, ignored: bool = False) -> GitStatus:
    """Read a checkout and its submodules. With `ignored`, list what Git ignores too, as `!`."""
    options = ["--porcelain=v2", "--branch", "-z", "--no-renames", "--no-ahead-behind"]
    options += ["--untracked-files=all", "--ignore-submodules=dirty"]
    options += ["--ignored=matching"] * ignored
    output = _checked(await run_git(root, deadline, "status", *options), "status", root)
    whole = "could not open directory" not in output.stderr_tail
    headers: dict[str, str] = {}
    files: dict[str, str] = {}
    for line in _records(os.fsdecode(output.stdout)):
        if line.startswith("# "):
            name, _, value = line[2:].partition(" ")
            headers[name] = value
            continue
        *words, path = line.split(" ", _WORDS_BEFORE_PATH[line[0]])
        if words[0] not in "?!" or not is_litter(root, path):
            # A file that `git rm --cached` left behind has two entries. The first says more.
            files.setdefault(path, " ".join(words))

    marked, submodules = [], []
    for line in _records(await git(root, deadline, "ls-files", "-z", "-v", "--stage")):
        mark, entry, path = line[0], line[2:], line.partition("\t")[2]
        if entry.startswith(_SUBMODULE_MODE) and os.path.lexists(root / path / ".git"):
            submodules.append(path)
        # A sparse checkout leaves out files that are marked `skip-worktree`, which is no change.
        if os.path.lexists(root / path) if mark in "Ss" else mark.islower():
            marked.append(entry)
    for path in await _changed_among(root, deadline, marked) if marked else ():
        known = files.get(path, "1 ..")
        files[path] = f"{known[:3]}M{known[4:]}"
    for path in dict.fromkeys(submodules):
        inner = await read_status(root / path, deadline, ignored=ignored)
        files |= {f"{path}/{name}": entry for name, entry in inner.files.items()}
        if path in files:
            files[path] += f" {inner.head}"  # Git's entry does not say where a submodule moved to.
        if not _is_declared(root, path):
            files[f"{path}/"] = "?"  # `git add` took a pointer, and none of its files.
        whole &= inner.whole

    head, branch = headers["branch.oid"], headers["branch.head"]
    return GitStatus(
        None if head == "(initial)" else head,
        None if branch == "(detached)" else branch,
        files,
        whole,
    )


def _is_declared(root: Path, submodule: str) -> bool:
    """Say whether `.gitmodules` tells where a submodule's commits can be had."""
    try:
        lines = os.fsdecode((root / ".gitmodules").read_bytes()).splitlines()
    except OSError:
        return False
    return any(line.partition("=")[2].strip(' \t"') == submodule for line in lines)


async def _changed_among(root: Path, deadline: Deadline, entries: list[str]) -> list[str]:
    """Compare marked files with the index, through a scratch index that has them unmarked."""
    import tempfile  # Slow to load, and seldom needed.

    with tempfile.TemporaryDirectory() as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        listing = os.fsencode("".join(f"{entry}\0" for entry in entries))
        await git(root, deadline, "update-index", "-z", "--index-info", env=env, stdin=listing)
        options = ("--name-only", "-z", "--no-renames", "--ignore-submodules=dirty")
        return _records(await git(root, deadline, "diff", *options, env=env))


async def commits_between(
    root: Path, deadline: Deadline, base: str, head: str
) -> tuple[Commit, ...]:
    span = head if base == NO_COMMIT else f"{base}..{head}"
    log = await git(root, deadline, "log", "-z", "--reverse", "--format=%H %s", span, "--")
    rows = (line.split(" ", 1) for line in _records(log))
    return tuple(Commit(commit, scrub(subject)) for commit, subject in rows)


async def _head_at(root: Path, deadline: Deadline, moment: datetime) -> str | None:
    """Find where HEAD stood. The reflog counts whole seconds, so that second counts as before."""
    options = ("-z", "--walk-reflogs", "--date=unix", "--format=%H %gd %gs")
    commit, action = None, ""
    for line in _records(await git(root, deadline, "log", *options, "HEAD", "--")):
        commit, selector, action = line.split(" ", 2)
        if int(selector.partition("{")[2].removesuffix("}")) <= moment.timestamp():
            return commit
    # The reflog starts later. That tells the base only if it starts with the checkout itself.
    if action.startswith("commit (initial)"):
        return NO_COMMIT
    return commit if action in ("", "reset: moving to HEAD") or action[:6] == "clone:" else None


def _root(cwd: StrPath) -> Path:
    place = repository(cwd)
    if not place.in_git:
        raise SetupError("not_a_repository", f"{place.path} is not in a Git repository.")
    return place.root


def _records(text: str) -> list[str]:
    return text.split("\0")[:-1]


async def git(
    root: Path,
    deadline: Deadline,
    *arguments: str,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
) -> str:
    """Return the output of a Git command at a checkout's root, or raise `git_failed`."""
    output = await run_git(root, deadline, *arguments, env=env, stdin=stdin)
    if output.status != 0:
        await check_version(root, deadline)
    return os.fsdecode(_checked(output, arguments[0], root).stdout)


async def check_version(root: Path, deadline: Deadline) -> None:
    """Refuse a Git that lacks commands which we use."""
    found = re.search(rb"(\d+)\.(\d+)", (await run_git(root, deadline, "version")).stdout)
    if found and (int(found[1]), int(found[2])) < _OLDEST_GIT:
        needed = ".".join(map(str, _OLDEST_GIT))
        raise SetupError(
            "git_too_old", f"This is Git {found[0].decode()}. Upgrade it to {needed} or later."
        )


async def run_git(
    root: Path,
    deadline: Deadline,
    *arguments: str,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
) -> process.Finished:
    # If an agent removed the .git file, Git must not answer for a checkout further up.
    ours = {"GIT_CEILING_DIRECTORIES": str(root.parent), "LANGUAGE": "en", **(env or {})}
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    try:
        return await process.run(
            ["git", "--no-optional-locks", *settings, *arguments],
            verb=f"git {arguments[0]}",
            cwd=root,
            env=git_environment() | ours,
            deadline=deadline,
            max_bytes=_MAX_BYTES,
            stdin=stdin,
        )
    except OSError as error:
        raise SetupError(
            "git_failed", f"Cannot run git in {root}: {error.strerror}. Is Git installed?"
        ) from None


def _checked(output: process.Finished, command: str, root: Path) -> process.Finished:
    if output.status != 0:
        raise SetupError(
            "git_failed",
            f"`git {command}` failed in {root}. Run it there to see why.",
            stderr_tail=output.stderr_tail,
        )
    return output
