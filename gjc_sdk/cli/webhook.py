"""The commands that relay events and look after the outbox, and what `watch` shares with them."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click
from rich.console import RenderableType

from gjc_sdk._base.paths import user_path
from gjc_sdk.cli.options import verbose_option, with_output
from gjc_sdk.cli.output import Exit, Output
from gjc_sdk.cli.views.parts import ago, plain, table
from gjc_sdk.errors import UsageError

if TYPE_CHECKING:
    from gjc_sdk.webhook import Letter, Outbox
    from gjc_sdk.webhook.outbox import Letters


def _state_dir(_context: click.Context, _option: click.Parameter, named: Path | None) -> Path:
    from gjc_sdk.watch import default_state_dir

    return user_path(named) if named else default_state_dir()


state_dir_option = click.option(
    "--state-dir",
    type=click.Path(path_type=Path, file_okay=False),
    callback=_state_dir,
    metavar="DIR",
    help="Where state is kept.  [default: GJC_SDK_STATE_DIR, else ~/.local/state/gjc-sdk]",
)
config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The delivery settings.  [default: GJC_SDK_WEBHOOK_CONFIG, else webhook.json in the "
    "state directory]",
)


def run_service(out: Output, work: Awaitable[Exit | None], *, stopped: Exit = Exit.DONE) -> Exit:
    """Run until the work ends or a signal stops it, with its warnings on stderr."""

    async def run() -> Exit:
        task = asyncio.ensure_future(work)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        await asyncio.wait([task])
        return stopped if task.cancelled() else task.result() or Exit.DONE

    with _warnings_to(out):
        return asyncio.run(run())


@contextmanager
def _warnings_to(out: Output) -> Iterator[None]:
    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            out.note(f"{record.levelname.title()}: {record.getMessage()}")

    log, handler = logging.getLogger("gjc_sdk"), Notes(logging.WARNING)
    if not log.isEnabledFor(logging.DEBUG):  # With --verbose, they are shown already.
        log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


@click.command()
@click.option(
    "--listen",
    default="127.0.0.1:8645",
    show_default=True,
    metavar="[HOST:]PORT",
    help="Where to take events. Port 0 picks a free one.",
)
@state_dir_option
@config_option
@verbose_option
@with_output
def relay(out: Output, listen: str, state_dir: Path, config: Path | None) -> Exit:
    """Pass the Minecraft Agent Toolkit's events on to Hermes.

    It takes them at POST /hooks/mc-agent, signed with the secret in GJC_SDK_RELAY_SECRET, and
    acknowledges each once it is stored. They go on to GJC_SDK_WEBHOOK_URL, signed with
    GJC_SDK_WEBHOOK_SECRET; the settings file can hold those two.

    It answers 202 for an event that it stored, 200 for a duplicate or one that is filtered out, 400
    without an event id, 401 for a wrong signature or a time that is five minutes off, 408 if the
    body takes over 10 seconds, 413 above 1 MiB, and 503 if it could not store the event. It keeps
    at most 128 connections, each for 15 seconds a request. It speaks plain HTTP, so keep it on
    loopback.
    """
    from gjc_sdk.toolkit.relay import Listening, serve

    def announce(place: Listening) -> None:
        out.show(place, lambda _: f"Listening on {place.url}")

    return run_service(out, serve(listen, config, state_dir, announce))


@click.group()
def outbox() -> None:
    """List, resend or discard events that have not arrived."""


@outbox.command("list")
@state_dir_option
@with_output
def list_letters(out: Output, state_dir: Path) -> None:
    """List the events that are pending, or were kept as refused, ignored or failed."""
    _show(out, state_dir, lambda box: box.letters(), "", "No event is pending or kept.")


_ids_argument = click.argument("ids", nargs=-1, metavar="[ID]...")
_all_option = click.option("--all", "every", is_flag=True, help="Every event that was kept.")


@outbox.command()
@_ids_argument
@_all_option
@state_dir_option
@with_output
def resend(out: Output, ids: tuple[str, ...], every: bool, state_dir: Path) -> None:
    """Make kept events pending again, with the same ids and bodies."""
    chosen = _chosen(ids, every)
    after = "The watcher or relay that stored them sends them, now or when it next runs."
    _show(out, state_dir, lambda box: box.resend(chosen), after, "No event was kept.")


@outbox.command()
@_ids_argument
@_all_option
@state_dir_option
@with_output
def discard(out: Output, ids: tuple[str, ...], every: bool, state_dir: Path) -> None:
    """Delete events for good. A pending one must be named."""
    chosen = _chosen(ids, every)
    _show(out, state_dir, lambda box: box.discard(chosen), "Discarded.", "No event was kept.")


def _chosen(ids: tuple[str, ...], every: bool) -> tuple[str, ...] | None:
    if bool(ids) == every:
        raise click.UsageError("Give the events' ids, or --all.")
    return ids or None


def _show(
    out: Output,
    state_dir: Path,
    act: Callable[[Outbox], tuple[Letter, ...]],
    after: str,
    if_none: str,
) -> None:
    from gjc_sdk.webhook.outbox import FILE_NAME, Letters, Outbox

    # A mistyped directory must not look like an outbox in which all is well.
    if not os.path.lexists(state_dir / FILE_NAME):
        raise UsageError(
            "no_outbox", f"{state_dir} has no outbox. Name the sender's with --state-dir."
        )
    with Outbox(state_dir) as box:
        letters = Letters(act(box))
    out.show(letters, _table if letters.events else lambda _: if_none)
    if letters.events and after and not out.as_json:
        out.note(after)


def _table(letters: Letters) -> RenderableType:
    drawn = table("id", "type", "state", "stored", "attempts", "queue", "detail")
    for e in letters.events:
        cells = e.id, e.type, e.state, ago(e.stored_at), e.attempts, e.queue, e.detail or ""
        drawn.add_row(*map(plain, cells))
    return drawn
