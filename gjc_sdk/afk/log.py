"""The file that takes a runner's output as it comes."""

from __future__ import annotations

import os
from pathlib import Path

from gjc_sdk._base.files import writing_to

MAX_LOG_BYTES = 2**30


class Log:
    """Appends, since the orchestrator writes its heartbeats to the same file.

    Attributes:
        warning: Why the log stops short, if it does. That never ends an attempt.
    """

    def __init__(self, path: Path) -> None:
        self.warning: str | None = None
        self._room = MAX_LOG_BYTES
        with writing_to(path):
            # Private, since a runner may print anything that it reads.
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._file = os.fdopen(descriptor, "ab", buffering=0)

    def write(self, data: bytes) -> None:
        if self.warning:
            return
        rest = data[: self._room]
        self._room -= len(data)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            self.warning = f"The log stops short: {error.strerror}."
        if self._room < 0:
            self.warning = f"The log stops at its limit of {MAX_LOG_BYTES:,} bytes."

    def close(self) -> None:
        self._file.close()
