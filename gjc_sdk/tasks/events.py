"""What a queue tells those who are not looking at it: any watcher, and the `notify` program."""

from __future__ import annotations

import asyncio
import hashlib
import logging
import os
import uuid
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gjc_sdk._base.json import dumps
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.core import MAX_ID_LENGTH, Status, locate, process
from gjc_sdk.errors import GjcError
from gjc_sdk.tasks.report import Report, TaskReport
from gjc_sdk.watch import endings
from gjc_sdk.watch.events import EventType, WatchEvent, summary_of

_NOTIFY_SECONDS = 30.0
_MAX_OUTPUT_BYTES = 2**20

_log = logging.getLogger("gjc_sdk")


class Announcer:
    """Tells of one run of a queue. A failure to tell is logged, and never holds up the work.

    Attributes:
        file: The queue's tasks file, if it has one.
        notify: The program that gets each event on stdin, with its arguments.
    """

    def __init__(self, file: str | None = None) -> None:
        self.file = file
        self.notify: Sequence[str] = ()
        self._has_news = False
        self._asked: set[str] = set()
        self._last_call: asyncio.Task[None] | None = None

    async def task_changed(self, task: TaskReport) -> None:
        self._has_news = True
        for gate, command in zip(task.questions, task.answer_with, strict=True):
            if (id := _id(task, gate.id, gate.prompt, str(gate.created_at))) not in self._asked:
                self._asked.add(id)
                details = {"gate_id": excerpt(gate.id, MAX_ID_LENGTH), "answer_command": command}
                self._call(self._event(EventType.QUESTION_OPENED, id, task, details))

    async def task_ended(self, task: TaskReport) -> None:
        if task.status is not Status.WAITING_FOR_ANSWER:
            self._has_news = True
            id = _id(task, task.status, str(task.ended_at or now()))
            details = {"status": task.status, "reason": task.reason, "resets_at": task.resets_at}
            self._leave(self._event(EventType.TASK_ENDED, id, task, details))

    async def queue_ended(self, report: Report, reason: str | None = None) -> None:
        """Tell of the end, unless the run had nothing to do, and wait for `notify`."""
        if report.tasks and (self._has_news or reason):
            self._leave(
                WatchEvent(
                    id=f"gjc-{uuid.uuid4().hex}",
                    type=EventType.QUEUE_ENDED,
                    observed_at=now(),
                    repo=report.tasks[0].repo,
                    session_id=None,
                    summary=summary_of(EventType.QUEUE_ENDED, {}),
                    reason=reason or report.stopped_by,
                    queue=self.file,
                    statuses=dict(Counter(task.status for task in report.tasks)),
                )
            )
        if self._last_call is not None:
            await self._last_call

    def _event(
        self, type: EventType, id: str, task: TaskReport, details: dict[str, Any]
    ) -> WatchEvent:
        return WatchEvent(
            id=id,
            type=type,
            observed_at=now(),
            repo=task.repo,
            session_id=task.session_id,
            summary=summary_of(type, details),
            task=task.name,
            queue=self.file,
            **details,
        )

    def _leave(self, event: WatchEvent) -> None:
        try:
            if (place := locate(event.repo)) and not endings.leave(place.common_dir, event):
                return
        except GjcError as error:
            _log.warning("No watcher will hear of this %s. %s", event.type, error.message)
        self._call(event)

    def _call(self, event: WatchEvent) -> None:
        if self.notify:
            self._last_call = asyncio.create_task(_notify(self.notify, event, self._last_call))


async def _notify(
    command: Sequence[str], event: WatchEvent, before: asyncio.Task[None] | None
) -> None:
    if before is not None:
        await before
    try:
        output = await process.run(
            command,
            verb="notify",
            cwd=Path(os.sep),
            stdin=dumps(event.to_dict()) + b"\n",
            deadline=Deadline(_NOTIFY_SECONDS),
            max_bytes=_MAX_OUTPUT_BYTES,
        )
        problem = output.status and f"it exited with {output.status}"
    except OSError as error:
        problem = error.strerror or "it did not start"
    except GjcError as error:
        problem = error.code
    if problem:
        _log.warning("notify failed for %s: %s.", event.type, problem)


def _id(task: TaskReport, *facts: str | None) -> str:
    """Make an event's id, which stays the same if a run that takes over tells it again."""
    digest = hashlib.sha256(dumps([task.repo, task.name, task.session_id, *facts]))
    return f"gjc-{digest.hexdigest()[:32]}"
