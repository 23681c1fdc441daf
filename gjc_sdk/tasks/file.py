"""Reading a tasks file. Every mistake is refused with its line, before anything starts."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from gjc_sdk._base.files import read_lines
from gjc_sdk._base.paths import user_path
from gjc_sdk._base.spans import seconds_in
from gjc_sdk._base.text import excerpt
from gjc_sdk.core import MAX_TEXT_BYTES
from gjc_sdk.errors import UsageError
from gjc_sdk.storage.toml import TomlFile
from gjc_sdk.tasks.spec import TaskSpec, check, first_bad_order, first_clash, git_directory

MAX_FILE_BYTES = 4 * 2**20

_KEYS = (*attrs.fields_dict(TaskSpec), "prompt_file")
_OF_A_CHECK = ("attempts", "check_timeout", "protect")
_FLAGS = ("parallel", "max_total_cost", "timeout", "until", "allow", "transport")


def read_tasks(path: Path, defaults: Mapping[str, Any] | None = None) -> list[TaskSpec]:
    """Read a file's tasks. `defaults` replace those at its top, and not a task's own keys."""
    return _TasksFile(path, limit=MAX_FILE_BYTES, code="invalid_tasks", array="task").tasks(
        defaults or {}
    )


class _TasksFile(TomlFile):
    def tasks(self, defaults: Mapping[str, Any]) -> list[TaskSpec]:
        top = dict(self.top)
        tables = top.pop("task", [])
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise self.mistake(0, "task", "Start each task with [[task]], in double brackets.")
        if "name" in top:
            raise self.mistake(0, "name", "A name belongs under a [[task]] line.")
        shared = self._values(0, top) | dict(defaults)
        if not tables:
            raise self.mistake(0, None, "It has no tasks. Start each one with a [[task]] line.")
        tasks = []
        is_any_checked = "check" in shared or any("check" in map(str.lower, t) for t in tables)
        unused = _OF_A_CHECK if is_any_checked else ()
        for number, table in enumerate(tables, 1):
            own = self._values(number, self.by_normal_key(number, table))
            values = shared | own
            if values.get("check") is None:  # The defaults for a check are not for this task.
                values = {k: v for k, v in values.items() if k in own or k not in unused}
            for key, wanted in (("name", "a name"), ("prompt", "a prompt or a prompt_file")):
                if key not in values:
                    raise self.mistake(number, None, f"This task needs {wanted}.")
            try:
                tasks.append(TaskSpec(**values))
            except UsageError as error:  # Its keys do not go together.
                raise self.mistake(number, None, error.message) from None
        if clash := first_clash(task.name for task in tasks):
            raise self.mistake(clash[0] + 1, "name", clash[1])
        if mistake := first_bad_order(tasks):
            raise self.mistake(mistake[0] + 1, "after", mistake[1])
        return tasks

    def _values(self, number: int, table: Mapping[str, Any]) -> dict[str, Any]:
        if "prompt" in table and "prompt_file" in table:
            raise self.mistake(number, "prompt_file", "Give prompt or prompt_file, not both.")
        values = {}
        for key, value in table.items():
            try:
                values[key.removesuffix("_file")] = self._value(key, value)
            except UsageError as error:
                raise self.mistake(number, key, error.message) from None
        return values

    def _value(self, key: str, value: Any) -> Any:
        if key not in _KEYS:
            raise UsageError("invalid_tasks", _unknown(key))
        if key in ("setup", "check") and value is False:
            return None
        if key in ("deadline", "check_timeout") and not isinstance(value, int | float):
            return seconds_in(key, str(value))
        check(key, value)
        if key not in ("repo", "prompt_file"):
            return value
        named = user_path(value, self.path.parent)
        if key == "repo":
            return git_directory(named)
        check("prompt", prompt := read_lines(named, limit=MAX_TEXT_BYTES))
        return prompt


def _unknown(key: str) -> str:
    if key in _FLAGS:
        return f"'{key}' is not a key of this file. Pass --{key.replace('_', '-')} to the command."
    close = difflib.get_close_matches(key[:40], (*_KEYS, "task"), n=1)
    advice = f"Did you mean '{close[0]}'?" if close else f"The keys are {', '.join(_KEYS)}."
    return f"'{excerpt(key, 40)}' is not a key. {advice}"
