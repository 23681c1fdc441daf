"""What a release promises: names, signatures, flags and documents. Add to these; never change."""

import inspect
import json
import os
import re
import runpy
import typing
from enum import Enum

import click
import pytest
from jsonschema import Draft202012Validator, ValidationError

from gjc_sdk import Snapshot
from gjc_sdk.cli.main import gjc_sdk as root_command
from tests.support.docs import ROOT
from tests.support.public import attributes, exported, packages
from tests.support.schemas import FOLDER, conforming
from tests.support.signatures import call

PINNED = ROOT / "tests" / "docs" / "public.txt"


def members(name, thing):
    if typing.get_origin(thing) is typing.Literal:
        return [f"{name} takes {' '.join(map(str, typing.get_args(thing)))}"]
    if inspect.isfunction(thing):
        return [call(name, thing)]
    if not inspect.isclass(thing):
        return [name]
    if issubclass(thing, Enum):
        return [f"{name}.{member.name} = {member.value}" for member in thing]
    methods = [key for key in attributes(thing) if is_method(thing, key)]
    values = [key for key in attributes(thing) if key not in methods]
    has_init = inspect.isfunction(thing.__init__) and not getattr(thing, "_is_protocol", False)
    return [
        call(name, thing.__init__) if has_init else name,
        *([f"{name} has {' '.join(values)}"] if values else []),
        *(call(f"{name}.{key}", getattr(thing, key)) for key in methods),
    ]


def is_method(cls, key):
    member = getattr(cls, key, None)
    return inspect.isfunction(member) or inspect.ismethod(member)


def flags(name, command):
    words = [p.opts[0] if isinstance(p, click.Option) else p.name.upper() for p in command.params]
    yield " ".join([name, *words])
    for child in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from flags(f"{name} {child}", command.get_command(None, child))


def surface():
    lines, first = [], {}
    for name, thing in exported().items():
        known = first.setdefault(id(thing), name)
        lines += members(name, thing) if known == name else [f"{name} is {known}"]
    return [*lines, *flags("gjc-sdk", root_command)]


def test_the_public_names_and_flags_are_the_pinned_ones():
    if os.environ.get("PIN_PUBLIC_NAMES"):
        PINNED.write_text("\n".join(surface()) + "\n")

    assert surface() == PINNED.read_text().splitlines()


def test_the_pin_covers_the_core_packages_and_every_kind_of_attribute():
    pinned = {
        f"{words[0]}.{key}"
        for words in map(str.split, surface())
        for key in (words[2:] if words[1:2] == ["has"] else ())
    }

    assert {module.__name__ for module in packages()} >= {
        f"gjc_sdk.{name}" for name in ("classify", "discover", "inspect", "watch", "testing")
    }
    assert pinned >= {
        "gjc_sdk.Waited.met",
        "gjc_sdk.Hunk.text",
        "gjc_sdk.Outcome.ok",
        "gjc_sdk.GjcError.certainty",
        "gjc_sdk.CommandError.details",
        "gjc_sdk.Reference.kind",
        "gjc_sdk.inspect.StatsFields.cost",
        "gjc_sdk.testing.Call.argv",
    }


@pytest.mark.slow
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


def test_a_stored_snapshot_stays_valid_when_a_field_is_added(connect, session):
    current = connect(transport="resident").snapshot().to_dict()
    published = json.loads((FOLDER / "gjc-sdk.snapshot.json").read_text())
    earlier = current | {"fields": {"state": current["fields"]["state"]}}
    later = current | {"fields": current["fields"] | {"new.field": current["fields"]["state"]}}

    for document in (earlier, later):
        Draft202012Validator(published).validate(document)
    assert Snapshot.from_dict(earlier).stats.cost.label == "unknown"
    assert Snapshot.from_dict(later).fields["new.field"].require() == "idle"
