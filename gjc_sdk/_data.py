"""Where the skills and templates lie."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).parent


def data_dir(name: Literal["skills", "templates"]) -> Path:
    """A wheel holds them inside the package, and a checkout beside it."""
    packaged = _PACKAGE / name
    return packaged if packaged.is_dir() else _PACKAGE.parent / name
