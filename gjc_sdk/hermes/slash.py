"""What `/gjc` takes and says. It is read on a phone, and no model is involved."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gjc_sdk._base.json import JsonObject
from gjc_sdk.core import Field, Gate, Label
from gjc_sdk.core.driving import numbered
from gjc_sdk.errors import UsageError
from gjc_sdk.notices.plain import plain
from gjc_sdk.notices.questions import Question, Questions
from gjc_sdk.notices.words import line
from gjc_sdk.overview import Overview, OverviewRow

USAGE = "/gjc shows your sessions. To answer: /gjc answer ID 2, or /gjc answer ID your own words"
ANSWER = re.compile(r"answer\s+(\S+)\s+(\S.*)", re.DOTALL | re.IGNORECASE)

_NUMBERS = re.compile(r"\d{1,9}(?:[\s,]+\d{1,9})*\.?")
_MOST_ROWS = 20
_PROMPT_CHARS = 500
_LABEL_CHARS = 100


def arguments_of(question: Question, words: str) -> JsonObject:
    """Return the answer tool's arguments for options' numbers, an option's label, or free text."""
    where = {"session": question.session_id, "repo": question.repo, "gate": question.gate.id}
    labels = [(option.label or "").casefold() for option in question.gate.options]
    if labels and _NUMBERS.fullmatch(digits := unicodedata.normalize("NFKC", words)):
        numbers = [int(number) for number in re.findall(r"\d+", digits)]
        if len(numbers) > 1 and not question.gate.multi:
            raise UsageError("invalid_answer", "It takes only one number.")
        return where | {"choose": list(numbered(question.gate, numbers).choices)}
    return where | ({"choose": [words]} if words.casefold() in labels else {"text": words})


def outcome_text(question: Question, arguments: JsonObject, document: JsonObject) -> str:
    """Word what the answer tool gave."""
    if document.get("code") == "gate_not_pending":
        return f"Nothing was sent. Question {question.id} is no longer open. Look with /gjc."
    if (result := document.get("result")) is None:
        return plain(f"Nothing was sent. {document['message'].replace(' Nothing was sent.', '')}")
    which = f"question {question.id} of {line(question.name, _LABEL_CHARS)}"
    labels = {str(option.value): option.label for option in question.gate.options}
    chosen = ", ".join(labels.get(choice) or choice for choice in arguments.get("choose", ()))
    sent = line(chosen or f"in your words, {arguments.get('text')}", _LABEL_CHARS)
    verdict = {
        "applied": f"Answered {which}: {sent}.",
        "not_applied": f"The answer to {which} was not taken.",
        "uncertain": f"The answer to {which} may or may not have arrived. Look with /gjc.",
    }[result["outcome"]]
    again = "You had sent this before, so it was not sent again." if result["repeated"] else ""
    return " ".join(filter(None, (verdict, again, plain(result.get("message", "")))))


def overview_text(read: Overview, where: str, questions: Questions, *, can_answer: bool) -> str:
    if not read.sessions and read.ok:
        return plain(f"No GJC session is live in {where}.")
    lines = [plain(f"GJC sessions in {where}:")]
    for row in read.sessions[:_MOST_ROWS]:
        lines += _row(row, questions, can_answer)
    if (more := len(read.sessions) - _MOST_ROWS) > 0:
        lines.append(f"And {more} more.")
    if read.running.partial or not read.running.has_value:
        lines.append("GJC's list could not be read whole, so there may be others.")
    return "\n".join(lines)


def _row(row: OverviewRow, questions: Questions, can_answer: bool) -> Iterator[str]:
    fields = row.fields
    name = row.task or fields["title"].get() or f"session {row.session_id[:8]}"  # As in a notice.
    facts = [
        row.problem or _fact(fields["state"], lambda state: str(state).replace("_", " ")),
        _fact(fields["last_turn"], lambda turn: f"last turn {turn.status}"),
        _fact(fields["todos"], lambda t: f"{t.completed} of {t.total} todos" if t.total else ""),
        _fact(fields["cost"], lambda cost: f"${cost:.2f}" if cost >= 0.01 else ""),
    ]
    told = ", ".join(filter(None, facts)) or "its state is not known"
    yield line(f"{name} in {Path(row.repo).name}: {told}", _PROMPT_CHARS)
    gate = fields["question"].get()
    if isinstance(gate, Gate):
        yield f"  {line(gate.prompt or 'It gives no text.', _PROMPT_CHARS)}"
        for number, option in enumerate(gate.options, 1):
            yield f"  {number}. {line(option.label or str(option.value), _LABEL_CHARS)}"
        if not gate.answerable:
            yield "  It takes an answer only at its terminal."
        elif can_answer:
            id = questions.add(row.repo, row.session_id, name, row.task, gate).id
            yield f"  /gjc answer {id} {'NUMBER' if gate.options else 'YOUR WORDS'}"


def _fact(field: Field[Any], spell: Callable[[Any], str]) -> str:
    text = spell(field.value) if field.has_value and field.value is not None else ""
    doubt = "partial" if field.partial else field.label.value
    return text if not text or doubt == Label.CONFIRMED.value else f"{text} ({doubt})"
