"""What became of an attempt. No I/O."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum
from typing import ClassVar

import attrs

from gjc_sdk._base.records import Result
from gjc_sdk.classify.field import Field, unread

RUN_MODE = "hermes-fallback"
"""The orchestrator's name for the mode of every runner that it has no path of its own for."""


class Verdict(StrEnum):
    """How an attempt went. `DONE` is the runner's claim, and nothing was checked."""

    DONE = "done"
    BLOCKED = "blocked"
    NO_SENTINEL = "no-sentinel"
    EXHAUSTED = "exhausted"


class Ending(StrEnum):
    """Why the run was over.

    `FINISHED` means that it ended by itself, `QUESTION` that GJC asked one, `LOST` that the fate
    of GJC's turn is not known, and `OVER_BUDGET` that its cost reached the cap. `LINGERED`,
    `SILENT` and `DEADLINE` mean that it ran past `grace`, `silence` or `timeout`.
    """

    FINISHED = "finished"
    QUESTION = "question"
    LOST = "lost"
    OVER_BUDGET = "over_budget"
    LINGERED = "lingered"
    SILENT = "silent"
    DEADLINE = "deadline"


NEXT_STEPS: dict[str, str] = {
    Verdict.DONE: "merge",
    Verdict.BLOCKED: "ready-for-human",
    Verdict.NO_SENTINEL: "ready-for-human",
    Verdict.EXHAUSTED: "retry-later",
}


@attrs.frozen(kw_only=True)
class AttemptChanges:
    """What Git shows in the worktree, against the commit that the attempt started from.

    Attributes:
        branch: The branch that is checked out now, or `None` for a detached HEAD.
        head: Its commit.
        commits: How many commits are new.
        files: How many files they changed.
        added: The lines that they added.
        removed: The lines that they removed.
        uncommitted: How many files are changed or untracked, and would miss a merge.
    """

    branch: str | None
    head: str
    commits: int
    files: int
    added: int
    removed: int
    uncommitted: int


Changes = AttemptChanges
"""The earlier name of `AttemptChanges`."""


@attrs.frozen(kw_only=True)
class Attempt(Result):
    """The result of one attempt. It is true only if the runner says that it is done.

    Attributes:
        status: The verdict.
        next_step: For the orchestrator: `merge`, `ready-for-human` or `retry-later`.
        notes: The handoff's notes, and any question that GJC opened, masked as `tail` is.
        runner: `hermes`, `gjc`, or the name of the command's program.
        run_mode: The name that `/afk` has for this way of running, such as `hermes-fallback`.
        ending: Why the run was over.
        exit_code: The runner's, if it was a process and ended by itself.
        session_id: The GJC session, whose history is kept.
        stopped: False if a process or the session was not seen to stop.
        duration: In seconds.
        changes: What was committed, and what was not.
        main_checkout_changed: Whether the main checkout changed meanwhile, whoever changed it.
        tail: The last lines of the output, with what looks like a credential masked.
        log: The file that holds the output.
        warnings: What to know before acting on `next_step`.
        envelope: The comment for the issue. For `exhausted` it is a plain sentence.
        text: The runner's whole message, masked as `tail` is, or `None` if not all of it is known.
        resets_at: For `exhausted`, when the provider's limit ends, if its error says.
        cost: What the GJC session cost.
    """

    schema: ClassVar[str] = "gjc-sdk.attempt"

    status: Verdict
    next_step: str
    notes: str = attrs.field(repr=False)
    runner: str
    run_mode: str
    worktree: str
    ending: Ending
    exit_code: int | None
    session_id: str | None
    stopped: bool
    started_at: datetime
    duration: float
    changes: Field[AttemptChanges]
    main_checkout_changed: Field[bool]
    tail: str = attrs.field(repr=False)
    log: str
    warnings: tuple[str, ...]
    envelope: str = attrs.field(repr=False)
    text: str | None = attrs.field(default=None, repr=False)
    resets_at: datetime | None = None
    cost: Field[float] = unread("session.stats", "started_at")

    @property
    def ok(self) -> bool:
        """Whether the runner says that it is done."""
        return self.status == Verdict.DONE
