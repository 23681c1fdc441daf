"""Answering a question once, by GJC's rules for when a key is kept and when it is changed."""

from __future__ import annotations

import itertools
from contextlib import suppress
from typing import Any

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, pauses
from gjc_sdk._base.writes import Write
from gjc_sdk.coordinator.hosts import LiveSession
from gjc_sdk.coordinator.questions import Listing, read_listing
from gjc_sdk.coordinator.refusals import RefusalError, refuse
from gjc_sdk.coordinator.server import Server
from gjc_sdk.coordinator.sessions import need_live
from gjc_sdk.coordinator.writes import Mutator, receipt
from gjc_sdk.core import (
    Answer,
    Gate,
    Receipt,
    Reply,
    before_sending,
    items_of,
    malformed,
    recipe,
    reference,
    wire_form,
)
from gjc_sdk.core.driving import controls
from gjc_sdk.errors import GjcError, UncertainError, UsageError

SUBMIT = "submit_question_answer"
MAX_ANSWER_BYTES = 4096
# GJC's ways of saying that a question waits no more. Our key is new, so no conflict is about it.
_TOO_LATE = {
    "idempotency_conflict": "Somebody else answered first",
    "resource_gone": "The question is gone",
}
_ATTEMPTS = 3


def form_for(question: Gate, answer: object) -> dict[str, Any]:
    """Give an answer in the form that a question takes, or refuse what GJC would."""
    if not isinstance(answer, Answer):
        raise UsageError(
            "invalid_answer", "Answer with Answer.choose, Answer.text or Answer.ask_back."
        )
    form = wire_form(answer, [(option.value, option.label) for option in question.options])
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
    mutator: Mutator, session_id: str, question_id: str, answer: Reply, deadline: Deadline
) -> Receipt:
    try:
        return await _submit(mutator, session_id, question_id, answer, deadline)
    except RefusalError as refusal:
        if refusal.code not in _TOO_LATE:
            raise
        late = refuse("gate_not_pending", _TOO_LATE[refusal.code], refusal.details)
        raise late._restated(session_id=session_id, op_ref=question_id) from refusal


async def _submit(
    mutator: Mutator, session_id: str, question_id: str, answer: Reply, deadline: Deadline
) -> Receipt:
    server = mutator.server
    with before_sending(question_id):
        mutator.permit(SUBMIT)
        turn = (await need_live(server, session_id, deadline)).turn
        is_open = turn is not None and not turn.ended
        host = None if is_open else await _host_asking(mutator, session_id, question_id, deadline)
    if host is not None:
        return await _submit_to(host, mutator, question_id, answer, deadline)
    with before_sending(question_id):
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

    async def seen_answered(_: GjcError, within: Deadline) -> str | None:
        if await _is_answered(server, session_id, question_id, within):
            return "The question has an answer, but GJC does not say whose."
        return None

    attempts = itertools.count(1)
    while True:
        try:
            bound = arguments | {"answer_binding": binding}
            return await mutator.perform(
                write, bound, accepted, deadline, key=reference(None), evidence=seen_answered
            )
        except UncertainError as uncertain:
            # GJC would replay this refusal for ever. If the question still has its binding, no
            # answer was taken, and a new key is safe.
            cause = uncertain.__cause__
            stored = isinstance(cause, GjcError) and cause.code == "terminal_uncertain"
            if not stored or next(attempts) == _ATTEMPTS:
                raise
            try:
                _, binding = await _pending(server, session_id, question_id, deadline)
            except GjcError:
                raise uncertain from cause


async def _host_asking(
    mutator: Mutator, session_id: str, question_id: str, deadline: Deadline
) -> LiveSession | None:
    """The Coordinator cannot carry the answer to a question that opens after its turn's end."""
    with suppress(GjcError):
        host = await mutator.hosts.find(session_id, deadline)
        pending = (await host.reader.fields(host.row, recipe.GATES, deadline))["gates.pending"]
        if any(gate.id == question_id for gate in items_of(pending)):
            return host
    return None


async def _submit_to(
    host: LiveSession, mutator: Mutator, question_id: str, answer: Reply, deadline: Deadline
) -> Receipt:
    writer = mutator.writer_for(host, "questions")
    return await controls.answer_gate(writer, host.row.id, question_id, answer, deadline)


async def _pending(
    server: Server, session_id: str, question_id: str, deadline: Deadline
) -> tuple[Gate, str]:
    listing = await _settled_listing(server, session_id, deadline)
    name = f"Question {excerpt(question_id)}"
    if question := listing.find(question_id):
        if not question.answerable:
            raise refuse("gate_not_pending", f"{name} is being answered")
        return question, listing.bindings[question_id]
    if await _is_answered(server, session_id, question_id, deadline):
        raise refuse("gate_not_pending", f"{name} has its answer")
    caveat = f", as far as GJC can tell ({excerpt(listing.questions.reason or '')})"
    raise refuse(
        "gate_not_pending", f"{name} is not pending{caveat * bool(listing.questions.reason)}"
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
