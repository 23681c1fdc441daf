"""The rules that turn a new reading into changes. No I/O, and the time is passed in.

Each rule compares with the last value that was really read, and updates `Seen`. A field that is
stale or has no value is passed over, so a failed read is never a change.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

import attrs

from gjc_sdk._base.json import dumps
from gjc_sdk._base.time import positive
from gjc_sdk.classify.field import Field, Label, Reason
from gjc_sdk.classify.rules import Host, State, stale_reason
from gjc_sdk.discover.rows import Session, host_of
from gjc_sdk.errors import UsageError
from gjc_sdk.inspect.snapshot import Snapshot
from gjc_sdk.watch.events import EventType
from gjc_sdk.watch.memory import Seen, Sight

_COUNTERS = ("stats.input", "stats.output", "context.percent")

# The context must empty by this much before it is reported as nearly full again.
_REARM_FRACTION = 0.9


@attrs.frozen(kw_only=True)
class Thresholds:
    """See `AsyncClient.watch`."""

    interval: float
    idle_interval: float
    settle: float
    no_progress_after: float
    context_percent: float

    def __attrs_post_init__(self) -> None:
        for name in ("interval", "idle_interval", "settle", "no_progress_after"):
            positive(name, getattr(self, name))
        if type(self.context_percent) not in (int, float) or not 0 < self.context_percent <= 100:
            raise UsageError("invalid_argument", "context_percent must be over 0, and at most 100.")


class Change(NamedTuple):
    """An event's type, and the attributes that belong to that type."""

    type: EventType
    details: dict[str, Any]


def _change(type: EventType, **details: object) -> Change:
    return Change(type, details)


def is_due(seen: Seen | None, row: Session, at: datetime, limits: Thresholds) -> bool:
    """Say whether to snapshot a session, which restarts an idle host's shutdown clock."""
    if seen is None or seen.read_at is None or seen.idle_since is None or seen.working:
        return True
    # A GJC whose `activity` is not dependable never says `idle`, so the word is its own proof.
    if row.activity != "idle" or _is_new_host(seen, row):
        return True
    if seen.sight != Sight() or _seconds(seen.idle_since, seen.read_at) < limits.settle:
        return True
    return not 0 <= _seconds(seen.read_at, at) < limits.idle_interval


def of_sight(sight: Sight, failure: str | None, at: datetime, settle: float) -> Iterator[Change]:
    """Report a loss or a return of sight, once every look for `settle` seconds has shown it."""
    since = sight.contradicted_at
    if (failure is not None) == sight.lost:
        sight.contradicted_at = None
    elif since is None or since > at:
        sight.contradicted_at = at
    elif _seconds(since, at) >= settle:
        sight.lost, sight.contradicted_at = not sight.lost, None
        type = EventType.SIGHT_LOST if sight.lost else EventType.SIGHT_REGAINED
        yield _change(type, reason=failure and as_code(failure), since=since)


def of_ending(seen: Seen, reason: str) -> Iterator[Change]:
    for gate_id in seen.questions:
        yield _change(EventType.QUESTION_CLOSED, gate_id=gate_id, reason="session_ended")
    yield _change(EventType.SESSION_ENDED, reason=reason)


def of_snapshot(seen: Seen, row: Session, snap: Snapshot, limits: Thresholds) -> list[Change]:
    at = snap.finished_at
    work = list(_of_work(seen, snap))
    changes = [
        *_of_host(seen, row),
        *of_sight(seen.sight, blindness(snap), at, limits.settle),
        *(change for change in work if change.type is EventType.WORK_STARTED),
        *_of_questions(seen, snap),
        *_of_goal(seen, snap),
        *_of_todos(seen, snap),
        *_of_context(seen, snap, limits.context_percent),
        *(change for change in work if change.type is EventType.WORK_FINISHED),
    ]
    changes += _of_progress(seen, snap, changes, limits.no_progress_after)
    seen.read_at = at
    return changes


def blindness(snap: Snapshot) -> str | None:
    """Say why a snapshot does not show what the session is doing, or `None` if it does."""
    if _is_read(snap.state):
        return None
    causes = [snap.fields[name].reason for name in snap.state.inputs]
    return str(next(filter(None, causes), snap.state.reason))


def _of_host(seen: Seen, row: Session) -> Iterator[Change]:
    if seen.read_at is None:
        yield _change(EventType.SESSION_APPEARED)
    elif _is_new_host(seen, row):
        yield _change(EventType.SESSION_RESTARTED)
    seen.pid = row.pid or seen.pid
    seen.generation = row.endpoint_generation or seen.generation
    seen.incarnation = row.host_incarnation or seen.incarnation


def _of_questions(seen: Seen, snap: Snapshot) -> Iterator[Change]:
    pending = snap.gates.pending
    if not _is_read(pending):
        return
    ids = tuple(dict.fromkeys(gate.id for gate in pending.value))
    # Part of a list proves that a question is open, but never that one has closed.
    closed = () if pending.partial else tuple(id for id in seen.questions if id not in ids)
    fates = {gate.id: "accepted" for gate in snap.gates.other.get(()) if gate.tag == "accepted"}
    fates |= {gate.id: "orphaned" for gate in snap.gates.orphaned.get(())}
    for id in closed:
        yield _change(EventType.QUESTION_CLOSED, gate_id=id, reason=fates.get(id, "not_pending"))
    opened = tuple(id for id in ids if id not in seen.questions)
    for id in opened:
        yield _change(EventType.QUESTION_OPENED, gate_id=id)
    seen.questions = (*(id for id in seen.questions if id not in closed), *opened)


def _of_work(seen: Seen, snap: Snapshot) -> Iterator[Change]:
    if not _is_read(snap.state):
        return
    output = snap.stats.output.get()
    if snap.state.value is not State.IDLE:
        if seen.working is False:
            yield _change(EventType.WORK_STARTED, reason="state")
        seen.working, seen.idle_since, seen.idle_output = True, None, None
    elif seen.idle_since is None:
        # One idle reading may be the gap between two turns, or be older than its token counts.
        seen.working, seen.idle_since = bool(seen.working), snap.finished_at
    elif seen.working:
        yield _change(EventType.WORK_FINISHED)
        seen.working, seen.idle_output = False, output
    elif output is not None and seen.idle_output is not None and output > seen.idle_output:
        # A whole turn fell between two snapshots.
        yield _change(EventType.WORK_STARTED, reason="usage")
        seen.working, seen.idle_since, seen.idle_output = True, snap.finished_at, None
    if not seen.working and output is not None:
        seen.idle_output = output


def _of_goal(seen: Seen, snap: Snapshot) -> Iterator[Change]:
    objective, status = snap.goal.objective, snap.goal.status
    if _is_whole(objective) and _is_whole(status):
        before, seen.goal = seen.goal, _digest([objective.value, status.value])
        if before not in (None, seen.goal):
            yield _change(
                EventType.GOAL_CHANGED, goal_status=status.value and as_code(status.value)
            )


def _of_todos(seen: Seen, snap: Snapshot) -> Iterator[Change]:
    if _is_whole(phases := snap.todos.phases):
        todos = [[p.name, [[t.content, t.status] for t in p.tasks]] for p in phases.value]
        before, seen.todos = seen.todos, _digest(todos)
        if before not in (None, seen.todos):
            yield _change(EventType.TODOS_CHANGED, todos=snap.todos.progress.value)


def _of_context(seen: Seen, snap: Snapshot, threshold: float) -> Iterator[Change]:
    if (percent := snap.context.percent.get()) is None:
        return
    if percent >= threshold and not seen.nearly_full:
        seen.nearly_full = True
        yield _change(EventType.CONTEXT_NEARLY_FULL, context_percent=percent)
    elif percent < threshold * _REARM_FRACTION:
        seen.nearly_full = False


def _of_progress(seen: Seen, snap: Snapshot, others: list[Change], after: float) -> list[Change]:
    at, state = snap.finished_at, snap.state.get()
    counters = {name: snap.fields[name].value for name in _COUNTERS if _is_whole(snap.fields[name])}
    moved = any(seen.counters.get(name) != value for name, value in counters.items())
    changed = any(c.type not in (EventType.SIGHT_LOST, EventType.SIGHT_REGAINED) for c in others)
    seen.counters |= counters
    if seen.moved_at is None or moved or changed or state not in (None, State.WORKING):
        seen.moved_at, seen.stalled = at, False
        return []
    is_sure = state is State.WORKING and "stats.output" in counters
    if is_sure and not seen.stalled and _seconds(seen.moved_at, at) >= after:
        seen.stalled = True
        return [_change(EventType.NO_PROGRESS, since=seen.moved_at)]
    return []


def as_code(word: str) -> str:
    """Pass on a code of GJC's, but no prose in its place: an event can become part of a prompt."""
    return word if re.fullmatch(r"[\w.-]{1,64}", word, re.ASCII) else "other"


def _is_new_host(seen: Seen, row: Session) -> bool:
    before = Host(True, seen.pid, seen.generation, seen.incarnation)
    return stale_reason(before, host_of(row)) is Reason.HOST_CHANGED


def _is_read(field: Field[Any]) -> bool:
    return field.label in (Label.CONFIRMED, Label.INFERRED)


def _is_whole(field: Field[Any]) -> bool:
    return _is_read(field) and not field.partial


def _digest(value: object) -> str:
    return hashlib.sha256(dumps(value)).hexdigest()[:32]


def _seconds(start: datetime, end: datetime) -> float:
    return (end - start).total_seconds()
