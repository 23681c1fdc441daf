"""The one judge: from what was seen of a piece of work to its status.

Whoever follows work gathers `Facts`, from a session's host, its history or the Coordinator. None of
them names a status. So an ending that is taught here is the same on every way.
"""

from __future__ import annotations

from typing import NamedTuple

import attrs

from gjc_sdk.classify.status import Failure, Status

PLANNED = "planned"
"""The reason of a success that is a plan, and waits for approval."""

GOAL_PAUSED = "goal_paused"
STALLED = "stalled"

PROMPT_DEADLINE = "prompt_deadline_exceeded"
"""The reason of a turn that GJC's own time limit cut short. The agent can go on with its work."""

QUESTION_CUT_OFF = "question_cut_off"
"""The reason of a turn that GJC broke off at a question, which it goes on listing."""

LEFT_RUNNING = "It left running, until its session closes:"


class Judgement(NamedTuple):
    status: Status
    reason: str | None = None
    message: str | None = None


@attrs.frozen(kw_only=True)
class Facts:
    """What was seen of a turn, and of the agent after it.

    Attributes:
        ended: Whether the turn is over.
        stop_reason: Why, in the word of the model, the host or the Coordinator.
        error_code: GJC's or the provider's code, if it ended in an error.
        error_message: GJC's words for that error.
        failure: The provider's error, if it could be read.
        has_reply: Whether the agent said anything, or `None` if that could not be read.
        asks: Whether a question waits.
        is_cut_off: Whether the run that asked it is gone, so that an answer would reach nobody.
        has_plan: Whether that question is the approval of a finished plan.
        runs_on: Whether rest is waited for, and the agent has not been seen to come to it.
        goal_paused: Whether the agent's goal was paused during this work.
        unseen: A code for why it cannot be told how the work stands, as when its host is lost.
        delay: A code for why work that is under way has not ended, such as `queued`.
        note: Our own words on `unseen`, or on work that is under way.
        limit: The caller's limit that was reached. It counts only against unfinished work.
        left_running: What runs on in the session and is not waited for, such as a server.
    """

    ended: bool = False
    stop_reason: str | None = None
    error_code: str | None = None
    error_message: str | None = None
    failure: Failure | None = None
    has_reply: bool | None = None
    asks: bool = False
    is_cut_off: bool = False
    has_plan: bool = False
    runs_on: bool = False
    goal_paused: bool = False
    unseen: str | None = None
    delay: str | None = None
    note: str | None = None
    limit: Judgement | None = None
    left_running: tuple[str, ...] = ()


_STOP_REASONS = {
    # The model's words.
    "stop": Judgement(Status.SUCCEEDED),
    "length": Judgement(Status.CUT_SHORT, "max_tokens"),
    "aborted": Judgement(Status.CANCELLED, "cancelled"),
    "error": Judgement(Status.FAILED, "agent_error"),
    # The host's. It records nearly all of these as `terminal_ok`.
    "end_turn": Judgement(Status.SUCCEEDED),
    "max_tokens": Judgement(Status.CUT_SHORT, "max_tokens"),
    "max_turn_requests": Judgement(Status.CUT_SHORT, "max_turn_requests"),
    "refusal": Judgement(Status.CUT_SHORT, "refusal"),
    "cancelled": Judgement(Status.CANCELLED, "cancelled"),
    "failed": Judgement(Status.FAILED),
    # The Coordinator's.
    "completed": Judgement(Status.SUCCEEDED),
    "superseded": Judgement(Status.CANCELLED, "superseded"),
}


def judge(facts: Facts) -> Judgement:
    """Say how work stands, and what it has left running."""
    found = _standing(facts)
    if not facts.left_running:
        return found
    left = f"{LEFT_RUNNING} {', '.join(facts.left_running)}."
    return found._replace(message=f"{found.message or ''} {left}".lstrip())


def _standing(facts: Facts) -> Judgement:
    """The first rule that applies decides."""
    end = _end_of_turn(facts) if facts.ended else None
    if facts.has_plan:
        return Judgement(Status.SUCCEEDED, PLANNED)
    if facts.limit and (end is None or facts.asks or facts.runs_on or facts.unseen):
        return facts.limit
    if facts.is_cut_off:
        message = (
            "GJC broke the turn off while its question waited, as it does at its time limit on a "
            "prompt. An answer would not reach the agent: send it as a new prompt."
        )
        return Judgement(Status.CUT_SHORT, QUESTION_CUT_OFF, message)
    if facts.asks:
        return Judgement(Status.WAITING_FOR_ANSWER, None, facts.note)
    if facts.unseen:
        # A bad end is known for good. A good one could still have been followed by anything.
        stands = end is not None and end.status is not Status.SUCCEEDED
        return end if end and stands else Judgement(Status.UNKNOWN, facts.unseen, facts.note)
    if end is None or facts.runs_on:
        return Judgement(Status.RUNNING, facts.delay, facts.note)
    if end.status is Status.SUCCEEDED and facts.goal_paused:
        message = "The agent stopped because its goal was paused, not because it was met."
        return Judgement(Status.CUT_SHORT, GOAL_PAUSED, message)
    return end


def status_of_turn(facts: Facts) -> Status:
    """Say how the turn itself ended, whatever the agent has done since."""
    return _end_of_turn(facts).status if facts.ended else Status.RUNNING


def _end_of_turn(facts: Facts) -> Judgement:
    if facts.error_code == PROMPT_DEADLINE:
        message = (
            "GJC's own time limit on a prompt ended the turn. To allow more, raise its settings "
            "sdk.promptDeadlineMs and, where it has that, sdk.promptMaxRuntimeMs."
        )
        return Judgement(Status.CUT_SHORT, PROMPT_DEADLINE, message)
    unknown = Judgement(Status.UNKNOWN, facts.stop_reason or "no_stop_reason")
    end = _STOP_REASONS.get(facts.stop_reason or "", unknown)
    if end.status in (Status.CANCELLED, Status.CUT_SHORT):
        return end._replace(message=facts.error_message)
    if facts.error_code == "aborted":
        return Judgement(Status.CANCELLED, facts.error_code, facts.error_message)
    if end.status is Status.FAILED or facts.error_code:
        return _failed(facts, facts.error_code or end.reason)
    if end.status is Status.SUCCEEDED and facts.has_reply is None:
        return Judgement(Status.UNKNOWN, "reply_unreadable")
    return (
        Judgement(Status.NO_RESULT)
        if end.status is Status.SUCCEEDED and not facts.has_reply
        else end
    )


def _failed(facts: Facts, reason: str | None) -> Judgement:
    if facts.failure is None:
        unread = "If the provider failed, its error could not be read."
        return Judgement(Status.FAILED, reason, f"{facts.error_message or ''} {unread}".lstrip())
    status = Status.EXHAUSTED if facts.failure.quota_spent else Status.FAILED
    return Judgement(status, reason, str(facts.failure))
