"""How a turn ends, and the controls that act on one."""

from gjc_sdk.selftest.case import Case, check, expect, known, refused
from gjc_sdk.selftest.checks.reading import ENDLESS
from gjc_sdk.testing import Refuse, Say


@check("send, status, wait")
def reply(case: Case) -> None:
    """A prompt gets its reply, and its reference cannot send it twice."""
    text = 'Totals: 1,50 € "rounded" 한글\n\nDone.'
    handle = case.start(Say(text))
    outcome = case.wait(handle)
    expect("the turn's status", outcome.status, "succeeded")
    expect("the reply", outcome.reply, text)
    expect("the failure", outcome.failure, None)
    with refused("the same reference again", "already_sent"):
        case.gjc.send(case.session, case.prompt(), op_ref=handle.op_ref)


@check("an outcome's ok")
def empty_reply(case: Case) -> None:
    """A turn in which the model says nothing is no success, even after one that was."""
    case.play(Say("An earlier reply."))
    outcome = case.play(*[Say("")] * 10)  # GJC may ask again.
    expect("ended, ok", (outcome.ended, outcome.ok), (True, False))
    expect("the reply", outcome.text or "", "")


@check("an outcome's ok and failure")
def http_400(case: Case) -> None:
    """A request that the provider rejects is a failed turn, with the provider's status."""
    outcome = case.play(Refuse(400, "The request is malformed."))
    expect("the turn's status", outcome.status, "failed")
    failure = known("the failure", outcome.failure)
    expect("status, quota_spent", failure and (failure.status, failure.quota_spent), (400, False))


@check("telling a spent quota from other failures, and exit code 75")
def http_429(case: Case) -> None:
    """A spent quota is a failed turn, and is recognised."""
    outcome = case.play(Refuse(429, "You exceeded your current quota, please check your plan."))
    expect("the turn's status", outcome.status, "failed")
    failure = known("the failure", outcome.failure)
    expect("status, quota_spent", failure and (failure.status, failure.quota_spent), (429, True))


@check("steer, follow_up")
def steer(case: Case) -> None:
    """A steering message and a follow-up, sent during a turn, both reach the model in order."""
    case.start(case.long_tool())
    case.await_tool()
    follow_up, steering = case.prompt(Say("Followed.")), case.prompt(Say("Steered."))
    expect("queued", case.gjc.follow_up(case.session, follow_up).applied, True)
    expect("steered", case.gjc.steer(case.session, steering).applied, True)
    case.finish_tool()
    expect("the model got it", case.scripts.heard[follow_up].wait(case.timeout), True)
    entries = known("the entries", case.gjc.transcript(case.session).entries)
    expect("the messages", [e.text for e in entries if e.role == "user"][1:], [steering, follow_up])


@check("abort", needs="operator_abort")
def abort(case: Case) -> None:
    """An abort stops a turn that another connection started."""
    handle = case.start(ENDLESS)
    receipt = case.gjc.abort(case.session)
    expect("aborted", receipt.applied, True)
    expect("still_running", receipt.still_running, False)
    expect("the turn's status", case.wait(handle).status, "cancelled")


@check("rename")
def rename(case: Case) -> None:
    """A session takes a title."""
    expect("renamed", case.gjc.rename(case.session, "Fix the tax").applied, True)
    expect("metadata.name", case.snapshot().metadata.name, "Fix the tax")
