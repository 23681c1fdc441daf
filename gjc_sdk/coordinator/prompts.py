"""Turning one prompt or task into one turn."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from gjc_sdk._base.json import JsonObject, text_at
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline
from gjc_sdk._base.writes import Write, going_out
from gjc_sdk.coordinator.events import OPENING_KINDS, Cursor, journal_end, read_all
from gjc_sdk.coordinator.following import read_record, read_turn
from gjc_sdk.coordinator.refusals import RefusalError
from gjc_sdk.coordinator.server import Server, decoded
from gjc_sdk.coordinator.sessions import mark_of, need_live, starter
from gjc_sdk.coordinator.turns import CUT, TurnHandle
from gjc_sdk.coordinator.writes import Mutator, same_reference
from gjc_sdk.core import Receipt, before_sending
from gjc_sdk.errors import CommandError, GjcError, UsageError

WORKFLOWS = ("plan", "execute")


class Prompt(NamedTuple):
    """One prompt. `arguments` are those of `tool`, and `text` is among them."""

    tool: str
    text: str
    arguments: Mapping[str, Any]
    op_ref: str
    queue: bool = False
    worktree: str | None = None

    @property
    def session_id(self) -> str | None:
        return self.arguments.get("session_id")


@attrs.frozen
class _Admission:
    session_id: str
    turn_id: str


def busy_flags(queue: bool, force: bool) -> dict[str, Any]:
    if queue and force:
        raise UsageError("invalid_argument", "Give queue or force, not both.")
    return {"force": True if force else None}


async def admit(
    mutator: Mutator, prompt: Prompt, deadline: Deadline, after_seq: int | None = None
) -> TurnHandle:
    """Send a prompt once. `after_seq` is where the journal ended before any attempt at it."""
    if prompt.session_id is not None:
        return await _admit(mutator, prompt, deadline, after_seq)
    cwd = prompt.arguments["cwd"]
    way = starter(mutator, prompt.tool, cwd, prompt.worktree, prompt.op_ref, deadline)
    async with way as (placing, name):
        placed = prompt._replace(arguments={**prompt.arguments, "worktree": name})
        return await _admit(placing, placed, deadline, after_seq)


async def steer(
    mutator: Mutator, turn_id: str, text: str, op_ref: str, deadline: Deadline
) -> Receipt:
    with before_sending(op_ref):
        mutator.permit("send_prompt")
        # An older GJC would take this for a new prompt.
        await mutator.server.require("send_prompt", {"steer": True}, deadline)
        session_id = (await read_record(mutator.server, turn_id, deadline)).session_id
        await need_live(mutator.server, session_id, deadline)
    arguments = {"session_id": session_id, "turn_id": turn_id, "prompt": text, "steer": True}
    return await mutator.simple("send_prompt", arguments, op_ref, deadline)


def handle_of(reply: JsonObject, tool: str, op_ref: str) -> TurnHandle:
    if reply.get("delivery") == "steer":
        raise CommandError(
            "force_became_steer",
            "Another connection owns the running turn, so GJC added the prompt to that turn "
            "and did not abort it. Do not send it again.",
            certainty="applied",
        )
    admission = decoded(reply, _Admission, tool)
    return TurnHandle(admission.session_id, admission.turn_id, op_ref)


async def _admit(
    mutator: Mutator, prompt: Prompt, deadline: Deadline, after_seq: int | None
) -> TurnHandle:
    server, tool, op_ref = mutator.server, prompt.tool, prompt.op_ref
    with before_sending(op_ref):
        await mutator.approve(tool, {**prompt.arguments, "queue": prompt.queue or None}, deadline)
        if prompt.session_id is not None:
            await need_live(server, prompt.session_id, deadline)
        mark = await journal_end(server, deadline) if after_seq is None else after_seq
    write = Write(tool, prompt.session_id, op_ref, same_reference(op_ref))

    async def attempt(key: str, *, queue: bool = False) -> TurnHandle:
        return await mutator.perform(
            write,
            {**prompt.arguments, "queue": queue or None},
            lambda reply: handle_of(reply, tool, op_ref),
            deadline,
            key=key,
            evidence=lambda error, within: _find(mutator, prompt, mark, error, within),
        )

    try:
        return await attempt(op_ref)
    except RefusalError as refusal:
        if (blocker := _blocker(refusal)) is None:
            raise
        if prompt.session_id is None:
            # The key has made a session before, so its task may have gone out too.
            unread = write.uncertain(
                "outcome_unknown", refusal.code, f"Its session is busy with {excerpt(blocker)}."
            )
            with going_out(write), suppress(GjcError):
                if (own := await _own_turn(server, blocker, prompt, deadline)) is not None:
                    return own
            raise unread from refusal
        if not prompt.queue:
            raise
    # Queued onto an idle session, a turn would wait for ever.
    with before_sending(op_ref):
        ahead = await read_record(server, blocker, deadline)
    queue = not ahead.ended and ahead.working.get() is not False
    # GJC has stored its refusal under the first key. Both forms share the second, so that a
    # caller who repeats `op_ref` after a crash cannot get one turn of each.
    second = f"{op_ref}#2"
    try:
        return await attempt(second, queue=queue)
    except RefusalError as refusal:
        if refusal.code != "idempotency_conflict":
            raise
    return await attempt(second, queue=not queue)


def _blocker(error: GjcError) -> str | None:
    if isinstance(error, RefusalError) and error.code == "active_turn_exists":
        return text_at(error.details, "turn_id")
    return None


async def _own_turn(
    server: Server, turn_id: str, prompt: Prompt, deadline: Deadline
) -> TurnHandle | None:
    """Take a turn for ours if it has our task, in the session that GJC made for our key."""
    _, record = await read_turn(server, turn_id, deadline)
    if not _carries(record.prompt, prompt):
        return None
    return TurnHandle(record.session_id, turn_id, prompt.op_ref, inferred=True)


async def _find(
    mutator: Mutator, prompt: Prompt, mark: int, error: GjcError, deadline: Deadline
) -> TurnHandle | str | None:
    """Look for the turn of a prompt that GJC 0.12 delivered, and then reported as failed."""
    server = mutator.server
    if error.certainty == "applied":
        return None
    if prompt.session_id is None and (blocker := _blocker(error)):
        return await _own_turn(server, blocker, prompt, deadline)
    kinds = (*sorted(OPENING_KINDS), "delegation.started")
    events = await read_all(server, Cursor(mark, prompt.session_id, kinds), deadline)
    opened = {event.turn_id or "" for event in events if event.kind in OPENING_KINDS}
    # A delegation that GJC saw through has its reply, so it is another caller's.
    others = {event.turn_id for event in events if event.kind not in OPENING_KINDS}
    alike = []
    for turn_id in sorted(opened - others - {""}):
        _, record = await read_turn(server, turn_id, deadline)
        if _carries(record.prompt, prompt):
            if await _is_made_for(mutator, record.session_id, prompt, deadline):
                return TurnHandle(record.session_id, turn_id, prompt.op_ref, inferred=True)
            alike.append(excerpt(turn_id))
    if not alike:
        return None
    return f"This text has since become {' and '.join(alike)}, but GJC does not say who sent it."


async def _is_made_for(
    mutator: Mutator, session_id: str, prompt: Prompt, deadline: Deadline
) -> bool:
    """Anybody can send the same text. Only a worktree's name can tie a turn to our reference."""
    mark = f"-{mark_of(prompt.op_ref)}"
    if prompt.session_id is not None or not (prompt.worktree or "").endswith(mark):
        return False
    host = await mutator.hosts.find(session_id, deadline)
    return mark in Path(host.row.cwd).name


def _carries(recorded: str, prompt: Prompt) -> bool:
    expected = prompt.text
    if prompt.tool != "send_prompt":
        # GJC wraps a task in lines of its own.
        head, _, recorded = recorded.partition("\nTask:\n")
        if prompt.tool not in head:
            return False
        if not recorded.endswith(CUT):
            recorded = recorded.rpartition("\n\n")[0]
    if recorded.endswith(CUT) and len(recorded) > len(CUT):
        return f"{expected}\n\n".startswith(recorded.removesuffix(CUT)[: len(expected) + 2])
    return recorded == expected
