"""The one gate that every write passes, on a session or through the Coordinator."""

from __future__ import annotations

import json
import os
import select
import sys
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import attrs

from gjc_sdk._base.clients import call_back, is_withdrawn
from gjc_sdk._base.json import copy_of
from gjc_sdk._base.text import excerpt, printable, quoted
from gjc_sdk._base.time import Deadline
from gjc_sdk.errors import ConsentError, UsageError

SET_TOOLS = "tools.active.set"

OPERATIONS: list[str] = [SET_TOOLS]
"""What can be allowed. The table of verbs adds all but the one write that only a task makes."""

MUTATION_CLASSES = ("sessions", "questions", "reports")

_STOPPING = ("session.close", "turn.abort")
_KEYBOARD_POLL = 0.1


@attrs.frozen
class WriteRequest:
    """A write that waits for approval.

    Attributes:
        operation: GJC's name for it, such as `turn.prompt`, or a Coordinator tool.
        session_id: The session that it would change, or `None` if it makes one.
        input: A copy of what would be sent. Changing it changes nothing.
        mutation_class: For a Coordinator tool, `sessions`, `questions` or `reports`.
    """

    operation: str
    session_id: str | None
    input: Mapping[str, Any] = attrs.field(converter=copy_of, repr=False, hash=False)
    mutation_class: str | None = None

    @property
    def digest(self) -> str:
        """Sixteen hex digits that change with the session, the operation and the input."""
        payload = json.dumps([self.session_id, self.operation, self.input], sort_keys=True)
        import hashlib  # It loads OpenSSL, and only a write needs it.

        return hashlib.sha256(payload.encode()).hexdigest()[:16]


Approver = Callable[[WriteRequest], bool | Awaitable[bool]]
"""Decides on one write. Only `True` approves it."""


class AllowList:
    """An approver that allows the named operations, and the Coordinator's classes of write.

    Args:
        names: Such as `turn.prompt` or `sessions`. One string may hold several, with commas.
    """

    def __init__(self, *names: str) -> None:
        if not all(isinstance(name, str) for name in names):
            raise UsageError("invalid_argument", "AllowList takes names, each as its own argument.")
        self.names = frozenset(",".join(names).replace(",", " ").lower().split())
        if strangers := sorted(self.names - {*OPERATIONS, *MUTATION_CLASSES}):
            raise UsageError(
                "invalid_argument",
                f"'{excerpt(strangers[0])}' cannot be allowed. Choose from "
                f"{', '.join(OPERATIONS)}; for the Coordinator, {', '.join(MUTATION_CLASSES)}.",
            )

    def __call__(self, request: WriteRequest) -> bool:
        return (request.mutation_class or request.operation) in self.names

    def __repr__(self) -> str:
        return f"AllowList({', '.join(map(repr, sorted(self.names)))})"


class TypedChallenge:
    """An approver that shows each write to a person, who approves it by typing a phrase back.

    The phrase is bound to that write and is good once.

    Args:
        input: Where the person types. By default the terminal, never a piped stdin.
        output: Where the write is shown. By default stderr.
    """

    def __init__(self, input: TextIO | None = None, output: TextIO | None = None) -> None:
        self._input = input
        self._output = output
        self._one_at_a_time = threading.Lock()

    def __call__(self, request: WriteRequest) -> bool:
        session = printable(request.session_id or "new")
        phrase = f"APPROVE {session} {request.operation} {request.digest} {os.urandom(8).hex()}"
        shown = json.dumps(request.input, indent=2, ensure_ascii=False)
        with self._one_at_a_time, ExitStack() as stack:
            if is_withdrawn():
                return False
            typed = self._input or stack.enter_context(_terminal())
            output = self._output or sys.stderr
            output.write(f"{request.operation} on session {session}, with:\n{quoted(shown)}\n")
            output.write(f"To approve it, type:\n{phrase}\n> ")
            output.flush()
            # A request that was cancelled must not take the line that is typed for the next one.
            while self._input is None and not select.select([typed], [], [], _KEYBOARD_POLL)[0]:
                if is_withdrawn():
                    output.write("\nThe request was withdrawn.\n")
                    return False
            return typed.readline().strip() == phrase


def _terminal() -> TextIO:
    try:
        return Path("/dev/tty").open(encoding="utf-8", errors="replace")
    except OSError:
        raise ConsentError(
            "no_terminal",
            "A typed approval needs a terminal, and there is none. Use an allow-list (--allow).",
            certainty="not-applied",
        ) from None


def checked_approver(approver: Approver | None) -> Approver | None:
    if approver is not None and not callable(approver):
        raise UsageError("invalid_argument", "approver must be callable, as an AllowList is.")
    return approver


def need_approver(approver: Approver | None, *names: str) -> Approver:
    """Refuse at once if nobody could approve these operations or mutation classes."""
    wanted = ",".join(names)
    if approver is None:
        raise ConsentError(
            "no_approver",
            f"Writes need consent, and none was given. Pass --allow {wanted}, "
            f'or approver=AllowList("{wanted}").',
            certainty="not-applied",
        )
    if len(names) > 1 and isinstance(approver, AllowList):
        missing = ",".join(name for name in names if name not in approver.names)
        if missing:
            raise ConsentError(
                "not_approved",
                f"{missing} was not approved, and nothing was sent. To allow it, add {missing} to "
                "the allow-list.",
                certainty="not-applied",
            )
    return approver


async def obtain(approver: Approver | None, request: WriteRequest, deadline: Deadline) -> None:
    """Return only if the write is approved. The time that a person takes is not counted."""
    name = request.mutation_class or request.operation
    decide = need_approver(approver, name)
    is_list, to_stop = isinstance(decide, AllowList), request.operation in _STOPPING
    with deadline.suspended():
        if to_stop and type(decide) is AllowList:
            verdict = decide(request)  # Here and now, since the caller's thread may be busy.
        else:
            verdict = await call_back(decide, request, may_block=not is_list, to_stop=to_stop)
    if verdict is not True:
        advice = f" To allow it, add {name} to the allow-list." * is_list
        raise ConsentError(
            "not_approved",
            f"{request.operation} was not approved, and nothing was sent.{advice}",
            certainty="not-applied",
            session_id=request.session_id,
        )
