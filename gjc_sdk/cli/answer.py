"""The command that answers a session's question."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from gjc_sdk._base.clients import on_twin
from gjc_sdk.blocking_client import Client
from gjc_sdk.cli.options import (
    approver_given,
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
from gjc_sdk.core import Answer, Gate, need_approver, response_for
from gjc_sdk.core.driving import ANSWER, chosen, gate_meant, is_number, numbered, typed_answer
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.tasks.answering import give_answer, kept_questions


@click.command()
@session_argument()
@click.argument("gate", required=False)
@click.option(
    "--option",
    "numbers",
    type=int,
    multiple=True,
    metavar="NUMBER",
    help="Pick the option at this place, counted from 1. Repeat it to pick several.",
)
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
    numbers: tuple[int, ...],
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
    forms = bool(numbers) + bool(choose) + text + ask_back + raw
    if forms > 1 or not (forms or is_terminal(sys.stdin)):
        raise click.UsageError("Give one of --option, --choose, --text, --ask-back and --raw.")
    if file is not None and not (text or ask_back or raw):
        raise click.UsageError("--file goes with --text, --ask-back or --raw.")
    if not forms:  # Nobody should type an answer that cannot be sent.
        need_approver(approver_given(), ANSWER)
    # The library sends an answer to a whole `Gate` only while it is still that very question.
    question: Gate | str
    if gate is None or not forms or numbers or any(map(is_number, choose)):
        pending = on_twin(gjc, lambda twin: kept_questions(twin, session, timeout=timeout))
        if pending is None:
            snap = gjc.snapshot(session, timeout=timeout)
            session, pending = snap.session_id, snap.gates.pending
        question = gate_meant(pending, gate)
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
    elif numbers:
        response = numbered(question, numbers)
    else:
        response = chosen(question, choose) if choose else _ask(out, question)
    sent = on_twin(
        gjc, lambda twin: give_answer(twin, session, question, response, timeout=timeout)
    )
    return show_written(out, gjc, sent)


def _ask(out: Output, gate: Gate) -> Answer:
    out.note(f"{texts.how_to_answer(gate)}\nAn empty line cancels.")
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
