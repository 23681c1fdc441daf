"""Sending a prompt once, and following its turn."""

from __future__ import annotations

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
from gjc_sdk.inspect.paging import Pager
from gjc_sdk.inspect.reader import Reader
from gjc_sdk.inspect.replies import completed, reply_between
from gjc_sdk.operate.inputs import checked_text, reference
from gjc_sdk.operate.outcome import Handle, Outcome, PromptRecord, Status, judge
from gjc_sdk.operate.writer import Write, Writer, before_sending, write_once
from gjc_sdk.transport.envelope import malformed

PROMPT = "turn.prompt"
STATUS = "turn.prompt_status"

# With these the caller is asking in the wrong place. Any other refusal leaves the fate unknown.
_MISDIRECTED = ("other_repository", "unsafe_session_id")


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
        row = await writer.select(PROMPT, session, deadline)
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
        try:
            receipt = await writer.transport.prompt(row, input, own)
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
    raw = await reader.transport.prompt_status(row, op_ref, deadline)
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


async def _look(reader: Reader, row: Session, handle: Handle, deadline: Deadline) -> Outcome:
    record = await _record(reader, row, handle.op_ref, deadline)
    outcome = attrs.evolve(
        _blank(handle, Status.RUNNING, None, None),
        accepted_at=record.accepted_at,
        ended_at=record.ended_at,
    )
    if record.running:
        gates = (await reader.fields(row, recipe.GATES, deadline))["gates.pending"]
        if not gates.has_value:
            message = f"Its questions could not be read ({gates.reason}), so one may be waiting."
            return attrs.evolve(outcome, message=message)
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
    reply = await _reply(Pager(reader.transport, row, deadline.share(0.75)), record)
    goal = await reader.fields(row, recipe.GOAL, deadline)
    status, reason = judge(record, reply)
    return attrs.evolve(
        outcome,
        status=status,
        ended=True,
        reason=reason,
        message=record.error_message and scrub_text(record.error_message),
        reply=reply,
        reply_whole=reply.has_value and not reply.partial,
        goal_continues=derive(lambda status: status == "active", goal, "goal.status"),
    )


async def _reply(pager: Pager, record: PromptRecord) -> Field[str]:
    if record.text is not None and record.truncated is False:
        return Field.confirmed(record.text, STATUS, now())
    if record.text is None and record.receipt_state in ("missing", "absent"):
        return Field.inferred("", STATUS, now(), Reason.DERIVED)
    # A record holds only the first 16 KiB of a reply, and on GJC 0.12 none of it.
    found: Field[str] = Field.unknown(STATUS, now(), Reason.ABSENT)
    if record.accepted_at and record.ended_at:
        found = await reply_between(pager, record.accepted_at, record.ended_at)
    if record.text is None:
        return found
    return completed(Field.inferred(record.text, STATUS, now(), Reason.PARTIAL), found)
