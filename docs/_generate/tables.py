"""An MkDocs hook that replaces each `<!-- generated: NAME -->` by text made from the code."""

import json
import re
from importlib import import_module
from itertools import groupby
from pathlib import Path

import click

from gjc_sdk.cli.main import gjc_sdk as root_command
from gjc_sdk.inspect import recipe
from gjc_sdk.watch.events import SUMMARIES

SCHEMAS = Path(__file__).parents[1] / "schemas"
DOCUMENTED_ELSEWHERE = {"gjc_sdk": {"Client", "AsyncClient", "Coordinator", "AsyncCoordinator"}}
# These have only the members of another class.
BARE = re.compile(r"Coordinator|Runner|(?!Gjc)\w+Error")


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + "\n"


def type_name(kind):
    text = kind.__name__ if isinstance(kind, type) else str(kind)
    return re.sub(r"\b(\w+\.)+(?=\w)", "", text)


def field_row(row):
    if row.derived:
        rule = "Derived."
    elif row.paths:
        rule = f"From {' or '.join(f'`{path}`' for path in row.paths)}."
    else:
        rule = "From the list's items."
    if row.omitted is not None:
        rule += f" `{row.omitted}` if GJC leaves it out."
    best = "inferred" if row.derived or row.estimate else "confirmed"
    return [f"`{row.name}`", f"`{type_name(row.kind)}`", best, f"{row.doc}. {rule}"]


def fields():
    sources = [recipe.ROW, *recipe.QUERIES]
    rows = sorted(recipe.table().values(), key=lambda row: sources.index(row.source))
    return "\n".join(
        f"### From `{source}`\n\n"
        + table(["Field", "Type", "At best", "Meaning"], map(field_row, group))
        for source, group in groupby(rows, lambda row: row.source)
    )


def events():
    return table(["Type", "Meaning"], ([f"`{kind}`", text] for kind, text in SUMMARIES.items()))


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


def commands(parent=None):
    parent = parent or click.Context(root_command, info_name="gjc-sdk", terminal_width=88)
    sections = []
    for name in parent.command.list_commands(parent):
        context = click.Context(parent.command.get_command(parent, name), parent, name)
        if isinstance(context.command, click.Group):
            sections.append(commands(context))
        else:
            title = context.command_path.removeprefix("gjc-sdk ")
            sections.append(f"## {title}\n\n```text\n{context.get_help()}\n```\n")
    return "\n".join(sections)


def api(module):
    names = set(import_module(module).__all__) - DOCUMENTED_ELSEWHERE.get(module, set())
    bare = "\n    options:\n      members: false\n      inherited_members: false"
    return "\n".join(
        f"::: {module}.{name}{bare * bool(BARE.fullmatch(name))}" for name in sorted(names)
    )


def on_page_markdown(markdown, **_):
    makers = {make.__name__: make for make in (fields, events, documents, commands, api)}
    return re.sub(
        r"<!-- generated: (\w+)(.*?) -->", lambda hit: makers[hit[1]](*hit[2].split()), markdown
    )
