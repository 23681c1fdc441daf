"""Sending a prompt once."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress

from gjc_sdk._base.json import JsonObject, object_at
from gjc_sdk._base.time import Deadline, pauses
from gjc_sdk._base.writes import Write
from gjc_sdk.classify.field import items_of
from gjc_sdk.discover.directory import SessionRef
from gjc_sdk.discover.rows import Session
from gjc_sdk.errors import CommandError, GjcError
from gjc_sdk.inspect import recipe
from gjc_sdk.inspect.paging import Pager
from gjc_sdk.inspect.reader import Reader
from gjc_sdk.inspect.transcript import read_entries
from gjc_sdk.operate.answers import answer_command
from gjc_sdk.operate.handle import Handle
from gjc_sdk.operate.inputs import NewReference, reference
from gjc_sdk.operate.outcome import PromptRecord
from gjc_sdk.operate.turns import read_record
from gjc_sdk.operate.writer import Writer, before_sending, write_once
from gjc_sdk.transport.envelope import malformed
from gjc_sdk.transport.router import Router
from gjc_sdk.transport.stream import check_size

PROMPT = "turn.prompt"

BLOCKED_BY_FOLLOW_UP = (
    "Once a follow-up has run inside a turn, this GJC refuses every prompt as busy until the "
    "session is closed and resumed."
)

# A prompt enters the transcript a moment after GJC has accepted it.
_ENTRY_SECONDS = 2.0
# How a stream refuses a frame that it no longer knows. GJC's commands may still take the prompt.
_NOT_BY_STREAM = frozenset(
    {"adapter_operation_prohibited", "invalid_request", "operation_prohibited", "unknown_operation"}
)


async def send(
    writer: Writer,
    session: SessionRef,
    input: JsonObject,
    op_ref: str | None,
    deadline: Deadline,
    *,
    retries: int = 0,
    operation: str = PROMPT,
    ready: Callable[[Session, Deadline], Awaitable[None]] | None = None,
) -> Handle:
    """Start a turn with a prompt or a skill. `ready` runs once there is consent."""
    ref, reader = reference(op_ref), writer.reader
    input = {**input, "clientRef": str(ref)}
    # Nobody else can have a reference that was made for this call.
    may_be_taken = not isinstance(ref, NewReference)
    with before_sending(ref):
        check_size(operation, input)
        row = await writer.select(operation, session, deadline, greet=False)
        await writer.approve(operation, row, input, deadline)
        if ready is not None:
            await ready(row, deadline)
        earlier = await read_record(reader, row, ref, deadline) if may_be_taken else None
    handle = Handle(row.id, str(ref))
    write = Write(operation, row.id, ref, reader.command("status", row.id, ref))
    if earlier is not None and earlier.status != "unknown":
        raise _already_sent(
            write, await _has_text(reader, row, earlier, input.get("text", ""), deadline)
        )

    async def submit_once(own: Deadline) -> Handle:
        try:
            receipt = await _submit(writer.router, row, operation, input, own)
        except GjcError as error:
            if error.certainty == "applied":
                return handle
            raise
        if object_at(receipt).get("accepted") is not True:
            raise malformed(operation, "it does not say that the prompt was accepted")
        return handle

    async def look_up(own: Deadline) -> Handle | str | None:
        record = await read_record(reader, row, ref, own)
        if record.status == "unknown":
            return None
        if not may_be_taken or await _has_text(reader, row, record, input.get("text", ""), own):
            return handle
        return "GJC has a prompt under this reference, but it was not seen to be this one."

    return await write_once(
        write,
        submit_once,
        look_up,
        deadline,
        retries=retries,
        check=lambda own: check_idle(reader, row, own),
    )


async def _submit(
    router: Router, row: Session, operation: str, input: JsonObject, deadline: Deadline
) -> object:
    try:
        if stream := router.stream_to(row):
            try:
                return await stream.control(operation, input, deadline)
            except CommandError as error:
                is_untaken = error.code in _NOT_BY_STREAM and error.certainty == "not-applied"
                # On an older GJC a cap may rely on this stream to stop the turn.
                if not (is_untaken and router.program.dialect_so_far.stops_any_turn):
                    raise
                await stream.aclose()
        if operation == PROMPT:
            return await router.way.prompt(row, input, deadline)
        return await router.way.control(row, operation, input, deadline)
    except CommandError as error:
        if error.code == "busy" and router.program.dialect_so_far.follow_up_blocks_prompts:
            raise error._restated(advice=BLOCKED_BY_FOLLOW_UP) from error
        raise


async def check_idle(reader: Reader, row: Session, deadline: Deadline) -> None:
    """A busy terminal session takes a prompt as steering, and no row says which sessions do."""
    reading = (await reader.readings(row, [recipe.CONTEXT], deadline))[recipe.CONTEXT]
    if reading.error is not None:
        raise reading.error
    streaming = reading.fields["context.streaming"]
    if not streaming.has_value:
        raise malformed(recipe.CONTEXT, "it does not say whether a turn is running")
    if streaming.value:
        raise CommandError(
            "busy",
            await _why_busy(reader, row, deadline),
            category="unavailable",
            retryability="yes",
        )


async def _why_busy(reader: Reader, row: Session, deadline: Deadline) -> str:
    """Waiting would not end a turn that has stopped at a question."""
    reading = (await reader.readings(row, [recipe.GATES], deadline))[recipe.GATES]
    if not (gates := reading.fields["gates.pending"].get()):
        return (
            "The session is in the middle of a turn, so the prompt was not sent. Wait for the "
            "turn, or use steer or follow-up."
        )
    command = answer_command(reader.command, row.id, gates[0])
    how = f"Answer it first: {command}" if command else "Answer it in the session's terminal first."
    return f"The session waits for the answer to a question, so the prompt was not sent. {how}"


async def _has_text(
    reader: Reader, row: Session, record: PromptRecord, text: str, deadline: Deadline
) -> bool | None:
    """Say whether a record's prompt had this text, or `None` if that cannot be read."""
    waiting, waits, start = deadline.within(_ENTRY_SECONDS), pauses(), record.accepted_at
    with suppress(GjcError):
        while start is not None:
            async with Pager(reader.router, row, deadline) as pager:
                entries = await read_entries(pager)
            for entry in items_of(entries) if not entries.partial else ():
                if entry.role == "user" and entry.at is not None and entry.at >= start:
                    return (entry.text or "").strip() == text.strip()
            if not record.running or waiting.expired:
                break
            await waiting.pause(next(waits))
    return None


def _already_sent(write: Write, is_same: bool | None) -> CommandError:
    what = {True: "This prompt", False: "Another prompt", None: "A prompt"}[is_same]
    return CommandError(
        "already_sent",
        f"{what} was already sent with the reference {write.op_ref}, so nothing was sent now. "
        f"See how it went with: {write.look_up}",
        certainty="applied" if is_same else "unknown" if is_same is None else "not-applied",
        retryability="no",
        op_ref=write.op_ref,
        session_id=write.session_id,
    )
