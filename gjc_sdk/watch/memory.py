"""What a watcher has seen and reported, and the file in which that outlives it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import ClassVar

import attrs

from gjc_sdk._base.files import exclusively, storing
from gjc_sdk._base.records import Document
from gjc_sdk.discover.repository import Place
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.watch.events import Event
from gjc_sdk.watch.state import make_private, write_private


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
    """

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


@attrs.define(kw_only=True)
class Memory(Document):
    """One watcher's view of one repository.

    Attributes:
        unhandled: Events that are decided, and that the consumer has not finished with. They
            are saved together with the view that they led to, so a crash loses neither.
    """

    schema: ClassVar[str] = "gjc-sdk.watch-memory"

    repo: str
    sight: Sight = attrs.Factory(Sight)
    sessions: dict[str, Seen] = attrs.Factory(dict)
    unhandled: tuple[Event, ...] = ()


@contextmanager
def remembered(
    state_dir: Path | None, repo: Place, name: str
) -> Iterator[tuple[Memory, Callable[[], None]]]:
    """Give a watcher its memory, for it alone, and the function that saves it."""
    memory = Memory(repo=str(repo.root))
    if state_dir is None:
        yield memory, lambda: None
        return
    key = hashlib.sha256(os.fsencode(f"{repo.common_dir}\0{name}")).hexdigest()[:16]
    path = state_dir / "watchers" / f"{key}.json"
    taken = GjcError(
        "already_running",
        f"Another watcher of {repo.root} uses {state_dir}. "
        "Stop it, or name another state directory.",
    )
    with ExitStack() as stack:
        with storing(path):
            make_private(path.parent)
            stack.enter_context(exclusively(path.with_suffix(".lock"), taken))
            if path.exists():
                memory = _load(path)
        saved = memory.to_json()

        def save() -> None:
            nonlocal saved
            if (text := memory.to_json()) != saved:
                write_private(path, text.encode())
                saved = text

        yield memory, save


def _load(path: Path) -> Memory:
    try:
        return Memory.from_json(path.read_bytes())
    except UsageError as error:
        raise GjcError(
            error.code,
            f"{path}: {error.message} Without that file, open questions are reported again.",
        ) from None
