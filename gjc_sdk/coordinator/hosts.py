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
from gjc_sdk.coordinator.turns import CoordinatorTurn, TurnRecord
from gjc_sdk.core import (
    FAILURES,
    LAST_REPLY,
    MAX_REPLY_BYTES,
    Field,
    Handle,
    Ignorer,
    Pager,
    Place,
    Program,
    Reader,
    Reason,
    Router,
    Session,
    Status,
    goes_on_from,
    locate,
    read_last_reply,
    reference_to,
    rows_by_id,
    select_among,
    status_of_turn,
)
from gjc_sdk.core.driving import Outcome, Seen
from gjc_sdk.errors import GjcError, SelectionError

PLAN_FILE = "pending-approval.md"
LAST_MESSAGE = "last_message"
"""The reason of a text that is only the agent's last message, and may not be all that is meant."""

_IDLE_SECONDS = 5.0
_BAD_ENDS = FAILURES | {Status.CANCELLED, Status.CUT_SHORT}
# By the Coordinator's word for a turn, the ends for which its host is believed instead. It calls a
# turn completed that was aborted, cut short or failed later, and failed if it has no last message.
_OVERRULED_BY = {"completed": _BAD_ENDS, "failed": _BAD_ENDS | {Status.NO_RESULT}}


class LiveSession(NamedTuple):
    """A live session, and a reader for its repository."""

    reader: Reader
    row: Session


class Hosts:
    """Reads the Coordinator's sessions as a `Client` would."""

    def __init__(self, program: Program, repo: Place) -> None:
        router = Router.of(program, "auto", _IDLE_SECONDS, Ignorer(program.notes))
        self._reader = Reader(router, repo, 1)

    async def aclose(self) -> None:
        await self._reader.router.aclose()

    async def find(
        self, session_id: str, deadline: Deadline, *, stopped: bool = False
    ) -> LiveSession:
        listing = await self._reader.everything(deadline, wanted=session_id)
        if not (rows := rows_by_id(listing).get(session_id)):
            raise SelectionError("no_such_session", f"GJC lists no session {excerpt(session_id)}.")
        # The Coordinator's roots can hold several repositories.
        place = locate(rows[0].cwd) or self._reader.repo
        row = select_among(rows, place, allow_stopped=stopped)
        return LiveSession(Reader(self._reader.router, place, 1), row)

    async def row_of(self, session_id: str, deadline: Deadline) -> Session:
        """Find a session's row, also if it is not live."""
        return (await self.find(session_id, deadline, stopped=True)).row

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
    """Read the file itself, since the Coordinator's `read_artifact` cannot do this.

    That needs the whole path, and no tool lists the folder in which GJC names each run. It also
    works only on Linux, and cuts a text at 64 KiB.
    """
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


def with_outcome(seen: Seen[CoordinatorTurn], host: Seen[Outcome]) -> Seen[CoordinatorTurn]:
    """Add what the host says of a turn's end."""
    outcome = host.result
    seen = attrs.evolve(seen, fields=host.fields).showing(goal_continues=outcome.goal_continues)
    seen = seen.knowing(goal_paused=host.facts.goal_paused)
    return _with_reply(_with_end(seen, host), outcome) if outcome.ended else seen


def without_outcome(seen: Seen[CoordinatorTurn], code: str) -> Seen[CoordinatorTurn]:
    """Say that the host could not be asked, so that the record's last message is all there is."""
    turn = seen.result
    reply = turn.reply
    if reply.reason is None:
        reply = Field.inferred(reply.value, reply.source, reply.observed_at, LAST_MESSAGE)
    unread = Field.unavailable(turn.goal_continues.source, now(), code)
    return seen.showing(reply=reply, goal_continues=unread)


def _with_end(seen: Seen[CoordinatorTurn], host: Seen[Outcome]) -> Seen[CoordinatorTurn]:
    turn, facts = seen.result, host.facts
    # Of an end that the Coordinator missed, only a failure ends a wait.
    believed = _OVERRULED_BY.get(str(turn.recorded), ()) if turn.ended else FAILURES
    if status_of_turn(facts) not in believed:
        return seen
    return seen.showing(failure=host.result.failure).knowing(
        ended=True,
        unseen=None,
        stop_reason=facts.stop_reason,
        error_code=facts.error_code,
        error_message=facts.error_message or seen.facts.error_message,
        failure=facts.failure,
        has_reply=facts.has_reply,
    )


def _with_reply(seen: Seen[CoordinatorTurn], outcome: Outcome) -> Seen[CoordinatorTurn]:
    reply, whole = seen.result.reply, outcome.reply.get("")
    # GJC joins a message's blocks with other white space in the transcript.
    start = "".join(reply.value.split()) if reply.has_value else ""
    messages = ["".join(message.split()) for message in outcome.replies]
    if not whole.strip() or not any(goes_on_from(start, message) for message in messages):
        return seen
    reply = reply if reply.get() == whole else outcome.reply
    return seen.showing(reply=reply, replies=outcome.replies).knowing(has_reply=True)
