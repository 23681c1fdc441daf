"""Stopping a task's turn in a session that is not its own, and so stays open."""

from __future__ import annotations

import asyncio
from typing import Any

import attrs

from gjc_sdk._base.time import now
from gjc_sdk.core import (
    LIST,
    Field,
    Handle,
    Reason,
    Writer,
    can_wake,
    items_of,
    leftovers,
    recipe,
    schedules_left,
)
from gjc_sdk.core.driving import TurnFollower, controls
from gjc_sdk.errors import GjcError
from gjc_sdk.runner.logbook import Logbook
from gjc_sdk.runner.phases import Phase
from gjc_sdk.runner.results import RunResult
from gjc_sdk.runner.traces import Traces, is_since
from gjc_sdk.runner.way import Terms

_SETTLING_SECONDS = 3.0


@attrs.frozen
class Aborter:
    _writer: Writer
    _terms: Terms
    _log: Logbook[RunResult[Any]]
    _traces: Traces

    async def stop(self, writer: Writer) -> Field[bool]:
        """Abort through the turn's own writer, and say whether the agent stays stopped."""
        stopped = await self._abort(writer)
        return await self._stays_stopped(stopped) if stopped.get() else stopped

    async def _abort(self, writer: Writer) -> Field[bool]:
        log = self._log
        if log.phase is Phase.SENDING and not await self._traces.has_arrived():
            return Field.unknown(controls.ABORT, now(), Reason.NOT_REQUESTED)
        if await self._traces.another_has_prompted():
            self._log.say("Another prompt's turn runs now, and was left alone.")
            return Field.inferred(True, LIST, now(), Reason.DERIVED)
        try:
            receipt = await controls.abort(writer, log.result.session_id, self._terms.step())
        except GjcError as error:
            if (at_rest := await self._came_to_rest()).get():
                return at_rest
            self._log.say(error.message)
            return Field.unavailable(controls.ABORT, now(), error.code)
        if receipt.still_running:
            self._log.say(str(receipt.message))
        elif not receipt.ok:
            await self._came_to_rest()
        if receipt.still_running is None:
            return Field.unknown(controls.ABORT, now(), Reason.INPUTS_MISSING)
        return Field.inferred(not receipt.still_running, recipe.CONTEXT, now(), Reason.DERIVED)

    async def _came_to_rest(self) -> Field[bool]:
        """The call that passes a cap can be the turn's last. Its reply is paid for, so keep it."""
        handle = Handle(str(self._log.result.session_id), self._log.result.op_ref)
        follower = TurnFollower(self._writer.reader, handle, to_rest=True)
        outcome = await follower.status(self._terms.step())
        if not outcome.at_rest.get():
            await asyncio.sleep(_SETTLING_SECONDS)
            outcome = await follower.status(self._terms.step())
        if outcome.at_rest.get():
            replies = (*self._log.result.replies, *filter(None, [outcome.text]))
            self._log.note(outcome=outcome, replies=tuple(dict.fromkeys(replies)))
        return outcome.at_rest

    async def _stays_stopped(self, stopped: Field[bool]) -> Field[bool]:
        """An agent has not stopped while something that its task started can wake it."""
        since, step = self._log.result.started_at, self._terms.step
        try:
            row = await self._writer.reader.select(self._log.result.session_id, step())
            readings = await self._writer.reader.readings(
                row, (recipe.CONTEXT, recipe.JOBS), step()
            )
            jobs, entries = (
                readings[recipe.JOBS].fields["jobs.running"],
                await self._traces.entries(row),
            )
        except GjcError as error:
            return Field.unavailable(recipe.JOBS, now(), error.code)
        ours = [entry for entry in items_of(entries) if is_since(entry.at, since)]
        running = [job for job in items_of(jobs) if is_since(job.started_at, since)]
        if left := ", ".join(leftovers(running, schedules_left(ours))):
            self._log.say(f"Until its session is closed, the agent can be woken by {left}.")
            return Field.inferred(False, recipe.JOBS, now(), Reason.DERIVED)
        if jobs.get() is None and can_wake(ours):
            self._log.say("Whether something can still wake the agent could not be read.")
            return Field.unknown(recipe.JOBS, now(), Reason.INPUTS_MISSING)
        return stopped
