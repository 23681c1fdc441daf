"""The broker's rows, typed, and narrowed to a scope."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import PurePath
from typing import Any, ClassVar, Literal, get_args

import attrs

from gjc_sdk._base.records import Document, extras, readable, wire
from gjc_sdk._base.text import scrub
from gjc_sdk.classify.rules import Host
from gjc_sdk.discover.repository import Place, locate
from gjc_sdk.errors import UsageError
from gjc_sdk.transport.base import Rows

Scope = Literal["repo", "worktree", "cwd", "all"]

_SCOPE_PART = {"repo": "common_dir", "worktree": "root", "cwd": "path"}


@attrs.frozen(kw_only=True)
class Session(Document):
    """The broker's record of a session. Reading it does not contact the session.

    Attributes:
        id: The session's exact id.
        cwd: Its working directory.
        live: Whether the broker counts it as running, or `None` if the row does not say.
            A row never says whether a session that is not live was closed or crashed.
        activity: `active` or `idle` at the last heartbeat. Always `active` before GJC 0.17.3.
        in_terminal: True for a session of GJC 0.12 that was started in a terminal, else `None`.
            The broker has no record of it, so `live` says whether it answered, and most of
            the other attributes are `None`.
        extra: Keys that this release does not know, and values of an unexpected type.
    """

    schema: ClassVar[str] = "gjc-sdk.session"

    id: str = wire("sessionId", key="session_id")
    cwd: str = wire("locator.cwd", "locator.repo")
    live: bool | None = None
    worktree_root: str | None = wire("locator.worktreeRoot", default=None)
    state_root: str | None = wire("locator.stateRoot", default=None)
    pid: int | None = None
    endpoint_generation: int | None = wire("endpointGeneration", default=None)
    host_incarnation: str | None = wire("hostIncarnation", default=None)
    deleted: bool = wire(default=False, strict=True)
    ambiguous: bool = wire(default=False, strict=True)
    terminal_uncertain: bool = wire("terminalUncertain", default=False, strict=True)
    activity: str | None = wire("activity.state", default=None)
    activity_at: datetime | None = wire("activity.at", default=None)
    last_heartbeat_at: datetime | None = wire("lastHeartbeatAt", default=None)
    in_terminal: bool | None = None
    extra: Mapping[str, Any] = extras()
    _row: Mapping[str, Any] = wire("", default=attrs.Factory(dict), hidden=True)

    def __attrs_post_init__(self) -> None:
        if not self.id or not PurePath(self.cwd).is_absolute():
            raise ValueError("a row needs an id and an absolute directory")


def host_of(session: Session) -> Host:
    return Host(session.live, session.pid, session.endpoint_generation, session.host_incarnation)


def is_brokers(session: Session) -> bool:
    """Say whether a row shows that the broker started its host, which then has no terminal."""
    return bool(session._row.get("lifecycleRequestId"))


def raw_row(session: Session) -> Mapping[str, Any]:
    return session._row


@attrs.frozen(kw_only=True)
class Sessions(Document):
    """The sessions in a scope. Iterate over it, or index it.

    Attributes:
        warnings: What GJC or this package noticed. They are not failures.
        unreadable: The raw rows that could not be read. Each may be a session of this scope.
        complete: False if GJC had more rows than could be fetched.
    """

    schema: ClassVar[str] = "gjc-sdk.sessions"

    repo: str
    scope: str
    observed_at: datetime
    sessions: tuple[Session, ...]
    warnings: tuple[str, ...] = ()
    unreadable: tuple[Any, ...] = ()
    complete: bool = True

    def __iter__(self) -> Iterator[Session]:
        return iter(self.sessions)

    def __len__(self) -> int:
        return len(self.sessions)

    def __getitem__(self, index: int) -> Session:
        return self.sessions[index]


def decode_rows(rows: Rows, repo: Place, at: datetime) -> Sessions:
    """Type the rows of every repository."""
    sessions, unreadable = readable(rows.rows, Session)
    warnings = list(rows.warnings)
    if unreadable:
        warnings.append(f"Could not read {len(unreadable)} of GJC's rows; see `unreadable`.")
    if not rows.complete:
        warnings.append("GJC has more sessions than could be listed.")
    return Sessions(
        repo=str(repo.root),
        scope="all",
        observed_at=at,
        sessions=sessions,
        warnings=tuple(dict.fromkeys(warnings)),
        unreadable=tuple(scrub(unreadable, keep_text=True)),
        complete=rows.complete,
    )


def rows_by_id(listing: Sessions) -> dict[str, list[Session]]:
    """Group the rows, since more than one may claim an id."""
    claims: dict[str, list[Session]] = {}
    for session in listing:
        claims.setdefault(session.id, []).append(session)
    return claims


def check_scope(scope: str) -> None:
    if scope not in get_args(Scope):
        raise UsageError("invalid_argument", f"scope must be one of {', '.join(get_args(Scope))}.")


def narrow(everything: Sessions, repo: Place, scope: Scope, *also: Place) -> Sessions:
    """Keep the sessions in scope of these places. We filter here, so that both transports agree."""
    if scope == "all":
        return everything
    part = _SCOPE_PART[scope]
    wanted = {getattr(place, part) for place in (repo, *also)}
    place_of = functools.cache(locate)
    kept, unplaced = [], 0
    for session in everything:
        if (place := place_of(session.cwd)) is None:
            unplaced += 1
        elif getattr(place, part) in wanted:
            kept.append(session)
    warnings = everything.warnings
    if unplaced:
        warnings += (f"Left out {unplaced} whose directory is gone. The scope 'all' shows them.",)
    return attrs.evolve(everything, scope=scope, sessions=tuple(kept), warnings=warnings)
