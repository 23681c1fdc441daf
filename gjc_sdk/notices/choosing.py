"""Which events are worth a message on somebody's phone."""

from __future__ import annotations

from contextlib import suppress

import psutil

from gjc_sdk.core import Snapshot
from gjc_sdk.notices.questions import Questions
from gjc_sdk.watch.events import SESSION_LOST, EventType, WatchEvent

QUESTIONS = (EventType.QUESTION_OPENED, EventType.QUESTION_STILL_OPEN)
TURNS = (EventType.WORK_FINISHED, EventType.TURN_FAILED)

_ALWAYS = (*QUESTIONS, EventType.NO_PROGRESS, EventType.SIGHT_LOST, EventType.SIGHT_REGAINED)

# After a turn of this many seconds, whoever began it is taken to have stopped waiting.
_LONG_IN_TERMINAL = 600
_LONG_ELSEWHERE = 60


def is_wanted(event: WatchEvent) -> bool:
    if event.type in _ALWAYS:
        return True
    # A file's tasks share one summary. Any other was handed over alone, and ends alone.
    if event.type is EventType.TASK_ENDED:
        return event.queue is None
    if event.type is EventType.QUEUE_ENDED:
        return event.queue is not None or event.reason is not None
    # What befalls a task's session is for its runner to ride out.
    return event.task is None and (event.type in TURNS or event.category == SESSION_LOST)


def is_unattended(event: WatchEvent, snap: Snapshot | None, questions: Questions) -> bool:
    """Say whether a turn is likely to have ended with nobody looking."""
    turn = snap.activity.last_turn.get() if snap else None
    is_failure, in_terminal = event.type is EventType.TURN_FAILED, _is_in_terminal(snap)
    if is_failure and not in_terminal:
        return True
    # If it is not the last turn, somebody has gone on already.
    if turn is None or turn.id != event.turn_id or turn.started_at is None:
        return False
    answers = (
        q.closed_at for q in questions.all() if q.answered and q.session_id == event.session_id
    )
    if any(at and at > turn.started_at for at in answers):
        return True
    seconds = ((turn.ended_at or event.observed_at) - turn.started_at).total_seconds()
    return seconds >= (_LONG_IN_TERMINAL if in_terminal else _LONG_ELSEWHERE)


def _is_in_terminal(snap: Snapshot | None) -> bool:
    if snap is None:
        return False
    # The broker of GJC 0.12 knows nothing of a terminal's session, not even its process.
    if not (pid := snap.session.pid.get()):
        return True
    with suppress(psutil.Error, OSError):
        return psutil.Process(pid).terminal() is not None
    return False
