"""What a release promises: names, signatures, flags and documents. Add to these; never change."""

import inspect
import json
import os
import re
import runpy
from enum import Enum
from importlib import import_module

import click
import pytest
from jsonschema import Draft202012Validator, ValidationError

from gjc_sdk.cli.main import gjc_sdk as root_command
from tests.support.docs import ROOT
from tests.support.schemas import FOLDER, conforming
from tests.support.signatures import call

PINNED = ROOT / "tests" / "docs" / "public.txt"
PACKAGES = ["", ".afk", ".coordinator", ".hermes", ".testing", ".watch", ".webhook"]


def members(name, thing):
    if not inspect.isclass(thing):
        return [call(name, thing)]
    if issubclass(thing, Enum):
        return [f"{name}.{member.name} = {member.value}" for member in thing]
    ours = [base for base in thing.__mro__ if base.__module__.startswith("gjc_sdk")]
    public = sorted({key for base in ours for key in vars(base) if not key.startswith("_")})
    methods = [key for key in public if inspect.isroutine(getattr(thing, key))]
    values = [key for key in public if key not in methods]
    return [
        call(name, thing.__init__) if inspect.isfunction(thing.__init__) else name,
        *([f"{name} has {' '.join(values)}"] if values else []),
        *(call(f"{name}.{key}", getattr(thing, key)) for key in methods),
    ]


def flags(name, command):
    words = [p.opts[0] if isinstance(p, click.Option) else p.name.upper() for p in command.params]
    yield " ".join([name, *words])
    for child in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from flags(f"{name} {child}", command.get_command(None, child))


def test_the_public_names_and_flags_are_the_pinned_ones():
    modules = [import_module(f"gjc_sdk{package}") for package in PACKAGES]
    lines, first = [], {}
    for module in modules:
        for key in module.__all__:
            name, thing = f"{module.__name__}.{key}", getattr(module, key)
            is_new = first.setdefault(thing, name) == name
            lines += members(name, thing) if is_new else [f"{name} is {first[thing]}"]
    lines += flags("gjc-sdk", root_command)
    if os.environ.get("PIN_PUBLIC_NAMES"):
        PINNED.write_text("\n".join(lines) + "\n")

    assert lines == PINNED.read_text().splitlines()


def test_the_published_schemas_are_those_of_the_records():
    generated = runpy.run_path(ROOT / "docs" / "_generate" / "schemas.py")["every_schema"]()

    assert {path.stem: json.loads(path.read_text()) for path in FOLDER.iterdir()} == generated
    for schema in generated.values():
        Draft202012Validator.check_schema(schema)


def test_every_document_has_a_schema():
    source = "".join(path.read_text() for path in (ROOT / "gjc_sdk").rglob("*.py"))
    named = set(re.findall(r'"(gjc-sdk\.[a-z-]+)"', source))

    assert named == {path.stem for path in FOLDER.iterdir()}


@pytest.mark.parametrize(
    "damage",
    [{"label": "unknown"}, {"label": "sure"}, {"value": "3"}, {"stranger": 1}],
    ids=str,
)
def test_a_schema_refuses_what_a_snapshot_never_holds(connect, session, damage):
    document = conforming(connect().snapshot().to_dict())
    document["fields"]["stats.input"] |= damage

    with pytest.raises(ValidationError):
        conforming(document)
