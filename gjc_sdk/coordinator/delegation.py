"""What became of a task that was handed to the Coordinator. No I/O."""

from __future__ import annotations

from typing import ClassVar

import attrs

from gjc_sdk.coordinator.events import Cursor
from gjc_sdk.coordinator.questions import LIST_QUESTIONS
from gjc_sdk.coordinator.turns import CoordinatorTurn, TurnHandle
from gjc_sdk.coordinator.upgrades import delegation_from_version_1
from gjc_sdk.core import Field, Gate, Reason
from gjc_sdk.runner.results import TaskResult


@attrs.frozen(kw_only=True)
class Delegation(TaskResult):
    """How far a task has come. It is true only if that succeeded. Pass it to `resume` to go on.

    Attributes:
        op_ref: The reference under which the task was sent.
        worktree: The name of its worktree, which is also its branch.
        handle: Its turn. It is `None` until GJC has accepted the task.
        cursor: Where its events go on.
        turn: The last reading of that turn, with the reply or the questions.
        tail: For a stalled turn, the session's latest message. It may be an earlier turn's.
        problems: What went wrong beside the turn: a failed read, or a refused stop.
    """

    schema: ClassVar[str] = "gjc-sdk.delegation"
    version: ClassVar[int] = 2
    _upgrades: ClassVar = {1: delegation_from_version_1}

    op_ref: str | None = None
    worktree: str | None = None
    handle: TurnHandle | None = None
    cursor: Cursor
    turn: CoordinatorTurn | None = None
    # A field refuses to be compared with `None`.
    tail: Field[str] | None = attrs.field(default=None, eq=lambda f: () if f is None else (f,))
    problems: tuple[str, ...] = ()

    @property
    def text(self) -> str | None:
        """The whole reply, or the plan that waits. `None` if there is none, or only a part."""
        return None if self.turn is None else self.turn.text

    @property
    def pending(self) -> Field[tuple[Gate, ...]]:
        """The questions that the work waits on."""
        if self.turn is None:
            return Field.unknown(LIST_QUESTIONS, self.started_at, Reason.NOT_REQUESTED)
        return self.turn.pending
