"""Write a JSON Schema for each document into docs/schemas, from the records' own types."""

import inspect
import json
import pkgutil
import typing
from collections.abc import Mapping, Sequence
from datetime import datetime
from enum import Enum
from importlib import import_module
from pathlib import Path
from types import NoneType, UnionType

import attrs

import gjc_sdk
from gjc_sdk import Field, GjcError, Label, Snapshot
from gjc_sdk._base.records import Document
from gjc_sdk.errors import Certainty
from gjc_sdk.inspect import recipe
from gjc_sdk.runner.logbook import Bookmark
from gjc_sdk.runner.results import TaskResult
from gjc_sdk.webhook import settings

FOLDER = Path(__file__).parents[1] / "schemas"

TEXT = {"type": "string"}
TEXTS = {"type": "array", "items": TEXT}
TIME = {"type": "string", "format": "date-time"}
SCALARS = {
    str: TEXT,
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    NoneType: {"type": "null"},
    datetime: TIME,
    typing.Any: {},
}


def record(required, optional=()):
    return {"type": "object", "required": [*required], "properties": required | dict(optional)}


def document(name, body, version=1):
    head = {"schema": {"const": name}, "version": {"const": version}}
    required = [*head, *body["required"]]
    return body | {"required": required, "properties": head | body["properties"]}


class Schema:
    """One file: the schemas of types, and the definitions that they refer to."""

    def __init__(self):
        self.definitions = {}

    def of(self, kind):
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if kind in SCALARS:
            return SCALARS[kind]
        if origin is Field:
            value = {"properties": {"value": self.of(arguments[0])}}
            return self.defined("Field", self.field) | value
        if origin in (tuple, Sequence):
            return {"type": "array", "items": self.of(arguments[0])}
        if origin in (Mapping, dict):
            return {"type": "object", "additionalProperties": self.of(arguments[1])}
        if origin in (typing.Union, UnionType):
            return {"anyOf": [self.of(argument) for argument in arguments]}
        if origin is typing.Literal:
            return {"enum": [*arguments]}
        if issubclass(kind, Enum):
            return {"enum": [member.value for member in kind]}
        if kind is Snapshot:
            return self.defined("Snapshot", lambda: document(kind.schema, self.body(kind)))
        if kind is GjcError:
            return self.defined("Error", lambda: document("gjc-sdk.error", self.error()))
        return self.defined(kind.__name__, lambda: self.body(kind))

    def defined(self, name, make):
        schema = make()
        assert self.definitions.setdefault(name, schema) == schema, f"two records are {name}"
        return {"$ref": f"#/$defs/{name}"}

    def body(self, cls):
        if issubclass(cls, tuple):
            hints = typing.get_type_hints(cls)
            return record({name: self.of(hints[name]) for name in cls._fields})
        keys = {
            a.metadata.get("key") or a.name: self.of(a.type)
            for a in attrs.fields(attrs.resolve_types(cls))
            if not a.metadata.get("hidden")
        }
        # A key with a default may be absent: so it is from what an earlier release stored.
        optional = {
            a.metadata.get("key") or a.name
            for a in attrs.fields(cls)
            if a.default is not attrs.NOTHING
        }
        if cls is Snapshot:
            fields = {name: self.of(Field[row.kind]) for name, row in recipe.table().items()}
            errors = self.of(Mapping[str, GjcError])
            keys |= {"atomic": {"const": False}, "errors": errors}
            keys["fields"] = record({"state": fields.pop("state")}, fields)
        elif cls is gjc_sdk.Snapshots:
            keys["errors"] = self.of(tuple[GjcError, ...])
        return record(keys) | {"required": [key for key in keys if key not in optional]}

    def whole(self, cls):
        """A task's file is its result's document, with one more key."""
        body = self.body(cls)
        if issubclass(cls, TaskResult):
            body["properties"] |= {"progress": self.of(Bookmark)}
        return body

    def field(self):
        return record(
            {"label": self.of(Label), "source": TEXT, "observed_at": TIME},
            {"value": {}, "reason": TEXT, "earlier_reason": TEXT, "inputs": TEXTS},
        ) | {
            "if": {"properties": {"label": {"enum": ["unavailable", "unknown"]}}},
            "then": {"not": {"required": ["value"]}},
            "else": {"required": ["value"]},
        }

    def settings(self):
        return record({}, self.body(settings.Settings)["properties"])

    def error(self):
        reference = record({"kind": TEXT, "value": TEXT})
        step = record(
            {"description": TEXT, "disruption": TEXT}
            | {"requires_confirmation": SCALARS[bool], "argv": TEXTS}
        )
        return record(
            {"code": TEXT, "message": TEXT},
            dict.fromkeys(["op_ref", "session_id", "category", "retryability", "who_acts"], TEXT)
            | {"certainty": self.of(Certainty), "candidates": TEXTS, "diagnostics": TEXTS}
            | {"details": {"type": "object"}}
            | {"references": {"type": "array", "items": reference}}
            | {"next_steps": {"type": "array", "items": step}},
        )


def file(name, description, make_body, version=1):
    schema = Schema()
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": name,
        "description": description,
        **document(name, make_body(schema), version),
        **({"$defs": schema.definitions} if schema.definitions else {}),
    }


def descendants(cls):
    for child in cls.__subclasses__():
        yield child
        yield from descendants(child)


def every_schema():
    """Return each document's schema, by the document's name."""
    for module in pkgutil.walk_packages(gjc_sdk.__path__, "gjc_sdk."):
        if not module.name.startswith(("gjc_sdk.testing", "gjc_sdk.__main__")):
            import_module(module.name)
    files = [
        file("gjc-sdk.error", "A failure. Keys that do not apply are left out.", Schema.error),
        file("gjc-sdk.field", "A read whose result is one labelled value.", Schema.field),
        file("gjc-sdk.files", "The files that were written.", lambda _: record({"paths": TEXTS})),
        file(settings.SCHEMA, "Where a sender's events go.", Schema.settings, settings.VERSION),
    ]
    for cls in set(descendants(Document)) - {Field}:
        # For slots, attrs replaces a class, and the first one lingers until it is collected.
        if "schema" in vars(cls) and getattr(import_module(cls.__module__), cls.__name__) is cls:
            summary = " ".join(inspect.getdoc(cls).split("\n\n")[0].split())
            files.append(file(cls.schema, summary, lambda s, cls=cls: s.whole(cls), cls.version))
    return {schema["title"]: schema for schema in files}


def laid_out(value, indent=""):
    """Return JSON in which whatever is short stays on one line, so that a diff can be read."""
    if len(text := json.dumps(value)) <= 100 or not isinstance(value, dict):
        return text
    inner = indent + "  "
    lines = (f"{inner}{json.dumps(key)}: {laid_out(item, inner)}" for key, item in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


if __name__ == "__main__":
    for name, schema in every_schema().items():
        (FOLDER / f"{name}.json").write_text(laid_out(schema) + "\n")
