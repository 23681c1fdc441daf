"""The state that a host writes into its session's directory, and does not have Git ignore."""

from __future__ import annotations

import os

from .codec import digest, encode, random_hex, utf8
from .session import file_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .session import Session


def announce(session: Session) -> None:
    """A host that starts leaves its endpoint's record, with the token, and its gates."""
    name = _name(session)
    _write(session, f"state/sdk/{name}.json", {"sessionId": session.id, "token": random_hex(16)})
    _write(session, f"_session-{name}/state/workflow-gates.json", {"gates": {}})


def keep_snapshot(session: Session, query: str, items: object) -> None:
    """A host keeps a copy of what it answers to a query."""
    _write(session, f"state/sdk/snapshots/{_name(session)}/objects/{digest(utf8(query))}", items)


def withdraw(session: Session) -> None:
    """A host that is closed removes its endpoint's record and those copies."""
    import shutil

    folder, name = f"{session.cwd}/.gjc/state/sdk", _name(session)
    shutil.rmtree(f"{folder}/snapshots/{name}", ignore_errors=True)
    if os.path.exists(f"{folder}/{name}.json"):
        os.remove(f"{folder}/{name}.json")


def _name(session: Session) -> str:
    return os.path.basename(file_name(session.id)).removesuffix(".json")


def _write(session: Session, name: str, content: object) -> None:
    # A test can put a session in a directory that is gone, or that is not its own.
    if os.path.isdir(session.cwd) and os.access(session.cwd, os.W_OK):
        path = f"{session.cwd}/.gjc/{name}"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(encode(content))
