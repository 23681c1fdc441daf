"""The commands that write. Each follows from its row in the table of verbs."""

from __future__ import annotations

import inspect
import types
import typing
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal

import click

from gjc_sdk.blocking_client import Client
from gjc_sdk.cli.options import (
    Callback,
    file_option,
    free_text,
    parse_json,
    session_argument,
    stdin_has_input,
    timeout_option,
    together,
    with_client,
    with_consent,
    with_output,
)
from gjc_sdk.cli.output import Exit, Output
from gjc_sdk.cli.views import texts
from gjc_sdk.core import (
    SKILL_PREFIX,
    VERBS,
    Handle,
    Receipt,
    Verb,
    checked_text,
    command_line,
    reference,
)

Decorator = Callable[[Callback], Callback]

_EXITS = "After exit 3 or 4 the write may have happened, so do not repeat it."
_REFERENCE = "Your own reference for this write, to look it up by.  [default: a new one]"


def command_for(name: str) -> click.Command:
    """Make the command of a verb: its arguments and options are the method's parameters."""
    (verb,) = (verb for verb in VERBS.values() if verb.command == name)

    def run(out: Output, gjc: Client, **given: Any) -> Exit:
        arguments = arguments_for(verb, out, given)
        return show_written(out, gjc, getattr(gjc, verb.method.__name__)(**arguments))

    declared = with_parameters_of(verb)(timeout_option(with_consent(with_client(with_output(run)))))
    return click.command(name, help=_help(verb))(declared)


def with_parameters_of(verb: Verb) -> Decorator:
    """Declare a verb's parameters, except `timeout`. `arguments_for` takes their values."""
    hints, helps = typing.get_type_hints(verb.method), verb.helps
    parameters = inspect.signature(verb.method).parameters.values()
    declarations = [
        _declare(verb, parameter, hints[parameter.name], helps.get(parameter.name))
        for parameter in parameters
        if parameter.name not in ("self", "timeout")
    ]
    return together(*declarations)


def arguments_for(verb: Verb, out: Output, given: dict[str, Any]) -> dict[str, Any]:
    """Turn a command's values into its verb's arguments, and announce the reference."""
    arguments = {name: value for name, value in given.items() if name != "file"}
    if (name := verb.stdin) is not None:
        kind = _without_none(typing.get_type_hints(verb.method)[name])
        default = inspect.signature(verb.method).parameters[name].default
        # Text that may be left out is read only on request: a script's stdin may never end.
        if default is inspect.Parameter.empty or given["file"] is not None:
            text = checked_text(free_text(given["file"], name), name)
            arguments[name] = text if kind is str else parse_json(text, "The input")
        elif stdin_has_input():
            raise click.UsageError(
                f"There is input on stdin, which would be lost. Add `--file -` to send it as the "
                f"{name}, or `</dev/null` to send none."
            )
    if "op_ref" in arguments:
        # Before the write, so that it is known even if this process is killed.
        ref = arguments["op_ref"] = reference(arguments["op_ref"])
        prefix = SKILL_PREFIX if verb.operation == "skill.invoke" else ""
        out.note(f"Reference: {prefix}{ref.removeprefix(prefix)}")
    return arguments


def _declare(verb: Verb, parameter: inspect.Parameter, hint: Any, help: str | None) -> Decorator:
    name, kind = parameter.name, _without_none(hint)
    is_required = parameter.default is inspect.Parameter.empty
    default = {} if is_required or parameter.default is None else {"default": parameter.default}
    if name == "session":
        return session_argument()
    if name == verb.stdin:
        return file_option
    if parameter.kind is not inspect.Parameter.KEYWORD_ONLY:
        return click.argument(name, type=_type_of(kind), required=is_required, **default)
    help = _REFERENCE if name == "op_ref" else help
    flag = f"--{name.replace('_', '-')}"
    if kind is bool:
        flag += f"/--no-{flag[2:]}" if parameter.default is not False else ""
        return click.option(flag, name, is_flag=True, help=help, **default)
    origin = typing.get_origin(kind)
    if is_many := isinstance(origin, type) and issubclass(origin, Iterable):
        flag, kind = flag.removesuffix("s"), typing.get_args(kind)[0]
        help = f"{help or ''} It may be given more than once.".lstrip()
    type_ = _type_of(kind)
    return click.option(
        flag,
        name,
        type=type_,
        multiple=is_many,
        required=is_required,
        metavar={int: "N", str: "REF" if name == "op_ref" else "NAME"}.get(kind),
        help=help,
        **default,
    )


def _without_none(hint: Any) -> Any:
    if typing.get_origin(hint) not in (typing.Union, types.UnionType):
        return hint
    kinds = [kind for kind in typing.get_args(hint) if kind is not type(None)]
    return kinds[0] if len(kinds) == 1 else hint


def _type_of(kind: Any) -> Any:
    if typing.get_origin(kind) is Literal:
        return click.Choice(typing.get_args(kind), case_sensitive=False)
    if "Path" in str(kind):
        return click.Path(path_type=Path)
    return {int: click.IntRange(min=0), float: float}.get(kind, str)


def _help(verb: Verb) -> str:
    summary, *paragraphs = verb.description.split("\n\n")
    # What the method returns means nothing at a shell.
    paragraphs = [text for text in paragraphs if "receipt's" not in text]
    hints, helps = typing.get_type_hints(verb.method), verb.helps
    for name, parameter in inspect.signature(verb.method).parameters.items():
        if name == verb.stdin:
            form = "" if _without_none(hints[name]) is str else ", as JSON"
            is_required = parameter.default is inspect.Parameter.empty
            source = "stdin or --file" if is_required else "--file, where - is stdin"
            paragraphs.append(f"It reads the {name} from {source}{form}. {helps.get(name, '')}")
        elif name in helps and parameter.kind is not inspect.Parameter.KEYWORD_ONLY:
            paragraphs.append(f"{name.upper()}: {helps[name]}")
    return "\n\n".join([summary, *paragraphs, f"It needs --allow {verb.operation}. {_EXITS}"])


def show_written(out: Output, gjc: Client, result: Receipt | Handle) -> Exit:
    """Show what a write gave, and return the exit code that goes with it."""
    out.finished = True  # A signal from here on would only add a second document.
    command = command_line(gjc)
    if isinstance(result, Handle):
        out.show(result, lambda handle: texts.accepted(handle, command))
        return Exit.DONE
    out.show(result, lambda receipt: texts.receipt(receipt, command))
    if result.still_running is False:  # What an abort is for, whoever stopped the turn.
        return Exit.DONE
    if not result.applied.has_value:
        return Exit.UNCERTAIN
    if "error" in result.result:
        return Exit.FAILED
    return Exit.DONE if result.applied.value else Exit.UNFINISHED


@click.command()
@click.argument("ref")
@click.option("--worktree", metavar="NAME", help="The worktree that was given to `create`.")
@click.option("--model", metavar="NAME", help="The model that was given to `create`.")
@timeout_option
@with_client
@with_output
def lookup(out: Output, gjc: Client, ref: str, **options: Any) -> Exit:
    """Find out which session a `create` made.

    REF is the reference that `create` printed. It exits 1 if the create failed. It exits 3 if the
    create is not found, since that does not prove that no session was made.
    """
    return show_written(out, gjc, gjc.lookup_session(ref, **options))
