"""Reading a turn, and waiting for it on our own clock."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from datetime import datetime

import attrs

from gjc_sdk._time import Deadline, now, pauses
from gjc_sdk.classify.field import Field
from gjc_sdk.coordinator.questions import read_pending
from gjc_sdk.coordinator.reading import MAX_TAIL_LINES, read_tail
from gjc_sdk.coordinator.server import Server, Tolerance
from gjc_sdk.coordinator.turns import Turn, TurnState, turn_of
from gjc_sdk.errors import GjcError
from gjc_sdk.transport.envelope import malformed

FROM_TAIL = "from_tail"
_SERVER_POLL_MS = 250


async def read_record(server: Server, turn_id: str, deadline: Deadline, wait: float = 0) -> Turn:
    """Read a turn, which is also what makes the server take in its end."""
    tool, arguments = "read_turn", {}
    if milliseconds := int(wait * 1000):
        tool = "await_turn"
        arguments = {"timeout_ms": milliseconds, "poll_interval_ms": _SERVER_POLL_MS}
    turn = turn_of(
        await server.call(tool, {"turn_id": turn_id, **arguments}, deadline), tool, now()
    )
    if turn.id != turn_id:
        raise malformed(tool, "it is about another turn")
    return turn


async def read_turn(server: Server, turn_id: str, deadline: Deadline, wait: float = 0) -> Turn:
    """Read a turn with its questions, or with as much of its reply as can be had."""
    turn = await read_record(server, turn_id, deadline, wait)
    if not turn.ended:
        return turn._with_questions(await read_pending(server, turn.session_id, turn.id, deadline))
    if turn.reply.has_value and turn.reply.partial:
        # The session's last message is not cut at 8,192 bytes. It is this reply if it begins so.
        with suppress(GjcError):
            tail = await read_tail(server, turn.session_id, MAX_TAIL_LINES, deadline)
            text = tail.get("")
            if len(text) > len(turn.reply.value) and text.startswith(turn.reply.value):
                whole = Field.inferred(text, tail.source, tail.observed_at, FROM_TAIL)
                return attrs.evolve(turn, reply=whole, reply_whole=True)
    return turn


@attrs.frozen
class Follower:
    """Polls turns. One read may take `patience` seconds; a turn may be quiet for `stall_after`."""

    server: Server
    patience: float
    stall_after: float

    async def looks(self, turn_id: str, deadline: Deadline) -> AsyncGenerator[Turn, None]:
        """Yield the turn as it is, until it ends or stalls or the time is up. At least once."""
        tolerance, waits, wait = Tolerance(), pauses(), 0.0
        seen = False
        quiet: tuple[datetime, Deadline] | None = None
        while True:
            poll = Deadline(wait)
            try:
                turn = await read_turn(self.server, turn_id, deadline.within(self.patience), wait)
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
                is_quiet = not (
                    turn.ended
                    or turn.streaming.get(False)
                    or turn.state is TurnState.WAITING_FOR_ANSWER
                )
                quiet = (
                    (quiet or (turn.observed_at, Deadline(self.stall_after))) if is_quiet else None
                )
                if quiet is not None:
                    state = TurnState.STALLED if quiet[1].expired else turn.state
                    turn = attrs.evolve(turn, state=state, quiet_since=quiet[0])
                yield turn
                if turn.ended or turn.state is TurnState.STALLED:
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
