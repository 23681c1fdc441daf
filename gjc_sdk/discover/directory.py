"""Asking the broker who is there, before a read and again after it."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from gjc_sdk._records import readable
from gjc_sdk._time import Deadline, now
from gjc_sdk.classify.field import Reason
from gjc_sdk.classify.rules import doubt_about
from gjc_sdk.discover.repository import Place
from gjc_sdk.discover.rows import Session, Sessions, decode_rows, host_of
from gjc_sdk.discover.selection import select
from gjc_sdk.errors import UsageError
from gjc_sdk.transport.base import Transport
from gjc_sdk.transport.spelling import Spelling

SessionRef = str | Session | None


def id_of(session: SessionRef) -> str | None:
    """Take the id that a caller means. A row is looked up again, since it may be old."""
    if isinstance(session, Session):
        return session.id
    if session is None or isinstance(session, str):
        return session
    raise UsageError("invalid_argument", "session must be an id, a Session or None.")


class Directory:
    """The broker's index, seen from one repository."""

    def __init__(self, transport: Transport, repo: Place, concurrency: int) -> None:
        self.transport = transport
        self.repo = repo
        self.concurrency = concurrency
        self.command = Spelling(transport.program, transport.name)

    async def everything(self, deadline: Deadline) -> Sessions:
        listing = decode_rows(await self.transport.rows(deadline), self.repo, now())
        notes = sorted(self.transport.program.notes)
        return attrs.evolve(listing, warnings=(*listing.warnings, *notes)) if notes else listing

    async def select(
        self, session: SessionRef, deadline: Deadline, *, allow_stopped: bool = False
    ) -> Session:
        session_id = id_of(session)
        listing = await self.everything(deadline)
        return select(listing, self.repo, session_id, allow_stopped=allow_stopped)

    async def doubts(self, sessions: Sequence[Session], timeout: float) -> list[Reason | None]:
        """The closing check: say for each session why reads since its row may not hold."""
        ids = [session.id for session in sessions]
        rows = await self.transport.rows_again(ids, timeout, self.concurrency) if ids else {}
        return [_doubt(session, rows[session.id]) for session in sessions]

    async def doubt(self, session: Session, deadline: Deadline) -> Reason | None:
        return (await self.doubts([session], deadline.remaining))[0]


def _doubt(before: Session, row: object) -> Reason | None:
    if row is None:
        return doubt_about(host_of(before), None)
    decoded, _ = readable([row], Session)
    if not decoded or decoded[0].id != before.id:
        return Reason.HOST_UNVERIFIED
    after = decoded[0]
    doubt = doubt_about(host_of(before), host_of(after))
    if doubt is None and (after.ambiguous or after.terminal_uncertain or after.deleted):
        return Reason.HOST_UNVERIFIED
    return doubt
