"""The options that commands share, so that each means the same everywhere."""

from __future__ import annotations

import functools
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, get_args

import click
from click.core import ParameterSource

from gjc_sdk._base.clients import DEFAULT_TIMEOUT
from gjc_sdk._base.files import read_stream, read_text
from gjc_sdk._base.json import loads_by_hand
from gjc_sdk._base.time import positive
from gjc_sdk._base.writes import writes_sent
from gjc_sdk.blocking_client import Client
from gjc_sdk.cli import completion
from gjc_sdk.cli.config import Setting, Settings, read_settings
from gjc_sdk.cli.output import Output
from gjc_sdk.discover.repository import git_root, locate
from gjc_sdk.errors import UncertainError, UsageError
from gjc_sdk.operate.consent import AllowList, TypedChallenge
from gjc_sdk.operate.inputs import MAX_TEXT_BYTES
from gjc_sdk.transport.program import MAX_REPLY_BYTES
from gjc_sdk.transport.router import TransportName

F = TypeVar("F", bound=Callable[..., Any])
Callback = Callable[..., int | None]

_FOR_AGENTS = ("mcp", "hermes")


def seconds(flag: str, default: float | None, help: str) -> Callable[[F], F]:
    """Declare an option that takes a positive time."""

    def check(_context: click.Context, _option: click.Parameter, value: float | None) -> object:
        return value if value is None else positive(flag, value)

    return click.option(
        flag,
        type=float,
        default=default,
        show_default=default is not None,
        callback=check,
        metavar="SECONDS",
        help=help,
    )


def _log_calls(context: click.Context, _option: click.Parameter, wanted: bool) -> None:
    if wanted:
        context.meta["gjc_sdk.verbose"] = True
        logging.basicConfig(format="%(name)s: %(message)s")
        logging.getLogger("gjc_sdk").setLevel(logging.DEBUG)


def _together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    return lambda function: functools.reduce(lambda f, d: d(f), reversed(decorators), function)


with_output: Callable[[Callback], Callback] = _together(
    click.option("--json", is_flag=True, expose_value=False, help="Print JSON, for failures too."),
    click.pass_obj,
)
"""Adds `--json`, and passes the `Output` as the first argument. Put it nearest the function."""


def _configured(context: click.Context, option: click.Parameter, value: Any) -> Any:
    """Give an option that was left out its value from a variable or the configuration file."""
    if context.resilient_parsing:  # A shell is completing a word.
        return value
    key = option.opts[0].removeprefix("--")
    is_given = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
    if is_given and key == "timeout":
        positive("--timeout", value)
    settings = settings_of(context)
    if is_given:
        settings.given[key] = Setting(key, value, option.opts[0])
    found = settings.get(key)
    # The library reads GJC_BIN itself, and `hermes install` tells it from a flag.
    return value if found is None or found.origin == "GJC_BIN" else found.value


def settings_of(context: click.Context) -> Settings:
    """Read the variables and the configuration file, once for a command."""
    if "gjc_sdk.settings" not in context.meta:
        context.meta["gjc_sdk.settings"] = read_settings()
    settings: Settings = context.meta["gjc_sdk.settings"]
    return settings


timeout_option = click.option(
    "--timeout",
    type=float,
    default=DEFAULT_TIMEOUT,
    show_default=True,
    callback=_configured,
    metavar="SECONDS",
    help="The time for the whole command.",
)
repo_option = click.option(
    "--repo",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The repository.  [default: the Git root of the working directory]",
)
gjc_option = click.option(
    "--gjc",
    "program",
    callback=_configured,
    metavar="PATH",
    help="GJC's program.  [default: GJC_BIN, else gjc]",
)
agent_dir_option = click.option(
    "--agent-dir", callback=_configured, metavar="DIR", help="GJC's agent directory."
)
transport_option = click.option(
    "--transport",
    type=click.Choice(get_args(TransportName), case_sensitive=False),
    default="auto",
    show_default=True,
    callback=_configured,
    help="How GJC is reached. auto picks a way that works with your GJC.",
)
start_broker_option = click.option(
    "--start-broker", is_flag=True, callback=_configured, help="Start GJC's broker if none runs."
)
verbose_option = click.option(
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=_log_calls,
    help="Log each call to GJC on stderr, without its content.",
)
file_option = click.option(
    "--file", type=click.Path(path_type=Path), metavar="FILE", help="Read this, and not stdin."
)
connection_options: Callable[[Callback], Callback] = _together(
    transport_option,
    gjc_option,
    agent_dir_option,
    start_broker_option,
    click.option(
        "--max-reply-bytes",
        type=click.IntRange(min=1),
        default=MAX_REPLY_BYTES,
        callback=_configured,
        metavar="N",
        help="The most output that one call may give.  [default: 256 MiB]",
    ),
    verbose_option,
)
"""Adds the options that say how GJC is reached. `connector` takes them out again."""


def here() -> Path:
    """Return the root of the checkout that we are in, or the working directory outside Git."""
    place = locate(".")
    return place.root if place else Path(os.sep)


def session_argument(*, required: bool = True) -> Callable[[F], F]:
    return click.argument("session", required=required, shell_complete=completion.sessions)


def connector(options: dict[str, Any]) -> Callable[[Path], Client]:
    """Take the `connection_options` out of a command's, and return what makes clients by them."""
    names = ("transport", "agent_dir", "start_broker", "max_reply_bytes", "approver")
    settings = {name: options.pop(name) for name in names if name in options}
    if (timeout := settings_of(click.get_current_context()).standing.get("timeout")) is not None:
        settings["timeout"] = timeout.value
    return functools.partial(Client, gjc=options.pop("program"), **settings)


def with_client(command: Callback) -> Callback:
    """Add the options that reach GJC, and pass an open `Client` as `gjc`."""

    @repo_option
    @connection_options
    @functools.wraps(command)
    def run(*args: Any, repo: Path | None, **options: Any) -> int | None:
        out: Output = click.get_current_context().obj
        with connector(options)(repo or git_root()) as gjc:
            code = command(*args, gjc=gjc, **options)
            out.finished = True
        return code

    return run


def with_consent(command: Callback) -> Callback:
    """Add `--allow` and `--ask`, and pass `approver`. Put it above `with_client`."""

    @click.option(
        "--allow",
        multiple=True,
        metavar="NAMES",
        shell_complete=completion.operations,
        help="Approve these writes, comma-separated.",
    )
    @click.option("--ask", is_flag=True, help="Have a person at the terminal approve each write.")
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
    settings = settings_of(context)
    if (found := settings.get("allow")) is not None:
        return tuple(found.value)
    if settings.warning:
        context.obj.note(f"Warning: {settings.warning}")
    return ()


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


def parse_json(text: str, name: str) -> Any:
    try:
        return loads_by_hand(text)
    except ValueError as error:
        raise UsageError("invalid_json", f"{name} is not JSON: {error}.") from None


@contextmanager
def writing(
    session_id: str | None, op_ref: str | None, look_up: str | Callable[[], str]
) -> Iterator[None]:
    """Give advice of the command's own on Ctrl-C, if a write may have gone out by then."""
    try:
        with writes_sent() as writes:
            yield
    except KeyboardInterrupt:
        if not writes:
            raise
        raise UncertainError(
            "interrupted",
            "Interrupted, so the write may or may not have happened. Do not repeat it. "
            f"Look it up with: {look_up() if callable(look_up) else look_up}",
            certainty="unknown",
            op_ref=op_ref,
            session_id=session_id,
        ) from None
