"""What became of a task. No I/O."""

# Annotations are not postponed: a subclass's `__init__` would look them up in its own module.
from datetime import datetime
from typing import Any, ClassVar, Generic

import attrs
from typing_extensions import TypeVar

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.records import wire
from gjc_sdk.core import UNDER_WAY, Field, Gate, Reason, Status, recipe, unread
from gjc_sdk.core.driving import Outcome, WorkResult, outcome_from_version_1
from gjc_sdk.git.changes import GitChanges
from gjc_sdk.runner.phases import Phase

T_co = TypeVar("T_co", covariant=True, default=Any)

CHECK = "check"
"""The source of `verified`."""


@attrs.frozen(kw_only=True)
class Check:
    """The verdict on one attempt at a task.

    Attributes:
        attempt: Which attempt it was, from 1.
        commit: The commit that it speaks for.
        reason: Why it failed, as a code, and `message` the verdict in words.
        exit_status: That of the command, if it was run and ended in time.
        output: The end of the command's output, masked. It is empty if that was not run.
    """

    attempt: int
    commit: str | None
    passed: bool
    reason: str | None = None
    message: str
    exit_status: int | None = None
    output: str = ""
    ended_at: datetime


@attrs.frozen(kw_only=True)
class TaskResult(WorkResult):
    """What became of a task, however it was started.

    Attributes:
        cwd: The directory that the agent worked in.
        seconds: For how long the task has been followed, over all calls. Waiting for an answer
            does not count.
        cost: By how much the session's cost rose. It is `partial` once a subagent has run or
            after a stop in mid-work, and `unknown` for a model without prices.
        withheld_tools: The tools that it worked without, so that it could start no subagent.
        overspent: By how much that passed its cap, if it did.
        uncapped_seconds: For how long, at most, the agent worked while no call kept its limits.
        base: The commit that its checkout was at before the prompt, if that was read.
        changes: What changed in its checkout, as Git sees it.
        stopped: Where a limit or the caller ended the work, whether it was seen to stop.
        closed: Whether a session that was made for the task was seen to close.
        finished: Whether nothing is left to do. Until then, the same call goes on with it.
    """

    status: Status = Status.NOT_STARTED
    session_id: str | None = None
    cwd: str | None = None
    started_at: datetime
    ended_at: datetime | None = None
    seconds: float = 0.0
    cost: Field[float] = unread(recipe.STATS, "started_at")
    withheld_tools: tuple[str, ...] = ()
    overspent: float | None = None
    uncapped_seconds: float = 0.0
    base: str | None = None
    changes: Field[GitChanges] = unread("git", "started_at")
    stopped: Field[bool] = unread(recipe.CONTEXT, "started_at")
    closed: bool = False
    finished: bool = False


def run_from_version_1(run: JsonObject) -> JsonObject:
    """Upgrade a task's result, which held its progress too, and had no word for its phase."""
    status, outcome = Status(run.get("status", Status.NOT_STARTED)), run.get("outcome")
    if run.get("finished"):
        phase = Phase.DONE
    elif status is Status.NOT_STARTED:
        phase = Phase.OPENING
    elif status in UNDER_WAY:
        phase = Phase.FOLLOWING if outcome else Phase.SENDING
    else:
        phase = Phase.ENDING
    moved = ("digest", "create_ref", "made_session", "cost_before")
    progress = {key: run[key] for key in moved if key in run}
    progress |= {"phase": phase.value, "taken": bool(outcome and outcome.get("accepted_at"))}
    attempts = int(status is not Status.NOT_STARTED)
    progress["is_attempt_counted"] = bool(attempts)
    outcome = outcome and outcome_from_version_1(outcome)
    return run | {"outcome": outcome, "progress": progress, "attempts": attempts}


@attrs.frozen(kw_only=True)
class RunResult(TaskResult, Generic[T_co]):
    """What became of a task. It is true only if the task succeeded.

    Attributes:
        op_ref: The reference of its prompt.
        outcome: The last look at its turn, with the reply and the provider's error.
        branch: The branch that it was given to work on. `changes` has the one that it ended on.
        attempts: How many tries the agent has begun.
        replies: The reply of each turn that ended with one, oldest first.
        checks: The verdict on each attempt that was checked, oldest first.
        verified: Whether the work passed its check. It is `confirmed` for the commit of the last
            of `checks`, `stale` once the branch has moved, and `unknown` without a check.
        setup_output: After `setup_failed`, the end of the output, masked.
        data: The reply as JSON data, if `output` was given and the reply fits it.
        output: That data as the class that was given. It is `None` unless the task succeeded, and
            is not part of the document.
    """

    schema: ClassVar[str] = "gjc-sdk.run"
    version: ClassVar[int] = 2
    _upgrades: ClassVar = {1: run_from_version_1}

    op_ref: str
    outcome: Outcome | None = None
    branch: str | None = None
    attempts: int = 0
    replies: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    verified: Field[bool] = unread(CHECK, "started_at")
    setup_output: str | None = None
    data: Any = None
    output: T_co = wire(default=None, hidden=True)

    @property
    def text(self) -> str | None:
        """The whole reply, or `None` if there is none or only a part of it could be read."""
        return None if self.outcome is None else self.outcome.text

    @property
    def pending(self) -> Field[tuple[Gate, ...]]:
        """The questions that the task waits on."""
        if self.outcome is None:
            return Field.unknown(recipe.GATES, self.started_at, Reason.NOT_REQUESTED)
        return self.outcome.pending
