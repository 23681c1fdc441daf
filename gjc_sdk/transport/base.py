"""What the rest of the package may ask of GJC, whichever way it is reached."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from gjc_sdk._base.json import JsonObject, list_at
from gjc_sdk._base.time import Deadline
from gjc_sdk.errors import GjcError
from gjc_sdk.transport.envelope import malformed

# These may have to start the broker: without one there is nothing to make a session in.
OPENING_OPERATIONS = frozenset({"session.create", "session.fork", "session.resume"})


class Target(Protocol):
    """The session that a call is for."""

    @property
    def id(self) -> str: ...

    @property
    def cwd(self) -> str: ...


class Rows(NamedTuple):
    """The broker's rows of every repository, undecoded."""

    rows: list[Any]
    warnings: list[str]
    complete: bool

    @classmethod
    def of(cls, result: JsonObject) -> Rows:
        if not isinstance(result.get("sessions"), list):
            raise malformed("session.list", "it has no list of sessions")
        warnings = [w if isinstance(w, str) else repr(w) for w in list_at(result, "warnings")]
        return cls(result["sessions"], warnings, not result.get("continuationCursor"))


class Transport(Protocol):
    """One way to GJC. Every call returns a successful reply, or raises a `GjcError`."""

    name: ClassVar[str]

    redacts: ClassVar[bool]
    """Whether GJC removes secret-looking keys, token counts among them."""

    async def rows(self, deadline: Deadline) -> Rows:
        """List the sessions."""

    async def rows_again(
        self, ids: Sequence[str], timeout: float, concurrency: int
    ) -> Mapping[str, Any | GjcError | None]:
        """Give each id's row now, `None` if it is gone, or the error that hides it."""

    async def query(
        self,
        target: Target,
        name: str,
        deadline: Deadline,
        input: Mapping[str, Any] | None = None,
        cursor: str | None = None,
    ) -> JsonObject:
        """Run a read query, and return its whole frame."""

    async def prompt(self, target: Target, input: Mapping[str, Any], deadline: Deadline) -> Any:
        """Submit `{text, clientRef}`, and return the receipt."""

    async def prompt_status(self, target: Target, op_ref: str, deadline: Deadline) -> Any:
        """Return the record of a prompt."""

    async def control(
        self,
        target: Target,
        operation: str,
        input: Mapping[str, Any],
        deadline: Deadline,
        confirmed_key: str | None = None,
    ) -> Any:
        """Change a session, and return the result. A key also confirms a disruptive control."""

    async def lifecycle(
        self, operation: str, input: Mapping[str, Any], key: str, deadline: Deadline
    ) -> JsonObject:
        """Ask the broker to open, close or look up a session, and return the result."""

    async def saved(self, session_id: str, cwd: str, deadline: Deadline) -> JsonObject:
        """List with `savedSession`, a directory's saved session. This may start the broker."""

    async def aclose(self) -> None:
        """End every child."""
