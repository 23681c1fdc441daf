"""Putting a write to the person, with Hermes's own prompt.

Hermes's ready-made ways will not do. `--yolo` skips the one for hooks, and the one for MCP servers
shows nothing at a terminal, nor in a gateway once a cron job has run there.
"""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable
from importlib import import_module

from .runs import Run

Asker = Callable[[str], str]
"""Shows a message, and returns `accept`, `decline`, or `cancel` if no answer came."""

_WHY = "gjc-sdk asks before this write. Your answer counts for it alone."
_CHOICES = {"once": "accept", "session": "accept", "always": "accept", "deny": "decline"}


def asker(run: Run) -> Asker | None:
    """Return the way to the person of the run on this thread, or `None` if there is none."""
    try:
        return _in_chat() or _at_terminal(run)
    except (ImportError, AttributeError):  # Another Hermes. A write that needs asking is refused.
        return None


def _in_chat() -> Asker | None:
    approval = import_module("tools.approval")
    session, wait = approval.get_current_session_key(), approval._await_gateway_decision
    if (notify := approval._gateway_notify_cbs.get(session)) is None:
        return None

    def ask(message: str) -> str:
        key = f"gjc-sdk:{secrets.token_hex(8)}"  # So that no "always" covers a later write.
        request = {"command": message, "description": _WHY, "allow_permanent": False}
        decision = wait(session, notify, request | {"pattern_key": key, "pattern_keys": [key]})
        return _CHOICES.get(decision.get("resolved") and decision.get("choice"), "cancel")

    return ask


def _at_terminal(run: Run) -> Asker | None:
    prompt = import_module("tools.terminal_tool")._get_approval_callback()
    # A subagent's prompt answers by itself, and can be set to say yes.
    if prompt is None or run.is_subagent or not os.isatty(0):
        return None
    return lambda message: _CHOICES.get(prompt(message, _WHY, allow_permanent=False), "cancel")
