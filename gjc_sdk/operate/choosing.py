"""What a person means who leaves a question's id out, or gives an option's number. No I/O."""

from __future__ import annotations

import re
from collections.abc import Iterable

from gjc_sdk._base.text import excerpt
from gjc_sdk.classify.field import Field
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.inspect.records import Gate
from gjc_sdk.operate.answers import Answer


def is_number(choice: str) -> bool:
    return re.fullmatch(r"[0-9]{1,6}", choice) is not None


def gate_meant(pending: Field[tuple[Gate, ...]], gate_id: str | None) -> Gate:
    """Return the pending question with this id, or without an id the only one."""
    if (gates := pending.get()) is None:
        code = "gates_unreadable"
        cause = f"The session's questions could not be read ({pending.reason})."
    elif len(fitting := [gate for gate in gates if gate_id in (None, gate.id)]) == 1:
        return fitting[0]
    elif fitting:
        listed = "; ".join(f"{excerpt(g.id)} ('{excerpt(g.prompt or '', 60)}')" for g in fitting)
        code, cause = "several_gates", f"Several questions are pending. Name one: {listed}."
    else:
        code = "gate_not_pending"
        cause = f"Gate {excerpt(gate_id)} is not pending." if gate_id else "No question is pending."
    raise GjcError(code, f"{cause} Nothing was sent.", certainty="not-applied")


def chosen(question: Gate, choices: Iterable[str]) -> Answer:
    """Take each choice as a label, or as an option's number where no label could be meant."""
    return Answer.choose(*(_option_meant(question, choice) for choice in choices))


def _option_meant(question: Gate, choice: str) -> str:
    labels = [option.label for option in question.options]
    if not is_number(choice) or choice in {*labels, *(str(o.value) for o in question.options)}:
        return choice
    option = _option_at(question, number := int(choice))
    # "2" may be short for the label "2 days", unless that is the second option anyway.
    starts_so = re.compile(rf"\W*0*{number}(?![0-9])").match
    others = (label for at, label in enumerate(labels, 1) if at != number)
    if rival := next(filter(starts_so, others), None):
        raise UsageError(
            "invalid_answer",
            f"{choice} could mean option {number} or '{excerpt(rival, 80)}'. Give the whole label.",
        )
    return option


def numbered(question: Gate, numbers: Iterable[int]) -> Answer:
    """Choose options by their places, counted from 1, whatever their labels are."""
    return Answer.choose(*(_option_at(question, number) for number in numbers))


def _option_at(question: Gate, number: int) -> str:
    if not 1 <= number <= len(question.options):
        raise UsageError("invalid_answer", f"The question has {len(question.options)} options.")
    option = question.options[number - 1]
    return option.value if isinstance(option.value, str) else option.label


def typed_answer(question: Gate, typed: str) -> Answer:
    """Read a typed line: options, `-` for none, a question back after `?`, or free text."""
    if any((o.label).casefold() == typed.casefold() for o in question.options):
        return Answer.choose(typed)
    if typed == "-":
        return Answer.choose()
    if typed.startswith("?"):
        return Answer.ask_back(typed[1:].strip())
    words = typed.replace(",", " ").split()
    if question.options and words and all(map(is_number, words)):
        return chosen(question, words)
    return Answer.text(typed)
