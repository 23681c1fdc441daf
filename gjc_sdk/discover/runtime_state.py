"""What GJC writes into a checkout for its own use, as against the work that it does there."""

from __future__ import annotations

import re

# The folders of a session that hold what somebody asked for: plans, specifications, goals and
# the results of research.
_WORK = ("plans", "specs", "ultragoal", "reports", "rlm", "autoresearch")

_STATE = re.compile(rf"(?:^|/)\.gjc/(?:state/|_session-[^/]*/(?!(?:{'|'.join(_WORK)})/)[^/])")

PATTERNS = ("**/.gjc/state/", "**/.gjc/_session-*/*")
"""The same state, as Git's patterns. `EXCEPTIONS` must follow them."""

EXCEPTIONS = tuple(f"!**/.gjc/_session-*/{folder}/" for folder in _WORK)


def is_runtime_state(relative_path: str) -> bool:
    """Say whether a path of a checkout, spelled as Git spells it, is GJC's runtime state.

    A folder ends in a slash. A session's own folder is not state, since work can lie in it.
    """
    return _STATE.search(relative_path) is not None
