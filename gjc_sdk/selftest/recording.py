"""Turn the logs of `tap.py` into recordings that are fit to publish: a JSON file a call."""

from __future__ import annotations

import json
import re
import socket
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from gjc_sdk import UsageError
from gjc_sdk._base.json import JsonObject, object_at
from gjc_sdk._base.text import scrub
from gjc_sdk.selftest.report import Selftest
from gjc_sdk.selftest.scratch import Scratch

REPORT = "selftest.json"

_MARKS = "checks"
_MAX_TEXT = 500
_MAX_ITEMS = 30
_SHORTENED = (
    f"Texts were cut at {_MAX_TEXT} characters. After its first {_MAX_ITEMS} items, a list keeps "
    "only those with a new key or type."
)
_HOME = "/home/dev"
# Only text is hidden under these keys: `tokens` and `maxTokens` are counts.
_PRIVATE_KEY = re.compile(
    r"token$|secret|password|credential|authorization|api_?key|^mac$|system_?prompt", re.I
)
_OTHER_PATH = re.compile(rf"(?<![\w.~/<>*-])(?!{_HOME}\b)/(?:[\w.@+-]+/)+[\w.@+-]*")
# What changes from one poll to the next although nothing has happened.
_VOLATILE = re.compile(r'"(?:id|revision|indexSeq|at|\w+At|\w+_at)": ?(?:"[^"]*"|[\d.]+)')


def prepare(directory: Path) -> None:
    """Make sure, before the checks run, that the record can be written and replaces nothing."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        is_empty = not any(directory.iterdir())
        if is_empty:
            (directory / REPORT).touch()
            (directory / REPORT).unlink()
    except OSError as error:
        message = f"Cannot record into {directory}: {error.strerror}."
        raise UsageError("invalid_argument", message) from None
    if not is_empty:
        raise UsageError("invalid_argument", f"{directory} is not empty. Name a new directory.")


def mark(logs: Path, check: str) -> None:
    """Note that the calls in this folder of logs belong to this check from now on."""
    with (logs / _MARKS).open("a") as marks:
        marks.write(json.dumps([time.time(), check]) + "\n")


def write(directory: Path, scratch: Scratch, report: Selftest, gjc: Sequence[str]) -> None:
    """Write the report, and a folder of calls for each check that ran."""
    places = {str(scratch.home): _HOME, str(scratch.root): _HOME, gjc[0]: "gjc"}
    places |= {sys.executable: "python"}
    # One by one, or the list of checks would be shortened as any other is.
    whole, clean = report.to_dict(), Anonymiser(places).clean
    _save(directory / REPORT, clean(whole) | {"checks": list(map(clean, whole["checks"]))})
    for logs in scratch.taps.glob("*"):
        marks = [json.loads(line) for line in (logs / _MARKS).read_text().splitlines()]
        timed = [call for log in logs.glob("*.log") for call in _calls(log, len(gjc))]
        calls = defaultdict(list)
        for at, call in sorted(timed, key=lambda each: each[0]):
            begun = [check for since, check in marks if since <= at]
            calls[begun[-1] if begun else marks[0][1]].append(call)
        for check in calls:
            _write_calls(directory / check, calls[check], places)


def _write_calls(folder: Path, calls: Sequence[JsonObject], places: Mapping[str, str]) -> None:
    last: dict[str, str] = {}
    number = 0
    for raw in calls:
        cleaner = Anonymiser(places)
        call = cleaner.clean(raw)
        name, gist = name_of(call), _VOLATILE.sub("", json.dumps(call).replace('\\"', '"'))
        if last.get(name) == gist:
            continue
        last[name], number = gist, number + 1
        if cleaner.shortened:
            call["edited"] = f"{call.get('edited', '')} {_SHORTENED}".strip()
        file = re.sub(r"[^\w.]+", "-", name).strip("-")
        _save(folder / f"{number:02}-{file}.json", call)


def name_of(call: Mapping[str, Any]) -> str:
    """Return the query, operation, tool or command that a recorded call is."""
    request = object_at(call.get("request"))
    params = object_at(request, "params")
    for place in (object_at(params, "arguments"), request):
        if named := place.get("query") or place.get("operation"):
            return str(named)
    if request:
        return str(params.get("name") or request.get("method") or request.get("type"))
    if "frames" in call:
        return "events"
    flag = re.search(r"--(?:query|op)[= ](\S+)|--(help|version)\b", " ".join(call["argv"]))
    return flag[1] or flag[2] if flag else " ".join(call["argv"][2:4])


def shape(value: object, path: str = "") -> set[str]:
    """Return every path in a JSON value, with its type. The items of a list share one path."""
    if isinstance(value, dict):
        return {f"{path}: object"}.union(*(shape(v, f"{path}.{k}") for k, v in value.items()))
    if isinstance(value, list):
        # A session's tree nests one level for each entry.
        inner = path.removesuffix(".children") if path.endswith("[].children") else f"{path}[]"
        return {f"{path}: list"}.union(*(shape(item, inner) for item in value))
    return {f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"}


class Anonymiser:
    """Takes paths, credentials and the system prompt out of JSON, and keeps its shape."""

    def __init__(self, places: Mapping[str, str]) -> None:
        self.shortened = False
        self._places = places

    def clean(self, value: Any) -> Any:
        return self._walk(value, self._text)

    def _walk(self, value: Any, text: Callable[[str], str]) -> Any:
        if isinstance(value, dict):
            return {
                self._text(key): self._walk(item, _hidden if _is_private(key, value) else text)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._walk(item, text) for item in self._sample(value)]
        return text(value) if isinstance(value, str) else value

    def _sample(self, items: list[Any]) -> list[Any]:
        if len(items) <= _MAX_ITEMS:
            return items
        kept: list[Any] = []
        seen: set[str] = set()
        for item in items:
            if len(kept) < _MAX_ITEMS or not shape(item) <= seen:
                kept.append(item)
                seen |= shape(item)
        self.shortened |= len(kept) < len(items)
        return kept

    def _text(self, text: str) -> str:
        # A tool's result, and a cursor, are JSON inside a string.
        if text.startswith("{") and isinstance(inner := _parsed(text), dict):
            return json.dumps(self.clean(inner), separators=(",", ":"))
        for place, stand_in in self._places.items():
            text = text.replace(place, stand_in)
        if len(text) > _MAX_TEXT:
            self.shortened, text = True, text[:_MAX_TEXT]
        return "<host>" if text == socket.gethostname() else _hide_paths(scrub(text))


def _is_private(key: str, parent: Mapping[str, Any]) -> bool:
    # A message that GJC shows only to the model counts as part of its system prompt.
    is_reminder = key == "content" and parent.get("display") is False
    return is_reminder or _PRIVATE_KEY.search(key) is not None


def _hidden(_: str) -> str:
    return "<removed>"


def _hide_paths(text: str) -> str:
    return _OTHER_PATH.sub("/path", text)


def _calls(log: Path, words: int) -> Iterator[tuple[float, JsonObject]]:
    """Yield the calls of one process, each with the time at which it was made."""
    lines = map(_parsed, log.read_text().splitlines())
    entries = [entry for entry in lines if isinstance(entry, list)]  # The last may be cut off.
    if not entries:
        return
    started, argv = entries[0][0], ["gjc", *entries[0][2][words:]]
    status = next((value for _, kind, value in entries if kind == "exit"), None)
    if "mcp-serve" not in argv and "serve" not in argv:
        said = {way: "".join(v for _, kind, v in entries if kind == way) for way in ("in", "out")}
        stdin = {"stdin": _parsed(said["in"])} if said["in"] else {}
        if status is not None:  # Otherwise the library withdrew the call.
            yield started, {"argv": argv, "exit": status, **stdin, "stdout": _parsed(said["out"])}
        return
    waiting: dict[str, JsonObject] = {}
    frames = []
    for at, kind, line in entries[1:]:
        message = _parsed(line) if kind != "exit" else None
        key = repr(object_at(message).get("id"))
        if kind == "in" and key != "None":
            waiting[key] = {"argv": argv, "exit": None, "request": message, "stdout": None}
            yield at, waiting[key]  # Its reply is filled in below.
        elif kind == "out" and key in waiting:
            waiting.pop(key)["stdout"] = message
        elif kind == "out":
            frames.append(message)
    if frames:
        yield started, {"argv": argv, "exit": None, "frames": frames}


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _save(path: Path, document: object) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document, indent=2) + "\n")
