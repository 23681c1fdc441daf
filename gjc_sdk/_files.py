"""The one way to read a user's file, and the one way to write a file."""

from __future__ import annotations

import os
import stat
import tempfile
from pathlib import Path
from typing import BinaryIO

from gjc_sdk._text import decode
from gjc_sdk.errors import UsageError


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

    A symlink stays a symlink. Without `mode`, an existing file keeps its permissions.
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
        staged.chmod(mode)
        staged.replace(target)
    finally:
        staged.unlink(missing_ok=True)
