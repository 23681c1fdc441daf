"""Whether a file can have been written only by the user."""

from __future__ import annotations

import grp
import os
import pwd
import shlex
import stat
from pathlib import Path

from gjc_sdk.core import locate


def why_untrusted(path: Path) -> str | None:
    """Say how somebody other than the user could have written this file, if anybody could."""
    real = path.resolve()
    for directory in (path.parent, real.parent):
        if (place := locate(directory)) is None or place.in_git:
            return "the file is inside a Git repository, where agents write. Move it out"
    # Whoever can write to a directory can replace what is in it, unless it is sticky.
    own = (real, real.parent, path.parent)
    for part in (*own, *path.parent.parents, *real.parent.parents):
        status = part.stat()
        by_group = part in own and status.st_mode & stat.S_IWGRP and not _is_private(part)
        is_sticky = stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_ISVTX
        if (by_group or status.st_mode & stat.S_IWOTH) and not is_sticky:
            return f"others can write to {part}. Run `chmod go-w {shlex.quote(str(part))}`"
        if part in own and status.st_uid not in (0, os.geteuid()):
            return f"{part} belongs to another user. Make it yours"
    return None


def _is_private(path: Path) -> bool:
    """Say whether a file's group is the user alone, as on systems whose umask is 002."""
    # With an access control list, the group's bits stand for everybody whom that names.
    if hasattr(os, "listxattr") and "system.posix_acl_access" in _attributes(path):
        return False
    try:
        user, group = pwd.getpwuid(os.geteuid()), grp.getgrgid(path.stat().st_gid)
    except KeyError:
        return False
    members = {*group.gr_mem, *(u.pw_name for u in pwd.getpwall() if u.pw_gid == group.gr_gid)}
    # A directory service may not list its users, so the name must fit too.
    return group.gr_name == user.pw_name and members <= {user.pw_name}


def _attributes(path: Path) -> list[str]:
    try:
        return os.listxattr(path)
    except OSError:  # The file system has none.
        return []
