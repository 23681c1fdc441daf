"""A task's result so far and the runner's place in it, in memory and in the caller's file."""

from __future__ import annotations

import functools
import time
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Generic, TypeVar

import attrs

from gjc_sdk._base.records import from_plain, reading, to_plain, upgraded
from gjc_sdk._base.time import now
from gjc_sdk.core import Field, Reason, Status, recipe
from gjc_sdk.errors import UsageError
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
        host_pid: The process of that session's host, and `host_started` when that began. They
            tell whether it is gone where no broker can.
        cost_before: The session's cost before the prompt. It is set just before that is sent.
        cost_earlier: What the task had cost before that was read.
        is_earlier_partial: Whether it may have cost more than that.
        had_subagent: Whether one has been seen to run, in any of its turns.
        jobs: The subagents and commands that were running at the last look, in words.
        lost_jobs: Those that ended with one of its sessions, before the task did.
        tools_before: The session's tools, for as long as some may be withheld.
        sent_at: When the current turn's prompt first went out.
        taken: Whether GJC is known to have the prompt. It may have it all the same.
        next_prompt: After the first turn, the prompt of the current one.
        not_before: When a paused task may go on.
        setbacks: How often it has been tried again.
        failures: How many of its `attempts` have failed. Set it to 0 to allow them all again.
        is_attempt_counted: Whether the next prompt goes on with an attempt, and begins no new one.
        start: The commit at which we made its branch.
        ready_at: When its checkout was ready, and before the agent had the task.
        leftovers: Uncommitted files that were there then.
        left_by_check: Files that its check has made.
        saved_at: When this was last saved, which a call does now and then while it follows.
        others_commits: What others committed in a shared checkout while the task was paused.
    """

    phase: Phase = Phase.NEW
    digest: str | None = None
    create_ref: str | None = None
    new_branch: str | None = None
    made_session: bool = False
    host_pid: int | None = None
    host_started: float | None = None
    cost_before: Field[float] = attrs.Factory(
        lambda: Field.unknown(recipe.STATS, now(), Reason.NOT_REQUESTED)
    )
    cost_earlier: float = 0.0
    is_earlier_partial: bool = False
    had_subagent: bool = False
    jobs: tuple[str, ...] = ()
    lost_jobs: tuple[str, ...] = ()
    tools_before: tuple[str, ...] | None = None
    sent_at: datetime | None = None
    taken: bool = False
    next_prompt: str | None = None
    not_before: datetime | None = None
    setbacks: int = 0
    failures: int = 0
    is_attempt_counted: bool = False
    start: str | None = None
    ready_at: datetime | None = None
    leftovers: tuple[str, ...] = ()
    left_by_check: tuple[str, ...] = ()
    saved_at: datetime | None = None
    others_commits: tuple[str, ...] = ()

    @property
    def is_blank(self) -> bool:
        """Whether nothing was sent and no session is held, so that the task may still change."""
        return self.is_unsent and not (self.create_ref or self.made_session)

    @property
    def is_unsent(self) -> bool:
        """Whether the task's first prompt has yet to go out."""
        return self.phase in BEFORE_SENDING and self.next_prompt is None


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
        self._was_waiting = start.result.status is Status.WAITING_FOR_ANSWER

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

    def say(self, sentence: str) -> None:
        """Add a sentence to the result's message, once."""
        if sentence not in (message := self.result.message or ""):
            self.note(message=f"{message} {sentence}".strip())

    def move(self, event: Event, **changes: Any) -> None:
        """Take the transition for an event, and save."""
        self.mark(phase=TRANSITIONS[self.phase, event])
        self.save(**changes)

    def save(self, **changes: Any) -> None:
        spent, self._clock = time.monotonic() - self._clock, time.monotonic()
        self.note(seconds=self.result.seconds + (0 if self._was_waiting else spent), **changes)
        self._was_waiting = self.result.status is Status.WAITING_FOR_ANSWER
        self.mark(saved_at=now())
        if self._file is not None:
            self._file.save(Saved(self.result, self.bookmark))
