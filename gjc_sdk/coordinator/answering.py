"""Answering a question once, by GJC's rules for when a key is kept and when it is changed."""

from __future__ import annotations

import itertools
from typing import Any

import attrs

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, now, pauses
from gjc_sdk._base.writes import Write
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.coordinator.questions import LIST_QUESTIONS, Listing, Question, read_listing
from gjc_sdk.coordinator.refusals import refuse
from gjc_sdk.coordinator.server import Server
from gjc_sdk.coordinator.sessions import need_live
from gjc_sdk.coordinator.writes import Mutator, receipt
from gjc_sdk.errors import GjcError, UncertainError, UsageError
from gjc_sdk.operate.answers import Answer, wire_form
from gjc_sdk.operate.inputs import reference
from gjc_sdk.operate.writer import Receipt, before_sending
from gjc_sdk.transport.envelope import malformed

SUBMIT = "submit_question_answer"
MAX_ANSWER_BYTES = 4096
_ATTEMPTS = 3


def form_for(question: Question, answer: Answer) -> dict[str, Any]:
    """Spell an answer for a question, or refuse what GJC would."""
    if not isinstance(answer, Answer):
        raise UsageError(
            "invalid_answer", "Answer with Answer.choose, Answer.text or Answer.ask_back."
        )
    form = wire_form(answer, [(option.id, option.label) for option in question.options])
    if answer.kind == "choose":
        form["selected"] = chosen = list(dict.fromkeys(form["selected"]))
        faults = {
            "takes only one option": len(chosen) > 1 and not question.multi,
            "needs an option": not chosen and not question.allow_empty,
        }
    else:
        size = len(answer.words.encode(errors="replace"))
        faults = {
            "takes no free text": answer.kind == "text" and not question.other_allowed,
            "cannot be asked about": answer.kind != "text" and not question.clarification_allowed,
            f"takes at most {MAX_ANSWER_BYTES:,} bytes of text": size > MAX_ANSWER_BYTES,
        }
    for fault, holds in faults.items():
        if holds:
            raise UsageError("invalid_answer", f"Question {excerpt(question.id)} {fault}.")
    return form


async def submit(
    mutator: Mutator, session_id: str, question_id: str, answer: Answer, deadline: Deadline
) -> Receipt:
    server = mutator.server
    with before_sending(question_id):
        mutator.permit(SUBMIT)
        await need_live(server, session_id, deadline)
        question, binding = await _pending(server, session_id, question_id, deadline)
        arguments = {
            "session_id": session_id,
            "turn_id": question.turn_id,
            "question_id": question_id,
            "answer": form_for(question, answer),
        }
        await mutator.approve(SUBMIT, arguments, deadline)
    write = Write(SUBMIT, session_id, question_id, f"questions({session_id!r})")

    def accepted(reply: JsonObject) -> Receipt:
        if reply.get("status") != "accepted":
            raise malformed(SUBMIT, "it does not say that the answer was accepted")
        return receipt(write, reply)

    async def seen_answered(error: GjcError, within: Deadline) -> Receipt | None:
        # A conflict means that the answer which GJC took was somebody else's.
        if error.code == "idempotency_conflict":
            return None
        if not await _is_answered(server, session_id, question_id, within):
            return None
        applied = Field.inferred(True, LIST_QUESTIONS, now(), Reason.DERIVED, (LIST_QUESTIONS,))
        return attrs.evolve(receipt(write, {}), applied=applied)

    attempts = itertools.count(1)
    while True:
        try:
            bound = arguments | {"answer_binding": binding}
            return await mutator.perform(
                write, bound, accepted, deadline, key=reference(None), evidence=seen_answered
            )
        except UncertainError as doubt:
            # GJC would replay this refusal for ever. If the question still has its binding, no
            # answer was taken, and a new key is safe.
            cause = doubt.__cause__
            stored = isinstance(cause, GjcError) and cause.code == "terminal_uncertain"
            if not stored or next(attempts) == _ATTEMPTS:
                raise
            try:
                _, binding = await _pending(server, session_id, question_id, deadline)
            except GjcError:
                raise doubt from cause


async def _pending(
    server: Server, session_id: str, question_id: str, deadline: Deadline
) -> tuple[Question, str]:
    listing = await _settled_listing(server, session_id, deadline)
    name = f"Question {excerpt(question_id)}"
    if question := listing.find(question_id):
        if not question.answerable:
            raise refuse("answer_in_flight", f"{name} is being answered")
        return question, listing.bindings[question_id]
    if await _is_answered(server, session_id, question_id, deadline):
        raise refuse("already_answered", f"{name} has its answer")
    doubt = f", as far as GJC can tell ({excerpt(listing.questions.reason or '')})"
    raise refuse(
        "question_not_pending", f"{name} is not pending{doubt * bool(listing.questions.reason)}"
    )


async def _settled_listing(server: Server, session_id: str, deadline: Deadline) -> Listing:
    for pause in itertools.islice(pauses(), _ATTEMPTS):
        listing = await read_listing(server, session_id, None, deadline)
        if listing.questions.has_value:
            break
        await deadline.pause(pause)
    return listing


async def _is_answered(
    server: Server, session_id: str, question_id: str, deadline: Deadline
) -> bool:
    listing = await read_listing(server, session_id, None, deadline, "answered")
    return listing.find(question_id) is not None
