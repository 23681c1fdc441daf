"""The rules that turn evidence into labels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

from gjc_sdk.classify.field import Field, Label, Reason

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


_PENDING = "gates.pending"
_SIGNS_OF_WORK: Mapping[str, Callable[[Any], bool]] = {
    "context.streaming": bool,
    "context.steering_queue": bool,
    "context.followup_queue": bool,
    "goal.status": lambda status: status == "active",
}


def derive_state(fields: Fields) -> Field[State]:
    """Say what a session is doing. The first rule that matches wins."""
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
