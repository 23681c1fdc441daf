"""A host's open cursors. Each belongs to one connection, and stays open when that one ends."""

from __future__ import annotations

from .codec import digest, encode, now, random_hex
from .errors import GjcError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .session import Session

LIFE_MS = 15 * 60 * 1000

_PER_CONNECTION = 32
_PER_SESSION = 128


def held(session: Session) -> dict[str, Any]:
    """The cursors that have not expired, each with its connection and the time of its grant."""
    known = session.data.get("cursors", {})
    return {key: grant for key, grant in known.items() if now() - grant[1] < LIFE_MS}


def grant(session: Session, connection: str, resource: str, revision: str, place: object) -> str:
    cursors = held(session)
    own = sum(owner == connection for owner, _ in cursors.values())
    if len(cursors) >= _PER_SESSION or own >= _PER_CONNECTION:
        raise GjcError("snapshot_capacity_exceeded")
    envelope = {"cursorVersion": 1, "protocolMajor": 3, "sessionId": session.id}
    envelope |= {"resource": resource, "revision": revision, "direction": "forward"}
    # On 0.12 the same page always has the same cursor, so a second reader takes over the first's.
    same = digest(encode([envelope, place, session.data["generation"]]))
    mac = same if session.store.legacy else random_hex(64)
    cursor = encode({"envelope": envelope, "mac": mac}).decode()
    session.note(cursors=cursors | {_key(cursor): [connection, now()]})
    return cursor


def release(session: Session, cursor: str) -> str | None:
    """Close a cursor, whoever presents it, and return the connection that held it."""
    cursors = held(session)
    owner: str | None = cursors.pop(_key(cursor), [None])[0]
    session.note(cursors=cursors)
    session.save()  # A refusal may follow.
    return owner


def refused(cursor: str) -> GjcError:
    return GjcError("cursor_expired" if cursor.startswith('{"envelope":') else "invalid_cursor")


def _key(cursor: str) -> str:
    return cursor[-18:-2]  # The end of its MAC.
