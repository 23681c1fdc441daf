"""The commands that only read."""

from __future__ import annotations

from pathlib import Path
from typing import Any, get_args

import click

from gjc_sdk._base.clients import DEFAULT_WAIT
from gjc_sdk._base.files import read_text
from gjc_sdk.blocking_client import Client
from gjc_sdk.classify.field import Field
from gjc_sdk.classify.rules import State
from gjc_sdk.cli.options import (
    parse_json,
    seconds,
    session_argument,
    timeout_option,
    with_client,
    with_output,
)
from gjc_sdk.cli.output import Exit, Output
from gjc_sdk.cli.views import listing, snapshot, texts
from gjc_sdk.discover.rows import Scope
from gjc_sdk.errors import UsageError
from gjc_sdk.inspect.snapshot import Snapshot

_MAX_SNAPSHOT_BYTES = 64 * 2**20


@click.command("list")
@click.option(
    "--scope",
    type=click.Choice(get_args(Scope), case_sensitive=False),
    default="repo",
    show_default=True,
    help="The repository with its worktrees, this checkout, this directory, or everything.",
)
@timeout_option
@with_client
@with_output
def list_sessions(out: Output, gjc: Client, scope: Scope, timeout: float) -> None:
    """List sessions, without contacting any."""
    out.show(gjc.sessions(scope, timeout=timeout), listing.sessions)


@click.command("snapshot")
@session_argument(required=False)
@click.option("--all", "every", is_flag=True, help="Every live session, each with its own timeout.")
@click.option(
    "--previous",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="An earlier snapshot's JSON. Where a read fails, its value stays as stale.",
)
@seconds("--max-age", None, "Label older values stale.")
@click.option("--system-prompt", is_flag=True, help="Keep the system prompt in the JSON.")
@timeout_option
@with_client
@with_output
def take_snapshot(
    out: Output,
    gjc: Client,
    session: str | None,
    every: bool,
    previous: Path | None,
    **options: Any,
) -> Exit:
    """Show what a session is doing, and how well each fact is known.

    SESSION is an exact id; without it, the repository's only live session is meant. A partial
    snapshot exits 0. One in which no query answered exits 1.
    """
    if every and (session is not None or previous):
        raise click.UsageError("--all goes with neither SESSION nor --previous.")
    if every:
        with out.progress("Reading the sessions"):
            snapshots = gjc.snapshots(**options)
        out.show(snapshots, snapshot.snapshots)
        is_empty = not snapshots.snapshots and not snapshots.errors
        return Exit.DONE if is_empty or any(snap.answered for snap in snapshots) else Exit.FAILED
    earlier = (
        Snapshot.from_json(read_text(previous, limit=_MAX_SNAPSHOT_BYTES)) if previous else None
    )
    with out.progress("Reading the session"):
        snap = gjc.snapshot(session, previous=earlier, **options)
    out.show(snap, snapshot.snapshot)
    return Exit.DONE if snap.answered else Exit.FAILED


@click.command()
@session_argument(required=False)
@click.option("--after", metavar="ENTRY", help="Only what came after this entry.")
@click.option("--entry", metavar="ENTRY", help="Only this entry's text.")
@click.option("--last-reply", is_flag=True, help="Only what the agent last said.")
@timeout_option
@with_client
@with_output
def transcript(
    out: Output,
    gjc: Client,
    session: str | None,
    after: str | None,
    entry: str | None,
    last_reply: bool,
    timeout: float,
) -> Exit:
    """Show what was said in a session."""
    if (after is not None) + (entry is not None) + last_reply > 1:
        raise click.UsageError("Give only one of --after, --entry and --last-reply.")
    if last_reply:
        return _show_field(out, gjc.last_reply(session, timeout=timeout))
    if entry is not None:
        return _show_field(out, gjc.entry_text(session, entry, timeout=timeout))
    with out.progress("Reading the transcript"):
        result = gjc.transcript(session, after=after, timeout=timeout)
    out.show(result, texts.transcript)
    return _exit_for(result.entries)


@click.command()
@session_argument(required=False)
@click.option("--path", help="Only this file, named from the root of the checkout.")
@timeout_option
@with_client
@with_output
def diff(out: Output, gjc: Client, session: str | None, path: str | None, timeout: float) -> Exit:
    """Show a session's unstaged changes to tracked files.

    Staged and untracked changes are not in it.
    """
    result = gjc.diff(session, path=path, timeout=timeout)
    out.show(result, texts.diff)
    return _exit_for(result.files)


@click.command()
@session_argument()
@click.argument("name")
@click.option("--input", metavar="JSON", help="The query's input, an object.")
@timeout_option
@with_client
@with_output
def query(
    out: Output, gjc: Client, session: str, name: str, input: str | None, timeout: float
) -> Exit:
    """Run any of GJC's read queries by NAME, such as runtime.jobs.list."""
    parsed = {} if input is None else parse_json(input, "--input")
    if not isinstance(parsed, dict):
        raise UsageError("invalid_json", "--input must be a JSON object.")
    return _show_field(out, gjc.query(session, name, parsed, timeout=timeout))


@click.command()
@session_argument(required=False)
@click.option(
    "--until",
    "states",
    type=click.Choice([state.value for state in State], case_sensitive=False),
    multiple=True,
    default=(State.IDLE.value, State.WAITING_FOR_ANSWER.value),
    show_default=True,
    help="A state to wait for. It may be given more than once.",
)
@seconds("--timeout", DEFAULT_WAIT, "The time for the whole command.")
@with_client
@with_output
def wait(
    out: Output, gjc: Client, session: str | None, states: tuple[str, ...], timeout: float
) -> Exit:
    """Wait until a session is in a state.

    If the time runs out, it says since when nothing has changed, and exits 4.
    """
    with out.progress(f"Waiting for {' or '.join(states)}"):
        result = gjc.wait_until(session, lambda snap: snap.state.get() in states, timeout=timeout)
    out.show(result, snapshot.waited)
    return Exit.DONE if result.met else Exit.UNFINISHED


def _show_field(out: Output, field: Field[Any]) -> Exit:
    if out.as_json:
        out.document(field.to_dict())
    else:
        out.print(texts.value(field))
    return _exit_for(field)


def _exit_for(field: Field[Any]) -> Exit:
    return Exit.FAILED if field.label == "unavailable" else Exit.DONE
