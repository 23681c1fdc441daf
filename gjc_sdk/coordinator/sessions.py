"""The Coordinator's sessions: which can be driven, and starting and stopping them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

import attrs

from gjc_sdk._base.json import JsonObject, object_at, text_at
from gjc_sdk._base.records import readable
from gjc_sdk._base.time import Deadline, bounded_map, now
from gjc_sdk._base.writes import Write
from gjc_sdk.classify.field import Field
from gjc_sdk.coordinator import worktrees
from gjc_sdk.coordinator.following import read_record
from gjc_sdk.coordinator.reading import SessionState, read_overview
from gjc_sdk.coordinator.refusals import RefusalError, refuse
from gjc_sdk.coordinator.server import Server, decoded
from gjc_sdk.coordinator.turns import Turn, flag
from gjc_sdk.coordinator.writes import Mutator, receipt, same_reference
from gjc_sdk.errors import CommandError, GjcError, UncertainError
from gjc_sdk.operate.inputs import reference
from gjc_sdk.operate.writer import Receipt, before_sending
from gjc_sdk.transport.envelope import malformed

_CONCURRENT_READS = 4


@attrs.frozen(kw_only=True)
class SessionStatus:
    """A session as the Coordinator sees it.

    Attributes:
        registered: Whether this namespace has a record of it. Others are only visible.
        live: What GJC's broker says.
        uncertain: Whether the broker doubts how it ended.
        state: The Coordinator's own record.
        turn: Its current turn, from `session_status` only. Its `live` is a second opinion.
    """

    id: str
    registered: bool
    live: Field[bool]
    uncertain: bool = False
    state: SessionState | None = None
    turn: Turn | None = None

    @property
    def drivable(self) -> bool:
        """Whether it is known to take prompts from this Coordinator."""
        return self.registered and self.live.get(False) and not self.uncertain


@attrs.frozen
class Roster:
    """A list of sessions. `complete` is false if one could not be read, and so may be missing."""

    sessions: tuple[SessionStatus, ...]
    complete: bool

    def __iter__(self) -> Iterator[SessionStatus]:
        return iter(self.sessions)

    def __len__(self) -> int:
        return len(self.sessions)


def status_of(reply: JsonObject, session_id: str, at: datetime) -> SessionStatus:
    states, _ = readable([reply.get("session_state")], SessionState)
    return SessionStatus(
        id=session_id,
        registered=True,
        live=flag(object_at(reply, "status"), "live", "read_status", at),
        state=next(iter(states), None),
    )


async def _read_liveness(server: Server, session_id: str, deadline: Deadline) -> SessionStatus:
    reply = await server.call("read_status", {"session_id": session_id}, deadline)
    return status_of(reply, session_id, now())


async def read_status(server: Server, session_id: str, deadline: Deadline) -> SessionStatus:
    status = await _read_liveness(server, session_id, deadline)
    if status.state is None or status.state.current_turn_id is None:
        return status
    turn = await read_record(server, status.state.current_turn_id, deadline)
    if turn.ended:
        # That read made the server take in the end, which changed the session's record too.
        status = await _read_liveness(server, session_id, deadline)
    return attrs.evolve(status, turn=turn)


async def need_live(server: Server, session_id: str, deadline: Deadline) -> None:
    """Refuse to write to a session that is not live, and let the server see a turn's end."""
    status = await read_status(server, session_id, deadline)
    if status.live.get() is False:
        other = f", though read_turn calls its turn {status.turn.status}" if status.turn else ""
        raise refuse("session_not_live", f"read_status calls session {session_id} not live{other}")


async def read_roster(server: Server, everything: bool, deadline: Deadline) -> Roster:
    reply = await server.call("list_sessions", {}, deadline)
    rows, at = decoded(reply.get("sessions"), tuple[Any, ...], "list_sessions"), now()
    overview = await read_overview(server, deadline)
    states = {state.session_id: state for state in overview.sessions}
    listed = [
        SessionStatus(
            id=session_id,
            # GJC 0.12 does not say. It keeps a state for exactly the sessions that it knows.
            registered=row.get("registered", session_id in states) is True,
            live=flag(row, "live", "list_sessions", at),
            uncertain=row.get("terminal_uncertain", False) is not False,
            state=states.get(session_id),
        )
        for row in map(object_at, rows)
        if (session_id := text_at(row, "session_id"))
    ]

    async def unlisted(session_id: str) -> SessionStatus:
        try:
            return await _read_liveness(server, session_id, deadline)
        except GjcError as error:
            live = Field.unavailable("read_status", now(), error.code)
            known = error.code != "not_found"
            return SessionStatus(
                id=session_id, registered=known, live=live, state=states[session_id]
            )

    # The list leaves out sessions in worktrees and subdirectories.
    omitted = sorted(states.keys() - {session.id for session in listed})
    found = listed + await bounded_map(unlisted, omitted, _CONCURRENT_READS)
    undecided = not everything and any(s.registered and not s.live.has_value for s in found)
    return Roster(
        tuple(session for session in found if everything or session.drivable),
        complete=overview.complete and len(listed) == len(rows) and not undecided,
    )


async def start(
    mutator: Mutator,
    arguments: Mapping[str, Any],
    worktree: str | None,
    op_ref: str,
    deadline: Deadline,
) -> Receipt:
    write = Write("start_session", None, op_ref, same_reference(op_ref))

    def started(reply: JsonObject) -> Receipt:
        if not (session_id := text_at(object_at(reply, "session"), "session_id")):
            raise malformed(write.operation, "it names no session")
        return receipt(write, reply, session_id)

    way = worktrees.starter(mutator, write.operation, arguments["cwd"], worktree, op_ref, deadline)
    async with way as (starter, name):
        arguments = {**arguments, "worktree": name}
        with before_sending(op_ref):
            await starter.approve(write.operation, arguments, deadline)
        return await starter.perform(write, arguments, started, deadline)


async def stop(mutator: Mutator, session_id: str, force: bool, deadline: Deadline) -> Receipt:
    write = Write("stop_session", session_id, reference(None), f"session_status({session_id!r})")
    arguments = {"session_id": session_id, "force": force or None}

    def closed(reply: JsonObject) -> Receipt:
        if reply.get("closed") is not True:
            raise malformed(write.operation, "it does not say that the session was closed")
        return receipt(write, reply)

    with before_sending(write.op_ref):
        await mutator.approve(write.operation, arguments, deadline)
        # Until it is read, a turn that has ended still blocks the stop.
        with suppress(CommandError):
            await read_status(mutator.server, session_id, deadline)
    try:
        return await mutator.perform(write, arguments, closed, deadline)
    except (RefusalError, UncertainError) as error:
        if error.code != "unknown_session":
            error.message += (
                " The session is not known to have stopped, and its edits may exist: do not "
                "start the same work again."
            )
        if error.code == "endpoint_stale":
            error.certainty = "unknown"  # GJC also says this after it has tried.
        raise
