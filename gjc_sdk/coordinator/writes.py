"""What every mutation goes through: its class, consent, one key, and a look-up if need be."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import attrs

from gjc_sdk._base.json import JsonObject, object_at, text_at
from gjc_sdk._base.text import excerpt, scrub
from gjc_sdk._base.time import Deadline, now
from gjc_sdk._base.writes import Write
from gjc_sdk.coordinator.hosts import Hosts, LiveSession
from gjc_sdk.coordinator.refusals import (
    START_FAILURES,
    RefusalError,
    task_not_sent,
)
from gjc_sdk.coordinator.server import Server, full_name, present
from gjc_sdk.coordinator.settings import ServerSettings
from gjc_sdk.core import (
    Approver,
    CommandLine,
    Field,
    Receipt,
    Writer,
    WriteRequest,
    before_sending,
    check_size,
    need_approver,
    obtain,
    write_once,
)
from gjc_sdk.errors import GjcError, UncertainError

T = TypeVar("T")
LookUp = Callable[[GjcError, Deadline], Awaitable[T | str | None]]
"""Given the last error about a write, finds proof of that very write, or says what it saw."""

_CLASSES = {"submit_question_answer": "questions", "report_status": "reports"}
_UNKEYED = frozenset({"stop_session"})
# GJC stores no reply for these, and settles them when the same key comes again.
_UNSETTLED_CODES = frozenset({"ambiguous", "activation_outcome_unknown", "idempotency_in_progress"})
_RETRIES_WHEN_BUSY = 3
_REPLAY_SHARE = 0.7
# GJC wraps a task in lines of its own, which also name the directory and the model.
_WRAPPING = " " * 400


@attrs.frozen
class Mutator:
    """The writes of one server. `implied` is what its settings add to each, for the approver."""

    server: Server
    hosts: Hosts
    approver: Approver | None
    implied: Mapping[str, Any] = attrs.field(factory=dict)

    @property
    def settings(self) -> ServerSettings:
        return self.server.settings

    def permit(self, tool: str) -> None:
        """Refuse at once a write that could never be allowed."""
        need_approver(self.approver, class_of(tool))
        self.settings.need_class(class_of(tool))

    async def approve(self, tool: str, arguments: Mapping[str, Any], deadline: Deadline) -> None:
        self.permit(tool)
        _check_size(tool, arguments)
        await self.server.require(tool, arguments, deadline)
        shown = scrub({**present(arguments), **self.implied}, keep_text=True)
        request = WriteRequest(full_name(tool), shown.get("session_id"), shown, class_of(tool))
        await obtain(self.approver, request, deadline)

    def writer_for(self, host: LiveSession, mutation_class: str) -> Writer:
        """Write to a session's host directly, under the consent for one of our classes."""

        async def approve(request: WriteRequest) -> bool:
            classed = attrs.evolve(request, mutation_class=mutation_class)
            await obtain(self.approver, classed, Deadline(0))
            return True

        return Writer(host.reader, approve)

    async def perform(
        self,
        write: Write,
        arguments: Mapping[str, Any],
        read: Callable[[JsonObject], T],
        deadline: Deadline,
        *,
        key: str | None = None,
        evidence: LookUp[T] | None = None,
    ) -> T:
        """Make an approved write under one key, which is its `op_ref` unless another is given.

        If the reply is lost, the same key and arguments go once more. GJC answers those from
        its ledger, and acts only if the first never reached it.
        """
        tool = write.operation
        keyed = None if tool in _UNKEYED else key or write.op_ref
        whole = {**arguments, "idempotency_key": keyed, "allow_mutation": True}
        errors: list[GjcError] = []

        async def send(within: Deadline) -> T:
            try:
                return read(await self.server.call(tool, whole, within))
            except GjcError as error:
                errors.append(error)
                raise

        async def look_up(within: Deadline) -> T | GjcError | str | None:
            if _key_settles(tool, errors[-1]):
                # A refusal now says nothing of the first attempt.
                with suppress(GjcError):
                    return await send(within.share(_REPLAY_SHARE if evidence else 1))
            last = errors[-1]
            if last.certainty == "not-applied" and last.code in START_FAILURES:
                # The broker starts one session for a key, so this is the first attempt's end.
                return last
            if evidence is None:
                return None
            found = await evidence(last, within)
            if found is None and write.session_id is None:
                return task_not_sent(last, self._where_to_look(None))
            return found

        def unsettled(error: GjcError, seen: str | None) -> UncertainError:
            last = errors[-1]
            is_final = last.certainty == "unknown" and last.code not in _UNSETTLED_CODES
            if not (isinstance(last, RefusalError) and is_final):
                return write.unsettled(error, seen)
            # GJC itself gave this failure, and the same reference would only give it again.
            where = write.look_up
            if where == same_reference(write.op_ref):
                where = self._where_to_look(write.session_id)
            return write._replace(look_up=where).unsettled(error, seen, last.message)

        return await write_once(
            write, send, look_up, deadline, retries=_RETRIES_WHEN_BUSY, unsettled=unsettled
        )

    def _where_to_look(self, session_id: str | None) -> str:
        spell = CommandLine(self.server.program)
        return spell("list") if session_id is None else spell("transcript", session_id)

    async def simple(
        self, tool: str, arguments: Mapping[str, Any], op_ref: str, deadline: Deadline
    ) -> Receipt:
        """Approve and make a write whose reply is all that there is to know."""
        with before_sending(op_ref):
            await self.approve(tool, arguments, deadline)
        write = Write(tool, arguments.get("session_id"), op_ref, same_reference(op_ref))

        def read(reply: JsonObject) -> Receipt:
            return _judged(receipt(write, reply), tool, arguments, reply)

        return await self.perform(write, arguments, read, deadline)


def class_of(tool: str) -> str:
    return _CLASSES.get(tool, "sessions")


def same_reference(op_ref: str) -> str:
    return f"the same call and op_ref={op_ref!r}, which GJC answers from its ledger"


def receipt(write: Write, reply: JsonObject, session_id: str | None = None) -> Receipt:
    return Receipt(
        operation=full_name(write.operation),
        session_id=session_id or write.session_id,
        op_ref=write.op_ref,
        applied=Field.confirmed(True, write.operation, now()),
        result=scrub(reply, keep_text=True),
    )


def _judged(made: Receipt, tool: str, arguments: Mapping[str, Any], reply: JsonObject) -> Receipt:
    """GJC also says `ok` when somebody else has done the thing, or has forestalled it."""
    if tool == "activate_session" and reply.get("status") == "already":
        applied = Field.confirmed(False, tool, now())
        return attrs.evolve(made, applied=applied, message="The session was active before.")
    turn = object_at(reply, "turn")
    if tool == "report_status" and turn.get("completed_at"):
        end, given = object_at(turn, "final_response"), str(arguments.get("status")).lower()
        is_ours = (
            end.get("source") == "report_status"
            and turn.get("status") == {"blocked": "failed"}.get(given, given)
            and end.get("text") == (arguments.get("summary") or arguments.get("blocker"))
        )
        if not is_ours:
            status = excerpt(text_at(turn, "status") or "ended")
            message = f"The report is on record. The turn's record was {status} before it."
            return attrs.evolve(made, message=message)
    return made


def _check_size(tool: str, arguments: Mapping[str, Any]) -> None:
    """Refuse a text that the session would drop. The Coordinator passes on any length."""
    if text := arguments.get("task") or arguments.get("prompt"):
        around = [_WRAPPING, arguments.get("cwd"), arguments.get("model")]
        is_wrapped = tool.startswith("delegate_")
        check_size(tool, {"text": [text, *around] if is_wrapped else text})


def _key_settles(tool: str, error: GjcError) -> bool:
    if tool in _UNKEYED:
        return False
    if not isinstance(error, RefusalError):
        return error.certainty != "applied"
    creates = tool == "start_session" or tool.startswith("delegate_")
    return creates or error.code in _UNSETTLED_CODES
