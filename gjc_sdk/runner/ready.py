"""Making a new checkout ready for work: its submodules, the ignored files it needs, its set-up."""

from __future__ import annotations

import asyncio
import os
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gjc_sdk._base.text import excerpt, printable
from gjc_sdk._base.time import Deadline
from gjc_sdk.core import repository
from gjc_sdk.errors import GjcError, SetupError
from gjc_sdk.git.changes import git, run_git
from gjc_sdk.git.disposable import is_litter
from gjc_sdk.runner.shell import run_command, run_program

SETUP_FAILED = "setup_failed"
INCLUDE_FILE = ".worktreeinclude"

_PACKAGES = "node_modules"
# Where the file system can, the copy shares the original's blocks. GNU's does so by itself.
_CLONE = ("/bin/cp", "-c") if sys.platform == "darwin" else ("cp",)


def setup_failed(message: str, output: str = "") -> SetupError:
    return SetupError(SETUP_FAILED, printable(message), stderr_tail=output)


async def make_ready(
    directory: Path,
    source: Path,
    deadline: Deadline,
    *,
    copy: Sequence[str] = (),
    setup: str | None = None,
    overwrite: bool = True,
) -> None:
    """Make a checkout ready, or raise `setup_failed` with the output as its `stderr_tail`.

    Args:
        source: The root of the user's checkout, which is only read.
        overwrite: Whether a copy replaces an ignored file that is there already.
    """
    root = repository(directory).root
    try:
        if is_litter(root, _PACKAGES):  # Through GJC's link, an install would change the user's.
            if setup is None:
                await copy_packages(repository(root).main_checkout, root, deadline)
            if (root / _PACKAGES).is_symlink():
                (root / _PACKAGES).unlink()
        if root != source:
            await _add_submodules(root, source, deadline)
            for name in await _to_copy(root, source, deadline, copy):
                if overwrite or not os.path.lexists(root / name):
                    await asyncio.to_thread(_copy, source / name, root / name)
    except OSError as error:
        raise setup_failed(f"Cannot prepare {error.filename}: {error.strerror}.") from None
    except GjcError as error:
        raise setup_failed(error.message, error.stderr_tail or "") from error
    if setup is not None and not (ran := await run_command(setup, directory, deadline)).ok:
        raise setup_failed(f"The set-up {ran.ending}.", ran.output)


async def copy_packages(source: Path, root: Path, deadline: Deadline) -> None:
    """Give a checkout its own copy of another's `node_modules`, unless it has such a folder.

    A workspace's relative links then lead to this checkout's code, and not to the other's.
    """
    theirs, ours, part = source / _PACKAGES, root / _PACKAGES, root / f".{_PACKAGES}.part"
    if not theirs.is_dir() or (os.path.lexists(ours) and not is_litter(root, _PACKAGES)):
        return
    await asyncio.to_thread(shutil.rmtree, part, ignore_errors=True)
    ran = await run_program([*_CLONE, "-RPp", f"{theirs}/.", str(part)], root, deadline)
    if not ran.ok:
        await asyncio.to_thread(shutil.rmtree, part, ignore_errors=True)
        raise setup_failed(f"The copying of {theirs} {ran.ending}.", ran.output)
    ours.unlink(missing_ok=True)
    part.rename(ours)
    if (await run_git(root, deadline, "check-ignore", "--quiet", _PACKAGES)).status != 0:
        (ours / ".gitignore").write_text("*\n")


async def run_checkout_hook(root: Path, deadline: Deadline) -> None:
    """Run `post-checkout` as Git does for a new worktree, and raise `setup_failed` if it fails."""
    # Our own calls of Git turn hooks off, so they would not find this one.
    found = await run_program(["git", "rev-parse", "--git-path", "hooks"], root, deadline)
    hook = root / found.output / "post-checkout"
    if found.ok and hook.is_file() and os.access(hook, os.X_OK):
        head = (await git(root, deadline, "rev-parse", "HEAD")).strip()
        ran = await run_program([str(hook), "0" * len(head), head, "1"], root, deadline)
        if not ran.ok:
            raise setup_failed(f"Git's post-checkout hook {ran.ending}.", ran.output)


async def _add_submodules(root: Path, source: Path, deadline: Deadline) -> None:
    """Check out those that the source has, from its own clones, which needs no network."""
    if not (root / ".gitmodules").is_file():
        return
    for entry in await _listed(root, deadline, "config", "-z", "--file=.gitmodules", "--list"):
        key, _, path = entry.partition("\n")
        if not key.endswith(".path") or not (source / path / ".git").exists():
            continue
        if (root / path).is_dir() and not (root / path / ".git").exists():
            name = key.removesuffix(".path")
            local = [f"{name}.url={source / path}", f"{name}.active=true"]
            options = [w for s in (*local, "protocol.file.allow=always") for w in ("-c", s)]
            update = ("submodule", "update", "--checkout", "--", path)
            with suppress(SetupError):  # The commit may be one that only the real origin has.
                await git(root, deadline, *options, *update)
            if (root / path / ".git").exists():
                with suppress(SetupError):
                    url = await git(source / path, deadline, "config", "remote.origin.url")
                    await git(root / path, deadline, "config", "remote.origin.url", url.strip())
            await git(root, deadline, *update)
        if (root / path / ".git").exists():
            await _add_submodules(root / path, source / path, deadline)


async def _to_copy(root: Path, source: Path, deadline: Deadline, copy: Sequence[str]) -> list[str]:
    async def untracked(*patterns: str) -> set[str]:
        names = await _listed(source, deadline, "ls-files", "-z", "-o", "-i", *patterns)
        # A name with a closing slash is another repository, such as another task's worktree.
        files = (name for name in names if not name.endswith("/") and not is_litter(source, name))
        return await asyncio.to_thread(set, files)

    named = await untracked(*(f"--exclude={pattern}" for pattern in copy)) if copy else set()
    for plain in (pattern.strip("/") for pattern in copy if not re.search(r"[*?\[!\\]", pattern)):
        if not (os.path.lexists(root / plain) or any(f"/{plain}/" in f"/{n}/" for n in named)):
            raise setup_failed(f"copy names '{excerpt(plain)}', which {source} does not have.")
    wanted = set(named)
    if (source / INCLUDE_FILE).is_file():
        wanted |= await untracked(f"--exclude-from={INCLUDE_FILE}")
    # Nothing is written through a link, which may lead into the user's checkout.
    direct = (name for name in wanted if (root / name).parent.resolve() == (root / name).parent)
    wanted = await asyncio.to_thread(set, direct)
    ignored: set[str] = set()
    if wanted:
        listing = os.fsencode("".join(f"./{name}\0" for name in wanted))
        with suppress(SetupError):  # It fails if it finds none.
            found = await git(root, deadline, "check-ignore", "-z", "--stdin", stdin=listing)
            ignored = {name.removeprefix("./") for name in found.split("\0")[:-1]}
    for name in sorted((named & wanted) - ignored):
        if not os.path.lexists(root / name):
            raise setup_failed(
                f"copy names '{excerpt(name)}', which Git does not ignore in {root}, so it could "
                "be committed. Add it to .gitignore and commit that, or to .git/info/exclude."
            )
    return sorted(ignored)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    # A link to a file is copied as that file, since it may lead nowhere from the new place.
    shutil.copy2(source, target, follow_symlinks=source.is_file())


async def _listed(root: Path, deadline: Deadline, *arguments: str) -> list[str]:
    return (await git(root, deadline, *arguments)).split("\0")[:-1]
