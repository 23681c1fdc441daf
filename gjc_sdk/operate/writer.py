"""What every write goes through: select, get consent, send once, and settle any doubt."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, NamedTuple, TypeVar

import attrs

from gjc_sdk._records import Document
from gjc_sdk._time import Deadline, pauses
from gjc_sdk.classify.field import Field
from gjc_sdk.discover.directory import SessionRef
from gjc_sdk.discover.rows import Session
from gjc_sdk.errors import CommandError, GjcError, UncertainError
from gjc_sdk.inspect.reader import Reader
from gjc_sdk.operate.consent import Approver, WriteRequest, need_approver, obtain

T = TypeVar("T")

# The part of a deadline that a write may use. The rest is kept for looking it up.
_WRITING_SHARE = 0.7
# A person may take minutes to approve. After this many seconds the session is selected again.
_ROW_LIFE = 1.0


@attrs.frozen(kw_only=True)
class Receipt(Document):
    """What is known of a write that GJC did not refuse.

    Attributes:
        operation: GJC's name for it.
        session_id: The session that it changed or made.
        op_ref: Its reference: the idempotency key, or the gate's id.
        applied: Whether it took effect. `confirmed` is GJC's own word; `inferred` comes from
            reading the session afterwards.
        result: GJC's reply, without endpoints and credentials.
    """

    schema: ClassVar[str] = "gjc-sdk.receipt"

    operation: str
    session_id: str | None
    op_ref: str
    applied: Field[bool]
    result: Mapping[str, Any] = attrs.field(factory=dict)


class Write(NamedTuple):
    """One write, as its errors name it. `look_up` is the command that tells its fate."""

    operation: str
    session_id: str | None
    op_ref: str
    look_up: str


class Writer:
    """The writes of one client."""

    def __init__(self, reader: Reader, approver: Approver | None) -> None:
        self.reader = reader
        self.router = reader.router
        self._approver = approver

    async def select(
        self,
        operation: str,
        session: SessionRef,
        deadline: Deadline,
        *,
        greet: bool = True,
    ) -> Session:
        """Select a live session. With `greet`, a host that does not answer is refused now."""
        self.need_approver(operation)
        row = await self.reader.select(session, deadline)
        if greet:
            await self.router.query(row, "session.metadata", deadline)
        return row

    def need_approver(self, operation: str) -> None:
        need_approver(self._approver, operation)

    async def approve(
        self, operation: str, row: Session | None, input: Mapping[str, Any], deadline: Deadline
    ) -> None:
        asked_at = time.monotonic()
        await obtain(
            self._approver, WriteRequest(operation, row.id if row else None, input), deadline
        )
        if row is not None and row.live and time.monotonic() - asked_at > _ROW_LIFE:
            await self.reader.select(row.id, deadline)


@contextmanager
def before_sending(op_ref: str | None = None) -> Iterator[None]:
    """Mark the failures of the steps before a write: whatever they say, nothing was sent."""
    try:
        yield
    except GjcError as error:
        error.certainty, error.op_ref = "not-applied", op_ref
        raise


async def write_once(
    write: Write,
    send: Callable[[Deadline], Awaitable[T]],
    look_up: Callable[[Deadline], Awaitable[T | GjcError | None]] | None,
    deadline: Deadline,
    *,
    retries: int = 0,
) -> T:
    """Send a write. If that leaves its fate open, look it up, and never send it again.

    `look_up` returns `None` for no evidence, which does not prove that nothing happened, and
    returns an error if it has proof that the write failed.
    """
    waits = pauses(0.25)
    while True:
        try:
            return await send(deadline.share(_WRITING_SHARE if look_up else 1))
        except GjcError as error:
            error._about(write.session_id, write.op_ref)
            if error.certainty != "not-applied":
                return await _settle(write, error, look_up, deadline)
            may_retry = isinstance(error, CommandError) and error.retryability == "yes"
            pause = next(waits)
            if not may_retry or retries < 1 or deadline.remaining <= pause:
                raise
        retries -= 1
        await deadline.pause(pause)


async def _settle(
    write: Write,
    error: GjcError,
    look_up: Callable[[Deadline], Awaitable[T | GjcError | None]] | None,
    deadline: Deadline,
) -> T:
    if look_up is not None:
        found = None
        with suppress(GjcError):
            found = await look_up(deadline)
        if isinstance(found, GjcError):
            raise found._about(write.session_id, write.op_ref) from error
        if found is not None:
            return found
    if error.certainty == "applied":
        raise error
    raise UncertainError(
        "outcome_unknown",
        f"{write.operation} may or may not have happened ({error.code}). Do not repeat it. "
        f"Its reference is {write.op_ref}. Look it up with: {write.look_up}",
        certainty="unknown",
        op_ref=write.op_ref,
        session_id=write.session_id,
        stderr_tail=error.stderr_tail,
    ) from error
