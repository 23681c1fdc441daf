"""The rules that turn a new reading into changes. No I/O, and the time is passed in.

Each rule compares with the last value that was really read, and updates `Seen`. A field that is
stale or has no value is passed over, so a failed read is never a change.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

import attrs

from gjc_sdk._base.json import dumps
from gjc_sdk._base.time import positive
from gjc_sdk.core import (
    FAILURES,
    Field,
    Host,
    Label,
    PastTurn,
    Reason,
    Session,
    Snapshot,
    State,
    derive_state,
    host_of,
    stale_reason,
)
from gjc_sdk.errors import UsageError
from gjc_sdk.watch.events import SESSION_LOST, EventType
from gjc_sdk.watch.memory import Seen, Sight
from gjc_sdk.watch.turns import START, News

_COUNTERS = ("stats.input", "stats.output", "context.percent")
_OF_SIGHT = (EventType.SIGHT_LOST, EventType.SIGHT_REGAINED, EventType.TURNS_MISSED)

# The context must empty by this much before it is reported as nearly full again.
_REARM_FRACTION = 0.9

# The broker renews a row that has not changed for a minute, within a few seconds.
_RENEWAL_SOONEST, _RENEWAL_LATEST = 60, 75
# A long history takes an attachment to read, so without a sign of change it is read less often.
_LONG_HISTORY_SECONDS = 60
# A tool whose output we cannot see may be hard at work. GJC itself allows a silent one an hour.
_HIDDEN_TOOL_SECONDS = 3600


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


class HistoryRead(NamedTuple):
    """What a reading of the history adds, or the code of why it failed."""

    at: datetime
    news: News | None = None
    failure: str | None = None
    is_long: bool = False


class Heard(NamedTuple):
    """What listening to a session has shown.

    Attributes:
        at: When output last arrived.
        tools: Whether a tool's output would be heard.
        enough: Whether we have listened long enough to call it silent.
    """

    at: datetime | None = None
    tools: bool = False
    enough: bool = False


def _change(type: EventType, **details: object) -> Change:
    return Change(type, details)


def is_due(seen: Seen, row: Session, at: datetime, limits: Thresholds) -> bool:
    """Say whether to read a session, which restarts an idle host's shutdown clock."""
    if seen.read_at is None or not is_settled(seen, limits) or seen.sight != Sight():
        return True
    if seen.history.contradicted_at is not None or (
        seen.position is None and not seen.history.lost
    ):
        return True
    # A GJC whose `activity` is not dependable never says `idle`, so the word is its own proof.
    if row.activity != "idle" or _is_new_host(seen, row) or _shows_a_turn(seen, row):
        return True
    if _RENEWAL_SOONEST <= _since_last_beat(seen, row) <= _RENEWAL_LATEST:
        seen.false_alarm = False
    seen.heartbeat_at = row.last_heartbeat_at
    return not 0 <= _seconds(seen.read_at, at) < limits.idle_interval


def is_settled(seen: Seen, limits: Thresholds) -> bool:
    if seen.working or seen.open_entry or seen.idle_since is None or seen.read_at is None:
        return False
    return _seconds(seen.idle_since, seen.read_at) >= limits.settle


def _shows_a_turn(seen: Seen, row: Session) -> bool:
    """Say whether an idle row has been active since the last read. A host marks each change."""
    marked, beat = row.activity_at, row.last_heartbeat_at
    if marked == seen.activity_at:
        return False
    if marked is None or beat is None or not seen.heartbeat_at or abs(_seconds(marked, beat)) > 1:
        return True
    # A routine renewal may move the mark too. A turn that hides behind one is found at the next
    # read, or when the session ends. After a pause we cannot tell the two apart, so we read, but
    # not in vain each time: a watcher that runs only now and then would keep every host alive.
    seconds = _since_last_beat(seen, row)
    is_routine = seconds >= _RENEWAL_SOONEST and (seconds <= _RENEWAL_LATEST or seen.false_alarm)
    return seconds != 0 and not is_routine


def _since_last_beat(seen: Seen, row: Session) -> float:
    before, beat = seen.heartbeat_at, row.last_heartbeat_at
    return _seconds(before, beat) if before and beat else 0


def wants_history(seen: Seen, row: Session, fields: Mapping[str, Field[Any]], at: datetime) -> bool:
    """Say whether to read the history too, now that a session has given these fields."""
    if (state := derive_state(fields).get()) is None:
        return False
    if not seen.has_long_history or seen.history_at is None or seen.history != Sight():
        return True
    if not 0 <= _seconds(seen.history_at, at) < _LONG_HISTORY_SECONDS:
        return True
    if state is State.IDLE and (seen.working or seen.open_entry):
        return True
    return row.activity_at != seen.activity_at or _have_moved(seen, _counters(fields))


def may_have_stalled(seen: Seen, at: datetime, limits: Thresholds) -> bool:
    if not seen.working or seen.stalled or seen.questions or seen.moved_at is None:
        return False
    return _seconds(seen.moved_at, at) >= limits.no_progress_after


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


def of_ending(seen: Seen, reason: str, saved: News | None) -> Iterator[Change]:
    """Report a session's end, after the turns that its saved history adds."""
    for gate_id in seen.questions:
        yield _change(EventType.QUESTION_CLOSED, gate_id=gate_id, reason="session_ended")
    if saved is not None:
        yield from _of_turns(seen, saved)
    is_unexplained = reason in ("not_live", "not_listed")
    is_lost = reason == "crashed" or (is_unexplained and (seen.working or seen.open_entry))
    yield _change(
        EventType.SESSION_ENDED,
        reason=reason,
        category=SESSION_LOST if is_lost else None,
        missed_turns=saved is None or saved.gap,
    )


def of_snapshot(
    seen: Seen,
    row: Session,
    snap: Snapshot,
    history: HistoryRead | None,
    heard: Heard,
    limits: Thresholds,
) -> list[Change]:
    at, open_entry = snap.finished_at, seen.open_entry
    # Messages that were saved stay true even if the host has gone since, so they are never stale.
    work = list(_of_history(seen, history, limits.settle)) if history else []
    work += _of_state(seen, snap, has_ended=bool(history and history.news and history.news.ended))
    changes = [
        *_of_host(seen, row),
        *of_sight(seen.sight, blindness(snap), at, limits.settle),
        *(work[:1] if (starts := bool(work) and work[0].type is EventType.WORK_STARTED) else ()),
    ]
    questions = list(_of_questions(seen, snap))
    changes += [
        *(change for change in questions if change.type is EventType.QUESTION_CLOSED),
        *_of_goal(seen, snap),
        *_of_todos(seen, snap),
        *_of_context(seen, snap, limits.context_percent),
        *work[starts:],
        *(change for change in questions if change.type is EventType.QUESTION_OPENED),
    ]
    moved = seen.open_entry != open_entry or any(c.type not in _OF_SIGHT for c in changes)
    changes += _of_progress(seen, snap, moved, heard, limits.no_progress_after)
    if history is not None and history.news is not None and row.activity_at != seen.activity_at:
        seen.false_alarm = not work and _since_last_beat(seen, row) > _RENEWAL_LATEST
    seen.read_at = at
    seen.activity_at, seen.heartbeat_at = row.activity_at, row.last_heartbeat_at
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


def _of_history(seen: Seen, read: HistoryRead, settle: float) -> Iterator[Change]:
    for change in of_sight(seen.history, read.failure, read.at, settle):
        if change.type is EventType.SIGHT_LOST:
            yield _change(EventType.TURNS_MISSED, reason="history_unreadable")
    if read.news is not None:
        seen.history_at, seen.has_long_history = read.at, read.is_long
        if read.news.gap:
            yield _change(EventType.TURNS_MISSED, reason="history_rewritten")
        yield from _of_turns(seen, read.news)


def _of_turns(seen: Seen, news: News) -> Iterator[Change]:
    for turn in news.ended:
        if not seen.working:
            yield _change(EventType.WORK_STARTED, reason="transcript")
        yield _of_turn(turn)
        seen.working, seen.idle_since, seen.idle_output = False, None, None
    seen.position = news.position.id if news.position else START
    seen.position_at = (news.position and news.position.at) or seen.reported_until
    seen.open_entry, seen.tool = news.open_entry, news.tool and as_code(news.tool)


def _of_turn(turn: PastTurn) -> Change:
    facts: dict[str, object] = {"turn_id": as_code(turn.id), "status": turn.status}
    if turn.status not in FAILURES:
        return _change(EventType.WORK_FINISHED, **facts)
    # A filter that was written before this type existed asks for `work_finished`.
    facts |= {"category": EventType.WORK_FINISHED.value, "reason": "unknown"}
    if (failure := turn.failure) is not None:
        cause = failure.code or (f"http_{failure.status}" if failure.status else "unknown")
        facts |= {"reason": as_code(cause), "http_status": failure.status}
        # Without the provider's words, a spent quota cannot be told from a passing limit.
        if failure.quota_spent or failure.message:
            facts |= {"quota_spent": failure.quota_spent, "resets_at": failure.resets_at}
    return _change(EventType.TURN_FAILED, **facts)


def _of_state(seen: Seen, snap: Snapshot, *, has_ended: bool) -> Iterator[Change]:
    """Report the start of work, and an end that the history does not show."""
    if not _is_read(snap.state):
        return
    output = snap.stats.output.get()
    if snap.state.value is not State.IDLE:
        if seen.working is False and (seen.open_entry or not has_ended):
            yield _change(EventType.WORK_STARTED, reason="state")
        seen.working, seen.idle_since, seen.idle_output = True, None, None
    elif seen.idle_since is None:
        # One idle reading may be the gap between two turns, or be older than its token counts.
        seen.working, seen.idle_since = bool(seen.working), snap.finished_at
    elif seen.open_entry and not seen.history.lost:
        return  # The history will tell how this turn ends.
    elif seen.working:
        yield _change(EventType.WORK_FINISHED)
        seen.working, seen.idle_output = False, output
    elif output is not None and seen.idle_output is not None and output > seen.idle_output:
        yield _change(EventType.WORK_STARTED, reason="usage")
        seen.working, seen.idle_since, seen.idle_output = True, snap.finished_at, None
    # These counts were read before the history, and may lack the turn that it has just shown.
    if not seen.working and output is not None and not has_ended:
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


def _of_progress(
    seen: Seen, snap: Snapshot, moved: bool, heard: Heard, after: float
) -> list[Change]:
    at, state, counters = snap.finished_at, snap.state.get(), _counters(snap.fields)
    moved = moved or _have_moved(seen, counters) or state not in (None, State.WORKING)
    seen.counters |= counters
    if seen.moved_at is None or moved or (heard.at is not None and heard.at > seen.moved_at):
        seen.moved_at, seen.stalled = at, False
        return []
    reason = "model" if seen.tool is None else "tool" if heard.tools else "tool_output_hidden"
    if reason == "tool_output_hidden":
        after = max(after, _HIDDEN_TOOL_SECONDS)
    is_sure = state is State.WORKING and "stats.output" in counters and heard.enough
    if not is_sure or seen.stalled or _seconds(seen.moved_at, at) < after:
        return []
    seen.stalled = True
    is_known = seen.tool or (seen.history == Sight() and snap.context.streaming.get())
    facts = {"reason": reason, "tool": seen.tool} if is_known else {}
    return [_change(EventType.NO_PROGRESS, since=seen.moved_at, **facts)]


def _counters(fields: Mapping[str, Field[Any]]) -> dict[str, float]:
    return {name: fields[name].value for name in _COUNTERS if _is_whole(fields[name])}


def _have_moved(seen: Seen, counters: dict[str, float]) -> bool:
    return any(seen.counters.get(name) != value for name, value in counters.items())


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
