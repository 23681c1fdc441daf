"""A runner and everything that it started, wherever that has moved since.

Hermes gives each command a session of its own, and a daemon loses its parent as well, so a signal
to the runner's group is not enough. A process is of the family if it is in that group, carries the
variable that marks this attempt, was seen in the family before, or descends from one that is.

GJC's broker is the exception. It serves all of a user's sessions, whoever happened to start it, so
it and what it starts are left alone.
"""

from __future__ import annotations

import os
import signal
import uuid
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise

from gjc_sdk._base.time import Deadline, pauses
from gjc_sdk.afk.processes import Process, birth, live_processes
from gjc_sdk.errors import GjcError

KILL_AFTER = 5.0
_DYING = 5.0
_LOOK_EVERY = 2.0

_GJC_SERVICES = {("sdk", "broker-internal"), ("sdk", "session-host-internal"), ("sdk", "broker")}


class Family:
    """The processes of one run.

    Attributes:
        mark: The variable to start the runner with. Each attempt has its own name, so one
            attempt inside another carries both.
    """

    def __init__(self) -> None:
        self.mark = f"GJC_SDK_ATTEMPT_{uuid.uuid4().hex.upper()}"
        self._group: int | None = None
        self._born_after = birth(os.getpid())
        self._members: set[tuple[int, str]] = set()
        self._spared: set[tuple[int, str]] = set()
        self._next_look = Deadline(0)

    def found(self, pid: int) -> None:
        """Name the runner, which leads a group of its own."""
        self._group = pid
        self._born_after = birth(pid) or self._born_after

    async def keep_track(self) -> None:
        """Note who belongs now, in case one drops the mark and is orphaned later."""
        if self._next_look.expired:
            with suppress(OSError, GjcError):
                await self._living()
            self._next_look = Deadline(_LOOK_EVERY)

    async def end(self) -> bool:
        """Send TERM, and KILL to what outlasts it. Return whether all were seen to end."""
        try:
            # TERM goes out once: what a process starts in order to clean up may finish.
            _signal(living := await self._living(), signal.SIGTERM)
            patience, waits = Deadline(KILL_AFTER), pauses(0.01, 0.2)
            while living and not patience.expired:
                await patience.pause(next(waits))
                living = await self._living()
            patience, waits = Deadline(_DYING), pauses(0.01, 0.2)
            while living and not patience.expired:
                _signal(living, signal.SIGKILL)
                await patience.pause(next(waits))
                living = await self._living()
        except (OSError, GjcError):
            return False
        return not living

    async def _living(self) -> list[Process]:
        everyone = await live_processes(self._born_after)
        if not any(process.group == self._group for process in everyone):
            self._group = None  # Its number is free now, and may become a stranger's.
        family = _with_descendants(filter(self._belongs, everyone), everyone)
        spared = _with_descendants(filter(self._is_spared, family.values()), everyone)
        self._members = {process.identity for process in family.values()}
        self._spared = {process.identity for process in spared.values()}
        # Parents first, so that each hears of its own end before it sees its children's.
        eldest = [process for process in family.values() if process.parent not in family]
        in_order = _with_descendants(eldest, everyone) | family
        return [process for pid, process in in_order.items() if pid not in spared]

    def _belongs(self, process: Process) -> bool:
        return (
            process.group == self._group
            or process.identity in self._members
            or process.has_variable(self.mark)
        )

    def _is_spared(self, process: Process) -> bool:
        if process.group == self._group:
            return False  # The broker detaches itself. This only names it, as a prompt might.
        is_service = not _GJC_SERVICES.isdisjoint(pairwise(process.argv()))
        return process.identity in self._spared or (is_service and process.pid == process.group)


def _with_descendants(roots: Iterable[Process], everyone: list[Process]) -> dict[int, Process]:
    """Return these processes and all below them, by id, each after the one it was found by."""
    children = defaultdict(list)
    for process in everyone:
        children[process.parent].append(process)
    found, waiting = {}, list(roots)
    while waiting:
        if (process := waiting.pop()).pid not in found:
            found[process.pid] = process
            waiting += children[process.pid]
    return found


def _signal(processes: Iterable[Process], number: int) -> None:
    for process in processes:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(process.pid, number)
