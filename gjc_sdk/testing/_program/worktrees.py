"""The Git worktree that a new session can be given."""

from __future__ import annotations

import os
import re
import subprocess

from . import host, repository
from .codec import digest, utf8
from .errors import GjcError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .store import Store


def prepare(store: Store, cwd: str, name: object) -> dict[str, Any]:
    root = repository.locate(cwd).get("worktreeRoot")
    if root is None or not isinstance(name, str | None) or str(name).startswith(("-", ".")):
        raise GjcError("invalid_input", "A worktree needs a Git repository and a branch name.")

    def git(*arguments: str) -> bool:
        argv = ["git", "-C", root, *arguments]
        return not subprocess.run(argv, input=b"", capture_output=True, check=False).returncode

    path = _path(store, root, name or "detached")
    if path.startswith(f"{root}/") and not git("check-ignore", "-q", path):
        raise _failed("worktree_bucket_not_ignored")
    if not store.legacy and any(s.cwd == path and s.reachable for s in host.everyone(store)):
        raise GjcError("worktree_in_use", "A live session holds the worktree.")
    if not (reused := os.path.isdir(path)):
        branch = ["--detach"]
        if name:
            known = git("show-ref", "--verify", f"refs/heads/{name}")
            branch = [name] if known else ["-b", name]
        if not git("worktree", "add", path, *branch):
            raise _failed("git worktree add failed")
    return {"enabled": True, "cwd": path, "created": not reused, "reused": reused, "branch": name}


def _path(store: Store, root: str, name: str) -> str:
    if store.legacy:
        return f"{root}.gajae-code-worktrees/{name.replace('/', '-')}"
    parent, repo = os.path.split(root)
    bucket = (os.environ.get("GJC_WORKTREE_DIR") or "{repo}/.worktrees").replace("{repo}", repo)
    slug = re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")
    folder = f"{slug}-{digest(utf8(name))[:8]}"
    return os.path.realpath(os.path.join(parent, os.path.expanduser(bucket), folder))


def _failed(cause: str) -> GjcError:
    return GjcError("spawn_failed", f"Unable to prepare lifecycle worktree: {cause}")
