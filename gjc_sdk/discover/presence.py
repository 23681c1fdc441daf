"""The one answer to "is this session gone?", and to "does nothing run?".

GJC says `broker_unavailable` on a quiet machine, and also after an update, while the old broker and
its agents work on. Only the processes tell the two apart.
"""

from __future__ import annotations

import os
import signal
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from gjc_sdk._base.json import object_at, text_at
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.discover.rows import Session, Sessions
from gjc_sdk.errors import CommandError, GjcError

LISTING = "session.list"

NO_BROKER = "broker_unavailable"
"""From a listing, this means that neither a broker nor a host was found among the processes."""

UNREACHABLE = "broker_unreachable"

NOT_LIVE = frozenset({"not_live", "no_such_session", NO_BROKER})
"""The errors of a session that cannot be reached through the broker. It may still be at work."""

_SERVICES = {("sdk", "broker-internal"), ("sdk", "session-host-internal"), ("sdk", "broker")}
_PROCESS = "process"
# A start time is worked out from the time of boot, which moves when the clock is set.
_DRIFT_SECONDS = 2.0
_ENDING_SECONDS = 5.0


async def is_gone(
    selection: Awaitable[Session], pid: int | None = None, started: float | None = None
) -> Field[bool]:
    """Say whether a session's host has ended, given a selection that takes stopped sessions too.

    Args:
        pid: The host's process id, as its row gave it while it was live.
        started: What `started_at` said of that id then. A host that we could not see, as in
            another container, is not proved gone by our not seeing it.
    """
    try:
        row = await selection
    except GjcError as error:
        if error.code not in (*NOT_LIVE, UNREACHABLE):
            return Field.unavailable(LISTING, now(), error.code)
        if (running := is_running(pid, started)) or started is not None:
            return Field.inferred(not running, _PROCESS, now(), Reason.DERIVED)
        if error.code == UNREACHABLE or (error.code == NO_BROKER and pid is not None):
            return Field.unavailable(LISTING, now(), error.code)
        return Field.inferred(True, LISTING, now(), Reason.DERIVED)
    is_seen = started is not None and row.pid == pid and is_running(pid, started)
    return Field.inferred(not (is_seen or may_be_live(row)), LISTING, now(), Reason.DERIVED)


def may_be_live(row: Session) -> bool:
    """A row that is not live may only have missed a heartbeat, as after the machine has slept."""
    if row.deleted or row.live is not False:
        return not row.deleted
    took_leave = row.extra.get("terminal") is True
    if took_leave or not row.pid or not is_running(row.pid):
        return False
    started, beat = started_at(row.pid), row.last_heartbeat_at
    if started is None or beat is None:
        return is_service(row.pid)
    # A process that had the id at the last heartbeat is the host, in a terminal too.
    return started <= beat.timestamp() + _DRIFT_SECONDS


def how_it_ended(session_id: str, rows: Sequence[Session], listing: Sessions) -> str | None:
    """Say how a list with these `rows` of a session shows its end, or `None` if it does not."""
    unreadable = {text_at(object_at(row), "sessionId") for row in listing.unreadable}
    if session_id in unreadable:
        return None
    if not rows:
        return "not_listed" if listing.complete and None not in unreadable else None
    if all(row.deleted for row in rows):
        return "deleted"
    # GJC also calls a session not live when it cannot tell.
    is_over = not any(may_be_live(r) or r.ambiguous or r.terminal_uncertain for r in rows)
    return "not_live" if is_over else None


def is_running(pid: int | None, started: float | None = None) -> bool:
    """Say whether a host's process is there. With `started`, a later owner of its id is not it."""
    if not pid or pid < 0:
        return False
    try:
        os.kill(pid, 0)  # This sends nothing.
    except (OSError, OverflowError):
        return False
    if started is None or (found := started_at(pid)) is None:
        return True
    return abs(found - started) < _DRIFT_SECONDS or is_service(pid)


def is_host(pid: int | None, started: float | None) -> bool:
    """Say whether the very process still runs of which `started_at` said this."""
    import psutil

    with suppress(psutil.Error, OSError, ValueError, OverflowError):
        if pid and started is not None:
            process = psutil.Process(pid)
            is_same = abs(process.create_time() - started) < _DRIFT_SECONDS
            return is_same and process.status() != psutil.STATUS_ZOMBIE
    return False


async def end_host(pid: int, started: float | None) -> Field[bool]:
    """End a host as GJC's broker does when it cannot ask it to: TERM, and then KILL."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        if is_host(pid, started):
            with suppress(OSError):
                os.kill(pid, number)
        patience = Deadline(_ENDING_SECONDS)
        while is_host(pid, started) and not patience.expired:
            await patience.pause(0.05)
    return Field.inferred(not is_host(pid, started), _PROCESS, now(), Reason.DERIVED)


def started_at(pid: int | None) -> float | None:
    """Return when a process started, in seconds since 1970, or `None` if it cannot be seen."""
    import psutil  # Slow to load.

    with suppress(psutil.Error, OSError, ValueError, OverflowError):
        return psutil.Process(pid).create_time() if pid else None
    return None


def is_service(pid: int) -> bool:
    """Say whether a process is GJC's broker, or a host that a broker started."""
    import psutil

    with suppress(psutil.Error, OSError):
        return not _SERVICES.isdisjoint(pairwise(psutil.Process(pid).cmdline()))
    return False


def unreachable(agent_dir: Path | None) -> GjcError | None:
    """Return the error to raise in place of `NO_BROKER`, if processes of this GJC still run."""
    import psutil

    pids = [pid for pid in psutil.pids() if is_service(pid) and _may_serve(pid, agent_dir)]
    if not pids:
        return None
    return CommandError(
        UNREACHABLE,
        f"GJC cannot reach its broker, but its processes still run (pid {str(pids[:5])[1:-1]}), "
        "so agents may be at work. This follows an update of GJC. Let them finish, or pass "
        "--start-broker or start_broker=True to have GJC start a broker of its own version.",
        certainty="not-applied",
    )


def _may_serve(pid: int, agent_dir: Path | None) -> bool:
    """Rule out the services of another user, another home or another agent directory."""
    import psutil

    try:
        process = psutil.Process(pid)
        if process.uids().real != os.getuid():
            return False
        environment, flags = process.environ(), dict(pairwise(process.cmdline()))
    except psutil.NoSuchProcess:
        return False
    except (psutil.Error, OSError):
        return True
    ours = agent_dir or os.environ.get("GJC_CODING_AGENT_DIR")
    theirs = flags.get("--agent-dir") or environment.get("GJC_AGENT_DIR")
    if not ours:  # A launcher may choose the directory, so we cannot name it.
        ours, theirs = Path.home(), environment.get("HOME")
    with suppress(OSError):
        return not theirs or Path(theirs).samefile(ours)
    return False
