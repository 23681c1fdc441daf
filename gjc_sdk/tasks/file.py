"""Reading a tasks file. Every mistake is refused with its line, before anything starts."""

from __future__ import annotations

import difflib
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from gjc_sdk._base.files import read_text
from gjc_sdk._base.text import excerpt, printable
from gjc_sdk.errors import UsageError
from gjc_sdk.operate.inputs import MAX_TEXT_BYTES
from gjc_sdk.tasks.spec import TaskSpec, check, first_clash, git_directory, seconds_in

MAX_FILE_BYTES = 4 * 2**20

_KEYS = (*attrs.fields_dict(TaskSpec), "prompt_file")
_FLAGS = ("parallel", "max_total_cost", "timeout", "until", "allow", "transport")
_STRING_OR_COMMENT = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#[^\n]*''', re.DOTALL
)
_KEY_LINE = re.compile(r"""\s*(?P<table>\[*)\s*["']?(?P<key>[^\s"'=.\[\]]+)["']?\s*[=.\]]""")


def read_tasks(path: Path, defaults: Mapping[str, Any] | None = None) -> list[TaskSpec]:
    """Read a file's tasks. `defaults` replace those at its top, and not a task's own keys."""
    return _TasksFile(path, _read(path, MAX_FILE_BYTES)).tasks(defaults or {})


def _read(path: Path, limit: int) -> str:
    return re.sub(r"\r\n?", "\n", read_text(path, limit=limit))


def _normal(key: str) -> str:
    return key.lower().replace("-", "_")


@attrs.frozen
class _TasksFile:
    """Its methods take the `number` of a table: that of a task from 1, or 0 for the defaults."""

    path: Path
    text: str

    def tasks(self, defaults: Mapping[str, Any]) -> list[TaskSpec]:
        try:
            document = tomllib.loads(self.text)
        except (ValueError, RecursionError) as error:
            message = f"{self.path} is not valid TOML: {excerpt(str(error))}."
            if hit := re.search(r"at line (\d+), column (\d+)", str(error)):
                rest = self.text.split("\n")[int(hit[1]) - 1][int(hit[2]) - 1 :]
                # Spelt out, since a curly quote or a no-break space looks like the right one.
                message += f" From there it reads: {ascii(rest[:30])[1:-1]}" * bool(rest)
            raise UsageError("invalid_tasks", message) from None
        top = self._by_normal_key(0, document)
        tables = top.pop("task", [])
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise self._mistake(0, "task", "Start each task with [[task]], in double brackets.")
        if "name" in top:
            raise self._mistake(0, "name", "A name belongs under a [[task]] line.")
        shared = self._values(0, top) | dict(defaults)
        if not tables:
            raise self._mistake(0, None, "It has no tasks. Start each one with a [[task]] line.")
        tasks = []
        for number, table in enumerate(tables, 1):
            values = shared | self._values(number, self._by_normal_key(number, table))
            for key, wanted in (("name", "a name"), ("prompt", "a prompt or a prompt_file")):
                if key not in values:
                    raise self._mistake(number, None, f"This task needs {wanted}.")
            tasks.append(TaskSpec(**values))
        if clash := first_clash(task.name for task in tasks):
            raise self._mistake(clash[0] + 1, "name", clash[1])
        return tasks

    def _by_normal_key(self, number: int, table: Mapping[str, Any]) -> dict[str, Any]:
        found = {}
        for key, value in table.items():
            if _normal(key) in found:
                raise self._mistake(number, _normal(key), f"'{excerpt(key)}' is spelt in two ways.")
            found[_normal(key)] = value
        return found

    def _values(self, number: int, table: Mapping[str, Any]) -> dict[str, Any]:
        if "prompt" in table and "prompt_file" in table:
            raise self._mistake(number, "prompt_file", "Give prompt or prompt_file, not both.")
        values = {}
        for key, value in table.items():
            try:
                values[key.removesuffix("_file")] = self._value(key, value)
            except UsageError as error:
                raise self._mistake(number, key, error.message) from None
        return values

    def _value(self, key: str, value: Any) -> Any:
        if key not in _KEYS:
            raise UsageError("invalid_tasks", _unknown(key))
        if key == "deadline" and not isinstance(value, int | float):
            return seconds_in(key, str(value))
        check(key, value)
        if key not in ("repo", "prompt_file"):
            return value
        try:
            named = self.path.parent / Path(value).expanduser()
            if key == "repo":
                return git_directory(named)
            check("prompt", prompt := _read(named, MAX_TEXT_BYTES))
        except UsageError:
            raise
        except (RuntimeError, ValueError):  # An unknown ~user, or a NUL.
            raise UsageError("invalid_tasks", f"'{excerpt(value)}' is not a path.") from None
        return prompt

    def _mistake(self, number: int, key: str | None, cause: str) -> UsageError:
        line = self._line(number, key) or self._line(number, None)
        place = [str(self.path), f"line {line}" * bool(line), f"task {number}" * bool(number)]
        return UsageError("invalid_tasks", printable(f"{', '.join(filter(None, place))}: {cause}"))

    def _line(self, number: int, key: str | None) -> int | None:
        """Find a key's line, or with `None` the table's own. `tomllib` keeps no places."""
        # A prompt of several lines may hold what looks like a key.
        bare = _STRING_OR_COMMENT.sub(lambda hit: "\n" * hit[0].count("\n") or hit[0], self.text)
        tasks = 0
        for line, text in enumerate(bare.split("\n"), 1):
            if not (hit := _KEY_LINE.match(text)):
                continue
            found = _normal(hit["key"])
            if (hit["table"], found) == ("[[", "task"):
                tasks += 1
                if (tasks, None) == (number, key):
                    return line
            elif found == key and (0 if hit["table"] else tasks) == number:
                return line
        return None


def _unknown(key: str) -> str:
    if key in _FLAGS:
        return f"'{key}' is not a key of this file. Pass --{key.replace('_', '-')} to the command."
    close = difflib.get_close_matches(key[:40], (*_KEYS, "task"), n=1)
    advice = f"Did you mean '{close[0]}'?" if close else f"The keys are {', '.join(_KEYS)}."
    return f"'{excerpt(key, 40)}' is not a key. {advice}"
