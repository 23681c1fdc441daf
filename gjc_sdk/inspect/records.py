"""The structured values inside a snapshot. Statuses and kinds are open sets of text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import attrs

from gjc_sdk._records import extras, wire


@attrs.frozen
class Task:
    """One todo. `status` is `pending`, `in_progress`, `completed` or `abandoned`."""

    content: str
    status: str
    notes: tuple[str, ...] = ()
    extra: Mapping[str, Any] = extras()


@attrs.frozen
class Phase:
    """A named group of todos."""

    name: str
    tasks: tuple[Task, ...]
    extra: Mapping[str, Any] = extras()


@attrs.frozen
class Progress:
    """Todos counted by status. `total` counts every one, whatever its status."""

    completed: int
    in_progress: int
    pending: int
    abandoned: int
    total: int


def count_progress(phases: tuple[Phase, ...]) -> Progress:
    counts = Counter(task.status for phase in phases for task in phase.tasks)
    return Progress(
        completed=counts["completed"],
        in_progress=counts["in_progress"],
        pending=counts["pending"],
        abandoned=counts["abandoned"],
        total=counts.total(),
    )


@attrs.frozen
class Option:
    """One choice that a gate offers."""

    value: Any
    label: str | None = None
    description: str | None = None
    extra: Mapping[str, Any] = extras()


@attrs.frozen(kw_only=True)
class Gate:
    """A question or an approval that the agent put to its user.

    Attributes:
        id: The id to answer it by.
        tag: `pending`, `accepted` or `quarantined`. Only a pending gate awaits an answer.
        prompt: The question.
        schema: The JSON Schema of a valid answer.
        disposition: What became of an accepted answer.
    """

    id: str = wire("gate_id")
    tag: str
    kind: str | None = None
    stage: str | None = None
    title: str | None = wire("context.title", default=None)
    prompt: str | None = wire("context.prompt", "context.title", default=None)
    options: tuple[Option, ...] = ()
    schema: Mapping[str, Any] | None = attrs.field(default=None, repr=False, hash=False)
    created_at: datetime | None = None
    turn_id: str | None = wire("runtime_turn_id", default=None)
    disposition: str | None = wire("post_accept_disposition", default=None)
    extra: Mapping[str, Any] = extras()
