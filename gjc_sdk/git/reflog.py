"""What was done in one checkout. Each has a reflog of its own, unless a setting turns that off."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from gjc_sdk._base.time import Deadline
from gjc_sdk.git.changes import git

_MADE = re.compile(
    r"commit|cherry-pick|revert|am:|[^:]*(?:: Merge made"
    r"|\((?:pick|reword|edit|squash|fixup|continue)\))"
)


class Move(NamedTuple):
    """One move of HEAD, to `commit`."""

    commit: str
    action: str

    @property
    def is_made(self) -> bool:
        """Whether the commit was made, and not only moved to."""
        return bool(_MADE.match(self.action))

    @property
    def is_checkout(self) -> bool:
        return self.action.startswith("checkout: ")


async def reflog(root: Path, deadline: Deadline) -> list[Move]:
    """Read HEAD's moves, newest first."""
    lines = (await git(root, deadline, "log", "-g", "--format=%H %gs", "HEAD", "--")).splitlines()
    return [Move(commit, action) for commit, _, action in (line.partition(" ") for line in lines)]
