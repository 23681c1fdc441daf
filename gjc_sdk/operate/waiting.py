"""Looking at a session again and again: for a condition, or for signs of work."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from typing import Any, ClassVar

import attrs

from gjc_sdk._base.clients import call_back
from gjc_sdk._base.records import Result
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.classify.field import Field, Label, Reason
from gjc_sdk.discover.directory import SessionRef, id_of
from gjc_sdk.discover.presence import is_running
from gjc_sdk.errors import FieldError
from gjc_sdk.inspect import recipe
from gjc_sdk.inspect.reader import Reader
from gjc_sdk.inspect.snapshot import Snapshot
from gjc_sdk.operate.following import (
    HEARTBEAT_LAPSE_SECONDS,
    Limits,
    Look,
    Progress,
    Sight,
    Verdict,
    follow,
    to_the_end,
)

Condition = Callable[[Snapshot], bool | Awaitable[bool]]
"""Says whether a snapshot shows what is waited for."""

# What moves when a session does something. Heartbeats and clocks move regardless.
_SIGNS_OF_CHANGE = (
    "state",
    "context.streaming",
    "context.percent",
    "goal.objective",
    "goal.status",
    "todos.phases",
    "gates.pending",
    "stats.input",
    "stats.output",
    "jobs.running",
)


@attrs.frozen(kw_only=True)
class Waited(Result):
    """How a wait ended. It is true only if the condition held.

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

    @property
    def ok(self) -> bool:
        """Whether the condition held."""
        return self.met


async def wait_until(
    reader: Reader, session: SessionRef, condition: Condition, deadline: Deadline, limits: Limits
) -> Waited:
    session_id, pid = id_of(session), None
    mistakes: list[Exception] = []

    async def look(own: Deadline) -> Look[Snapshot]:
        nonlocal session_id, pid
        snapshot = await reader.snapshot(session_id, own)
        session_id, pid = snapshot.session_id, snapshot.session.pid.get()
        try:
            holds = bool(await call_back(condition, snapshot))
        except FieldError:
            holds = False  # What is not known does not hold.
        except Exception as error:  # noqa: BLE001 - raised below, as no failure of a read
            mistakes.append(error)
            holds = True
        cuts = ("timeout", Reason.HOST_UNVERIFIED)
        whole = not any(field.reason in cuts for field in snapshot.fields.values())
        return Look(
            snapshot, Sight.DONE if holds else Sight.WORKING, signs_in(snapshot.fields), whole
        )

    last = await to_the_end(follow(look, deadline, lambda: for_host(limits, pid)))
    if mistakes:
        raise mistakes[0]
    if last.value is None or last.verdict in (Verdict.LOST, Verdict.REFUSED):
        assert last.error is not None
        raise last.error
    is_read = not last.value.errors and "state" in signs_in(last.value.fields)
    return Waited(
        met=last.verdict is Verdict.DONE,
        snapshot=last.value,
        unchanged_since=unchanged_since(last, is_read=is_read),
    )


def signs_in(fields: Mapping[str, Field[Any]]) -> dict[str, object]:
    """Return the signs of change among these fields that could be read just now."""
    return {
        name: field.value
        for name in _SIGNS_OF_CHANGE
        if (field := fields.get(name)) is not None
        and field.has_value
        and field.label is not Label.STALE
    }


def unchanged_since(progress: Progress[Any], *, is_read: bool) -> Field[datetime]:
    """Label the time of the last change. It holds only if the newest look could see one."""
    if progress.unchanged_since is None or progress.error is not None or not is_read:
        return Field.unknown(recipe.CONTEXT, now(), Reason.INPUTS_MISSING)
    since, inputs = progress.unchanged_since, tuple(progress.signs)
    return Field.inferred(since, recipe.CONTEXT, now(), Reason.DERIVED, inputs)


def for_host(limits: Limits, pid: int | None) -> Limits:
    """Give a host whose process is still there the time to send its next heartbeat."""
    if not is_running(pid):
        return limits
    return attrs.evolve(limits, lapse=max(limits.lapse, HEARTBEAT_LAPSE_SECONDS))
