"""The one way to read a user's file, and the one way to write or lock one."""

from __future__ import annotations

import fcntl
import io
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gjc_sdk._base.text import decode
from gjc_sdk._base.time import Deadline
from gjc_sdk.errors import GjcError, UsageError

STAGED = ".gjc-sdk-new"
"""Ends the name of a file that is being written, so that one which a kill left can be found."""

_LOOK_SECONDS = 2.0


def read_text(path: Path, *, limit: int) -> str:
    """Read a text file of at most `limit` bytes."""
    try:
        with path.open("rb") as file:
            return read_stream(file, str(path), limit=limit)
    except OSError as error:
        raise UsageError("unreadable_file", f"Cannot read {path}: {error.strerror}.") from None


def read_lines(path: Path, *, limit: int) -> str:
    """Read a text file, whatever its editor ends a line with."""
    return io.StringIO(read_text(path, limit=limit), newline=None).read()


def read_stream(stream: BinaryIO, name: str, *, limit: int) -> str:
    """Read text of at most `limit` bytes, without reading on when there is more."""
    data = stream.read(limit + 1)
    if len(data) > limit:
        raise UsageError("input_too_large", f"{name} is over the limit of {limit:,} bytes.")
    return decode(data, name)


def write_atomically(
    path: Path, data: bytes, *, mode: int | None = None, owner_of: Path | None = None
) -> None:
    """Replace a file whole or not at all. A symlink stays a symlink.

    Args:
        mode: The most that the file may permit. The umask takes from it, as for any new file.
            Without it, an existing file keeps its permissions.
        owner_of: What a new file takes its owner from. An existing file keeps its own.
    """
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    exists = target.exists()
    kept = stat.S_IMODE(target.stat().st_mode) if exists and mode is None else None
    at_first = mode or (0o600 if exists else 0o666)
    staged = target.with_name(f".{target.name}.{os.urandom(4).hex()}{STAGED}")
    descriptor = os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, at_first)
    try:
        with os.fdopen(descriptor, "wb") as file:
            if like := target if exists else owner_of:
                give_owner(descriptor, like=like)
            if kept is not None:
                os.fchmod(descriptor, kept)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        staged.replace(target)
    finally:
        staged.unlink(missing_ok=True)


def make_private(folder: Path) -> None:
    """Make a folder of the state directory, and that too, for their owner alone."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)


def give_owner(made: Path | int, *, like: Path) -> None:
    """Under sudo or `docker exec`, what we write must stay open to the user whom it is for."""
    with suppress(FileNotFoundError, PermissionError):  # Only root can give a file away.
        status = like.stat()
        os.chown(made, status.st_uid, status.st_gid)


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
        patience = Deadline(_LOOK_SECONDS)
        while _is_refused(descriptor, fcntl.LOCK_EX):
            # `is_locked` shares the lock while it looks, and only an owner refuses to share.
            if _is_refused(descriptor, fcntl.LOCK_SH) or patience.expired:
                raise if_taken
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            time.sleep(0.001)
        yield
    finally:
        os.close(descriptor)


def is_locked(path: Path) -> bool:
    """Say whether somebody holds a file's lock."""
    with suppress(OSError), path.open("rb") as file:
        return _is_refused(file.fileno(), fcntl.LOCK_SH)
    return False


def _is_refused(descriptor: int, kind: int) -> bool:
    """Try to take a lock. Some network file systems have none, and then nobody refuses."""
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextmanager
def in_turn(path: Path) -> Iterator[None]:
    """Wait for a lock that everybody holds only for a moment."""
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
