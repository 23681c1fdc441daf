"""The one answer to "is this session gone?"."""

from __future__ import annotations

import os
from collections.abc import Awaitable

from gjc_sdk._base.time import now
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.discover.rows import Session
from gjc_sdk.errors import GjcError

LISTING = "session.list"

NOT_LIVE = frozenset({"not_live", "no_such_session", "broker_unavailable"})
"""The errors of a session that cannot be reached through the broker. It may still be at work."""


async def is_gone(selection: Awaitable[Session]) -> Field[bool]:
    """Say whether a session's host has ended, given a selection that takes stopped sessions too."""
    try:
        row = await selection
    except GjcError as error:
        if error.code not in NOT_LIVE:
            return Field.unavailable(LISTING, now(), error.code)
        return Field.inferred(True, LISTING, now(), Reason.DERIVED)
    # A host that has only missed a heartbeat is listed as not live too, and works on.
    gone = row.live is False and not is_running(row.pid)
    return Field.inferred(gone, LISTING, now(), Reason.DERIVED)


def is_running(pid: int | None) -> bool:
    if not pid or pid < 0:
        return False
    try:
        os.kill(pid, 0)  # This sends nothing.
    except (OSError, OverflowError):
        return False
    return True
