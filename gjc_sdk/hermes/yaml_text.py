"""Changing single entries of a YAML file, and no other byte of it.

Even a round-trip dumper respells indentation, quotes and long lines. So ruamel.yaml only says
where an entry lies and spells the new one, and we splice that into the user's own text.
"""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Iterator
from typing import Any

import attrs
from ruamel.yaml import YAML, events
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.representer import SafeRepresenter

Keys = tuple[str, ...]

_BREAK = re.compile(r"\r\n|\r|\n")
_COLON = re.compile(r"[ \t]*:")
# Aliases can make a small file into a tree too large to compare, or an endless one.
_MAX_VALUES = 200_000


class _Constructor(SafeConstructor):
    def check_mapping_key(self, *_: Any, **__: Any) -> bool:
        return True  # Of a key given twice, Hermes takes the last.


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        style = "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=style)


_Representer.add_representer(str, _Representer.represent_text)


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.version = (1, 1)  # As Hermes reads it: `off` is false, and `010` is eight.
    yaml.Constructor, yaml.Representer = _Constructor, _Representer
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 2**20
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def load(text: str) -> Any:
    """Parse one document, or raise `YAMLError`, `ValueError` or `RecursionError`."""
    with warnings.catch_warnings(action="ignore"):
        data = _yaml().load(text)
    waiting = [data]
    for _ in range(_MAX_VALUES):
        if not waiting:
            return data
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting.extend(value.values() if isinstance(value, dict) else value)
    raise ValueError("too many values")


@attrs.define
class _Node:
    """Where a value lies. One that is left out, as in `key:`, lies nowhere and ends at 0."""

    start: int
    end: int
    column: int
    text: str | None = None
    flow: bool = False
    pairs: list[tuple[_Node, _Node]] = attrs.Factory(list)
    items: list[_Node] = attrs.Factory(list)

    def index(self, key: str) -> int | None:
        return max((i for i, pair in enumerate(self.pairs) if pair[0].text == key), default=None)


def _outline(text: str) -> _Node:
    stream = _yaml().parse(text)
    with warnings.catch_warnings(action="ignore"):
        first = next((event for event in stream if isinstance(event, events.NodeEvent)), None)
        return _Node(0, 0, 0) if first is None else _node(first, stream, text)


def _node(event: Any, stream: Iterator[Any], text: str) -> _Node:
    node = _Node(event.start_mark.index, event.end_mark.index, event.start_mark.column)
    if isinstance(event, events.ScalarEvent):
        node.text = event.value
        if node.start == node.end:
            node.end = 0
        elif last_break := re.search(rf"({_BREAK.pattern})\Z", text[node.start : node.end]):
            node.end -= len(last_break[0])
    elif isinstance(event, events.CollectionStartEvent):
        children = []
        while not isinstance(inner := next(stream), events.CollectionEndEvent):
            children.append(_node(inner, stream, text))
        node.flow = bool(event.flow_style)
        # The parser ends a block where the next begins, past the comments that belong to that.
        node.end = inner.end_mark.index if node.flow else max(child.end for child in children)
        node.end = max(node.end, event.end_mark.index)
        if isinstance(event, events.MappingStartEvent):
            node.pairs = list(zip(children[::2], children[1::2], strict=True))
        else:
            node.items = children
    return node


def put(text: str, path: Keys, value: Any) -> str:
    """Give `path` this value. A new key goes last among its siblings."""
    parent, depth = _outline(text), 0
    while (
        depth < len(path) - 1
        and (index := parent.index(path[depth])) is not None
        and parent.pairs[index][1].pairs
    ):
        parent, depth = parent.pairs[index][1], depth + 1
    for name in reversed(path[depth:]):
        value = {name: value}
    if not parent.pairs:
        text = text[: parent.start] + text[_line_end(text, parent.end) :] if parent.end else text
        gap = _newline(text) if text and text[-1] not in "\r\n" else ""
        return text + gap + _newline(text).join([*_block(value, 0), ""])
    index = parent.index(path[depth])
    key, old = parent.pairs[-1 if index is None else index]
    end = _end(text, key, old)
    if index is not None and (resized := _resized(text, old, value[path[depth]])):
        return resized
    if parent.flow:
        spelled = _dump(value, flow=True)[1:-1]
        before = text[:end] + ", " if index is None else text[: key.start]
        return before + spelled + text[end:]
    lines, line_end = _block(value, key.column), _line_end(text, end)
    if index is None:
        return text[:line_end] + _newline(text, end).join(["", *lines]) + text[line_end:]
    lines[0] = lines[0].lstrip(" ") + text[end:line_end]
    return text[: key.start] + _newline(text, end).join(lines) + text[line_end:]


def _resized(text: str, old: _Node, new: Any) -> str | None:
    """Add to the end of a list or take from it, if that is all that differs, keeping its layout."""
    shared = min(len(old.items), len(new)) if isinstance(new, list) else 0
    if not shared or [item.text for item in old.items[:shared]] != new[:shared]:
        return None
    kept, last = old.items[shared - 1], old.items[-1]
    added = [_dump([item], flow=True)[1:-1] for item in new[shared:]]
    if old.flow:
        return ", ".join([text[: kept.end], *added]) + text[last.end :]
    dash = text[kept.start - kept.column : kept.start]
    lines = [text[: _line_end(text, kept.end)], *(dash + item for item in added)]
    return _newline(text, last.end).join(lines) + text[_line_end(text, last.end) :]


def remove(text: str, path: Keys) -> str:
    """Take the entry at `path` out. Raises `KeyError` if it is not spelled out there."""
    parent, parent_key = _outline(text), None
    for name in path[:-1]:
        parent_key, parent = parent.pairs[_index(parent, name)]
    index = _index(parent, path[-1])
    key, value = parent.pairs[index]
    end = _end(text, key, value)
    if parent.flow:
        if len(parent.pairs) == 1:
            return text[: parent.start] + "{}" + text[parent.end :]
        if index == 0:
            return text[: key.start] + text[parent.pairs[1][0].start :]
        return text[: _end(text, *parent.pairs[index - 1])] + text[end:]
    start, line_end = key.start - key.column, _line_end(text, end)
    if found := _BREAK.match(text, line_end):
        text = text[:start] + text[found.end() :]
    else:
        text = re.sub(rf"({_BREAK.pattern})\Z", "", text[:start])
    if len(parent.pairs) > 1 or parent_key is None:
        return text
    # In places, Hermes fails on a section that is null.
    colon = _after_colon(text, parent_key)
    return text[:colon] + " {}" + text[colon:]


def _index(mapping: _Node, key: str) -> int:
    if (index := mapping.index(key)) is None:
        raise KeyError(key)
    return index


def _end(text: str, key: _Node, value: _Node) -> int:
    return value.end or _after_colon(text, key)


def _after_colon(text: str, key: _Node) -> int:
    return found.end() if (found := _COLON.match(text, key.end)) else key.end


def _line_end(text: str, position: int) -> int:
    return found.start() if (found := _BREAK.search(text, position)) else len(text)


def _newline(text: str, position: int = 0) -> str:
    """Return the line ending in use at a position. A file may mix them."""
    found = _BREAK.search(text, position) or _BREAK.search(text)
    return found[0] if found else "\n"


def _block(value: Any, column: int) -> list[str]:
    return [line and " " * column + line for line in _dump(value, flow=False).split("\n")]


def _dump(value: Any, *, flow: bool) -> str:
    yaml, spelled = _yaml(), io.StringIO()
    yaml.default_flow_style = flow
    yaml.dump(value, spelled)
    return spelled.getvalue().removeprefix("%YAML 1.1\n---").removesuffix("...\n").strip()
