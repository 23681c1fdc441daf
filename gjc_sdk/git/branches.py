"""Which branch an agent may be put to work on.

GJC names a worktree's branch after the worktree. If that branch or that worktree exists, GJC uses
it as it is, and the agent would commit onto the user's work. So we look first.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

import attrs

from gjc_sdk._base.names import folded
from gjc_sdk._base.text import excerpt, printable
from gjc_sdk._base.time import Deadline
from gjc_sdk.core import Place
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.git.changes import git, read_status

REFUSALS = ("branch_exists", "branch_in_use")

# What `git check-ref-format --branch` refuses, and whitespace, which GJC does.
_NOT_A_BRANCH = re.compile(
    r"^(?:-|HEAD$|@$)|(?:^|/)(?:[./]|$)|\.lock(?:/|$)|\.\.|\.$|@\{|[\s\x00-\x1f\x7f~^:?*\[\\]"
    r"|[\ud800-\udfff]"
)
# What Git reads as a reference of another kind, or as a commit's id, before it tries a branch.
_NOT_ONLY_A_BRANCH = re.compile(
    r"(refs|heads|tags|remotes|worktrees|main-worktree)/.*|stash|auto_merge|[0-9a-f]{40,}"
    r"|((orig|fetch|merge|rebase|revert|cherry_pick|bisect)_)?head"
)
_MAX_NAME_BYTES = 200


def is_branch_name(name: object) -> bool:
    is_valid = isinstance(name, str) and not _NOT_A_BRANCH.search(name)
    return is_valid and len(str(name).encode()) <= _MAX_NAME_BYTES


@attrs.frozen
class Branches:
    """A repository's branches at one moment.

    Attributes:
        local: For each one, where it is checked out.
        remote: Those of its remotes, as `origin/main`.
        namesakes: Its tags and remotes, whose names Git also reads as commits.
    """

    repo: Place
    local: Mapping[str, Path | None]
    remote: tuple[str, ...]
    namesakes: tuple[str, ...]

    async def check_for_task(self, name: str, deadline: Deadline, *, may_exist: bool) -> None:
        """Refuse a branch that a task may not work on. Only `branch` sets `may_exist`."""
        if name not in self.local:
            self._check_new(name)
        elif not may_exist:
            raise _exists(
                f"The branch '{name}' exists already. Choose another name, or delete that branch. "
                f'To have the agent commit onto it, set branch = "{name}".',
            )
        elif (checkout := self.local[name]) == self.repo.main_checkout:
            raise _in_use(
                f"The branch '{name}' is checked out in {checkout}. Switch to another branch "
                "there, or run the task in that checkout, with no worktree."
            )
        else:
            await self._check_committed(name, deadline)

    async def check_for_session(self, name: str, deadline: Deadline) -> None:
        """Refuse a worktree's name that is a branch's. A worktree that exists is what it names.

        So a session can be started where one was before, once all work there is committed.
        """
        if name not in self.local:
            self._check_new(name)
        elif self.local[name] in (None, self.repo.main_checkout):
            raise _exists(
                f"The branch '{name}' exists already. Choose another name. To have the agent "
                "commit onto it, check it out yourself and start the session in that directory."
            )
        else:
            await self._check_committed(name, deadline)

    async def _check_committed(self, name: str, deadline: Deadline) -> None:
        checkout = self.local[name]
        if checkout and checkout.is_dir() and (await read_status(checkout, deadline)).files:
            raise _in_use(
                f"The branch '{name}' has uncommitted work in {checkout}, which the agent could "
                "commit or undo. Commit or stash it, or start in that directory, with no worktree."
            )

    def _check_new(self, name: str) -> None:
        wanted = folded(name)
        if _NOT_ONLY_A_BRANCH.fullmatch(wanted) or wanted in map(folded, self.namesakes):
            raise _exists(f"Git would take '{name}' for another reference. Choose another name.")
        for other in self.local:
            # Where file names ignore case, as on macOS, the two would be one branch.
            theirs = folded(other)
            if f"{theirs}/".startswith(f"{wanted}/") or wanted.startswith(f"{theirs}/"):
                raise _exists(f"A branch '{name}' would clash with '{other}'. Choose another name.")
        for other in self.remote:
            if wanted in (folded(other), folded(short := other.partition("/")[2])):
                raise _exists(
                    f"A new branch '{name}' would be taken for '{other}', and lack its commits. "
                    f"Choose another name, or make a local branch of that one and name '{short}' "
                    "as the task's branch."
                )


async def read_branches(repo: Place, deadline: Deadline) -> Branches:
    local: dict[str, Path | None] = {}
    remote, namesakes = [], []
    kinds = ("refs/heads", "refs/remotes", "refs/tags")
    words = ("for-each-ref", "--format=%(refname) %(worktreepath)%00", *kinds)
    listing = await git(repo.root, deadline, *words) if repo.in_git else ""
    for record in listing.split("\0\n")[:-1]:
        ref, _, checkout = record.partition(" ")
        _, kind, name = ref.split("/", 2)
        if kind == "heads":
            local[name] = Path(checkout).resolve() if checkout else None
        elif kind == "tags" or name.endswith("/HEAD"):
            namesakes.append(name.removesuffix("/HEAD"))
        else:
            remote.append(name)
    return Branches(repo, local, tuple(remote), tuple(namesakes))


async def check_worktree(repo: Place | None, name: str | None, deadline: Deadline) -> None:
    """Refuse to start a session in a worktree where the agent would meet somebody's work."""
    if repo is not None and isinstance(name, str):
        await (await read_branches(repo, deadline)).check_for_session(name, deadline)


async def claim(repo: Place, name: str, deadline: Deadline, *, may_exist: bool) -> str | None:
    """Check a task's branch before its session is made. Returns the name if the branch is new."""
    if not is_branch_name(name):
        raise UsageError("invalid_argument", f"'{excerpt(str(name))}' cannot name a Git branch.")
    branches = await read_branches(repo, deadline)
    await branches.check_for_task(name, deadline, may_exist=may_exist)
    return None if name in branches.local else name


async def if_made(repo: Place, claimed: str | None, deadline: Deadline) -> str | None:
    """After a failed start, keep a claim only if GJC got as far as making the branch."""
    try:
        return (
            claimed if claimed and claimed in (await read_branches(repo, deadline)).local else None
        )
    except GjcError:
        return None


def _exists(message: str) -> UsageError:
    return UsageError("branch_exists", printable(message))


def _in_use(message: str) -> UsageError:
    return UsageError("branch_in_use", printable(message))
