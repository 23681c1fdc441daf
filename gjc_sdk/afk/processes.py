"""Finding and ending a runner and everything that it started.

Hermes gives each command a session of its own, and a daemon loses its parent as well, so a signal
to the runner's group is not enough. A process belongs to the run if it is in that group, carries
the variable that marks the run, was seen to belong before, or descends from one that does.

GJC's broker is the exception. It serves all of a user's sessions, whoever happened to start it, so
it and what it starts are left alone.
"""

from __future__ import annotations

import os
import signal
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

import psutil

from gjc_sdk._base.time import Deadline, pauses
from gjc_sdk.core import is_service

KILL_AFTER = 5.0
_DYING = 5.0

# The process has ended meanwhile, or is another user's.
_UNREADABLE = (psutil.Error, OSError)


class ProcessTree:
    """The processes of one run.

    Attributes:
        mark: The name of the variable that the runner is started with.
        group: The runner's process group, once it has started.
    """

    def __init__(self, mark: str) -> None:
        self.mark = mark
        self.group: int | None = None
        # psutil tells a process from a later one that is given the same id.
        self._members: set[psutil.Process] = set()
        self._spared: set[psutil.Process] = set()

    def keep_track(self) -> None:
        """Note who belongs now, in case one drops the mark and is orphaned later."""
        with suppress(*_UNREADABLE):
            self.living(by_mark=False)

    def living(self, *, by_mark: bool = True) -> list[psutil.Process]:
        """List the run's processes, parents first. Looking for the mark is the slow part."""
        groups: dict[psutil.Process, int] = {}
        children = defaultdict(list)
        for pid in psutil.pids():
            with suppress(*_UNREADABLE), (process := psutil.Process(pid)).oneshot():
                if process.status() != psutil.STATUS_ZOMBIE:
                    groups[process] = os.getpgid(pid)
                    children[process.ppid()].append(process)
        if self.group not in groups.values():
            self.group = None  # Its number is free now, and may become a stranger's.
        known = [
            process
            for process, group in groups.items()
            if group == self.group or process in self._members or (by_mark and self._marks(process))
        ]
        below = {child for process in known for child in children[process.pid]}
        members = _with_descendants(sorted(known, key=below.__contains__), children)
        # The broker detaches itself. A process in the runner's group only names it.
        services = [p for p in members if p.pid == groups[p] != self.group and is_service(p.pid)]
        self._members = set(members)
        self._spared = set(_with_descendants([*services, *self._spared & self._members], children))
        return [process for process in members if process not in self._spared]

    def _marks(self, process: psutil.Process) -> bool:
        with suppress(*_UNREADABLE):
            return self.mark in process.environ()
        return False

    async def outlasting(self, deadline: Deadline) -> tuple[str, ...]:
        """Wait for the processes to end by themselves, and name the programs that do not."""
        waits = pauses(0.01, 0.5)
        names = []
        with suppress(*_UNREADABLE):
            while self.living() and not deadline.expired:
                await deadline.pause(next(waits))
            for process in self.living():
                with suppress(*_UNREADABLE):
                    names.append(process.name())
        return tuple(dict.fromkeys(names))

    async def end(self) -> bool:
        """Send TERM, and KILL to what outlasts it. Return whether all were seen to end."""
        try:
            # TERM goes out once: what a process starts in order to clean up may finish.
            _signal(living := self.living(), signal.SIGTERM)
            grace, give_up = Deadline(KILL_AFTER), Deadline(KILL_AFTER + _DYING)
            waits = pauses(0.01, 0.2)
            while living and not give_up.expired:
                await give_up.pause(next(waits))
                living = self.living()
                if grace.expired:
                    _signal(living, signal.SIGKILL)
        except _UNREADABLE:
            return False
        return not living


def _with_descendants(
    roots: Iterable[psutil.Process], children: Mapping[int, list[psutil.Process]]
) -> list[psutil.Process]:
    found: dict[psutil.Process, None] = {}
    waiting = list(roots)[::-1]
    while waiting:
        if (process := waiting.pop()) not in found:
            found[process] = None
            waiting += children.get(process.pid, ())
    return list(found)


def _signal(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(*_UNREADABLE):
            process.send_signal(number)
