"""Choosing one session. If the choice is not certain, it is refused before any query."""

from __future__ import annotations

import re
import shlex

from gjc_sdk._base.json import object_at
from gjc_sdk._base.text import excerpt
from gjc_sdk.discover.presence import may_be_live
from gjc_sdk.discover.repository import Place, locate
from gjc_sdk.discover.rows import Session, Sessions, narrow
from gjc_sdk.errors import SelectionError

# GJC's CLI takes the id as a bare argument, where a leading dash would make it a flag.
_SAFE_ID = re.compile(r"[^\s\-\x00-\x1f\x7f\ud800-\udfff][^\x00-\x1f\x7f\ud800-\udfff]{0,255}")
_SHOWN_CANDIDATES = 10


def select(
    everything: Sessions, repo: Place, session_id: str | None, *, allow_stopped: bool = False
) -> Session:
    """Return the session with exactly this id, or without one the repository's only live one."""
    if session_id is None:
        session_id = _only_live_id(narrow(everything, repo, "repo"))
    matches = [session for session in everything if session.id == session_id]
    name = f"Session {excerpt(session_id)}"
    if any(object_at(row).get("sessionId") == session_id for row in everything.unreadable):
        raise SelectionError(
            "unreadable_row",
            f"{name} is listed in a form that this release cannot read. Upgrade gjc-sdk.",
        )
    if not matches:
        raise _not_listed(session_id, narrow(everything, repo, "repo"))
    return select_among(matches, repo, allow_stopped=allow_stopped)


def select_among(matches: list[Session], repo: Place, *, allow_stopped: bool = False) -> Session:
    """Return the one row that claims an id, if it is of this repository and can be used."""
    session = matches[0]
    name = f"Session {excerpt(session.id)}"
    if len(matches) > 1:
        raise _ambiguous(name)
    place = locate(session.cwd)
    if place is None or place.common_dir != repo.common_dir:
        where = "another repository" if place else "a directory that is gone"
        raise SelectionError(
            "other_repository",
            f"{name} belongs to {where} ({excerpt(session.cwd)}), not to {repo.root}. "
            "Name its own repository, or another session.",
        )
    _check_usable(session, name, allow_stopped)
    return session


def _check_usable(session: Session, name: str, allow_stopped: bool) -> None:
    """Refuse a row that cannot be queried, with the most specific cause."""
    if not _SAFE_ID.fullmatch(session.id):
        raise SelectionError(
            "unsafe_session_id",
            f"{name} has an id that GJC could mistake for a flag. Use another session.",
        )
    if session.deleted:
        raise SelectionError("no_such_session", f"{name} was deleted. Use another session.")
    if session.ambiguous:
        raise _ambiguous(name)
    if session.terminal_uncertain:
        raise SelectionError(
            "terminal_uncertain",
            f"GJC cannot tell how the last start or stop of {excerpt(session.id)} ended. "
            "Have its operator check it, and use another session meanwhile.",
        )
    if allow_stopped and session.live is False:
        return
    if session.in_terminal and session.live is None:
        raise SelectionError(
            "not_answering",
            f"{name} does not answer. It may be frozen, as by Ctrl-Z. Look at its terminal.",
        )
    if session.live is None:
        raise SelectionError(
            "unreadable_row",
            f"Whether {excerpt(session.id)} is live is not known: GJC lists that in a form that "
            "this release cannot read. Upgrade gjc-sdk.",
        )
    if not session.live:
        raise SelectionError(
            "not_live",
            f"{name} is not live: it was closed, crashed or missed its heartbeat. "
            "Resume it, or use a live session.",
        )
    if (session.endpoint_generation or 0) < 1 and not session.in_terminal:
        raise SelectionError(
            "no_endpoint",
            f"{name} is running, but has no endpoint to query. If it is starting, try again soon.",
        )


def candidates(listing: Sessions) -> tuple[str, ...]:
    """Return the ids of the sessions that may be live."""
    return tuple(dict.fromkeys(s.id for s in listing if may_be_live(s)))


def _only_live_id(listing: Sessions) -> str:
    ids = candidates(listing)
    # A process with no endpoint is the broker's bookkeeping, and no rival to a real session.
    bookkeeping = {session.id for session in listing if session.endpoint_generation == 0}
    ids = tuple(id for id in ids if id not in bookkeeping) or ids
    if len(ids) > 1:
        shown = ", ".join(map(excerpt, ids[:_SHOWN_CANDIDATES]))
        more = " and more" if len(ids) > _SHOWN_CANDIDATES else ""
        raise SelectionError(
            "several_candidates",
            f"{listing.repo} has {len(ids)} live sessions. Name one: {shown}{more}.",
            candidates=ids,
        )
    if not listing.complete or any(
        object_at(row).get("live") is not False for row in listing.unreadable
    ):
        raise incomplete(ids)
    if not ids:
        raise SelectionError(
            "no_live_session",
            f"{listing.repo} has no live session. Start one with `gjc`, or with "
            "`gjc-sdk create --allow session.create`.",
        )
    return ids[0]


def _not_listed(session_id: str, listing: Sessions) -> SelectionError:
    if not listing.complete:
        return incomplete(candidates(listing))
    return SelectionError(
        "no_such_session",
        f"Session {excerpt(session_id)} is not listed. An id must match in full. For a title or "
        f"the start of an id, write {shlex.quote(excerpt(f'@{session_id}'))}.",
        candidates=candidates(listing),
    )


def incomplete(ids: tuple[str, ...]) -> SelectionError:
    return SelectionError(
        "listing_incomplete",
        "Part of GJC's list could not be read, and the session may be in that part. "
        "Name one that `gjc-sdk list` shows.",
        candidates=ids,
    )


def _ambiguous(name: str) -> SelectionError:
    return SelectionError(
        "ambiguous_session",
        f"{name} is claimed more than once, so a call could reach the wrong one. "
        "Have its operator close the duplicate.",
    )
