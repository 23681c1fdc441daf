"""The detached process that owns a queue. `detached.py` starts it, and `orders.py` has its files.

It leaves when nothing is left to do and no question is open. However it leaves, short of being
killed outright, it first stops every agent of its queue.
"""

from __future__ import annotations

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import attrs

from gjc_sdk._base.text import printable
from gjc_sdk._base.time import Deadline
from gjc_sdk.errors import GjcError
from gjc_sdk.runner.sequels import INTERRUPTED
from gjc_sdk.tasks.awake import Wakefulness
from gjc_sdk.tasks.events import Announcer
from gjc_sdk.tasks.orders import Failure, Orders, QueueFolder, Standing
from gjc_sdk.tasks.ownership import Ownership, halt_unfollowed, needs_halting
from gjc_sdk.tasks.report import TaskReport
from gjc_sdk.tasks.scheduler import Scheduler
from gjc_sdk.tasks.store import TaskFolder
from gjc_sdk.tasks.wording import summary

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGXCPU)
_HALTING_PAUSE = 10.0

_log = logging.getLogger("gjc_sdk.supervisor")


class Supervisor:
    """One spell of work on a queue, from its first orders until nothing is left."""

    def __init__(self, queue: QueueFolder, orders: Orders) -> None:
        self._queue = queue
        self._orders = orders
        self._stamp: object = None
        self._folders: dict[Path, TaskFolder] = {}
        self._over: set[str] = set()
        self._unstopped: set[TaskFolder] = set()
        self._halting = Deadline(0)
        self._standing = Standing(pid=os.getpid())
        self._ownership = Ownership(queue.path.name)
        self._awake = Wakefulness()
        self._tasks = orders.connect()
        self._announcer = Announcer(orders.file)
        self._scheduler = Scheduler(
            clients=self._tasks._client,
            wait_for_answers=True,
            is_supervised=True,
            on_change=self._announcer.task_changed,
            on_end=self._task_ended,
        )

    async def run(self) -> Standing:
        """Work until the end, and return how the queue then stands."""
        failure = None
        try:
            await self._work()
        except asyncio.CancelledError:
            failure = Failure(INTERRUPTED, "The queue was stopped.")
        except GjcError as error:
            failure = Failure.of(error)
        finally:
            for number in _SIGNALS:
                asyncio.get_running_loop().add_signal_handler(number, lambda: None)
            stopped_by = self._scheduler.stopped_by
            await self._stop(self._folders.values())
            self._awake.keep(False)
        standing = attrs.evolve(
            self._stands(), has_ended=True, failure=failure, stopped_by=stopped_by
        )
        wanted = [f for f in self._folders.values() if f.spec.name in self._orders.wanted]
        report = self._tasks._report(wanted, self._scheduler.errors, stopped_by)
        _log.info("%s", printable(f"{summary(report)} {failure.message if failure else ''}"))
        await self._tasks.aclose()
        self._ownership.close()
        await self._announcer.queue_ended(report, failure.code if failure else None)
        return standing

    async def _task_ended(self, task: TaskReport) -> None:
        _log.info("%s", printable(f"{task.name}: {task.status}. {task.message or ''}"))
        self._over.add(task.name)
        self._unstopped |= {f for f in self._folders.values() if f.spec.name == task.name}
        await self._announcer.task_ended(task)

    async def _work(self) -> None:
        scheduler, serial = self._scheduler, 0
        while True:
            if (orders := self._new_orders()) is not None:
                await self._take(orders, since=serial)
                serial = orders.serial
            if not await scheduler.step():
                return
            self._awake.keep(not scheduler.needs_answers)
            if (standing := self._stands()) != self._standing:
                self._queue.standing.save(standing)
                self._standing = standing
            await self._halt_again()
            await scheduler.pause()

    async def _halt_again(self) -> None:
        """Keep trying to stop an agent that has outlived its task's call."""
        if self._halting.expired:
            self._unstopped = {*filter(needs_halting, self._unstopped - {*self._scheduler.busy})}
            await halt_unfollowed(self._unstopped, self._tasks._client)
            self._halting = Deadline(_HALTING_PAUSE)

    def _new_orders(self) -> Orders | None:
        try:
            file = self._queue.orders.path.stat()
        except OSError:
            raise GjcError("storage_failed", "The queue's orders are gone.") from None
        if self._folders and not any(f.common_dir.exists() for f in self._folders.values()):
            raise GjcError("invalid_repo", "The queue's repository is gone.")
        stamp, self._stamp = self._stamp, (file.st_ino, file.st_mtime_ns)
        return None if stamp == self._stamp else self._queue.orders.load()

    async def _take(self, orders: Orders, *, since: int) -> None:
        scheduler, before, self._orders = self._scheduler, self._orders, orders
        _log.info("Orders %d: %d of the tasks are wanted.", orders.serial, len(orders.wanted))
        # A task's limits are fixed when its call is made, so new ones take a new call.
        is_newly_capped = before.max_total_cost is None and orders.max_total_cost is not None
        wanted, anew = [], []
        for given in orders.folders():
            folder = self._folders.setdefault(given.path, given)
            old, new = folder.spec, given.spec
            changed = new.max_cost not in (None, old.max_cost)
            changed |= new.deadline not in (None, old.deadline)
            folder.spec = new
            if new.name in orders.wanted:
                wanted.append(folder)
                anew += [folder] * (folder in scheduler.busy and (changed or is_newly_capped))
        await self._stop({*self._folders.values()} - {*wanted} | {*anew})
        self._ownership.take(wanted)
        scheduler.parallel, scheduler.until = orders.parallel, orders.until
        scheduler.max_total_cost = orders.max_total_cost
        scheduler.wait_for_quota = orders.wait_for_quota
        self._announcer.notify = orders.notify
        scheduler.count(self._folders.values())
        if asked := [f for f in wanted if orders.wanted[f.spec.name] > since or f in anew]:
            scheduler.reconsider()
            await scheduler.add(asked)
            self._over -= {folder.spec.name for folder in asked}
            self._over |= {f.spec.name for f in asked if not f.load().has_work}

    async def _stop(self, folders: Iterable[TaskFolder]) -> None:
        await self._scheduler.stop(folders := list(folders))
        self._scheduler.errors |= await halt_unfollowed(folders, self._tasks._client)

    def _stands(self) -> Standing:
        scheduler = self._scheduler
        return attrs.evolve(
            self._standing,
            serial=self._orders.serial,
            busy=tuple(folder.spec.name for folder in scheduler.busy),
            asking=tuple(sorted(folder.spec.name for folder in scheduler.asking)),
            over=tuple(sorted(self._over)),
            errors={f.spec.name: Failure.of(error) for f, error in scheduler.errors.items()},
            stopped_by=scheduler.stopped_by,
            needs_answers=scheduler.needs_answers,
        )


async def _supervise(queue: QueueFolder, orders: Orders) -> Standing:
    task = asyncio.current_task()
    assert task is not None
    for number in _SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    return await Supervisor(queue, orders).run()


def main(queue: QueueFolder, lock: int, level: str) -> None:
    """Supervise a queue. `lock` is the descriptor of its lock, which whoever started us took."""
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.WARNING)
    logging.getLogger("gjc_sdk").setLevel(level)
    _log.info("Process %d supervises the queue.", os.getpid())
    orders = queue.orders.load()
    while orders is not None:
        standing = asyncio.run(_supervise(queue, orders))
        if not queue.path.exists():
            return
        with queue.turn():
            if (orders := queue.orders.load()) is None or orders.serial == standing.serial:
                with suppress(GjcError):
                    queue.standing.save(standing)
                os.close(lock)
                return


if __name__ == "__main__":
    main(QueueFolder(Path(sys.argv[1])), int(sys.argv[2]), sys.argv[3])
