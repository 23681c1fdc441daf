"""How many tasks tools may set to work in a day. With the cap on each, that bounds what they spend.

It is one count for all repositories and servers: an empty file for each task, dated when it began.
"""

from __future__ import annotations

import hashlib
import os
import secrets
from datetime import UTC, datetime, timedelta
from pathlib import Path

from gjc_sdk._base.files import in_turn, make_private, storing
from gjc_sdk._base.spans import duration
from gjc_sdk._base.time import now
from gjc_sdk.errors import ConsentError
from gjc_sdk.watch.memory import default_state_dir

_DAY = timedelta(days=1)


class Allowance:
    """One task's place in the count. A revised task has one already if it was counted today."""

    def __init__(self, most: int, task: Path, *, is_new: bool) -> None:
        self._most, self._is_new = most, is_new
        self._folder = default_state_dir() / "tasks-of-tools"
        self._task = hashlib.sha256(os.fsencode(task)).hexdigest()[:16]
        self._mark = self._folder / f"{self._task}.{secrets.token_hex(4)}.task"

    def take(self) -> None:
        """Take the place, or raise `too_many_tasks`."""
        with storing(self._folder):
            make_private(self._folder)
            with in_turn(self._folder / "turn.lock"):
                today = self._today()
                if not self._is_new and any(m.name.startswith(self._task) for m in today):
                    return
                if len(today) >= self._most:
                    raise self._used_up(sorted(today.values())[-self._most] + _DAY)
                self._mark.touch()

    def give_back(self) -> None:
        with storing(self._folder), in_turn(self._folder / "turn.lock"):
            self._mark.unlink(missing_ok=True)

    def _today(self) -> dict[Path, datetime]:
        today = {}
        for mark in self._folder.glob("*.task"):
            if now() - (at := datetime.fromtimestamp(mark.stat().st_mtime, UTC)) < _DAY:
                today[mark] = at
            else:
                mark.unlink()
        return today

    def _used_up(self, until: datetime) -> ConsentError:
        return ConsentError(
            "too_many_tasks",
            f"Tools may start {self._most} tasks in 24 hours, and the next in "
            f"{duration((until - now()).total_seconds())}. Nothing was started. Do not try another "
            "way. The user can allow more with --max-daily-tasks.",
        )
