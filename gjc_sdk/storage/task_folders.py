"""Where a repository keeps its tasks, and which sessions are theirs."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from gjc_sdk._base.json import loads, object_at, text_at


def tasks_in(common_dir: Path) -> Path:
    return common_dir / "gjc-sdk" / "tasks"


def folder_of(common_dir: Path, name: str) -> Path:
    return tasks_in(common_dir) / name.replace("/", "%")


def name_of(folder: Path) -> str:
    return folder.name.replace("%", "/")


def task_names(common_dir: Path) -> dict[str, str]:
    """Return the name of each task that has a session, by that session's id."""
    names = {}
    for file in sorted(tasks_in(common_dir).glob("[!.]*/run-*.json")):
        with suppress(OSError, ValueError):  # A damaged record is for the report to name.
            if session_id := text_at(object_at(loads(file.read_bytes())), "session_id"):
                names[session_id] = name_of(file.parent)
    return names
