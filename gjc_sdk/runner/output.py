"""A reply as typed data: asked for by a schema, and then parsed and checked strictly. No I/O."""

from __future__ import annotations

import dataclasses
import json
import re
import typing
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal

import attrs

from gjc_sdk._base.json import JsonObject, copy_of
from gjc_sdk._base.text import excerpt
from gjc_sdk.core import first_breach
from gjc_sdk.errors import UsageError

OutputType = type[Any] | Mapping[str, Any]
"""An attrs class, a dataclass or a JSON Schema."""

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
_FENCED = re.compile(r"^```[\w]*[ \t]*\r?\n(.*?)^```[ \t]*\r?$", re.MULTILINE | re.DOTALL)
# A value starts a line or follows a sentence. After a comma, an opening bracket or a key it would
# be a part of a larger one.
_OPENING = re.compile(r'(?!(?<="):)(?:[^\s,\[{][ \t\r]*+\n|[.:!] )\s*+(?=[\[{])')


class OutputShape:
    """What a caller wants the reply to be."""

    def __init__(self, wanted: OutputType) -> None:
        self._class = None if isinstance(wanted, Mapping) else wanted
        if self._class is not None and not _fields_of(self._class):
            raise _unusable("it must be an attrs class, a dataclass or a JSON Schema")
        self.schema = copy_of(dict(wanted)) if isinstance(wanted, Mapping) else _schema(wanted, ())
        try:
            first_breach(self.schema, None)
        except ValueError as cause:
            raise _unusable(cause) from None

    def ask(self, prompt: str) -> str:
        return (
            f"{prompt}\n\nWhen you are done, make your last message one JSON value and nothing "
            f"else. It must fit this JSON Schema:\n{json.dumps(self.schema)}"
        )

    def read(self, reply: str) -> Any:
        """Return the reply's data, or raise `ValueError` with the cause.

        The data is the value that ends the reply, bare or fenced. What stands before it may be
        a quotation, so it is never taken. Nothing is mended.
        """
        try:
            text = _closing_value(reply.strip())
            data = json.loads(text, object_pairs_hook=_object, parse_constant=_refuse)
            data = copy_of(data)  # A number such as 1e999 is no JSON data either.
        except (ValueError, RecursionError) as error:
            raise ValueError(f"its end is not JSON ({error})") from None
        if (breach := first_breach(self.schema, data)) is not None:
            raise ValueError(f"{excerpt(breach.json_path)}: {excerpt(breach.message)}")
        return data

    def stands_alone(self, reply: str) -> bool:
        """Say whether a reply has no words that could make its value an example."""
        reply = reply.strip()
        if reply.startswith("```"):
            return len(_FENCED.findall(reply)) == 1
        return _closing_value(reply) == reply

    def build(self, data: Any) -> Any:
        """Make the caller's class of checked data, or raise `ValueError` if the class refuses."""
        if self._class is None:
            return data
        import cattrs  # Slow to load.
        from cattrs.strategies import configure_union_passthrough

        converter = cattrs.Converter(detailed_validation=False)
        configure_union_passthrough(str | int | float | bool | None, converter)
        try:
            return converter.structure(data, self._class)
        except Exception as error:  # The class's own validators can raise anything.
            raise ValueError(excerpt(str(error.args[0] if error.args else error))) from error


def _closing_value(reply: str) -> str:
    blocks = list(_FENCED.finditer(reply))
    if blocks and blocks[-1].end() == len(reply):
        return blocks[-1][1]
    for line in _OPENING.finditer(reply):
        with suppress(ValueError):
            if json.JSONDecoder().raw_decode(reply, line.end())[1] == len(reply):
                return reply[line.end() :]
    return reply


def _object(pairs: list[tuple[str, Any]]) -> JsonObject:
    if len(made := dict(pairs)) < len(pairs):
        raise ValueError("an object has a key twice")
    return made


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a number")


def _unusable(cause: object) -> UsageError:
    return UsageError("invalid_argument", f"output cannot be used: {cause}.")


def _fields_of(cls: Any) -> dict[str, bool]:
    """Give a class's attributes, each with whether it is required."""
    if isinstance(cls, type) and attrs.has(cls):
        return {a.name: a.default is attrs.NOTHING for a in attrs.fields(cls) if a.init}
    if isinstance(cls, type) and dataclasses.is_dataclass(cls):
        unset = dataclasses.MISSING
        fields = [field for field in dataclasses.fields(cls) if field.init]
        return {f.name: f.default is unset and f.default_factory is unset for f in fields}
    return {}


def _schema(kind: Any, within: tuple[type, ...]) -> JsonObject:
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if kind is Any:
        return {}
    if kind in _SCALARS:
        return {"type": _SCALARS[kind]}
    if origin is Literal or (isinstance(kind, type) and issubclass(kind, Enum)):
        return {"enum": [getattr(value, "value", value) for value in arguments or kind]}
    if origin in (typing.Union, UnionType):
        return {"anyOf": [_schema(argument, within) for argument in arguments]}
    if origin in (list, Sequence) or (origin is tuple and arguments[1:] == (...,)):
        return {"type": "array", "items": _schema(arguments[0], within) if arguments else {}}
    if origin in (dict, Mapping) and arguments[:1] in ((), (str,)):
        values = _schema(arguments[1], within) if arguments else {}
        return {"type": "object", "additionalProperties": values}
    if not (fields := _fields_of(kind)) or kind in within:
        raise _unusable(f"JSON has no plain form for {kind!r}. Give a JSON Schema instead")
    try:
        hints = typing.get_type_hints(kind)
    except NameError as error:
        raise _unusable(error) from None
    return {
        "type": "object",
        "properties": {name: _schema(hints.get(name, Any), (*within, kind)) for name in fields},
        "required": [name for name, is_required in fields.items() if is_required],
        "additionalProperties": False,
    }
