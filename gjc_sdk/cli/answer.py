"""The command that answers a session's question."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Any

import click

from gjc_sdk._base.clients import twin_of
from gjc_sdk._base.text import excerpt
from gjc_sdk.blocking_client import Client
from gjc_sdk.cli.options import (
    file_option,
    free_text,
    parse_json,
    session_argument,
    timeout_option,
    with_client,
    with_consent,
    with_output,
)
from gjc_sdk.cli.output import Exit, Output, is_terminal
from gjc_sdk.cli.views import texts
from gjc_sdk.cli.writes import show_written
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.inspect.records import AnyQuestion, Gate
from gjc_sdk.operate.answers import Answer, response_for
from gjc_sdk.operate.controls import ANSWER

_NUMBER = re.compile(r"[0-9]{1,6}")


@click.command()
@session_argument()
@click.argument("gate", required=False)
@click.option(
    "--choose",
    multiple=True,
    metavar="OPTION",
    help="Pick this option, by its label or number. Repeat it to pick several.",
)
@click.option("--text", is_flag=True, help="Answer with the free text on stdin.")
@click.option(
    "--ask-back", is_flag=True, help="Ask the agent the question on stdin, instead of answering."
)
@click.option(
    "--raw", is_flag=True, help="Send the JSON on stdin. It must fit the question's schema."
)
@file_option
@timeout_option
@with_consent
@with_client
@with_output
def answer(
    out: Output,
    gjc: Client,
    session: str,
    gate: str | None,
    choose: tuple[str, ...],
    text: bool,
    ask_back: bool,
    raw: bool,
    file: Path | None,
    timeout: float,
) -> Exit:
    """Answer a question that a session has asked.

    GATE is the question's id, as `snapshot` shows it. Leave it out if only one question is pending.
    At a terminal you may leave the answer out too. The question is then shown, and you are asked.

    It needs --allow workflow.gate_answer.
    """
    forms = bool(choose) + text + ask_back + raw
    if forms > 1 or not (forms or is_terminal(sys.stdin)):
        raise click.UsageError("Give one of --choose, --text, --ask-back and --raw.")
    if file is not None and not (text or ask_back or raw):
        raise click.UsageError("--file goes with --text, --ask-back or --raw.")
    if not forms:  # Nobody should type an answer that cannot be sent.
        twin_of(gjc)._writer.need_approver(ANSWER)
    # The library sends an answer to a whole `Gate` only while it is still that very question.
    question: Gate | str
    if gate is None or not forms or any(map(_NUMBER.fullmatch, choose)):
        session, question = _pending(gjc, session, gate, timeout)
    else:
        question = gate
    if isinstance(question, Gate) and not (forms and (gate or out.as_json)):
        out.note(texts.question(question))
    response: Any
    if raw:
        response = parse_json(free_text(file, "answer"), "The answer")
    elif text or ask_back:
        response = (Answer.text if text else Answer.ask_back)(free_text(file, "answer").strip())
    elif isinstance(question, str):
        response = Answer.choose(*choose)
    else:
        response = _chosen(question, choose) if choose else _ask(out, question)
    return show_written(out, gjc, gjc.answer(session, question, response, timeout=timeout))


def _pending(gjc: Client, session: str, gate_id: str | None, timeout: float) -> tuple[str, Gate]:
    snap = gjc.snapshot(session, timeout=timeout)
    if (gates := snap.gates.pending.get()) is None:
        code = "gates_unreadable"
        cause = f"The session's questions could not be read ({snap.gates.pending.reason})."
    elif len(fitting := [gate for gate in gates if gate_id in (None, gate.id)]) == 1:
        return snap.session_id, fitting[0]
    elif fitting:
        listed = "; ".join(f"{excerpt(g.id)} ('{excerpt(g.prompt or '', 60)}')" for g in fitting)
        code, cause = "several_gates", f"Several questions are pending. Name one: {listed}."
    else:
        code = "gate_not_pending"
        cause = f"Gate {excerpt(gate_id)} is not pending." if gate_id else "No question is pending."
    raise GjcError(code, f"{cause} Nothing was sent.", certainty="not-applied")


def _chosen(gate: AnyQuestion, choices: tuple[str, ...]) -> Answer:
    """Take each choice as a label, or as an option's number where no label could be meant."""
    labels = [option.label or str(option.value) for option in gate.options]
    names = {*labels, *(str(option.value) for option in gate.options)}
    picked = []
    for choice in choices:
        if choice in names or not _NUMBER.fullmatch(choice):
            picked.append(choice)
            continue
        if not 1 <= (number := int(choice)) <= len(labels):
            raise UsageError("invalid_answer", f"The question has {len(labels)} options.")
        # "2" may be short for the label "2 days". "2. Later", in second place, is no rival.
        starts_so = re.compile(rf"\W*0*{number}(?![0-9])").match
        others = (label for at, label in enumerate(labels, 1) if at != number)
        if rival := next(filter(starts_so, others), None):
            raise UsageError(
                "invalid_answer",
                f"{choice} could mean option {number} or '{excerpt(rival, 80)}'. "
                "Give the whole label.",
            )
        value = gate.options[number - 1].value
        picked.append(value if isinstance(value, str) else labels[number - 1])
    return Answer.choose(*picked)


def _ask(out: Output, gate: Gate) -> Answer:
    ways = [
        ("numbers, with commas" if gate.multi else "a number") * bool(gate.options),
        "your own answer" * gate.other_allowed,
        "? and a question back" * gate.clarification_allowed,
    ]
    out.note(f"Type {', or '.join(filter(None, ways)) or 'an answer'}.\nAn empty line cancels.")
    while True:
        out.note("> ", end="")
        if not (typed := sys.stdin.readline().strip()):
            raise GjcError("not_answered", "No answer was given.", certainty="not-applied")
        try:
            response_for(gate, given := typed_answer(gate, typed))
        except UsageError as error:
            out.note(error.message)
        else:
            return given


def typed_answer(gate: AnyQuestion, typed: str) -> Answer:
    """Read what a person typed: options, a question back after `?`, or their own words."""
    if any((o.label or str(o.value)).casefold() == typed.casefold() for o in gate.options):
        return Answer.choose(typed)
    if typed.startswith("?"):
        return Answer.ask_back(typed[1:].strip())
    words = tuple(typed.replace(",", " ").split())
    if gate.options and words and all(map(_NUMBER.fullmatch, words)):
        return _chosen(gate, words)
    return Answer.text(typed)
