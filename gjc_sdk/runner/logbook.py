"""A task's result so far and the runner's place in it, in memory and in the caller's file."""

from __future__ import annotations

import functools
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

import attrs

from gjc_sdk._base.records import from_plain, reading, to_plain, upgraded
from gjc_sdk._base.time import now
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.errors import UsageError
from gjc_sdk.inspect import recipe
from gjc_sdk.runner.phases import BEFORE_SENDING, TRANSITIONS, Event, Phase
from gjc_sdk.runner.results import TaskResult
from gjc_sdk.storage.saved import SavedFile

R = TypeVar("R", bound=TaskResult)


@attrs.frozen(kw_only=True)
class Bookmark:
    """What the runner needs to go on with a task, and a caller does not.

    Attributes:
        digest: A hash of the request, by which another task's file is refused.
        create_ref: The idempotency key of the task's session.
        new_branch: The branch that is made for it, if that did not exist before.
        made_session: Whether the session was made for this task, so that it is ours to close.
        cost_before: The session's cost before the prompt. It is set just before that is sent.
        taken: Whether GJC is known to have the prompt. It may have it all the same.
    """

    phase: Phase = Phase.NEW
    digest: str | None = None
    create_ref: str | None = None
    new_branch: str | None = None
    made_session: bool = False
    cost_before: Field[float] = attrs.Factory(
        lambda: Field.unknown(recipe.STATS, now(), Reason.NOT_REQUESTED)
    )
    taken: bool = False

    @property
    def is_blank(self) -> bool:
        """Whether nothing was sent and no session is held, so that the task may still change."""
        return self.phase in BEFORE_SENDING and not (self.create_ref or self.made_session)


@attrs.frozen
class Saved(Generic[R]):
    """What a task's file holds: the result's own document, with the bookmark under `progress`."""

    result: R
    bookmark: Bookmark

    def to_dict(self) -> dict[str, Any]:
        return self.result.to_dict() | {"progress": to_plain(self.bookmark)}


def file_of(kind: type[R], path: Path) -> SavedFile[Saved[R]]:
    return SavedFile(path, functools.partial(_read, kind))


def _read(kind: type[R], document: Mapping[str, Any]) -> Saved[R]:
    with reading(kind):
        body = upgraded(document, kind)
        return Saved(kind.from_dict(body), from_plain(body["progress"], Bookmark))


def holds_another_task(path: Path) -> UsageError:
    return UsageError(
        "file_taken",
        f"{path} holds another task, and was left untouched. Name another file, or repeat that "
        "task with the same options.",
    )


class Logbook(Generic[R]):
    """One task during one call. Without a file it is kept only in memory."""

    def __init__(self, start: Saved[R], file: SavedFile[Saved[R]] | None) -> None:
        self.result = start.result
        self.bookmark = start.bookmark
        self._file = file
        self._clock = time.monotonic()

    @property
    def phase(self) -> Phase:
        return self.bookmark.phase

    @property
    def is_kept(self) -> bool:
        """Whether a later call could go on from here."""
        return self._file is not None

    def mark(self, **changes: Any) -> None:
        """Change the bookmark, as of the next save."""
        self.bookmark = attrs.evolve(self.bookmark, **changes)

    def note(self, **changes: Any) -> None:
        """Change the result, as of the next save."""
        self.result = attrs.evolve(self.result, **changes)

    def move(self, event: Event, **changes: Any) -> None:
        """Take the transition for an event, and save."""
        self.mark(phase=TRANSITIONS[self.phase, event])
        self.save(**changes)

    def save(self, **changes: Any) -> None:
        spent, self._clock = time.monotonic() - self._clock, time.monotonic()
        self.note(seconds=self.result.seconds + spent, **changes)
        if self._file is not None:
            self._file.save(Saved(self.result, self.bookmark))
