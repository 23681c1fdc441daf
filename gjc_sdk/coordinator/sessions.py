"""The Coordinator's sessions: which can be driven, starting them in worktrees, stopping them."""

from __future__ import annotations

import hashlib
import unicodedata
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager
from datetime import datetime
from typing import Any, ClassVar

import attrs

from gjc_sdk._base.json import JsonObject, object_at, text_at
from gjc_sdk._base.records import Document, readable
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, bounded_map, now
from gjc_sdk._base.writes import Write
from gjc_sdk.coordinator.following import read_record
from gjc_sdk.coordinator.reading import SessionState, read_overview
from gjc_sdk.coordinator.refusals import RefusalError, refuse
from gjc_sdk.coordinator.server import Server, decoded
from gjc_sdk.coordinator.settings import ServerSettings
from gjc_sdk.coordinator.turns import CoordinatorTurn, flag
from gjc_sdk.coordinator.upgrades import with_upgraded_turn
from gjc_sdk.coordinator.writes import Mutator, receipt, same_reference
from gjc_sdk.core import (
    Field,
    Reason,
    Receipt,
    before_sending,
    before_start,
    ignoring_new_state,
    locate,
    malformed,
    reference,
    slug,
)
from gjc_sdk.core.driving import checked_once
from gjc_sdk.errors import CommandError, GjcError, SetupError, UncertainError
from gjc_sdk.git.branches import check_worktree, is_branch_name

_CONCURRENT_READS = 4
_SLUG_WORDS = 5
_SLUG_LENGTH = 40


@attrs.frozen(kw_only=True)
class SessionStatus(Document):
    """A session as the Coordinator sees it.

    Attributes:
        registered: Whether the Coordinator has a record of it. If not, it cannot be driven.
        live: What GJC's broker says.
        uncertain: Whether the broker is unsure how it ended.
        state: The Coordinator's own record.
        turn: Its current turn. Only `session_status` reads it, and its `live` is read separately.
    """

    schema: ClassVar[str] = "gjc-sdk.session-status"
    version: ClassVar[int] = 2
    _upgrades: ClassVar = {1: with_upgraded_turn}

    id: str
    registered: bool
    live: Field[bool]
    uncertain: bool = False
    state: SessionState | None = None
    turn: CoordinatorTurn | None = None

    @property
    def drivable(self) -> bool:
        """Whether it is known to take prompts from this Coordinator."""
        return self.registered and self.live.get(False) and not self.uncertain


@attrs.frozen
class Roster(Document):
    """A list of sessions. `complete` is false if one could not be read, and so may be missing."""

    schema: ClassVar[str] = "gjc-sdk.roster"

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


async def need_live(server: Server, session_id: str, deadline: Deadline) -> SessionStatus:
    """Refuse to write to a session that is not live, and let the server see a turn's end."""
    status = await read_status(server, session_id, deadline)
    if status.live.get() is False:
        why = f" ({excerpt(status.live.reason)})" if status.live.reason else ""
        if status.turn is not None:
            why += f", though read_turn calls its turn {excerpt(str(status.turn.recorded))}"
        raise refuse("not_live", f"read_status calls session {session_id} not live{why}")
    return status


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


def worktree_for(settings: ServerSettings, given: str | None, task: str, op_ref: str) -> str | None:
    """Name a worktree after a task, unless the caller or the operator chose where it runs."""
    operator_chose = settings.shared_worktree and not settings.require_worktree
    if given is not None or operator_chose or not settings.worktree_mode:
        return given
    letters = unicodedata.normalize("NFKD", task.strip()[:200]).encode("ascii", "ignore").decode()
    words = "-".join(slug(letters).split("-")[:_SLUG_WORDS])[:_SLUG_LENGTH]
    # The reference keeps equal tasks apart, and gives a repeated call the same name.
    return f"{words.rstrip('-') or 'task'}-{mark_of(op_ref)}"


def mark_of(op_ref: str) -> str:
    """Return what ends the name of a worktree that was named for this reference."""
    return hashlib.sha256(op_ref.encode()).hexdigest()[:6]


def _check_worktree(settings: ServerSettings, name: str | None) -> None:
    """Make GJC's own checks in its order. GJC 0.12 makes none of them."""
    command = f"The session command is `{excerpt(settings.session_command)}`"
    if settings.require_worktree and not settings.worktree_mode:
        cause = f"{command}, though worktrees are required"
        raise refuse("worktree_required_without_worktree_mode", cause)
    if name is None:
        if settings.require_worktree:
            raise refuse("worktree_required", "Each session needs a worktree of its own")
    elif not settings.worktree_mode:
        raise refuse("worktree_not_enabled", f"{command}, which makes no worktrees")
    elif not is_branch_name(name):
        raise refuse("invalid_worktree_name", f"'{excerpt(str(name))}' cannot name a worktree")


async def _need_ignored(server: Server, cwd: str, deadline: Deadline) -> None:
    inside = (await server.program.dialect(deadline)).worktrees_inside_repo
    try:
        await before_start(cwd, deadline, worktree=server.settings.worktree_mode and inside)
    except SetupError as cause:
        raise RefusalError(
            cause.code, cause.message, certainty="not-applied", who_acts="operator"
        ) from None


@asynccontextmanager
async def starter(
    mutator: Mutator, tool: str, cwd: str, name: str | None, op_ref: str, deadline: Deadline
) -> AsyncIterator[tuple[Mutator, str | None]]:
    """Give what starts a session in this worktree, and the `worktree` argument for it.

    GJC 0.12 takes a name only from its session command. A second server with that command
    makes the one call: the two share their state on disk.
    """
    with before_sending(op_ref):
        mutator.permit(tool)
        _check_worktree(mutator.settings, name)
    # A worktree that was named for this reference can hold only this task's work.
    chosen = None if name and name.endswith(mark_of(op_ref)) else name
    repo = locate(cwd)
    async with checked_once(repo, chosen, op_ref, lambda: check_worktree(repo, name, deadline)):
        with before_sending(op_ref):
            await _need_ignored(mutator.server, cwd, deadline)
            inputs = (await mutator.server.tools(deadline)).get(tool, ())
        with ignoring_new_state(repo):
            if name is None or "worktree" in inputs:
                yield mutator, name
                return
            settings = attrs.evolve(mutator.settings, session_command=f"gjc --worktree {name}")
            async with aclosing(Server(mutator.server.program, settings)) as server:
                yield attrs.evolve(mutator, server=server, implied={"worktree": name}), None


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

    way = starter(mutator, write.operation, arguments["cwd"], worktree, op_ref, deadline)
    async with way as (placed, name):
        arguments = {**arguments, "worktree": name}
        with before_sending(op_ref):
            await placed.approve(write.operation, arguments, deadline)
        return await placed.perform(write, arguments, started, deadline)


async def stop(mutator: Mutator, session_id: str, force: bool, deadline: Deadline) -> Receipt:
    write = Write("stop_session", session_id, reference(None), f"session_status({session_id!r})")
    arguments = {"session_id": session_id, "force": force or None}

    def closed(reply: JsonObject) -> Receipt:
        if reply.get("closed") is not True:
            raise malformed(write.operation, "it does not say that the session was closed")
        if was_gone:  # GJC says the same of a session that somebody stopped before.
            applied = Field.inferred(False, "read_status", now(), Reason.DERIVED)
            message = "The session had been stopped before."
            return attrs.evolve(receipt(write, reply), applied=applied, message=message)
        return receipt(write, reply)

    with before_sending(write.op_ref):
        await mutator.approve(write.operation, arguments, deadline)
        # Until it is read, a turn that has ended still blocks the stop.
        was_gone = False
        try:
            await read_status(mutator.server, session_id, deadline)
        except CommandError as error:
            was_gone = error.code == "not_found"
    try:
        return await mutator.perform(write, arguments, closed, deadline)
    except (RefusalError, UncertainError) as error:
        if error.code == "unknown_session":
            raise
        raise error._restated(
            advice="The session is not known to have stopped, and its edits may exist: do not "
            "start the same work again.",
            # GJC also says this after it has tried.
            certainty="unknown" if error.code == "endpoint_stale" else error.certainty,
        ) from error
