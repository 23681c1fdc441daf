"""What a watcher reports."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from difflib import get_close_matches
from enum import StrEnum
from typing import ClassVar

import attrs

from gjc_sdk._base.records import Document, wire
from gjc_sdk.classify.rules import State
from gjc_sdk.inspect.records import Progress


class EventType(StrEnum):
    """What changed."""

    SESSION_APPEARED = "session_appeared"
    SESSION_ENDED = "session_ended"
    SESSION_RESTARTED = "session_restarted"
    QUESTION_OPENED = "question_opened"
    QUESTION_CLOSED = "question_closed"
    WORK_STARTED = "work_started"
    WORK_FINISHED = "work_finished"
    GOAL_CHANGED = "goal_changed"
    TODOS_CHANGED = "todos_changed"
    NO_PROGRESS = "no_progress"
    CONTEXT_NEARLY_FULL = "context_nearly_full"
    SIGHT_LOST = "sight_lost"
    SIGHT_REGAINED = "sight_regained"


SUMMARIES = {
    EventType.SESSION_APPEARED: "A live session is now being watched.",
    EventType.SESSION_ENDED: "The session is no longer live. It may have closed or crashed.",
    EventType.SESSION_RESTARTED: "The session has a new host process. Any turn that was running is lost.",
    EventType.QUESTION_OPENED: "The agent is waiting for an answer.",
    EventType.QUESTION_CLOSED: "The question no longer awaits an answer.",
    EventType.WORK_STARTED: "The agent started working.",
    EventType.WORK_FINISHED: "The agent stopped working. Whether it succeeded is not known.",
    EventType.GOAL_CHANGED: "The goal or its status changed.",
    EventType.TODOS_CHANGED: "The todos changed.",
    EventType.NO_PROGRESS: "The agent is working, but shows no progress.",
    EventType.CONTEXT_NEARLY_FULL: "By GJC's estimate, the context window is nearly full.",
    EventType.SIGHT_LOST: "Reads are failing, so changes may go unreported.",
    EventType.SIGHT_REGAINED: "Reads work again.",
}


def filter_warnings(names: Sequence[str]) -> Iterator[str]:
    """Warn of each entry that is no event type, by its place: a setting's value is not printed."""
    types = [type.value for type in EventType]
    for number, name in enumerate(names, 1):
        if name not in types:
            close = get_close_matches(name, types, 1)
            advice = f"Did you mean {close[0]}?" if close else f"Its events are {', '.join(types)}."
            yield f"Entry {number} of the setting `events` is nothing that watch reports. {advice}"


@attrs.frozen(kw_only=True)
class WatchEvent(Document):
    """One change. It holds ids, codes and counts, and none of a session's prose.

    The attributes from `state` on are `None` wherever they do not apply, or are not known.

    Attributes:
        id: Unique to this change. An event that comes twice has the same id.
        observed_at: When the watcher saw the change, which is later than it happened.
        session_id: `None` when sight of the whole list is lost or regained.
        summary: A fixed sentence for each type.
        context_id: The snapshot behind it, for `ContextStore.fetch`.
        state: What the session was doing in that snapshot.
        reason: A stable code: why a session ended, a question closed or sight was lost, or
            how work was noticed.
        gate_id: The question that opened or closed.
        answer_command: The shell command that answers it, with `OPTION` to fill in.
        goal_status: The goal's new status; `None` if there is no goal any more.
        todos: The new todos, counted.
        context_percent: How full the context window is.
        since: Since when there has been no progress, or sight has been lost or regained.
    """

    schema: ClassVar[str] = "gjc-sdk.event"

    id: str = wire(key="event_id")
    type: EventType
    observed_at: datetime
    repo: str
    session_id: str | None
    summary: str
    context_id: str | None = None
    state: State | None = None
    reason: str | None = None
    gate_id: str | None = None
    answer_command: str | None = None
    goal_status: str | None = None
    todos: Progress | None = None
    context_percent: float | None = None
    since: datetime | None = None


Event = WatchEvent
"""A shorter name for `WatchEvent`."""
