"""Keeping track of the writes that have gone out, so that no way of ending can deny them."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from gjc_sdk.errors import Certainty, CommandError, GjcError, UncertainError


class Write(NamedTuple):
    """One write, as its errors name it.

    Attributes:
        look_up: The command that tells its fate.
        taken: Whether GJC is known to have taken it.
        may_do_nothing: Whether GJC also acknowledges it when it has no effect.
        is_on_record: Whether its maker goes on from a saved record, so that nobody need look it up.
    """

    operation: str
    session_id: str | None
    op_ref: str
    look_up: str
    taken: bool = False
    may_do_nothing: bool = False
    is_on_record: bool = False

    def uncertain(self, code: str, cause: str, seen: str | None = None) -> UncertainError:
        """Report that a call ended early, and what is known of this write."""
        if self.taken:
            story = f"GJC took {self.operation}, and the call then ended early ({cause})."
            return self._error(code, story, "applied")
        return self._error(code, self._doubt(cause, seen), "unknown")

    def unsettled(
        self, error: GjcError, seen: str | None, said: str | None = None
    ) -> UncertainError:
        """Report that `error` left this write's fate open, with what GJC `said` and was `seen`."""
        finer = error.diagnostics if isinstance(error, CommandError) else ()
        doubt = self._doubt(", ".join((error.code, *finer)), seen)
        story = f"{said} {doubt}" if said else doubt
        return self._error("outcome_unknown", story, "unknown", error.stderr_tail)

    def _doubt(self, cause: str, seen: str | None) -> str:
        return f"{self.operation} may or may not have happened ({cause}). {seen or ''}".rstrip()

    def _error(
        self, code: str, story: str, certainty: Certainty, stderr_tail: str = ""
    ) -> UncertainError:
        return UncertainError(
            code,
            f"{story} Do not repeat it. Its reference is {self.op_ref}. "
            f"Look it up with: {self.look_up}",
            certainty=certainty,
            op_ref=str(self.op_ref),
            session_id=self.session_id,
            stderr_tail=stderr_tail,
        )


_LISTENERS: ContextVar[tuple[list[Write], ...]] = ContextVar("listeners", default=())
_ON_RECORD = ContextVar("on_record", default=False)
# How many of the last writes an interrupt names.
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
            for write in [w for w in (*sent, *writes) if not w.is_on_record][-_NOTES:]:
                note = write.uncertain("interrupted", "interrupted").message
                if note not in getattr(interrupt, "__notes__", ()):
                    interrupt.add_note(note)
            raise
        finally:
            sent += writes


@contextmanager
def on_record() -> Iterator[None]:
    """Mark a block whose writes the next call settles by itself, so an interrupt names none."""
    token = _ON_RECORD.set(True)
    try:
        yield
    finally:
        _ON_RECORD.reset(token)


@contextmanager
def restating(**known: Any) -> Iterator[None]:
    """Translate a block's failure into one that has these attributes, unless it has them."""
    try:
        yield
    except GjcError as error:
        if all(getattr(error, name) == value for name, value in known.items()):
            raise
        raise error._restated(**known) from error


def after_sending(
    session_id: str | None, op_ref: str, certainty: Certainty
) -> AbstractContextManager[None]:
    """For the steps after a write: whatever their failures say, it did go out."""
    return restating(certainty=certainty, session_id=session_id, op_ref=op_ref)


@contextmanager
def going_out(write: Write) -> Iterator[None]:
    """Mark the time in which a write is sent and settled."""
    write = write._replace(is_on_record=_ON_RECORD.get())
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
