"""What GJC writes into a checkout for its own use, as against the work that it does there."""

from __future__ import annotations

import re

# The folders of a session that hold what somebody asked for: plans, specifications, goals and
# the results of research.
_WORK = ("plans", "specs", "ultragoal", "reports", "rlm", "autoresearch")

SESSION_FOLDERS = ("audit", "ipykernels", "logs", "runtime", "state", "token-logs")
"""The folders of a session in which GJC is known to keep runtime state."""

_KNOWN = re.compile(
    r"(?:^|/)\.gjc/(?:state/(?:\.|(?:sdk|chat|coordinator-mcp|harness|notifications|team)/."
    r"|(?:[^/]+-state\.json|audit\.jsonl|[^/]+\.migrated-keys)$)"
    rf"|_session-[^/]*/(?:\.|(?!ipykernels/artifacts/)(?:{'|'.join(SESSION_FOLDERS)})/.))"
)
_STATE = re.compile(rf"(?:^|/)\.gjc/(?:state/|_session-[^/]*/(?!(?:{'|'.join(_WORK)})/)[^/])")

PATTERNS = ("**/.gjc/state/", "**/.gjc/_session-*/*")
"""The same state, as Git's patterns. `EXCEPTIONS` must follow them."""

EXCEPTIONS = tuple(f"!**/.gjc/_session-*/{folder}/" for folder in _WORK)


def is_runtime_state(relative_path: str) -> bool:
    """Say whether a path of a checkout, spelled as Git spells it, is GJC's runtime state.

    A folder ends in a slash. A session's own folder is not state, since work can lie in it.
    """
    return _STATE.search(relative_path) is not None


def is_written_by_gjc(relative_path: str) -> bool:
    """Say whether a file is of a kind that GJC writes, and does not merely lie among its state."""
    return not relative_path.endswith("/") and _KNOWN.search(relative_path) is not None
