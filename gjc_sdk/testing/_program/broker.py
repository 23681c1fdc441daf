"""The broker's index of sessions. Reading it contacts no host."""

from __future__ import annotations

import os

from . import host, repository
from .codec import random_hex, uuid
from .errors import GjcError
from .store import WORLD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .session import Session
    from .store import Store

RAW_ROWS = "rows.jsonl"
WARNINGS = "warnings.json"

_LISTINGS = "listings.json"
_OPEN_LISTINGS = 32


def connect(store: Store, *, attach_only: bool = False) -> None:
    """Start the broker if none runs and the caller allows it."""
    if store.read(WORLD)["broker"]:
        return
    if store.since(0, 18, 9) and (attach_only or os.environ.get("GJC_SDK_BROKER_AUTOSTART") == "0"):
        raise GjcError("broker_unavailable", "No SDK broker is running.", certainty="not-applied")
    with store.edit() as world:
        world["broker"] = True


def index(store: Store) -> dict[str, Any]:
    with store.lock():
        sessions = host.everyone(store)
        rows = [s.row for s in sessions if s.indexed]
        return {
            "indexSeq": store.read(WORLD)["indexSeq"],
            "sessions": rows + store.records(RAW_ROWS),
            "warnings": store.read(WARNINGS, []),
        }


def row(store: Store, session_id: str) -> Any:
    try:
        with host.opened(store, session_id) as session:
            return session.row
    except GjcError:
        for raw in store.records(RAW_ROWS):
            if isinstance(raw, dict) and raw.get("sessionId") == session_id:
                return raw
        raise


def scoped(store: Store, scope: str, directory: str) -> dict[str, Any]:
    """The index as `list` prints it."""
    if not store.since(0, 16):
        return index(store)
    selection = {"scope": scope, "path": os.path.realpath(directory)} | repository.locate(directory)
    key = {"repo": "commonDir", "worktree": "worktreeRoot", "cwd": "path"}.get(scope)
    if key and key not in selection:
        if not store.since(0, 18, 8):
            raise GjcError("operation_failed")
        raise GjcError("usage", diagnostic="sdk_scope_requires_repository")
    listing = index(store)
    places: dict[str, dict[str, str]] = {}
    kept = []
    for candidate in listing["sessions"]:
        cwd = _directory(candidate)
        if key is None or cwd is None:  # An unreadable row is left for the client to meet.
            kept.append(candidate)
            continue
        if cwd not in places:
            places[cwd] = {"path": os.path.realpath(cwd)} | repository.locate(cwd)
        if key not in places[cwd]:
            name = candidate.get("sessionId")
            listing["warnings"].append(
                f"Session {name} was excluded: {cwd} is not in a Git worktree."
            )
        elif places[cwd][key] == selection[key]:
            kept.append(candidate)
    return {"scope": scope, "selection": selection, **listing, "sessions": kept}


def listing(store: Store, given: dict[str, Any]) -> dict[str, Any]:
    """The frame for `session.list`, with the sessions of every repository."""
    result = index(store)
    if wanted := given.get("resolveSessionId"):
        for session in host.everyone(store):
            if session.id == wanted and is_saved_in(session, given.get("cwd")):
                result["savedSession"] = {"id": wanted, "path": saved_path(store, wanted)}
    return frame(result) | {"indexSeq": result["indexSeq"]}


def page(store: Store, limit: int, cursor: str | None) -> dict[str, Any]:
    """One page of the index. The broker holds its cursor, so another process can use it."""
    with store.edit(_LISTINGS) as listings:
        if cursor is None:
            rest = index(store)
        elif listings.get(cursor, {}).get("limit") == limit:
            rest = listings.pop(cursor)["rest"]
        else:
            raise GjcError("invalid_input", "The cursor is expired or invalid.")
        result = rest | {"sessions": rest["sessions"][:limit]}
        if later := rest["sessions"][limit:]:
            if len(listings) >= _OPEN_LISTINGS:
                raise GjcError("invalid_input", "Too many listings are open.")
            result["continuationCursor"] = cursor = random_hex(32)
            listings[cursor] = {"limit": limit, "rest": rest | {"sessions": later}}
    return frame(result)


def frame(result: dict[str, Any]) -> dict[str, Any]:
    return {"type": "broker_response", "id": uuid(), "ok": True, "result": result}


def is_saved_in(session: Session, cwd: object) -> bool:
    return isinstance(cwd, str) and session.cwd == os.path.realpath(cwd)


def saved_path(store: Store, session_id: str) -> str:
    return store.path(f"saved/{session_id}.jsonl")


def _directory(candidate: Any) -> str | None:
    locator = candidate.get("locator") if isinstance(candidate, dict) else None
    cwd = locator.get("cwd", locator.get("repo")) if isinstance(locator, dict) else None
    return cwd if isinstance(cwd, str) else None
