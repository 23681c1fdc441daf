"""One pass over one task: the runner's call for it, which goes on from what is saved."""

from __future__ import annotations

import asyncio
import hashlib
import math
import os
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import attrs

from gjc_sdk._base.time import Deadline, now
from gjc_sdk._base.writes import on_record
from gjc_sdk.client import AsyncClient
from gjc_sdk.core import Judgement, OnQuestion, is_gone, prompt_input
from gjc_sdk.errors import UsageError
from gjc_sdk.runner import session
from gjc_sdk.runner.phases import AT_WORK
from gjc_sdk.runner.request import Request
from gjc_sdk.runner.sequels import RETRY_PAUSES, set_aside
from gjc_sdk.runner.way import Terms
from gjc_sdk.storage.saved import IN_USE, locked
from gjc_sdk.tasks.bases import start_of
from gjc_sdk.tasks.checkout import allowed_branch, branches_for, made_its_branch
from gjc_sdk.tasks.plans import keep_plan
from gjc_sdk.tasks.spec import DEFAULT_DEADLINE, branch_name, plan_of
from gjc_sdk.tasks.store import LAST_LOOK_SECONDS, SavedTask, TaskFolder, TaskState

_STALL_AFTER = 120.0
_CHECKOUT_PAUSE = 1.0


@attrs.frozen(kw_only=True)
class QueueTerms:
    """What the queue as a whole asks of one task.

    Attributes:
        allowance: Gives what this task may cost in all, under the cap on the whole run.
        limit: Gives the end of the whole run's time, once that has come.
        stays: Says whether to stay at a question that nobody here answers.
        is_supervised: Whether a supervisor asks.
    """

    allowance: Callable[[], float] | None = None
    limit: Callable[[], Judgement | None] = lambda: None
    stays: Callable[[], bool] = lambda: False
    on_question: OnQuestion | None = None
    is_supervised: bool = False


async def attempt(folder: TaskFolder, client: AsyncClient, asked: QueueTerms) -> bool:
    """Start a task or take it further. Returns `False` if its session could not be closed."""
    with folder.locked():
        state = folder.load()
        if not state.has_work:
            return True  # Another process has finished it.
        async with _turn_at_checkout(folder, state):
            saved = attrs.evolve(await _to_save(state), is_supervised=asked.is_supervised)
            if state.is_blank:
                keep_plan(folder.path, saved.spec)
            with folder.kept(saved), on_record():
                if (log := folder.logbook(state)) is not None and state.sequel is not None:
                    log.mark(setbacks=0)
                    set_aside(log, state.sequel)
                terms = _terms(state, client, asked)
                result = await session.run(
                    client._writer, _request(folder, state), terms, folder.run_file(saved)
                )
        return result.finished or result.ended_at is None


async def halt(folder: TaskFolder, client: AsyncClient) -> None:
    """Stop the agent of a task that nobody is following. A later run goes on with it."""
    with folder.locked():
        state = folder.load()
        if state.saved is not None and state.is_open and folder.logbook(state) is not None:
            terms = _terms(state, client, QueueTerms())
            request = _request(folder, state)
            await session.halt(client._writer, request, terms, folder.run_file(state.saved))


def _request(folder: TaskFolder, state: TaskState) -> Request:
    spec = state.spec
    return Request(
        input=prompt_input(spec.prompt, ()),
        session=None,
        worktree=branch_name(spec),
        branch_may_exist=allowed_branch(state) is not None,
        model=spec.model,
        thinking=spec.thinking,
        plan=plan_of(spec),
        start=lambda: start_of(folder),
        output=None,
        on_update=None,
        stall_after=_STALL_AFTER,
        origin=Path(str(spec.repo)),
    )


def _terms(state: TaskState, client: AsyncClient, asked: QueueTerms) -> Terms:
    spec, allowance = state.spec, asked.allowance
    seconds = spec.deadline or DEFAULT_DEADLINE
    if state.result is not None and not state.bookmark.is_unsent:
        # A task whose time is up is still looked at, since it may have ended meanwhile.
        seconds = max(seconds - state.result.seconds, LAST_LOOK_SECONDS)

    def cap() -> float:
        return min(spec.max_cost or math.inf, allowance() if allowance else math.inf)

    return Terms(
        deadline=Deadline(seconds),
        step_seconds=client._timeout,
        max_cost=cap if spec.max_cost or allowance else None,
        subagents=spec.subagents,
        on_question=asked.on_question,
        questions_take_time=False,
        retries=len(RETRY_PAUSES),
        limit=asked.limit,
        stays=asked.stays,
    )


@asynccontextmanager
async def _turn_at_checkout(folder: TaskFolder, state: TaskState) -> AsyncIterator[None]:
    """Wait for any other queue's task in the same checkout, whose commits would look like ours."""
    with ExitStack() as stack:
        while (checkout := state.shared_checkout) is not None:
            name = hashlib.sha256(os.fsencode(checkout)).hexdigest()[:16]
            try:
                stack.enter_context(locked(folder.locks / f".checkout-{name}", str(checkout)))
                break
            except UsageError as error:
                if error.code != IN_USE:
                    raise
            if state.bookmark.phase in AT_WORK:
                break  # Its limits must be kept now.
            await asyncio.sleep(_CHECKOUT_PAUSE)
        yield


async def _to_save(state: TaskState) -> SavedTask:
    spec, saved = state.spec, state.saved
    if saved is None or (state.is_blank and not made_its_branch(state)):
        is_new = branch_name(spec) not in (await branches_for(spec)).local
        return SavedTask(spec=spec, created_at=now(), new_branch=is_new)
    return attrs.evolve(saved, spec=spec)


async def is_live(client: AsyncClient, session_id: str | None) -> bool:
    return not (await is_gone(client.select(session_id, stopped=True))).require()
