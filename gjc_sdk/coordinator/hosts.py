"""What a session's own process knows of a turn, and the Coordinator's record does not.

The record has only a turn's last message, cut at 8,192 bytes. That message may answer one of GJC's
hidden reminders and not the prompt, and for a failure the record has only stock words.
"""

from __future__ import annotations

import attrs

from gjc_sdk._base.time import Deadline
from gjc_sdk.coordinator.turns import Turn, TurnRecord, TurnState
from gjc_sdk.discover.repository import Place, locate
from gjc_sdk.discover.rows import rows_by_id
from gjc_sdk.discover.selection import select_among
from gjc_sdk.errors import GjcError
from gjc_sdk.inspect.reader import Reader
from gjc_sdk.inspect.replies import goes_on_from
from gjc_sdk.operate.outcome import Handle, Outcome, Status, reference_to
from gjc_sdk.operate.turns import TurnFollower
from gjc_sdk.transport.program import Program
from gjc_sdk.transport.router import Router

_IDLE_SECONDS = 5.0


class Hosts:
    """Reads the Coordinator's sessions as a `Client` would."""

    def __init__(self, program: Program, repo: Place) -> None:
        self._reader = Reader(Router(program, "auto", _IDLE_SECONDS), repo, 1)

    async def aclose(self) -> None:
        await self._reader.router.aclose()

    async def complete(self, turn: Turn, record: TurnRecord, deadline: Deadline) -> Turn:
        """Add the host's reply and failure to a turn. If it cannot be asked, the turn stands."""
        # A controller's report replaces what the agent said.
        if record.reported or not (record.command_id and record.host_turn_id):
            return turn
        ids = {"commandId": record.command_id, "turnId": record.host_turn_id}
        if (op_ref := reference_to(ids)) is None:
            return turn
        try:
            listing = await self._reader.everything(deadline, wanted=turn.session_id)
            if not (rows := rows_by_id(listing).get(turn.session_id)):
                return turn
            # The Coordinator's roots can hold several repositories.
            row = select_among(rows, locate(rows[0].cwd) or self._reader.repo)
            outcome = await TurnFollower(self._reader, Handle(row.id, op_ref), row).status(deadline)
        except GjcError:
            return turn
        return _with_reply(_with_failure(turn, outcome), outcome) if outcome.ended else turn


def _with_failure(turn: Turn, outcome: Outcome) -> Turn:
    if outcome.status is not Status.FAILED or (turn.ended and turn.state is not TurnState.FAILED):
        return turn
    return attrs.evolve(
        turn,
        state=TurnState.FAILED,
        error_code=turn.error_code or outcome.reason,
        error_message=outcome.message or turn.error_message,
        failure=outcome.failure,
    )


def _with_reply(turn: Turn, outcome: Outcome) -> Turn:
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
