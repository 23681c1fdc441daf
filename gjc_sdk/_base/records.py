"""Conversion at the edges: GJC's wire shapes in, our JSON documents out and back.

Records are frozen attrs classes. An attribute comes from the wire key of its own name, unless
`wire` gives other paths. Nothing is coerced. An optional attribute of the wrong type keeps its
default, and its raw value goes into `extra` with the keys that we do not know.
"""

from __future__ import annotations

import functools
import json
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import attrs

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.text import decode, scrub
from gjc_sdk.errors import UsageError

if TYPE_CHECKING:
    import cattrs

T = TypeVar("T")
_Hook = Callable[[Any, Any], Any]

ABSENT: Any = object()
MISFIT = (TypeError, ValueError, KeyError, OverflowError)
"""What a conversion raises when the data does not fit the type."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def wire(
    *paths: str,
    default: Any = attrs.NOTHING,
    strict: bool = False,
    key: str | None = None,
    hidden: bool = False,
) -> Any:
    """Declare an attribute that the wire, or our documents, spell differently.

    Args:
        paths: Dotted wire paths; the first that is present counts. `""` is the whole object.
        default: The value when no path is present, or the value there has the wrong type.
        strict: A wrong type makes the whole record unreadable, for flags that guard a write.
        key: The attribute's name in our documents.
        hidden: Leave it out of reprs, comparisons and documents.
    """
    metadata = {"paths": paths, "strict": strict, "key": key, "hidden": hidden}
    return attrs.field(default=default, metadata=metadata, repr=not hidden, eq=not hidden)


def extras() -> Any:
    """Declare the `extra` attribute, which keeps what no other attribute could take."""
    return attrs.field(factory=dict, repr=False, hash=False)


def value_at(raw: Mapping[str, Any], path: str) -> Any:
    """Return what lies at a dotted path, or `ABSENT`."""
    value: Any = raw
    for key in path.split(".") if path else ():
        if not isinstance(value, dict) or key not in value:
            return ABSENT
        value = value[key]
    return value


def leftovers(raw: Mapping[str, Any], taken: Iterable[str]) -> JsonObject:
    """Return what remains of an object without these dotted paths."""
    below: dict[str, list[str]] = {}
    for path in taken:
        head, _, rest = path.partition(".")
        below.setdefault(head, []).append(rest)
    kept = {}
    for key, value in raw.items():
        if key not in below:
            kept[key] = value
        elif "" not in below[key]:
            rest_of_it = leftovers(value, below[key]) if isinstance(value, dict) else value
            if rest_of_it not in ({}, None):
                kept[key] = rest_of_it
    return kept


def from_wire(raw: object, kind: type[T]) -> T:
    """Read a value as GJC sends it, or raise one of `MISFIT`."""
    return _wire_converter().structure(raw, kind)


def readable(items: Iterable[object], kind: type[T]) -> tuple[tuple[T, ...], list[Any]]:
    """Split wire items into records and the raw items that would not make one."""
    records, misfits = [], []
    for item in items:
        try:
            records.append(from_wire(item, kind))
        except MISFIT:
            misfits.append(item)
    return tuple(records), misfits


def to_plain(value: object) -> Any:
    """Turn records, fields and times into what `json.dumps` takes."""
    return _document_converter().unstructure(value)


def from_plain(plain: object, kind: type[T]) -> T:
    """Undo `to_plain`, or raise one of `MISFIT`."""
    return _document_converter().structure(plain, kind)


class Argument:
    """A record that a verb takes.

    Agent frameworks build a pydantic model from a function's hints. This lets them: a record is
    left out of the tool's schema, so a tool made from `send` takes a session as its id.
    """

    __slots__ = ()

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: object, _handler: object) -> JsonObject:
        return {"type": "is-instance", "cls": cls}

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: JsonObject, handler: Any) -> Any:
        if schema["type"] == "is-instance":
            raise import_module("pydantic_core").PydanticOmit
        return handler(schema)


class Storable(Argument):
    """A record that goes to JSON text and back without loss."""

    __slots__ = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the document as plain data."""
        raise NotImplementedError

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        """Read what `to_dict` returned."""
        raise NotImplementedError

    def to_json(self, *, indent: int | None = None) -> str:
        """Return the document as JSON text."""
        return json.dumps(self.to_dict(), indent=indent, allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json` returned."""
        return cls.from_dict(parse_document(text))


def parse_document(text: str | bytes) -> Any:
    if isinstance(text, bytes):
        text = decode(text, "The document")
    try:
        return json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise UsageError("invalid_document", f"This document is not JSON: {error}.") from None


class Document(Storable):
    """A record whose JSON has a schema's name and a version."""

    __slots__ = ()
    schema: ClassVar[str]
    version: ClassVar[int] = 1
    _upgrades: ClassVar[Mapping[int, Callable[[JsonObject], JsonObject]]] = {}
    """By each earlier version, what turns its keys into those of the next."""

    def to_dict(self) -> dict[str, Any]:
        """Return the document as plain data."""
        return {"schema": self.schema, "version": self.version, **self._body()}

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        """Read what `to_dict` returned, in this release or an earlier one."""
        with reading(cls):
            return cls._from_body(upgraded(document, cls))

    def _body(self) -> JsonObject:
        body: JsonObject = to_plain(self)
        return body

    @classmethod
    def _from_body(cls, body: Mapping[str, Any]) -> Self:
        return from_plain(body, cls)


def upgraded(document: Mapping[str, Any], kind: type[Document]) -> JsonObject:
    """Return a document's keys as its newest version has them."""
    if not isinstance(document, Mapping) or document.get("schema") != kind.schema:
        raise UsageError("invalid_document", f"This is not a {kind.schema} document.")
    version, body = document.get("version"), dict(document)
    if type(version) is not int or version not in (*kind._upgrades, kind.version):
        raise UsageError(
            "unsupported_version",
            f"This {kind.schema} document is not of version {kind.version}. Upgrade gjc-sdk.",
        )
    for earlier in range(version, kind.version):
        body = kind._upgrades[earlier](body)
    return body | {"version": kind.version}


@contextmanager
def reading(kind: type[Document]) -> Iterator[None]:
    """Turn data that does not fit a document into an error that says so."""
    try:
        yield
    except UsageError:
        raise
    except (*MISFIT, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise UsageError(
            "invalid_document", f"This {kind.schema} document is damaged: {cause}."
        ) from error


class Result(Document):
    """A document that says whether all went well. It is true only then."""

    __slots__ = ()

    @property
    def ok(self) -> bool:
        raise NotImplementedError

    def __bool__(self) -> bool:
        return self.ok


def _exactly(*kinds: type) -> _Hook:
    def hook(value: object, _: object = None) -> Any:
        if type(value) not in kinds:
            raise TypeError(f"expected {kinds[-1].__name__}, found {type(value).__name__}")
        return value

    return hook


def _moment(value: object, _: object = None) -> datetime:
    if type(value) is int or type(value) is float:
        return _EPOCH + timedelta(milliseconds=value)
    moment = datetime.fromisoformat(_exactly(str)(value, None))
    if moment.tzinfo is None:
        raise ValueError("a time has no zone")
    return moment.astimezone(UTC)


def _has_origin(*origins: object) -> Callable[[Any], bool]:
    return lambda kind: typing.get_origin(kind) in origins


def _strict_converter() -> cattrs.Converter:
    """Start a converter without cattrs's coercions, by which `"false"` would be true."""
    import cattrs  # Slow to load, and not needed until the first reply.

    converter = cattrs.Converter(
        detailed_validation=False, unstruct_collection_overrides={tuple: list}
    )
    for kind, hook in {
        bool: _exactly(bool),
        int: _exactly(int),
        float: _exactly(int, float),
        str: _exactly(str),
        datetime: _moment,
    }.items():
        converter.register_structure_hook(kind, hook)
    # Or the hook for `str` would take these too.
    converter.register_structure_hook(StrEnum, lambda value, members: members(value))

    def sequence_hook(kind: Any) -> _Hook:
        item_kind = typing.get_args(kind)[0]
        hook = converter.get_structure_hook(item_kind)
        return lambda items, _: tuple(hook(item, item_kind) for item in _exactly(list)(items, None))

    converter.register_structure_hook_factory(_has_origin(tuple), sequence_hook)
    converter.register_structure_hook_func(
        lambda kind: kind in (Mapping[str, Any], JsonObject), _exactly(dict)
    )
    return converter


@functools.cache
def _wire_converter() -> cattrs.Converter:
    converter = _strict_converter()

    def record_hook(cls: Any) -> _Hook:
        attributes = attrs.fields(attrs.resolve_types(cls))
        keeps_extra = any(attribute.name == "extra" for attribute in attributes)
        plan = [
            (a, a.metadata.get("paths") or (a.name,), converter.get_structure_hook(a.type))
            for a in attributes
            if a.name != "extra"
        ]

        def hook(raw: Any, _: object) -> Any:
            _exactly(dict)(raw, None)
            values, taken = {}, []
            for attribute, paths, convert in plan:
                for path in paths:
                    if (value := value_at(raw, path)) is not ABSENT:
                        try:
                            values[attribute.alias] = convert(value, attribute.type)
                            taken.append(path)
                        except MISFIT:
                            if attribute.metadata.get("strict"):
                                raise
                        break
            if keeps_extra:
                values["extra"] = scrub(leftovers(raw, taken), keep_text=True)
            return cls(**values)

        return hook

    converter.register_structure_hook_factory(attrs.has, record_hook)
    return converter


@functools.cache
def _document_converter() -> cattrs.Converter:
    from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

    converter = _strict_converter()

    def overrides(cls: Any) -> dict[str, Any]:
        return {
            a.name: override(
                rename=a.metadata.get("key"),
                omit=a.metadata.get("hidden") or None,
                omit_if_default=a.name == "extra",
            )
            for a in attrs.fields(cls)
        }

    def is_self_made(kind: Any) -> bool:
        # A document that builds its own body is nested whole, with its schema and version.
        return isinstance(kind, type) and "_body" in vars(kind)

    def is_field(kind: Any) -> bool:
        return hasattr(typing.get_origin(kind) or kind, "_to_plain")

    converter.register_unstructure_hook(
        datetime, lambda moment: moment.astimezone(UTC).isoformat().replace("+00:00", "Z")
    )
    converter.register_unstructure_hook_factory(
        attrs.has, lambda cls: make_dict_unstructure_fn(cls, converter, **overrides(cls))
    )
    converter.register_structure_hook_factory(
        attrs.has, lambda cls: make_dict_structure_fn(cls, converter, **overrides(cls))
    )
    converter.register_unstructure_hook_func(is_self_made, lambda document: document.to_dict())
    converter.register_structure_hook_func(is_self_made, lambda plain, cls: cls.from_dict(plain))
    converter.register_unstructure_hook_func(is_field, lambda field: field._to_plain())
    converter.register_structure_hook_func(
        is_field, lambda plain, kind: kind._from_plain(plain, *typing.get_args(kind))
    )
    return converter
