"""What a queue tells those who are not looking at it."""

from __future__ import annotations

import hashlib
import uuid
from collections import Counter
from collections.abc import Iterator
from typing import Any

from gjc_sdk._base.json import dumps
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import now
from gjc_sdk.core import MAX_ID_LENGTH
from gjc_sdk.tasks.report import Report, TaskReport
from gjc_sdk.watch.events import EventType, WatchEvent, summary_of


def task_ended(task: TaskReport, queue: str | None) -> WatchEvent:
    id = _same_for(task.repo, task.name, str(task.ended_at or now()), task.status)
    details = {"status": task.status, "reason": task.reason, "resets_at": task.resets_at}
    return _of_task(EventType.TASK_ENDED, id, task, queue, details)


def questions_opened(task: TaskReport, queue: str | None) -> Iterator[WatchEvent]:
    for gate, command in zip(task.questions, task.answer_with, strict=True):
        id = _same_for(task.repo, task.name, task.session_id, gate.id, gate.prompt)
        details = {"gate_id": excerpt(gate.id, MAX_ID_LENGTH), "answer_command": command}
        yield _of_task(EventType.QUESTION_OPENED, id, task, queue, details)


def queue_ended(report: Report, queue: str | None) -> WatchEvent:
    return WatchEvent(
        id=f"gjc-{uuid.uuid4().hex}",
        type=EventType.QUEUE_ENDED,
        observed_at=now(),
        repo=report.tasks[0].repo,
        session_id=None,
        summary=summary_of(EventType.QUEUE_ENDED, {}),
        reason=report.stopped_by,
        queue=queue,
        statuses=dict(Counter(task.status for task in report.tasks)),
    )


def _of_task(
    type: EventType, id: str, task: TaskReport, queue: str | None, details: dict[str, Any]
) -> WatchEvent:
    return WatchEvent(
        id=id,
        type=type,
        observed_at=now(),
        repo=task.repo,
        session_id=task.session_id,
        summary=summary_of(type, details),
        task=task.name,
        queue=queue,
        **details,
    )


def _same_for(*facts: str | None) -> str:
    """Make an event's id, so that a run which takes over does not tell it as a new one."""
    return f"gjc-{hashlib.sha256(dumps(list(facts))).hexdigest()[:32]}"
