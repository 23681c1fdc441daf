"""Which untracked files of a checkout are certainly nobody's work. In doubt, a file is work.

Lying in a tool's folder is not enough, since people and agents put files there and patch them.
"""

from __future__ import annotations

import base64
import csv
import filecmp
import glob
import hashlib
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gjc_sdk.core import is_written_by_gjc, repository

Cache = Callable[[Path], bool]
"""Says whether a file in a tool's folder is one that the tool wrote, and can write again."""

_TOX = r"[^/]+/(log/[^/]+\.log|\.tox-info\.json|file\.lock)"
# The tag alone is not enough: people also put it on data that a backup is to leave out.
_TAGGED = {
    ".mypy_cache": r"\d+\.\d+/.+\.(json|ff|db(-shm|-wal)?)|missing_stubs",
    ".pytest_cache": r"README\.md|v/.+",
    ".ruff_cache": r"\d[\d.]+/\d+",
    ".tox": _TOX,
    ".nox": _TOX,
    "target": r"\.rust\w+\.json|([^/]+/)?(debug|release)/"
    r"(\.cargo-lock|[^/]+\.d|(\.fingerprint|build|deps|incremental)/.+)",
}
_MARKERS = r"\.gitignore|\.lock|CACHEDIR\.TAG"
_EGG_INFO = (
    r"PKG-INFO|(not-)?zip-safe|(SOURCES|dependency_links|entry_points|requires|top_level)\.txt"
)
_BARE_VENV = (
    r"pyvenv\.cfg|bin/((?i:(de)?activate)(\.\w+|_this\.py)?|pydoc\.bat|python[\d.]*)"
    r"|lib(64)?/[^/]+/site-packages/(_virtualenv\.(py|pth)|[^/]+\.(virtualenv|dist-info/RECORD))"
)
# What npm, pnpm and Yarn write once they have installed everything.
_INSTALL_STAMPS = (".package-lock.json", ".modules.yaml", ".yarn-state.yml", ".yarn-integrity")
_NODE_CACHES = r"\.(cache|vite|vite-temp|bin)/.+|\.pnpm/lock\.yaml|\.pnpm-workspace-state.*\.json"
_PACKAGE = re.compile(r"(\.pnpm/[^/]+/node_modules/)?(@[^/]+/)?[^/]+/")


def is_litter(root: Path, path: str) -> bool:
    """Say whether GJC, Python or the Finder left this file, whether or not Git ignores it."""
    file = root / path
    if path == "node_modules":
        # GJC links the main checkout's into each worktree.
        main = repository(root).main_checkout
        is_link = main != root and file.is_symlink()
        return is_link and os.path.realpath(file) == os.path.realpath(main / path)
    return _is_bytecode(file) or file.name == ".DS_Store" or is_written_by_gjc(path)


def cache_in(folder: Path) -> Cache | None:
    """Return the test for a folder that a tool fills. It holds only for files that Git ignores."""
    if folder.name == "node_modules" and folder.with_name("package.json").is_file():
        stamps = (folder / name for name in _INSTALL_STAMPS)
        times = [stamp.stat().st_mtime_ns for stamp in stamps if stamp.is_file()]
        return partial(_is_from_npm, folder, min(times)) if times else None
    if folder.name in _TAGGED and (folder / "CACHEDIR.TAG").is_file():
        return lambda file: _is_named(folder, _TAGGED[folder.name], file) or _is_built(file)
    if folder.suffix == ".egg-info" and (folder / "PKG-INFO").is_file():
        return partial(_is_named, folder, _EGG_INFO)
    if (folder / "pyvenv.cfg").is_file():
        return partial(_is_from_pip, folder, _recorded_in(folder))
    return None


def _is_bytecode(file: Path) -> bool:
    if file.suffix != ".pyc" or file.parent.name != "__pycache__":
        return False
    try:
        with file.open("rb") as content:
            return content.read(4)[2:] == b"\r\n"  # Every Python's magic number ends so.
    except OSError:
        return False


def _is_named(folder: Path, pattern: str, file: Path) -> bool:
    return bool(re.fullmatch(f"{_MARKERS}|{pattern}", file.relative_to(folder).as_posix()))


def _is_built(file: Path) -> bool:
    """Say whether this is Cargo's copy of a program or library in `deps`."""
    twins = file.parent.glob(f"deps/{glob.escape(file.stem.replace('-', '_'))}*")
    return any(filecmp.cmp(file, twin, shallow=False) for twin in twins)


def _is_from_npm(folder: Path, installed_at: int, file: Path) -> bool:
    path = file.relative_to(folder).as_posix()
    if file.is_symlink() or path in _INSTALL_STAMPS or re.fullmatch(_NODE_CACHES, path):
        return True
    package = _PACKAGE.match(path)
    is_packaged = package is not None and (folder / package[0] / "package.json").is_file()
    return is_packaged and file.stat().st_mtime_ns <= installed_at


def _recorded_in(venv: Path) -> dict[str, str]:
    """Return the hash that an installer noted for each file, by its path."""
    found = {}
    for record in venv.glob("lib*/*/site-packages/*.dist-info/RECORD"):
        for row in csv.reader(os.fsdecode(record.read_bytes()).splitlines()):
            if row[1:]:
                found[os.path.normpath(record.parent.parent / row[0])] = row[1]
    return found


def _is_from_pip(venv: Path, recorded: dict[str, str], file: Path) -> bool:
    if file.is_symlink() or _is_named(venv, _BARE_VENV, file):
        return True
    if str(file) not in recorded:
        return False
    with file.open("rb") as content:
        digest = base64.urlsafe_b64encode(hashlib.file_digest(content, "sha256").digest())
    return recorded[str(file)] == f"sha256={digest.decode().rstrip('=')}"
