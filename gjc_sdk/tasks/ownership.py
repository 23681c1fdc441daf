"""Which queue has which tasks. Two that shared one would each keep a total and slots of their own.

A running queue lists its tasks in a file that it keeps locked, in each of their repositories. A
lock for each task would do the same, but a long queue would run out of file descriptors.
"""

from __future__ import annotations

import asyncio
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from pathlib import Path

from gjc_sdk._base.files import in_turn, is_locked, writing_to
from gjc_sdk._base.names import folded
from gjc_sdk._base.spans import duration
from gjc_sdk._base.time import now
from gjc_sdk.client import AsyncClient
from gjc_sdk.core import is_gone
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.storage.saved import IN_USE, locked
from gjc_sdk.tasks.attempt import halt
from gjc_sdk.tasks.report import SESSION_ENDED
from gjc_sdk.tasks.store import TaskFolder, TaskState

NOT_FOLLOWED = "not_followed"


class Ownership(ExitStack):
    """One queue's hold on its tasks, until it is closed or its process ends."""

    def __init__(self, queue: str | None = None) -> None:
        super().__init__()
        self._name = f"{queue or os.urandom(8).hex()}.tasks"
        self._held: set[Path] = set()

    def check(self, folders: Iterable[TaskFolder]) -> None:
        """Refuse tasks that another queue is running."""
        for place, names in _by_place(folders).items():
            with in_turn(place / ".owners"):
                self._refuse_shared(place, names)

    def take(self, folders: Iterable[TaskFolder]) -> None:
        """Have these tasks from now on, and no others."""
        wanted: dict[Path, set[str]] = {place: set() for place in self._held if place.exists()}
        for place, names in (wanted | _by_place(folders)).items():
            with in_turn(place / ".owners"), writing_to(own := place / self._name):
                self._refuse_shared(place, names)
                if place not in self._held:
                    self.enter_context(locked(own, "this queue"))
                    self._held.add(place)
                own.write_text("\n".join(names), encoding="utf-8")

    def _refuse_shared(self, place: Path, names: set[str]) -> None:
        for other in (path for path in place.glob("*.tasks") if path.name != self._name):
            if not is_locked(other):
                other.unlink()
            elif shared := names & {*other.read_text(encoding="utf-8").split()}:
                raise UsageError(
                    IN_USE,
                    f"Another queue is running the task '{min(shared)}'. Wait for that one to "
                    "end, or stop it.",
                    certainty="not-applied",
                )


def unfollowed_for(state: TaskState) -> float:
    """Return the seconds since a task's last save, which is made now and then while it works."""
    return max(0.0, (now() - (state.bookmark.saved_at or now())).total_seconds())


def not_followed(folder: TaskFolder, state: TaskState) -> GjcError | None:
    """Say so if a task's agent may be at work, or could be set going, with no limit kept."""
    if not (state.may_be_at_work or state.is_being_checked) or folder.is_followed():
        return None
    if state.is_being_checked:
        return GjcError(NOT_FOLLOWED, "Its check was broken off. Run it again to go on.")
    if state.has_lost_its_host:  # As after a reboot, or a stop that could not be saved.
        return GjcError(SESSION_ENDED, "Its session has ended. Run it again to go on.")
    span = duration(unfollowed_for(state))
    since = f", for up to {span} now" if state.bookmark.saved_at else ""
    return GjcError(
        NOT_FOLLOWED,
        f"Nothing follows it, so no cap is being kept{since}. It may have ended or moved on. Run "
        f"it again to go on, or use: gjc-sdk stop {state.spec.name}",
    )


async def halt_unfollowed(
    folders: Iterable[TaskFolder],
    clients: Callable[[str | None], AsyncClient],
    resting: Collection[TaskFolder] = (),
) -> dict[TaskFolder, GjcError]:
    """Stop the agents whose caps nobody keeps, and return what kept any from being stopped.

    Of the `resting` tasks, GJC is asked whether somebody has resumed their closed sessions.
    """
    errors: dict[TaskFolder, GjcError] = {}

    async def halt_one(folder: TaskFolder) -> None:
        client, result = clients(folder.spec.repo), folder.load().result
        try:
            await halt(folder, client)
        except GjcError as error:
            errors[folder] = error
            # As on a full disk, where what is saved goes on saying that it runs.
            if (
                result is not None
                and (await is_gone(client.select(result.session_id, stopped=True))).get()
            ):
                errors[folder] = GjcError(error.code, f"{error.message} Its agent was stopped.")

    loose = [f for f in folders if needs_halting(f) or (f in resting and not f.is_followed())]
    await asyncio.gather(*map(halt_one, loose))
    return errors


def needs_halting(folder: TaskFolder) -> bool:
    state = folder.load()
    return (state.may_be_at_work or state.is_unstopped) and not folder.is_followed()


def _by_place(folders: Iterable[TaskFolder]) -> dict[Path, set[str]]:
    places: dict[Path, set[str]] = defaultdict(set)
    for folder in folders:
        places[folder.locks].add(folded(folder.spec.name))
    return places
