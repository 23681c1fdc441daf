"""Which home Hermes will really use."""

from __future__ import annotations

import os
import re
from pathlib import Path

from gjc_sdk._base.files import read_text
from gjc_sdk._base.text import excerpt
from gjc_sdk.errors import UsageError
from gjc_sdk.transport.program import StrPath

_PROFILE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


def absolute(path: StrPath) -> Path:
    """Spell a path so that it means the same from any directory. Symlinks stay."""
    if not os.fspath(path):
        raise UsageError("invalid_argument", "A path is empty. Is a shell variable not set?")
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def effective_home(home: StrPath | None = None, profile: str | None = None) -> Path:
    """Follow Hermes's own rules, in which the active profile beats even `HERMES_HOME`."""
    if home is None:
        home = os.environ.get("HERMES_HOME", "").strip() or "~/.hermes"
    given = absolute(home)
    if given.exists() and not given.is_dir():
        raise UsageError("invalid_argument", f"{given} is not a directory. Name Hermes's home.")
    if profile is None and is_profile(given):
        return given
    root = given.parents[1] if is_profile(given) else given
    marker = root / "active_profile"
    if profile is None and marker.is_file():
        profile = read_text(marker, limit=1024).strip() or None
    name = "default" if profile is None else profile.strip().lower()
    if name == "default":
        return root
    if not _PROFILE_NAME.fullmatch(name) or not (root / "profiles" / name).is_dir():
        raise UsageError(
            "no_such_profile",
            f"{root} has no profile '{excerpt(name, 64)}'. Make it with `hermes profile create`, "
            "or name another with --profile.",
        )
    return root / "profiles" / name


def is_profile(home: Path) -> bool:
    return home.parent.name == "profiles"
