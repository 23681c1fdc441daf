"""The ends of tasks and queues, which a queue leaves for any watcher to pick up.

Each is one file in the repository's Git directory. A watcher of the whole machine finds those
directories through links in the user's state directory.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from gjc_sdk._base.files import make_private
from gjc_sdk._base.time import now
from gjc_sdk.core import locate
from gjc_sdk.errors import GjcError
from gjc_sdk.storage.saved import SavedFile
from gjc_sdk.watch.events import SUMMARIES, EventType, WatchEvent
from gjc_sdk.watch.memory import Area, Memory, default_state_dir

KEPT_FOR = timedelta(days=7)

_TYPES = (EventType.TASK_ENDED, EventType.QUEUE_ENDED)
_WORD = re.compile(r"[^\s\x00-\x1f]{1,200}")


def leave(common_dir: Path, event: WatchEvent) -> bool:
    """Save an ending, and say whether it is new."""
    folder = _folder(common_dir)
    if (path := folder / f"{event.id}.json").exists():
        return False
    SavedFile(path, WatchEvent.from_dict).save(event)
    with suppress(OSError, RuntimeError):  # It is linked already, or the user has no home.
        make_private(_links())
        (_links() / hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]).symlink_to(folder)
    for old in folder.glob("*.json"):
        with suppress(OSError):
            if old.stat().st_mtime < (now() - KEPT_FOR).timestamp():
                old.unlink()
    return True


def pick_up(area: Area, memory: Memory) -> None:
    """Add the endings to a memory that it has not had. A new one starts from now."""
    files = {path.stem: path for folder in _folders(area) for path in folder.glob("*.json")}
    found = [event for id in files.keys() - (memory.endings or ()) for event in _read(files[id])]
    since = None if memory.endings is not None else memory.listed_at or now()
    for event in sorted(found, key=lambda event: event.observed_at):
        place = locate(event.repo)
        if place and area.covers(place) and (since is None or event.observed_at > since):
            memory.unhandled += (event,)
    memory.endings = tuple(sorted(files))


def _read(path: Path) -> Iterator[WatchEvent]:
    """Agents can write there too, so only codes, counts and names are taken from the file."""
    with suppress(GjcError, OSError):
        saved = SavedFile(path, WatchEvent.from_dict).load()
        if saved is None or saved.type not in _TYPES or not _WORD.fullmatch(saved.id):
            return
        words = {key: getattr(saved, key) for key in ("session_id", "reason", "task")}
        yield WatchEvent(
            id=saved.id,
            type=saved.type,
            observed_at=saved.observed_at,
            repo=saved.repo,
            summary=SUMMARIES[saved.type],
            status=saved.status,
            resets_at=saved.resets_at,
            queue=saved.queue if saved.queue and Path(saved.queue).is_file() else None,
            statuses=saved.statuses,
            **{key: word if _WORD.fullmatch(word or "") else None for key, word in words.items()},
        )


def _folders(area: Area) -> list[Path]:
    return list(_links().glob("*")) if area.scope == "all" else [_folder(area.place.common_dir)]


def _folder(common_dir: Path) -> Path:
    return common_dir / "gjc-sdk" / "endings"


def _links() -> Path:
    return default_state_dir() / "endings"
