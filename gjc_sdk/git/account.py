"""What would be lost with a linked worktree. Nothing in the repository is written.

It does not look for known dangers. It goes through every file, and every entry of the worktree's
own Git directory, and lists all that it cannot show to be in a commit or to be disposable.

It starts from `read_status`, which also gives a report its uncommitted files. But Git trusts
timestamps and filters, and does not look everywhere, so each file's bytes are compared as well.
"""

from __future__ import annotations

import asyncio
import filecmp
import hashlib
import os
import re
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import attrs

from gjc_sdk._base.time import Deadline
from gjc_sdk.core import Place
from gjc_sdk.errors import SetupError
from gjc_sdk.git.changes import git, read_status
from gjc_sdk.git.disposable import Cache, cache_in, is_litter

SAVED = "refs/gjc-sdk/saved"
"""Where `clean` puts the commits that it would otherwise leave without a name."""

# The entries of a worktree's Git directory that are read below, or that hold no work.
_UNDERSTOOD = re.compile(
    r"HEAD|(ORIG|FETCH|REBASE)_HEAD|AUTO_MERGE|MERGE_RR|(COMMIT|TAG)_EDITMSG|commondir|gitdir|info"
    r"|logs|refs|reftable|index|sharedindex\.\w+|fsmonitor--daemon.*|config\.worktree|\.DS_Store"
)
_MEANINGS = {
    "locked": "a lock from `git worktree lock`",
    "modules": "the repositories of submodules",
    "rebase-(merge|apply)": "a rebase in progress",
    "MERGE_(HEAD|MODE|AUTOSTASH)": "a merge in progress",
    "CHERRY_PICK_HEAD|REVERT_HEAD|sequencer": "a cherry-pick or revert in progress",
    "BISECT_.*": "a bisection in progress",
    "(MERGE|SQUASH)_MSG": "the draft of a commit message",
}
_OWN_REFS = ("refs/worktree", "refs/bisect", "refs/rewritten")
_SPARSE_SETTINGS = ("core.sparsecheckout", "index.sparse")


@attrs.define(kw_only=True)
class Account:
    """What only one worktree holds. Paths start at its root.

    Attributes:
        uncommitted: Files that are not as committed, on disk or in the index.
        converted: Committed files that a checkout would not give back byte for byte, as when a
            filter strips a notebook's output.
        ignored: Files that Git ignores, apart from caches and copies of the user's own.
        repositories: Folders with a repository or a worktree of their own, submodules too.
        in_git: What else Git holds for it, in words.
        former_commits: The tips of what it once had checked out or fetched, and no branch has.
    """

    uncommitted: list[str] = attrs.Factory(list)
    converted: list[str] = attrs.Factory(list)
    ignored: list[str] = attrs.Factory(list)
    repositories: list[str] = attrs.Factory(list)
    in_git: list[str] = attrs.Factory(list)
    former_commits: list[str] = attrs.Factory(list)


def git_dir_of(repo: Place, root: Path) -> Path | None:
    """Find Git's directory for the linked worktree at `root`, even if that folder is gone."""
    for pointer in repo.common_dir.glob("worktrees/*/gitdir"):
        with suppress(OSError):
            marker = pointer.parent / os.fsdecode(pointer.read_bytes()).removesuffix("\n")
            if marker.parent.resolve() == root.resolve():
                return pointer.parent
    return None


def operation_in(git_dir: Path) -> str | None:
    """Say in words what Git is in the middle of in a checkout, such as a rebase."""
    names = [entry.name for entry in git_dir.iterdir()]
    found = (w for name, w in _MEANINGS.items() if any(re.fullmatch(name, n) for n in names))
    return next((words for words in found if words.endswith("in progress")), None)


async def take_account(repo: Place, root: Path, git_dir: Path, deadline: Deadline) -> Account:
    """Account for a linked worktree, or raise if any of it cannot be read."""
    account = Account()
    try:
        await _account_for_git(account, repo, git_dir, deadline)
        if os.path.lexists(root):
            await _account_for_files(account, root, repo.root, deadline)
        else:
            words = ("diff-index", "--cached", "--name-only", "-z", "HEAD", "--")
            staged = await git(repo.root, deadline, *words, env={"GIT_DIR": str(git_dir)})
            account.uncommitted = staged.split("\0")[:-1]
    except OSError as error:
        message = f"Cannot read {error.filename or root}: {error.strerror}."
        raise SetupError("unreadable_file", message) from None
    return account


async def on_no_branch(
    root: Path, deadline: Deadline, commits: Iterable[str], *, git_dir: Path | None = None
) -> list[str]:
    """Return the tips of those commits that no branch or tag has, and that are not saved."""
    lasting = ("--branches", "--tags", "--remotes", f"--glob={SAVED}")
    words = ("rev-list", "--parents", "--ignore-missing", "--stdin", "--not", *lasting, "--")
    env = {"GIT_NO_REPLACE_OBJECTS": "1"} | ({"GIT_DIR": str(git_dir)} if git_dir else {})
    stdin = "".join(f"{commit}\n" for commit in commits).encode()
    listing = await git(root, deadline, *words, env=env, stdin=stdin)
    rows = [line.split() for line in listing.splitlines()]
    parents = {parent for row in rows for parent in row[1:]}
    return [row[0] for row in rows if row[0] not in parents]


async def _account_for_git(
    account: Account, repo: Place, git_dir: Path, deadline: Deadline
) -> None:
    async def lines(*arguments: str) -> list[str]:
        env = {"GIT_DIR": str(git_dir)}
        return (await git(repo.root, deadline, *arguments, env=env)).splitlines()

    async def settings(folder: Path) -> set[str]:
        file = folder / "config.worktree"
        listed = await lines("config", f"--file={file}", "--list") if file.exists() else []
        return {line for line in listed if not line.startswith(_SPARSE_SETTINGS)}

    for entry in sorted(git_dir.iterdir()):
        if not _UNDERSTOOD.fullmatch(entry.name):
            known = (words for name, words in _MEANINGS.items() if re.fullmatch(name, entry.name))
            account.in_git.append(next(known, str(entry)))
    refs = await lines("for-each-ref", "--format=%(refname)", *_OWN_REFS)
    account.in_git += [f"the reference {ref}" for ref in refs]
    # A new worktree gets a copy of the main checkout's.
    if await settings(git_dir) - await settings(repo.common_dir):
        account.in_git.append("settings of its own")
    if await on_no_branch(repo.root, deadline, ["HEAD"], git_dir=git_dir):
        account.in_git.append("commits that are on no branch")
    if not await lines("rev-list", "--ignore-missing", "--max-count=1", "HEAD", "--"):
        account.in_git.append("a branch that has no commit yet")
        return
    former = ["ORIG_HEAD", "REBASE_HEAD", *await lines("rev-list", "--walk-reflogs", "HEAD", "--")]
    if (fetched := git_dir / "FETCH_HEAD").exists():
        former += re.findall(r"^\w+", os.fsdecode(fetched.read_bytes()), re.MULTILINE)
    account.former_commits = await on_no_branch(repo.root, deadline, former, git_dir=git_dir)


async def _account_for_files(account: Account, root: Path, users: Path, deadline: Deadline) -> None:
    status = await read_status(root, deadline, ignored=True)
    changed = {path for path, entry in status.files.items() if entry != "!"}
    ignored = {path.removesuffix("/") for path in status.files.keys() - changed}
    listing = await git(root, deadline, "ls-tree", "-r", "-z", "HEAD") if status.head else ""
    rows = (record.split("\t", 1) for record in listing.split("\0")[:-1])
    committed = {path: entry.split()[2] for entry, path in rows if " blob " in entry}

    def go_through() -> list[str]:
        differing = []
        for path, is_ignored, caches in _walk(root, ignored):
            if PurePosixPath(path).name == ".git":
                account.repositories.append(path.removesuffix(".git"))
            elif path in changed:
                continue
            elif path in committed:
                differing += [path] * (not _is_blob(root / path, committed[path]))
            elif is_litter(root, path) or (is_ignored and any(has(root / path) for has in caches)):
                continue
            elif is_ignored:
                account.ignored += [path] * (not _is_copy(root, users, path))
            else:
                changed.add(path)
        return differing

    if differing := await asyncio.to_thread(go_through):
        account.converted = await _not_given_back(root, deadline, differing)
    account.uncommitted = sorted(changed)


def _walk(root: Path, ignored: set[str]) -> Iterator[tuple[str, bool, list[Cache]]]:
    """Yield each file, link and inner `.git`, whether Git ignores it, and the caches around it."""
    folders: list[tuple[str, bool, list[Cache]]] = [("", False, [])]
    while folders:
        folder, all_ignored, caches = folders.pop()
        if folder and os.path.lexists(root / folder / ".git"):
            yield f"{folder}.git", all_ignored, caches
            continue
        for entry in sorted((root / folder).iterdir()):
            path, mode = folder + entry.name, entry.lstat().st_mode
            is_ignored = all_ignored or path in ignored
            if stat.S_ISDIR(mode):
                cache = cache_in(entry)
                folders.append((f"{path}/", is_ignored, [*caches, cache] if cache else caches))
            elif path != ".git" and (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
                yield path, is_ignored, caches


def _is_copy(root: Path, other: Path, path: str) -> bool:
    """Say whether another checkout has the same file, as after `copy`, and not through a link."""
    ours, theirs = root / path, other / path
    with suppress(OSError):
        if theirs.parent.resolve().is_relative_to(root):
            return False
        if ours.is_symlink() or theirs.is_symlink():
            return ours.readlink() == theirs.readlink()
        return filecmp.cmp(ours, theirs, shallow=False)
    return False


def _is_blob(file: Path, blob: str) -> bool:
    """Say whether a file's bytes, or a link's target, are the Git object of this id."""
    algorithm = "sha1" if len(blob) == 40 else "sha256"
    digest = hashlib.new(algorithm, b"blob %d\0" % file.lstat().st_size, usedforsecurity=False)
    if file.is_symlink():
        digest.update(os.readlink(bytes(file)))  # noqa: PTH115 - a Path would tidy the target
    else:
        with file.open("rb") as content:
            hashlib.file_digest(content, lambda: digest)
    return digest.hexdigest() == blob


async def _not_given_back(root: Path, deadline: Deadline, paths: list[str]) -> list[str]:
    """Check files out afresh, through LFS or whatever converts them, and compare the bytes."""
    with tempfile.TemporaryDirectory() as scratch:
        env, fresh = {"GIT_INDEX_FILE": f"{scratch}/index"}, Path(scratch, "files")
        await git(root, deadline, "read-tree", "HEAD", env=env)
        words = ("checkout-index", "-z", "--stdin", f"--prefix={fresh}/")
        await git(root, deadline, *words, env=env, stdin=os.fsencode("\0".join(paths)))
        same, *_ = await asyncio.to_thread(filecmp.cmpfiles, root, fresh, paths, shallow=False)
    return sorted(set(paths) - set(same))
