"""What is known of a task that `run` was given. The same document keeps its progress."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum
from typing import Any, ClassVar, Literal, TypeAlias

import attrs

from gjc_sdk._base.records import Result, wire
from gjc_sdk.classify.field import Field, Reason, unread
from gjc_sdk.inspect.changes import GitChanges
from gjc_sdk.inspect.records import Gate
from gjc_sdk.operate.outcome import Outcome

MYPY = False  # mypy takes this name for true, and pyright does not.


class RunStatus(StrEnum):
    """How a task stands. It has a turn's statuses, and four of its own."""

    SUCCEEDED = "succeeded"
    NO_RESULT = "no_result"
    CANCELLED = "cancelled"
    CUT_SHORT = "cut_short"
    FAILED = "failed"
    RUNNING = "running"
    WAITING_FOR_ANSWER = "waiting_for_answer"
    UNKNOWN = "unknown"
    OVER_BUDGET = "over_budget"
    TIMED_OUT = "timed_out"
    EXHAUSTED = "exhausted"
    NOT_STARTED = "not_started"

    if MYPY:
        _UNLISTED = ""


if MYPY:
    # This makes a misspelt word a type error, in the way that `StateName` explains.
    class _Word(RunStatus):  # type: ignore[misc]
        succeeded = "succeeded"
        no_result = "no_result"
        cancelled = "cancelled"
        cut_short = "cut_short"
        failed = "failed"
        running = "running"
        waiting_for_answer = "waiting_for_answer"
        unknown = "unknown"
        over_budget = "over_budget"
        timed_out = "timed_out"
        exhausted = "exhausted"
        not_started = "not_started"
        _unlisted = ""

    RunStatusName: TypeAlias = Literal[
        RunStatus.SUCCEEDED, RunStatus.NO_RESULT, RunStatus.CANCELLED, RunStatus.CUT_SHORT,
        RunStatus.FAILED, RunStatus.RUNNING, RunStatus.WAITING_FOR_ANSWER, RunStatus.UNKNOWN,
        RunStatus.OVER_BUDGET, RunStatus.TIMED_OUT, RunStatus.EXHAUSTED, RunStatus.NOT_STARTED,
        _Word.succeeded, _Word.no_result, _Word.cancelled, _Word.cut_short, _Word.failed,
        _Word.running, _Word.waiting_for_answer, _Word.unknown, _Word.over_budget, _Word.timed_out,
        _Word.exhausted, _Word.not_started,
    ]  # fmt: skip
else:
    RunStatusName: TypeAlias = RunStatus


@attrs.frozen(kw_only=True)
class RunResult(Result):
    """What became of a task. It is true only if the task succeeded.

    Attributes:
        status: How it stands.
        reason: A code for why it did not succeed, such as `invalid_output`.
        message: The same, in words.
        op_ref: The reference of its prompt.
        cwd: The directory that the agent worked in.
        outcome: The last look at its turn, with the reply and the provider's error.
        data: The reply as JSON data, if `output` was given and the reply fits it.
        output: That data as the class that was given. It is not part of the document.
        cost: By how much the session's cost rose.
        changes: What changed in its checkout, as Git sees it.
        stopped: Where the cap or the time ended the task, whether the work was seen to stop.
        made_session: Whether the session was made for this task, so that `run` closes it.
        closed: Whether that session was seen to close.
        finished: Whether nothing is left to do. Until then, the same call goes on with it.
        seconds: For how long the task has been followed, over all calls.
        digest: A hash of the request, by which `save_to` refuses another task's file.
        create_ref: The idempotency key of its session.
        new_branch: The branch that is made for it, if that did not exist before.
        base: The commit that its checkout was at.
        cost_before: The session's cost before the prompt. It is set just before that is sent.
    """

    schema: ClassVar[str] = "gjc-sdk.run"

    status: RunStatusName = RunStatus.NOT_STARTED
    reason: str | None = None
    message: str | None = None
    op_ref: str
    session_id: str | None = None
    cwd: str | None = None
    started_at: datetime
    ended_at: datetime | None = None
    seconds: float = 0.0
    outcome: Outcome | None = None
    data: Any = None
    output: Any = wire(default=None, hidden=True)
    cost: Field[float] = unread("session.stats", "started_at")
    changes: Field[GitChanges] = unread("git", "started_at")
    stopped: Field[bool] = unread("context.get", "started_at")
    made_session: bool = False
    closed: bool = False
    finished: bool = False
    digest: str = ""
    create_ref: str | None = None
    new_branch: str | None = None
    base: str | None = None
    cost_before: Field[float] = unread("session.stats", "started_at")

    @property
    def ok(self) -> bool:
        """Whether the task succeeded."""
        return self.status == RunStatus.SUCCEEDED

    @property
    def text(self) -> str | None:
        """The whole reply, or `None` if there is none or only a part of it could be read."""
        return None if self.outcome is None else self.outcome.text

    @property
    def pending(self) -> Field[tuple[Gate, ...]]:
        """The questions that the task waits on."""
        if self.outcome is None:
            return Field.unknown("workflow.gates.list", self.started_at, Reason.NOT_REQUESTED)
        return self.outcome.pending
