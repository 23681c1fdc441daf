"""Having Git ignore what GJC puts into a checkout.

GJC keeps a session's token and copies of its tools' output there, and an agent's `git add -A`
would commit them. A current GJC also makes its worktrees there, and only if Git ignores their
folder. The lines go into `info/exclude`, which every worktree shares and no commit holds.
"""

from __future__ import annotations

import asyncio
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from gjc_sdk._base.files import exclusively
from gjc_sdk._base.text import excerpt, printable
from gjc_sdk._base.time import Deadline
from gjc_sdk.discover.repository import Place, git_environment, locate
from gjc_sdk.discover.runtime_state import EXCEPTIONS, PATTERNS, SESSION_FOLDERS, is_runtime_state
from gjc_sdk.errors import GjcError, SetupError
from gjc_sdk.transport import process

_HEADING = "# GJC's own files, added by gjc-sdk"
# Git judges a name whether or not its file exists.
_STATE_SAMPLES = (".gjc/state/sdk/session.json", ".gjc/_session-id/state/state.json")
# It has no `!` rule for the session's work, since that would outrank the user's own rules.
_IN_A_SESSION = "/.*\n" + "".join(f"/{folder}/\n" for folder in SESSION_FOLDERS)
_DEFAULT_FOLDER = "{repo}/.worktrees"
_PATTERN_CHARACTERS = re.compile(r"[\\*?\[]")
_LOCK_SECONDS = 1.0
_LOOK_SECONDS = 0.05
_MAX_BYTES = 16 * 2**20

_log = logging.getLogger("gjc_sdk")


class Ignorer:
    """Has Git ignore the state of each session that a client is about to contact.

    It starts no process while it can write the lines. Where it cannot, the call goes on, since
    the session's state is there already, and `notes` says so.
    """

    def __init__(self, notes: set[str]) -> None:
        self._notes = notes
        self._failed: set[Place] = set()

    async def __call__(self, cwd: str | Path, deadline: Deadline) -> None:
        place = locate(cwd)
        if place is None or not place.in_git:
            return
        _ignore_from_within(place.path / ".gjc")
        if place in self._failed:
            return
        if await _exclude(place, PATTERNS, EXCEPTIONS, deadline):
            self._failed.add(place)
            if problem := await ignore_state(place, deadline):
                self._notes.add(problem)
                _log.warning("%s", problem)  # A watcher or a write has no `warnings`.


def _ignore_from_within(folder: Path) -> None:
    """Put a `.gitignore` into the state itself, where no rule of a folder above can undo it.

    A `!` rule beats `info/exclude`, and a branch can have one, or an agent write one.
    """
    wanted = dict.fromkeys(folder.glob("_session-*"), _IN_A_SESSION) | {folder / "state": "*\n"}
    for inner, lines in wanted.items():
        # It is there already, GJC has made no such folder, or that is not ours to write in.
        with suppress(OSError):
            if not (folder.is_symlink() or inner.is_symlink()):
                with (inner / ".gitignore").open("x", encoding="ascii") as file:
                    file.write(f"{_HEADING}\n{lines}")


@contextmanager
def ignoring_new_state(place: Place | None) -> Iterator[None]:
    """Ignore state from within as it appears, in a checkout and in the repository's worktrees.

    The Coordinator starts a session and prompts it in one call, so we get no turn in between.
    """
    if place is None or not place.in_git:
        yield
        return

    def look() -> None:
        _ignore_from_within(place.path / ".gjc")
        for pointer in place.common_dir.glob("worktrees/*/gitdir"):
            with suppress(OSError):
                marker = pointer.parent / os.fsdecode(pointer.read_bytes()).removesuffix("\n")
                _ignore_from_within(marker.parent / ".gjc")

    async def keep_looking() -> None:
        while True:
            look()
            await asyncio.sleep(_LOOK_SECONDS)

    looking = asyncio.create_task(keep_looking())
    try:
        yield
    finally:
        looking.cancel()
        look()


async def before_start(cwd: str | Path, deadline: Deadline, *, worktree: bool = False) -> None:
    """Have Git ignore the state of a session that is to start, or refuse to start it.

    Args:
        worktree: GJC will make a worktree, and may put it inside the repository.
    """
    if (place := locate(cwd)) is None:
        return
    if problem := await ignore_state(place, deadline):
        raise SetupError("state_not_ignored", problem, certainty="not-applied")
    # GJC would report this only as `spawn_failed`.
    if worktree and (problem := await ignore_worktrees(place, deadline)):
        raise SetupError("worktree_bucket_not_ignored", problem, certainty="not-applied")


async def ignore_state(place: Place, deadline: Deadline) -> str | None:
    """Have Git ignore GJC's runtime state. If Git still would not, say why and what to do."""
    if not place.in_git:
        return None
    failure = await _exclude(place, PATTERNS, EXCEPTIONS, deadline)
    if not await _would_add(place.path, _STATE_SAMPLES, deadline):
        return None
    harm = f"A commit in {place.path} could take in GJC's runtime state, with a session's token."
    return _advice(harm, failure, place.root, (*PATTERNS, *EXCEPTIONS))


async def ignore_worktrees(place: Place, deadline: Deadline) -> str | None:
    """Do the same for the folder of GJC's worktrees, if that lies inside the repository."""
    root = place.main_checkout  # Every linked worktree shares its folder.
    folder = _worktree_folder(root)
    if not place.in_git or root not in folder.parents:
        return None
    harm = f"GJC makes worktrees in {folder}, and only if Git ignores that folder."
    return await _ignore_folder(place, root, folder, harm, deadline)


async def ignore_records(folder: Path, deadline: Deadline) -> None:
    """Have Git ignore the folder of the Coordinator's records, or refuse that folder."""
    place = next(filter(None, map(locate, (folder, *folder.parents))), None)
    if place is None or not place.in_git or folder.is_relative_to(place.common_dir):
        return
    inside = folder.relative_to(place.root).as_posix()
    if is_runtime_state(f"{inside}/"):
        return
    harm = f"A commit could take in the Coordinator's records, which it keeps in {folder}."
    tracked = await _git(place.root, ["ls-files", "-z", "--", f":(literal){inside}"], deadline)
    problem: str | None
    if folder == place.root or tracked:
        # Ignoring it would hide the user's own new files there.
        problem = printable(f"{harm} Choose a state root that holds nothing which Git tracks.")
    else:
        problem = await _ignore_folder(place, place.root, folder, harm, deadline)
    if problem:
        raise SetupError("state_not_ignored", problem, certainty="not-applied")


async def _ignore_folder(
    place: Place, root: Path, folder: Path, harm: str, deadline: Deadline
) -> str | None:
    inside = folder.relative_to(root).as_posix()
    lines = ["/" + _PATTERN_CHARACTERS.sub(r"\\\g<0>", inside).replace("\n", "?") + "/"]
    failure = await _exclude(place, lines, (), deadline)
    if not await _would_add(root, [f"./{inside}/.gjc-worktree-probe"], deadline):
        return None
    return _advice(harm, failure, root, lines)


async def tracked_state(place: Place, deadline: Deadline) -> str | None:
    """Say which runtime state a checkout tracks already, since no pattern keeps that out."""
    if not place.in_git:
        return None
    arguments = ["ls-files", "-z", "--", ":(glob)**/.gjc/**"]
    if (listed := await _git(place.root, arguments, deadline)) is None:
        return f"Git could not tell whether {printable(str(place.root))} tracks GJC's state."
    if not (tracked := list(filter(is_runtime_state, listed))):
        return None
    return (
        f"Git tracks GJC's runtime state, which can hold a session's token and its tools' output: "
        f"{excerpt(tracked[0])}{f' and {len(tracked) - 1} more' if tracked[1:] else ''}. Remove it "
        "with `git rm --cached`, and replace any secret that a commit has given away."
    )


def _advice(harm: str, failure: str | None, root: Path, lines: Sequence[str]) -> str:
    cause = failure or "Another of Git's ignore rules, which starts with `!`, takes it back in."
    return printable(
        f"{harm} {cause} Mend that, or end {root / '.gitignore'} with a line for each of: "
        + " ".join(lines)
    )


async def _exclude(
    place: Place, patterns: Sequence[str], exceptions: Sequence[str], deadline: Deadline
) -> str | None:
    """Add lines to `info/exclude` unless it has the patterns, or say why that failed.

    We only append, in one write, so that nothing which another program writes is lost.
    """
    path = place.common_dir / "info" / "exclude"
    wanted = set(map(os.fsencode, patterns))

    def append() -> None:
        old = _content(path)
        if wanted.issubset(old.splitlines()):
            return
        end = b"\r\n" if b"\r\n" in old else b"\n"
        lines = b"".join(os.fsencode(line) + end for line in (_HEADING, *patterns, *exceptions))
        with path.open("ab") as file:
            file.write(lines if not old or old.endswith(b"\n") else end + lines)

    try:
        if wanted.issubset(_content(path).splitlines()):
            return None
        path.parent.mkdir(exist_ok=True)
        # The lock only spares the file a second copy of the lines, so it is not worth a failure.
        waiting = deadline.within(_LOCK_SECONDS)
        while not waiting.expired:
            with suppress(GjcError), exclusively(path.parent, GjcError("file_in_use", "")):
                append()
                return None
            await waiting.pause(0.01)
        append()
    except OSError as error:
        return f"{path} cannot be written: {error.strerror}."
    return None


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


async def _would_add(cwd: Path, names: Sequence[str], deadline: Deadline) -> bool:
    """Say whether Git would add one of these. A Git that cannot run there adds nothing."""
    stdin = os.fsencode("".join(f"{name}\0" for name in names))
    ignored = await _git(cwd, ["check-ignore", "--no-index", "-z", "--stdin"], deadline, stdin)
    return ignored is not None and len(ignored) < len(names)


async def _git(
    cwd: Path, arguments: Sequence[str], deadline: Deadline, stdin: bytes = b""
) -> list[str] | None:
    """Return the names that Git lists, or `None` if it cannot tell."""
    try:
        output = await process.run(
            ["git", "-c", "core.fsmonitor=false", *arguments],
            verb=f"git {arguments[0]}",
            cwd=cwd,
            env=git_environment(),
            deadline=deadline,
            max_bytes=_MAX_BYTES,
            stdin=stdin,
        )
    except (GjcError, OSError):
        return None
    # `check-ignore` exits 1 when it lists nothing.
    return os.fsdecode(output.stdout).split("\0")[:-1] if output.status in (0, 1) else None


def _worktree_folder(root: Path) -> Path:
    """Read `GJC_WORKTREE_DIR` as GJC does: from the repository's parent, symlinks unresolved."""
    template = os.environ.get("GJC_WORKTREE_DIR", "").strip() or _DEFAULT_FOLDER
    if template == "~" or template.startswith("~/"):
        template = str(Path(template).expanduser())
    return Path(os.path.normpath(root.parent / template.replace("{repo}", root.name)))
