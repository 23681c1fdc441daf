"""The commands that change a running session."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from gjc_sdk.blocking_client import Client
from gjc_sdk.cli.options import file_option, free_text, parse_json
from gjc_sdk.cli.receipts import write_command
from gjc_sdk.operate.answers import Answer
from gjc_sdk.operate.writer import Receipt


@click.command()
@click.argument("session")
@click.argument("gate")
@click.option("--choose", multiple=True, metavar="OPTION", help="Pick this option, by its label.")
@click.option("--text", is_flag=True, help="Answer with the free text on stdin.")
@click.option("--ask-back", is_flag=True, help="Ask the question on stdin, instead of answering.")
@click.option("--raw", is_flag=True, help="Send the JSON on stdin, as the gate's schema has it.")
@file_option
@write_command
def answer(
    gjc: Client,
    session: str,
    gate: str,
    choose: tuple[str, ...],
    text: bool,
    ask_back: bool,
    raw: bool,
    file: Path | None,
    timeout: float,
) -> Receipt:
    """Answer a pending question. Needs --allow workflow.gate_answer.

    GATE is the question's id, as `snapshot` shows it.
    """
    if bool(choose) + text + ask_back + raw != 1:
        raise click.UsageError("Give one of --choose, --text, --ask-back and --raw.")
    response: Any
    if choose:
        response = Answer.choose(*choose)
    elif raw:
        response = parse_json(free_text(file, "answer"), "The answer")
    else:
        response = (Answer.text if text else Answer.ask_back)(free_text(file, "answer").strip())
    return gjc.answer(session, gate, response, timeout=timeout)


@click.command("answer-ask")
@click.argument("session")
@click.argument("ask_id", metavar="ID")
@file_option
@write_command
def answer_ask(
    gjc: Client, session: str, ask_id: str, file: Path | None, timeout: float
) -> Receipt:
    """Answer an ask request with the JSON on stdin. Needs --allow ask.answer.

    The questions in a snapshot are gates: use `answer` for those.
    """
    response = parse_json(free_text(file, "answer"), "The answer")
    return gjc.answer_ask(session, ask_id, response, timeout=timeout)


@click.command()
@click.argument("session")
@file_option
@write_command
def steer(gjc: Client, session: str, file: Path | None, timeout: float) -> Receipt:
    """Add the message on stdin to the running turn. Needs --allow turn.steer."""
    return gjc.steer(session, free_text(file, "message"), timeout=timeout)


@click.command("follow-up")
@click.argument("session")
@file_option
@write_command
def follow_up(gjc: Client, session: str, file: Path | None, timeout: float) -> Receipt:
    """Queue the message on stdin for after the turn. Needs --allow turn.follow_up."""
    return gjc.follow_up(session, free_text(file, "message"), timeout=timeout)


@click.command()
@click.argument("session")
@write_command
def abort(gjc: Client, session: str, timeout: float) -> Receipt:
    """Ask the running turn to stop. Needs --allow turn.abort.

    Exits 0 only once the session is seen stopped, and 4 if it runs on.
    """
    return gjc.abort(session, timeout=timeout)


@click.command()
@click.argument("session")
@file_option
@write_command
def todos(gjc: Client, session: str, file: Path | None, timeout: float) -> Receipt:
    """Replace a session's todos by the JSON on stdin. Needs --allow todo.replace.

    \b
    The JSON is a list of phases:
    [{"name": "Fix", "tasks": [{"content": "Round totals", "status": "pending"}]}]
    """
    phases = parse_json(free_text(file, "todo list"), "The todo list")
    return gjc.replace_todos(session, phases, timeout=timeout)


@click.command()
@click.argument("session")
@click.argument("name")
@write_command
def rename(gjc: Client, session: str, name: str, timeout: float) -> Receipt:
    """Give a session a title. Needs --allow session.rename."""
    return gjc.rename(session, name, timeout=timeout)
