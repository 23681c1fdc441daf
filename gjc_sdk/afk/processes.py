"""The machine's processes, from /proc or, where there is none, from `ps`."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gjc_sdk._base.time import Deadline
from gjc_sdk.transport import process

PROC = Path("/proc")

_PS = ("ps", "-A", "-ww", *(f"-o{name}=" for name in ("pid", "ppid", "pgid", "stat", "lstart")))
_LSTART_WORDS = 5


class Process(NamedTuple):
    """A live process. `identity` tells it from a later one that is given the same id."""

    pid: int
    parent: int
    group: int
    started: str
    listed_argv: tuple[str, ...] | None = None

    @property
    def identity(self) -> tuple[int, str]:
        return self.pid, self.started

    def argv(self) -> tuple[str, ...]:
        if self.listed_argv is not None:
            return self.listed_argv
        return tuple(os.fsdecode(_read(self.pid, "cmdline")).split("\0"))

    def has_variable(self, name: str) -> bool:
        """Say whether it was started with this variable. Only /proc tells."""
        return os.fsencode(f"\0{name}=") in b"\0" + _read(self.pid, "environ")


async def live_processes(born_after: int) -> list[Process]:
    """List the processes, leaving out zombies and, if that can be told, those older than ours.

    `born_after` is what `birth` gave for the oldest process that matters.
    """
    if not (PROC / "self/stat").exists():
        return await _from_ps()
    found = []
    for name in filter(str.isdigit, (entry.name for entry in PROC.iterdir())):
        fields = _stat(int(name))
        if fields and fields[0] not in "ZX" and int(fields[19]) >= born_after:
            found.append(Process(int(name), int(fields[1]), int(fields[2]), fields[19]))
    return found


def birth(pid: int) -> int:
    """Return when a process started, in the kernel's ticks, or 0 if that cannot be told."""
    fields = _stat(pid)
    return int(fields[19]) if fields else 0


def _stat(pid: int) -> list[str]:
    # The fields after the name, which can itself hold spaces and brackets.
    return _read(pid, "stat").rpartition(b")")[2].decode().split()


def _read(pid: int, name: str) -> bytes:
    with suppress(OSError):  # It has ended meanwhile, or is another user's.
        return (PROC / str(pid) / name).read_bytes()
    return b""


async def _from_ps() -> list[Process]:
    output = await process.run(
        [*_PS, "-ocommand="],
        verb="ps",
        cwd=Path("/"),
        env=os.environ | {"LC_ALL": "C"},
        deadline=Deadline(30),
        max_bytes=64 * 2**20,
    )
    if output.status != 0:
        raise OSError(f"ps exited with {output.status}")
    found = []
    for line in os.fsdecode(output.stdout).split("\n")[:-1]:
        pid, parent, group, state, *rest = line.split()
        if not state.startswith("Z"):
            started, argv = " ".join(rest[:_LSTART_WORDS]), tuple(rest[_LSTART_WORDS:])
            found.append(Process(int(pid), int(parent), int(group), started, argv))
    return found
