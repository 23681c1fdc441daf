"""Looking on while a supervisor runs a queue. It reads only files, and never contacts GJC."""

from __future__ import annotations

import asyncio

import attrs

from gjc_sdk.core import command_line
from gjc_sdk.errors import GjcError
from gjc_sdk.tasks.detached import POLL_SECONDS, revive, stop_in
from gjc_sdk.tasks.news import News, OnChange
from gjc_sdk.tasks.orders import QueueFolder, Standing
from gjc_sdk.tasks.queue import AsyncTaskQueue
from gjc_sdk.tasks.report import Report
from gjc_sdk.tasks.store import TaskFolder, TaskState

_REVIVALS = 2


class Onlooker:
    """Follows the tasks of `tasks`, which the orders with this serial have asked `queue` for.

    Without `until_queue_ends` it stays only while these tasks have work, whatever the others do.
    """

    def __init__(
        self,
        queue: QueueFolder,
        serial: int,
        tasks: AsyncTaskQueue,
        *,
        until_queue_ends: bool = True,
    ) -> None:
        self._until_queue_ends = until_queue_ends
        self.log = queue.log
        self._queue = queue
        self._serial = serial
        self._tasks = tasks
        self._states: dict[TaskFolder, TaskState] = {f: f.load() for f in tasks._folders}
        self._revivals = 0

    async def until_begun(self) -> Standing:
        """Wait until the supervisor has taken the orders."""
        while (standing := await self._look()).serial < self._serial:
            await asyncio.sleep(POLL_SECONDS)
        return standing

    async def until_over(self, on_change: OnChange, *, wait_for_answers: bool) -> Standing:
        """Wait until the queue has ended, or else needs answers that are not waited for."""
        news, before = News(), None
        while True:
            standing = await self.until_begun()
            for folder, known in self._states.items():
                is_busy = folder.spec.name in standing.busy
                if not is_busy and standing == before:
                    continue
                state = self._states[folder] = folder.load(known)
                failure = standing.errors.get(folder.spec.name)
                was_busy = before is not None and folder.spec.name in before.busy
                if is_busy or was_busy or failure or state is not known or state.is_open:
                    spell = command_line(self._tasks._client(folder.spec.repo))
                    error = failure.error() if failure else None
                    await news.tell(on_change, state, spell, error, is_done=not is_busy)
            if standing.has_ended or (standing.needs_answers and not wait_for_answers):
                return standing
            if not self._until_queue_ends and not any(
                f.spec.name in standing.busy or (s.has_work and f.spec.name not in standing.errors)
                for f, s in self._states.items()
            ):
                return attrs.evolve(standing, has_ended=True)
            before = standing
            await asyncio.sleep(POLL_SECONDS)

    async def stop(self) -> None:
        await stop_in(self._queue, self._tasks._folders)

    def report(self) -> Report:
        standing, folders = self._queue.stands(), self._tasks._folders
        failures = {folder: standing.errors.get(folder.spec.name) for folder in folders}
        errors = {folder: failure.error() for folder, failure in failures.items() if failure}
        return self._tasks._report(folders, errors, standing.stopped_by)

    async def _look(self) -> Standing:
        is_supervised, standing = self._queue.is_supervised(), self._queue.stands()
        if is_supervised or standing.has_ended:
            return standing
        try:
            if self._revivals == _REVIVALS:
                message = f"The queue's supervisor keeps ending. Its log is {self.log}."
                raise GjcError("supervisor_failed", message)
            self._revivals += 1
            self._serial = revive(self._queue).serial
        except GjcError:
            await self.stop()
            raise
        return Standing()
