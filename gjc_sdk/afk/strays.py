"""Work that a merge of a worktree's branch would miss, though its status shows none."""

from __future__ import annotations

from pathlib import Path

import attrs

from gjc_sdk._base.time import Deadline
from gjc_sdk.git.changes import git
from gjc_sdk.git.reflog import reflog

_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


@attrs.frozen
class Strays:
    """How a worktree stood before an attempt.

    Attributes:
        moves: The length of its own reflog.
        stashes: Those of the repository, which its worktrees share.
    """

    root: Path
    git_dir: Path
    base: str
    branch: str | None
    moves: int
    stashes: frozenset[str]

    @classmethod
    async def before(
        cls, root: Path, git_dir: Path, base: str, branch: str | None, deadline: Deadline
    ) -> Strays:
        moves, stashes = await reflog(root, deadline), await _stashes(root, deadline)
        return cls(root, git_dir, base, branch, len(moves), frozenset(stashes))

    async def found(self, deadline: Deadline) -> list[str]:
        """Say in a clause each what the attempt has left elsewhere, or undone."""
        found = [
            f"a {kind} is unfinished"
            for name, kind in _UNFINISHED.items()
            if (self.git_dir / name).exists()
        ]
        for stash, subject in (await _stashes(self.root, deadline)).items():
            place = subject.partition(": ")[0].rpartition(" ")[2]
            if stash not in self.stashes and place in (self.branch, "branch)"):
                found.append(f"a part is in the stash {stash[:8]}")
        if dropped := await self._lacking(self.base, deadline):
            found.append(f"its branch has lost the commit {dropped[0][:8]}")
        moves = await reflog(self.root, deadline)
        new = moves[: len(moves) - self.moves]
        made = {move.commit for move in new if move.is_made}
        # What it amended or reset it meant to replace. What it walked away from is still its work.
        left = [was.commit for move, was in zip(new, moves[1:], strict=False) if move.is_checkout]
        for tip in made.intersection(left):
            if stray := [commit for commit in await self._lacking(tip, deadline) if commit in made]:
                found.append(f"its commit {stray[0][:8]} is not on its branch")
        return found

    async def _lacking(self, tip: str, deadline: Deadline) -> list[str]:
        """List the commits of `tip` that HEAD has in no form, not even rebased or amended."""

        async def side(option: str) -> list[tuple[str, str, str]]:
            options = (option, "--cherry-pick", "--no-merges", "-z", "--format=%H %at %s")
            log = await git(self.root, deadline, "log", *options, f"HEAD...{tip}", "--")
            return [line.partition(" ") for line in log.split("\0")[:-1]]

        kept = {origin for _, _, origin in await side("--left-only")}
        return [commit for commit, _, origin in await side("--right-only") if origin not in kept]


async def _stashes(root: Path, deadline: Deadline) -> dict[str, str]:
    """Give each stash's subject, such as `WIP on main: ...` or `On (no branch): ...`."""
    lines = (await git(root, deadline, "stash", "list", "--format=%H %gs")).splitlines()
    return {stash: subject for stash, _, subject in (line.partition(" ") for line in lines)}
