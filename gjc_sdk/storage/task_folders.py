"""Where a repository keeps its tasks, and which sessions are theirs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gjc_sdk._base.files import is_locked
from gjc_sdk._base.json import JsonObject, loads, object_at, text_at
from gjc_sdk.errors import UsageError


def need_repository(common_dir: Path) -> None:
    """Refuse a repository that is gone, where a write would make its folder anew."""
    if not common_dir.exists():
        message = f"The repository {common_dir} has been moved or deleted, and its records with it."
        raise UsageError("invalid_repo", message)


def tasks_in(common_dir: Path) -> Path:
    return common_dir / "gjc-sdk" / "tasks"


def folder_of(common_dir: Path, name: str) -> Path:
    return tasks_in(common_dir) / name.replace("/", "%")


def name_of(folder: Path) -> str:
    return folder.name.replace("%", "/")


def lock_of(folder: Path) -> Path:
    """Whoever works on a task holds this. It outlasts the folder, so it lies beside it."""
    return folder.parent / ".locks" / f"{folder.name}.task"


def task_names(common_dir: Path) -> dict[str, str]:
    """Return the name of each task that has a session, by that session's id."""
    runs = ((text_at(run, "session_id"), folder) for folder, run in _runs(common_dir))
    return {session_id: name_of(folder) for session_id, folder in runs if session_id}


def uncapped_tasks(common_dir: Path) -> list[str]:
    """Warn of each task whose agent may be at work while nothing follows it."""
    return [
        f"Nothing follows the task '{name_of(folder)}', so no cap is being kept. Run it again to "
        "go on, or use `gjc-sdk stop`."
        for folder, run in _runs(common_dir)
        if text_at(run, "status") in ("running", "waiting_for_answer")
        and text_at(run, "reason") != "question_kept"
        and not is_locked(lock_of(folder))
    ]


def resting_task(common_dir: Path, session_id: str) -> str | None:
    """Name the task that has closed this session, and is to go on in it."""
    for folder, run in _runs(common_dir):
        is_resting = text_at(object_at(run, "progress"), "phase") in ("asking", "paused")
        if is_resting and text_at(run, "session_id") == session_id:
            return name_of(folder)
    return None


def _runs(common_dir: Path) -> Iterator[tuple[Path, JsonObject]]:
    for file in sorted(tasks_in(common_dir).glob("[!.]*/run-*.json")):
        with suppress(OSError, ValueError):  # A damaged record is for the report to name.
            yield file.parent, object_at(loads(file.read_bytes()))
