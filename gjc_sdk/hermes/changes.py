"""Changing several files as one: all conflicts first, then every file or none."""

from __future__ import annotations

import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, Self

import attrs

from gjc_sdk._base.files import give_owner, write_atomically
from gjc_sdk._base.records import Document
from gjc_sdk._base.time import now
from gjc_sdk.errors import UsageError
from gjc_sdk.storage.saved import locked

PRIVATE = 0o600


@attrs.frozen(kw_only=True)
class FileChange:
    """One file that changed, or would.

    Attributes:
        diff: A unified diff. For a settings file it is an outline of the changed keys, in which
            only the values that gjc-sdk writes are shown. It is empty for the install record, and
            for a skill's file that comes or goes whole or that was edited.
    """

    path: str
    action: Literal["create", "update", "remove"]
    diff: str = attrs.field(repr=False)

    def to_dict(self) -> dict[str, str]:
        """Return it as plain data."""
        return attrs.asdict(self)


@attrs.frozen(kw_only=True)
class InstallChanges(Document):
    """What was done to a directory, or with `dry_run` what would be.

    Attributes:
        backup: The folder with copies of what `force` replaced.
        notes: What the operator should know.
        commands: What to run next, quoted for a shell.
    """

    schema: ClassVar[str] = "gjc-sdk.changes"

    directory: str
    dry_run: bool
    files: tuple[FileChange, ...]
    backup: str | None = None
    notes: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()


class FileWrite(NamedTuple):
    """Replaces what was read as `before`. `None` stands for no file."""

    path: Path
    before: bytes | None
    after: bytes | None
    mode: int | None = None
    diff: str = ""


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


def _permits(path: Path, mode: int | None) -> bool:
    """Say whether a file is as writing it with this mode would leave it, under some umask."""
    has = mode_of(path) or 0
    return mode is None or (has & stat.S_IRWXU == mode & stat.S_IRWXU and not has & ~mode)


class Plan:
    """The writes to one directory. Nothing is touched before `apply`.

    Within `with`, the directory is held against a second process.

    Attributes:
        first, last: Writes of our own bookkeeping, made around the others and not reported.
    """

    def __init__(
        self, directory: Path, backups: Path, *, force: bool = False, dry_run: bool = False
    ) -> None:
        self.directory = directory
        self.force = force
        self.notes: list[str] = []
        self.first: list[FileWrite] = []
        self.last: list[FileWrite] = []
        self.writes: list[FileWrite] = []
        self._dry_run = dry_run
        self._backup = backups / now().strftime("%Y%m%dT%H%M%S.%fZ")
        self._conflicts: dict[str, Path] = {}
        self._copied: dict[str, Path] = {}
        self._lock = ExitStack()
        self._held = False

    def __enter__(self) -> Self:
        # One that does not exist yet is made, and held, only when there is something to write.
        if self.directory.is_dir() and not self._dry_run:
            self._hold()
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.close()

    def _hold(self) -> None:
        advice = "Nothing was changed. Try again when it has ended."
        self._lock.enter_context(locked(self.directory, str(self.directory), advice))
        self._held = True

    def write(
        self,
        path: Path,
        before: bytes | None,
        after: bytes | None,
        *,
        mode: int | None = None,
        diff: str = "",
    ) -> None:
        """Plan a write, unless it would change nothing."""
        if before != after or (after is not None and not _permits(path, mode)):
            self.writes.append(FileWrite(path, before, after, mode, diff))

    def conflict(self, path: Path, cause: str) -> None:
        """Note that a write would cost the user something of their own."""
        self._conflicts[cause] = path
        self.keep_copy(path, cause)

    def keep_copy(self, path: Path, cause: str) -> None:
        """Back up a file that changes with or without `force`."""
        self._copied[cause] = path

    def apply(self, commands: Iterable[str] = ()) -> InstallChanges:
        if self._conflicts and not self.force:
            raise UsageError(
                "conflict",
                f"{' '.join(self._conflicts)} Nothing was changed. To go ahead all the same, "
                f"pass --force, which keeps copies in {self._backup.parent}.",
            )
        writes = [*self.first, *self._copies(), *self.writes, *self.last]
        if writes and not self._dry_run:
            if not self._held:
                _make_folder(self.directory, 0o777)
                self._hold()
            _commit(writes, self.directory)
        return InstallChanges(
            directory=str(self.directory),
            dry_run=self._dry_run,
            files=tuple(map(_described, self.writes)),
            backup=str(self._backup) if self._copied else None,
            notes=(*self._copied, *self.notes),
            commands=tuple(commands),
        )

    def _copies(self) -> Iterator[FileWrite]:
        for path in dict.fromkeys(self._copied.values()):
            inside = path.is_relative_to(self.directory)
            # Under its own name, an agent could take the copy of a skill for a second skill.
            name = f"{path.relative_to(self.directory) if inside else path.name}.bak"
            yield FileWrite(self._backup / name, None, content_of(path), PRIVATE)


def _commit(writes: list[FileWrite], directory: Path) -> None:
    as_read = {write.path: write.before for write in reversed(writes)}
    for path, before in as_read.items():
        if content_of(path) != before:
            raise UsageError(
                "changed_meanwhile",
                f"Another program has just changed {path}. Nothing was changed. Try again.",
            )
    done = []
    try:
        for write in writes:
            done.append((write.path, content_of(write.path), mode_of(write.path)))
            _place(write.path, write.after, write.mode, directory)
    except BaseException:
        for path, before, mode in reversed(done):
            with suppress(OSError):
                if (content_of(path), mode_of(path)) != (before, mode):
                    _place(path, before, mode, directory)
                    if mode is not None:
                        path.chmod(mode)  # As it was, whatever the umask.
        raise


def _place(path: Path, content: bytes | None, mode: int | None, directory: Path) -> None:
    if content is not None:
        _make_folder(path.parent, 0o700 if mode == PRIVATE else 0o777)
        write_atomically(path, content, mode=mode, owner_of=path.parent)
        return
    path.unlink(missing_ok=True)
    with suppress(OSError):  # At the first folder that is not empty.
        for folder in path.parents:
            if directory not in folder.parents:
                return
            folder.rmdir()


def _make_folder(folder: Path, mode: int) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent, 0o777)
        folder.mkdir(mode, exist_ok=True)
        give_owner(folder, like=folder.parent)


def _described(write: FileWrite) -> FileChange:
    if write.before is None:
        return FileChange(path=str(write.path), action="create", diff=write.diff)
    action: Literal["update", "remove"] = "remove" if write.after is None else "update"
    return FileChange(path=str(write.path), action=action, diff=write.diff)
