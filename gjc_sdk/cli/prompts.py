"""The commands that send a prompt and follow it."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import click

from gjc_sdk._base.clients import DEFAULT_TIMEOUT, DEFAULT_WAIT
from gjc_sdk.blocking_client import Client
from gjc_sdk.cli.options import (
    seconds,
    session_argument,
    with_client,
    with_consent,
    with_output,
)
from gjc_sdk.cli.output import Exit, Output
from gjc_sdk.cli.views import texts
from gjc_sdk.cli.writes import arguments_for, show_written, with_parameters_of
from gjc_sdk.client import NOT_LOOKED_UP
from gjc_sdk.operate.outcome import Handle, Outcome, Status
from gjc_sdk.operate.verbs import VERBS
from gjc_sdk.transport.program import command_line

_EXITS: dict[str, Exit] = {
    Status.SUCCEEDED: Exit.DONE,
    Status.RUNNING: Exit.UNFINISHED,
    Status.WAITING_FOR_ANSWER: Exit.UNFINISHED,
    Status.UNKNOWN: Exit.UNCERTAIN,
}

_wait_option = click.option("--wait", is_flag=True, help="Wait until the turn ends or asks.")
_timeout_option = seconds(
    "--timeout",
    None,
    "The time for the whole command.  "
    f"[default: {DEFAULT_TIMEOUT:g}; {DEFAULT_WAIT:g} with --wait]",
)


@click.command()
@with_parameters_of(VERBS["send"])
@_wait_option
@_timeout_option
@with_consent
@with_client
@with_output
def send(out: Output, gjc: Client, wait: bool, timeout: float | None, **given: Any) -> Exit:
    """Send the prompt on stdin to a session, once. Needs --allow turn.prompt.

    The reference goes to stderr before the prompt is sent. Without --wait it exits 0 once the
    prompt is accepted; with --wait it exits as `status` does. If the prompt's fate is uncertain it
    exits 3: look it up with `status`, and do not send it again.
    """
    arguments = arguments_for(VERBS["send"], out, given)
    if not wait:
        return show_written(out, gjc, gjc.send(**arguments, timeout=timeout))
    # A spinner would draw over the question that --ask puts.
    is_asking = click.get_current_context().params["ask"]
    with nullcontext() if is_asking else out.progress("Waiting for the turn"):
        outcome = gjc.send_and_wait(**arguments, timeout=timeout or DEFAULT_WAIT)
    if outcome.reason == NOT_LOOKED_UP:
        show_written(out, gjc, outcome.handle)
        return Exit.UNFINISHED
    return _show(out, gjc, outcome)


@click.command()
@session_argument()
@click.argument("ref")
@_wait_option
@_timeout_option
@with_client
@with_output
def status(
    out: Output, gjc: Client, session: str, ref: str, wait: bool, timeout: float | None
) -> Exit:
    """Say what became of the prompt with the reference REF.

    Exits 0 if it succeeded, 1 if it ended in any other way, 3 if that is unknown, and 4 if it
    still runs or waits for an answer.
    """
    handle = Handle(session, ref)
    if not wait:
        return _show(out, gjc, gjc.status(handle, timeout=timeout))
    with out.progress("Waiting for the turn"):
        outcome = gjc.wait(handle, timeout=timeout or DEFAULT_WAIT)
    return _show(out, gjc, outcome)


def _show(out: Output, gjc: Client, outcome: Outcome) -> Exit:
    out.show(outcome, lambda _: texts.outcome(outcome, command_line(gjc)))
    return _EXITS.get(outcome.status, Exit.FAILED)
