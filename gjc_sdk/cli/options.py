"""The options that commands share, so that each means the same everywhere."""

from __future__ import annotations

import functools
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from gjc_sdk._base.clients import DEFAULT_TIMEOUT
from gjc_sdk._base.files import read_stream, read_text
from gjc_sdk._base.json import loads_by_hand
from gjc_sdk._base.time import positive
from gjc_sdk.blocking_client import Client
from gjc_sdk.discover.repository import git_root
from gjc_sdk.errors import UncertainError, UsageError
from gjc_sdk.operate.consent import AllowList, Approver, TypedChallenge
from gjc_sdk.operate.inputs import MAX_TEXT_BYTES
from gjc_sdk.transport.program import MAX_REPLY_BYTES
from gjc_sdk.transport.router import TransportName

F = TypeVar("F", bound=Callable[..., Any])
Callback = Callable[..., int | None]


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


def _log_calls(_context: click.Context, _option: click.Parameter, wanted: bool) -> None:
    if wanted:
        logging.basicConfig(format="%(name)s: %(message)s")
        logging.getLogger("gjc_sdk").setLevel(logging.DEBUG)


def _together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    return lambda function: functools.reduce(lambda f, d: d(f), reversed(decorators), function)


with_output: Callable[[Callback], Callback] = _together(
    click.option("--json", is_flag=True, expose_value=False, help="Print JSON, for failures too."),
    click.pass_obj,
)
"""Adds `--json`, and passes the `Output` as the first argument. Put it nearest the function."""

timeout_option = seconds("--timeout", DEFAULT_TIMEOUT, "The time for the whole command.")
repo_option = click.option(
    "--repo",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The repository.  [default: the Git root of the working directory]",
)
gjc_option = click.option(
    "--gjc", "program", metavar="PATH", help="GJC's program.  [default: GJC_BIN, else gjc]"
)
agent_dir_option = click.option("--agent-dir", metavar="DIR", help="GJC's agent directory.")
transport_option = click.option(
    "--transport",
    type=click.Choice(get_args(TransportName), case_sensitive=False),
    default="auto",
    show_default=True,
    help="How GJC is reached. auto picks a way that works with your GJC.",
)
start_broker_option = click.option(
    "--start-broker", is_flag=True, help="Start GJC's broker if none runs."
)
verbose_option = click.option(
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=_log_calls,
    help="Log each call's verb, time and outcome to stderr.",
)
file_option = click.option(
    "--file", type=click.Path(path_type=Path), metavar="FILE", help="Read this, and not stdin."
)


def with_client(command: Callback) -> Callback:
    """Add the options that reach GJC, and pass an open `Client` as `gjc`."""

    @repo_option
    @transport_option
    @gjc_option
    @agent_dir_option
    @start_broker_option
    @click.option(
        "--max-reply-bytes",
        type=click.IntRange(min=1),
        default=MAX_REPLY_BYTES,
        metavar="N",
        help="The most output that one call may give.  [default: 256 MiB]",
    )
    @verbose_option
    @functools.wraps(command)
    def run(*args: Any, repo: Path | None, program: str | None, **options: Any) -> int | None:
        names = ("transport", "agent_dir", "start_broker", "max_reply_bytes", "approver")
        settings = {name: options.pop(name) for name in names if name in options}
        with Client(repo or git_root(), gjc=program, **settings) as gjc:
            return command(*args, gjc=gjc, **options)

    return run


def with_consent(command: Callback) -> Callback:
    """Add `--allow` and `--ask`, and pass `approver`. Put it above `with_client`."""

    @click.option(
        "--allow", multiple=True, metavar="NAMES", help="Approve these writes, comma-separated."
    )
    @click.option("--ask", is_flag=True, help="Have a person at the terminal approve each write.")
    @functools.wraps(command)
    def run(*args: Any, allow: tuple[str, ...], ask: bool, **options: Any) -> int | None:
        if allow and ask:
            raise click.UsageError("Give --allow or --ask, not both.")
        approver: Approver | None = AllowList(*allow) if allow else None
        return command(*args, approver=TypedChallenge() if ask else approver, **options)

    return run


def free_text(file: Path | None, name: str) -> str:
    """Read text from a file or stdin. As an argument, every user could see it in `ps`."""
    if file is not None and str(file) != "-":
        # A file's line endings are its editor's. What is piped in goes as it is.
        return read_text(file, limit=MAX_TEXT_BYTES).replace("\r\n", "\n")
    if sys.stdin is None:
        raise UsageError("empty_input", f"Give the {name} on stdin, or with --file.")
    if sys.stdin.isatty():
        click.echo(f"Type the {name}, then Ctrl-D:", err=True)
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
    """Report Ctrl-C during a write as what it is: an uncertain outcome."""
    try:
        yield
    except KeyboardInterrupt:
        raise UncertainError(
            "interrupted",
            "Interrupted, so the write may or may not have happened. Do not repeat it. "
            f"Look it up with: {look_up() if callable(look_up) else look_up}",
            certainty="unknown",
            op_ref=op_ref,
            session_id=session_id,
        ) from None
