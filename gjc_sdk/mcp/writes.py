"""What a write tool does: recognise a repeat, get consent, write once, and say how it went.

A write that has been approved runs to its end even if its call is cancelled, so that the call's
repeat finds the outcome. Its record says `uncertain` from just before it is sent until then.
"""

from __future__ import annotations

import asyncio
import inspect
import secrets
import typing
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from datetime import datetime
from typing import Any, Protocol

import attrs

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.records import to_plain
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, now, uninterrupted
from gjc_sdk._base.writes import writes_sent
from gjc_sdk.client import AsyncClient
from gjc_sdk.core import Gate, Handle, Receipt, WriteRequest, items_of, reference
from gjc_sdk.core.driving import ANSWER
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.mcp import asking
from gjc_sdk.mcp.asking import Ask
from gjc_sdk.mcp.budget import Exact
from gjc_sdk.mcp.catalogue import Tool, arguments_for
from gjc_sdk.mcp.digests import labelled
from gjc_sdk.mcp.ledger import IN_PROGRESS, Ledger, Slot, WriteRecord
from gjc_sdk.mcp.roots import Roots
from gjc_sdk.tasks.answering import give_answer
from gjc_sdk.tasks.detached import is_task_of_tools

AsSeen = Callable[[str, str], Gate | None]
"""Gives the question that a person saw under a session's id and a gate's, or refuses to answer."""

_APPROVE: ContextVar[Callable[[WriteRequest], Awaitable[bool]]] = ContextVar("approve")

# These bring about a state, which may have changed since. Making one twice adds nothing.
_SETS_A_STATE = {
    "compaction.run",
    "mode.goal.operate",
    "model.set",
    "session.close",
    "session.rename",
    "session.resume",
    "thinking.set",
    "todo.replace",
    "turn.abort",
}
# Any other write could set a task's agent to work where its cap does not hold.
_FOR_TASKS = {ANSWER, "turn.steer", "turn.abort", "session.close", "session.rename"}


class Write(Protocol):
    """One call of a write tool. Its `record` is `None` until it is approved."""

    deadline: Deadline
    record: WriteRecord | None

    def identity(self) -> object:
        """Return what an equal call has too, as JSON data."""

    def repeats(self, earlier: WriteRecord) -> bool:
        """Say whether the outcome of an equal call is this call's too."""

    async def perform(self, slot: Slot, earlier: WriteRecord | None) -> WriteRecord: ...


async def approver(request: WriteRequest) -> bool:
    """The approver of every client. Only the write tool that is running can say yes."""
    approve = _APPROVE.get(None)
    return approve is not None and await approve(request)


class WriteTools:
    """The writes of one server.

    Args:
        ask_timeout: How long a person has to approve a write, or `None` if nobody is asked.
    """

    def __init__(
        self,
        roots: Roots,
        ledger: Ledger,
        timeout: float,
        ask_timeout: float | None,
        as_seen: AsSeen | None,
    ) -> None:
        self._as_seen = as_seen
        self._roots = roots
        self._ledger = ledger
        self._timeout = timeout
        self._ask_timeout = ask_timeout
        self._running: set[asyncio.Task[JsonObject]] = set()
        ledger.prune()

    async def aclose(self) -> None:
        ending = asyncio.gather(*self._running, return_exceptions=True)
        if (task := asyncio.current_task()) and task.cancelling():
            task.cancel()  # The server was interrupted, so its wait for the writes has a limit.
        await uninterrupted(ending)

    async def call(self, tool: Tool, given: JsonObject, ask: Ask | None) -> JsonObject:
        """Return what became of a write. An error that is raised means that nothing was sent."""
        if self._ask_timeout is not None and ask is None:
            raise asking.cannot_ask()
        deadline, given = Deadline(self._timeout), dict(given)
        repo, session, repeat_of = (given.pop(k, None) for k in ("repo", "session", "repeat_of"))
        arguments = arguments_for(tool, given)
        if session is None:
            client = self._roots.only(repo)
        else:
            client, session = await self._roots.resolve(repo, session)
            assert tool.verb is not None
            if tool.verb.operation not in _FOR_TASKS and is_task_of_tools(client.repo, session):
                message = "This session is a task's, and works only under its cap. Use revise."
                raise UsageError("invalid_argument", message)
            if self._as_seen and "gate" in given:
                arguments = arguments | {
                    "gate": self._as_seen(session, given["gate"]) or given["gate"]
                }
        write = _Write(tool, client, session, given, arguments, deadline, ask, self._ask_timeout)
        return await self.once(write, repeat_of)

    async def once(self, write: Write, repeat_of: str | None) -> JsonObject:
        """Make a write, unless an equal one is on record, and let no cancellation cut it off."""
        task = asyncio.create_task(self._once(write, repeat_of))
        self._running.add(task)
        task.add_done_callback(self._finished)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if write.record is None:
                task.cancel()
            raise

    def _finished(self, task: asyncio.Task[JsonObject]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()  # Marks it as seen, since its call may be gone.

    async def _once(self, write: Write, repeat_of: str | None) -> JsonObject:
        try:
            async with self._ledger.slot(write.identity(), write.deadline.share(0.5)) as slot:
                earlier = slot.read()
                if earlier and earlier.write_id != repeat_of and write.repeats(earlier):
                    return _told(earlier, repeated=True)
                return _told(await write.perform(slot, earlier), repeated=False)
        except GjcError as error:
            if error.code != IN_PROGRESS:
                raise
            return {
                "outcome": "uncertain",
                "repeated": True,
                "code": error.code,
                "message": error.message,
                "next": "This call sent nothing. Make exactly the same call again to get the "
                "first one's outcome.",
            }


@attrs.define
class _Write:
    """One call of a verb.

    Attributes:
        given: Its arguments as the model gave them, but for the session.
        record: What is on record of it. It is `None` until the write is approved.
    """

    tool: Tool
    client: AsyncClient
    session_id: str | None
    given: JsonObject
    arguments: JsonObject
    deadline: Deadline
    ask: Ask | None
    ask_timeout: float | None
    record: WriteRecord | None = None
    called_at: datetime = attrs.Factory(now)

    def identity(self) -> object:
        filled = {name: value for name, value in self.given.items() if value != []}
        same: list[object] = [self.tool.name, self.session_id or str(self.client.repo), filled]
        if isinstance(gate := self.arguments.get("gate"), Gate):
            same.append(gate.prompt)  # GJC can give a new question the id of an old one.
        return same

    def repeats(self, earlier: WriteRecord) -> bool:
        assert self.tool.verb is not None
        if earlier.outcome == "applied" and self.tool.verb.operation in _SETS_A_STATE:
            return earlier.at >= self.called_at  # It ended while this call waited for it.
        # A write that did nothing, as an abort of an idle session, may be needed now.
        return earlier.outcome != "not_applied"

    async def perform(self, slot: Slot, earlier: WriteRecord | None) -> WriteRecord:
        verb = self.tool.verb
        assert verb is not None
        message = None if self.ask_timeout is None else await self._message()
        if self.session_id is not None:
            self.arguments["session"] = self.session_id
        if "op_ref" in inspect.signature(verb.method).parameters:
            self.arguments["op_ref"] = reference(None)
        has_turn = typing.get_type_hints(verb.method)["return"] is Handle

        async def approve(request: WriteRequest) -> bool:
            if (request.operation, request.session_id) != (verb.operation, self.session_id):
                return False
            if self.ask and self.ask_timeout and message:
                await self.ask(message, self.ask_timeout)
            self.record = WriteRecord(
                write_id=secrets.token_hex(4),
                outcome="uncertain",
                at=now(),
                session_id=self.session_id,
                op_ref=request.input.get("clientRef") or self.arguments.get("op_ref"),
                has_turn=has_turn,
                message="The server failed or was stopped while it was making this write.",
            )
            slot.write(self.record)
            return True

        _APPROVE.set(approve)
        with writes_sent() as sent:
            try:
                timeout = max(self.deadline.remaining, 0.001)
                method = give_answer if verb.operation == ANSWER else verb.method
                result = await method(self.client, **self.arguments, timeout=timeout)
                changes = _of_result(result)
            except GjcError as error:
                if not sent:
                    with suppress(GjcError):
                        slot.write(earlier)
                    raise
                is_taken = sent[0].taken or error.certainty == "applied"
                changes = {
                    "outcome": "applied" if is_taken else "uncertain",
                    "session_id": error.session_id or self.session_id,
                    "op_ref": error.op_ref or str(sent[0].op_ref),
                    "code": error.code,
                    "message": excerpt(error.message, 1000),
                }
        assert self.record is not None
        record = attrs.evolve(self.record, at=now(), **changes)
        # If this fails, the record still says uncertain, which keeps a repeat from being sent.
        with suppress(GjcError):
            slot.write(record)
        return record

    async def _message(self) -> str:
        """Word the write, and bind an answer to the question that the person is shown."""
        shown, title, question = dict(self.given), None, None
        if self.session_id is None:
            return asking.message_for(self.tool.name, str(self.client.repo), None, None, shown)
        if isinstance(seen := self.arguments.get("gate"), Gate):
            question = seen.prompt
        try:
            timeout = max(self.deadline.share(0.4).remaining, 0.001)
            snapshot = await self.client.snapshot(self.session_id, timeout=timeout)
            title = snapshot.metadata.name.get()
            for gate in items_of(snapshot.gates.pending):
                if gate.id == seen:
                    self.arguments["gate"], question = gate, gate.prompt
        except GjcError:
            pass  # A stopped session can be resumed. Any other verb finds the cause for itself.
        if question:
            del shown["gate"]
        target = f"GJC session {self.session_id} in {self.client.repo.name}"
        return asking.message_for(self.tool.name, target, title, question, shown)


def _of_result(result: Handle | Receipt) -> dict[str, Any]:
    named = {"session_id": result.session_id, "op_ref": result.op_ref}
    if isinstance(result, Handle):
        return named | {"outcome": "applied", "message": None}
    return named | {
        "outcome": {True: "applied", False: "not_applied", None: "uncertain"}[result.applied.get()],
        "has_turn": result.handle is not None,
        "applied": result.applied,
        "message": result.message,
    }


def _told(record: WriteRecord, *, repeated: bool) -> JsonObject:
    told = {
        "repeated": repeated,
        "outcome": record.outcome,
        "write_id": record.write_id,
        "at": to_plain(record.at),
        "session_id": record.session_id and Exact(record.session_id),
        "op_ref": record.op_ref and Exact(record.op_ref),
        "task": record.task,
        "applied": None if record.applied is None else labelled(record.applied),
        "code": record.code,
        "message": record.message,
        "next": " ".join(_advice(record, repeated)) or None,
    }
    return {key: value for key, value in told.items() if value is not None}


def _advice(record: WriteRecord, repeated: bool) -> list[str]:
    seconds = max(0, round((now() - record.at).total_seconds()))
    advice = [
        f"Nothing was sent now, because this same call was made {seconds:,} seconds ago. The "
        "outcome is that call's, and the session may have changed since."
    ] * repeated
    if record.outcome == "uncertain":
        if record.has_turn:
            look = "Call status with this session_id and op_ref"
        elif record.task:
            look = "Call report"
        else:
            look = "Look with overview, snapshot or transcript"
        return [
            *advice,
            "The write may or may not have happened. Do not make it again, in these or other "
            f"words. {look}, and if that does not settle it, tell the user.",
        ]
    if record.has_turn:
        advice.append("For the reply, call status with this session_id and op_ref, and wait.")
    if record.task:
        advice.append("It runs by itself, so do not wait. Call report when the user asks for it.")
    if repeated:
        advice.append("If you mean to do it a second time, set repeat_of to this write_id.")
    return advice
