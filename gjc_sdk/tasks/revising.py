"""Giving a task that has ended more to do: a comment, another try, or a new start.

Only the task's files and its branch change here. Whoever runs the task next sends the prompt.
"""

from __future__ import annotations

import itertools
import math
from pathlib import Path

import attrs

from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline
from gjc_sdk.client import AsyncClient
from gjc_sdk.core import Reason, Status, check_size, prompt_input, repository
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.git.changes import git
from gjc_sdk.runner.budget import at_least
from gjc_sdk.runner.phases import Phase
from gjc_sdk.runner.results import RunResult
from gjc_sdk.runner.sequels import Sequel, after_check, going_on, set_aside
from gjc_sdk.storage.saved import IN_USE
from gjc_sdk.tasks.bases import fix_bases, unfix_base
from gjc_sdk.tasks.checkout import branches_for
from gjc_sdk.tasks.cleaning import Cleaner, awaited_in
from gjc_sdk.tasks.ownership import halt_unfollowed
from gjc_sdk.tasks.plans import NOT_QUEUED, commands_of, kept_plan
from gjc_sdk.tasks.spec import DEFAULT_DEADLINE, TaskSpec, branch_name
from gjc_sdk.tasks.store import LAST_LOOK_SECONDS, TaskFolder, TaskState
from gjc_sdk.tasks.wording import revise_command

REVISED = "revised"

_GIT_SECONDS = 600.0


def with_limits(spec: TaskSpec, max_cost: float | None, deadline: float | None) -> TaskSpec:
    named = {"max_cost": max_cost, "deadline": deadline}
    return attrs.evolve(spec, **{key: value for key, value in named.items() if value is not None})  # type: ignore[arg-type]


async def reopen(
    folder: TaskFolder, client: AsyncClient, comment: str | None, *, afresh: bool, is_doubted: bool
) -> None:
    """Save what a task does next, or refuse. An agent that nobody follows is stopped first.

    Args:
        is_doubted: Whether the folder's spec has commands, and was itself read from the record.
    """
    if comment is not None:
        if afresh:
            message = "A new start gets only the task's prompt. Edit that, or leave out afresh."
            raise UsageError("invalid_argument", message)
        if not isinstance(comment, str) or not comment.strip():
            raise UsageError("empty_input", "The comment is empty.")
    name = folder.spec.name
    if folder.is_followed():
        message = f"'{name}' has not ended. Wait for it, or first use: gjc-sdk stop {name}"
        raise UsageError(IN_USE, message, certainty="not-applied")
    for error in (await halt_unfollowed([folder], lambda _: client)).values():
        raise error
    if (state := folder.load()).damage is not None:
        raise state.damage
    differs = not afresh and commands_of(state.spec) != commands_of(folder.spec)
    if (is_doubted or differs) and kept_plan(folder.path) is None:
        message = (
            f"Only a file that agents can write says what to run for '{name}'. Queue it as it "
            "was, or as it is to be and then use --afresh."
        )
        raise UsageError(NOT_QUEUED, message, certainty="not-applied")
    if state.is_blank:
        if comment is not None:
            raise _cannot(name, "has not started, so no agent could read a comment", "--retry")
    elif afresh:
        await _start_afresh(folder, client)
    else:
        with folder.locked():
            _go_on(folder, folder.load(), comment)


def _go_on(folder: TaskFolder, state: TaskState, comment: str | None) -> None:
    name, result, phase = folder.spec.name, state.result, state.bookmark.phase
    if state.is_name_taken:
        raise _cannot(name, "has another prompt now than its agent got", "--afresh")
    if phase is Phase.ASKING:
        raise _cannot(name, "waits for an answer, which `gjc-sdk report` tells how to give")
    if result is None or phase not in (Phase.DONE, Phase.PAUSED):
        if comment is None:
            return  # It goes on from where it was cut off.
        raise _cannot(name, "was cut off in mid-step, and must first go on", "--retry")
    if not Path(str(result.cwd)).is_dir():
        raise _cannot(name, "has no worktree any more", "--afresh")
    _need_room(state.with_new_limits(), result)
    waiting = state.bookmark.next_prompt if phase is Phase.PAUSED else None
    if comment is not None:
        sequel = _with_comment(comment, waiting, result.branch)
    elif waiting is not None:
        return
    elif result.status is Status.CHECK_FAILED and result.verified.has_value:
        left = state.bookmark.left_by_check
        sequel = after_check(result.checks[-1], str(state.spec.check), result.branch, left)
    elif result.ok:
        raise _cannot(
            name, "has succeeded. Say in a comment what is to change, or start", "--afresh"
        )
    else:
        sequel = going_on(REVISED, "The user has asked for another try.")._replace(is_attempt=True)
    check_size("turn.prompt", prompt_input(sequel.prompt, ()))
    log = folder.logbook(state)
    assert log is not None
    log.mark(failures=0, setbacks=0)
    set_aside(log, sequel)


def _with_comment(comment: str, waiting: str | None, branch: str | None) -> Sequel:
    where = f" on the branch {branch}" if branch else ""
    prompt = (
        f"The user has reviewed your work, and says:\n\n{comment.strip()}\n\n"
        f"Do that, commit all of your work{where}, and then give your final reply."
    )
    if waiting is not None:  # It was never sent, and may be an earlier comment or an answer.
        prompt = waiting if prompt in waiting else f"{waiting}\n\n{prompt}"
    return Sequel(prompt, REVISED, "A comment waits for its agent.", is_attempt=True)


def _need_room(spec: TaskSpec, result: RunResult) -> None:
    if result.reason == Reason.UNPRICED and spec.max_cost is not None:
        raise _cannot(spec.name, "has a cap, which nothing can keep for a model without prices")
    if (spent := at_least(result.cost)) >= (spec.max_cost or math.inf):
        why = f"has cost {spent:g} in all, and its cap is {spec.max_cost:g}. Name a higher one"
        raise _cannot(spec.name, why, "--max-cost AMOUNT")
    if (spec.deadline or DEFAULT_DEADLINE) - result.seconds <= LAST_LOOK_SECONDS:
        why = f"has used its time, {result.seconds:.0f} seconds in all. Name a longer one"
        raise _cannot(spec.name, why, "--deadline SPAN")


async def _start_afresh(folder: TaskFolder, client: AsyncClient) -> None:
    """Move the old work out of the way. Each step can be taken again after a crash."""
    state, name = folder.load(), folder.spec.name
    saved, root = state.saved, repository(str(folder.spec.repo)).root
    assert saved is not None
    if (branch := branch_name(saved.spec)) is None or (saved.spec.branch and not saved.new_branch):
        raise _cannot(name, "worked on a branch that it did not make, so that cannot be set aside")
    if state.bookmark.phase not in (Phase.DONE, Phase.PAUSED, Phase.ASKING):
        raise _cannot(name, "was cut off in mid-step, and must first go on", "--retry")
    options = {"dry_run": False, "ignored": False, "forget": False}
    await Cleaner(folder=folder, awaited=awaited_in(root), client=client, **options).clean()
    with folder.locked():
        if (state := folder.load()).is_blank or state.may_be_at_work:
            raise UsageError(IN_USE, f"Another process has taken '{name}' up meanwhile.")
        branches, deadline = (await branches_for(folder.spec)).local, Deadline(_GIT_SECONDS)
        names = (f"{branch}.try-{n}" for n in itertools.count(len(state.tries) + 1))
        kept = next(free for free in names if free not in branches)
        cwd = None if state.result is None else state.result.cwd
        old = repository(cwd).root if cwd and Path(cwd).is_dir() else None
        if root in (old, branches.get(branch)):
            raise _cannot(name, "has its branch or its worktree here. Work from another checkout")
        moved = None if old is None else f"{old}{kept.removeprefix(branch)}"
        if moved is not None:  # It holds something that exists nowhere else.
            await git(root, deadline, "worktree", "move", str(old), moved)
        if branch in branches:
            await git(root, deadline, "branch", "--move", branch, kept)
        unfix_base(folder)
        folder.set_try_aside(state, kept if branch in branches else None, moved)
    fix_bases([folder])


def _cannot(name: str, why: str, flag: str | None = None) -> GjcError:
    advice = f": {revise_command(name, flag)}" if flag else "."
    return UsageError("cannot_revise", f"'{excerpt(name)}' {why}{advice}", certainty="not-applied")
