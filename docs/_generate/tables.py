"""The manual's tables of events, documents, writes and commands, made from the code."""

import inspect
import json
import re
from pathlib import Path

import click

from gjc_sdk import Label
from gjc_sdk.cli.help import ConnectionOption, SessionArgument
from gjc_sdk.cli.main import gjc_sdk as root_command
from gjc_sdk.cli.views.overview import MARKS
from gjc_sdk.operate.verbs import VERBS
from gjc_sdk.watch.events import SUMMARIES

SCHEMAS = Path(__file__).parents[1] / "schemas"
# In help text: an option, with the operations after it if it has any, or a variable.
_CODE = r"(?<![\w-])--[a-z][a-z-]*(?: \w+\.[\w.,]*\w)?|\b[A-Z]+(?:_[A-Z]+)+\b"
LANGUAGES = {".py": "python", ".ts": "typescript"}


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + "\n"


def listing(path):
    return f'````{LANGUAGES[path.suffix]} title="{path.name}"\n{path.read_text("utf-8")}````\n'


def events():
    # Its summary is only the one for a turn whose status is not known.
    meanings = SUMMARIES | {"work_finished": "The agent stopped working. `status` says how."}
    return table(["Type", "Meaning"], ([f"`{kind}`", text] for kind, text in meanings.items()))


def labels():
    marks = {label: f"`{mark}`" for label, mark in MARKS.items() if mark.strip()}
    rows = ([f"`{label}`", marks.get(label, ""), members(Label)[label.name]] for label in Label)
    return table(["Label", "Mark in `ps`", "Meaning"], rows)


def members(enum):
    """Return what the docstring of an enum says of each member."""
    return dict(re.findall(r"^ +([A-Z_]+): (.*)", enum.__doc__, re.MULTILINE))


def documents():
    schemas = [json.loads(path.read_text()) for path in SCHEMAS.iterdir()]
    return table(
        ["Document", "Version", "Holds"],
        (
            [
                f"[`{schema['title']}`](schemas/{schema['title']}.json)",
                str(schema["properties"]["version"]["const"]),
                schema["description"].partition(". ")[0].removesuffix("."),
            ]
            for schema in sorted(schemas, key=lambda schema: schema["title"])
        ),
    )


def writes():
    return table(
        ["Method", "Command", "Operation to allow"],
        (
            [
                f"[`{name}`](api/client.md#Client.{name})",
                f"[`{verb.command}`](commands.md#{verb.command})",
                f"`{verb.operation}`",
            ]
            for name, verb in VERBS.items()
        ),
    )


def leaves(parent=None):
    """Yield the context of every command that can be run."""
    parent = parent or click.Context(root_command, info_name="gjc-sdk")
    for name in parent.command.list_commands(parent):
        context = click.Context(parent.command.get_command(parent, name), parent, name)
        yield from leaves(context) if isinstance(context.command, click.Group) else [context]


def commands():
    contexts = list(leaves())
    (sample,) = (context for context in contexts if context.info_name == "snapshot")
    shared = _options(sample, lambda option: isinstance(option, ConnectionOption))
    head = "## Connection options\n\nThese say how GJC is reached. Few users need them.\n\n"
    return "\n".join([head + table(["Option", "Meaning"], shared), *map(_command, contexts)])


def _command(context):
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    parts = [f"## {context.command_path.removeprefix('gjc-sdk ')}", f"```text\n{usage}\n```"]
    for paragraph in inspect.cleandoc(command.help).partition("\f")[0].split("\n\n"):
        is_verbatim = paragraph.startswith("\b")
        parts.append(f"```text{paragraph[1:]}\n```" if is_verbatim else _prose(paragraph))
    own = _options(context, lambda option: not isinstance(option, ConnectionOption))
    parts += [table(["Option", "Meaning"], own)] if own else []
    if any(isinstance(parameter, SessionArgument) for parameter in command.params):
        parts.append("`SESSION` is [an id or an `@name`](reading.md#naming-a-session).")
    if shared := [f"`{p.opts[0]}`" for p in command.params if isinstance(p, ConnectionOption)]:
        parts.append(f"[Connection options](#connection-options): {', '.join(shared)}.")
    return "\n\n".join(parts) + "\n"


def _options(context, is_wanted):
    options = [p for p in context.command.params if isinstance(p, click.Option) and is_wanted(p)]
    records = filter(None, (option.get_help_record(context) for option in options))
    return [[f"`{flags}`", _prose(meaning).replace("|", "&#124;")] for flags, meaning in records]


def _prose(text):
    """Turn help text into Markdown, in which options and variables are code."""
    text = re.sub(r"\bx>=(\d+)\]", r"at least \1]", text).replace("0<x<=", "above 0, up to ")
    pieces = " ".join(text.split()).split("`")
    for index in range(0, len(pieces), 2):
        plain = re.sub(r"[*\[\]]", r"\\\g<0>", pieces[index]).replace("<", "&lt;")
        pieces[index] = re.sub(_CODE, r"`\g<0>`", plain)
    return "`".join(pieces)
