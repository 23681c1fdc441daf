"""The questions that tasks have kept: their sessions have ended, and they can still be answered."""

from __future__ import annotations

from typing import NamedTuple

from gjc_sdk.core import Gate, Status, is_running, items_of, locate
from gjc_sdk.runner.phases import Phase
from gjc_sdk.tasks.store import TaskFolder, saved_specs


class Kept(NamedTuple):
    repo: str
    task: str
    session_id: str
    gate: Gate


def kept_in(repo: str) -> list[Kept]:
    """Read them from the tasks' files. Unlike an answer, this changes nothing there."""
    if (place := locate(repo)) is None:
        return []
    found: list[Kept] = []
    for spec in saved_specs(place.root):
        state = TaskFolder(spec, place.common_dir).load()
        result, mark = state.result, state.bookmark
        if result is None or result.status is not Status.WAITING_FOR_ANSWER or not state.is_open:
            continue
        # After a reboot, nobody has yet found that its session is gone.
        has_died = mark.host_pid and not is_running(mark.host_pid, mark.host_started)
        if result.session_id and (mark.phase is Phase.ASKING or has_died):
            found += (Kept(repo, spec.name, result.session_id, g) for g in items_of(result.pending))
    return found
