"""Sending a prompt, and how its turn ends."""

import base64
import json

from gjc_sdk import Answer, WriteRequest
from gjc_sdk.selftest.case import ASK, OPTIONS, Case, check, expect, known, refused, repeat_answer
from gjc_sdk.testing import Refuse, Say

# One black pixel.
_PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


@check("send, status, wait", series="turns")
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


@check("an outcome's ok", series="turns")
def empty_reply(case: Case) -> None:
    """A turn in which the model says nothing does not succeed, even after one that did."""
    case.play(Say("An earlier reply."))
    outcome = case.play(*[Say("")] * 10)  # GJC may ask again.
    expect("ended, ok", (outcome.ended, outcome.ok), (True, False))
    expect("the reply", outcome.text or "", "")


@check("an outcome's ok and failure", series="turns")
def http_400(case: Case) -> None:
    """A request that the provider rejects is a failed turn, with the provider's status."""
    outcome = case.play(Refuse(400, "The request is malformed."))
    expect("the turn's status", outcome.status, "failed")
    failure = known("the failure", outcome.failure)
    expect("status, quota_spent", failure and (failure.status, failure.quota_spent), (400, False))


@check("telling a spent quota from other failures, and exit code 75", series="turns")
def http_429(case: Case) -> None:
    """A spent quota is recognised, and its turn is exhausted."""
    outcome = case.play(Refuse(429, "You exceeded your current quota, please check your plan."))
    expect("the turn's status", outcome.status, "exhausted")
    failure = known("the failure", outcome.failure)
    expect("status, quota_spent", failure and (failure.status, failure.quota_spent), (429, True))


@check("send with images", series="turns")
def image(case: Case) -> None:
    """An image that is sent with a prompt reaches the model."""
    (path := case.repo.with_name("dot.png")).write_bytes(base64.b64decode(_PNG))
    prompt = case.prompt(lambda request: Say(str("data:image/" in json.dumps(request.body))))
    outcome = case.gjc.send_and_wait(case.session, prompt, images=[path], timeout=case.timeout)
    expect("the model saw an image", outcome.text, "True")


@check("answer, when somebody else answers too", series="turns")
def losing_answer(case: Case) -> None:
    """Of two answers to one question, the later is refused, and the model hears the earlier."""
    handle = case.start(ASK, case.long_tool(), repeat_answer)
    (gate,) = case.wait(handle).questions

    # Consent is asked after the last look at the question, so only GJC can refuse the answer.
    def answer_first(_: WriteRequest) -> bool:
        return case.gjc.answer(case.session, gate, Answer.choose(OPTIONS[0])).ok

    with case.client(case.repo, answer_first) as rival, refused("the later", "gate_not_pending"):
        rival.answer(case.session, gate, Answer.choose(OPTIONS[1]))
    case.finish_tool()
    expect("what the model heard", case.wait(handle).text, OPTIONS[0])


@check("transcript, last_reply, and the reply of a turn", series="turns")
def transcript(case: Case) -> None:
    """A transcript of several pages comes whole and in order, as does an entry over a page."""
    earlier = len(known("the entries", case.gjc.transcript(case.session).entries))
    replies = [letter * size for letter, size in zip("abc", (90_000, 90_000, 300_000), strict=True)]
    said: list[tuple[str, str]] = []
    for reply in replies:
        prompt = case.prompt(Say(reply))
        case.gjc.send_and_wait(case.session, prompt, timeout=case.timeout)
        said += [("user", prompt), ("assistant", reply)]
    entries = known("the entries", case.gjc.transcript(case.session).entries)[earlier:]
    sizes = [(entry.role, len(entry.text or "")) for entry in entries]
    expect("the entries' roles and sizes", sizes, [(role, len(text)) for role, text in said])
    expect("the entries", [(entry.role, entry.text) for entry in entries], said)
    expect("the last reply", case.gjc.last_reply(case.session), replies[-1])
