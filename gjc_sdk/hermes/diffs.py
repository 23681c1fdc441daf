"""Showing what changes in a file, without any value that the user put there.

A user's keys can stand anywhere in their settings, under any name. So no line of the file is ever
shown: a diff is an outline of the changed keys, with only the values that we write.
"""

from __future__ import annotations

import difflib
import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from gjc_sdk._base.records import ABSENT
from gjc_sdk._base.text import REDACTED

_NOT_SHOWN = "[not shown]"
_PRIVATE_KEYS = ("secret", "chat_id")
_INDENT = " " * 4


def of_text(path: Path, before: bytes, after: bytes) -> str:
    """Compare two releases of a file that is wholly ours."""
    old, new = (content.decode(errors="replace").splitlines() for content in (before, after))
    return _unified(path, old, new, context=0)


def of_settings(path: Path, before: Any, after: Any, ours: Collection[tuple[str, ...]]) -> str:
    """Compare two states of a settings file, in which we write what lies at the paths `ours`."""
    pairs = list(_outline(before, after, (), ours))
    old, new = ([pair[side] for pair in pairs if pair[side]] for side in (0, 1))
    return _unified(path, old, new, context=len(pairs))


def _unified(path: Path, old: list[str], new: list[str], context: int) -> str:
    return "\n".join(difflib.unified_diff(old, new, str(path), str(path), n=context, lineterm=""))


def _outline(
    before: Any, after: Any, above: tuple[str, ...], ours: Collection[tuple[str, ...]]
) -> Iterator[tuple[str, str]]:
    """Yield each line as it was and as it will be, with "" where there is none."""
    for key in {**before, **after}:
        old, new, path = before.get(key, ABSENT), after.get(key, ABSENT), (*above, key)
        if old is new or repr(old) == repr(new):
            continue
        label = f"{_INDENT * len(above)}{key}:"
        is_ours = any(path[: len(keys)] == keys for keys in ours)
        leads_to_ours = is_ours or any(keys[: len(path)] == path for keys in ours)
        if isinstance(new, dict) and (leads_to_ours or isinstance(old, dict)):
            yield "" if old is ABSENT else label, label
            yield from _outline(old if isinstance(old, dict) else {}, new, path, ours)
            continue
        if old is not ABSENT:
            yield f"{label} {_NOT_SHOWN}", ""
        if new is not ABSENT:
            yield "", f"{label} {_shown(key, old, new) if is_ours else '[as it was at first]'}"


def _shown(key: str, old: Any, new: Any) -> str:
    if key in _PRIVATE_KEYS:
        return REDACTED
    if isinstance(old, list) and isinstance(new, list) and old and new[: len(old)] == old:
        new = ["…", *new[len(old) :]]
    return json.dumps(new, ensure_ascii=False, default=str)
