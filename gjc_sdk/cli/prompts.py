"""The commands that send a prompt and follow it."""

from __future__ import annotations

from pathlib import Path

import click

from gjc_sdk._base.clients import DEFAULT_TIMEOUT, DEFAULT_WAIT
from gjc_sdk._base.time import Deadline
from gjc_sdk.blocking_client import Client
from gjc_sdk.cli.options import (
    file_option,
    free_text,
    seconds,
    with_client,
    with_consent,
    with_output,
    writing,
)
from gjc_sdk.cli.output import Exit, Output
from gjc_sdk.cli.views import texts
from gjc_sdk.operate.inputs import checked_text, reference
from gjc_sdk.operate.outcome import Handle, Outcome, Status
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
@click.argument("session")
@file_option
@_wait_option
@click.option("--op-ref", metavar="REF", help="The prompt's reference.  [default: a new one]")
@click.option(
    "--retries",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Try again up to N times if GJC refuses as retryable and not applied.",
)
@_timeout_option
@with_consent
@with_client
@with_output
def send(
    out: Output,
    gjc: Client,
    session: str,
    file: Path | None,
    wait: bool,
    op_ref: str | None,
    retries: int,
    timeout: float | None,
) -> Exit:
    """Send the prompt on stdin to a session, once. Needs --allow turn.prompt.

    The reference goes to stderr before the prompt is sent. Without --wait it exits 0 once the
    prompt is accepted; with --wait it exits as `status` does. If the prompt's fate is uncertain it
    exits 3: look it up with `status`, and do not send it again.
    """
    prompt = checked_text(free_text(file, "prompt"), "prompt")
    deadline = Deadline(timeout or (DEFAULT_WAIT if wait else DEFAULT_TIMEOUT))
    ref = reference(op_ref)
    out.note(f"Reference: {ref}")
    with writing(session, ref, command_line(gjc)("status", session, ref)):
        handle = gjc.send(session, prompt, op_ref=ref, retries=retries, timeout=deadline.remaining)
    outcome = None
    if wait and not deadline.expired:
        with out.progress("Waiting for the turn"):
            outcome = gjc.wait(handle, timeout=deadline.remaining)
    if outcome is None or (outcome.status is Status.UNKNOWN and outcome.reason == "timeout"):
        # However little is known of the turn, that GJC accepted the prompt is certain.
        command = command_line(gjc)("status", handle.session_id, ref, flags=["--wait"])
        out.show(handle, lambda _: f"Accepted. Follow it with: {command}")
        return Exit.UNFINISHED if wait else Exit.DONE
    return _show(out, gjc, outcome)


@click.command()
@click.argument("session")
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
