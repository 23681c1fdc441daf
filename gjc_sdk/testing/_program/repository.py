"""Where a directory lies in Git, found without starting `git`."""

from __future__ import annotations

import os


def locate(directory: str) -> dict[str, str]:
    """`worktreeRoot` and `commonDir`; empty if the directory is gone or outside Git."""
    if not os.path.isdir(directory):
        return {}
    root = os.path.realpath(directory)
    while not os.path.exists(git := os.path.join(root, ".git")):
        if root == os.path.dirname(root):
            return {}
        root = os.path.dirname(root)
    if os.path.isfile(git):
        git = os.path.join(root, _line(git).removeprefix("gitdir: "))
    if os.path.isfile(link := os.path.join(git, "commondir")):
        git = os.path.join(git, _line(link))
    return {"worktreeRoot": root, "commonDir": os.path.realpath(git)}


def _line(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read()).rstrip("\n")


def diff(cwd: str) -> list[dict[str, str]]:
    """The unstaged changes, a file an item. GJC shows no others."""
    import re
    import subprocess

    argv = ["git", "-c", "core.quotePath=false", "diff", "--no-ext-diff", "--no-color"]
    text = subprocess.run(argv, cwd=cwd, capture_output=True, check=False).stdout
    found = []
    for body in re.split(r"(?m)^(?=diff --git )", text.decode(errors="replace"))[1:]:
        path = body.partition("\n")[0].rpartition(" b/")[2]
        found.append({"id": path, "path": path, "body": body})
    return found
