"""From facts to a status, and from statuses to an exit code."""

import pytest

from gjc_sdk.classify.judge import Facts, Judgement, judge, status_of_turn
from gjc_sdk.classify.status import Failure, Status
from gjc_sdk.cli.output import exit_for

REPLIED = {"ended": True, "stop_reason": "end_turn", "has_reply": True}
FAILED = {"ended": True, "stop_reason": "failed", "error_code": "agent_error"}
CAP = {"limit": Judgement(Status.OVER_BUDGET, "max_cost")}
LOST = {"unseen": "not_live"}


@pytest.mark.parametrize(
    ("facts", "status", "reason"),
    [
        ({}, "running", None),
        ({"delay": "queued"}, "running", "queued"),
        ({"asks": True}, "waiting_for_answer", None),
        ({"asks": True, "has_plan": True}, "succeeded", "planned"),
        (LOST, "unknown", "not_live"),
        # The model, the host and the Coordinator each have their own words.
        (REPLIED, "succeeded", None),
        (REPLIED | {"stop_reason": "stop"}, "succeeded", None),
        (REPLIED | {"stop_reason": "completed"}, "succeeded", None),
        (REPLIED | {"stop_reason": "length"}, "cut_short", "max_tokens"),
        (REPLIED | {"stop_reason": "max_tokens"}, "cut_short", "max_tokens"),
        (REPLIED | {"stop_reason": "refusal"}, "cut_short", "refusal"),
        (REPLIED | {"stop_reason": "aborted"}, "cancelled", "cancelled"),
        (REPLIED | {"stop_reason": "superseded"}, "cancelled", "superseded"),
        (REPLIED | {"stop_reason": "error"}, "failed", "agent_error"),
        (REPLIED | {"stop_reason": "a_new_word"}, "unknown", "a_new_word"),
        (REPLIED | {"stop_reason": None}, "unknown", "no_stop_reason"),
        # A success needs a reply that was read, and no error.
        (REPLIED | {"has_reply": False}, "no_result", None),
        (REPLIED | {"has_reply": None}, "unknown", "reply_unreadable"),
        (REPLIED | {"error_code": "overloaded"}, "failed", "overloaded"),
        (FAILED | {"error_code": "aborted"}, "cancelled", "aborted"),
        (FAILED | {"failure": Failure(status=429)}, "failed", "agent_error"),
        (FAILED | {"failure": Failure(quota_spent=True)}, "exhausted", "agent_error"),
        # What follows the turn can undo a good end, and never a bad one.
        (REPLIED | {"runs_on": True}, "running", None),
        (REPLIED | {"asks": True}, "waiting_for_answer", None),
        (REPLIED | {"goal_paused": True}, "cut_short", "goal_paused"),
        (FAILED | {"goal_paused": True}, "failed", "agent_error"),
        (REPLIED | LOST, "unknown", "not_live"),
        (FAILED | LOST, "failed", "agent_error"),
        # A limit counts only against unfinished work.
        (CAP, "over_budget", "max_cost"),
        (CAP | {"asks": True}, "over_budget", "max_cost"),
        (CAP | REPLIED | {"runs_on": True}, "over_budget", "max_cost"),
        (CAP | REPLIED, "succeeded", None),
        (CAP | FAILED, "failed", "agent_error"),
    ],
)
def test_facts_are_judged(facts, status, reason):
    assert judge(Facts(**facts))[:2] == (status, reason)


def test_a_turns_own_status_ignores_what_follows_it():
    assert status_of_turn(Facts(**REPLIED, runs_on=True, goal_paused=True)) == "succeeded"
    assert status_of_turn(Facts(asks=True)) == "running"


def test_each_status_has_its_exit_code():
    special = {"succeeded": 0, "unknown": 3, "exhausted": 75}
    special |= dict.fromkeys(["running", "waiting_for_answer", "paused"], 4)

    assert {s: exit_for(s) for s in Status} == dict.fromkeys(Status, 1) | special


@pytest.mark.parametrize(
    ("statuses", "code"),
    [
        ("succeeded succeeded", 0),
        ("succeeded failed", 1),
        ("failed running", 4),
        ("running unknown", 3),
        ("unknown exhausted succeeded", 75),
    ],
)
def test_of_several_statuses_the_most_pressing_counts(statuses, code):
    assert exit_for(*map(Status, statuses.split())) == code
