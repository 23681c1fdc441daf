"""Sending a prompt once, and following its turn."""

from __future__ import annotations

import functools
from collections.abc import Mapping

import attrs

from gjc_sdk._json import object_at
from gjc_sdk._records import MISFIT, from_wire
from gjc_sdk._secrets import scrub_text
from gjc_sdk._time import Deadline, now, pauses
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.classify.rules import derive
from gjc_sdk.discover.directory import SessionRef
from gjc_sdk.discover.rows import Session
from gjc_sdk.errors import CommandError, GjcError, SelectionError, SetupError, UsageError
from gjc_sdk.inspect import recipe
from gjc_sdk.inspect.endings import Ending, read_ending
from gjc_sdk.inspect.paging import Pager
from gjc_sdk.inspect.reader import Reader
from gjc_sdk.inspect.replies import Replies, goes_on_from, read_replies
from gjc_sdk.operate.inputs import checked_text, reference
from gjc_sdk.operate.outcome import (
    STATUS,
    Failure,
    Handle,
    Outcome,
    PromptRecord,
    Status,
    failure_of,
    judge,
)
from gjc_sdk.operate.writer import Write, Writer, before_sending, write_once
from gjc_sdk.transport.envelope import malformed
from gjc_sdk.transport.stream import check_size

PROMPT = "turn.prompt"

# With these the caller is asking in the wrong place. Any other refusal leaves the fate unknown.
_MISDIRECTED = ("other_repository", "unsafe_session_id")
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "aborted": "cancelled"}


async def send(
    writer: Writer,
    session: SessionRef,
    text: str,
    op_ref: str | None,
    retries: int,
    deadline: Deadline,
) -> Handle:
    ref = reference(op_ref)
    input = {"text": checked_text(text, "prompt"), "clientRef": ref}
    with before_sending(ref):
        check_size(PROMPT, input)
        row = await writer.select(PROMPT, session, deadline, greet=False)
        await writer.approve(PROMPT, row, input, deadline)
        # An older record under the caller's reference would later pass for proof of this send.
        is_used = op_ref is not None and await _is_known(writer.reader, row, ref, deadline)
    handle = Handle(row.id, ref)
    status_command = writer.reader.command("status", row.id, ref)
    if is_used:
        raise CommandError(
            "already_sent",
            f"A prompt with the reference {ref} was already sent, so this one was not. "
            f"See how it went with: {status_command}",
            certainty="applied",
            retryability="no",
        )._about(row.id, ref)

    async def submit(own: Deadline) -> Handle:
        with before_sending(ref):
            await _check_idle(writer, row, own)
        try:
            receipt = await writer.router.way.prompt(row, input, own)
        except GjcError as error:
            if error.certainty == "applied":
                return handle
            raise
        if object_at(receipt).get("accepted") is not True:
            raise malformed(PROMPT, "it does not say that the prompt was accepted")
        return handle

    async def look_up(own: Deadline) -> Handle | None:
        return handle if await _is_known(writer.reader, row, ref, own) else None

    write = Write(PROMPT, row.id, ref, status_command)
    return await write_once(write, submit, look_up, deadline, retries=retries)


async def _check_idle(writer: Writer, row: Session, deadline: Deadline) -> None:
    """A busy terminal session takes a prompt as steering, and no row says which sessions do."""
    reading = (await writer.reader.readings(row, [recipe.CONTEXT], deadline))[recipe.CONTEXT]
    if reading.error is not None:
        raise reading.error
    streaming = reading.fields["context.streaming"]
    if not streaming.has_value:
        raise malformed(recipe.CONTEXT, "it does not say whether a turn is running")
    if streaming.value:
        raise CommandError(
            "busy",
            "The session is in the middle of a turn, so the prompt was not sent. Wait for the "
            "turn, or use steer or follow-up.",
            category="unavailable",
            retryability="yes",
        )


async def follow(
    reader: Reader, handle: Handle, deadline: Deadline, *, patience: float | None = None
) -> Outcome:
    """Look a prompt up. With `patience`, the seconds for each look, go on while it runs."""
    if not isinstance(handle, Handle):
        raise UsageError("invalid_argument", "Pass a Handle: Handle(session_id, op_ref).")
    row: Session | None = None
    running: Outcome | None = None
    waits = pauses()
    while True:
        own = deadline.within(patience) if patience else deadline
        try:
            row = row or await reader.select(handle.session_id, own)
            outcome = await _look(reader, row, handle, own)
            if outcome.status is not Status.RUNNING:
                return outcome
            if running and deadline.expired and outcome.message:
                return running  # Our own deadline cut the read of its questions short.
            running = outcome
        except GjcError as error:
            if isinstance(error, SetupError | UsageError) or error.code in _MISDIRECTED:
                raise
            if running and deadline.expired and error.code == "timeout":
                return running  # Our own deadline cut the last look short.
            outcome = _blank(handle, Status.UNKNOWN, error.code, error.message)
            if isinstance(error, SelectionError):
                return outcome
            row = running = None
        if patience:
            await deadline.pause(next(waits))
        if not patience or deadline.expired:
            return outcome


async def _record(reader: Reader, row: Session, op_ref: str, deadline: Deadline) -> PromptRecord:
    ask = functools.partial(reader.router.way.prompt_status, row, op_ref)
    return _decoded(await reader.router.answered(STATUS, ask, deadline))


def _decoded(raw: object) -> PromptRecord:
    try:
        return from_wire(raw, PromptRecord)
    except MISFIT:
        raise malformed(STATUS, "it has no status") from None


async def _is_known(reader: Reader, row: Session, op_ref: str, deadline: Deadline) -> bool:
    return (await _record(reader, row, op_ref, deadline)).status != "unknown"


def _blank(handle: Handle, status: Status, reason: str | None, message: str | None) -> Outcome:
    at = now()
    return Outcome(
        session_id=handle.session_id,
        op_ref=handle.op_ref,
        status=status,
        reason=reason,
        message=message,
        reply=Field.unknown(STATUS, at, Reason.ABSENT),
        goal_continues=Field.unknown(recipe.GOAL, at, Reason.NOT_REQUESTED),
        observed_at=at,
    )


async def look(reader: Reader, row: Session, ids: Mapping[str, str], deadline: Deadline) -> Outcome:
    """Look up a turn that has no reference, by the host's own `commandId` and `turnId`."""
    frame = await reader.router.query(row, STATUS, deadline, ids)
    return await _outcome(
        reader, row, Handle(row.id, ids["turnId"]), _decoded(frame.get("result")), deadline
    )


async def _look(reader: Reader, row: Session, handle: Handle, deadline: Deadline) -> Outcome:
    record = await _record(reader, row, handle.op_ref, deadline)
    return await _outcome(reader, row, handle, record, deadline)


async def _outcome(
    reader: Reader, row: Session, handle: Handle, record: PromptRecord, deadline: Deadline
) -> Outcome:
    outcome = attrs.evolve(
        _blank(handle, Status.RUNNING, None, None),
        accepted_at=record.accepted_at,
        ended_at=record.ended_at,
    )
    if record.running:
        gates = (await reader.fields(row, recipe.GATES, deadline))["gates.pending"]
        if not gates.has_value:
            note = f"Its questions could not be read ({gates.reason}), so one may be waiting."
            return attrs.evolve(outcome, message=note)
        status = Status.WAITING_FOR_ANSWER if gates.value else Status.RUNNING
        return attrs.evolve(outcome, status=status, questions=gates.value)
    if not record.ended:
        return attrs.evolve(
            outcome,
            status=Status.UNKNOWN,
            reason="no_record" if record.status == "unknown" else record.status,
            message="The host does not say what became of this reference. That does not prove "
            "that the prompt never ran: read the transcript before you send it again.",
        )
    async with Pager(reader.router, row, deadline.share(0.75)) as pager:
        said = await _replies(pager, record)
        # The record hides the provider's words, and a terminal session's may say only "ended".
        is_told = record.stop_reason is not None and not record.error_code
        ending: Field[Ending] = Field.unknown(STATUS, now(), Reason.ABSENT)
        if not is_told and said.last_entry is not None:
            ending = await read_ending(pager, said.last_entry)
    goal = await reader.fields(row, recipe.GOAL, deadline)
    status, reason = judge(_completed(record, ending.get()), said.reply)
    failure = _failure(status, record, ending)
    message = record.error_message and scrub_text(record.error_message)
    if (cause := failure.get()) is not None:
        message = str(cause)
    elif status is Status.FAILED and not failure.has_value:
        message = f"{message or ''} The provider's own error could not be read.".lstrip()
    return attrs.evolve(
        outcome,
        status=status,
        ended=True,
        reason=reason,
        message=message,
        failure=failure,
        reply=said.reply,
        replies=said.each,
        reply_whole=said.reply.has_value and not said.reply.partial,
        goal_continues=derive(lambda status: status == "active", goal, "goal.status"),
    )


async def _replies(pager: Pager, record: PromptRecord) -> Replies:
    """A record holds at most the first 16 KiB of a turn's last message. The transcript has all."""
    said = Replies(Field.unknown(STATUS, now(), Reason.ABSENT))
    if record.accepted_at and record.ended_at:
        said = await read_replies(pager, record.accepted_at, record.ended_at)
    last = record.text
    if last is None:
        if not said.reply.has_value and record.receipt_state in ("missing", "absent"):
            return said._replace(reply=Field.inferred("", STATUS, now(), Reason.DERIVED))
        return said
    agree = bool(said.each) and goes_on_from(last.strip(), said.each[-1].strip())
    if agree and (len(said.each) > 1 or record.truncated is not False):
        return said
    if record.truncated is False:
        return Replies(Field.confirmed(last, STATUS, now()), (last,), said.last_entry)
    return Replies(Field.inferred(last, STATUS, now(), Reason.PARTIAL), (), said.last_entry)


def _completed(record: PromptRecord, ending: Ending | None) -> PromptRecord:
    """Fill in a stop reason that the record lacks, from the turn's last message."""
    if ending is None or record.stop_reason or record.error_code:
        return record
    if ending.stop_reason == "error":
        return attrs.evolve(record, error_code="agent_error")
    return attrs.evolve(record, stop_reason=_STOP_REASONS.get(ending.stop_reason))


def _failure(status: Status, record: PromptRecord, ending: Field[Ending]) -> Field[Failure | None]:
    if status is Status.UNKNOWN:
        return Field.unknown(STATUS, now(), Reason.ABSENT)
    if status is not Status.FAILED:
        return Field.inferred(None, STATUS, now(), Reason.DERIVED)
    if (end := ending.get()) and end.stop_reason == "error":
        found = failure_of(
            end.status or record.provider_status, end.code or record.provider_code, end.message
        )
        return Field.confirmed(found, ending.source, ending.observed_at)
    if record.provider_status or record.provider_code:
        found = failure_of(record.provider_status, record.provider_code, None)
        return Field.confirmed(found, STATUS, now())
    return Field.unknown(ending.source, now(), ending.reason or Reason.ABSENT)
