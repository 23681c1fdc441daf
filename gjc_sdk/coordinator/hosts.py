"""What a session's own process, its host, knows and the Coordinator does not.

The Coordinator's record has only a turn's last message, cut at 8,192 bytes. That message may answer
one of GJC's hidden reminders and not the prompt, and for a failure the record has only stock words.
It also ends at the agent's first pause, though a goal may keep the agent at work for hours.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import attrs

from gjc_sdk._base.files import read_text
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.coordinator.turns import CoordinatorTurn, TurnRecord, TurnState
from gjc_sdk.discover.ignoring import Ignorer
from gjc_sdk.discover.repository import Place, locate
from gjc_sdk.discover.rows import Session, rows_by_id
from gjc_sdk.discover.selection import select_among
from gjc_sdk.errors import GjcError, SelectionError
from gjc_sdk.inspect.paging import Pager
from gjc_sdk.inspect.reader import Reader
from gjc_sdk.inspect.replies import LAST_REPLY, goes_on_from, read_last_reply
from gjc_sdk.operate.outcome import Handle, Outcome, Status, reference_to
from gjc_sdk.transport.program import MAX_REPLY_BYTES, Program
from gjc_sdk.transport.router import Router

PLAN_FILE = "pending-approval.md"
LAST_MESSAGE = "last_message"
"""The reason of a text that is only the agent's last message, and may not be all that is meant."""

_IDLE_SECONDS = 5.0
_BAD_ENDS = {
    Status.FAILED: TurnState.FAILED,
    Status.CANCELLED: TurnState.CANCELLED,
    Status.CUT_SHORT: TurnState.CUT_SHORT,
}


class Host(NamedTuple):
    """A live session, and a reader for its repository."""

    reader: Reader
    row: Session


class Hosts:
    """Reads the Coordinator's sessions as a `Client` would."""

    def __init__(self, program: Program, repo: Place) -> None:
        router = Router(program, "auto", _IDLE_SECONDS, Ignorer(program.notes))
        self._reader = Reader(router, repo, 1)

    async def aclose(self) -> None:
        await self._reader.router.aclose()

    async def find(self, session_id: str, deadline: Deadline) -> Host:
        listing = await self._reader.everything(deadline, wanted=session_id)
        if not (rows := rows_by_id(listing).get(session_id)):
            raise SelectionError("no_such_session", f"GJC lists no session {excerpt(session_id)}.")
        # The Coordinator's roots can hold several repositories.
        place = locate(rows[0].cwd) or self._reader.repo
        return Host(Reader(self._reader.router, place, 1), select_among(rows, place))

    async def plan(self, session_id: str, deadline: Deadline) -> Field[str]:
        """Read the plan that a session has written for approval, or else its last message."""
        try:
            reader, row = await self.find(session_id, deadline)
            if (text := _plan_in(Path(row.cwd), row.id)) is not None:
                return Field.inferred(text, PLAN_FILE, now(), Reason.SAVED_FILE)
            async with Pager(reader.router, row, deadline) as pager:
                said = await read_last_reply(pager)
        except GjcError as error:
            return Field.unavailable(LAST_REPLY, now(), error.code)
        if words := said.get():
            return Field.inferred(words, said.source, said.observed_at, LAST_MESSAGE)
        return Field.unknown(PLAN_FILE, now(), Reason.ABSENT)


def _plan_in(cwd: Path, session_id: str) -> str | None:
    folder = cwd.resolve() / ".gjc" / f"_session-{session_id}" / "plans" / "ralplan"
    with suppress(OSError):
        # The agent writes here, so a link could lead to any file of the user's.
        files = [p for p in folder.glob(f"*/{PLAN_FILE}") if p.resolve() == p and p.is_file()]
        if files:
            return read_text(max(files, key=lambda p: p.stat().st_mtime), limit=MAX_REPLY_BYTES)
    return None


def handle_for(record: TurnRecord) -> Handle | None:
    """Name a turn as its host knows it."""
    op_ref = reference_to({"commandId": record.command_id, "turnId": record.host_turn_id})
    return None if op_ref is None else Handle(record.session_id, op_ref)


def with_outcome(turn: CoordinatorTurn, outcome: Outcome) -> CoordinatorTurn:
    """Add what the host says of a turn's end."""
    turn = attrs.evolve(turn, goal_continues=outcome.goal_continues)
    return _with_reply(_with_end(turn, outcome), outcome) if outcome.ended else turn


def without_outcome(turn: CoordinatorTurn, code: str) -> CoordinatorTurn:
    """Say that the host could not be asked, so that the record's last message is all there is."""
    reply = turn.reply
    if reply.reason is None:
        reply = Field.inferred(reply.value, reply.source, reply.observed_at, LAST_MESSAGE)
    unread = Field.unavailable(turn.goal_continues.source, now(), code)
    return attrs.evolve(turn, reply=reply, goal_continues=unread)


def _with_end(turn: CoordinatorTurn, outcome: Outcome) -> CoordinatorTurn:
    """The Coordinator calls a turn completed that was aborted or cut short, or failed later."""
    state = _BAD_ENDS.get(Status(outcome.status))
    is_failure = state is TurnState.FAILED
    # Of an end that the Coordinator missed, only a failure ends a wait.
    overrules = turn.status == "completed" or (is_failure and turn.status == "failed")
    if state is None or not (overrules if turn.ended else is_failure):
        return turn
    return attrs.evolve(
        turn,
        state=state,
        error_code=turn.error_code or outcome.reason,
        error_message=(outcome.message or turn.error_message) if is_failure else None,
        failure=outcome.failure,
    )


def _with_reply(turn: CoordinatorTurn, outcome: Outcome) -> CoordinatorTurn:
    whole, recorded = outcome.reply.get(""), turn.reply.value if turn.reply.has_value else ""
    # GJC joins a message's blocks with other white space in the transcript.
    start, messages = "".join(recorded.split()), ["".join(r.split()) for r in outcome.replies]
    if not whole.strip() or not any(goes_on_from(start, message) for message in messages):
        return turn
    return attrs.evolve(
        turn,
        state=TurnState.COMPLETED if turn.state is TurnState.NO_RESULT else turn.state,
        reply=turn.reply if turn.reply.get() == whole else outcome.reply,
        reply_whole=True,
        replies=outcome.replies,
    )
