"""The way of `Client.run`: a plain prompt, in a session that is given or made for it."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import (
    AbstractContextManager,
    AsyncExitStack,
    aclosing,
    contextmanager,
    nullcontext,
    suppress,
)
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

import attrs

from gjc_sdk._base.clients import call_back
from gjc_sdk._base.files import writing_to
from gjc_sdk._base.json import JsonObject, dumps
from gjc_sdk._base.records import to_plain
from gjc_sdk._base.time import Deadline, now, uninterrupted
from gjc_sdk.core import (
    LEFT_RUNNING,
    LIST,
    NOT_LIVE,
    SET_TOOLS,
    UNDER_WAY,
    Entry,
    Field,
    Gate,
    Handle,
    NewReference,
    Pager,
    Place,
    Reason,
    Reply,
    Session,
    SessionRef,
    Status,
    Writer,
    WriteRequest,
    before_sending,
    can_wake,
    check_size,
    id_of,
    is_gone,
    items_of,
    leftovers,
    locate,
    named,
    obtain,
    presence,
    prompt_input,
    read_entries,
    recipe,
    reference,
    schedules_left,
    started_at,
)
from gjc_sdk.core.driving import (
    Alarm,
    Limits,
    Outcome,
    Seen,
    TurnFollower,
    controls,
    lifecycle,
    models,
    read_record,
)
from gjc_sdk.errors import ConsentError, GjcError, SetupError, UncertainError, UsageError
from gjc_sdk.live.streaming import LiveTurn
from gjc_sdk.live.updates import AnyUpdate
from gjc_sdk.runner.logbook import Bookmark, Logbook, Saved, file_of, holds_another_task
from gjc_sdk.runner.output import OutputShape
from gjc_sdk.runner.outset import Outset, Start
from gjc_sdk.runner.phases import Phase
from gjc_sdk.runner.plan import Plan
from gjc_sdk.runner.ready import SETUP_FAILED
from gjc_sdk.runner.results import RunResult
from gjc_sdk.runner.runner import TaskRunner
from gjc_sdk.runner.sequels import CONFIRMING, with_lost_jobs
from gjc_sdk.runner.sharing import note_others_commits
from gjc_sdk.runner.tools import Tools
from gjc_sdk.runner.verdicts import Examiner, verified_now
from gjc_sdk.runner.way import Terms, check_callbacks
from gjc_sdk.storage.saved import locked
from gjc_sdk.storage.task_folders import need_repository

OnUpdate = Callable[[AnyUpdate], object]
"""Is told of each update."""

_CREATE_SECONDS = 90.0
_STAMPING = timedelta(milliseconds=1)  # GJC's times have no finer part.
_SETTLING_SECONDS = 3.0
_ENDED = "Closing its session ended"
_NOT_CLOSED = "Its session was not seen to close. Close it with:"


@attrs.frozen(kw_only=True)
class Request:
    """The task that a caller of `run` gave.

    Attributes:
        origin: Where its repository was when it began, if that may have been another place.
    """

    input: JsonObject
    session: SessionRef
    worktree: str | None
    branch_may_exist: bool
    model: str | None
    thinking: str | None
    plan: Plan
    start: Start | None = None
    output: OutputShape | None
    on_update: OnUpdate | None
    stall_after: float
    origin: Path | None = None

    def digest(self, repo: Path) -> str:
        schema = self.output and self.output.schema
        parts = [self.input, id_of(self.session), self.worktree, self.model, self.thinking, schema]
        parts += filter(None, [to_plain(self.plan.given())])
        return hashlib.sha256(dumps([str(repo), *parts])).hexdigest()


async def run(writer: Writer, request: Request, terms: Terms, path: Path | None) -> RunResult[Any]:
    """Start a task, or go on from what is saved of it."""
    _check(writer, request, terms)
    with nullcontext() if path is None else lock_on(path):
        log = _load(path, request, writer.reader.repo)
        async with aclosing(_Prompting(writer, request, terms, log)) as way, way.tools.lent():
            try:
                await TaskRunner(log, way, terms).perform()
            except SetupError as error:
                if error.code != SETUP_FAILED:
                    raise
                log.save(setup_output=error.stderr_tail)
    result = attrs.evolve(log.result, verified=verified_now(log.result, writer.reader.repo.root))
    if request.output is None or not result.ok:
        return result
    return attrs.evolve(result, output=request.output.build(result.data))


async def halt(writer: Writer, request: Request, terms: Terms, path: Path) -> None:
    """Stop the agent of a task that no call is following, as an interrupt would have."""
    with lock_on(path):
        log = _load(path, request, writer.reader.repo)
        async with aclosing(_Prompting(writer, request, terms, log)) as way:
            runner = TaskRunner(log, way, terms)
            await runner.take_back()
            await runner.halt()
        if way.failure is not None and not log.result.closed:
            raise way.failure


def lock_on(path: Path) -> AbstractContextManager[None]:
    return locked(Path(f"{path.resolve()}.lock"), str(path))


def _check(writer: Writer, request: Request, terms: Terms) -> None:
    """Refuse now what would otherwise fail when the agent is already at work."""
    check_callbacks(on_question=terms.on_question, on_update=request.on_update)
    is_given = request.session is not None
    if is_given and request.worktree is not None:
        raise UsageError("invalid_argument", "Give a session, or a worktree or branch, not both.")
    request.plan.check_use(writer.reader.repo, request.worktree, has_output=bool(request.output))
    check_size("turn.prompt", request.input)
    needs = {
        "session.create": not is_given,
        "turn.prompt": True,
        "session.close": not is_given,
        "turn.abort": is_given and terms.max_cost is not None,
        SET_TOOLS: is_given and terms.bars_subagents,
        "model.set": is_given and request.model is not None,
        "thinking.set": is_given and request.thinking is not None,
        "workflow.gate_answer": terms.on_question is not None,
    }
    writer.need_approver(*(name for name, is_needed in needs.items() if is_needed))


def _load(path: Path | None, request: Request, repo: Place) -> Logbook[RunResult[Any]]:
    @contextmanager
    def guard(target: Path) -> Iterator[None]:
        if target.is_relative_to(repo.common_dir):
            need_repository(repo.common_dir)
        with writing_to(target):
            yield

    digest = request.digest(repo.path)
    file = None if path is None else attrs.evolve(file_of(RunResult, path), guard=guard)
    saved = None if file is None else file.load(may_be_empty=True)
    if file is not None and saved is not None and not saved.bookmark.is_blank:
        if saved.bookmark.digest not in (None, digest, request.digest(request.origin or repo.path)):
            raise holds_another_task(file.path)
        return Logbook(saved, file)
    result: RunResult[Any] = RunResult(op_ref=str(reference(None)), started_at=now())
    # A start that failed may have made the branch, which is then the task's own.
    last = saved.bookmark if saved else Bookmark()
    bookmark = Bookmark(digest=digest, new_branch=last.new_branch, start=last.start)
    return Logbook(Saved(result, bookmark), file)


class _Prompting:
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
        self.failure: GjcError | None = None  # Why the session could not be closed.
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
            self._note_host(row)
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
        if (await self._is_gone()).get() is False:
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
        self._note_host(await self._reader.select(log.result.session_id, step()))
        return True

    def _note_host(self, row: Session) -> None:
        self._log.mark(host_pid=row.pid, host_started=started_at(row.pid))

    async def _is_gone(self) -> Field[bool]:
        session_id, bookmark = self._log.result.session_id, self._log.bookmark
        selection = self._reader.select(session_id, self._terms.step(), allow_stopped=True)
        return await is_gone(selection, bookmark.host_pid, bookmark.host_started)

    async def is_resumed(self) -> bool:
        log = self._log
        if not (log.bookmark.made_session and log.result.closed):
            return False
        if (await self._is_gone()).get() is not False:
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
        return not self._turn.was_closed and (await self._is_gone()).get(False)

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
                raise self._unsettled(error) from error
            raise

    def _input(self) -> JsonObject:
        prompt, output = self._log.bookmark.next_prompt, self._request.output
        if prompt is None:
            return self._request.input
        if output is not None and prompt != CONFIRMING.prompt:
            prompt = output.ask(prompt)
        return prompt_input(prompt, ())

    async def has_arrived(self) -> bool:
        try:
            row = await self._reader.select(self._log.result.session_id, self._terms.step())
        except GjcError as error:
            if error.code in NOT_LIVE:
                return True  # Nobody can say that it did not.
            raise self._unsettled(error) from error
        try:
            record = await read_record(self._reader, row, self.reference, self._terms.step())
            if record.status != "unknown":
                return True
            entries = await self._entries(row)
        except GjcError as error:
            raise self._unsettled(error) from error
        since = self._log.bookmark.sent_at or self._log.bookmark.cost_before.observed_at
        return entries.get() is None or any(
            entry.role == "user" and _is_since(entry.at, since) for entry in items_of(entries)
        )

    def _unsettled(self, error: GjcError) -> UncertainError:
        return UncertainError(
            "outcome_unknown",
            f"The prompt may have been sent, and that cannot be told now ({error.code}). "
            "Make the same call again: it sends nothing twice.",
            certainty="unknown",
            op_ref=self.reference,
            session_id=self._log.result.session_id,
        )

    async def _entries(self, row: Session) -> Field[tuple[Entry, ...]]:
        async with Pager(self._writer.router, row, self._terms.step()) as pager:
            return await read_entries(pager)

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

    def _say(self, sentence: str) -> None:
        if sentence not in (message := self._log.result.message or ""):
            self._log.note(message=f"{message} {sentence}".strip())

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
            if (gone := await self._is_gone()).get():
                return gone
            stopped = await self._abort()
            return await self._stays_stopped(stopped) if stopped.get() else stopped
        stopped, outcome = await self._close(is_at_work=True), log.result.outcome
        if stopped.get() and outcome is not None and (jobs := items_of(outcome.jobs)):
            self._say(f"{_ENDED} {', '.join(map(named, jobs))}.")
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
            self._say(f"Its session ended meanwhile, and cut off {lost}. The agent was told.")
        return log.result.closed or not log.bookmark.made_session

    async def _close(self, *, is_at_work: bool = False) -> Field[bool]:
        """Close the task's own session, and say how well it is known to have ended."""
        session_id, step = self._log.result.session_id, self._terms.step
        self._has_tried_to_close = True
        await self._turn.leave()
        closed: Field[bool]
        try:
            closed = (await lifecycle.close(self._writer, session_id, None, step())).applied
        except GjcError as error:
            self.failure, gone = error, await self._is_gone()
            if not gone.get():
                gone = await self._end_host(error, is_at_work=is_at_work)
            closed = gone if gone.get() else Field.unavailable("session.close", now(), error.code)
        message = (self._log.result.message or "").partition(_NOT_CLOSED)[0].strip()
        if closed.get():
            self._log.note(closed=True, message=message or None)
        else:
            flags = ["--allow", "session.close"]
            command = self._reader.command("close", str(session_id), flags=flags)
            self._log.note(message=f"{message} {_NOT_CLOSED} {command}".strip())
        return closed

    async def _end_host(self, failure: GjcError, *, is_at_work: bool) -> Field[bool]:
        """End a session of ours that GJC did not close, as it cannot once its directory is gone."""
        result, bookmark = self._log.result, self._log.bookmark
        pid, started = bookmark.host_pid, bookmark.host_started
        is_stranded = not (locate(str(result.cwd)) and locate(self._reader.repo.path))
        if pid is None or not presence.is_host(pid, started):
            # Where it can be reached, it may have been resumed in a process that we do not know.
            if is_stranded and started is not None and not presence.is_running(pid, started):
                return Field.inferred(True, "process", now(), Reason.DERIVED)
        elif (is_at_work or is_stranded) and not isinstance(failure, ConsentError):
            request = WriteRequest("session.close", result.session_id, {"pid": pid})
            with suppress(GjcError):
                await obtain(self._writer.approver, request, self._terms.step())
                return await presence.end_host(pid, started)
        return Field.unknown(LIST, now(), Reason.INPUTS_MISSING)

    async def _abort(self) -> Field[bool]:
        """Stop the task's turn in a session that is not its own."""
        log = self._log
        if log.phase is Phase.SENDING and not await self.has_arrived():
            return Field.unknown(controls.ABORT, now(), Reason.NOT_REQUESTED)
        if await self._another_has_prompted():
            self._say("Another prompt's turn runs now, and was left alone.")
            return Field.inferred(True, LIST, now(), Reason.DERIVED)
        try:
            receipt = await controls.abort(
                self._turn.writer, log.result.session_id, self._terms.step()
            )
        except GjcError as error:
            if (at_rest := await self._came_to_rest()).get():
                return at_rest
            self._say(error.message)
            return Field.unavailable(controls.ABORT, now(), error.code)
        if receipt.still_running:
            self._say(str(receipt.message))
        elif not receipt.ok:
            await self._came_to_rest()
        if receipt.still_running is None:
            return Field.unknown(controls.ABORT, now(), Reason.INPUTS_MISSING)
        return Field.inferred(not receipt.still_running, recipe.CONTEXT, now(), Reason.DERIVED)

    async def _came_to_rest(self) -> Field[bool]:
        """The call that passes a cap can be the turn's last. Its reply is paid for, so keep it."""
        handle = Handle(str(self._log.result.session_id), self.reference)
        follower = TurnFollower(self._reader, handle, to_rest=True)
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
            row = await self._reader.select(self._log.result.session_id, step())
            readings = await self._reader.readings(row, (recipe.CONTEXT, recipe.JOBS), step())
            jobs, entries = readings[recipe.JOBS].fields["jobs.running"], await self._entries(row)
        except GjcError as error:
            return Field.unavailable(recipe.JOBS, now(), error.code)
        ours = [entry for entry in items_of(entries) if _is_since(entry.at, since)]
        running = [job for job in items_of(jobs) if _is_since(job.started_at, since)]
        if left := ", ".join(leftovers(running, schedules_left(ours))):
            self._say(f"Until its session is closed, the agent can be woken by {left}.")
            return Field.inferred(False, recipe.JOBS, now(), Reason.DERIVED)
        if jobs.get() is None and can_wake(ours):
            self._say("Whether something can still wake the agent could not be read.")
            return Field.unknown(recipe.JOBS, now(), Reason.INPUTS_MISSING)
        return stopped

    async def _another_has_prompted(self) -> bool:
        """Say whether our turn has ended, with no goal to go on with, and a later one has begun."""
        reader, step = self._reader, self._terms.step
        with suppress(GjcError):
            row = await reader.select(self._log.result.session_id, step())
            end = (await read_record(reader, row, self.reference, step())).ended_at
            if end is None:
                return False
            goal = await reader.fields(row, recipe.GOAL, step())
            if goal["goal.status"].get() == "active":
                return False
            entries = items_of(await self._entries(row))
            return any(e.role == "user" and e.at is not None and e.at > end for e in entries)
        return False


def _is_since(at: datetime | None, since: datetime) -> bool:
    return at is None or at >= since - _STAMPING
