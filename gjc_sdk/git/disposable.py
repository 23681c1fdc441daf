"""Which untracked files of a checkout are certainly nobody's work. In doubt, a file is work."""

from __future__ import annotations

import os
from pathlib import Path, PurePosixPath

from gjc_sdk.core import is_runtime_state, repository

# The tag alone is not enough: people also put it on data that a backup is to leave out.
_TAGGED = (".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox", ".nox", "target")
_PARTS_OF_A_VENV = {
    *("bin", "etc", "include", "lib", "lib64", "man", "share"),
    *(".DS_Store", ".gitignore", ".lock", "CACHEDIR.TAG", "pyvenv.cfg"),
}


def is_litter(root: Path, path: str) -> bool:
    """Say whether GJC, Python or the Finder left this file, whether or not Git ignores it."""
    if path == "node_modules":
        # GJC links the main checkout's into each worktree.
        main = repository(root).main_checkout
        is_link = main != root and (root / path).is_symlink()
        return is_link and os.path.realpath(root / path) == os.path.realpath(main / path)
    name = PurePosixPath(path)
    is_bytecode = name.suffix == ".pyc" and name.parent.name == "__pycache__"
    return is_bytecode or name.name == ".DS_Store" or is_runtime_state(path)


def is_cache(folder: Path) -> bool:
    """Say whether a tool fills this folder, and can fill it again. It holds for ignored files."""
    if folder.name == "node_modules":
        return folder.with_name("package.json").is_file()
    if folder.name in _TAGGED:
        return (folder / "CACHEDIR.TAG").is_file()
    if folder.suffix == ".egg-info":
        return (folder / "PKG-INFO").is_file()
    # `python -m venv .` makes one of a folder that has other uses too.
    is_venv = (folder / "pyvenv.cfg").is_file()
    return is_venv and {entry.name for entry in folder.iterdir()} <= _PARTS_OF_A_VENV
