"""What every write goes through: select, get consent, send once, and look up a lost reply."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any, ClassVar, TypeVar

import attrs

from gjc_sdk._base.records import Result
from gjc_sdk._base.time import Deadline, pauses
from gjc_sdk._base.writes import Write, going_out, restating
from gjc_sdk.classify.field import Field
from gjc_sdk.discover.directory import SessionRef
from gjc_sdk.discover.rows import Session
from gjc_sdk.errors import CommandError, GjcError, UncertainError
from gjc_sdk.inspect.reader import Reader
from gjc_sdk.operate.consent import (
    OPERATIONS,
    AllowList,
    Approver,
    WriteRequest,
    need_approver,
    obtain,
)
from gjc_sdk.operate.handle import Handle, ids_in

T = TypeVar("T")

LookUp = Callable[[Deadline], Awaitable[T | GjcError | str | None]]
"""Finds out what became of a write whose reply was lost.

It returns the result if it has proof of that very write, and an error if it has proof that the
write failed. Otherwise the write is uncertain, and it may return a sentence on what it did see.
"""

Unsettled = Callable[[GjcError, str | None], UncertainError]
"""Words the error of a write whose fate stays open, given its failure and what was seen."""

# The part of a deadline that a write may use. The rest is kept for looking it up.
_WRITING_SHARE = 0.7
# A person may take minutes to approve. After this many seconds the session is selected again.
_ROW_LIFE = 1.0


@attrs.frozen(kw_only=True)
class Receipt(Result):
    """What is known of a write that GJC did not refuse. It is true only if that took effect.

    The receipt of a create, a fork or a resume can stand for its session in any method.

    Attributes:
        operation: GJC's name for it.
        session_id: The session that it changed or made.
        op_ref: Its reference: the idempotency key, or the gate's id.
        applied: Whether it took effect. `confirmed` is GJC's own word; `inferred` comes from
            reading the session afterwards.
        result: GJC's reply, without endpoints and credentials.
        message: What else there is to say, as why a create failed.
        still_running: After an abort, whether a turn was running at the last look.
    """

    schema: ClassVar[str] = "gjc-sdk.receipt"

    operation: str
    session_id: str | None
    op_ref: str
    applied: Field[bool]
    result: Mapping[str, Any] = attrs.field(factory=dict)
    message: str | None = None
    still_running: bool | None = None

    @property
    def ok(self) -> bool:
        """Whether the write is known to have taken effect."""
        return self.applied.get() is True

    @property
    def handle(self) -> Handle | None:
        """The handle of the turn that the write started or queued, if GJC keeps a record of it."""
        return (
            Handle(self.session_id, self.op_ref)
            if self.session_id and ids_in(self.op_ref)
            else None
        )


class Writer:
    """The writes of one client."""

    def __init__(self, reader: Reader, approver: Approver | None) -> None:
        self.reader = reader
        self.router = reader.router
        self.approver = approver

    def for_one(self) -> Writer:
        """Return a writer of the same client whose router can be given a stream of its own."""
        return Writer(self.reader.over(self.router.for_one()), self.approver)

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

    def need_approver(self, *operations: str) -> None:
        """Refuse at once what nobody could approve."""
        need_approver(self.approver, *operations)

    def approved(self) -> Writer:
        """Return a writer for the further steps of a write that was approved as a whole."""
        return Writer(self.reader, AllowList(*OPERATIONS))

    async def approve(
        self, operation: str, row: Session | None, input: Mapping[str, Any], deadline: Deadline
    ) -> None:
        asked_at = time.monotonic()
        await obtain(
            self.approver, WriteRequest(operation, row.id if row else None, input), deadline
        )
        if row is not None and row.live and time.monotonic() - asked_at > _ROW_LIFE:
            await self.reader.select(row.id, deadline)


def before_sending(op_ref: str | None = None) -> AbstractContextManager[None]:
    """For the steps before a write: whatever their failures say, nothing was sent."""
    return restating(certainty="not-applied", op_ref=op_ref and str(op_ref))


async def write_once(
    write: Write,
    send: Callable[[Deadline], Awaitable[T]],
    look_up: LookUp[T] | None,
    deadline: Deadline,
    *,
    retries: int = 0,
    check: Callable[[Deadline], Awaitable[None]] | None = None,
    unsettled: Unsettled | None = None,
) -> T:
    """Send a write. If that leaves its fate open, look it up, and never send it again.

    `check` runs before each try, and can refuse it.
    """
    waits = pauses(0.25)
    named: dict[str, Any] = {"session_id": write.session_id, "op_ref": str(write.op_ref)}
    while True:
        try:
            if check is not None:
                with restating(certainty="not-applied", **named):
                    await check(deadline)
            with restating(**named), going_out(write):
                try:
                    return await send(deadline.share(_WRITING_SHARE if look_up else 1))
                except GjcError as error:
                    if error.certainty == "not-applied":
                        raise
                    return await _settle(error, look_up, unsettled or write.unsettled, deadline)
        except GjcError as error:
            may_retry = isinstance(error, CommandError) and error.retryability == "yes"
            pause = next(waits)
            if error.certainty != "not-applied" or not may_retry:
                raise
            if retries < 1 or deadline.remaining <= pause:
                raise
        retries -= 1
        await deadline.pause(pause)


async def _settle(
    error: GjcError, look_up: LookUp[T] | None, unsettled: Unsettled, deadline: Deadline
) -> T:
    found = None
    if look_up is not None:
        with suppress(GjcError):
            found = await look_up(deadline)
    if isinstance(found, GjcError):
        raise found from error
    if found is not None and not isinstance(found, str):
        return found
    if error.certainty == "applied":
        raise error
    raise unsettled(error, found) from error
