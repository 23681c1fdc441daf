"""Looking at a turn of the Coordinator's, for the one loop in `operate.following`.

While the turn is open, the Coordinator's record says how it stands. Once that record has ended,
only the session's host can say whether the agent is at rest.
"""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

import attrs

from gjc_sdk._base.time import Deadline, now
from gjc_sdk.coordinator.hosts import Hosts, handle_for, with_outcome, without_outcome
from gjc_sdk.coordinator.questions import is_approval, read_pending
from gjc_sdk.coordinator.server import Server, decoded
from gjc_sdk.coordinator.turns import (
    READ_TURN,
    CoordinatorTurn,
    TurnRecord,
    turn_of,
    with_questions,
)
from gjc_sdk.core import (
    STALLED,
    Field,
    Reason,
    awaited_jobs,
    derive,
    fields_in,
    is_gone,
    items_of,
    malformed,
    recipe,
    subagents_in,
)
from gjc_sdk.core.driving import (
    Limits,
    Look,
    Outcome,
    Progress,
    Seen,
    Sight,
    TurnFollower,
    Verdict,
    follow,
    for_host,
    sight_of,
)
from gjc_sdk.errors import GjcError

SeenTurn = Seen[CoordinatorTurn]

# The Coordinator can miss the end of a very short turn, such as one that the provider refuses.
# After this much silence we ask the session's host.
_ASK_HOST_AFTER = 2.0


async def read_record(server: Server, turn_id: str, deadline: Deadline) -> CoordinatorTurn:
    """Read a turn, which is also what makes the server take in its end."""
    return (await read_turn(server, turn_id, deadline))[0].result


async def read_turn(
    server: Server, turn_id: str, deadline: Deadline
) -> tuple[SeenTurn, TurnRecord]:
    reply = await server.call(READ_TURN, {"turn_id": turn_id}, deadline)
    seen, record = turn_of(reply, READ_TURN, now()), decoded(reply["turn"], TurnRecord, READ_TURN)
    if record.turn_id != turn_id:
        raise malformed(READ_TURN, "it is about another turn")
    return seen, record


@attrs.define
class Follower:
    """Looks at one turn.

    Attributes:
        to_rest: Whether the work goes on until the agent is at rest, or only to the turn's end.
    """

    server: Server
    hosts: Hosts
    limits: Limits
    turn_id: str
    to_rest: bool = False
    _on_host: TurnFollower | None = attrs.field(init=False, default=None)
    _pid: int | None = attrs.field(init=False, default=None)
    _quiet_from: float | None = attrs.field(init=False, default=None)

    async def wait(self, deadline: Deadline) -> CoordinatorTurn:
        async with aclosing(self.looks(deadline)) as looks:
            async for look in looks:
                if isinstance(look, Seen) and (seen := look).facts.asks:
                    break
        return seen.result

    async def looks(
        self, deadline: Deadline, rest: Callable[[float], Awaitable[object]] = asyncio.sleep
    ) -> AsyncGenerator[SeenTurn | GjcError, None]:
        """Yield each look, or why it failed. A question does not end this, and a lasting failure
        is raised."""
        limits = attrs.evolve(self.limits, question=math.inf)
        steps = follow(self.look, deadline, lambda: for_host(limits, self._pid), rest)
        async with aclosing(steps):
            async for step in steps:
                if step.error is not None and step.verdict is not None:
                    raise step.error
                yield step.error or _seen_at(step)

    async def look(self, deadline: Deadline) -> Look[SeenTurn]:
        """Read a turn with its questions, or with its whole reply and the cause of its failure."""
        seen, record = await read_turn(self.server, self.turn_id, deadline)
        if not record.ended:
            look = await self._open(seen, record, deadline)
        elif self.to_rest:
            look = await self._after_the_end(seen, record, deadline)
        else:
            look = Look(await self._with_host(seen, record, deadline), Sight.DONE)
            if self._on_host is not None and self._on_host.to_rest:  # The turn started a job.
                look = await self._after_the_end(seen, record, deadline)
        if self.to_rest and seen.result.workflow == "plan":
            return attrs.evolve(look, value=await self._with_plan(look.value, deadline))
        return look

    async def _open(self, seen: SeenTurn, record: TurnRecord, deadline: Deadline) -> Look[SeenTurn]:
        is_working = seen.result.working.get()
        # The Coordinator can keep a turn active for ever after its host has died.
        if not (is_working or seen.result.live.get()):
            gone = await is_gone(self.hosts.row_of(record.session_id, deadline.share(0.5)))
            if gone.get():
                note = "Its session has ended, and the turn was not seen to end."
                return Look(seen.knowing(unseen="not_live", note=note), Sight.DONE)
        silence = 0 if self._quiet_from is None else time.monotonic() - self._quiet_from
        if silence >= min(_ASK_HOST_AFTER, self.limits.stall / 2) and not is_working:
            seen = await self._with_host(seen, record, deadline)
            if seen.facts.ended:
                return Look(seen, Sight.DONE)
        questions = await read_pending(self.server, record.session_id, record.turn_id, deadline)
        seen = with_questions(seen, questions)
        sight = Sight.ASKING if seen.facts.asks else Sight.WORKING if is_working else Sight.QUIET
        self._quiet_from = (self._quiet_from or time.monotonic()) if sight is Sight.QUIET else None
        return Look(seen, sight, whole=questions.reason != "timeout")

    async def _with_host(self, seen: SeenTurn, record: TurnRecord, deadline: Deadline) -> SeenTurn:
        # A controller's report replaces what the agent said.
        if record.reported:
            return seen
        try:
            host = await self._ask_host(record, deadline.share(0.75))
        except GjcError as error:
            return without_outcome(seen, error.code)
        return seen if host is None else with_outcome(seen, host.value)

    async def _ask_host(self, record: TurnRecord, deadline: Deadline) -> Look[Seen[Outcome]] | None:
        """Look at the turn as its host has it. `None` means that the host has no such record."""
        if self._on_host is None:
            if (handle := handle_for(record)) is None:
                return None
            reader, row = await self.hosts.find(record.session_id, deadline)
            self._on_host = TurnFollower(reader, handle, row, to_rest=self.to_rest)
            self._pid = row.pid
        look = await self._on_host.look(deadline)
        return None if look.value.facts.unseen else look

    async def _after_the_end(
        self, seen: SeenTurn, record: TurnRecord, deadline: Deadline
    ) -> Look[SeenTurn]:
        # Only a completed turn could be taken for finished work. Any other end stands.
        may_run_on = record.status == "completed"
        try:
            host = await self._ask_host(record, deadline)
            if host is None and (look := await self._awaiting_jobs(seen, record, deadline)):
                return look
        except GjcError as error:
            return self._without_host(without_outcome(seen, error.code), error, may_run_on)
        if host is None:
            return self._without_host(seen, None, may_run_on)
        outcome, is_done = host.value.result, host.sight is Sight.DONE
        seen = seen if record.reported else with_outcome(seen, host.value)
        at_rest = derive(lambda _: is_done, {"working": outcome.working}, "working")
        if outcome.ended:
            at_rest = outcome.at_rest
        seen = seen.showing(at_rest=at_rest, working=outcome.working, jobs=outcome.jobs)
        # A subagent works on whatever became of its turn.
        if is_done or not (may_run_on or subagents_in(host.value.fields, now())):
            return Look(seen.knowing(left_running=host.value.facts.left_running), Sight.DONE)
        # The Coordinator never lists a question that opens after its turn's end.
        seen = seen.showing(pending=outcome.pending)
        seen = seen.knowing(
            runs_on=True, asks=host.sight is Sight.ASKING, note=host.value.facts.note
        )
        return Look(seen, host.sight, host.signs, host.whole)

    async def _awaiting_jobs(
        self, seen: SeenTurn, record: TurnRecord, deadline: Deadline
    ) -> Look[SeenTurn] | None:
        """A host with no record of the turn still has its jobs and its goal."""
        reader, row = await self.hosts.find(record.session_id, deadline)
        readings = await reader.readings(row, (recipe.CONTEXT, recipe.JOBS, recipe.GOAL), deadline)
        if errors := [reading.error for reading in readings.values() if reading.error]:
            raise errors[0]
        fields = fields_in(readings)
        is_completed = record.status == "completed"
        # It may have been woken since the Coordinator looked.
        is_at_work = is_completed and fields["context.streaming"].get()
        if (
            not (is_at_work or fields["jobs.undelivered"].get())
            and awaited_jobs(fields).get() == ()
        ):
            is_pursued = is_completed and fields["goal.status"].get() == "active"
            return Look(seen.knowing(runs_on=True), Sight.QUIET) if is_pursued else None
        seen = seen.showing(jobs=fields["jobs.running"])
        return Look(seen.knowing(runs_on=True), Sight.RUNNING_ON)

    def _without_host(
        self, seen: SeenTurn, error: GjcError | None, may_run_on: bool
    ) -> Look[SeenTurn]:
        """Go by whether the Coordinator sees the agent stream, which leaves out goals."""
        working = seen.result.working
        at_rest = derive(lambda streams: not streams, {"working": working}, "working")
        if error is not None and not working.get():
            at_rest = Field.unavailable(recipe.CONTEXT, now(), error.code)
        seen = seen.showing(at_rest=at_rest)
        if may_run_on and working.get():
            return Look(seen.knowing(runs_on=True), Sight.RUNNING_ON)
        if error is None or not may_run_on:
            return Look(seen, Sight.DONE)
        sight = sight_of(error)
        note = f"Its turn ended, but the agent was not seen to come to rest. {error.message}"
        return Look(
            seen.knowing(unseen=error.code, note=note), sight, whole=error.code != "timeout"
        )

    async def _with_plan(self, seen: SeenTurn, deadline: Deadline) -> SeenTurn:
        seen = seen.knowing(has_plan=any(map(is_approval, items_of(seen.result.pending))))
        if not seen.result.ok:
            return seen
        plan = await self.hosts.plan(seen.result.session_id, deadline)
        # A completed turn's last message is its reply already.
        is_news = seen.facts.has_plan or plan.reason == Reason.SAVED_FILE
        return seen.showing(plan=plan) if is_news else seen


def _seen_at(step: Progress[SeenTurn]) -> SeenTurn:
    seen = step.value
    assert seen is not None
    if step.sight is Sight.QUIET:
        seen = seen.showing(quiet_since=step.sight_since)
    if step.verdict is Verdict.STALLED:
        return seen.knowing(unseen=STALLED)
    if step.verdict is Verdict.TIMED_OUT:
        return seen.knowing(delay=seen.facts.delay or "timeout")
    return seen
