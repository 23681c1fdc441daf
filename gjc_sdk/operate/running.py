"""Running one task: get a session, send once, follow to the agent's rest, and clear up.

Each step is saved before it is taken, so the same call can go on after a crash at any point:

1. The create has a saved key, under which GJC replays it and makes no second session.
2. The prompt has a saved reference, which GJC takes only once. If GJC has no record of it and the
   transcript shows no such prompt, it never arrived, and is sent now.
3. The result is saved before the session is closed, since it could not be read afterwards.
"""

from __future__ import annotations

import hashlib
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, aclosing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import attrs

from gjc_sdk._base.clients import call_back
from gjc_sdk._base.files import exclusively, read_text, write_atomically, writing_to
from gjc_sdk._base.json import JsonObject, dumps
from gjc_sdk._base.time import Deadline, now, uninterrupted
from gjc_sdk._base.writes import after_sending
from gjc_sdk.classify.field import Field, Reason, items_of
from gjc_sdk.discover.directory import SessionRef, id_of
from gjc_sdk.discover.rows import Session
from gjc_sdk.errors import GjcError, SetupError, UncertainError, UsageError
from gjc_sdk.inspect import recipe
from gjc_sdk.inspect.changes import head_of, read_changes
from gjc_sdk.inspect.labelling import Fields
from gjc_sdk.inspect.paging import Pager
from gjc_sdk.inspect.transcript import LIST, Entry, read_entries
from gjc_sdk.operate import branches, controls, lifecycle, models
from gjc_sdk.operate.following import Limits
from gjc_sdk.operate.inputs import NewReference, reference
from gjc_sdk.operate.outcome import Handle, Outcome
from gjc_sdk.operate.output import Output
from gjc_sdk.operate.prompts import PROMPT
from gjc_sdk.operate.run_result import RunResult, RunStatus
from gjc_sdk.operate.streaming import LiveTurn, cost_since
from gjc_sdk.operate.supervising import OnQuestion, Supervisor
from gjc_sdk.operate.turns import read_record
from gjc_sdk.operate.updates import Update, UpdateKind
from gjc_sdk.operate.waiting import is_running
from gjc_sdk.operate.writer import Writer, before_sending
from gjc_sdk.transport.program import MAX_REPLY_BYTES
from gjc_sdk.transport.stream import check_size

OnUpdate = Callable[[Update], object]
"""Is told of each update."""

_CREATE_SECONDS = 90.0
_NOT_CLOSED = "Its session was not seen to close. Close it with:"
_OPEN = (RunStatus.NOT_STARTED, RunStatus.RUNNING, RunStatus.WAITING_FOR_ANSWER)
_NOT_LIVE = ("not_live", "no_such_session", "broker_unavailable")


@attrs.define(kw_only=True)
class Run:
    """One call's pass over one task. `step_seconds` is the time for any one read or write."""

    writer: Writer
    input: JsonObject
    session: SessionRef
    worktree: str | None
    branch_may_exist: bool
    model: str | None
    thinking: str | None
    output: Output | None
    max_cost: float | Callable[[], float] | None
    on_question: OnQuestion | None
    on_update: OnUpdate | None
    path: Path | None
    deadline: Deadline
    stall_after: float
    step_seconds: float
    _state: RunResult = attrs.field(init=False)
    _was_taken: bool = attrs.field(init=False, default=False)
    _clock: float = attrs.field(init=False, factory=time.monotonic)

    async def perform(self) -> RunResult:
        self._check()
        with ExitStack() as stack:
            if self.path is not None:
                taken = UsageError("run_in_progress", f"Another process is running {self.path}.")
                with writing_to(self.path):
                    self.path.parent.mkdir(parents=True, exist_ok=True)
                    stack.enter_context(exclusively(Path(f"{self.path.resolve()}.lock"), taken))
            self._state = self._load()
            try:
                if self._state.status in _OPEN:
                    await self._work()
            except BaseException:
                # With a file, the same call can go on. Without one, nobody could.
                if self.path is None:
                    await uninterrupted(self._close())
                    if self._was_taken and self.session is not None and self.max_cost is not None:
                        await uninterrupted(self._abort(self.writer))  # Nothing keeps its cap now.
                raise
            if self._state.status not in _OPEN and not self._state.finished:
                with self._after_sending():
                    await uninterrupted(self._finish())
        if self.output is None or not self._state.ok:
            return self._state
        return attrs.evolve(self._state, output=self.output.build(self._state.data))

    def _check(self) -> None:
        """Refuse now what would otherwise fail when the agent is already at work."""
        cap = self.max_cost
        is_amount = isinstance(cap, int | float) and type(cap) is not bool and 0 < cap < math.inf
        if not (cap is None or callable(cap) or is_amount):
            raise UsageError("invalid_argument", "max_cost must be a positive amount.")
        if not all(f is None or callable(f) for f in (self.on_question, self.on_update)):
            raise UsageError("invalid_argument", "on_question and on_update must be callable.")
        if self.session is not None and self.worktree is not None:
            raise UsageError(
                "invalid_argument", "Give a session, or a worktree or branch, not both."
            )
        check_size("turn.prompt", self.input)
        is_given = self.session is not None
        needs = {
            "session.create": not is_given,
            "turn.prompt": True,
            "session.close": not is_given,
            "turn.abort": is_given and cap is not None,
            "model.set": is_given and self.model is not None,
            "thinking.set": is_given and self.thinking is not None,
            "workflow.gate_answer": self.on_question is not None,
        }
        self.writer.need_approver(*(name for name, is_needed in needs.items() if is_needed))

    def _load(self) -> RunResult:
        schema = self.output and self.output.schema
        request = [
            self.input,
            id_of(self.session),
            self.worktree,
            self.model,
            self.thinking,
            schema,
        ]
        digest = hashlib.sha256(dumps([str(self.writer.reader.repo.path), *request])).hexdigest()
        if self.path is None or not self.path.exists():
            return RunResult(op_ref=str(reference(None)), started_at=now(), digest=digest)
        saved = RunResult.from_json(read_text(self.path, limit=MAX_REPLY_BYTES))
        if saved.digest == digest:
            return saved
        if saved.status == RunStatus.NOT_STARTED and not (saved.create_ref or saved.made_session):
            return attrs.evolve(saved, digest=digest)
        raise UsageError(
            "file_taken", f"{self.path} holds another task. Name another file, or delete that one."
        )

    def _save(self, **changes: Any) -> None:
        spent, self._clock = time.monotonic() - self._clock, time.monotonic()
        self._state = attrs.evolve(self._state, seconds=self._state.seconds + spent, **changes)
        if self.path is not None:
            with writing_to(self.path):
                write_atomically(self.path, self._state.to_json().encode(), mode=0o600)

    def _after_sending(self) -> AbstractContextManager[None]:
        state = self._state
        is_taken = self._was_taken or (state.outcome is not None and state.outcome.accepted_at)
        return after_sending(state.session_id, state.op_ref, "applied" if is_taken else "unknown")

    def _step(self) -> Deadline:
        return Deadline(self.step_seconds)

    async def _work(self) -> None:
        had_key = self._state.create_ref is not None
        async with LiveTurn(self.writer) as turn:
            try:
                await self._start(turn)
            except GjcError as error:
                if self._state.status == RunStatus.NOT_STARTED and error.certainty != "unknown":
                    await uninterrupted(self._undo(error, had_key))
                raise
            if self._state.status in _OPEN:
                with self._after_sending():
                    await self._follow(turn)

    async def _start(self, turn: LiveTurn) -> None:
        state, op_ref = self._state, self._state.op_ref
        if state.status == RunStatus.NOT_STARTED:
            await self._prepare()
            op_ref = NewReference(op_ref)  # We made it, and no prompt has gone out under it.
            if self.deadline.expired:
                stopped = Field.inferred(True, PROMPT, now(), Reason.DERIVED)
                message = "The time ran out before the prompt was sent."
                self._save(
                    status=RunStatus.TIMED_OUT, reason="timeout", message=message, stopped=stopped
                )
                return
        elif state.outcome is not None or await self._has_arrived():
            turn.cost_before = state.cost_before
            return

        try:
            session_id = self._state.session_id
            await turn.send(session_id, self.input, op_ref, self._step(), lambda: self._ready(turn))
            self._was_taken = True
        except UncertainError as error:
            # It may still be on its way, so it is not sent again now.
            if not await self._has_arrived():
                raise error if self.path is None else _unsettled(error, self._state) from None
        except GjcError:
            # A prompt of the process before us can arrive just as we send.
            if state.status == RunStatus.NOT_STARTED or not await self._has_arrived():
                self._save(status=RunStatus.NOT_STARTED)
                raise
            turn.cost_before = state.cost_before

    def _ready(self, turn: LiveTurn) -> None:
        """Refuse a prompt whose cap could not be kept, or else note that it is going out."""
        if (cap := self._cap()) is not None:
            if cap <= 0:
                raise GjcError("over_budget", "Nothing is left of the cap, so nothing was sent.")
            if not turn.cost_before.has_value:
                raise _cost_unreadable(turn.cost_before)
            if self.session is not None and not turn.can_abort:
                raise SetupError(
                    "unsupported",
                    "The session's stream could not be opened, and this GJC can stop a turn in no "
                    "other way, so a cap could not be kept. Nothing was sent.",
                )
        self._save(
            status=RunStatus.RUNNING, reason=None, message=None, cost_before=turn.cost_before
        )

    def _cap(self) -> float | None:
        return self.max_cost() if callable(self.max_cost) else self.max_cost

    async def _prepare(self) -> None:
        writer = self.writer
        if self.session is None and self._state.session_id is None:
            await self._claim_branch()
            self._save(create_ref=self._state.create_ref or str(reference(None)))
            # It is never cut short, since only its answer names the session that must be closed.
            await uninterrupted(self._create())
        with before_sending():
            row = await writer.reader.select(self._state.session_id or self.session, self._step())
            base = await head_of(Path(row.cwd), self._step())
        self._save(session_id=row.id, cwd=row.cwd, base=base)
        if self.session is not None and self.model is not None:
            await models.set_model(writer, row.id, self.model, self._step())
        if self.session is not None and self.thinking is not None:
            await models.set_thinking(writer, row.id, self.thinking, self._step())

    async def _claim_branch(self) -> None:
        name, repo = self.worktree, self.writer.reader.repo
        if name is not None and not self._state.create_ref and self._state.new_branch != name:
            new = await branches.claim(repo, name, self._step(), may_exist=self.branch_may_exist)
            self._save(new_branch=new)

    async def _create(self) -> None:
        receipt = await lifecycle.create(
            self.writer,
            self.worktree,
            self._state.create_ref,
            Deadline(max(self.step_seconds, _CREATE_SECONDS)),
            model=self.model,
            thinking=self.thinking,
        )
        self._save(session_id=receipt.session_id, made_session=True)

    async def _undo(self, error: GjcError, had_key: bool) -> None:
        """Clear up after a task that never started, so that the next call starts afresh."""
        if error.certainty == "applied" and error.session_id and not self._state.session_id:
            self._save(session_id=error.session_id, made_session=True)
        await self._close()
        if had_key and not self._state.made_session and not lifecycle.is_about_key(error):
            # An earlier call may have made a session, and only its key can find that.
            self._save(reason=error.code, message=error.message)
        elif self._state.closed or not self._state.made_session:
            fresh = {"session_id": None, "create_ref": None, "made_session": False, "closed": False}
            made = await branches.if_made(
                self.writer.reader.repo, self._state.new_branch, self._step()
            )
            self._save(reason=error.code, message=error.message, new_branch=made, **fresh)
            error.certainty = "not-applied"

    async def _has_arrived(self) -> bool:
        """Say whether the prompt that an earlier process was about to send may have arrived."""
        reader, state = self.writer.reader, self._state
        try:
            row = await reader.select(state.session_id, self._step())
        except GjcError as error:
            if error.code in _NOT_LIVE:
                return True  # Nobody can say that it did not.
            raise _unsettled(error, state) from error
        try:
            if (await read_record(reader, row, state.op_ref, self._step())).status != "unknown":
                return True
            entries = await self._entries(row)
        except GjcError as error:
            raise _unsettled(error, state) from error
        since = state.cost_before.observed_at
        return entries.get() is None or any(
            entry.role == "user" and _is_since(entry.at, since) for entry in items_of(entries)
        )

    async def _entries(self, row: Session) -> Field[tuple[Entry, ...]]:
        async with Pager(self.writer.router, row, self._step()) as pager:
            return await read_entries(pager)

    async def _follow(self, turn: LiveTurn) -> None:
        handle = Handle(str(self._state.session_id), self._state.op_ref)
        limits = Limits(look=self.step_seconds, stall=self.stall_after)
        supervisor = Supervisor(
            turn, self.on_question, self.step_seconds, is_new=self._state.made_session
        )
        turn.should_stop = lambda fields: self._should_stop(supervisor, fields)
        steps = turn.follow(handle, self.deadline, limits, to_rest=True)
        async with supervisor, aclosing(steps):
            async for update in steps:
                if update.question is not None:
                    supervisor.ask(handle.session_id, update.question)
                if update.kind == UpdateKind.ENDED:
                    await uninterrupted(self._conclude(supervisor, turn, update))
                if self.on_update is not None:
                    await call_back(self.on_update, update)

    def _should_stop(self, supervisor: Supervisor, fields: Fields) -> bool:
        """Take in one look. Its fields are empty if it failed."""
        cost = None
        if fields:
            if (pending := fields["gates.pending"].get()) is not None:
                supervisor.see_pending(pending)
            supervisor.see_goal(fields["goal.status"].get())
            if pending == () and self._state.status == RunStatus.WAITING_FOR_ANSWER:
                self._save(status=RunStatus.RUNNING)
            spent = cost_since(self._state.cost_before, fields["stats.cost"])
            if (cost := spent.get()) not in (None, self._state.cost.get()):
                self._save(cost=spent)
        if (cap := self._cap()) is not None:
            supervisor.see_cost(cost, cap)
        return supervisor.must_stop

    async def _conclude(self, supervisor: Supervisor, turn: LiveTurn, end: Update) -> None:
        assert end.outcome is not None
        assert end.cost is not None
        status, reason, message = supervisor.judge(end.outcome, is_late=self.deadline.expired)
        data = None
        if status is RunStatus.SUCCEEDED and self.output is not None:
            try:
                self.output.build(data := self.output.read(_last_part(end.outcome)))
            except ValueError as cause:
                status, reason, data = RunStatus.FAILED, "invalid_output", None
                message = f"The reply does not fit the output that was asked for: {cause}."
        cost = end.cost
        if not cost.has_value and self._state.cost.has_value:
            cost = self._state.cost.as_stale(Reason.CARRIED_OVER)
        self._save(
            status=status, reason=reason, message=message, outcome=end.outcome, data=data, cost=cost
        )
        if status in (RunStatus.OVER_BUDGET, RunStatus.TIMED_OUT) and not self._state.made_session:
            await self._abort(turn.writer)

    async def _abort(self, writer: Writer) -> None:
        try:
            if await self._another_has_prompted():
                message = (
                    f"{self._state.message} Another prompt's turn runs now, and was left alone."
                )
                self._save(
                    stopped=Field.inferred(True, LIST, now(), Reason.DERIVED), message=message
                )
                return
            receipt = await controls.abort(writer, self._state.session_id, self._step())
        except GjcError as error:
            stopped = Field.unavailable(controls.ABORT, now(), error.code)
            self._save(stopped=stopped, message=f"{self._state.message} {error.message}")
            return
        running = receipt.still_running
        if running is None:
            self._save(stopped=Field.unknown(controls.ABORT, now(), Reason.INPUTS_MISSING))
        else:
            self._save(stopped=Field.inferred(not running, "context.get", now(), Reason.DERIVED))

    async def _another_has_prompted(self) -> bool:
        """Say whether our turn has ended, with no goal to go on with, and a later one has begun."""
        reader, state = self.writer.reader, self._state
        with suppress(GjcError):
            row = await reader.select(state.session_id, self._step())
            end = (await read_record(reader, row, state.op_ref, self._step())).ended_at
            if end is None:
                return False
            goal = await reader.fields(row, recipe.GOAL, self._step())
            if goal["goal.status"].get() == "active":
                return False
            entries = items_of(await self._entries(row))
            return any(e.role == "user" and e.at is not None and e.at > end for e in entries)
        return False

    async def _finish(self) -> None:
        state = self._state
        was_cut = state.status in (RunStatus.OVER_BUDGET, RunStatus.TIMED_OUT)
        if was_cut and not state.made_session and state.stopped.reason == Reason.NOT_REQUESTED:
            await self._abort(self.writer)
        closed = await self._close()
        if was_cut and closed is not None:
            self._save(stopped=closed)
        changes = await read_changes(
            Path(str(state.cwd)), self._step(), base=state.base, since=state.started_at
        )
        if not changes.has_value and state.changes.has_value:
            changes = state.changes  # An earlier call read them, and the worktree has gone since.
        finished = self._state.closed or not state.made_session
        self._save(changes=changes, finished=finished, ended_at=state.ended_at or now())

    async def _close(self) -> Field[bool] | None:
        """Close the session if it is ours, and say how well it is known to have ended."""
        state = self._state
        if not state.made_session or state.closed:
            return None
        closed: Field[bool]
        try:
            closed = (
                await lifecycle.close(self.writer, state.session_id, None, self._step())
            ).applied
        except GjcError as error:
            closed = Field.unavailable("session.close", now(), error.code)
            if await self._is_gone():
                closed = Field.inferred(True, "session.list", now(), Reason.DERIVED)
        message = (state.message or "").partition(_NOT_CLOSED)[0].strip()
        if closed.get():
            self._save(closed=True, message=message or None)
        else:
            command = self.writer.reader.command(
                "close", str(state.session_id), flags=["--allow", "session.close"]
            )
            self._save(message=f"{message} {_NOT_CLOSED} {command}".strip())
        return closed

    async def _is_gone(self) -> bool:
        """A session that is listed as not live may only have missed a heartbeat."""
        try:
            row = await self.writer.reader.select(
                self._state.session_id, self._step(), allow_stopped=True
            )
        except GjcError as error:
            return error.code in _NOT_LIVE
        return row.live is False and not is_running(row.pid)


def _last_part(outcome: Outcome) -> str:
    """Return the last of the messages that make up the reply."""
    text = outcome.text or ""
    return next((said for said in reversed(outcome.replies) if text.endswith(said)), text)


def _is_since(at: datetime | None, since: datetime) -> bool:
    return at is None or at >= since.replace(microsecond=0)


def _cost_unreadable(cost: Field[float]) -> GjcError:
    return GjcError(
        "cost_unreadable",
        f"The session's cost could not be read ({cost.reason}), so a cap could not be kept. "
        "Nothing was sent.",
    )


def _unsettled(error: GjcError, state: RunResult) -> UncertainError:
    return UncertainError(
        "outcome_unknown",
        f"The prompt may have been sent, and that cannot be told now ({error.code}). "
        "Make the same call again: it sends nothing twice.",
        certainty="unknown",
        op_ref=state.op_ref,
        session_id=state.session_id,
    )
