"""The processes that tasks have left in their worktrees, such as a detached server.

They are named and not ended, since one may as well be the user's own.
"""

from __future__ import annotations

import functools
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

import psutil

from gjc_sdk._base.text import excerpt
from gjc_sdk.core import is_service

# A process's start is worked out from the time of boot, to the second.
_ROUNDING = timedelta(seconds=1)


class Leftovers:
    """One look at the machine's processes, taken when it is first needed."""

    def inside(self, worktree: Path, since: datetime) -> tuple[str, ...]:
        """Describe those that work in this directory and began after that time."""
        found = []
        for process, cwd in self._directories.items():
            with suppress(psutil.Error):
                if cwd.is_relative_to(worktree) and _is_left(process, since - _ROUNDING):
                    found.append(f"{excerpt(process.name(), 40)} (pid {process.pid})")
        return tuple(found)

    @functools.cached_property
    def _directories(self) -> dict[psutil.Process, Path]:
        return {p: Path(p.info["cwd"]) for p in psutil.process_iter(["cwd"]) if p.info["cwd"]}


def _is_left(process: psutil.Process, since: datetime) -> bool:
    # GJC's broker stays where it was started, and our own children end with us.
    is_ours = psutil.Process() in (process, *process.parents())
    # Another client, such as a watcher, reaches the session through a child that runs there.
    with suppress(psutil.AccessDenied):
        is_ours = is_ours or ("mcp-serve", "sdk") in pairwise(process.cmdline())
    return process.create_time() >= since.timestamp() and not (is_ours or is_service(process.pid))
