"""Changing several files as one: all conflicts first, then every file or none."""

from __future__ import annotations

import difflib
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

import attrs

from gjc_sdk._base.files import write_atomically
from gjc_sdk._base.records import Document
from gjc_sdk._base.text import REDACTED, scrub_text
from gjc_sdk._base.time import now
from gjc_sdk.errors import UsageError

PRIVATE = 0o600

_CHAT_ID = re.compile(r'(?<="chat_id": )"[^"]*"')


@attrs.frozen(kw_only=True)
class FileChange:
    """One file that changed, or would.

    Attributes:
        diff: A unified diff with secrets and chat ids masked. It is empty for the install
            record, and for a skill's file that comes or goes whole.
    """

    path: str
    action: Literal["create", "update", "remove"]
    diff: str = attrs.field(repr=False)


@attrs.frozen(kw_only=True)
class Changes(Document):
    """What was done to a directory, or with `dry_run` what would be.

    Attributes:
        backup: The folder with copies of what `force` replaced.
        notes: What the operator should know.
        commands: What to run next, spelled for a shell.
    """

    schema: ClassVar[str] = "gjc-sdk.changes"

    directory: str
    dry_run: bool
    files: tuple[FileChange, ...]
    backup: str | None = None
    notes: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()


class _Write(NamedTuple):
    path: Path
    before: bytes | None
    after: bytes | None
    mode: int | None
    quiet: bool


@contextmanager
def file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(
            "unwritable_file",
            f"Cannot use {error.filename or 'a file'}: {error.strerror}. Nothing was changed.",
        ) from None


def content_of(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def mode_of(path: Path) -> int | None:
    return stat.S_IMODE(path.stat().st_mode) if path.exists() else None


class Plan:
    """The writes to one directory. Nothing is touched before `apply`."""

    def __init__(self, directory: Path, backups: Path, *, force: bool) -> None:
        self.directory = directory
        self.force = force
        self.notes: list[str] = []
        self._backup = backups / now().strftime("%Y%m%dT%H%M%S.%fZ")
        self._writes: list[_Write] = []
        self._conflicts: dict[str, Path] = {}

    def write(
        self,
        path: Path,
        before: bytes | None,
        after: bytes | None,
        *,
        mode: int | None = None,
        quiet: bool = False,
    ) -> None:
        """Replace what was read as `before`. `None` stands for no file; `quiet` shows no diff."""
        if before != after or (after is not None and mode not in (None, mode_of(path))):
            self._writes.append(_Write(path, before, after, mode, quiet))

    def conflict(self, path: Path, cause: str) -> None:
        """Note that a write would cost the user something of their own."""
        self._conflicts[cause] = path

    def apply(self, *, dry_run: bool, commands: Iterable[str] = ()) -> Changes:
        if self._conflicts and not self.force:
            raise UsageError(
                "conflict",
                f"{' '.join(self._conflicts)} Nothing was changed. To go ahead all the same, "
                f"pass --force, which keeps copies in {self._backup.parent}.",
            )
        if not dry_run:
            _commit([*self._copies(), *self._writes], self.directory)
        return Changes(
            directory=str(self.directory),
            dry_run=dry_run,
            files=tuple(map(_described, self._writes)),
            backup=str(self._backup) if self._conflicts else None,
            notes=(*self._conflicts, *self.notes),
            commands=tuple(commands),
        )

    def _copies(self) -> Iterator[_Write]:
        for path in dict.fromkeys(self._conflicts.values()):
            inside = path.is_relative_to(self.directory)
            # Under its own name, an agent could take the copy of a skill for a second skill.
            name = f"{path.relative_to(self.directory) if inside else path.name}.bak"
            yield _Write(self._backup / name, None, content_of(path), PRIVATE, True)


def _commit(writes: list[_Write], directory: Path) -> None:
    for write in writes:
        if content_of(write.path) != write.before:
            raise UsageError(
                "changed_meanwhile",
                f"Another program has just changed {write.path}. Nothing was changed. Try again.",
            )
    done = []
    try:
        for write in writes:
            done.append((write.path, write.before, mode_of(write.path)))
            _place(write.path, write.after, write.mode, directory)
    except BaseException:
        for path, before, mode in reversed(done):
            with suppress(OSError):
                if (content_of(path), mode_of(path)) != (before, mode):
                    _place(path, before, mode, directory)
        raise


def _place(path: Path, content: bytes | None, mode: int | None, directory: Path) -> None:
    if content is not None:
        path.parent.mkdir(mode=0o700 if mode == PRIVATE else 0o777, parents=True, exist_ok=True)
        write_atomically(path, content, mode=mode)
        return
    path.unlink(missing_ok=True)
    with suppress(OSError):  # At the first folder that is not empty.
        for folder in path.parents:
            if directory not in folder.parents:
                return
            folder.rmdir()


def _described(write: _Write) -> FileChange:
    before, after = (
        (content or b"").decode(errors="replace").splitlines()
        for content in (write.before, write.after)
    )
    # No lines of context: next to our entries lie the user's keys.
    lines = difflib.unified_diff(before, after, str(write.path), str(write.path), n=0, lineterm="")
    diff = "" if write.quiet else _CHAT_ID.sub(REDACTED, scrub_text("\n".join(lines)))
    if write.before is None:
        return FileChange(path=str(write.path), action="create", diff=diff)
    return FileChange(
        path=str(write.path), action="remove" if write.after is None else "update", diff=diff
    )
