"""What a checkout holds beyond its commit, though `git status` calls it clean."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from gjc_sdk._base.time import Deadline
from gjc_sdk.core import repository
from gjc_sdk.git.changes import git
from gjc_sdk.git.disposable import cache_in, is_litter


async def tracked_times(root: Path, deadline: Deadline) -> dict[str, float | None]:
    """Give the time of each tracked file's last change, or `None` for one that is missing."""
    names = (await git(root, deadline, "ls-files", "-z", "--recurse-submodules")).split("\0")[:-1]
    return await asyncio.to_thread(lambda: {name: changed_at(root / name) for name in names})


def changed_at(path: Path) -> float | None:
    with suppress(OSError):
        stat = path.lstat()
        # Installers link files from a cache, and each new link counts as a change to all.
        return stat.st_ctime if stat.st_nlink == 1 else stat.st_mtime
    return None


def untracked_since(
    root: Path, tracked: Collection[str], since: datetime, *, in_packages: bool
) -> Iterator[str]:
    """Yield the untracked files and empty folders that are newer than this, ignored or not.

    Caches are passed over, and so are installed packages unless `in_packages` is set.
    """
    holders = {os.fspath(parent) for name in tracked for parent in Path(name).parents}

    def is_passed_over(folder: Path) -> bool:
        if folder.name == "node_modules" or (folder / "pyvenv.cfg").is_file():
            return not in_packages
        return folder.name in ("__pycache__", ".gjc") or cache_in(folder) is not None

    def walk(folder: Path) -> Iterator[str]:
        for path in (path for path in folder.iterdir() if path.name != ".git"):
            name = os.fspath(path.relative_to(root))
            if name in tracked:
                continue
            with suppress(OSError):
                is_folder = path.is_dir() and not path.is_symlink()
                if name in holders:
                    yield from walk(path)
                elif is_folder and is_passed_over(path):
                    continue
                elif is_folder and any(path.iterdir()) and not (path / ".git").exists():
                    yield from walk(path)
                elif (changed_at(path) or 0) > since.timestamp() and not is_litter(root, name):
                    yield name

    yield from walk(root)


def leads_astray(root: Path, name: str, since: datetime) -> bool:
    """Say whether a file is a link that leaves its checkout, for one of ours or for a new file.

    It would lead there from a fresh checkout too, and so hide that the commit lacks the file.
    """
    if not (link := root / name).is_symlink():
        return False
    if Path(os.path.normpath(Path("x", name).parent / link.readlink())).is_relative_to("x"):
        return False
    target = Path(os.path.realpath(link))
    is_ours = any(map(target.is_relative_to, (root, repository(root).main_checkout)))
    return is_ours or (
        not target.is_char_device() and (changed_at(target) or 0) > since.timestamp()
    )


async def lend_ignored(root: Path, other: Path, but: Collection[str], deadline: Deadline) -> None:
    """Link what Git ignores here into another checkout, except what holds one of these files."""
    options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
    names = {
        name.rstrip("/") for name in (await git(root, deadline, "ls-files", *options)).split("\0")
    }
    barred = {os.fspath(part) for name in but for part in (Path(name), *Path(name).parents)}
    for name in sorted(names - barred - {""}):
        link = other / name
        if link.name != "__pycache__" and link.parent.resolve() == link.parent:
            with suppress(OSError):  # It is there already, or the commit has no folder for it.
                link.symlink_to(root / name)
