"""The rules that turn evidence into labels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple, Protocol, TypeVar

from gjc_sdk.classify.field import Field, Label, Reason, items_of

T = TypeVar("T")
Fields = Mapping[str, Field[Any]]


class State(StrEnum):
    """What a session is doing.

    `WORKING` can hide a question that is shown only in a person's terminal, and `IDLE` never
    means that the work succeeded.
    """

    WAITING_FOR_ANSWER = "waiting_for_answer"
    WORKING = "working"
    IDLE = "idle"


class Host(NamedTuple):
    """The process behind a session, as one broker row describes it."""

    live: bool | None
    pid: int | None
    generation: int | None
    incarnation: str | None


def stale_reason(before: Host, after: Host | None) -> Reason | None:
    """Say why reads between two rows may no longer hold, or `None` if one host served them."""
    if after is None or after.live is False:
        return Reason.HOST_GONE
    pairs: list[tuple[object, object]] = [
        (before.pid, after.pid),
        (before.generation, after.generation),
    ]
    if before.incarnation is not None:
        pairs.append((before.incarnation, after.incarnation))
    if any(old and new and old != new for old, new in pairs):
        return Reason.HOST_CHANGED
    # The broker writes 0 for a number that it does not have.
    if after.live is None or not all(old and new for old, new in pairs):
        return Reason.HOST_UNVERIFIED
    return None


def label_list(
    items: tuple[T, ...], source: str, at: datetime, *, whole: bool
) -> Field[tuple[T, ...]]:
    """Label a list. Part of one proves that its items exist, but never that there are none."""
    if whole:
        return Field.confirmed(items, source, at)
    if items:
        return Field.inferred(items, source, at, Reason.PARTIAL)
    return Field.unknown(source, at, Reason.PARTIAL)


def carry_over(fresh: Field[T], earlier: Field[T]) -> Field[T]:
    """Keep the last known value, as `stale`, in place of a read that failed."""
    if fresh.label is Label.UNAVAILABLE and earlier.has_value:
        return earlier.as_stale(Reason.CARRIED_OVER)
    return fresh


def derive(rule: Callable[..., T], fields: Fields, *names: str) -> Field[T]:
    """Apply a rule to the values of named fields. The result is no better than its inputs."""
    inputs = [fields[name] for name in names]
    for field in inputs:
        if not field.has_value:
            return Field(field.label, field.source, field.observed_at, (), field.reason, names)
    derived = Field.inferred(
        rule(*(field.value for field in inputs)),
        inputs[0].source,
        min(field.observed_at for field in inputs),
        Reason.DERIVED,
        names,
    )
    stale = [field.reason for field in inputs if field.label is Label.STALE]
    return derived.as_stale(str(stale[0])) if stale else derived


class _Job(Protocol):
    @property
    def kind(self) -> str | None: ...
    @property
    def status(self) -> str | None: ...
    @property
    def started_at(self) -> datetime | None: ...
    @property
    def ended_at(self) -> datetime | None: ...
    @property
    def monitor(self) -> bool: ...


_JOB_LISTS = ("jobs.running", "jobs.recent")
# Nothing tells a long build from a server, but GJC ends a command at its timeout, which is five
# minutes by default and an hour at most. One that outlives even that was meant to stay.
_COMMAND_LIFE = timedelta(hours=1, seconds=10)
# A result counts as delivered a moment before the agent wakes: 0.1 s on 0.12.16.
_WAKING = timedelta(seconds=2)


def awaited_jobs(fields: Fields, turn_end: datetime | None = None) -> Field[tuple[Any, ...]]:
    """Say which jobs are work, because the agent will go on when they end, or is about to.

    A subagent is. A command is, for as long as GJC's longest timeout on one.
    A monitor never is. A command that has just ended counts only if it outlived `turn_end`.
    """
    read_at = fields["jobs.running"].observed_at
    # The agent may have been seen at rest before the jobs were read.
    rested_at = min(read_at, fields["context.streaming"].observed_at)

    def is_work(job: _Job) -> bool:
        is_old = job.started_at is not None and read_at - job.started_at > _COMMAND_LIFE
        return not (job.monitor or (job.kind == "bash" and is_old))

    def will_wake(job: _Job) -> bool:
        if job.ended_at is None or job.status == "cancelled":
            return False
        is_background = job.kind != "bash" or (turn_end is not None and job.ended_at > turn_end)
        return is_background and rested_at - _WAKING < job.ended_at < read_at + _WAKING

    return derive(
        lambda running, recent: (*filter(is_work, running), *filter(will_wake, recent)),
        fields,
        *_JOB_LISTS,
    )


def subagents_in(fields: Fields, since: datetime | None = None) -> list[Any]:
    """Return the listed subagents that have been at work, since a time or at all."""
    jobs: list[_Job] = [j for name in _JOB_LISTS if name in fields for j in items_of(fields[name])]
    return [
        job
        for job in jobs
        if job.kind == "task" and (since is None or job.ended_at is None or job.ended_at >= since)
    ]


def lower_bound(cost: Field[float]) -> Field[float]:
    """Label a cost that lacks a part, as it lacks every subagent's."""
    if not cost.has_value or cost.partial:
        return cost
    part = Field.inferred(cost.value, cost.source, cost.observed_at, Reason.PARTIAL, cost.inputs)
    return part.as_stale(str(cost.reason)) if cost.label is Label.STALE else part


def label_cost(stats: Fields) -> Field[float]:
    """Tokens at a cost of 0 mean a model without prices, and not that they were free."""
    cost = stats["stats.cost"]
    if cost.get() == 0 and (stats["stats.input"].get() or stats["stats.output"].get()):
        return Field.unknown(cost.source, cost.observed_at, Reason.UNPRICED)
    return cost


_PENDING = "gates.pending"
_SIGNS_OF_WORK: Mapping[str, Callable[[Any], bool]] = {
    "context.streaming": bool,
    "context.steering_queue": bool,
    "context.followup_queue": bool,
    "goal.status": lambda status: status == "active",
    "jobs.awaited": bool,
    "jobs.undelivered": bool,
}


def derive_state(fields: Fields) -> Field[State]:
    """Say what a session is doing. The first rule that matches wins."""
    fields = {"jobs.awaited": awaited_jobs(fields), **fields}
    pending = fields[_PENDING]
    if pending.has_value:
        # A session streams while its question waits, so a gate outranks every sign of work.
        if pending.value:
            return derive(lambda _: State.WAITING_FOR_ANSWER, fields, _PENDING)
        signs = [
            name
            for name, shows_work in _SIGNS_OF_WORK.items()
            if fields[name].has_value and shows_work(fields[name].value)
        ]
        if signs:
            freshest = min(signs, key=lambda name: fields[name].label is Label.STALE)
            return derive(lambda *_: State.WORKING, fields, freshest, _PENDING)
    inputs = (*_SIGNS_OF_WORK, _PENDING)
    missing = tuple(name for name in inputs if not fields[name].has_value)
    if not missing:
        return derive(lambda *_: State.IDLE, fields, *inputs)
    first = fields[missing[0]]
    return Field.unknown(first.source, first.observed_at, Reason.INPUTS_MISSING, missing)
