"""Telling somebody of each change in a task, once."""

from __future__ import annotations

from collections.abc import Callable

import attrs

from gjc_sdk._base.clients import call_back
from gjc_sdk.core import CommandLine, Status
from gjc_sdk.errors import GjcError
from gjc_sdk.runner.budget import at_least
from gjc_sdk.runner.phases import Phase
from gjc_sdk.tasks.report import TaskReport, report_on
from gjc_sdk.tasks.store import TaskState
from gjc_sdk.tasks.wording import STARTING

OnChange = Callable[[TaskReport], object]
"""Is told of a task whenever its status, its cost or its questions change."""


class News:
    """What has been told of each task."""

    def __init__(self) -> None:
        self._told: dict[str, object] = {}
        self._seen: dict[str, object] = {}

    async def tell(
        self,
        on_change: OnChange,
        state: TaskState,
        spell: CommandLine,
        error: GjcError | None,
        *,
        is_done: bool,
    ) -> None:
        # A task's end is told once its call has returned, when its changes are known too.
        if not is_done and state.bookmark.phase in (Phase.ENDING, Phase.DONE):
            return
        seen = state.stamp, error, is_done
        if state.stamp is not None and seen == self._seen.get(state.wanted.name):
            return
        self._seen[state.wanted.name] = seen
        task = report_on(state, spell, error)
        if task.status is Status.NOT_STARTED and not is_done:
            task = attrs.evolve(task, reason=STARTING, message=None)
        news = task.status, at_least(task.cost), task.answer_with, task.message
        if news != self._told.get(task.name):
            self._told[task.name] = news
            await call_back(on_change, task)
