"""The directory that holds a simulated world, shared by the test and every process it starts.

world.json       version, broker, banner and armed faults: read by every call
sessions/*.json  one small file a session
bulk/            transcripts, events and other large values, read only by calls that want them
*.jsonl          the call log and the raw rows
*.json           the script, the lifecycle ledger, listings' cursors and retained evidence

Within a format keys are only added, and each is read with a default.
"""

from __future__ import annotations

import fcntl
import os
from _thread import RLock
from contextlib import contextmanager, suppress

from .codec import decode, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

FORMAT = 1
WORLD = "world.json"


def release(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.partition("-")[0].split("."))


class Store:
    """Files under one lock, which holds between threads and between processes."""

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self._threads = RLock()
        self._held = False
        world = self.read(WORLD)
        if world is None or world.get("format") != FORMAT:
            raise ValueError(f"{directory} holds no simulated GJC of format {FORMAT}")
        self.version: str = world["version"]
        self.startup: float = world["startup"]
        self._release = release(self.version)
        self.legacy = not self.since(0, 13)
        self.current = self.since(0, 17, 3)

    @classmethod
    def create(cls, directory: str, version: str, startup: float) -> Store:
        for folder in ("sessions", "bulk"):
            os.makedirs(os.path.join(directory, folder), exist_ok=True)
        world = {
            "format": FORMAT,
            "version": version,
            "startup": startup,
            "broker": True,
            "banner": "",
            "indexSeq": 0,
            "faults": [],
        }
        with open(os.path.join(directory, WORLD), "xb") as file:
            file.write(encode(world))
        return cls(directory)

    def since(self, *version: int) -> bool:
        return self._release >= version

    def path(self, name: str) -> str:
        return f"{self.directory}/{name}"

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the whole world still. Re-entrant."""
        with self._threads:
            if self._held:
                yield
                return
            descriptor = os.open(self.directory, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                self._held = True
                yield
            finally:
                self._held = False
                os.close(descriptor)

    def hold(self) -> None:
        """Keep this process's other threads out of the world for good, so that it can exit."""
        self._threads.acquire()

    def read_bytes(self, name: str) -> bytes:
        try:
            with open(self.path(name), "rb", buffering=0) as file:
                return file.read()
        except FileNotFoundError:
            return b""

    def write_bytes(self, name: str, data: bytes) -> None:
        # Tests kill this process at any moment; a rename never leaves half a file.
        draft = self.path("draft")
        with self.lock():
            with open(draft, "wb") as file:
                file.write(data)
            os.replace(draft, self.path(name))

    def read(self, name: str, default: object = None) -> Any:
        data = self.read_bytes(name)
        return decode(data) if data else default

    def write(self, name: str, value: object) -> None:
        self.write_bytes(name, encode(value))

    @contextmanager
    def edit(self, name: str = WORLD) -> Iterator[dict[str, Any]]:
        """Read an object and write it back, under the lock."""
        with self.lock():
            value = self.read(name, {})
            yield value
            self.write(name, value)

    def append(self, name: str, value: object) -> None:
        # The newline leads, so that a write cut short spoils no later record.
        with self.lock(), open(self.path(name), "ab", buffering=0) as file:
            file.write(b"\n" + encode(value))

    def records(self, name: str) -> list[Any]:
        """Everything that was appended whole."""
        with self.lock():
            lines = self.read_bytes(name).split(b"\n")[1:]
        found = []
        for line in lines:
            with suppress(ValueError):
                found.append(decode(line))
        return found

    def next_index(self) -> int:
        with self.edit() as world:
            index: int = world["indexSeq"] + 1
            world["indexSeq"] = index
        return index
