"""Keeping track of the writes that have gone out, so that no way of ending can deny them."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from gjc_sdk.errors import Certainty, GjcError, UncertainError


class Write(NamedTuple):
    """One write, as its errors name it.

    Attributes:
        look_up: The command that tells its fate.
        taken: Whether GJC is known to have taken it.
        may_do_nothing: Whether GJC also acknowledges it when it has no effect.
    """

    operation: str
    session_id: str | None
    op_ref: str
    look_up: str
    taken: bool = False
    may_do_nothing: bool = False

    def uncertain(self, code: str, cause: str, seen: str | None = None) -> UncertainError:
        """Report that a call ended early, and what is known of this write."""
        if self.taken:
            return UncertainError(
                code,
                f"GJC took {self.operation}, and the call then ended early ({cause}). Do not "
                f"repeat it. Its reference is {self.op_ref}. Look it up with: {self.look_up}",
                certainty="applied",
                op_ref=str(self.op_ref),
                session_id=self.session_id,
            )
        return UncertainError(
            code,
            f"{self.operation} may or may not have happened ({cause}). {f'{seen} ' * bool(seen)}"
            f"Do not repeat it. Its reference is {self.op_ref}. Look it up with: {self.look_up}",
            certainty="unknown",
            op_ref=str(self.op_ref),
            session_id=self.session_id,
        )


_LISTENERS: ContextVar[tuple[list[Write], ...]] = ContextVar("listeners", default=())
# How many of the last writes an interrupt names. A queue may have made thousands.
_NOTES = 10


@contextmanager
def writes_sent() -> Iterator[list[Write]]:
    """Collect the writes of a block that were, or may have been, sent. A refused one is left out.

    However the block ends, its caller can then say truly whether anything was done.
    """
    writes: list[Write] = []
    token = _LISTENERS.set((*_LISTENERS.get(), writes))
    try:
        yield writes
    finally:
        _LISTENERS.reset(token)


@contextmanager
def noting_writes(sent: list[Write]) -> Iterator[None]:
    """Add a block's writes to `sent`. If it is interrupted, say in notes what became of them."""
    with writes_sent() as writes:
        try:
            yield
        except (KeyboardInterrupt, asyncio.CancelledError) as interrupt:
            for write in [*sent, *writes][-_NOTES:]:
                note = write.uncertain("interrupted", "interrupted").message
                if note not in getattr(interrupt, "__notes__", ()):
                    interrupt.add_note(note)
            raise
        finally:
            sent += writes


@contextmanager
def after_sending(session_id: str | None, op_ref: str, certainty: Certainty) -> Iterator[None]:
    """Mark the failures of the steps after a write: whatever they say, it did go out."""
    try:
        yield
    except GjcError as error:
        error.certainty = certainty
        raise error._about(session_id, op_ref) from error.__cause__


@contextmanager
def going_out(write: Write) -> Iterator[None]:
    """Mark the time in which a write is sent and settled."""
    for writes in _LISTENERS.get():
        writes.append(write)
    try:
        yield
    except GjcError as error:
        for writes in _LISTENERS.get() if error.certainty == "not-applied" else ():
            writes.remove(write)
        raise
    for writes in _LISTENERS.get():
        writes[writes.index(write)] = write._replace(taken=not write.may_do_nothing)
