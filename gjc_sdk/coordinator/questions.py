"""Reading a session's questions. A question's binding never leaves this package."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

import attrs

from gjc_sdk._base.json import JsonObject, list_at, object_at, text_at
from gjc_sdk._base.records import extras, readable, wire
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.coordinator.server import Server
from gjc_sdk.core import Field, Gate, Option, Reason, items_of
from gjc_sdk.errors import GjcError, UsageError

LIST_QUESTIONS = "list_questions"
UNSUPPORTED_GATE = "unsupported_gate"


@attrs.frozen
class _Choice:
    id: str
    label: str
    recommended: bool = False


@attrs.frozen(kw_only=True)
class _Row:
    """A question as the Coordinator lists it."""

    question_id: str
    session_id: str
    turn_id: str
    status: str
    prompt: str
    options: tuple[_Choice, ...] = wire(default=(), strict=True)
    stage: str | None = None
    kind: str | None = None
    multi: bool = False
    allow_empty: bool = False
    other_allowed: bool = False
    clarification_allowed: bool = False
    answerable: bool = False
    created_at: datetime | None = None
    extra: Mapping[str, Any] = extras()


def _gate_of(row: _Row) -> Gate:
    return Gate(
        id=row.question_id,
        tag=row.status,
        kind=row.kind,
        stage=row.stage,
        prompt=row.prompt,
        options=tuple(Option(o.id, o.label, recommended=o.recommended) for o in row.options),
        created_at=row.created_at,
        turn_id=row.turn_id,
        extra={**row.extra, "session_id": row.session_id},
        answerable=row.answerable,
        multi=row.multi,
        allow_empty=row.allow_empty,
        other_allowed=row.other_allowed,
        clarification_allowed=row.clarification_allowed,
    )


def is_approval(question: Gate) -> bool:
    """Say whether an answer to this question could start a plan's execution."""
    # It is the model that gives a question its kind, and it can forget to.
    offers = any(o.label.casefold().startswith("approve execution") for o in question.options)
    return question.answerable and (question.kind == "approval" or offers)


class Listing(NamedTuple):
    questions: Field[tuple[Gate, ...]]
    bindings: Mapping[str, str]

    def __repr__(self) -> str:
        return f"Listing({self.questions!r})"

    def find(self, question_id: str) -> Gate | None:
        rows = items_of(self.questions)
        return next((row for row in rows if row.id == question_id), None)


def listing_of(reply: JsonObject, turn_id: str | None, at: datetime) -> Listing:
    """Label a reply. No rows mean no questions only if GJC saw every gate, and listed each."""
    reconciliation = object_at(reply, "reconciliation")
    if reconciliation.get("complete") is not True:
        reason = text_at(reconciliation, "reason") or Reason.PARTIAL
        return Listing(Field.unknown(LIST_QUESTIONS, at, reason), {})
    if not isinstance(reply.get("questions"), list):
        return Listing(Field.unknown(LIST_QUESTIONS, at, Reason.WRONG_TYPE), {})
    rows, bindings = [], {}
    for raw in map(object_at, reply["questions"]):
        if binding := text_at(raw, "answer_binding"):
            bindings[text_at(raw, "question_id") or ""] = binding
        public = {k: v for k, v in raw.items() if k not in ("answer_binding", "answer_schema")}
        rows.append(public | {"answerable": bool(binding)})
    found, misfits = readable(rows, _Row)
    questions = tuple(map(_gate_of, found))
    gaps: list[str] = [
        text_at(note, "reason") or Reason.UNREADABLE
        for note in map(object_at, list_at(reply, "diagnostics"))
        # A gate whose turn has ended is not an open turn's, but it does wait in the session.
        if turn_id is None
        or (note.get("reason") != "turn_terminal" and note.get("turn_id") in (None, turn_id))
    ] + [Reason.UNREADABLE] * bool(misfits)
    if not gaps:
        return Listing(Field.confirmed(questions, LIST_QUESTIONS, at), bindings)
    if questions:
        return Listing(Field.inferred(questions, LIST_QUESTIONS, at, Reason.PARTIAL), bindings)
    reason = UNSUPPORTED_GATE if UNSUPPORTED_GATE in gaps else gaps[0]
    return Listing(Field.unknown(LIST_QUESTIONS, at, reason), {})


async def read_listing(
    server: Server,
    session_id: str,
    turn_id: str | None,
    deadline: Deadline,
    status: str | None = None,
) -> Listing:
    arguments = {"session_id": session_id, "turn_id": turn_id, "status": status}
    return listing_of(await server.call(LIST_QUESTIONS, arguments, deadline), turn_id, now())


async def read_pending(
    server: Server, session_id: str, turn_id: str | None, deadline: Deadline
) -> Field[tuple[Gate, ...]]:
    try:
        return (await read_listing(server, session_id, turn_id, deadline)).questions
    except UsageError:
        raise
    except GjcError as error:
        return Field.unavailable(LIST_QUESTIONS, now(), error.code)
