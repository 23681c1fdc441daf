"""The log of calls."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .store import Store

LOG = "calls.jsonl"

_CALLER = os.getppid()  # Read early: the caller may be killed.


class Call:
    """A request, under the name that it has on every transport."""

    def __init__(
        self, name: str, session_id: str | None = None, given: dict[str, Any] | None = None
    ) -> None:
        self.name = name
        self.session_id = session_id
        self.input = given or {}

    def log(self, store: Store, transport: str) -> None:
        store.append(LOG, self.described(transport))

    def described(self, transport: str) -> dict[str, Any]:
        process = {"argv": sys.argv[1:], "cwd": os.getcwd(), "pid": os.getpid()}
        request = {"name": self.name, "session_id": self.session_id, "input": self.input}
        return {**request, **process, "transport": transport, "caller": _CALLER}
