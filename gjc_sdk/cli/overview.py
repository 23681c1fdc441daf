"""The commands that show every session at once."""

from __future__ import annotations

import os
import select
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import attrs
import click

from gjc_sdk._base.time import now
from gjc_sdk.cli.options import (
    Callback,
    connection_options,
    connector,
    here,
    repos_option,
    seconds,
    shell_defaults,
    with_output,
)
from gjc_sdk.cli.output import Exit, Output, is_terminal
from gjc_sdk.cli.views.overview import OverviewView
from gjc_sdk.core import CommandLine, Scope, command_line
from gjc_sdk.errors import GjcError
from gjc_sdk.overview import Overview

Look = Callable[[Overview | None], Overview]

_REDRAW_SECONDS = 0.25


def _overview_options(command: Callback) -> Callback:
    repos = repos_option("Show only this repository. It may be given more than once.")
    timeout = seconds("--timeout", None, "How long to wait for each session.")
    return repos(timeout(connection_options(with_output(command))))


@contextmanager
def _looking(
    repos: tuple[Path, ...], timeout: float | None, **options: Any
) -> Iterator[tuple[Look, CommandLine]]:
    with connector(options)(repos[0] if repos else here()) as gjc:
        command = command_line(gjc)
        if len(repos) != 1:  # The commands that we print then find an @name anywhere.
            command = attrs.evolve(command, defaults=shell_defaults(gjc.repo))

        def look(previous: Overview | None) -> Overview:
            scope: Scope = "repo" if repos else "all"
            return gjc.overview(scope, repos=repos[1:], previous=previous, timeout=timeout)

        yield look, command


@click.command()
@_overview_options
def ps(out: Output, **options: Any) -> None:
    """Show every live session, first those that need you.

    It covers the whole machine, and runs in any directory. A session that cannot be read gets a
    row that says so. QUIET is the time since its last message, and CTX is how full its context
    window is. The last line explains the marks before the values.
    """
    with _looking(**options) as (look, command):
        with out.progress("Reading the sessions"):
            overview = look(None)
        out.show(overview, lambda _: OverviewView(overview, command))


@click.command()
@seconds("--interval", 3.0, "The pause between two looks.")
@click.option("--count", type=click.IntRange(min=1), metavar="N", help="End after N looks.")
@_overview_options
def top(out: Output, interval: float, count: int | None, **options: Any) -> Exit:
    """Show what `ps` shows, and keep it up to date.

    Press q to leave. Into a pipe or a file it prints one table after another, or with --json one
    document a line.

    A session that stays idle is not queried again, so that GJC can stop it to save memory. Its
    values are then marked as stale.
    """
    with _looking(**options) as (look, command), suppress(KeyboardInterrupt):
        with out.progress("Reading the sessions"):
            first = look(None)
        if is_terminal(sys.stdout) and not out.as_json:
            _on_a_screen(out, look, OverviewView(first, command), interval, count)
        else:
            _one_after_another(out, look, OverviewView(first, command), interval, count)
    return Exit.DONE


def _next_view(look: Look, view: OverviewView) -> tuple[OverviewView, GjcError | None]:
    try:
        return attrs.evolve(view, overview=look(view.overview), failure=None), None
    except GjcError as error:
        return attrs.evolve(view, failure=error.message), error


def _one_after_another(
    out: Output, look: Look, view: OverviewView, interval: float, count: int | None
) -> None:
    error, looks = None, 1
    while True:
        if out.as_json:
            out.document((view.overview if error is None else error).to_dict())
        else:
            out.write("\n" * (looks > 1))
            out.print(view)
        if looks == count:
            return
        time.sleep(interval)
        (view, error), looks = _next_view(look, view), looks + 1


def _on_a_screen(
    out: Output, look: Look, view: OverviewView, interval: float, count: int | None
) -> None:
    """Look in a thread, so that keys and a new size are heeded while a slow session is read."""
    from rich.live import Live  # Slow to load, and only needed here.

    looks, due = 1, time.monotonic() + interval
    pending: Future[tuple[OverviewView, GjcError | None]] | None = None
    thread = ThreadPoolExecutor(1)
    try:
        with (
            _keys() as next_key,
            Live(console=out.console, screen=True, auto_refresh=False) as live,
        ):
            while True:
                age = max(0.0, (now() - view.overview.observed_at).total_seconds())
                heading = f"gjc-sdk top, as of {age:.0f} s ago. Press q to leave."
                live.update(attrs.evolve(view, heading=heading), refresh=True)
                if next_key(_REDRAW_SECONDS) in (b"q", b"Q"):
                    return
                if pending is None and time.monotonic() >= due:
                    if looks == count:
                        return
                    pending = thread.submit(_next_view, look, view)
                elif pending is not None and pending.done():
                    view, pending = pending.result()[0], None
                    looks, due = looks + 1, time.monotonic() + interval
    finally:
        thread.shutdown(wait=False)  # Closing the client ends a look that is under way.


@contextmanager
def _keys() -> Iterator[Callable[[float], bytes | None]]:
    """Give a function that waits some seconds for a key. Keys are not echoed meanwhile."""
    if not is_terminal(sys.stdin):
        yield time.sleep
        return
    keyboard = sys.stdin.fileno()

    def next_key(seconds: float) -> bytes | None:
        if not select.select([keyboard], [], [], seconds)[0]:
            return None
        return os.read(keyboard, 1) or b"q"  # Nothing is read once the terminal is gone.

    before = termios.tcgetattr(keyboard)
    tty.setcbreak(keyboard)
    try:
        yield next_key
    finally:
        with suppress(termios.error):
            termios.tcsetattr(keyboard, termios.TCSAFLUSH, before)
