"""Version 1 of a task kept one file for each turn after a spent quota. Now one has them all."""

from __future__ import annotations

import attrs

from gjc_sdk._base.json import JsonObject
from gjc_sdk.core import Field, Reason
from gjc_sdk.runner.budget import total_of
from gjc_sdk.runner.logbook import Bookmark, Saved
from gjc_sdk.runner.phases import Phase
from gjc_sdk.runner.results import RunResult, run_from_version_1

_PROMPT = "The model's quota ran out while you worked, and is back now. Go on with your task."


def task_from_version_1(task: JsonObject) -> JsonObject:
    earlier = task.get("earlier")
    return task | {"earlier": earlier and run_from_version_1(earlier)}


def as_one_run(
    earlier: RunResult, last: Saved[RunResult] | None, *, reopened: bool
) -> Saved[RunResult]:
    """Join the newest file with the result of those before it. Only a joined one has no digest."""
    if last is not None and last.bookmark.digest is None:
        return last
    if last is None or last.bookmark.is_unsent:
        result = earlier
        bookmark = Bookmark(phase=Phase.PAUSED, next_prompt=_PROMPT)
    else:
        result = _joined(earlier, last.result)
        cost = earlier.cost.value if earlier.cost.has_value else 0.0
        bookmark = attrs.evolve(last.bookmark, digest=None, next_prompt=_PROMPT, cost_earlier=cost)
    if reopened and bookmark.phase is Phase.DONE:
        bookmark = attrs.evolve(bookmark, phase=Phase.ENDING)
    is_done = bookmark.phase is Phase.DONE
    result = attrs.evolve(result, closed=is_done, finished=is_done)
    return Saved(result, attrs.evolve(bookmark, made_session=True))


def _joined(earlier: RunResult, last: RunResult) -> RunResult:
    changes = last.changes
    if changes.has_value:
        before = earlier.changes.get()
        commits = (*(before.commits if before else ()), *changes.value.commits)
        changes = Field.inferred(
            attrs.evolve(changes.value, base=earlier.base, commits=commits),
            changes.source,
            changes.observed_at,
            Reason.PARTIAL if before is None or changes.partial else Reason.DERIVED,
        )
    return attrs.evolve(
        last,
        started_at=earlier.started_at,
        seconds=earlier.seconds + last.seconds,
        cost=total_of([earlier.cost, last.cost]),
        changes=changes,
        base=earlier.base,
    )
