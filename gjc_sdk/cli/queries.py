"""The commands that list one thing about a session."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click
from rich.console import RenderableType

from gjc_sdk.blocking_client import Client
from gjc_sdk.cli.options import (
    parse_json,
    session_argument,
    timeout_option,
    with_client,
    with_output,
)
from gjc_sdk.cli.output import Exit, Output
from gjc_sdk.cli.read import show_field
from gjc_sdk.cli.views import listing
from gjc_sdk.core import Field
from gjc_sdk.errors import UsageError


def _list_command(
    name: str, method: str, view: Callable[[Field[Any]], RenderableType], help: str
) -> click.Command:
    @click.command(name, help=help)
    @session_argument(required=False)
    @timeout_option
    @with_client
    @with_output
    def run(out: Output, gjc: Client, session: str | None, timeout: float) -> Exit:
        return show_field(out, getattr(gjc, method)(session, timeout=timeout), view)

    return run


models = _list_command(
    "models",
    "models",
    listing.models,
    "List the models that GJC knows, and say which the session uses.\n\n"
    "GJC may list a model for which you have no credential.",
)
skills = _list_command(
    "list-skills", "skills", listing.skills, "List the skills of GJC's that `invoke-skill` takes."
)
queue = _list_command(
    "queue", "queue", listing.queue, "List the messages that wait for a session's agent."
)
jobs = _list_command(
    "jobs", "jobs", listing.jobs, "List the commands and subagents that run for a session."
)


@click.command()
@session_argument()
@click.argument("name")
@click.option("--input", metavar="JSON", help="The query's input, as a JSON object.")
@timeout_option
@with_client
@with_output
def query(
    out: Output, gjc: Client, session: str, name: str, input: str | None, timeout: float
) -> Exit:
    """Run one of GJC's read queries, and show its raw result.

    NAME is the query, such as usage.get.
    """
    parsed = {} if input is None else parse_json(input, "--input")
    if not isinstance(parsed, dict):
        raise UsageError("invalid_json", "--input must be a JSON object.")
    return show_field(out, gjc.query(session, name, parsed, timeout=timeout))
