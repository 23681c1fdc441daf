"""Seeing one task through: one turn, its events and questions, and its result."""

from __future__ import annotations

import asyncio
import hashlib
import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, aclosing, contextmanager
from pathlib import Path
from typing import Any, ClassVar

import attrs

from gjc_sdk._base.clients import call_back
from gjc_sdk._base.files import exclusively, read_text, write_atomically, writing_to
from gjc_sdk._base.json import dumps
from gjc_sdk._base.records import Result
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, now, uninterrupted
from gjc_sdk.classify.field import Field, Reason, items_of
from gjc_sdk.coordinator import answering, prompts, sessions
from gjc_sdk.coordinator.events import CoordinatorEvent, Cursor, cursor_for, journal_end, read_all
from gjc_sdk.coordinator.following import Follower, read_record
from gjc_sdk.coordinator.prompts import Prompt
from gjc_sdk.coordinator.questions import LIST_QUESTIONS, Question, is_approval
from gjc_sdk.coordinator.reading import MAX_TAIL_LINES, read_tail
from gjc_sdk.coordinator.turns import CoordinatorTurn, TurnHandle, TurnState, TurnStateName
from gjc_sdk.coordinator.writes import Mutator
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.operate.answers import Answer
from gjc_sdk.operate.following import Limits, Sight
from gjc_sdk.operate.inputs import reference
from gjc_sdk.operate.writer import before_sending
from gjc_sdk.transport.program import MAX_REPLY_BYTES

OnQuestion = Callable[[Question], Answer | Awaitable[Answer | None] | None]
"""Answers a question, or returns `None` to leave it waiting."""

OnEvent = Callable[[CoordinatorEvent], object]
"""Takes note of an event."""

# Somebody else answered first, or the turn went on without an answer.
_OVERTAKEN = frozenset(
    {
        "already_answered",
        "answer_in_flight",
        "gate_not_pending",
        "idempotency_conflict",
        "question_not_pending",
        "resource_gone",
    }
)
_ENDS = frozenset(
    {
        TurnState.COMPLETED,
        TurnState.NO_RESULT,
        TurnState.FAILED,
        TurnState.CANCELLED,
        TurnState.SUPERSEDED,
        TurnState.CUT_SHORT,
    }
)
_STOP = "stop_session"
# With these there is no session left, or no record of one, that could be at work.
_GONE = frozenset({"not_live", "no_such_session", "unknown_turn"})
# Most callbacks answer at once, and their question needs no watching.
_WATCH_QUESTION_AFTER = 0.5


@attrs.frozen(kw_only=True)
class Delegation(Result):
    """How far a task has come. It is true only if that succeeded. Pass it to `resume` to go on.

    Attributes:
        state: How the work stands, or `unknown` if that could not be read. It is `completed` only
            once the agent is at rest.
        op_ref: The reference under which the task was sent.
        worktree: The name of its worktree, which is also its branch.
        handle: Its turn. It is `None` only in a file saved before GJC accepted the task.
        cursor: Where its events go on.
        turn: The last reading of that turn, with the reply or the questions.
        tail: For a stalled turn, the session's latest message. It may be an earlier turn's.
        stopped: Whether the session was stopped afterwards.
        problems: What went wrong beside the turn: a failed read, or a refused stop.
        digest: A hash of the request, by which `save_to` refuses another task's file.
    """

    schema: ClassVar[str] = "gjc-sdk.delegation"

    state: TurnStateName = TurnState.UNKNOWN
    op_ref: str | None = None
    worktree: str | None = None
    handle: TurnHandle | None = None
    cursor: Cursor
    turn: CoordinatorTurn | None = None
    # A field refuses to be compared with `None`.
    tail: Field[str] | None = attrs.field(default=None, eq=lambda f: () if f is None else (f,))
    stopped: Field[bool] = attrs.field(
        factory=lambda: Field.unknown(_STOP, now(), Reason.NOT_REQUESTED)
    )
    problems: tuple[str, ...] = ()
    digest: str | None = None

    @property
    def ok(self) -> bool:
        """Whether the work completed, or a plan is made and waits for approval."""
        return self.state in (TurnState.COMPLETED, TurnState.PLANNED)

    @property
    def finished(self) -> bool:
        """Whether the work has ended, well or badly, so that `resume` has nothing to follow."""
        return self.turn is not None and self.turn.ended and self.state in _ENDS

    @property
    def text(self) -> str | None:
        """The whole reply, or the plan that waits. `None` if there is none, or only a part."""
        return None if self.turn is None else self.turn.text

    @property
    def pending(self) -> Field[tuple[Question, ...]]:
        """The questions that the work waits on."""
        if self.turn is None:
            return Field.unknown(LIST_QUESTIONS, now(), Reason.INPUTS_MISSING)
        if self.state == TurnState.UNKNOWN and self.turn.questions.has_value:
            return self.turn.questions.as_stale(Reason.CARRIED_OVER)
        return self.turn.questions


@attrs.define
class Run:
    """One controller's pass over one task. Each step is saved before the next is taken."""

    mutator: Mutator
    limits: Limits
    deadline: Deadline
    on_question: OnQuestion | None
    on_event: OnEvent | None
    path: Path | None
    stop: bool
    ask_approval: bool = False
    _record: Delegation = attrs.field(init=False)
    _asked: set[str] = attrs.field(init=False, factory=set)

    def __attrs_post_init__(self) -> None:
        if not all(f is None or callable(f) for f in (self.on_question, self.on_event)):
            raise UsageError("invalid_argument", "on_question and on_event must be callable.")
        if self.stop and self.path is None:
            raise UsageError(
                "invalid_argument",
                "Stopping deletes GJC's record of the result. Name a file to keep it in, with "
                "save_to= or --save.",
            )
        if self.on_question is not None:
            self.mutator.permit(answering.SUBMIT)
        if self.stop:
            self.mutator.permit(_STOP)

    async def start(self, make: Callable[[str], Prompt], op_ref: str | None) -> Delegation:
        """Send a task, unless the file shows that GJC has it, and see it through."""
        with self._holding_file():
            return await self._start(make, op_ref)

    async def resume(self, known: Delegation | str, cursor: Cursor | None) -> Delegation:
        """See a turn through that exists, given its record or its id."""
        with self._holding_file():
            return await self._resume(known, cursor)

    async def _start(self, make: Callable[[str], Prompt], op_ref: str | None) -> Delegation:
        saved = self._load()
        prompt = make(ref := reference(op_ref if saved is None else saved.op_ref))
        digest = hashlib.sha256(dumps([prompt.tool, prompt.arguments, prompt.worktree])).hexdigest()
        if saved is not None and (saved.digest != digest or op_ref not in (None, ref)):
            raise self._taken()
        if saved is not None:
            self._record = saved
        else:
            with before_sending(ref):
                self.mutator.permit(prompt.tool)
                end = await journal_end(self.mutator.server, self._one_read())
                self._record = Delegation(
                    op_ref=ref, worktree=prompt.worktree, cursor=Cursor(end), digest=digest
                )
                self._save()
        if self._record.handle is None:
            await self._send(prompt, fresh=saved is None)
        return await self._see_through()

    async def _resume(self, known: Delegation | str, cursor: Cursor | None) -> Delegation:
        if isinstance(known, str):
            turn_id = known
        elif known.handle is not None:
            turn_id = known.handle.turn_id
        else:
            raise UsageError(
                "invalid_argument", "This task has no turn yet. Run it again with the same file."
            )
        if (saved := self._load()) is not None:
            if saved.handle is None or saved.handle.turn_id != turn_id:
                raise self._taken()
            known = saved
        if isinstance(known, str):
            turn = await read_record(self.mutator.server, turn_id, self._one_read())
            known = Delegation(handle=turn.handle, cursor=Cursor(0, turn.session_id))
        if cursor is not None:
            known = attrs.evolve(known, cursor=cursor_for(cursor, known.cursor.session_id, ()))
        self._record = known
        self._save()
        return await self._see_through()

    async def _send(self, prompt: Prompt, *, fresh: bool) -> None:
        mark = self._record.cursor.after_seq
        try:
            handle = await prompts.admit(self.mutator, prompt, self.deadline, mark)
        except GjcError as error:
            if error.certainty == "not-applied" and fresh and self.path is not None:
                # GJC would replay its refusal to that reference for ever.
                self.path.unlink(missing_ok=True)
            raise
        # From the start, since a repeated reference names a turn that is older than the mark.
        self._record = attrs.evolve(
            self._record, handle=handle, cursor=Cursor(0, handle.session_id)
        )

    async def _see_through(self) -> Delegation:
        handle = self._record.handle
        assert handle is not None
        with _accepted(handle):
            self._save(problems=(), tail=None)
            if not self._record.finished:
                await self._follow(handle)
            # A stop comes after the last event, and makes the journal unreadable.
            elif self._record.stopped.reason == Reason.NOT_REQUESTED:
                await self._pass_on_events(handle)
            # A stop hides the session's events, so none may be left unread.
            if self.stop and not self._record.problems and not self._record.stopped.get(False):
                await self._stop(handle)
        return self._record

    def _follower(self, turn_id: str) -> Follower:
        turn = self._record.turn
        ran_on = turn is not None and turn.ended and not self._record.finished
        server, hosts = self.mutator.server, self.mutator.hosts
        return Follower(server, hosts, self.limits, turn_id, to_rest=True, ran_on=ran_on)

    async def _follow(self, handle: TurnHandle) -> None:
        async with aclosing(self._follower(handle.turn_id).turns(self.deadline)) as turns:
            while True:
                try:
                    turn = await anext(turns)
                except StopAsyncIteration:
                    break
                except GjcError as error:
                    self._save(state=TurnState.UNKNOWN, problems=(error.message,))
                    return
                last = self._record.turn
                self._record = attrs.evolve(self._record, state=turn.state, turn=turn)
                if last is None or (last.state, last.ended) != (turn.state, turn.ended):
                    self._save()
                await self._pass_on_events(handle)
                waits = turn.state in (TurnState.WAITING_FOR_ANSWER, TurnState.PLANNED)
                if waits and not await self._answer(turn):
                    break
        if self._record.state == TurnState.STALLED:
            try:
                server = self.mutator.server
                tail = await read_tail(server, handle.session_id, MAX_TAIL_LINES, self._one_read())
            except GjcError as error:
                tail = Field.unavailable("read_tail", now(), error.code)
            self._record = attrs.evolve(self._record, tail=tail)
        self._save()

    async def _pass_on_events(self, handle: TurnHandle) -> None:
        if self.on_event is None:
            return
        try:
            within = Deadline(self.limits.look)
            events = await read_all(self.mutator.server, self._record.cursor, within)
        except GjcError as error:
            self._record = attrs.evolve(self._record, problems=(error.message,))
            return
        self._record = attrs.evolve(self._record, problems=())
        for event in events:
            if event.turn_id in (None, handle.turn_id):
                await call_back(self.on_event, event)
                self._save(cursor=event.cursor)

    async def _answer(self, turn: CoordinatorTurn) -> bool:
        """Put the turn's next question to the caller, and say whether the wait can go on."""
        rows = items_of(turn.questions)
        question = next((row for row in rows if row.answerable), None)
        if turn.state == TurnState.PLANNED:
            question = next(filter(is_approval, rows)) if self.ask_approval else None
            self.ask_approval = False
        if question is None or self.on_question is None or question.id in self._asked:
            return False
        self._asked.add(question.id)
        with self.deadline.suspended():
            asking = asyncio.create_task(call_back(self.on_question, question, may_block=True))
            watching = asyncio.create_task(self._until_over(question))
            try:
                await asyncio.wait([asking, watching], return_when=asyncio.FIRST_COMPLETED)
                is_answered_here = asking.done() or not watching.result()
                answer = await asking if is_answered_here else None
            finally:
                asking.cancel()
                watching.cancel()
                await uninterrupted(asyncio.gather(asking, watching, return_exceptions=True))
            if answer is not None:
                await self._submit(question, answer)
            elif is_answered_here:
                return False
        # Until the next reading, all that is known is that this question no longer waits.
        unread = Field.unknown(LIST_QUESTIONS, now(), Reason.NOT_REQUESTED)
        turn = attrs.evolve(turn, state=TurnState.RUNNING, questions=unread)
        self._save(state=turn.state, turn=turn)
        return True

    async def _until_over(self, question: Question) -> bool:
        """Return true once a question no longer waits, or false if that cannot be seen."""
        await asyncio.sleep(_WATCH_QUESTION_AFTER)
        turns = self._follower(question.turn_id).turns(Deadline(math.inf))
        try:
            async with aclosing(turns):
                async for turn in turns:
                    rows = turn.questions.get()
                    if rows is not None and question.id not in {r.id for r in rows if r.answerable}:
                        return True
        except GjcError:
            return False
        return False

    async def _submit(self, question: Question, answer: Answer) -> None:
        within = Deadline(self.limits.look)
        try:
            await answering.submit(self.mutator, question.session_id, question.id, answer, within)
        except GjcError as error:
            if error.code not in _OVERTAKEN:
                raise

    async def _stop(self, handle: TurnHandle) -> None:
        if not (self._record.finished or self._record.ok):
            return
        if (why_not := await self._why_not_stop(handle)) is not None:
            self._save(problems=(f"The session was not stopped: {why_not}.",))
            return
        self._save(stopped=Field.unknown(_STOP, now(), "stop_under_way"))
        try:
            within = Deadline(self.limits.look)
            receipt = await sessions.stop(self.mutator, handle.session_id, False, within)
        except GjcError as error:
            stopped = Field.unavailable(_STOP, now(), error.code)
            self._save(stopped=stopped, problems=(error.message,))
        else:
            # Whoever stopped it, GJC says that the session is closed.
            self._save(stopped=Field.confirmed(True, _STOP, receipt.applied.observed_at))

    async def _why_not_stop(self, handle: TurnHandle) -> str | None:
        """Look once more: the file may be old, and anybody can have given the session new work."""
        if self._record.state == TurnState.PLANNED:
            return "its plan waits for approval"
        try:
            look = await self._follower(handle.turn_id).look(Deadline(self.limits.look))
            at_rest = look.value.at_rest
            if look.sight is Sight.DONE and at_rest.get():
                return None
            cause = None if at_rest.has_value else at_rest.reason
        except GjcError as error:
            cause = error.code
        if cause is None:
            return "the agent is not at rest"
        return None if cause in _GONE else f"whether the agent is at rest is not known ({cause})"

    def _one_read(self) -> Deadline:
        return self.deadline.within(self.limits.look)

    @contextmanager
    def _holding_file(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.path is not None:
                taken = UsageError(
                    "file_in_use",
                    f"Another call is following the task in {excerpt(str(self.path))}. "
                    "Nothing was sent. Wait for that one to end.",
                    certainty="not-applied",
                )
                # Each save replaces the file, so the lock is on one beside it.
                target = self.path.resolve()
                with writing_to(self.path):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    stack.enter_context(
                        exclusively(target.with_name(f".{target.name}.lock"), taken)
                    )
            yield

    def _load(self) -> Delegation | None:
        if self.path is None or not self.path.exists():
            return None
        text = read_text(self.path, limit=MAX_REPLY_BYTES)
        try:
            return Delegation.from_json(text) if text.strip() else None
        except UsageError as error:
            error.message = f"{excerpt(str(self.path))} was left untouched. {error.message}"
            raise

    def _save(self, **changes: Any) -> None:
        self._record = attrs.evolve(self._record, **changes)
        if self.path is None:
            return
        try:
            write_atomically(self.path, self._record.to_json(indent=2).encode() + b"\n", mode=0o600)
        except OSError as error:
            message = f"Cannot write {excerpt(str(self.path))}: {error.strerror}."
            raise GjcError("unwritable_file", message) from None

    def _taken(self) -> UsageError:
        return UsageError(
            "file_in_use",
            f"{excerpt(str(self.path))} holds another task, and was left untouched. "
            "Name another file, or repeat that task with the same options.",
        )


@contextmanager
def _accepted(handle: TurnHandle) -> Iterator[None]:
    """Make every failure from here on say that the task has gone out."""
    advice = f"The task was accepted, as {handle.turn_id}: do not send it again."
    try:
        yield
    except GjcError as error:
        if error.certainty != "unknown":  # That one is about an answer, and keeps its reference.
            error.certainty, error.session_id = "applied", handle.session_id
            error.op_ref = handle.op_ref or error.op_ref
        error.message += f" {advice}"
        raise
    except Exception as error:
        error.add_note(advice)
        raise
