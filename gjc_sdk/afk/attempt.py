"""What became of an attempt. No I/O."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum
from typing import ClassVar

import attrs

from gjc_sdk._base.records import Result
from gjc_sdk.core import Field, Gate, Judgement, Status, recipe, unread

RUN_MODE = "hermes-fallback"
"""The orchestrator's name for the mode of every runner that it has no path of its own for."""


class Verdict(StrEnum):
    """The orchestrator's word for a `Status`. `DONE` means committed, and not tested."""

    DONE = "done"
    BLOCKED = "blocked"
    NO_SENTINEL = "no-sentinel"
    EXHAUSTED = "exhausted"


class Ending(StrEnum):
    """The document's word for why the run was over, whatever the runner claimed.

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


RATE_LIMITED = "rate_limited"
NOT_COMMITTED = "not_committed"
CHANGES_UNREAD = "changes_unread"
SAYS_BLOCKED = Judgement(
    Status.WAITING_FOR_ANSWER, "blocked", "The runner says that it is blocked."
)
NO_SENTINEL = Judgement(Status.NO_RESULT, "no_sentinel", "The runner ended without a sentinel.")

# The protocol's words for a status. A row that names a reason comes before one that does not.
_WORDS: dict[tuple[Status, str | None], tuple[Verdict, Ending]] = {
    (Status.SUCCEEDED, None): (Verdict.DONE, Ending.FINISHED),
    (Status.WAITING_FOR_ANSWER, None): (Verdict.BLOCKED, Ending.QUESTION),
    (Status.NO_RESULT, NOT_COMMITTED): (Verdict.BLOCKED, Ending.FINISHED),
    (Status.UNKNOWN, CHANGES_UNREAD): (Verdict.BLOCKED, Ending.FINISHED),
    (Status.EXHAUSTED, None): (Verdict.EXHAUSTED, Ending.FINISHED),
    (Status.FAILED, RATE_LIMITED): (Verdict.EXHAUSTED, Ending.FINISHED),
    (Status.OVER_BUDGET, None): (Verdict.NO_SENTINEL, Ending.OVER_BUDGET),
    (Status.UNKNOWN, None): (Verdict.NO_SENTINEL, Ending.LOST),
    (Status.TIMED_OUT, None): (Verdict.NO_SENTINEL, Ending.DEADLINE),
    (Status.TIMED_OUT, "lingered"): (Verdict.NO_SENTINEL, Ending.LINGERED),
    (Status.TIMED_OUT, "silent"): (Verdict.NO_SENTINEL, Ending.SILENT),
}


def verdict_for(work: Judgement) -> Verdict:
    return _words_for(work)[0]


def ending_for(end: Judgement) -> Ending:
    return _words_for(end)[1]


def _words_for(judged: Judgement) -> tuple[Verdict, Ending]:
    any_reason = _WORDS.get((judged.status, None), (Verdict.NO_SENTINEL, Ending.FINISHED))
    return _WORDS.get((judged.status, judged.reason), any_reason)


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
        strays: What else a merge would miss, in words: a stash, a commit that is elsewhere or was
            dropped, or an unfinished merge.
    """

    branch: str | None
    head: str
    commits: int
    files: int
    added: int
    removed: int
    uncommitted: int
    strays: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Attempt(Result):
    """The result of one attempt. It is true only if the runner is done, and all is committed.

    The envelope names the worker and the attempt's number, from the handoff's `attempt:` line and
    its directory: `work-WORKER-iISSUE` or `workers/WORKER/ISSUE-aNUMBER`. Each of its sections
    keeps its last 20,000 characters. `text` is whole up to 16,384 characters, or for GJC, and
    `tail` has 50 lines. The log takes at most 1 GiB for each attempt. It is not masked, so a new
    one is readable only by you.

    Attributes:
        status: The verdict, which is the orchestrator's word for `work_status`.
        work_status: How the work stands, as every other result says it.
        reason: A code that says more, such as `no_sentinel` or GJC's error code.
        message: The same in words, with the provider's own if it failed.
        pending: The questions that GJC asked, masked as `tail` is.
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
    work_status: Status = attrs.field()
    reason: str | None = None
    message: str | None = None
    pending: Field[tuple[Gate, ...]] = unread(recipe.GATES, "started_at")

    @work_status.default
    def _from_the_words(self) -> Status:
        """A stored attempt may have only the protocol's words."""
        if self.status == Verdict.NO_SENTINEL:
            words = (self.status, self.ending)
            return next((key[0] for key in _WORDS if _WORDS[key] == words), Status.UNKNOWN)
        return next(key[0] for key in _WORDS if _WORDS[key][0] == self.status)

    @property
    def ok(self) -> bool:
        """Whether the runner says that it is done, and a merge would miss none of its work."""
        return self.work_status is Status.SUCCEEDED
