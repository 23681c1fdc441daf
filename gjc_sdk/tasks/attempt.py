"""One pass over one task: a call of `Client.run`, which goes on from what is saved."""

from __future__ import annotations

import math
from collections.abc import Callable

import attrs

from gjc_sdk._base.time import Deadline, now
from gjc_sdk.classify.status import Status
from gjc_sdk.client import AsyncClient
from gjc_sdk.discover.presence import is_gone
from gjc_sdk.operate.answers import OnQuestion
from gjc_sdk.tasks.checkout import allowed_branch, branches_for, made_its_branch
from gjc_sdk.tasks.spec import DEFAULT_DEADLINE, branch_name
from gjc_sdk.tasks.store import SavedTask, TaskFolder, TaskState

GO_ON = "The model's quota ran out while you worked, and is back now. Go on with your task."

# A task whose time is up is still looked at, since it may have ended while nobody followed it.
_LAST_LOOK_SECONDS = 10.0


async def attempt(
    folder: TaskFolder,
    clients: Callable[[str | None], AsyncClient],
    *,
    after_quota: bool,
    allowance: Callable[[], float] | None,
    deadline: Deadline,
    on_question: OnQuestion | None,
) -> bool:
    """Start a task or follow it further, until it ends or waits for an answer.

    Returns `False` if its session could not be closed, and its agent may still be at work.

    Args:
        after_quota: Tell a task that a spent quota has ended to go on, in its old session.
        allowance: Gives what this task may cost in all, under the cap on the whole run.
    """
    with folder.locked():
        state = folder.load()
        goes_on = after_quota and state.can_go_on
        if not (goes_on or state.is_open or state.status == Status.NOT_STARTED):
            return True  # Another process has finished it.
        spec, saved = state.spec, await _to_save(state, goes_on)
        if saved != state.saved:
            folder.save(saved)
        client, earlier = clients(spec.repo), saved.earlier
        session = None if earlier is None else earlier.session_id
        if goes_on and not await is_live(client, session):
            await client.resume_session(session)

        def cap() -> float:
            spent = earlier.cost.value if earlier is not None and earlier.cost.has_value else 0.0
            return min(spec.max_cost or math.inf, allowance() if allowance else math.inf) - spent

        seconds = spec.deadline or DEFAULT_DEADLINE
        if state.status != Status.NOT_STARTED and state.result is not None:
            seconds = max(seconds - state.result.seconds, _LAST_LOOK_SECONDS)
        is_first = earlier is None
        result = await client.run(
            spec.prompt if is_first else GO_ON,
            session=session,
            worktree=branch_name(spec) if is_first else None,
            branch=allowed_branch(state) if is_first else None,
            model=spec.model if is_first else None,
            thinking=spec.thinking if is_first else None,
            max_cost=cap if spec.max_cost or allowance else None,
            on_question=on_question,
            save_to=folder.run_file(saved.attempt),
            timeout=min(seconds, deadline.remaining or _LAST_LOOK_SECONDS),
        )
        if saved.reopened and result.finished:
            if await is_live(client, session):
                await client.close_session(session)
            folder.save(attrs.evolve(saved, reopened=False))
        if result.finished and result.outcome is None and deadline.expired:
            # The whole run's time ended before the prompt was sent, so the next run can start it.
            folder.run_file(saved.attempt).unlink()
        return result.finished or result.status == Status.WAITING_FOR_ANSWER


async def _to_save(state: TaskState, goes_on: bool) -> SavedTask:
    spec, saved, last = state.spec, state.saved, state.last
    if saved is None or (state.is_blank and not made_its_branch(state)):
        is_new = branch_name(spec) not in (await branches_for(spec)).local
        return SavedTask(spec=spec, created_at=now(), new_branch=is_new)
    if goes_on and last is not None and last.finished:
        saved = attrs.evolve(saved, attempt=saved.attempt + 1, earlier=state.result)
    return attrs.evolve(saved, spec=spec, reopened=saved.reopened or goes_on)


async def is_live(client: AsyncClient, session_id: str | None) -> bool:
    return not (await is_gone(client.select(session_id, stopped=True))).require()
