"""Asking the broker who is there, before a read and again after it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, Self

import attrs

from gjc_sdk._base.json import list_at, object_at, text_at
from gjc_sdk._base.records import Argument, readable
from gjc_sdk._base.time import Deadline, bounded_map, now
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.classify.rules import stale_reason
from gjc_sdk.discover import names, presence, terminals
from gjc_sdk.discover.commands import CommandLine
from gjc_sdk.discover.repository import Place, locate
from gjc_sdk.discover.rows import Session, Sessions, decode_rows, host_of, narrow
from gjc_sdk.discover.selection import candidates, incomplete, select
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.transport.router import Router

_TITLE_SECONDS = 2.0


class NamesSession(Protocol):
    """A result that says which session it is about, such as a `Receipt` or a `Snapshot`."""

    @property
    def session_id(self) -> str | None: ...

    if not TYPE_CHECKING:
        __get_pydantic_core_schema__ = Argument.__get_pydantic_core_schema__


SessionRef = str | Session | NamesSession | None
"""A session's exact id or `@name`, its row, a result that names it, or `None` for the only one."""


def id_of(session: SessionRef) -> str | None:
    """Take the id that a caller means. A row is looked up again, since it may be old."""
    if isinstance(session, Session):
        return session.id
    if session is None or isinstance(session, str):
        return session
    if isinstance(named := getattr(session, "session_id", None), str):
        return named
    raise UsageError(
        "invalid_argument", "session must be an id, a Session, a result that names one, or None."
    )


class Directory:
    """The broker's index, seen from one repository."""

    held: Session | None = None
    """The row of a new session. While its stream is open, selecting it takes no listing."""

    def __init__(
        self, router: Router, repo: Place, concurrency: int, command: CommandLine | None = None
    ) -> None:
        self.router = router
        self.repo = repo
        self.concurrency = concurrency
        self.command = command or CommandLine(router.program, router.name)

    def over(self, router: Router) -> Self:
        """Return one of the same client and repository whose calls take another router."""
        return type(self)(router, self.repo, self.concurrency, self.command)

    async def everything(
        self, deadline: Deadline, *also: Place, wanted: str | None = None
    ) -> Sessions:
        """List the sessions of every repository. It is enough to find the `wanted` one.

        Those that the broker leaves out are looked for in this repository, and in `also`.
        """
        try:
            listing = decode_rows(await self.router.rows(deadline), self.repo, now())
        except GjcError as error:
            agent_dir = self.router.program.agent_dir
            if error.code == presence.NO_BROKER and (lost := presence.unreachable(agent_dir)):
                raise lost from error
            raise
        # Only `resident` reaches a GJC whose broker leaves sessions out.
        may_lack = self.router.way is self.router.resident and all(s.id != wanted for s in listing)
        if may_lack and not (await self.router.program.dialect(deadline)).lists_terminals:
            for repo in dict.fromkeys((self.repo, *also)):
                listing = await terminals.added_to(listing, self.router, repo, wanted, deadline)
        notes = sorted(self.router.program.notes)
        return attrs.evolve(listing, warnings=(*listing.warnings, *notes)) if notes else listing

    async def select(
        self,
        session: SessionRef,
        deadline: Deadline,
        *,
        allow_stopped: bool = False,
        anywhere: bool = False,
    ) -> Session:
        """Choose a session of this repository, or with `anywhere` of any."""
        session_id = id_of(session)
        if (row := self.held) and row.id == session_id and self.router.stream_to(row):
            await self.router.before_contact(row.cwd, deadline)
            return row
        is_name = names.is_name(session_id)
        listing = await self.everything(deadline, wanted=None if is_name else session_id)
        if session_id is not None and is_name:
            scoped = narrow(listing, self.repo, "all" if anywhere else "repo")
            session_id = await self._named(session_id, scoped, deadline)
        repo = self.repo
        if anywhere and (row := next((s for s in listing if s.id == session_id), None)):
            repo = locate(row.cwd) or repo
        chosen = select(listing, repo, session_id, allow_stopped=allow_stopped)
        await self.router.before_contact(chosen.cwd, deadline)
        return chosen

    async def _named(self, name: str, listing: Sessions, deadline: Deadline) -> str:
        if not listing.complete or listing.unreadable:
            raise incomplete(candidates(listing))
        listed = [row for row in listing if not row.deleted]
        live = [row for row in listed if row.live is not False and row.endpoint_generation != 0]
        reading = deadline.share(0.5)
        if any(names.starts_id(name, row.id) for row in listed):
            # A title that cannot be read does not stop that match, so a hung host must not either.
            reading = reading.within(self.router.allowing_for_load(_TITLE_SECONDS))

        async def title(row: Session) -> Field[str]:
            query = "session.metadata"
            try:
                frame = await self.router.query(row, query, reading)
            except GjcError as error:
                return Field.unavailable(query, now(), error.code)
            item = object_at(next(iter(list_at(object_at(frame, "page"), "items")), None))
            if (found := text_at(item, "name")) is not None:
                return Field.confirmed(found, query, now())
            has_none = bool(item) and item.get("name") is None
            return Field.unknown(query, now(), Reason.ABSENT if has_none else Reason.WRONG_TYPE)

        titles = await bounded_map(title, live, self.concurrency)
        by_id = {row.id: found for row, found in zip(live, titles, strict=True)}
        return names.resolve(name, [row.id for row in listed], by_id)

    async def closing_checks(
        self, sessions: Sequence[Session], timeout: float
    ) -> list[Reason | None]:
        """The closing check: say for each session why reads since its row may not hold."""
        ids = [session.id for session in sessions if not session.in_terminal]
        rows = await self.router.way.rows_again(ids, timeout, self.concurrency) if ids else {}

        async def check(session: Session) -> Reason | None:
            if not session.in_terminal:
                return _stale_reason(session, rows[session.id])
            live = await terminals.answers(self.router, session, Deadline(timeout))
            return {True: None, False: Reason.HOST_GONE, None: Reason.HOST_UNVERIFIED}[live]

        return await bounded_map(check, sessions, self.concurrency)

    async def closing_check(self, session: Session, deadline: Deadline) -> Reason | None:
        return (await self.closing_checks([session], deadline.remaining))[0]


def _stale_reason(before: Session, row: object) -> Reason | None:
    if row is None:
        return stale_reason(host_of(before), None)
    decoded, _ = readable([row], Session)
    if not decoded or decoded[0].id != before.id:
        return Reason.HOST_UNVERIFIED
    after = decoded[0]
    stale = stale_reason(host_of(before), host_of(after))
    if stale is None and (after.ambiguous or after.terminal_uncertain or after.deleted):
        return Reason.HOST_UNVERIFIED
    return stale
