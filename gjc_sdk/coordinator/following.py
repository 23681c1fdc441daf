"""Looking at a turn of the Coordinator's, for the one loop in `operate.following`.

While the turn is open, the Coordinator's record says how it stands. Once that record has ended,
only the session's host can say whether the agent is at rest.
"""

from __future__ import annotations

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

import attrs

from gjc_sdk._base.time import Deadline, now
from gjc_sdk.classify.field import Field, Reason, items_of
from gjc_sdk.classify.rules import derive
from gjc_sdk.coordinator.hosts import Hosts, handle_for, with_outcome, without_outcome
from gjc_sdk.coordinator.questions import is_approval, question_of, read_pending
from gjc_sdk.coordinator.server import Server, decoded
from gjc_sdk.coordinator.turns import CoordinatorTurn, TurnRecord, TurnState, turn_of
from gjc_sdk.errors import GjcError
from gjc_sdk.inspect import recipe
from gjc_sdk.operate.following import Limits, Look, Progress, Sight, Verdict, follow, sight_of
from gjc_sdk.operate.outcome import Outcome
from gjc_sdk.operate.turns import TurnFollower
from gjc_sdk.operate.waiting import for_host
from gjc_sdk.transport.envelope import malformed

READ_TURN = "read_turn"
GOAL_PAUSED = "goal_paused"

_FOR_EVER = float("inf")
# The Coordinator can miss the end of a very short turn, such as one that the provider refuses.
# After this much silence we ask the session's host.
_ASK_HOST_AFTER = 2.0
_STATES_AFTER_THE_END = {
    Sight.ASKING: TurnState.WAITING_FOR_ANSWER,
    Sight.WORKING: TurnState.RUNNING,
    Sight.RUNNING_ON: TurnState.RUNNING,
    Sight.QUIET: TurnState.RUNNING,
}


async def read_record(server: Server, turn_id: str, deadline: Deadline) -> CoordinatorTurn:
    """Read a turn, which is also what makes the server take in its end."""
    return (await read_turn(server, turn_id, deadline))[0]


async def read_turn(
    server: Server, turn_id: str, deadline: Deadline
) -> tuple[CoordinatorTurn, TurnRecord]:
    reply = await server.call(READ_TURN, {"turn_id": turn_id}, deadline)
    turn = turn_of(reply, READ_TURN, now())
    if turn.id != turn_id:
        raise malformed(READ_TURN, "it is about another turn")
    return turn, decoded(reply["turn"], TurnRecord, READ_TURN)


@attrs.define
class Follower:
    """Looks at one turn.

    Attributes:
        to_rest: Whether the work goes on until the agent is at rest, or only to the turn's end.
        ran_on: Whether the agent has been seen not at rest after the turn's end.
    """

    server: Server
    hosts: Hosts
    limits: Limits
    turn_id: str
    to_rest: bool = False
    ran_on: bool = False
    _on_host: TurnFollower | None = attrs.field(init=False, default=None)
    _pid: int | None = attrs.field(init=False, default=None)
    _quiet_from: float | None = attrs.field(init=False, default=None)

    async def wait(self, deadline: Deadline) -> CoordinatorTurn:
        async with aclosing(self.turns(deadline)) as turns:
            async for turn in turns:
                if turn.state in (TurnState.WAITING_FOR_ANSWER, TurnState.PLANNED):
                    break
        return turn

    async def turns(self, deadline: Deadline) -> AsyncGenerator[CoordinatorTurn, None]:
        """Yield the turn after each look, at least once. A question does not end this."""
        limits = attrs.evolve(self.limits, question=_FOR_EVER, running_on=_FOR_EVER)
        async with aclosing(
            follow(self.look, deadline, lambda: for_host(limits, self._pid))
        ) as steps:
            async for step in steps:
                if step.error is None:
                    yield _turn_at(step)
                elif step.verdict is not None:
                    raise step.error

    async def look(self, deadline: Deadline) -> Look[CoordinatorTurn]:
        """Read a turn with its questions, or with its whole reply and the cause of its failure."""
        turn, record = await read_turn(self.server, self.turn_id, deadline)
        if not turn.ended:
            look = await self._open(turn, record, deadline)
        elif self.to_rest:
            look = await self._after_the_end(turn, record, deadline)
        else:
            look = Look(await self._with_host(turn, record, deadline), Sight.DONE)
        if self.to_rest and turn.workflow == "plan":
            return attrs.evolve(look, value=await self._with_plan(look.value, deadline))
        return look

    async def _open(
        self, turn: CoordinatorTurn, record: TurnRecord, deadline: Deadline
    ) -> Look[CoordinatorTurn]:
        silence = 0 if self._quiet_from is None else time.monotonic() - self._quiet_from
        if silence >= min(_ASK_HOST_AFTER, self.limits.stall / 2) and not turn.streaming.get():
            turn = await self._with_host(turn, record, deadline)
            if turn.state is TurnState.FAILED:
                return Look(turn, Sight.DONE)
        questions = await read_pending(self.server, turn.session_id, turn.id, deadline)
        turn = turn._with_questions(questions)
        if turn.state is TurnState.WAITING_FOR_ANSWER:
            sight = Sight.ASKING
        else:
            sight = Sight.WORKING if turn.streaming.get() else Sight.QUIET
        self._quiet_from = (self._quiet_from or time.monotonic()) if sight is Sight.QUIET else None
        return Look(turn, sight, whole=questions.reason != "timeout")

    async def _with_host(
        self, turn: CoordinatorTurn, record: TurnRecord, deadline: Deadline
    ) -> CoordinatorTurn:
        # A controller's report replaces what the agent said.
        if record.reported:
            return turn
        try:
            seen = await self._ask_host(record, deadline.share(0.75))
        except GjcError as error:
            return without_outcome(turn, error.code)
        return turn if seen is None else with_outcome(turn, seen.value)

    async def _ask_host(self, record: TurnRecord, deadline: Deadline) -> Look[Outcome] | None:
        """Look at the turn as its host has it. `None` means that the host has no such record."""
        if self._on_host is None:
            if (handle := handle_for(record)) is None:
                return None
            reader, row = await self.hosts.find(record.session_id, deadline)
            self._on_host = TurnFollower(reader, handle, row, to_rest=self.to_rest)
            self._pid = row.pid
        seen = await self._on_host.look(deadline)
        return seen if seen.value.ended or seen.sight is not Sight.DONE else None

    async def _after_the_end(
        self, turn: CoordinatorTurn, record: TurnRecord, deadline: Deadline
    ) -> Look[CoordinatorTurn]:
        # Only a completed turn could be taken for finished work. Any other end stands.
        may_run_on = turn.status == "completed"
        try:
            seen = await self._ask_host(record, deadline)
        except GjcError as error:
            return self._without_host(without_outcome(turn, error.code), error, may_run_on)
        if seen is None:
            return self._without_host(turn, None, may_run_on)
        outcome, is_done = seen.value, seen.sight is Sight.DONE
        turn = turn if record.reported else with_outcome(turn, outcome)
        at_rest = derive(lambda _: is_done, {"working": outcome.working}, "working")
        turn = attrs.evolve(turn, at_rest=at_rest, streaming=outcome.working)
        if not may_run_on:
            return Look(turn, Sight.DONE)
        if is_done:
            return Look(self._unless_paused(turn), Sight.DONE)
        self.ran_on = True
        questions = derive(
            lambda gates: tuple(question_of(gate, turn.session_id, turn.id) for gate in gates),
            {"pending": outcome.pending},
            "pending",
        )
        turn = attrs.evolve(turn, state=_STATES_AFTER_THE_END[seen.sight], questions=questions)
        return Look(turn, seen.sight, seen.signs, seen.whole)

    def _without_host(
        self, turn: CoordinatorTurn, error: GjcError | None, may_run_on: bool
    ) -> Look[CoordinatorTurn]:
        """Go by whether the Coordinator sees the agent stream, which leaves out goals."""
        at_rest = derive(lambda streams: not streams, {"streaming": turn.streaming}, "streaming")
        if error is not None and not turn.streaming.get():
            at_rest = Field.unavailable(recipe.CONTEXT, now(), error.code)
        turn = attrs.evolve(turn, at_rest=at_rest)
        if may_run_on and turn.streaming.get():
            self.ran_on = True
            return Look(attrs.evolve(turn, state=TurnState.RUNNING), Sight.RUNNING_ON)
        if error is None or not may_run_on:
            return Look(turn, Sight.DONE)
        if (sight := sight_of(error)) is not Sight.FAILING and not self.ran_on:
            return Look(turn, Sight.DONE)
        message = f"The turn has ended, but the work was not seen to. {error.message}"
        turn = attrs.evolve(
            turn, state=TurnState.UNKNOWN, error_code=error.code, error_message=message
        )
        return Look(turn, sight, whole=error.code != "timeout")

    def _unless_paused(self, turn: CoordinatorTurn) -> CoordinatorTurn:
        """An agent that cannot go on without a person pauses its goal, and is then at rest."""
        goal = self._on_host.fields.get("goal.status") if self._on_host else None
        if goal is None or goal.get() != "paused" or turn.state is not TurnState.COMPLETED:
            return turn
        message = "The agent is at rest, but its goal is paused and not complete."
        return attrs.evolve(
            turn, state=TurnState.STALLED, error_code=GOAL_PAUSED, error_message=message
        )

    async def _with_plan(self, turn: CoordinatorTurn, deadline: Deadline) -> CoordinatorTurn:
        if any(map(is_approval, items_of(turn.questions))):
            turn = attrs.evolve(turn, state=TurnState.PLANNED)
        if not turn.ok:
            return turn
        plan = await self.hosts.plan(turn.session_id, deadline)
        # A completed turn's last message is its reply already.
        is_news = turn.state is TurnState.PLANNED or plan.reason == Reason.SAVED_FILE
        return attrs.evolve(turn, plan=plan) if is_news else turn


def _turn_at(step: Progress[CoordinatorTurn]) -> CoordinatorTurn:
    assert step.value is not None
    if step.sight is not Sight.QUIET:
        return step.value
    state = TurnState.STALLED if step.verdict is Verdict.STALLED else step.value.state
    return attrs.evolve(step.value, state=state, quiet_since=step.sight_since)
