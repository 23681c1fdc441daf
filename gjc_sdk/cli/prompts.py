"""The commands that send a prompt and follow a turn."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Generator
from contextlib import closing, nullcontext
from typing import Any

import click

from gjc_sdk._base.clients import DEFAULT_TIMEOUT, DEFAULT_WAIT
from gjc_sdk._base.time import Deadline
from gjc_sdk.blocking_client import Client
from gjc_sdk.cli.options import (
    Callback,
    seconds,
    session_argument,
    together,
    with_client,
    with_consent,
    with_output,
)
from gjc_sdk.cli.output import Exit, Output, exit_for, is_terminal, width_of
from gjc_sdk.cli.views import texts
from gjc_sdk.cli.views.updates import UpdateView
from gjc_sdk.cli.writes import arguments_for, show_written, with_parameters_of
from gjc_sdk.client import NOT_LOOKED_UP
from gjc_sdk.core import VERBS, Handle, command_line
from gjc_sdk.core.driving import Outcome
from gjc_sdk.live.updates import AnyUpdate

_wait_options: Callable[[Callback], Callback] = together(
    click.option("--wait", is_flag=True, help="Wait until the turn ends or asks a question."),
    click.option(
        "--until-rest",
        is_flag=True,
        help="Wait, and also after the turn, for as long as a goal or a queued message keeps the "
        "agent running.",
    ),
    seconds(
        "--timeout",
        None,
        "How long the whole command may take.  "
        f"[default: {DEFAULT_TIMEOUT:g}, or {DEFAULT_WAIT:g} if it waits]",
    ),
)


@click.command()
@with_parameters_of(VERBS["send"])
@click.option("--follow", is_flag=True, help="Show the reply and each tool call as they happen.")
@_wait_options
@with_consent
@with_client
@with_output
def send(
    out: Output,
    gjc: Client,
    follow: bool,
    wait: bool,
    until_rest: bool,
    timeout: float | None,
    **given: Any,
) -> Exit:
    """Send a prompt to a session, once.

    It reads the prompt from stdin or --file, and needs --allow turn.prompt. Before it sends, it
    prints the prompt's reference on stderr, by which `status` can look the prompt up.

    It exits 0 once GJC has accepted the prompt. If it waits or follows, it exits as `status` does.
    Exit 3 means that the prompt may have been sent: look it up, and do not send it again.

    With --follow, a question does not end the command, so answer it from another shell. Ctrl-C
    does not stop the turn; `abort` does.
    """
    if follow and given["retries"]:
        raise click.UsageError("--retries does not go with --follow.")
    arguments = arguments_for(VERBS["send"], out, given)
    if not (follow or wait or until_rest):
        return show_written(out, gjc, gjc.send(**arguments, timeout=timeout))
    arguments |= {"timeout": timeout or DEFAULT_WAIT, "until_rest": until_rest}
    if follow:
        del arguments["retries"]
        last = _show_updates(out, gjc, gjc.stream(**arguments))
        assert last is not None
        assert last.outcome is not None
        return exit_for(last.outcome.status)
    # A spinner would draw over the question that --ask puts.
    is_asking = click.get_current_context().params["ask"]
    with nullcontext() if is_asking else out.progress("Waiting for the turn"):
        outcome = gjc.send_and_wait(**arguments)
    if outcome.reason == NOT_LOOKED_UP:
        show_written(out, gjc, outcome.handle)
        return Exit.UNFINISHED
    return _show(out, gjc, outcome)


@click.command()
@session_argument()
@click.argument("ref")
@_wait_options
@with_client
@with_output
def status(
    out: Output,
    gjc: Client,
    session: str,
    ref: str,
    wait: bool,
    until_rest: bool,
    timeout: float | None,
) -> Exit:
    """Say what became of a prompt.

    REF is the reference that `send`, `follow-up`, `abort-and-prompt` or `invoke-skill` printed.

    It exits 0 if the turn succeeded, 75 if the quota is spent, 3 if the outcome is not known, 4 if
    the turn still runs or waits for an answer, and otherwise 1.
    """
    handle = Handle(session, ref)
    if not (wait or until_rest):
        return _show(out, gjc, gjc.status(handle, timeout=timeout))
    with out.progress("Waiting for the turn"):
        outcome = gjc.wait(handle, until_rest=until_rest, timeout=timeout or DEFAULT_WAIT)
    return _show(out, gjc, outcome)


@click.command()
@session_argument(required=False)
@click.option("--until-rest", is_flag=True, help="End as soon as the session is idle.")
@seconds("--timeout", None, "End after this long.  [default: no limit]")
@with_client
@with_output
def tail(out: Output, gjc: Client, **options: Any) -> Exit:
    """Show what happens in a session, as it happens.

    It only looks. It starts with the running turn, and goes on until the session is closed or you
    press Ctrl-C. Each message appears when it is complete, because GJC streams text only to the
    sender of the prompt. With --json it prints one document a line.

    With --until-rest it exits 4 if the time runs out first.
    """
    deadline = Deadline(options["timeout"] or math.inf)
    if is_terminal(sys.stderr) and not options["until_rest"]:
        out.note("Press Ctrl-C to stop looking. The session runs on.")
    try:
        _show_updates(out, gjc, gjc.tail(**options))
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    if options["until_rest"] and deadline.expired:
        out.note("The time ran out before the session was seen to be idle.")
        return Exit.UNFINISHED
    return Exit.DONE


def _show_updates(
    out: Output, gjc: Client, updates: Generator[AnyUpdate, None, None]
) -> AnyUpdate | None:
    """Print updates as they come, and return the last."""
    view, update = UpdateView(command_line(gjc), width_of(sys.stdout)), None
    try:
        with closing(updates):
            for update in updates:
                if out.as_json:
                    out.document(update.to_dict())
                else:
                    out.write(view(update))
    finally:
        if rest := view.end():
            out.write(rest)
    return update


def _show(out: Output, gjc: Client, outcome: Outcome) -> Exit:
    out.show(outcome, lambda _: texts.outcome(outcome, command_line(gjc)))
    return exit_for(outcome.status)
