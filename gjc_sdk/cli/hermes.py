"""The commands that set Hermes up."""

from __future__ import annotations

import math
import shlex
from typing import TYPE_CHECKING, Any

import click

from gjc_sdk._base.spans import seconds_in
from gjc_sdk._base.text import printable
from gjc_sdk.cli.options import (
    agent_dir_option,
    gjc_option,
    setting_option,
    task_limit_options,
    task_limits,
    timeout_option,
    with_output,
)
from gjc_sdk.cli.output import Exit, Output

if TYPE_CHECKING:
    from gjc_sdk.hermes import InstallChanges, NoticeOptions, Report, RouteOptions

_COORDINATOR_OPTIONS = ("mutations", "session_command", "timeout", "connect_timeout", "server_key")
_ROUTE_OPTIONS = ("deliver", "wake", "port", "state_dir", "toolkit", "toolkit_command")

force_option = click.option(
    "--force", is_flag=True, help="Go ahead over edited or foreign content, and keep copies of it."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the diff, and change nothing.")
_home_option = click.option(
    "--home", metavar="DIR", help="Hermes's home.  [default: HERMES_HOME, else ~/.hermes]"
)
_profile_option = click.option(
    "--profile", metavar="NAME", help="One of its profiles.  [default: the active one]"
)


def _whole_seconds(_context: object, option: click.Parameter, text: str | None) -> int | None:
    return None if text is None else math.ceil(seconds_in(option.opts[0], text))


@click.group()
def hermes() -> None:
    """Install the skills and tools into Hermes, check them, or remove them."""


@hermes.command()
@_home_option
@_profile_option
@click.option(
    "--repo",
    "repos",
    multiple=True,
    metavar="DIR",
    help="A repository that Hermes may read. It may be given more than once.  "
    "[default: the Git root of the working directory]",
)
@click.option(
    "--all",
    "everywhere",
    is_flag=True,
    default=None,
    help="Let it read every session of this machine.",
)
@setting_option(
    "transport",
    default=None,
    help="How GJC is reached. auto picks a way that works with your GJC.  [default: auto]",
)
@gjc_option
@agent_dir_option
@click.option(
    "--allow",
    "operations",
    multiple=True,
    metavar="OPERATIONS",
    help="Add write tools for these, comma-separated, such as workflow.gate_answer,turn.prompt.",
)
@task_limit_options
@click.option(
    "--ask/--no-ask", "asks", default=None, help="Have Hermes put each of those writes to you."
)
@click.option("--read-only", is_flag=True, help="Take every way to write away.")
@click.option(
    "--grant",
    "granted",
    multiple=True,
    metavar="ORIGIN[=LEVEL]",
    help="Give cron, webhook:ROUTE or a platform read (the default), write or none.",
)
@click.option("--coordinator", is_flag=True, help="Also register GJC's Coordinator, read-only.")
@click.option(
    "--mutation",
    "mutations",
    multiple=True,
    metavar="CLASSES",
    help="Let it change sessions, questions, reports or all.",
)
@click.option(
    "--session-command",
    metavar="TEXT",
    help="How it starts sessions: gjc, or gjc --worktree [NAME].  [default: gjc --worktree]",
)
@click.option(
    "--timeout",
    callback=_whole_seconds,
    metavar="SPAN",
    help="The time for one of its calls.  [default: 180]",
)
@click.option(
    "--connect-timeout",
    callback=_whole_seconds,
    metavar="SPAN",
    help="Its time to connect.  [default: 60]",
)
@click.option("--server-key", metavar="KEY", help="Its name.  [default: gjc_coordinator]")
@click.option(
    "--unattended", is_flag=True, help="Tell a chat of questions and endings. Needs --deliver."
)
@click.option(
    "--deliver",
    metavar="TARGET",
    help="PLATFORM for its home channel, or PLATFORM:CHAT_ID[:THREAD_ID]. A route can also use "
    "github_comment:OWNER/REPO#NUMBER or log.",
)
@click.option(
    "--wake",
    is_flag=True,
    help="Have Hermes's model write each message, through a webhook route. --port, --toolkit and "
    "a target that is no chat imply it.",
)
@click.option(
    "--port", type=int, metavar="N", help="The route's port on loopback.  [default: 8644]"
)
@click.option(
    "--state-dir", metavar="DIR", help="The watcher's state.  [default: gjc-sdk/state in the home]"
)
@click.option("--toolkit", is_flag=True, help="Make it for the Minecraft Agent Toolkit's events.")
@click.option(
    "--toolkit-command",
    metavar="TEXT",
    help="The toolkit's command.  [default: mc-agent if it is on PATH, else mc-bridge mcp]",
)
@force_option
@dry_run_option
@with_output
def install(
    out: Output,
    program: str | None,
    operations: tuple[str, ...],
    asks: bool | None,
    read_only: bool,
    granted: tuple[str, ...],
    coordinator: bool,
    unattended: bool,
    **options: Any,
) -> None:
    """Give Hermes the skills and the tools.

    The tools only read, unless you pass --allow or --max-task-cost. Only a terminal or a chat gets
    them, unless you pass --grant.

    Run it again after an upgrade. Whatever is not passed stays as it was installed, except that
    --coordinator without --mutation is always read-only.

    If you have edited a skill or an entry of ours, it stops and changes nothing. An install that
    was killed halfway is finished by the next, or undone by `uninstall`. A task's check runs with
    the `PATH` that you have now. On some platforms, such as IRC and Mattermost, --deliver can name
    only the home channel.

    With --toolkit, the variables MC_AGENT_HOME, MC_AGENT_TARGET, MC_AGENT_API_HOST and
    MC_AGENT_API_PORT are copied into the server `mc-agent-read`, and no token is.
    """
    from gjc_sdk import hermes as library
    from gjc_sdk.toolkit.setup import default_command

    tasks = task_limits(options)
    if read_only and (operations or tasks or options["mutations"]):
        raise click.UsageError(
            "--read-only goes with none of --allow, --max-task-cost and --mutation."
        )
    pairs = [word.strip().partition("=") for words in granted for word in words.split(",")]
    tuning = _belonging(options, _COORDINATOR_OPTIONS, "--coordinator", coordinator)
    route = _belonging(options, _ROUTE_OPTIONS, "--unattended", unattended)
    if unattended and route["deliver"] is None:
        raise click.UsageError("--unattended needs --deliver, to say where the messages go.")
    if (command := route.pop("toolkit_command")) or route["toolkit"]:
        route["toolkit"] = _words(command) if command else default_command()
    else:
        route["toolkit"] = None
    changes = library.install(
        gjc=program,
        allow=() if read_only else operations or None,
        tasks=tasks,
        ask=asks,
        grants={origin: level if sign else "read" for origin, sign, level in pairs},
        coordinator=library.CoordinatorOptions(**tuning) if coordinator else None,
        unattended=_night(**route) if unattended else None,
        **options,
    )
    out.show(changes, changes_view)


def _night(
    deliver: str, wake: bool, state_dir: str | None, **route: Any
) -> NoticeOptions | RouteOptions:
    from gjc_sdk.hermes import NoticeOptions, RouteOptions

    is_chat = deliver.partition(":")[0].strip().lower() not in ("log", "github_comment")
    if wake or not is_chat or any(value is not None for value in route.values()):
        return RouteOptions(deliver=deliver, state_dir=state_dir, **route)
    return NoticeOptions(deliver=deliver, state_dir=state_dir)


def _belonging(
    options: dict[str, Any], names: tuple[str, ...], flag: str, given: bool
) -> dict[str, Any]:
    """Take out the options that go with a flag, and refuse them without it."""
    taken = {name: options.pop(name) for name in names}
    for parameter in click.get_current_context().command.params:
        value = taken.get(parameter.name or "")
        if not given and value is not False and value not in (None, ()):
            raise click.UsageError(f"{parameter.opts[0]} goes with {flag}.")
    return taken


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError as error:
        raise click.UsageError(f"--toolkit-command cannot be split: {error}.") from None


@hermes.command()
@_home_option
@_profile_option
@timeout_option
@with_output
def check(out: Output, **options: Any) -> Exit:
    """Check the installation, and exit 1 if it is unsafe or does not work."""
    from gjc_sdk import hermes as library

    with out.progress("Checking"):
        report = library.check(**options)
    out.show(report, _report_view)
    return Exit.DONE if report.ok else Exit.FAILED


@hermes.command()
@_home_option
@_profile_option
@force_option
@dry_run_option
@with_output
def uninstall(out: Output, **options: Any) -> None:
    """Remove what install wrote, and nothing else."""
    from gjc_sdk import hermes as library

    out.show(library.uninstall(**options), changes_view)


def changes_view(changes: InstallChanges) -> str:
    verb = "Would change" if changes.dry_run else "Changed"
    lines = [f"{verb if changes.files else 'Nothing to change in'} {changes.directory}"]
    for file in changes.files:
        lines.append(f"  {file.action}  {file.path.removeprefix(f'{changes.directory}/')}")
    diffs = [file.diff for file in changes.files if file.diff and changes.dry_run]
    notes = [*changes.notes]
    if changes.backup:
        notes.append(f"Copies {'would go to' if changes.dry_run else 'are in'} {changes.backup}")
    commands = [] if changes.dry_run else [f"  {command}" for command in changes.commands]
    parts = [lines, *(diff.split("\n") for diff in diffs), notes, commands and ["Next:", *commands]]
    return "\n\n".join("\n".join(map(printable, part)) for part in parts if part)


def _report_view(report: Report) -> str:
    lines = [f"{f.severity} ({f.code}): {f.message}" for f in report.findings]
    verdict = "Nothing is open or broken in" if report.ok else "Not in order:"
    return "\n".join(map(printable, [*lines, f"{verdict} {report.home}"]))
