"""The small reads: the last reply's tail, a file, and the state of the whole namespace."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar

import attrs

from gjc_sdk._base.json import JsonObject, list_at, object_at
from gjc_sdk._base.records import Document, extras, readable, wire
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.coordinator.server import Server, decoded
from gjc_sdk.coordinator.turns import CoordinatorTurn, turn_of
from gjc_sdk.coordinator.upgrades import overview_from_version_1
from gjc_sdk.core import Field, Reason
from gjc_sdk.errors import ProtocolError, UsageError

OVERVIEW = "read_coordination_status"
MAX_TAIL_LINES = 400


@attrs.frozen(kw_only=True)
class SessionState:
    """The Coordinator's record of a session.

    Attributes:
        state: Such as `ready_for_input` or `running`. `completed` and `errored` describe the
            last turn: the session still takes prompts.
    """

    session_id: str
    state: str
    current_turn_id: str | None = None
    last_turn_id: str | None = None
    updated_at: datetime | None = None
    extra: Mapping[str, Any] = extras()


@attrs.frozen(kw_only=True)
class StatusReport:
    """A status that was recorded with `report`."""

    status: str
    session_id: str | None = None
    turn_id: str | None = None
    summary: str | None = None
    blocker: str | None = None
    pr_url: str | None = None
    created_at: datetime | None = None
    extra: Mapping[str, Any] = extras()


@attrs.frozen(kw_only=True)
class CoordinatorOverview(Document):
    """All that the Coordinator has on record. A turn may have ended since it was last read.

    Attributes:
        open_questions: How many questions wait. GJC 0.12 says 0 without looking: `unknown`.
        latest_seq: The `seq` of the newest event. It is not a cursor.
        complete: False if a row was cut or could not be read.
    """

    schema: ClassVar[str] = "gjc-sdk.coordinator-overview"
    version: ClassVar[int] = 2
    _upgrades: ClassVar = {1: overview_from_version_1}

    sessions: tuple[SessionState, ...]
    turns: tuple[CoordinatorTurn, ...]
    reports: tuple[StatusReport, ...]
    open_questions: Field[int]
    latest_seq: int
    complete: bool


@attrs.frozen
class _Status:
    session_states: tuple[Any, ...]
    turns: tuple[Any, ...]
    latest_event_seq: int


@attrs.frozen
class _Tail:
    lines: tuple[str, ...]


@attrs.frozen
class _Artifact:
    text: str
    truncated: bool
    size: int = wire("bytes")


def overview_of(reply: JsonObject, at: datetime) -> CoordinatorOverview:
    status = decoded(reply, _Status, OVERVIEW)
    sessions, bad_sessions = readable(status.session_states, SessionState)
    reports, bad_reports = readable(list_at(reply, "reports"), StatusReport)
    turns, complete = [], not (bad_sessions or bad_reports)
    for raw in status.turns:
        try:
            turns.append(turn_of({"turn": raw}, OVERVIEW, at).result)
        except ProtocolError:
            complete = False
    summary = object_at(reply, "summary")
    count = summary.get("open_questions")
    # A diagnostic stands for a gate that was not counted.
    counts_all = summary.get("questions_complete") is True and not summary.get(
        "question_diagnostics"
    )
    return CoordinatorOverview(
        sessions=sessions,
        turns=tuple(turns),
        reports=reports,
        open_questions=Field.confirmed(count, OVERVIEW, at)
        if type(count) is int and counts_all
        else Field.unknown(OVERVIEW, at, Reason.PARTIAL),
        latest_seq=status.latest_event_seq,
        complete=complete,
    )


async def read_overview(server: Server, deadline: Deadline) -> CoordinatorOverview:
    return overview_of(await server.call(OVERVIEW, {}, deadline), now())


async def read_tail(server: Server, session_id: str, lines: int, deadline: Deadline) -> Field[str]:
    if type(lines) is not int or not 1 <= lines <= MAX_TAIL_LINES:
        raise UsageError("invalid_argument", f"lines must be from 1 to {MAX_TAIL_LINES}.")
    reply = await server.call("read_tail", {"session_id": session_id, "lines": lines}, deadline)
    found = decoded(reply, _Tail, "read_tail").lines
    if not (text := "\n".join(found)):
        # The newest message may be a tool call, so this is not "it said nothing".
        return Field.unknown("read_tail", now(), Reason.ABSENT)
    if len(found) >= lines:
        return Field.inferred(text, "read_tail", now(), Reason.PARTIAL)
    return Field.confirmed(text, "read_tail", now())


async def read_artifact(server: Server, path: str, deadline: Deadline) -> Field[str]:
    reply = await server.call("read_artifact", {"path": path}, deadline)
    artifact = decoded(reply, _Artifact, "read_artifact")
    try:
        # GJC stops at the first byte that is not UTF-8 without saying so, and drops a BOM.
        with Path(path).open("rb") as file:
            file.seek(artifact.size + 3 * (file.read(3) == b"\xef\xbb\xbf"))
            whole = not artifact.truncated and not file.read(1)
    except OSError:
        whole = False
    if whole:
        return Field.confirmed(artifact.text, "read_artifact", now())
    if artifact.text:
        return Field.inferred(artifact.text, "read_artifact", now(), Reason.PARTIAL)
    return Field.unknown("read_artifact", now(), Reason.UNREADABLE)


async def read_roots(server: Server, deadline: Deadline) -> tuple[Path, ...]:
    reply = await server.call("list_artifacts", {}, deadline)
    return tuple(map(Path, decoded(reply.get("roots"), tuple[str, ...], "list_artifacts")))
