"""How `--help` is laid out: commands under headings, and a command's own options first."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence

import click

# Each of these gets a line of its own.
_MAIN = {
    "Start here": ("demo", "doctor", "selftest"),
    "See what sessions are doing": ("ps", "top", "snapshot", "tail", "transcript", "diff", "wait"),
    "Talk to a session": ("send", "status", "answer", "steer", "follow-up", "abort"),
    "Start and stop sessions": ("create", "close", "resume"),
    "Leave work to run by itself": ("run", "stop", "delegate", "watch", "afk"),
    "Take the work in": ("report", "review", "revise", "merge", "clean"),
    "Set up an agent": ("hermes", "mcp", "tool"),
}
# These are only named. A command that is in neither table is named under "Other".
_MORE = {
    "Read": ("list", "models", "list-skills", "queue", "jobs", "query"),
    "Sessions": ("rename", "fork", "lookup", "set-model", "set-thinking", "compact"),
    "Turns": ("abort-and-prompt", "invoke-skill", "approve-plan", "answer-ask"),
    "Goals": ("create-goal", "pause-goal", "resume-goal", "drop-goal", "todos"),
    "Events": ("relay", "outbox"),
    "Setup": ("completion", "skills", "templates", "toolkit-mcp"),
}
_EXITS = (
    ("0", "Done."),
    ("1", "It failed, or was refused."),
    ("2", "The command or its input is not valid."),
    ("3", "A write may or may not have happened. Do not repeat it."),
    ("4", "A write was accepted, or a wait ran out, and the work is not over."),
    ("75", "The model's quota is spent."),
    ("130", "Interrupted."),
)
# Click adds a number's range, such as `x>=0`. The error for a bad value gives it too.
_RANGE = re.compile(r"(?:; )?(?:\d+<=?)?x[<>]=?\d+(?=\]$)")
_SESSION = (
    "SESSION is a session's whole id, or an @name as `gjc-sdk ps` shows it. Without --repo, an "
    "@name is looked for in every repository."
)


class ConnectionOption(click.Option):
    """An option that says how GJC is reached. Few users need one, so help lists them last."""


class SessionArgument(click.Argument):
    """The session that a command is about. Help explains what may be given for it."""


def in_order(names: Sequence[str]) -> list[str]:
    """Put commands in the order in which help shows them."""
    placed = [name for table in (_MAIN, _MORE) for row in table.values() for name in row]
    return [*(name for name in placed if name in names), *(n for n in names if n not in placed)]


def write_commands(group: click.Group, ctx: click.Context, formatter: click.HelpFormatter) -> None:
    left = dict.fromkeys(group.list_commands(ctx))

    def take(table: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
        rows = {heading: [name for name in row if name in left] for heading, row in table.items()}
        for name in (name for row in rows.values() for name in row):
            del left[name]
        return {heading: row for heading, row in rows.items() if row}

    for heading, names in take(_MAIN).items():
        commands = filter(None, (group.get_command(ctx, name) for name in names))
        with formatter.section(heading):
            formatter.write_dl([(f"{c.name:10}", c.get_short_help_str(120)) for c in commands])
    more = take(_MORE) | take({"Other": [*left]})
    with formatter.section("More commands"):
        formatter.write_dl([(f"{heading:10}", ", ".join(row)) for heading, row in more.items()])
    with formatter.section("Exit codes"):
        formatter.write_dl(_EXITS)


def laid_out(command: click.Command) -> click.Command:
    """Give a command, and any that are under it, the common layout of help."""
    if isinstance(command, click.Group):
        for inner in command.commands.values():
            laid_out(inner)
    else:
        vars(command)["format_options"] = functools.partial(_write_options, command)
    return command


def _write_options(
    command: click.Command, ctx: click.Context, formatter: click.HelpFormatter
) -> None:
    if any(isinstance(parameter, SessionArgument) for parameter in command.params):
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(_SESSION)
    sections: dict[str, list[tuple[str, str]]] = {"Options": [], "How GJC is reached": []}
    for parameter in command.get_params(ctx):
        if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
            is_shared = isinstance(parameter, ConnectionOption)
            flags, text = record[0], _RANGE.sub("", record[1]).removesuffix("  []")
            sections["How GJC is reached" if is_shared else "Options"].append((flags, text))
    for heading, records in sections.items():
        if records:
            with formatter.section(heading):
                formatter.write_dl(records, col_max=22)
