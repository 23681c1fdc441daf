"""The commands that only read."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click
from rich.console import RenderableType

from gjc_sdk._base.clients import DEFAULT_WAIT
from gjc_sdk._base.files import read_text
from gjc_sdk._base.paths import user_path
from gjc_sdk.blocking_client import Client
from gjc_sdk.cli.options import (
    connection_options,
    connector,
    open_client,
    repos_option,
    seconds,
    session_argument,
    timeout_option,
    with_client,
    with_output,
)
from gjc_sdk.cli.output import Exit, Output
from gjc_sdk.cli.views import listing, snapshot, texts
from gjc_sdk.core import Field, Scope, Snapshot, State, git_root

_MAX_SNAPSHOT_BYTES = 64 * 2**20


@click.command("list")
@click.option(
    "--scope",
    type=click.Choice(get_args(Scope), case_sensitive=False),
    default="repo",
    show_default=True,
    metavar="NAME",
    help="repo is the repository with its worktrees, worktree is this checkout, cwd is this "
    "directory, and all is the whole machine.",
)
@timeout_option
@with_client
@with_output
def list_sessions(out: Output, gjc: Client, scope: Scope, timeout: float) -> None:
    """List the ids of sessions, stopped ones too.

    No session is contacted. To see what the live ones are doing, use `ps`.
    """
    out.show(gjc.sessions(scope, timeout=timeout), listing.sessions)


@click.command("snapshot")
@session_argument(required=False)
@click.option(
    "--activity", is_flag=True, help="Also read the running tool and how the last turn ended."
)
@click.option(
    "--all", "every", is_flag=True, help="Read every live session. Each gets the whole timeout."
)
@click.option(
    "--previous",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The JSON of an earlier snapshot. Where a read fails, its value is shown as stale.",
)
@seconds("--max-age", None, "Label values as stale if they are older than this.")
@click.option("--system-prompt", is_flag=True, help="Keep the system prompt in the JSON.")
@timeout_option
@repos_option(
    "The repository. With --all it may be given more than once.  [default: the one that you are in]"
)
@connection_options
@with_output
def take_snapshot(
    out: Output, every: bool, previous: Path | None, repos: tuple[Path, ...], **options: Any
) -> Exit:
    """Show one session's state, and how well each fact is known.

    Without SESSION it reads the repository's only live session. It exits 0 if any query answered,
    and 1 if none did.
    """
    if options["system_prompt"] and not out.as_json:
        raise click.UsageError("--system-prompt goes with --json.")
    if every:
        if options.pop("session") is not None or previous:
            raise click.UsageError("--all goes with neither SESSION nor --previous.")
        return _snapshot_all(out, repos or (git_root(),), options)
    if len(set(repos)) > 1:
        raise click.UsageError("--repo may be given more than once only with --all.")
    earlier = (
        Snapshot.from_json(read_text(user_path(previous), limit=_MAX_SNAPSHOT_BYTES))
        if previous
        else None
    )
    with open_client(next(iter(repos), None), options) as gjc:
        with out.progress("Reading the session"):
            snap = gjc.snapshot(previous=earlier, **options)
        out.show(snap, snapshot.snapshot)
    return Exit.DONE if snap.ok else Exit.FAILED


def _snapshot_all(out: Output, repos: tuple[Path, ...], options: dict[str, Any]) -> Exit:
    with connector(options)(repos[0]) as gjc, out.progress("Reading the sessions"):
        snapshots = gjc.snapshots(repos=repos[1:], **options)
    out.show(snapshots, snapshot.snapshots)
    is_empty = not snapshots.snapshots and not snapshots.errors
    return Exit.DONE if is_empty or any(snap.ok for snap in snapshots) else Exit.FAILED


@click.command()
@session_argument(required=False)
@click.option("--after", metavar="ENTRY", help="Show only what came after the entry with this id.")
@click.option("--entry", metavar="ENTRY", help="Show only the text of the entry with this id.")
@click.option("--last-reply", is_flag=True, help="Show only what the agent last said.")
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
    """Show a session's messages and tool calls."""
    if (after is not None) + (entry is not None) + last_reply > 1:
        raise click.UsageError("Give only one of --after, --entry and --last-reply.")
    if last_reply:
        return show_field(out, gjc.last_reply(session, timeout=timeout))
    if entry is not None:
        return show_field(out, gjc.entry_text(session, entry, timeout=timeout))
    with out.progress("Reading the transcript"):
        result = gjc.transcript(session, after=after, timeout=timeout)
    out.show(result, texts.transcript)
    return _exit_for(result.entries)


@click.command()
@session_argument(required=False)
@click.option(
    "--path",
    metavar="PATH",
    help="Show the lines of only this file, named from the root of the checkout.",
)
@timeout_option
@with_client
@with_output
def diff(out: Output, gjc: Client, session: str | None, path: str | None, timeout: float) -> Exit:
    """Show what has changed in a session's checkout.

    It shows unstaged changes line by line. It then names the commits since the session's first
    prompt, and the staged, unstaged and new files.
    """
    result = gjc.diff(session, path=path, timeout=timeout)
    out.show(result, texts.diff)
    return _exit_for(result.files)


@click.command()
@session_argument(required=False)
@click.option(
    "--until",
    "states",
    type=click.Choice([state.value for state in State], case_sensitive=False),
    multiple=True,
    default=(State.IDLE.value, State.WAITING_FOR_ANSWER.value),
    metavar="STATE",
    help="idle, working or waiting_for_answer. It may be given more than once.  "
    "[default: idle and waiting_for_answer]",
)
@seconds("--timeout", DEFAULT_WAIT, "How long to wait.")
@with_client
@with_output
def wait(
    out: Output, gjc: Client, session: str | None, states: tuple[str, ...], timeout: float
) -> Exit:
    """Wait until a session is idle or asks a question.

    If the time runs out, it says since when nothing has changed, and exits 4. To wait for the
    outcome of one prompt, use `status --wait`.
    """
    with out.progress(f"Waiting for {' or '.join(states)}"):
        result = gjc.wait_until(session, lambda snap: snap.state.get() in states, timeout=timeout)
    out.show(result, snapshot.waited)
    return Exit.DONE if result.met else Exit.UNFINISHED


def show_field(
    out: Output, field: Field[Any], view: Callable[[Field[Any]], RenderableType] = texts.value
) -> Exit:
    out.show(field, view)
    return _exit_for(field)


def _exit_for(field: Field[Any]) -> Exit:
    return Exit.FAILED if field.label == "unavailable" else Exit.DONE
