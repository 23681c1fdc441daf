"""What an agent did to a checkout's history: where it left commits, and which files it changed."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import attrs

from gjc_sdk._base.time import Deadline
from gjc_sdk.errors import SetupError
from gjc_sdk.git.changes import git
from gjc_sdk.git.commits import contains

_SWITCH = re.compile(r"checkout: moving from (\S+) to (\S+)")


@attrs.frozen
class History:
    """A checkout that is at the commit `head`, and in which an agent has worked `since` then."""

    root: Path
    head: str
    since: datetime
    deadline: Deadline

    async def branches_left(self) -> list[str]:
        """Name the branches that it has been on, and that keep commits which it made there."""
        moves = await self._moves()
        visited = {name for _, how in moves for pair in _SWITCH.findall(how) for name in pair}
        if not (visited and (made := _made_in(moves))):
            return []
        lost = made.intersection(
            (await self._git("rev-list", *made, f"^{self.head}", "--")).split()
        )
        having = [f"--contains={commit}" for commit in lost]
        names = await self._git(
            "for-each-ref", "--format=%(refname:lstrip=2)", *having, "refs/heads"
        )
        return [name for name in names.split() if lost and name in visited]

    async def breaches(self, patterns: Sequence[str], base: str, theirs: str | None) -> list[str]:
        """Name the files that match, were there, and have been changed or deleted.

        After a merge of the user's commit `theirs`, a file must be as that brought it, unless the
        agent itself had made it so there.
        """
        protected = await matching(self.root, patterns, base, self.deadline)
        changed = await self.changed(base) & protected
        if theirs is None or (merged := await self._taken_in(theirs, base)) is None:
            return sorted(changed)
        brought = (await self._git("rev-list", f"{base}..{merged}", "--")).split()
        own = _made_in(await self._moves()).intersection(brought)
        by_agent = {name for commit in own for name in await self.changed(f"{commit}^", commit)}
        protected |= await matching(self.root, patterns, merged, self.deadline)
        return sorted((await self.changed(merged) & protected - by_agent) | (changed & by_agent))

    async def changed(self, old: str, new: str | None = None) -> set[str]:
        options = ("-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none")
        return set((await self._git("diff-tree", *options, old, new or self.head)).split("\0")[:-1])

    async def _taken_in(self, theirs: str, base: str) -> str | None:
        with suppress(SetupError):  # They have no commit in common.
            common = (await self._git("merge-base", theirs, self.head)).strip()
            return None if await contains(self.root, self.deadline, base, common) else common
        return None

    async def _moves(self) -> list[tuple[str, str]]:
        """Give each commit that the checkout has moved to, with how it did."""
        since = f"--since=@{int(self.since.timestamp())} +0000"
        log = await self._git("log", "-z", "--walk-reflogs", since, "--format=%H %gs", "HEAD", "--")
        return [line.partition(" ")[::2] for line in log.split("\0")[:-1]]

    async def _git(self, *arguments: str) -> str:
        return await git(self.root, self.deadline, *arguments)


async def matching(
    root: Path, patterns: Sequence[str], commit: str, deadline: Deadline
) -> set[str]:
    """Name a commit's files that match these patterns of a `.gitignore`."""
    options = ["-z", "--cached", "--ignored", *(f"--exclude={pattern}" for pattern in patterns)]
    with tempfile.TemporaryDirectory() as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        await git(root, deadline, "read-tree", commit, env=env)
        return set((await git(root, deadline, "ls-files", *options, env=env)).split("\0")[:-1])


def _made_in(moves: list[tuple[str, str]]) -> set[str]:
    return {commit for commit, how in moves if how.startswith("commit")}
