"""The files through which commands and a queue's supervisor talk.

They lie in the user's state directory, since the orders carry consent and agents write in the
repository. Commands write the orders, and the supervisor writes how the queue stands. Each holds
`turn` while it decides to start or to end the supervisor, so no orders are left unread.
"""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import ClassVar, NamedTuple

import attrs

from gjc_sdk._base.clients import DEFAULT_TIMEOUT
from gjc_sdk._base.files import in_turn, is_locked, make_private, storing
from gjc_sdk._base.names import folded
from gjc_sdk._base.records import Document
from gjc_sdk._base.time import now
from gjc_sdk.core import (
    MAX_REPLY_BYTES,
    AllowList,
    Program,
    StrPath,
    TransportName,
    git_root,
    locate,
    repository,
)
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.storage.saved import SavedFile
from gjc_sdk.tasks.plans import commands_of
from gjc_sdk.tasks.queue import AsyncTaskQueue, Known, resolve
from gjc_sdk.tasks.report import StoppedBy
from gjc_sdk.tasks.scheduler import DEFAULT_PARALLEL
from gjc_sdk.tasks.spec import TaskSpec
from gjc_sdk.tasks.store import TaskFolder
from gjc_sdk.watch.memory import default_state_dir

_KEPT_FOR = timedelta(days=7)


@attrs.frozen(kw_only=True)
class Reach:
    """How a queue gets to GJC, as the arguments of a client."""

    gjc: str | None = None
    agent_dir: str | None = None
    transport: TransportName = "auto"
    timeout: float = DEFAULT_TIMEOUT
    start_broker: bool = False
    max_reply_bytes: int = MAX_REPLY_BYTES

    def pinned(self) -> Reach:
        """Spell out what this process assumes, since one that takes over may assume otherwise."""
        named = self.agent_dir or os.environ.get("GJC_CODING_AGENT_DIR") or None
        program = Program(self.gjc, cwd=Path(), agent_dir=named)
        agent_dir = None if program.agent_dir is None else str(program.agent_dir)
        return attrs.evolve(self, gjc=program.argv()[0], agent_dir=agent_dir)


@attrs.frozen(kw_only=True)
class Orders(Document):
    """What a queue is to do.

    Attributes:
        serial: Rises with each change.
        tasks: All that belong to the queue, and count towards its total.
        wanted: Those that it is to work on, each with the serial at which that was last asked.
            The agent of any other is stopped.
        allow: The operations to which the user has consented.
        max_cost: A ceiling over each task's own cap.
        raised: By task, a cap that was named for it alone, and replaces both.
        file: The tasks file, if the queue has one.
        notify: The program that is told of endings and questions, with its arguments.
    """

    schema: ClassVar[str] = "gjc-sdk.orders"

    serial: int = 0
    given_at: datetime = attrs.Factory(now)
    tasks: tuple[TaskSpec, ...] = ()
    wanted: dict[str, int] = attrs.Factory(dict)
    allow: tuple[str, ...] = ()
    reach: Reach = attrs.Factory(Reach)
    parallel: int = DEFAULT_PARALLEL
    max_cost: float | None = None
    raised: dict[str, float] = attrs.Factory(dict)
    max_total_cost: float | None = None
    until: datetime | None = None
    wait_for_quota: bool = False
    file: str | None = None
    notify: tuple[str, ...] = attrs.field(default=(), repr=False)

    def folders(self) -> list[TaskFolder]:
        """Return the tasks whose repository is still there."""
        places = {repo: locate(str(repo)) for repo in {spec.repo for spec in self.tasks}}
        specs = self.capped(self.tasks)
        return [TaskFolder(s, place.common_dir) for s in specs if (place := places[s.repo])]

    def capped(self, specs: Iterable[TaskSpec]) -> list[TaskSpec]:
        """Give each task the cap that holds for it."""

        def cap(spec: TaskSpec) -> float | None:
            lowest = min(filter(None, [spec.max_cost, self.max_cost]), default=None)
            return self.raised.get(spec.name, lowest)

        return [s if cap(s) == s.max_cost else attrs.evolve(s, max_cost=cap(s)) for s in specs]

    def connect(self) -> AsyncTaskQueue:
        """Return an empty queue, for its clients."""
        return AsyncTaskQueue([], approver=AllowList(*self.allow), **attrs.asdict(self.reach))

    def asking_for(self, names: Iterable[str]) -> Orders:
        return attrs.evolve(self, wanted=self.wanted | dict.fromkeys(names, self.serial + 1))


@attrs.frozen
class Failure:
    """An error, on its way from the supervisor to a command."""

    code: str
    message: str
    is_usage: bool = False

    @classmethod
    def of(cls, error: GjcError) -> Failure:
        return cls(error.code, error.message, isinstance(error, UsageError))

    def error(self) -> GjcError:
        return (UsageError if self.is_usage else GjcError)(self.code, self.message)


@attrs.frozen(kw_only=True)
class Standing(Document):
    """What a supervisor knows, and the tasks' own files do not say.

    Attributes:
        serial: That of the orders which it has carried out.
        busy: The tasks that it follows.
        asking: Those that it has seen to wait for an answer.
        over: Those that have ended.
        errors: By task, what kept it from going on.
        needs_answers: Whether nothing more will happen until a question is answered.
        has_ended: Whether it has left in good order, which one that was killed has not.
        failure: What ended it early, be it a signal.
    """

    schema: ClassVar[str] = "gjc-sdk.standing"

    pid: int | None = None
    serial: int = 0
    busy: tuple[str, ...] = ()
    asking: tuple[str, ...] = ()
    over: tuple[str, ...] = ()
    errors: dict[str, Failure] = attrs.Factory(dict)
    stopped_by: StoppedBy | None = None
    needs_answers: bool = False
    has_ended: bool = False
    failure: Failure | None = None


class QueueFolder:
    """The files of one queue."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock = path / "supervisor.lock"
        self.log = path / "log"
        self.orders = SavedFile(path / "orders.json", Orders.from_dict, "Delete it.", storing)
        self.standing = SavedFile(path / "standing.json", Standing.from_dict, "Delete it.", storing)

    @classmethod
    def of(cls, source: Path, *more: str) -> QueueFolder:
        """Find the queue of a tasks file, or one of a repository that `more` tells from others."""
        key = os.fsencode("\0".join([str(source.resolve()), *more]))
        return cls(_queues() / hashlib.sha256(key).hexdigest()[:16])

    def turn(self) -> AbstractContextManager[None]:
        with storing(self.path):
            make_private(self.path.parent)
            make_private(self.path)
        return in_turn(self.path / "turn.lock")

    def is_supervised(self) -> bool:
        return is_locked(self.lock)

    def without_forgotten(self, orders: Orders) -> Orders:
        """A task that was forgotten after it had ended is not run anew, unless it is asked for."""
        last = self.stands()
        gone = {f.spec.name for f in orders.folders() if not f.path.exists()} & {*last.over}
        wanted = {n: at for n, at in orders.wanted.items() if n not in gone or at > last.serial}
        return attrs.evolve(orders, wanted=wanted)

    def make_way(self) -> None:
        """Clear up after the last supervisor."""
        orders = self.orders.load() or Orders()
        if (kept := self.without_forgotten(orders)) != orders:
            self.orders.save(kept)
        self.standing.path.unlink(missing_ok=True)

    def stands(self) -> Standing:
        with suppress(UsageError):  # It is removed whenever a supervisor starts.
            return self.standing.load() or Standing()
        return Standing()


def queued_repositories() -> set[str]:
    """Return each repository of this machine in which a queue has tasks."""
    found: set[str] = set()
    for queue in map(QueueFolder, _queues().glob("*/")):
        with suppress(UsageError):  # A damaged one hides no other.
            found.update(str(spec.repo) for spec in (queue.orders.load() or Orders()).tasks)
    return found


def prune_queues(*, but: QueueFolder) -> None:
    """Delete each old queue, and so its consent, of whose tasks nothing is saved any more."""
    for queue in map(QueueFolder, _queues().glob("*/")):
        with suppress(GjcError, OSError):
            is_old = queue.path.stat().st_mtime < (now() - _KEPT_FOR).timestamp()
            if is_old and queue.path != but.path and not queue.is_supervised():
                folders = (queue.orders.load() or Orders()).folders()
                if not any(folder.path.exists() for folder in folders):
                    shutil.rmtree(queue.path)


def queues_of(common_dir: Path) -> list[tuple[QueueFolder, Orders, list[TaskFolder]]]:
    """Return each queue with its tasks in a repository: the supervised first, then the newest."""
    found = []
    for queue in map(QueueFolder, _queues().glob("*/")):
        with suppress(UsageError):  # A damaged one hides no other.
            orders = queue.orders.load() or Orders()
            if ours := [f for f in orders.folders() if f.common_dir == common_dir]:
                found.append((queue, orders, ours))
    return sorted(found, key=lambda q: (q[0].is_supervised(), q[1].given_at), reverse=True)


def queue_of(folder: TaskFolder) -> tuple[QueueFolder, Orders] | None:
    """Return the queue that has a task, unless only Python has run it."""
    for queue, orders, folders in queues_of(folder.common_dir):
        if any(other.path == folder.path for other in folders):
            return queue, orders
    return None


class Queued(NamedTuple):
    """A repository's tasks.

    Attributes:
        doubted: Those whose set-up or check is in no queue's orders. It is then known only from
            the repository, where agents write.
    """

    specs: list[TaskSpec]
    doubted: set[str]


def as_queued(repo: StrPath | None, *, here: bool = False) -> Queued:
    """Return a repository's tasks as the user queued them, and the others as they are saved.

    With `here` each is given this checkout as its `repo`, in place of the one that queued it.
    """
    saved, place = resolve(None, repo), repository(repo or git_root())
    ordered: dict[str, TaskSpec] = {}
    for *_, folders in queues_of(place.common_dir):
        for folder in folders:
            # A task whose name another has taken must not hide that one from a merge.
            if not (here and folder.load().is_name_taken):
                ordered.setdefault(folded(folder.spec.name), folder.spec)
    others = [spec for spec in saved if folded(spec.name) not in ordered]
    known = {commands_of(spec) for spec in ordered.values()}
    doubted = {s.name for s in others if any(commands_of(s)) and commands_of(s) not in known}
    specs = [*others, *ordered.values()]
    return Queued(Known(attrs.evolve(s, repo=place.root) if here else s for s in specs), doubted)


def started_or_waiting(repo: StrPath | None) -> list[TaskSpec]:
    """Return a repository's saved tasks, and after them those that a queue has yet to start."""
    specs = {folded(spec.name): spec for spec in resolve(None, repo)}
    for queue, orders, folders in queues_of(repository(repo or git_root()).common_dir):
        standing = queue.stands()
        waiting = set() if standing.has_ended else orders.wanted.keys() - {*standing.over}
        for folder in folders:
            if folder.path.exists() or folder.spec.name in waiting:  # Else it was forgotten.
                specs.setdefault(folded(folder.spec.name), folder.spec)
    return Known(specs.values())


def _queues() -> Path:
    return default_state_dir() / "queues"
