"""Answering a task's question, so that its caps hold from the first moment, even after a reboot."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gjc_sdk._base.time import Deadline, now
from gjc_sdk.client import AsyncClient
from gjc_sdk.core import (
    Answer,
    Field,
    Gate,
    Reason,
    Receipt,
    Status,
    WriteRequest,
    before_sending,
    is_gone,
    obtain,
    repository,
    response_for,
)
from gjc_sdk.core.driving import ANSWER, gate_meant
from gjc_sdk.errors import GjcError
from gjc_sdk.runner.phases import Phase
from gjc_sdk.runner.sequels import set_aside, with_answer
from gjc_sdk.tasks.detached import POLL_SECONDS, take_up
from gjc_sdk.tasks.orders import QueueFolder
from gjc_sdk.tasks.ownership import NOT_FOLLOWED, halt_unfollowed
from gjc_sdk.tasks.store import TaskFolder, saved_specs
from gjc_sdk.watch.memory import default_state_dir


async def give_answer(
    client: AsyncClient,
    session: str,
    gate: Gate | str,
    answer: Answer | Mapping[str, Any],
    *,
    timeout: float | None = None,
) -> Receipt:
    """Do as `client.answer`, and see to it that the task, if this is one's question, goes on."""
    if (folder := _task_in(client, session)) is not None:
        deadline = client._deadline(timeout)
        with before_sending():
            client._writer.need_approver(ANSWER)
            if await _kept(client, folder, deadline) is not None:
                return await _answer_kept(client, folder, gate, answer, deadline)
            if not folder.is_followed() and (queue := _take_over(folder)) is not None:
                while not _has_looked(queue, folder):
                    await _pause(deadline, "No supervisor has taken the task up to keep its caps.")
    return await client.answer(session, gate, answer, timeout=timeout)


async def kept_questions(
    client: AsyncClient, session: str, *, timeout: float | None = None
) -> Field[tuple[Gate, ...]] | None:
    """Return the questions of a task whose session has ended, and for any other session `None`."""
    folder = _task_in(client, session)
    return None if folder is None else await _kept(client, folder, client._deadline(timeout))


def _take_over(folder: TaskFolder) -> QueueFolder | None:
    queue, saved = take_up(folder), folder.load().saved
    if queue is None and saved is not None and saved.is_supervised:
        raise GjcError(
            NOT_FOLLOWED,
            f"Nothing keeps the caps of the task '{folder.spec.name}', and its queue is not in "
            f"{default_state_dir()}. Nothing was sent. Run its tasks file again, and then answer.",
        )
    return queue


def _has_looked(queue: QueueFolder, folder: TaskFolder) -> bool:
    is_waiting = folder.load().status is Status.WAITING_FOR_ANSWER
    return not is_waiting or folder.spec.name in queue.stands().asking


def _task_in(client: AsyncClient, session: str) -> TaskFolder | None:
    common_dir = repository(client.repo).common_dir
    for folder in (TaskFolder(spec, common_dir) for spec in saved_specs(client.repo)):
        state = folder.load()
        if state.result is not None and state.result.session_id == session:
            return folder if state.may_be_at_work or state.bookmark.phase is Phase.ASKING else None
    return None


async def _kept(
    client: AsyncClient, folder: TaskFolder, deadline: Deadline
) -> Field[tuple[Gate, ...]] | None:
    state = folder.load()
    result, bookmark = state.result, state.bookmark
    if result is None or result.status is not Status.WAITING_FOR_ANSWER:
        return None
    if state.may_be_at_work:
        selection = client.select(result.session_id, stopped=True)
        if not (await is_gone(selection, bookmark.host_pid, bookmark.host_started)).get():
            return None
        # Whoever has the task keeps the question, on finding the session gone.
        while folder.is_followed() and folder.load().may_be_at_work:
            await _pause(deadline, "Its session has just ended. Answer again in a moment.")
        await halt_unfollowed([folder], lambda _: client)
    return result.pending if folder.load().bookmark.phase is Phase.ASKING else None


async def _answer_kept(
    client: AsyncClient,
    folder: TaskFolder,
    gate: Gate | str,
    answer: Answer | Mapping[str, Any],
    deadline: Deadline,
) -> Receipt:
    asked = folder.load().result
    assert asked is not None
    found = gate_meant(asked.pending, gate.id if isinstance(gate, Gate) else gate)
    input = {"id": found.id, "response": response_for(found, answer)}
    await obtain(client._writer.approver, WriteRequest(ANSWER, asked.session_id, input), deadline)
    while folder.is_followed() and folder.load().bookmark.phase is Phase.ASKING:
        await _pause(deadline, "Another process is working on the task.")
    with folder.locked():
        state = folder.load()
        log = folder.logbook(state)
        is_same = not isinstance(gate, Gate) or gate.prompt == found.prompt
        if not (
            log and log.phase is Phase.ASKING and log.result.op_ref == asked.op_ref and is_same
        ):
            raise GjcError("gate_not_pending", "The question has been answered meanwhile.")
        set_aside(log, with_answer(found, answer))
    message = f"The answer is saved. The task '{folder.spec.name}' goes on at its next run."
    with suppress(GjcError):
        if take_up(folder):
            message = f"The task '{folder.spec.name}' goes on with this answer."
    applied = Field.inferred(True, ANSWER, now(), Reason.SAVED_FILE)
    return Receipt(
        operation=ANSWER,
        session_id=asked.session_id,
        op_ref=found.id,
        applied=applied,
        message=message,
    )


async def _pause(deadline: Deadline, cause: str) -> None:
    if deadline.expired:
        raise GjcError("timeout", f"{cause} Nothing was sent.")
    await deadline.pause(POLL_SECONDS)
