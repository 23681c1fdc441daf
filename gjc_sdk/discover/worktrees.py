"""Whether GJC can make worktrees for a repository.

A current GJC keeps them in a folder inside the repository, and refuses to make one unless Git
ignores that folder. It reports the refusal only as `spawn_failed`, so we check beforehand.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

from gjc_sdk._base.text import printable
from gjc_sdk._base.time import Deadline
from gjc_sdk.discover.repository import Place
from gjc_sdk.errors import GjcError
from gjc_sdk.transport import process

_DEFAULT_FOLDER = "{repo}/.worktrees"
_PATTERN_CHARACTERS = re.compile(r"[\\*?\[]")
_NOT_IGNORED = 1


async def ignore_advice(repo: Place, deadline: Deadline) -> str | None:
    """Say which line Git needs in order to ignore the worktrees' folder.

    Returns `None` if Git ignores it, if it lies outside the repository, or if Git cannot tell.
    """
    if not repo.in_git:
        return None
    # Every linked worktree shares the folder of the main checkout.
    root = repo.common_dir.parent if repo.common_dir.name == ".git" else repo.root
    folder = _folder(root)
    if root not in folder.parents:
        return None
    inside = folder.relative_to(root).as_posix()
    # A pattern that ends in a slash fits a folder that does not exist yet only through a file.
    paths = f"./{inside}", f"./{inside}/.gjc-worktree-probe"
    try:
        output = await process.run(
            ["git", "check-ignore", "--", *paths],
            verb="git check-ignore",
            cwd=root,
            deadline=deadline,
            max_bytes=2**16,
        )
    except (GjcError, OSError):
        return None
    if output.status != _NOT_IGNORED:
        return None
    pattern = _PATTERN_CHARACTERS.sub(r"\\\g<0>", inside)
    return printable(
        f"GJC makes worktrees in {folder}, and only if Git ignores that folder. "
        f"Add this line to {root / '.gitignore'}: /{pattern}/"
    )


def _folder(root: Path) -> Path:
    """Read `GJC_WORKTREE_DIR` as GJC does: from the repository's parent, symlinks unresolved."""
    template = os.environ.get("GJC_WORKTREE_DIR", "").strip() or _DEFAULT_FOLDER
    if template == "~" or template.startswith("~/"):
        template = str(Path(template).expanduser())
    return Path(os.path.normpath(root.parent / template.replace("{repo}", root.name)))
