"""The one way to read a user's file, and the one way to write or lock one."""

from __future__ import annotations

import fcntl
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gjc_sdk._base.text import decode
from gjc_sdk.errors import GjcError, UsageError


def read_text(path: Path, *, limit: int) -> str:
    """Read a text file of at most `limit` bytes."""
    try:
        with path.open("rb") as file:
            return read_stream(file, str(path), limit=limit)
    except OSError as error:
        raise UsageError("unreadable_file", f"Cannot read {path}: {error.strerror}.") from None


def read_stream(stream: BinaryIO, name: str, *, limit: int) -> str:
    """Read text of at most `limit` bytes, without reading on when there is more."""
    data = stream.read(limit + 1)
    if len(data) > limit:
        raise UsageError("input_too_large", f"{name} is over the limit of {limit:,} bytes.")
    return decode(data, name)


def write_atomically(path: Path, data: bytes, *, mode: int | None = None) -> None:
    """Replace a file whole or not at all.

    A symlink stays a symlink. An existing file keeps its owner, and without `mode` its permissions.
    """
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    if mode is None:
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o644
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    staged = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
            with suppress(FileNotFoundError, PermissionError):
                old = target.stat()
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
        staged.chmod(mode)
        staged.replace(target)
    finally:
        staged.unlink(missing_ok=True)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn a failure to write where a user said into an error that names the place."""
    try:
        yield
    except OSError as error:
        raise UsageError("unwritable_file", f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def storing(path: Path, *also: type[Exception]) -> Iterator[None]:
    """Turn a full disk or a damaged file in the state directory into an error that names it."""
    failures: tuple[type[Exception], ...] = (OSError, *also)
    try:
        yield
    except failures as error:
        raise GjcError(
            "storage_failed",
            f"Cannot use {path}: {getattr(error, 'strerror', None) or error}. "
            "Free some space or name another state directory, and start again.",
        ) from error


@contextmanager
def exclusively(path: Path, if_taken: GjcError) -> Iterator[None]:
    """Hold the lock of a directory, or of a file that is made if need be. It dies with us."""
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT, 0o600)
    try:
        with suppress(OSError):  # Some network file systems have no such locks.
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise if_taken from None
        yield
    finally:
        os.close(descriptor)
