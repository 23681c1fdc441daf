"""The options that commands share, so that each means the same everywhere."""

from __future__ import annotations

import fcntl
import functools
import logging
import os
import shutil
import sys
import termios
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.core import ParameterSource
from click.shell_completion import CompletionItem

from gjc_sdk._base.clients import DEFAULT_TIMEOUT
from gjc_sdk._base.files import read_lines, read_stream
from gjc_sdk._base.json import loads_by_hand
from gjc_sdk._base.paths import user_path
from gjc_sdk._base.text import printable
from gjc_sdk.blocking_client import Client
from gjc_sdk.cli import completion
from gjc_sdk.cli.config import KEYS, Configuration, Span, read_settings
from gjc_sdk.cli.help import ConnectionOption, SessionArgument
from gjc_sdk.cli.output import Output
from gjc_sdk.core import (
    MAX_TEXT_BYTES,
    AllowList,
    Approver,
    CommandLine,
    Program,
    TypedChallenge,
    assuming,
    git_root,
    is_name,
    locate,
)
from gjc_sdk.doctor import Setting
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.storage.task_folders import uncapped_tasks

if TYPE_CHECKING:
    from gjc_sdk.mcp.tasks import TaskLimits

F = TypeVar("F", bound=Callable[..., Any])
Callback = Callable[..., int | None]

_FOR_AGENTS = ("mcp", "tool", "toolkit-mcp", "hermes")
# What these print is read elsewhere, where the defaults of this shell may not hold.
_READ_ELSEWHERE = (*_FOR_AGENTS, "watch", "relay", "afk")


def seconds(flag: str, default: float | None, help: str) -> Callable[[F], F]:
    """Declare an option that takes a span of time."""
    return click.option(
        flag,
        type=Span(),
        default=default,
        metavar="SPAN",
        help=help if default is None else f"{help}  [default: {default:g}]",
    )


def _log_calls(context: click.Context, _option: click.Parameter, wanted: bool) -> None:
    if wanted:
        context.meta["gjc_sdk.verbose"] = True
        logging.basicConfig(format="%(name)s: %(message)s")
        logging.getLogger("gjc_sdk").setLevel(logging.DEBUG)


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    return lambda function: functools.reduce(lambda f, d: d(f), reversed(decorators), function)


def _print_json(context: click.Context, _option: click.Parameter, wanted: bool) -> None:
    # `main` has guessed already, but that `--json` may belong to the command that `afk` runs.
    if not context.resilient_parsing:
        context.obj.as_json = wanted


with_output: Callable[[Callback], Callback] = together(
    click.option(
        "--json",
        is_flag=True,
        expose_value=False,
        callback=_print_json,
        help="Print JSON, also for a failure.",
    ),
    click.pass_obj,
)
"""Adds `--json`, and passes the `Output` as the first argument. Put it nearest the function."""


def is_given(name: str) -> bool:
    """Say whether the option that fills this parameter was on the command line."""
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def setting_option(key: str, *names: str, **declared: Any) -> Callable[[F], F]:
    """Declare the flag of one of `KEYS`. If it is left out, a variable or the file stands in."""

    def settle(context: click.Context, option: click.Parameter, value: Any) -> Any:
        settings = settings_of(context)
        if is_given(option.name or ""):
            settings.given[key] = Setting(key=key, value=value, origin=f"--{key}")
        found = settings.get(key)
        # The library reads GJC_BIN itself, and `hermes install` tells it from a flag.
        if found is None or found.origin == "GJC_BIN":
            return value
        return _existing_directory(found) if key == "agent-dir" else found.value

    declared = {"type": KEYS[key].type, "default": KEYS[key].default, **declared}
    return click.option(f"--{key}", *names, callback=settle, **declared)


def _existing_directory(setting: Setting) -> str:
    # GJC would make a mistyped one, and find in it no session and none of the user's settings.
    if not (setting.value and (path := user_path(setting.value)).is_dir()):
        raise UsageError(
            "invalid_argument" if setting.origin.startswith("--") else "invalid_config",
            printable(f"{setting.origin}: '{setting.value}' is not a directory. ")
            + "Correct it, or make the directory if GJC is to start afresh there.",
        )
    return str(path)


def call_timeout() -> float:
    """Give the time for one call to GJC, in a command whose `--timeout` means a longer wait."""
    found = settings_of(click.get_current_context()).standing.get("timeout")
    return DEFAULT_TIMEOUT if found is None else float(found.value)


def settings_of(context: click.Context) -> Configuration:
    """Read the variables and the configuration file, once for a command."""
    if "gjc_sdk.settings" not in context.meta:
        context.meta["gjc_sdk.settings"] = read_settings()
    settings: Configuration = context.meta["gjc_sdk.settings"]
    return settings


def call_timeout_option(help: str) -> Callable[[F], F]:
    return setting_option("timeout", metavar="SPAN", help=f"{help}  [default: {DEFAULT_TIMEOUT:g}]")


_connection_option = functools.partial(setting_option, cls=ConnectionOption)

timeout_option: Callable[[Callback], Callback] = call_timeout_option(
    "How long the whole command may take."
)
repo_option = click.option(
    "--repo",
    type=click.Path(path_type=Path),
    metavar="DIR",
    shell_complete=completion.directories,
    help="The repository.  [default: the one that you are in]",
)


def repos_option(help: str) -> Callable[[F], F]:
    """Declare a `--repo` that may be given more than once. It is passed as `repos`."""
    return click.option(
        "--repo",
        "repos",
        type=click.Path(path_type=Path),
        multiple=True,
        metavar="DIR",
        shell_complete=completion.directories,
        help=help,
    )


gjc_option = _connection_option(
    "gjc",
    "program",
    default=None,
    metavar="PATH",
    help="The gjc program to run.  [default: GJC_BIN, else gjc]",
)
agent_dir_option = _connection_option(
    "agent-dir",
    metavar="DIR",
    help="GJC's agent directory, if it is not the usual one.",
)
transport_option = _connection_option(
    "transport",
    metavar="NAME",
    help="cli starts gjc for each call, resident keeps one gjc running, and auto picks one that "
    "works.  [default: auto]",
)
start_broker_option = _connection_option(
    "start-broker",
    is_flag=True,
    help="Start GJC's broker, which lists the sessions, if it is not running.",
)
verbose_option = click.option(
    "--verbose",
    cls=ConnectionOption,
    is_flag=True,
    expose_value=False,
    callback=_log_calls,
    help="Log each call to GJC on stderr, without its content.",
)
file_option = click.option(
    "--file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Read the input from this file instead of stdin.",
)
program_options: Callable[[Callback], Callback] = together(
    gjc_option,
    agent_dir_option,
    start_broker_option,
    _connection_option(
        "max-reply-bytes", metavar="N", help="Refuse a larger reply from GJC.  [default: 256 MiB]"
    ),
    verbose_option,
)
connection_options: Callable[[Callback], Callback] = together(transport_option, program_options)
"""Adds the options that say how GJC is reached. `connection` takes them out again."""


task_limit_options: Callable[[Callback], Callback] = together(
    click.option(
        "--max-task-cost",
        type=float,
        metavar="AMOUNT",
        help="Add the tools start_task and revise. No task of theirs gets a higher cap.",
    ),
    click.option(
        "--max-daily-tasks",
        type=click.IntRange(min=1),
        metavar="N",
        help="How many tasks they may start or revise in 24 hours.  [default: 10]",
    ),
    click.option(
        "--task-command",
        "task_commands",
        multiple=True,
        metavar="COMMAND",
        help="A check or set-up that start_task may name. Any other is put to you first. It may "
        "be given more than once.",
    ),
)
"""Adds the options that let tools start tasks. `task_limits` takes them out again."""


def task_limits(options: dict[str, Any]) -> TaskLimits | None:
    from gjc_sdk.mcp.tasks import TaskLimits

    max_cost, commands = options.pop("max_task_cost"), options.pop("task_commands")
    most = options.pop("max_daily_tasks")
    if max_cost is not None:
        return TaskLimits(max_cost=max_cost, commands=commands, max_daily_tasks=most)
    if commands or most:
        raise click.UsageError("--task-command and --max-daily-tasks go with --max-task-cost.")
    return None


def here() -> Path:
    """Return the root of the checkout that we are in, or the working directory outside Git."""
    place = locate(".")
    return place.root if place else Path(os.sep)


def session_argument(*, required: bool = True) -> Callable[[F], F]:
    return click.argument(
        "session", cls=SessionArgument, required=required, shell_complete=_complete_session
    )


def _complete_session(
    context: click.Context, _argument: click.Parameter, typed: str
) -> list[CompletionItem]:
    options: dict[str, Any] = {k: v for k, v in context.params.items() if v is not None}
    repo = options.get("repo") or next(iter(options.get("repos", ())), None)
    with suppress(GjcError), context.scope(), connector(options)(repo or here()) as gjc:
        return completion.sessions(gjc, typed, anywhere=repo is None)
    return []


def connection(options: dict[str, Any]) -> dict[str, Any]:
    """Take the `connection_options` out of a command's, under the names that a client has."""
    names = ("transport", "agent_dir", "start_broker", "max_reply_bytes")
    taken = {name: options.pop(name) for name in names if name in options}
    return taken | {"gjc": options.pop("program", None)}


def connector(options: dict[str, Any]) -> Callable[[Path], Client]:
    """Take the connection and the approver out of a command's options, and make clients by them."""
    flag = settings_of(click.get_current_context()).given.get("timeout")
    timeout, approver = flag.value if flag else call_timeout(), options.pop("approver", None)
    settings, defaults = connection(options), shell_defaults()

    def connect(repo: Path) -> Client:
        with assuming(defaults):
            return Client(repo, timeout=timeout, approver=approver, **settings)

    return connect


def command_line_in(repo: str) -> CommandLine:
    """Spell a person's commands for a repository, by the running command's `connection_options`."""
    given = click.get_current_context().params
    program = Program(given["program"], cwd=Path(repo), agent_dir=given["agent_dir"])
    return CommandLine(program, given["transport"], shell_defaults())


def shell_defaults(repo: Path | None = None) -> dict[str, Any]:
    """Return what a person's shell already gives, and the commands that we print can leave out.

    Args:
        repo: The repository that they need not name. By default it is the one that we are in.
    """
    context = click.get_current_context()
    root = context.find_root()
    if context.resilient_parsing or context.obj.as_json:
        return {}
    if root.invoked_subcommand in _READ_ELSEWHERE:
        return {}
    standing = settings_of(context).standing
    defaults = {key.replace("-", "_"): setting.value for key, setting in standing.items()}
    if "gjc" in defaults:
        defaults["gjc"] = Path(shutil.which(defaults["gjc"]) or defaults["gjc"]).absolute()
    place = locate(".")
    return defaults | {"repo": repo or (place.root if place and place.in_git else None)}


@contextmanager
def open_client(repo: Path | None, options: dict[str, Any]) -> Iterator[Client]:
    """Open a command's client. An `@name` without `--repo` decides which repository it is of."""
    out: Output = click.get_current_context().obj
    connect, name = connector(options), options.get("session")
    is_anywhere = repo is None and (is_name(name) or options.get("scope") == "all")
    with ExitStack() as stack:
        gjc = stack.enter_context(connect(repo or (here() if is_anywhere else git_root())))
        if is_anywhere and name is not None:
            started, timeout = time.monotonic(), options.get("timeout")
            found = gjc.select(name, scope="all", stopped=True, timeout=timeout)
            own, ours = locate(found.cwd), locate(gjc.repo)
            if own is not None and ours is not None and own.common_dir != ours.common_dir:
                gjc.close()
                gjc = stack.enter_context(connect(own.main_checkout))
            out.note(printable(f"{name} is session {found.id} in {_from_home(found.cwd)}"))
            options["session"] = found.id
            if timeout is not None:
                options["timeout"] = max(timeout - (time.monotonic() - started), 0.001)
        if "allow" not in click.get_current_context().params and (place := locate(gjc.repo)):
            for warning in uncapped_tasks(place.common_dir):  # It only reads, so it says so.
                out.note(warning)
        yield gjc
        out.finished = True


def _from_home(directory: str) -> str:
    """Shorten a path in the home directory with `~`."""
    with suppress(ValueError, RuntimeError):
        return str("~" / Path(directory).relative_to(Path.home()))
    return directory


def with_client(command: Callback) -> Callback:
    """Add the options that reach GJC, and pass an open `Client` as `gjc`."""

    @repo_option
    @connection_options
    @functools.wraps(command)
    def run(*args: Any, repo: Path | None, **options: Any) -> int | None:
        with open_client(repo, options) as gjc:
            return command(*args, gjc=gjc, **options)

    return run


def with_consent(command: Callback) -> Callback:
    """Add `--allow` and `--ask`, and pass `approver`. Put it above `with_client`."""

    @click.option(
        "--allow",
        multiple=True,
        metavar="NAMES",
        shell_complete=completion.operations,
        help="Allow these operations, separated by commas.",
    )
    @click.option("--ask", is_flag=True, help="Ask at the terminal before each write.")
    @functools.wraps(command)
    def run(*args: Any, allow: tuple[str, ...], ask: bool, **options: Any) -> int | None:
        if allow and ask:
            raise click.UsageError("Give --allow or --ask, not both.")
        return command(*args, approver=approver_given(), **options)

    return run


def approver_given() -> Approver | None:
    """Return the approver that the options of `with_consent` ask for."""
    context = click.get_current_context()
    if context.params["ask"]:
        return TypedChallenge()
    names = context.params["allow"] or _standing_consent(context)
    return AllowList(*names) if names else None


def _standing_consent(context: click.Context) -> tuple[str, ...]:
    # What users allow themselves at a shell is not thereby allowed to an agent.
    if context.find_root().invoked_subcommand in _FOR_AGENTS:
        return ()
    return tuple(settings_of(context).in_force("allow").value)


def free_text(file: Path | None, name: str) -> str:
    """Read text from a file or stdin. As an argument, every user could see it in `ps`."""
    if file is not None and str(file) != "-":
        # A file's line endings are its editor's. What is piped in goes as it is.
        return read_lines(user_path(file), limit=MAX_TEXT_BYTES)
    if sys.stdin is None:
        raise UsageError("empty_input", f"Give the {name} on stdin, or with --file.")
    if sys.stdin.isatty():
        click.get_current_context().obj.note(f"Type the {name}, then Ctrl-D:")
    return read_stream(sys.stdin.buffer, f"The {name}", limit=MAX_TEXT_BYTES)


def stdin_has_input() -> bool:
    """Say whether something has been piped in, without waiting for it or taking it."""
    if sys.stdin is None or sys.stdin.isatty():
        return False
    try:
        return any(fcntl.ioctl(sys.stdin, termios.FIONREAD, bytes(4)))
    except OSError:  # As for /dev/null.
        return False


def parse_json(text: str, name: str) -> Any:
    try:
        return loads_by_hand(text)
    except ValueError as error:
        raise UsageError("invalid_json", f"{name} is not JSON: {error}.") from None


subagents_option = click.option(
    "--subagents/--no-subagents",
    default=None,
    help="Let the agent start subagents, whose cost no cap counts.  [default: only without a cap]",
)
