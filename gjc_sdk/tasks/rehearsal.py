"""What would keep a queue's tasks from starting, found without sending any prompt."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from gjc_sdk._base.time import Deadline, uninterrupted
from gjc_sdk.client import AsyncClient
from gjc_sdk.core import Approver, Reason, need_approver, repository
from gjc_sdk.errors import GjcError
from gjc_sdk.runner.outset import base_commit, prove_protect
from gjc_sdk.tasks.checkout import refusals
from gjc_sdk.tasks.spec import TaskSpec
from gjc_sdk.tasks.store import TaskFolder, TaskState, saved_specs

_START_SECONDS = 90.0


async def obstacles(
    states: Sequence[TaskState],
    clients: Callable[[str | None], AsyncClient],
    approver: Approver | None,
    needed: Sequence[str],
) -> dict[str, GjcError]:
    """Return, by a task's name, the first thing that is in its way."""
    found = {s.spec.name: s.damage for s in states if s.damage} | await refusals(states)
    waiting = [state.spec for state in states if state.has_work]
    unpriced = {repo: _unpriced_in(Path(str(repo))) for repo in {spec.repo for spec in waiting}}
    for spec in (state.spec for state in states if state.is_blank and state.spec.worktree):
        try:
            repo = str(spec.repo)
            base = base_commit(repo, spec.base)
            if not (spec.after or spec.branch):  # Those may bring the files.
                await prove_protect(repo, spec.protect, base, lambda: Deadline(_START_SECONDS))
        except GjcError as error:
            found.setdefault(spec.name, error)
    for spec in waiting:
        if spec.max_cost and spec.model in unpriced[spec.repo]:
            message = "GJC had no prices for its model when that last ran, so no cap can be kept."
            found.setdefault(spec.name, GjcError(Reason.UNPRICED.value, message))
    try:
        need_approver(approver, *needed)
    except GjcError as error:
        message = f"{error.message} Without that, GJC and the models were not tried."
        return {spec.name: GjcError(error.code, message) for spec in waiting} | found
    tried: dict[object, GjcError | None] = {}
    for spec in (spec for spec in waiting if spec.name not in found):
        if (start := (spec.repo, spec.model, spec.thinking)) not in tried:
            tried[start] = await _try_to_start(clients(spec.repo), spec)
        if obstacle := tried[start]:
            found[spec.name] = obstacle
    return found


def _unpriced_in(repo: Path) -> set[str | None]:
    """GJC shows prices only with a reply, so go by each model's latest task."""
    common_dir, is_unpriced = repository(repo).common_dir, {}
    for spec in saved_specs(repo):
        result = TaskFolder(spec, common_dir).load().result
        if result is not None and (result.cost.get() or result.cost.reason == Reason.UNPRICED):
            is_unpriced[spec.model] = result.cost.reason == Reason.UNPRICED
    return {model for model, is_so in is_unpriced.items() if is_so}


async def _try_to_start(client: AsyncClient, spec: TaskSpec) -> GjcError | None:
    """Only GJC knows which models and levels it takes, so start a session as the task would."""

    async def start_and_close() -> None:
        session_id = None
        try:
            session_id = (
                await client.create_session(
                    model=spec.model, thinking=spec.thinking, timeout=_START_SECONDS
                )
            ).session_id
        except GjcError as error:
            session_id = error.session_id
            raise
        finally:
            if session_id is not None:
                await client.close_session(session_id)

    try:
        await uninterrupted(start_and_close())
    except GjcError as error:
        return error.__cause__ if isinstance(error.__cause__, GjcError) else error
    return None
