"""The command that reports changes, and can forward them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gjc_sdk._base.text import printable
from gjc_sdk.cli import options
from gjc_sdk.cli.output import Exit, Output
from gjc_sdk.cli.webhook import config_option, run_service, state_dir_option
from gjc_sdk.client import AsyncClient
from gjc_sdk.core import git_root, repositories

if TYPE_CHECKING:
    from gjc_sdk.watch import WatchEvent
    from gjc_sdk.webhook import Settings

_DEFAULTS = inspect.unwrap(AsyncClient.watch).__kwdefaults__ or {}


def _seconds(name: str, help: str) -> Callable[[options.F], options.F]:
    return options.seconds(f"--{name.replace('_', '-')}", _DEFAULTS[name], help)


@click.command()
@click.option("--forward", is_flag=True, help="Also deliver each event, through the outbox.")
@click.option("--once", is_flag=True, help="Look once, deliver what is pending, and exit.")
@_seconds("interval", "The pause between looks.")
@_seconds("idle_interval", "How often to read an idle session that shows no new turn.")
@_seconds("settle", "How long idleness, or a loss or return of sight, must last to count.")
@_seconds("no_progress_after", "How long work may show no change, or a question wait unrepeated.")
@click.option(
    "--context-percent",
    type=click.FloatRange(0, 100, min_open=True),
    default=_DEFAULTS["context_percent"],
    show_default=True,
    metavar="N",
    help="From how full the context window counts as nearly full.",
)
@state_dir_option
@config_option
@options.call_timeout_option("The time for each read, and for --once to deliver.")
@options.repos_option(
    "A repository to watch. It may be given more than once.  "
    "[default: the Git root of the working directory]"
)
@click.option("--all", "every", is_flag=True, help="Watch every session of this machine.")
@options.connection_options
@options.with_output
def watch(
    out: Output,
    forward: bool,
    config: Path | None,
    timeout: float,
    repos: tuple[Path, ...],
    every: bool,
    **chosen: Any,
) -> Exit:
    """Report each turn, question and ending of your sessions, one event a line.

    A restarted watcher goes on where it stopped. With --forward, events also go as signed
    webhooks to GJC_SDK_WEBHOOK_URL, signed with GJC_SDK_WEBHOOK_SECRET; the settings file can hold
    those two. A signal ends it with 0. With --once it exits 1 while an event is kept that the
    receiver did not take, and 4 if events are still pending.

    A session that has been idle for --settle is read only when GJC's list shows a turn, and
    otherwise after --idle-interval, so that GJC can stop it. A turn can then be reported late.
    Before GJC 0.17.3 every session is read at every look. Up to four working sessions are also
    listened to, each by a GJC process of about 128 MB. While a tool's output cannot be seen,
    no_progress waits at least an hour.

    --forward repeats an open question as question_still_open. If you change the repositories, the
    watcher takes over the events that an earlier one left for them, and warns of any that nobody
    sends.
    """
    from gjc_sdk.webhook.settings import find_settings

    if config and not forward:
        raise click.UsageError("--config goes with --forward.")
    if every and repos:
        raise click.UsageError("Give --all or --repo, not both.")
    if chosen["once"] and options.is_given("interval"):
        raise click.UsageError("--once looks only once, so it takes no --interval.")
    settings = find_settings(config, chosen["state_dir"]) if forward else None
    connection = options.connection(chosen)

    def connect(repo: Path | str) -> AsyncClient:
        return AsyncClient(repo, timeout=timeout, **connection)

    gjc = connect(repos[0] if repos else options.here() if every else git_root())
    chosen |= {"scope": "all" if every else "repo", "repos": repos[1:]}
    stopped = Exit.INTERRUPTED if chosen["once"] else Exit.DONE
    return run_service(out, _run(out, gjc, connect, settings, timeout, chosen), stopped=stopped)


async def _run(
    out: Output,
    gjc: AsyncClient,
    connect: Callable[[str], AsyncClient],
    settings: Settings | None,
    timeout: float,
    chosen: dict[str, Any],
) -> Exit:
    from gjc_sdk.notices.reminders import Reminders
    from gjc_sdk.watch.events import check_filter
    from gjc_sdk.watch.memory import areas_of, left_behind
    from gjc_sdk.watch.queues import WatchQueues
    from gjc_sdk.webhook.forwarder import deliver

    repos, is_all = [gjc.repo, *chosen["repos"]], chosen["scope"] == "all"

    def show(event: WatchEvent) -> None:
        out.show(event, lambda _: _line(event, with_repo=is_all or len(repos) > 1))

    if not chosen["once"]:
        what = "every session" if is_all else ", ".join(map(str, repos))
        out.note(f"Watching {what}{' and forwarding' * bool(settings)}. Ctrl-C stops.")
    # Two names, so that a person who takes a look uses up none of the service's events.
    name = "forward" if settings else "show"
    state_dir, areas = chosen["state_dir"], areas_of(repositories(repos), chosen["scope"])
    waiting = left_behind(state_dir, areas, name)
    for path, what in waiting.items():
        out.note(
            printable(
                f"Warning: An earlier watcher of {what} stopped with events that it had not yet "
                f"reported. Run it again, or delete {path} to give them up."
            )
        )
    async with gjc, aclosing(gjc.watch(name=name, **chosen)) as events:
        if settings is None:
            async for event in events:
                show(event)
            return Exit.UNFINISHED if waiting else Exit.DONE
        check_filter(settings.events)
        queues = WatchQueues(areas)
        first = queues.names[0]
        reminders = Reminders(connect, areas, state_dir, chosen["no_progress_after"])
        async with aclosing(reminders.among(events)) as both:
            delivery = await deliver(both, settings, state_dir, first, timeout, show, queues)
        delivery.raise_if_kept()
        return Exit.UNFINISHED if delivery.pending or delivery.stranded or waiting else Exit.DONE


def _line(event: WatchEvent, *, with_repo: bool) -> str:
    subject = event.session_id or ("tasks" if event.task or event.statuses else None)
    where = f"{Path(event.repo).name}  " * (with_repo and subject is not None)
    facts = [
        event.task and f"task {event.task}",
        event.status if event.type == "task_ended" else None,
        *(f"{count} {status}" for status, count in (event.statuses or {}).items()),
        event.reason,
        event.tool,
        event.resets_at and f"until {event.resets_at.astimezone():%a %H:%M}",
        event.missed_turns and "its last turns may be unreported",
        event.goal_status,
        event.todos and f"{event.todos.completed} of {event.todos.total} done",
        event.context_percent and f"{event.context_percent:.0f}%",
        event.since and f"since {event.since.astimezone():%H:%M:%S}",
        event.state if event.type == "session_appeared" else None,
    ]
    known = ", ".join(str(fact) for fact in facts if fact)
    line = printable(
        f"{event.observed_at.astimezone():%H:%M:%S}  {where}{subject or 'all sessions'}  "
        f"{event.type}  {event.summary}{f' ({known})' * bool(known)}"
    )
    return f"{line}\n  {printable(event.answer_command)}" if event.answer_command else line
