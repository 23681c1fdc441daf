"""Seeing one task through: one turn, its events and questions, and its result."""

from __future__ import annotations

import hashlib
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from pathlib import Path
from typing import Any, ClassVar

import attrs

from gjc_sdk._base.clients import call_back
from gjc_sdk._base.files import read_text, write_atomically
from gjc_sdk._base.json import dumps
from gjc_sdk._base.records import Document
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.classify.field import Field, Reason, items_of
from gjc_sdk.coordinator import answering, prompts, sessions
from gjc_sdk.coordinator.events import Cursor, Event, cursor_for, journal_end, read_all
from gjc_sdk.coordinator.following import Follower, read_record
from gjc_sdk.coordinator.prompts import Prompt
from gjc_sdk.coordinator.questions import Question
from gjc_sdk.coordinator.reading import MAX_TAIL_LINES, read_tail
from gjc_sdk.coordinator.turns import Turn, TurnHandle, TurnState
from gjc_sdk.coordinator.writes import Mutator
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.operate.answers import Answer
from gjc_sdk.operate.inputs import reference
from gjc_sdk.operate.writer import before_sending
from gjc_sdk.transport.program import MAX_REPLY_BYTES

OnQuestion = Callable[[Question], Answer | Awaitable[Answer | None] | None]
OnEvent = Callable[[Event], object]

# Somebody else answered first, or the turn went on without an answer.
_OVERTAKEN = frozenset(
    {
        "already_answered",
        "answer_in_flight",
        "idempotency_conflict",
        "question_not_pending",
        "resource_gone",
    }
)


@attrs.frozen(kw_only=True)
class Delegation(Document):
    """How far a task has come. Pass it to `resume` to go on.

    Attributes:
        state: How its turn stands, or `unknown` if that could not be read.
        op_ref: The reference under which the task was sent.
        worktree: The name of its worktree, which is also its branch.
        handle: Its turn. It is `None` only in a file saved before GJC accepted the task.
        cursor: Where its events go on.
        turn: The last reading of that turn, with the reply or the questions.
        tail: For a stalled turn, the session's latest message. It may be an earlier turn's.
        stopped: Whether the session was stopped afterwards.
        problems: What went wrong beside the turn: a failed read, or a refused stop.
        digest: Tells this request from another, so that a file is not taken up by mistake.
    """

    schema: ClassVar[str] = "gjc-sdk.delegation"

    state: TurnState = TurnState.UNKNOWN
    op_ref: str | None = None
    worktree: str | None = None
    handle: TurnHandle | None = None
    cursor: Cursor
    turn: Turn | None = None
    tail: Field[str] | None = None
    stopped: Field[bool] = attrs.field(
        factory=lambda: Field.unknown("stop_session", now(), Reason.NOT_REQUESTED)
    )
    problems: tuple[str, ...] = ()
    digest: str | None = None


@attrs.define
class Run:
    """One controller's pass over one task. Each step is saved before the next is taken."""

    mutator: Mutator
    follower: Follower
    deadline: Deadline
    on_question: OnQuestion | None
    on_event: OnEvent | None
    path: Path | None
    stop: bool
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
            self.mutator.permit("stop_session")

    async def start(self, make: Callable[[str], Prompt], op_ref: str | None) -> Delegation:
        """Send a task, unless the file shows that GJC has it, and see it through."""
        saved = self._load()
        prompt = make(ref := reference(saved.op_ref if saved else op_ref))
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

    async def resume(self, known: Delegation | str, cursor: Cursor | None) -> Delegation:
        """See a turn through that exists, given its record or its id."""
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
        self._save(handle=handle, cursor=Cursor(0, handle.session_id))

    async def _see_through(self) -> Delegation:
        handle = self._record.handle
        assert handle is not None
        self._record = attrs.evolve(self._record, problems=(), tail=None)
        try:
            if self._record.turn is not None and self._record.turn.ended:
                # A stop comes after the last event, and makes the journal unreadable.
                if self._record.stopped.reason == Reason.NOT_REQUESTED:
                    await self._pass_on_events(handle)
            else:
                await self._follow(handle)
        except GjcError as error:
            if error.op_ref is None:
                error.session_id, error.op_ref = handle.session_id, handle.op_ref
            error.message += f" The task was accepted, as {handle.turn_id}: do not send it again."
            raise
        record = self._record
        # A stop hides the session's events, so none may be left unread.
        done = record.turn is not None and record.turn.ended and not record.problems
        if self.stop and done and not record.stopped.get(False):
            await self._stop(handle.session_id)
        return self._record

    async def _follow(self, handle: TurnHandle) -> None:
        async with aclosing(self.follower.looks(handle.turn_id, self.deadline)) as looks:
            while True:
                try:
                    turn = await anext(looks)
                except StopAsyncIteration:
                    break
                except GjcError as error:
                    self._save(state=TurnState.UNKNOWN, problems=(error.message,))
                    return
                changed = turn.state is not self._record.state
                self._record = attrs.evolve(self._record, state=turn.state, turn=turn)
                if changed:
                    self._save()
                await self._pass_on_events(handle)
                if turn.state is TurnState.WAITING_FOR_ANSWER and not await self._answer(turn):
                    break
        if self._record.state is TurnState.STALLED:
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
            within = Deadline(self.follower.patience)
            events = await read_all(self.mutator.server, self._record.cursor, within)
        except GjcError as error:
            self._record = attrs.evolve(self._record, problems=(error.message,))
            return
        self._record = attrs.evolve(self._record, problems=())
        for event in events:
            if event.turn_id in (None, handle.turn_id):
                await call_back(self.on_event, event)
                self._save(cursor=event.cursor)

    async def _answer(self, turn: Turn) -> bool:
        """Put the turn's next question to the caller, and say whether the wait can go on."""
        rows = items_of(turn.questions)
        question = next((row for row in rows if row.answerable), None)
        if question is None or self.on_question is None or question.id in self._asked:
            return False
        self._asked.add(question.id)
        with self.deadline.suspended():
            answer = await call_back(self.on_question, question, may_block=True)
            if answer is None:
                return False
            within = Deadline(self.follower.patience)
            try:
                await answering.submit(self.mutator, turn.session_id, question.id, answer, within)
            except GjcError as error:
                if error.code not in _OVERTAKEN:
                    raise
        # Until the next reading, all that is known is that this question no longer waits.
        self._save(state=TurnState.RUNNING, turn=None)
        return True

    async def _stop(self, session_id: str) -> None:
        self._save(stopped=Field.unknown("stop_session", now(), "stop_under_way"))
        try:
            within = Deadline(self.follower.patience)
            self._save(
                stopped=(await sessions.stop(self.mutator, session_id, False, within)).applied
            )
        except GjcError as error:
            stopped = Field.unavailable("stop_session", now(), error.code)
            self._save(stopped=stopped, problems=(error.message,))

    def _one_read(self) -> Deadline:
        return self.deadline.within(self.follower.patience)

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
