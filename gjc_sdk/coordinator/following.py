"""Reading a turn, and waiting for it on our own clock."""

from __future__ import annotations

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import datetime

import attrs

from gjc_sdk._base.time import Deadline, now, pauses
from gjc_sdk.coordinator.hosts import Hosts
from gjc_sdk.coordinator.questions import read_pending
from gjc_sdk.coordinator.server import Server, Tolerance, decoded
from gjc_sdk.coordinator.turns import Turn, TurnRecord, TurnState, turn_of
from gjc_sdk.errors import GjcError
from gjc_sdk.transport.envelope import malformed

_SERVER_POLL_MS = 250
# The Coordinator can miss the end of a very short turn, such as one that the provider refuses.
# After this much silence we ask the session's host.
_ASK_HOST_AFTER = 2.0


async def read_record(server: Server, turn_id: str, deadline: Deadline) -> Turn:
    """Read a turn, which is also what makes the server take in its end."""
    return (await _read(server, turn_id, deadline, 0))[0]


async def _read(
    server: Server, turn_id: str, deadline: Deadline, wait: float
) -> tuple[Turn, TurnRecord]:
    tool, arguments = "read_turn", {}
    if milliseconds := int(wait * 1000):
        tool = "await_turn"
        arguments = {"timeout_ms": milliseconds, "poll_interval_ms": _SERVER_POLL_MS}
    reply = await server.call(tool, {"turn_id": turn_id, **arguments}, deadline)
    turn = turn_of(reply, tool, now())
    if turn.id != turn_id:
        raise malformed(tool, "it is about another turn")
    return turn, decoded(reply["turn"], TurnRecord, tool)


@attrs.frozen
class Follower:
    """Polls turns. One read may take `patience` seconds; a turn may be quiet for `stall_after`."""

    server: Server
    hosts: Hosts
    patience: float
    stall_after: float

    async def look(
        self, turn_id: str, deadline: Deadline, wait: float = 0, *, ask_host: bool = False
    ) -> Turn:
        """Read a turn with its questions, or with its whole reply and the cause of its failure."""
        turn, record = await _read(self.server, turn_id, deadline, wait)
        if turn.status in ("completed", "failed") or (ask_host and _is_quiet(turn)):
            turn = await self.hosts.complete(turn, record, deadline.share(0.75))
        if turn.ended or turn.state is TurnState.FAILED:
            return turn
        questions = await read_pending(self.server, turn.session_id, turn.id, deadline)
        return turn._with_questions(questions)

    async def looks(self, turn_id: str, deadline: Deadline) -> AsyncGenerator[Turn, None]:
        """Yield the turn as it is, until it ends or stalls or the time is up. At least once."""
        tolerance, waits, wait = Tolerance(), pauses(), 0.0
        seen = False
        quiet: tuple[datetime, float] | None = None
        while True:
            poll = Deadline(wait)
            silence = time.monotonic() - quiet[1] if quiet else 0.0
            ask_host = silence >= min(_ASK_HOST_AFTER, self.stall_after)
            try:
                within = deadline.within(self.patience)
                turn = await self.look(turn_id, within, wait, ask_host=ask_host)
            except GjcError as error:
                if deadline.expired and not seen:
                    raise
                if not deadline.expired:
                    tolerance.failed(error)
            else:
                tolerance.succeeded()
                if seen and deadline.expired and not turn.ended and not turn.questions.has_value:
                    return  # Our own deadline cut this look short, so the last one says more.
                seen = True
                if not _is_quiet(turn):
                    quiet = None
                else:
                    quiet = quiet or (turn.observed_at, time.monotonic())
                    state = TurnState.STALLED if silence >= self.stall_after else turn.state
                    turn = attrs.evolve(turn, state=state, quiet_since=quiet[0])
                yield turn
                if turn.ended or turn.state in (TurnState.STALLED, TurnState.FAILED):
                    return
            # The server can answer a wait at once, as it does for ever after a question.
            await deadline.pause(poll.remaining)
            if deadline.expired and seen:
                return
            wait = min(next(waits), deadline.remaining / 2, self.patience / 2)

    async def wait(self, turn_id: str, deadline: Deadline) -> Turn:
        async with aclosing(self.looks(turn_id, deadline)) as looks:
            async for turn in looks:
                if turn.state is TurnState.WAITING_FOR_ANSWER:
                    break
        return turn


def _is_quiet(turn: Turn) -> bool:
    waits = turn.state is TurnState.WAITING_FOR_ANSWER
    return not (turn.ended or waits or turn.state is TurnState.FAILED or turn.streaming.get(False))
