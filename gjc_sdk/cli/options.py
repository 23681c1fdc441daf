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
from typing import Any, TypeVar, get_args

import click
from click.core import ParameterSource
from click.shell_completion import CompletionItem

from gjc_sdk._base.clients import DEFAULT_TIMEOUT
from gjc_sdk._base.files import read_stream, read_text
from gjc_sdk._base.json import loads_by_hand
from gjc_sdk._base.text import printable
from gjc_sdk._base.time import positive
from gjc_sdk.blocking_client import Client
from gjc_sdk.cli import completion
from gjc_sdk.cli.config import Settings, read_settings
from gjc_sdk.cli.help import ConnectionOption, SessionArgument
from gjc_sdk.cli.output import Output
from gjc_sdk.discover.doctor import Setting
from gjc_sdk.discover.names import is_name
from gjc_sdk.discover.repository import git_root, locate
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.operate.consent import AllowList, TypedChallenge
from gjc_sdk.operate.inputs import MAX_TEXT_BYTES
from gjc_sdk.transport.program import MAX_REPLY_BYTES, CommandLine
from gjc_sdk.transport.router import TransportName

F = TypeVar("F", bound=Callable[..., Any])
Callback = Callable[..., int | None]

_FOR_AGENTS = ("mcp", "toolkit-mcp", "hermes")
# What these print is read elsewhere, where the defaults of this shell may not hold.
_READ_ELSEWHERE = (*_FOR_AGENTS, "watch", "relay", "afk")


def seconds(flag: str, default: float | None, help: str) -> Callable[[F], F]:
    """Declare an option that takes a positive time."""

    def check(_context: click.Context, _option: click.Parameter, value: float | None) -> object:
        return value if value is None else positive(flag, value)

    return click.option(
        flag,
        type=float,
        default=default,
        callback=check,
        metavar="SECONDS",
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


def _configured(context: click.Context, option: click.Parameter, value: Any) -> Any:
    """Give an option that was left out its value from a variable or the configuration file."""
    key = option.opts[0].removeprefix("--")
    is_given = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
    if is_given and key == "timeout":
        positive("--timeout", value)
    settings = settings_of(context)
    if is_given:
        settings.given[key] = Setting(key=key, value=value, origin=option.opts[0])
    found = _setting(context, key)
    # The library reads GJC_BIN itself, and `hermes install` tells it from a flag.
    return value if found is None or found.origin == "GJC_BIN" else found.value


def _setting(context: click.Context, key: str) -> Setting | None:
    settings = settings_of(context)
    found = settings.get(key)
    if found is None and key in settings.ignored and not context.resilient_parsing:
        context.obj.note(f"Warning: {settings.ignored[key]}")
    return found


def settings_of(context: click.Context) -> Settings:
    """Read the variables and the configuration file, once for a command."""
    if "gjc_sdk.settings" not in context.meta:
        context.meta["gjc_sdk.settings"] = read_settings()
    settings: Settings = context.meta["gjc_sdk.settings"]
    return settings


_connection_option = functools.partial(click.option, cls=ConnectionOption)

timeout_option = click.option(
    "--timeout",
    type=float,
    default=DEFAULT_TIMEOUT,
    callback=_configured,
    metavar="SECONDS",
    help=f"How long the whole command may take.  [default: {DEFAULT_TIMEOUT:g}]",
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
    "--gjc",
    "program",
    callback=_configured,
    metavar="PATH",
    help="The gjc program to run.  [default: GJC_BIN, else gjc]",
)
agent_dir_option = _connection_option(
    "--agent-dir",
    callback=_configured,
    metavar="DIR",
    help="GJC's agent directory, if it is not the usual one.",
)
transport_option = _connection_option(
    "--transport",
    type=click.Choice(get_args(TransportName), case_sensitive=False),
    default="auto",
    callback=_configured,
    metavar="NAME",
    help="cli starts gjc for each call, resident keeps one gjc running, and auto picks one that "
    "works.  [default: auto]",
)
start_broker_option = _connection_option(
    "--start-broker",
    is_flag=True,
    callback=_configured,
    help="Start GJC's broker, which lists the sessions, if it is not running.",
)
verbose_option = _connection_option(
    "--verbose",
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
connection_options: Callable[[Callback], Callback] = together(
    transport_option,
    gjc_option,
    agent_dir_option,
    start_broker_option,
    _connection_option(
        "--max-reply-bytes",
        type=click.IntRange(min=1),
        default=MAX_REPLY_BYTES,
        callback=_configured,
        metavar="N",
        help="Refuse a larger reply from GJC.  [default: 256 MiB]",
    ),
    verbose_option,
)
"""Adds the options that say how GJC is reached. `connector` takes them out again."""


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


def connector(options: dict[str, Any]) -> Callable[[Path], Client]:
    """Take the `connection_options` out of a command's, and return what makes clients by them."""
    names = ("transport", "agent_dir", "start_broker", "max_reply_bytes", "approver")
    settings = {name: options.pop(name) for name in names if name in options}
    if (timeout := settings_of(click.get_current_context()).standing.get("timeout")) is not None:
        settings["timeout"] = timeout.value
    leave_out_defaults()
    return functools.partial(Client, gjc=options.pop("program", None), **settings)


def leave_out_defaults(repo: Path | None = None) -> None:
    """Have the commands that we print for a person leave out what their shell already gives.

    Args:
        repo: The repository that they need not name. By default it is the one that we are in.
    """
    context = click.get_current_context()
    root = context.find_root()
    if context.resilient_parsing or context.obj.as_json:
        return
    if root.invoked_subcommand in _READ_ELSEWHERE:
        return
    standing = settings_of(context).standing
    defaults = {key.replace("-", "_"): setting.value for key, setting in standing.items()}
    if "gjc" in defaults:
        program = str(Path(defaults["gjc"]).expanduser())
        defaults["gjc"] = Path(shutil.which(program) or program).absolute()
    if "agent_dir" in defaults:
        defaults["agent_dir"] = Path(defaults["agent_dir"]).expanduser().absolute()
    place = locate(".")
    CommandLine.defaults = defaults | {
        "repo": repo or (place.root if place and place.in_git else None)
    }
    root.call_on_close(lambda: setattr(CommandLine, "defaults", {}))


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
        if ask:
            return command(*args, approver=TypedChallenge(), **options)
        names = allow or _standing_consent(click.get_current_context())
        return command(*args, approver=AllowList(*names) if names else None, **options)

    return run


def _standing_consent(context: click.Context) -> tuple[str, ...]:
    # What users allow themselves at a shell is not thereby allowed to an agent.
    if context.find_root().invoked_subcommand in _FOR_AGENTS:
        return ()
    found = _setting(context, "allow")
    return () if found is None else tuple(found.value)


def free_text(file: Path | None, name: str) -> str:
    """Read text from a file or stdin. As an argument, every user could see it in `ps`."""
    if file is not None and str(file) != "-":
        # A file's line endings are its editor's. What is piped in goes as it is.
        return read_text(file, limit=MAX_TEXT_BYTES).replace("\r\n", "\n")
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
