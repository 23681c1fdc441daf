"""The skills and templates that ship with the package."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Literal

from gjc_sdk._base.files import write_atomically, writing_to
from gjc_sdk._base.paths import user_path
from gjc_sdk.errors import UsageError

_PACKAGE = Path(__file__).parent


def data_dir(name: Literal["skills", "templates"]) -> Path:
    """A wheel holds them inside the package, and a checkout beside it."""
    packaged = _PACKAGE / name
    return packaged if packaged.is_dir() else _PACKAGE.parent / name


NAMES = ("direct-sdk.py", "direct-sdk.ts", "starter.py")


def read_template(name: str) -> str:
    """Return the text of `direct-sdk.py`, `direct-sdk.ts` or `starter.py`."""
    if name not in NAMES:
        raise UsageError("invalid_argument", f"The templates are {', '.join(NAMES)}.")
    return (data_dir("templates") / name).read_text(encoding="utf-8")


def write_templates(directory: str | os.PathLike[str], *, force: bool = False) -> list[Path]:
    """Write every template into a directory, and return their paths.

    Args:
        force: Replace files of the same names that differ. Without it, nothing is written.
    """
    files = {user_path(directory) / name: read_template(name).encode() for name in NAMES}
    with writing_to(Path(directory)):
        for path, data in files.items():
            if not force and path.exists() and path.read_bytes() != data:
                raise UsageError(
                    "file_exists",
                    f"{path} differs from the template, so nothing was written. "
                    "Name another directory, or replace it with --force.",
                )
        for path, data in files.items():
            write_atomically(path, data, mode=0o755)
    return list(files)
