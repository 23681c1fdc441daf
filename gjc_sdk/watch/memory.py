"""What a watcher covers, what it has seen there, and the state directory in which that is kept."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import ClassVar, NamedTuple

import attrs

from gjc_sdk._base.files import make_private, storing
from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.paths import is_whole, user_path
from gjc_sdk._base.records import Document
from gjc_sdk._base.time import now
from gjc_sdk.core import Place, Scope, check_scope, locate
from gjc_sdk.errors import GjcError
from gjc_sdk.storage.saved import SavedFile, locked
from gjc_sdk.watch.events import WatchEvent


def default_state_dir() -> Path:
    """Return `GJC_SDK_STATE_DIR`, else `gjc-sdk` under `XDG_STATE_HOME` or `~/.local/state`."""
    if named := os.environ.get("GJC_SDK_STATE_DIR"):
        return user_path(named)
    base = os.environ.get("XDG_STATE_HOME", "")
    return user_path(base if is_whole(base) else "~/.local/state") / "gjc-sdk"


class Area(NamedTuple):
    """The sessions that one memory covers: a scope, around a directory.

    Each repository has a memory of its own, so adding one to a watcher repeats nothing.
    """

    place: Place
    scope: Scope

    @property
    def key(self) -> str:
        """The same text for every directory from which this area can be named."""
        return _key(self.place, self.scope)

    def covers(self, place: Place) -> bool:
        return _key(place, self.scope) == self.key


def _key(place: Place, scope: Scope) -> str:
    return {
        "repo": str(place.common_dir),
        "worktree": f"worktree:{place.root}",
        "cwd": f"cwd:{place.path}",
        "all": "all",
    }[scope]


def areas_of(places: Iterable[Place], scope: Scope) -> list[Area]:
    check_scope(scope)
    areas: dict[str, Area] = {}
    for place in places:
        areas.setdefault(_key(place, scope), Area(place, scope))
    return list(areas.values())


@attrs.define
class Sight:
    """Whether reads were last reported as failing, and since when they have said otherwise."""

    lost: bool = False
    contradicted_at: datetime | None = None


@attrs.define(kw_only=True)
class Seen:
    """One session as last reported. `None` means that it has not been read yet.

    Attributes:
        absent: The last list showed it as not live.
        idle_since: The first of the unbroken run of snapshots that showed it idle.
        idle_output: Its output tokens once it had come to rest.
        goal: A digest, as `todos` is. The file holds none of a session's prose.
        counters: The numbers that move while it works.
        activity_at: When its row last changed between active and idle, as of the last read.
        false_alarm: Its row changed while nobody looked, and there had been no turn.
        position: The id of the last message whose turn has been reported.
        position_at: That message's time. Before the first reading, from when on turns are new.
        open_entry: The id of the newest message of a turn that has not been reported.
        history: Whether its history can be read.
        has_long_history: Reading its history takes more than one query.
        closed: Its host said that it was closing.
    """

    repo: str | None = None
    pid: int | None = None
    generation: int | None = None
    incarnation: str | None = None
    read_at: datetime | None = None
    absent: bool = False
    sight: Sight = attrs.Factory(Sight)
    questions: tuple[str, ...] = ()
    working: bool | None = None
    idle_since: datetime | None = None
    idle_output: int | None = None
    goal: str | None = None
    todos: str | None = None
    counters: dict[str, float] = attrs.Factory(dict)
    moved_at: datetime | None = None
    stalled: bool = False
    nearly_full: bool = False
    activity_at: datetime | None = None
    heartbeat_at: datetime | None = None
    false_alarm: bool = False
    position: str | None = None
    position_at: datetime | None = None
    open_entry: str | None = None
    tool: str | None = None
    history: Sight = attrs.Factory(Sight)
    history_at: datetime | None = None
    has_long_history: bool = False
    closed: bool = False

    @property
    def reported_until(self) -> datetime:
        # The first release kept no position, and had reported what it saw when it last read.
        return self.position_at or self.read_at or now()


@attrs.define(kw_only=True)
class Memory(Document):
    """What a watcher has seen and reported.

    Attributes:
        unhandled: Events that are decided, and that the consumer has not finished with. They
            are saved together with the view that they led to, so a crash loses neither.
        listed_at: When the sessions were last listed. A session that is found later has all its
            turns since then reported.
        endings: The ids of the ends of tasks and queues that were there at the last look.
    """

    schema: ClassVar[str] = "gjc-sdk.watch-memory"

    repo: str
    sight: Sight = attrs.Factory(Sight)
    sessions: dict[str, Seen] = attrs.Factory(dict)
    unhandled: tuple[WatchEvent, ...] = ()
    listed_at: datetime | None = None
    endings: tuple[str, ...] | None = None


class Keeper:
    """A memory, and the file that it is kept in, if there is one."""

    def __init__(self, memory: Memory, file: SavedFile[Memory] | None) -> None:
        self.memory = memory
        self._file = file
        self._saved = memory.to_dict()

    def save(self) -> None:
        if self._file is None:
            return
        document = self.memory.to_dict()
        # The time of a look that found nothing new is not worth a write.
        earlier = self._saved["listed_at"] or document["listed_at"]
        if document | {"listed_at": earlier} != self._saved:
            self._write(self._file, document)

    def mark_handled(self) -> None:
        """Forget the first unhandled event. All else is saved, and is not converted again."""
        self.memory.unhandled = self.memory.unhandled[1:]
        if self._file is not None:
            self._write(self._file, self._saved | {"unhandled": self._saved["unhandled"][1:]})

    def _write(self, file: SavedFile[Memory], document: JsonObject) -> None:
        with storing(file.path):
            make_private(file.path.parent)
        file.save_document(document)
        self._saved = document


@contextmanager
def remembered(state_dir: Path | None, area: Area, name: str) -> Iterator[Keeper]:
    """Give a watcher its memory, for it alone."""
    memory = Memory(repo=str(area.place.root))
    if state_dir is None:
        yield Keeper(memory, None)
        return
    path = _file_of(state_dir, area.key, name)
    with storing(path):
        make_private(path.parent)
    with _held(path, "all sessions" if area.scope == "all" else str(area.place.root)):
        file = _saved(path)
        yield Keeper(file.load() or _inherit(memory, state_dir, area, name), file)


def _inherit(memory: Memory, state_dir: Path, area: Area, name: str) -> Memory:
    """Start a new memory where the others left off, so that a change of scope skips no turn."""
    others = (other for *_, other in _memories(state_dir, name) if other.listed_at)
    for other in sorted(others, key=lambda other: other.listed_at or now()):
        for id, seen in other.sessions.items():
            if (place := locate(seen.repo or other.repo)) and area.covers(place):
                # This may be another receiver's watcher, which has not heard of the questions.
                memory.sessions[id] = attrs.evolve(seen, questions=())
                memory.listed_at = other.listed_at
    return memory


def left_behind(state_dir: Path, areas: Iterable[Area], name: str) -> dict[Path, str]:
    """Find the other memories of this name in which events wait, and that no watcher holds.

    Returns what each one's file covers, in words.
    """
    own = {_file_of(state_dir, area.key, name) for area in areas}
    found = {}
    for path, covered, memory in _memories(state_dir, name):
        if memory.unhandled and path not in own:
            with suppress(GjcError), _held(path, covered):
                found[path] = covered
    return found


def _memories(state_dir: Path, name: str) -> Iterator[tuple[Path, str, Memory]]:
    """Yield the memories of this name for a repository or for all, with what each covers."""
    for path in sorted(state_dir.glob("watchers/*.json")):
        memory = None
        with suppress(GjcError):  # A damaged one is its own watcher's concern.
            memory = _saved(path).load()
        if memory is None:
            continue
        place = locate(memory.repo)
        key = str(Path(memory.repo, ".git")) if place is None else _key(place, "repo")
        if path == _file_of(state_dir, key, name):
            yield path, memory.repo, memory
        elif path == _file_of(state_dir, "all", name):
            yield path, "all sessions", memory


def _file_of(state_dir: Path, key: str, name: str) -> Path:
    digest = hashlib.sha256(os.fsencode(f"{key}\0{name}")).hexdigest()[:16]
    return state_dir / "watchers" / f"{digest}.json"


def _saved(path: Path) -> SavedFile[Memory]:
    advice = "Without that file, open questions are reported again."
    return SavedFile(path, Memory.from_dict, advice, storing)


def _held(path: Path, covered: str) -> AbstractContextManager[None]:
    advice = f"That watcher also uses {path.parents[1]}. Stop it, or name another state directory."
    return locked(path.with_suffix(".lock"), f"the events of {covered}", advice)
