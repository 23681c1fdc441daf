"""A turn as the process that plays it sees it, and how that learns that the turn is over."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress

from . import host, steps
from .session import file_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

    from .session import Session
    from .store import Store

POLL_SECONDS = 0.02

_OUTPUT_BYTES = 50 * 1024


class OverError(Exception):
    """The turn has been ended from outside."""


class Run:
    """One turn, as the process that plays it sees it."""

    def __init__(self, store: Store, session_id: str, key: str) -> None:
        self.store = store
        self.session_id = session_id
        self.key = key
        self._command: subprocess.Popen[bytes] | None = None

    def peek(self) -> dict[str, Any]:
        """The turn as it was last saved, read with no lock."""
        turn = (self.store.read(file_name(self.session_id)) or {}).get("turn") or {}
        if turn.get("key") != self.key:
            raise OverError
        return turn

    @contextmanager
    def step(self) -> Iterator[Session]:
        """The session, for one step of the turn. A frozen host takes none."""
        while True:
            self.peek()
            with host.opened(self.store, self.session_id) as session:
                if (session.data["turn"] or {}).get("key") != self.key:
                    raise OverError
                if not session.frozen:
                    yield session
                    return
            time.sleep(POLL_SECONDS)

    def execute(self, call: dict[str, Any], argv: Sequence[str], cwd: str) -> tuple[str, str]:
        """Run a command as the `bash` tool, and return its output and its job's status."""
        give_up = time.monotonic() + call["arguments"].get("timeout", 300)
        quiet, told = subprocess.DEVNULL, ""
        with tempfile.TemporaryFile() as log:
            self._command = process = subprocess.Popen(
                argv, cwd=cwd, stdin=quiet, stdout=log, stderr=log, start_new_session=True
            )
            try:
                while time.monotonic() < give_up:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(POLL_SECONDS)
                    self.peek()
                    start = max(0, os.fstat(log.fileno()).st_size - _OUTPUT_BYTES)
                    text = os.pread(log.fileno(), _OUTPUT_BYTES, start).decode(errors="replace")
                    if text != told:
                        with self.step() as session:
                            steps.report_output(session, call, told := text)
                    if process.returncode:
                        return f"{text}\n\nCommand exited with code {process.returncode}", "failed"
                    if process.returncode == 0:
                        return text or "(no output)", "completed"
                return f"{told}\n\nCommand timed out", "failed"
            finally:
                self.end_command()

    def end_command(self) -> None:
        if (process := self._command) and process.poll() is None:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
