"""What became of an attempt. No I/O."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum
from typing import ClassVar

import attrs

from gjc_sdk._base.records import Document
from gjc_sdk.classify.field import Field


class Verdict(StrEnum):
    """What the runner's last words amount to. `DONE` is its claim, and nothing was checked."""

    DONE = "done"
    BLOCKED = "blocked"
    NO_SENTINEL = "no-sentinel"
    EXHAUSTED = "exhausted"


class Ending(StrEnum):
    """Why the run was over.

    It ended by itself, GJC asked a question, or what became of GJC's turn is not known. The last
    three are the watchdog's doing.
    """

    FINISHED = "finished"
    QUESTION = "question"
    LOST = "lost"
    LINGERED = "lingered"
    SILENT = "silent"
    DEADLINE = "deadline"


NEXT_STEPS = {
    Verdict.DONE: "merge",
    Verdict.BLOCKED: "ready-for-human",
    Verdict.NO_SENTINEL: "ready-for-human",
    Verdict.EXHAUSTED: "retry-later",
}


@attrs.frozen(kw_only=True)
class Changes:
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


@attrs.frozen(kw_only=True)
class Attempt(Document):
    """The result of one attempt.

    Attributes:
        status: The verdict.
        next_step: For the orchestrator: `merge`, `ready-for-human` or `retry-later`.
        notes: The handoff's notes, and any question that GJC opened.
        runner: `hermes`, `gjc`, or the name of the command's program.
        run_mode: The resolved mode, in the orchestrator's words.
        ending: Why the run was over.
        exit_code: The runner's, if it was a process and ended by itself. It decides nothing.
        session_id: The GJC session, whose history is kept.
        stopped: False if a process or the session was not seen to stop.
        duration: In seconds.
        changes: What was committed, and what was not.
        main_checkout_changed: Whether it changed meanwhile, by whoever's hand.
        tail: The last lines of the output, with what looks like a credential masked.
        log: The file that holds the output.
        warnings: What to know before acting on `next_step`.
        envelope: The comment for the issue. For `exhausted` it is a plain sentence.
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
    changes: Field[Changes]
    main_checkout_changed: Field[bool]
    tail: str = attrs.field(repr=False)
    log: str
    warnings: tuple[str, ...]
    envelope: str = attrs.field(repr=False)
