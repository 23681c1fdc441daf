"""An answer to a question, and its check against the gate's own schema. No I/O."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import attrs

from gjc_sdk._base.json import copy_of
from gjc_sdk._base.records import Argument
from gjc_sdk._base.text import excerpt
from gjc_sdk.discover.commands import CommandLine
from gjc_sdk.errors import ProtocolError, UsageError
from gjc_sdk.inspect.records import Gate
from gjc_sdk.operate.inputs import checked_text

if TYPE_CHECKING:
    from jsonschema import ValidationError

MAX_ID_LENGTH = 256


@attrs.frozen
class Answer(Argument):
    """What to say to a question. Make one with `choose`, `text` or `ask_back`."""

    kind: Literal["choose", "text", "ask_back"]
    choices: tuple[str, ...] = ()
    words: str = attrs.field(default="", repr=False)

    @classmethod
    def choose(cls, *options: str) -> Answer:
        """Pick options by their labels or values; several only if the question allows it."""
        if not all(isinstance(option, str) for option in options):
            raise UsageError(
                "invalid_argument", "Choose options by their labels, each as its own argument."
            )
        return cls("choose", choices=options)

    @classmethod
    def text(cls, text: str) -> Answer:
        """Answer in free text."""
        return cls("text", words=checked_text(text, "answer"))

    @classmethod
    def ask_back(cls, question: str) -> Answer:
        """Ask about the question instead of answering it."""
        return cls("ask_back", words=checked_text(question, "question"))


Reply = Answer | Mapping[str, Any]

OnQuestion = Callable[[Gate], Reply | Awaitable[Reply | None] | None]
"""Answers a question, or gives `None` to leave it waiting."""


def approving(gate: Gate) -> Answer:
    """Choose the one option of a plan's approval that approves it."""
    values = [str(option.value) for option in gate.options]
    fitting = [value for value in values if value.casefold().split()[:1] == ["approve"]]
    if len(fitting) != 1:
        options = ", ".join(f"'{excerpt(value, 80)}'" for value in values) or "none"
        raise UsageError(
            "invalid_answer", f"Say which option approves this plan. The options are: {options}."
        )
    return Answer.choose(fitting[0])


def answer_command(spell: CommandLine, session_id: str, gate: Gate) -> str | None:
    """Spell the command that answers a gate, if it is answerable and its id fits a shell."""
    if not gate.answerable or len(gate.id) > MAX_ID_LENGTH or not gate.id.isprintable():
        return None
    how = ["--option", "NUMBER"] if gate.options else ["--text"]
    return spell("answer", session_id, gate.id, flags=["--allow", "workflow.gate_answer", *how])


def wire_form(answer: Answer, options: list[tuple[Any, str | None]]) -> dict[str, Any]:
    """Spell an answer as GJC's questions take it. Each option is a value and its label."""
    if answer.kind == "text":
        return {"selected": [], "other": True, "custom": answer.words}
    if answer.kind == "ask_back":
        return {"action": "clarify", "question": answer.words}
    return {"selected": [_value_of(choice, options) for choice in dict.fromkeys(answer.choices)]}


def response_for(gate: Gate, answer: Answer | Mapping[str, Any]) -> Any:
    """Return what to send for this answer, or refuse it if the gate's schema would."""
    if not isinstance(answer, Answer):
        forms = [copy_of(answer)]
    else:
        forms = [wire_form(answer, [(option.value, option.label) for option in gate.options])]
        if len(selected := forms[0].get("selected", ())) == 1:
            # Approvals take their one choice in other shapes than questions do.
            forms += [{"decision": selected[0]}, selected[0]]
    complaints = [_complaint(gate, form) for form in forms]
    if None in complaints:
        return forms[complaints.index(None)]
    raise UsageError(
        "invalid_answer", f"Gate {excerpt(gate.id)} does not take this answer: {complaints[0]}."
    )


def _value_of(choice: str, options: list[tuple[Any, str | None]]) -> Any:
    loose = choice.strip().casefold()
    for matches in (
        [value for value, _ in options if value == choice],
        [value for value, label in options if label == choice],
        [value for value, label in options if (label or str(value)).casefold() == loose],
    ):
        if len(matches) == 1:
            return matches[0]
    labels = ", ".join(f"'{excerpt(label or str(value), 80)}'" for value, label in options)
    raise UsageError(
        "invalid_answer",
        f"'{excerpt(choice, 80)}' does not name one option. The options are: {labels or 'none'}.",
    )


def first_breach(schema: Mapping[str, Any], data: Any) -> ValidationError | None:
    """Return how data breaks a JSON Schema, or raise `ValueError` if that cannot be used."""
    # Slow to load, and needed only here.
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.exceptions import best_match
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        kind = validator_for(dict(schema), default=Draft202012Validator)
        kind.check_schema(dict(schema))
        # With an empty registry, a `$ref` is never fetched from the network.
        breach: ValidationError | None = best_match(
            kind(dict(schema), registry=Registry()).iter_errors(data)
        )
    except (SchemaError, Unresolvable, RecursionError, TypeError) as error:
        raise ValueError(f"the schema is not valid ({excerpt(str(error), 80)})") from None
    return breach


def _complaint(gate: Gate, response: Any) -> str | None:
    try:
        if gate.schema is None:
            raise ValueError("there is none")
        error = first_breach(gate.schema, response)
    except ValueError:
        raise ProtocolError(
            "unreadable_gate",
            f"Gate {excerpt(gate.id)} has no usable schema to check an answer against. "
            "Answer it in GJC itself.",
        ) from None
    if error is None:
        return None
    # The validator's own message would quote the answer, which may be private.
    rule = f" {excerpt(str(error.validator_value), 80)}" * (error.validator != "anyOf")
    return f"{excerpt(error.json_path)} breaks the schema's rule {error.validator}{rule}"
