"""The way of `Client.run`: a plain prompt, in a session that is given or made for it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from gjc_sdk._base.clients import call_back
from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.time import Deadline, now, uninterrupted
from gjc_sdk.core import (
    LEFT_RUNNING,
    UNDER_WAY,
    Field,
    Gate,
    Handle,
    NewReference,
    Reply,
    Session,
    Status,
    Writer,
    before_sending,
    items_of,
    named,
    prompt_input,
    recipe,
    reference,
)
from gjc_sdk.core.driving import Alarm, Limits, Outcome, Seen, controls, lifecycle, models
from gjc_sdk.errors import GjcError, SetupError, UncertainError
from gjc_sdk.live.streaming import LiveTurn
from gjc_sdk.runner.aborting import Aborter
from gjc_sdk.runner.host import Host
from gjc_sdk.runner.logbook import Logbook
from gjc_sdk.runner.outset import Outset
from gjc_sdk.runner.phases import Phase
from gjc_sdk.runner.request import Request
from gjc_sdk.runner.results import RunResult
from gjc_sdk.runner.sequels import CONFIRMING, with_lost_jobs
from gjc_sdk.runner.sharing import note_others_commits
from gjc_sdk.runner.tools import Tools
from gjc_sdk.runner.traces import Traces
from gjc_sdk.runner.verdicts import Examiner
from gjc_sdk.runner.way import Terms

_CREATE_SECONDS = 90.0
_ENDED = "Closing its session ended"


class Prompting:
    """See `Way` and `FurtherTurns`."""

    def __init__(
        self, writer: Writer, request: Request, terms: Terms, log: Logbook[RunResult[Any]]
    ) -> None:
        self._turn = LiveTurn(writer, watch_cost=True)
        self.tools = Tools(self._turn.writer, terms, log)
        self._writer = writer
        self._reader = writer.reader
        self._request = request
        self._terms = terms
        self._log = log
        self._had_key = log.bookmark.create_ref is not None
        self._has_tried_to_close = False
        self.host = Host(writer, terms, log)
        self._traces = Traces(writer, terms, log)
        self._aborter = Aborter(writer, terms, log, self._traces)
        repo, plan = writer.reader.repo, request.plan
        self._outset = Outset(
            log, plan, terms, repo, request.worktree, request.branch_may_exist, request.start
        )
        self._examiner = Examiner(log, plan, terms, request.output, repo.root)

    async def aclose(self) -> None:
        await self._turn.leave()

    @property
    def alarm(self) -> Alarm:
        return self._turn.alarm

    @property
    def news(self) -> asyncio.Event:
        return self._turn.updates.arrived

    @property
    def further_turns(self) -> Self:
        return self

    @property
    def reference(self) -> str:
        return self._log.result.op_ref

    async def open(self) -> None:
        log, request, step = self._log, self._request, self._terms.step
        if request.session is None and log.result.session_id is None:
            await self._outset.make_branch()
            await self._outset.prove_hook()
            log.mark(create_ref=log.bookmark.create_ref or str(reference(None)))
            log.save()
            try:
                async with await self._turn_to_create() as turn:
                    # It is never cut short, since only its answer names the session to be closed.
                    await uninterrupted(self._create(turn))
            except GjcError as error:
                if error.certainty not in ("applied", "unknown"):
                    await self._outset.prove_hook()  # GJC may not say that this was the cause.
                raise
        with before_sending():
            row = await self._turn.reader.select(log.result.session_id or request.session, step())
            self.host.note(row)
            log.note(session_id=row.id, cwd=row.cwd)
        await self._outset.prepare(Path(row.cwd))
        if request.session is not None and request.model is not None:
            await models.set_model(self._writer, row.id, request.model, step())
        if request.session is not None and request.thinking is not None:
            await models.set_thinking(self._writer, row.id, request.thinking, step())

    async def _turn_to_create(self) -> AsyncExitStack:
        """The broker makes one session at a time. A request that is asked again joins the end."""
        program, turn = self._writer.router.program, AsyncExitStack()
        with before_sending():
            dialect = await program.dialect(self._terms.step())
        if not dialect.waits_for_broker:
            await turn.enter_async_context(program.creating)
        return turn

    async def _create(self, turn: AsyncExitStack) -> None:
        async def on_row(row: Session, deadline: Deadline) -> None:
            await turn.aclose()
            await self._turn.attach_early(row, deadline)

        receipt = await lifecycle.create(
            self._turn.writer,
            self._request.worktree,
            self._log.bookmark.create_ref,
            self._start_time(),
            model=self._request.model,
            thinking=self._request.thinking,
            on_row=on_row,
        )
        self._own(receipt.session_id)

    def _own(self, session_id: str | None) -> None:
        self._log.mark(made_session=True)
        self._log.save(session_id=session_id)

    async def undo(self, error: GjcError) -> bool:
        log = self._log
        if error.certainty == "applied" and error.session_id and not log.result.session_id:
            self._own(error.session_id)
        if log.bookmark.made_session:
            is_undone = await self.close()
        else:
            # An earlier call may have made a session, and only its key can find that.
            is_undone = not self._had_key or lifecycle.is_about_key(error)
        if is_undone:
            await self._outset.undo()
        return is_undone

    async def revive(self) -> bool:
        log, step = self._log, self._terms.step
        await self._turn.leave()
        self._turn, self._has_tried_to_close = LiveTurn(self._writer, watch_cost=True), False
        if log.phase is Phase.PAUSED:
            log.note(op_ref=str(reference(None)))
            await note_others_commits(log, step())
        if (await self.host.is_gone()).get() is False:
            log.note(closed=False)
            return True
        if (jobs := log.bookmark.jobs) and (prompt := log.bookmark.next_prompt):
            lost = (*log.bookmark.lost_jobs, *jobs)
            log.mark(next_prompt=with_lost_jobs(prompt, jobs), jobs=(), lost_jobs=lost)
        log.save(closed=False)  # From here on it may be ours to close again.
        # Consent to make a session and to prompt it covers resuming it.
        writer = self._writer.approved() if log.bookmark.made_session else self._writer
        try:
            await uninterrupted(
                lifecycle.resume(writer, log.result.session_id, None, None, self._start_time())
            )
        except GjcError as error:
            if log.bookmark.made_session and error.code in ("nothing_saved", "no_such_session"):
                log.note(closed=True)
                return False
            raise
        self.host.note(await self._reader.select(log.result.session_id, step()))
        return True

    async def is_resumed(self) -> bool:
        log = self._log
        if not (log.bookmark.made_session and log.result.closed):
            return False
        if (await self.host.is_gone()).get() is not False:
            return False
        log.note(closed=False)
        return True

    async def cost_now(self, deadline: Deadline) -> Field[float]:
        try:
            row = await self._turn.reader.select(self._log.result.session_id, deadline)
            return (await self._turn.reader.fields(row, recipe.STATS, deadline))["stats.cost"]
        except GjcError as error:
            return Field.unavailable(recipe.STATS, now(), error.code)

    async def is_lost(self) -> bool:
        return not self._turn.was_closed and (await self.host.is_gone()).get(False)

    def _start_time(self) -> Deadline:
        return Deadline(max(self._terms.step_seconds, _CREATE_SECONDS))

    async def send(self, going_out: Callable[[Field[float]], None]) -> None:
        log, turn = self._log, self._turn

        def before(cost: Field[float]) -> None:
            is_capped = self._terms.max_cost is not None
            if is_capped and not (log.bookmark.made_session or turn.can_abort):
                raise SetupError(
                    "unsupported",
                    "The session's stream could not be opened, and this GJC can stop a turn in no "
                    "other way, so a cap could not be kept. Nothing was sent.",
                )
            going_out(cost)

        await self.tools.prepare()
        # We made the reference. Unless it was going out before, nobody can have used it.
        op_ref = NewReference(self.reference) if log.phase is Phase.READY else self.reference
        try:
            await turn.send(
                log.result.session_id, self._input(), op_ref, self._terms.step(), before
            )
        except UncertainError as error:
            if log.is_kept:
                raise self._traces.unsettled(error) from error
            raise

    def _input(self) -> JsonObject:
        prompt, output = self._log.bookmark.next_prompt, self._request.output
        if prompt is None:
            return self._request.input
        if output is not None and prompt != CONFIRMING.prompt:
            prompt = output.ask(prompt)
        return prompt_input(prompt, ())

    async def has_arrived(self) -> bool:
        return await self._traces.has_arrived()

    def looks(self) -> AsyncGenerator[Seen[Outcome], None]:
        if not self._log.bookmark.is_attempt_counted:
            self._log.mark(is_attempt_counted=True)
            self._log.save(attempts=self._log.result.attempts + 1)
        handle = Handle(str(self._log.result.session_id), self.reference)
        limits = Limits(look=self._terms.step_seconds, stall=self._request.stall_after)
        return self._turn.looks(handle, self._terms.deadline, limits, to_rest=True)

    def note(self, seen: Seen[Outcome]) -> None:
        self._log.note(outcome=seen.result)
        if (jobs := seen.result.jobs).has_value:
            self._log.mark(jobs=tuple(named(job) for job in jobs.value if not job.monitor))

    async def conclude(self, seen: Seen[Outcome]) -> bool:
        log, text = self._log, seen.result.text
        self._turn.end(seen.result, log.result.cost)
        is_over = log.result.status not in UNDER_WAY
        if is_over and text:
            log.note(replies=(*log.result.replies, text))
        return is_over

    @property
    def is_checked(self) -> bool:
        return self._examiner.is_needed

    async def check(self) -> None:
        await self._examiner.examine(lambda: uninterrupted(self.close()))
        self._has_tried_to_close = False

    async def answer(self, gate: Gate, answer: Reply) -> None:
        session_id = self._log.result.session_id
        await controls.answer_gate(self._turn.writer, session_id, gate, answer, self._terms.step())

    async def tell(self) -> None:
        while (update := self._turn.updates.take()) is not None:
            if self._request.on_update is not None:
                await call_back(self._request.on_update, update)

    async def stop(self) -> Field[bool]:
        log = self._log
        if not log.bookmark.made_session:
            if (gone := await self.host.is_gone()).get():
                return gone
            return await self._aborter.stop(self._turn.writer)
        stopped, outcome = await self._close(is_at_work=True), log.result.outcome
        if stopped.get() and outcome is not None and (jobs := items_of(outcome.jobs)):
            self._log.say(f"{_ENDED} {', '.join(map(named, jobs))}.")
        return stopped

    def must_halt(self) -> bool:
        # In a session that is not ours, an abort would end a question that its owner can answer.
        is_asking = self._log.result.status is Status.WAITING_FOR_ANSWER
        return self._log.bookmark.made_session or not is_asking

    async def close(self) -> bool:
        log = self._log
        if log.bookmark.made_session and not (log.result.closed or self._has_tried_to_close):
            await self._close()
            log.save()
        if log.result.closed and log.result.message:
            log.note(message=log.result.message.replace(LEFT_RUNNING, _ENDED))
        if lost := ", ".join(log.bookmark.lost_jobs):
            self._log.say(f"Its session ended meanwhile, and cut off {lost}. The agent was told.")
        return log.result.closed or not log.bookmark.made_session

    async def _close(self, *, is_at_work: bool = False) -> Field[bool]:
        self._has_tried_to_close = True
        await self._turn.leave()
        return await self.host.close(is_at_work=is_at_work)
