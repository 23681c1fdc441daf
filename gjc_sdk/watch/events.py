"""What a watcher reports."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from difflib import get_close_matches
from enum import StrEnum
from typing import Any, ClassVar

import attrs

from gjc_sdk._base.records import Document, wire
from gjc_sdk.core import Progress, State, Status
from gjc_sdk.errors import UsageError


class EventType(StrEnum):
    """What changed."""

    SESSION_APPEARED = "session_appeared"
    SESSION_ENDED = "session_ended"
    SESSION_RESTARTED = "session_restarted"
    QUESTION_OPENED = "question_opened"
    QUESTION_STILL_OPEN = "question_still_open"
    QUESTION_CLOSED = "question_closed"
    WORK_STARTED = "work_started"
    WORK_FINISHED = "work_finished"
    TURN_FAILED = "turn_failed"
    TURNS_MISSED = "turns_missed"
    GOAL_CHANGED = "goal_changed"
    TODOS_CHANGED = "todos_changed"
    NO_PROGRESS = "no_progress"
    CONTEXT_NEARLY_FULL = "context_nearly_full"
    SIGHT_LOST = "sight_lost"
    SIGHT_REGAINED = "sight_regained"
    TASK_ENDED = "task_ended"
    QUEUE_ENDED = "queue_ended"


SUMMARIES = {
    EventType.SESSION_APPEARED: "A live session is now being watched.",
    EventType.SESSION_ENDED: "The session is no longer live. It may have closed or crashed.",
    EventType.SESSION_RESTARTED: "The session has a new host process. A running turn is lost.",
    EventType.QUESTION_OPENED: "The agent is waiting for an answer.",
    EventType.QUESTION_STILL_OPEN: "The agent is still waiting for an answer.",
    EventType.QUESTION_CLOSED: "The question no longer awaits an answer.",
    EventType.WORK_STARTED: "The agent started working.",
    EventType.WORK_FINISHED: "The agent stopped working. Whether it succeeded is not known.",
    EventType.TURN_FAILED: "A turn failed.",
    EventType.TURNS_MISSED: "Turns may have ended without being reported.",
    EventType.GOAL_CHANGED: "The goal or its status changed.",
    EventType.TODOS_CHANGED: "The todos changed.",
    EventType.NO_PROGRESS: "The agent is working, but shows no progress.",
    EventType.CONTEXT_NEARLY_FULL: "By GJC's estimate, the context window is nearly full.",
    EventType.SIGHT_LOST: "Reads are failing, so changes may go unreported.",
    EventType.SIGHT_REGAINED: "Reads work again.",
    EventType.TASK_ENDED: "A queue's task has ended.",
    EventType.QUEUE_ENDED: "A queue has nothing left that it can do.",
}

# Where more is known, by the event's `status` or else its `reason`.
_CLOSER_SUMMARIES = {
    EventType.SESSION_ENDED: {
        "closed": "The session was closed.",
        "crashed": "The session's host died without closing it.",
        "deleted": "The session was deleted.",
    },
    EventType.WORK_FINISHED: {
        "succeeded": "The agent finished its turn with a reply.",
        "no_result": "The agent finished its turn without a reply.",
        "cancelled": "The agent's turn was cancelled.",
        "cut_short": "The agent's turn was cut short by a limit or a refusal.",
    },
    EventType.NO_PROGRESS: {
        "model": "The agent has been waiting long for the model to finish a message.",
        "tool": "The agent is running a tool that has long given no output.",
        "tool_output_hidden": "The agent has long been running one tool, whose output is hidden.",
    },
}

SESSION_LOST = "session_lost"
"""The category of a `session_ended` that crashed, or ended for no known cause while at work."""

WORTH_A_MESSAGE: tuple[str, ...] = (
    EventType.QUESTION_OPENED.value,
    EventType.WORK_FINISHED.value,
    EventType.TURN_FAILED.value,
    EventType.TURNS_MISSED.value,
    EventType.NO_PROGRESS.value,
    EventType.CONTEXT_NEARLY_FULL.value,
    SESSION_LOST,
    EventType.SESSION_RESTARTED.value,
    EventType.SIGHT_LOST.value,
    EventType.SIGHT_REGAINED.value,
    EventType.QUEUE_ENDED.value,
)
"""The types and categories that wake Hermes by default. Each costs a run of its model."""


def summary_of(type: EventType, details: Mapping[str, Any]) -> str:
    if details.get("quota_spent"):
        return "A turn failed, because the provider's quota is spent."
    closer = _CLOSER_SUMMARIES.get(type, {})
    return closer.get(details.get("status") or details.get("reason") or "", SUMMARIES[type])


def check_filter(names: Sequence[str]) -> None:
    """Refuse an `events` setting that names what no watcher reports.

    An entry is named by its place, since settings are not printed.
    """
    types = [*(type.value for type in EventType), SESSION_LOST]
    for number, name in enumerate(names, 1):
        if name not in types:
            close = get_close_matches(name, types, 1, cutoff=0.75)
            advice = f"Did you mean {close[0]}?" if close else f"Its events are {', '.join(types)}."
            raise UsageError(
                "invalid_settings",
                f"Entry {number} of the setting `events` is nothing that watch reports. {advice}",
            )


@attrs.frozen(kw_only=True)
class WatchEvent(Document):
    """A change that a watcher saw. It holds ids, codes and counts, and no text of a session.

    The attributes from `state` on are `None` wherever they do not apply, or are not known.

    A watcher's first look reports no turn that is already over. While a goal keeps the agent
    running, `work_finished` waits until it stops. The ends of tasks and queues are kept for a week,
    for a watcher that was not running.

    Attributes:
        id: Unique to this change. An event that comes twice has the same id.
        observed_at: When the watcher saw the change, which is later than it happened.
        session_id: `None` where it is about no one session.
        summary: One of a fixed set of sentences.
        context_id: The snapshot behind it, for `ContextStore.fetch`.
        state: What the session was doing in that snapshot.
        reason: A stable code: why a turn failed, a session ended, a question closed, turns were
            missed or sight was lost; how work was noticed; or what shows no progress.
        gate_id: The question that opened or closed.
        answer_command: The shell command that answers it, with an option's `NUMBER` to fill in.
        goal_status: The goal's new status; `None` if there is no goal any more.
        todos: The new todos, counted.
        context_percent: How full the context window is.
        since: Since when there has been no progress or no answer, or sight has been lost or
            regained.
        category: A second name by which a delivery's `events` setting can choose it:
            `session_lost` for an ending that needs attention, `work_finished` for a failed
            turn, and `question_opened` for a question that is repeated.
        turn_id: The turn that ended, as the id of its first message in the transcript.
        status: How that turn, or the task, ended.
        http_status: What the model's provider answered to a turn that failed.
        quota_spent: Whether the provider's error shows that the quota is spent.
        resets_at: When a spent quota returns, if the provider said.
        tool: The name of the tool that shows no progress.
        missed_turns: On `session_ended`, whether its last turns may have gone unreported.
        task: The name of the queue's task that it is about, or that its session works on.
        queue: The tasks file of the queue that has ended, or whose task has.
        statuses: On `queue_ended`, how many of its tasks have each status.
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
    category: str | None = None
    turn_id: str | None = None
    status: Status | None = None
    http_status: int | None = None
    quota_spent: bool | None = None
    resets_at: datetime | None = None
    tool: str | None = None
    missed_turns: bool | None = None
    task: str | None = None
    queue: str | None = None
    statuses: Mapping[Status, int] | None = None
