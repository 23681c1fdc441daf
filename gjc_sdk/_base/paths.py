"""The one way to read a path that somebody gave."""

from __future__ import annotations

import fcntl
import os
import re
from contextlib import suppress
from pathlib import Path

from gjc_sdk._base.text import excerpt
from gjc_sdk.errors import UsageError

_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})")
_F_GETPATH: int | None = getattr(fcntl, "F_GETPATH", None)
_MAXPATHLEN = 1024


def user_path(path: str | os.PathLike[str], base: Path = Path()) -> Path:
    """Return the absolute path that is meant. A relative one is taken from `base`.

    It may start with `~`, or with a variable that names a directory, such as `$HOME`. No other
    variable is expanded, so no secret can get into a message, and reading twice changes nothing.
    """
    text = os.fspath(path)
    if "\0" in text:
        raise _bad(text, "It holds a NUL.")
    first, *rest = Path(text).parts or ("",)
    if hit := _VARIABLE.fullmatch(first):
        name = hit[1] or hit[2]
        if not Path(first := os.environ.get(name, "")).is_absolute():
            raise _bad(text, f"The variable {name} is not set to an absolute path.")
    try:
        place = (base / Path(first).expanduser()).absolute()
    except RuntimeError:
        raise _bad(text, f"{excerpt(first)} is nobody's home directory.") from None
    for part in rest:
        place /= part
        if _VARIABLE.fullmatch(part) and not os.path.lexists(place):
            raise _bad(text, f"A variable may stand only at its start, so write {part} out.")
    return place


def is_whole(path: str) -> bool:
    """Say whether a path means the same in every working directory."""
    return user_path(path, Path("/a")) == user_path(path, Path("/b"))


def program_path(program: str | os.PathLike[str], base: Path = Path()) -> str:
    """Read a program's path as `user_path` does. A bare name is left for `PATH`."""
    if isinstance(program, str) and os.sep not in program:
        return program
    return str(user_path(program, base))


def real_path(path: Path) -> Path:
    """Return the one name of what exists, so that two names of it compare equal.

    macOS finds a folder by any case and any Unicode form of its name, and `resolve` keeps those.
    """
    real = path.resolve(strict=True)
    if _F_GETPATH is not None:
        with suppress(OSError):  # One that we may not open keeps the name that it was given.
            descriptor = os.open(real, os.O_RDONLY | os.O_NONBLOCK)
            try:
                name = fcntl.fcntl(descriptor, _F_GETPATH, bytes(_MAXPATHLEN))
            finally:
                os.close(descriptor)
            return Path(os.fsdecode(name.partition(b"\0")[0]))
    return real


def _bad(text: str, cause: str) -> UsageError:
    return UsageError("invalid_argument", f"'{excerpt(text)}' is not a path. {cause}")
