"""Where each run came from. Hermes tells a hook, and gives a tool only the run's ids."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

_IDS = ("turn_id", "session_id", "task_id")
_MAX_IDS = 30_000
_MAX_WORDS_CHARS = 2000


class Run(NamedTuple):
    """`origin` is a platform's name, `webhook:ROUTE`, or `None` if it is not known.

    In a chat, `message` says where and when the person wrote what.
    """

    origin: str | None = None
    message: Mapping[str, Any] | None = None
    is_subagent: bool = False


_runs: dict[str, Run] = {}


def origin_of(platform: str, sender: str) -> str | None:
    if platform == "webhook":
        return sender if sender.startswith("webhook:") else None
    if platform == "cli":
        # Hermes's board and other programs start `hermes chat` too, with nobody at it.
        if os.environ.get("HERMES_KANBAN_TASK"):
            return "kanban"
        return os.environ.get("HERMES_SESSION_SOURCE") or platform
    return platform or None


def find(ids: Mapping[str, Any]) -> Run:
    """A session gets a new id when its history is compressed, so any of the ids will do."""
    return next(filter(None, (_runs.get(ids.get(key) or "") for key in _IDS)), Run())


def note_turn(platform: str = "", sender_id: str = "", user_message: Any = "", **ids: Any) -> Run:
    if platform == "subagent":
        run = find(ids)
    else:
        run = Run(origin_of(platform, str(sender_id)), _message(platform, user_message))
    for key in _IDS:
        _keep(ids.get(key), run)
    return run


def _message(platform: str, words: object) -> dict[str, Any] | None:
    try:
        about = import_module("gateway.session_context").get_session_env
    except (ImportError, AttributeError):
        return None
    if about("HERMES_SESSION_PLATFORM") != platform or not about("HERMES_SESSION_CHAT_ID"):
        return None
    return {
        "chat": about("HERMES_SESSION_CHAT_ID"),
        "thread": about("HERMES_SESSION_THREAD_ID") or None,
        "words": str(words)[-_MAX_WORDS_CHARS:],
        "at": time.time(),
    }


def note_subagent(
    parent_session_id: str = "", parent_turn_id: str = "", child_session_id: str = "", **_: Any
) -> None:
    parent = find({"turn_id": parent_turn_id, "session_id": parent_session_id})
    _keep(child_session_id, parent._replace(is_subagent=True))


def _keep(id: str | None, run: Run) -> None:
    if id:
        _runs.pop(id, None)
        _runs[id] = run
    if len(_runs) > _MAX_IDS:  # A gateway runs for months.
        for old in list(_runs)[: _MAX_IDS // 2]:
            _runs.pop(old, None)
