"""Taking snapshots until a condition holds."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any, ClassVar

import attrs

from gjc_sdk._blocking import call_back
from gjc_sdk._records import Document
from gjc_sdk._time import Deadline, pauses
from gjc_sdk.classify.field import Field, Label, Reason
from gjc_sdk.discover.directory import SessionRef
from gjc_sdk.errors import DeadlineError, FieldError
from gjc_sdk.inspect.reader import Reader
from gjc_sdk.inspect.snapshot import Snapshot

Condition = Callable[[Snapshot], bool | Awaitable[bool]]

# What moves when a session does something. Heartbeats and clocks move regardless.
_SIGNS_OF_CHANGE = (
    "state",
    "context.percent",
    "goal.objective",
    "goal.status",
    "todos.phases",
    "gates.pending",
    "stats.input",
    "stats.output",
)


@attrs.frozen(kw_only=True)
class Waited(Document):
    """How a wait ended.

    Attributes:
        met: Whether the condition held. If not, the time ran out.
        snapshot: The last snapshot.
        unchanged_since: Since when no snapshot of this wait showed a change in the fields that
            its `inputs` name. It is `unknown` if the last snapshot could not read them.
    """

    schema: ClassVar[str] = "gjc-sdk.wait"

    met: bool
    snapshot: Snapshot
    unchanged_since: Field[datetime]


async def wait_until(
    reader: Reader, session: SessionRef, condition: Condition, deadline: Deadline, patience: float
) -> Waited:
    """`patience` is the time for each snapshot."""
    snapshot = await reader.snapshot(session, deadline.within(patience))
    seen, since, waits = _signs(snapshot), snapshot.finished_at, pauses(0.25, 5.0)
    while not (met := await _holds(condition, snapshot)):
        await deadline.pause(next(waits))
        took = (snapshot.finished_at - snapshot.started_at).total_seconds()
        is_squeezed = deadline.remaining < 4 * took
        try:
            fresh = await reader.snapshot(snapshot.session_id, deadline.within(patience))
        except DeadlineError:
            if deadline.expired:
                break
            continue
        if is_squeezed and _was_cut(fresh):
            continue  # Our own deadline spoiled it, so the one before says more.
        snapshot, signs = fresh, _signs(fresh)
        if any(seen.get(name, value) != value for name, value in signs.items()):
            since = snapshot.finished_at
        seen |= signs
    return Waited(met=met, snapshot=snapshot, unchanged_since=_unchanged(snapshot, since))


async def _holds(condition: Condition, snapshot: Snapshot) -> bool:
    try:
        return bool(await call_back(condition, snapshot))
    except FieldError:
        return False  # What is not known does not hold.


def _was_cut(snapshot: Snapshot) -> bool:
    return any(f.reason in ("timeout", Reason.HOST_UNVERIFIED) for f in snapshot.fields.values())


def _signs(snapshot: Snapshot) -> dict[str, Any]:
    fields = {name: snapshot.fields[name] for name in _SIGNS_OF_CHANGE}
    return {
        name: field.value
        for name, field in fields.items()
        if field.has_value and field.label is not Label.STALE
    }


def _unchanged(snapshot: Snapshot, since: datetime) -> Field[datetime]:
    source, at, read = snapshot.state.source, snapshot.finished_at, tuple(_signs(snapshot))
    if snapshot.errors or "state" not in read:
        missing = tuple(name for name in _SIGNS_OF_CHANGE if name not in read)
        return Field.unknown(source, at, Reason.INPUTS_MISSING, missing)
    return Field.inferred(since, source, at, Reason.DERIVED, read)
