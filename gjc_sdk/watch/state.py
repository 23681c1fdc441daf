"""The state directory, where a watcher keeps what must outlive it."""

from __future__ import annotations

import os
from pathlib import Path

from gjc_sdk._base.files import storing, write_atomically


def default_state_dir() -> Path:
    """Return `GJC_SDK_STATE_DIR`, else `gjc-sdk` under `XDG_STATE_HOME` or `~/.local/state`."""
    if named := os.environ.get("GJC_SDK_STATE_DIR"):
        return Path(named).expanduser().absolute()
    base = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".local/state") / "gjc-sdk"


def make_private(folder: Path) -> None:
    """Make a folder of the state directory, and that too, for their owner alone."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)


def write_private(path: Path, data: bytes) -> None:
    with storing(path):
        make_private(path.parent)
        write_atomically(path, data, mode=0o600)
