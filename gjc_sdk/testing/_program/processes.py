"""The detached processes that stand behind a session: its host, and a scripted turn's command.

A host is two processes. The row has the pid of the first, which only waits. Its child does the
work, so that a test which stops the host cannot catch it with the whole world locked.
"""

from __future__ import annotations

import fcntl
import os
import time
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .store import Store

VERB = "session-host-internal"


def detach(store: Store, cwd: str, *argv: str, keep: tuple[int, ...] = ()) -> int:
    """Start `worker.main` in a process that is nobody's child, and return its pid."""
    import subprocess

    quiet, command = subprocess.DEVNULL, [store.path("gjc"), "sdk", VERB, *argv]
    cwd = cwd if os.path.isdir(cwd) else "/"
    return int(subprocess.check_output(command, cwd=cwd, stdin=quiet, pass_fds=keep))


def start_host(store: Store, data: dict[str, Any], session_id: str, cwd: str) -> int:
    """Start the host of the session whose saved `data` this is, and return its pid."""
    # The host keeps a file locked for as long as it lives. A pid alone could be reused.
    with open(_lock(store, data), "wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        held = file.fileno()
        argv = ["host", session_id, str(data["generation"]), str(held)]
        return detach(store, cwd, *argv, keep=(held,))


def end_host(store: Store, data: dict[str, Any]) -> None:
    if is_alive(store, data):
        with suppress(ProcessLookupError):
            os.kill(data["pid"], 9)
        for _ in range(200):
            if not is_alive(store, data):
                break
            time.sleep(0.005)


def is_alive(store: Store, data: dict[str, Any]) -> bool:
    with suppress(FileNotFoundError), open(_lock(store, data), "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def is_stopped(pid: int) -> bool:
    if os.path.exists("/proc/self/stat"):
        with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
            return file.read().rpartition(b") ")[2].startswith(b"T")
        return False
    import subprocess

    argv = ["/bin/ps", "-o", "stat=", "-p", str(pid)]
    return subprocess.run(argv, capture_output=True, check=False).stdout.strip().startswith(b"T")


def _lock(store: Store, data: dict[str, Any]) -> str:
    return store.path(f"bulk/host-{data['row']['indexSeq']}")
