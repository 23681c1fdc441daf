"""Naming a task's worktree, and getting any GJC to use that name."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

import attrs

from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline
from gjc_sdk.coordinator.refusals import refuse
from gjc_sdk.coordinator.server import Server
from gjc_sdk.coordinator.settings import Settings
from gjc_sdk.coordinator.writes import Mutator
from gjc_sdk.discover.repository import locate
from gjc_sdk.discover.worktrees import ignore_advice
from gjc_sdk.operate.writer import before_sending

# What `git check-ref-format --branch` refuses, and whitespace, which GJC does.
_NOT_A_BRANCH = re.compile(
    r"^(?:-|HEAD$|@$)|(?:^|/)(?:[./]|$)|\.lock(?:/|$)|\.\.|\.$|@\{|[\s\x00-\x1f\x7f~^:?*\[\\]"
    r"|[\ud800-\udfff]"
)
_MAX_NAME_BYTES = 200
_SLUG_WORDS = 5
_SLUG_LENGTH = 40


def for_task(settings: Settings, given: str | None, task: str, op_ref: str) -> str | None:
    """Name a worktree after a task, unless the caller or the operator chose where it runs."""
    operator_chose = settings.shared_worktree and not settings.require_worktree
    if given is not None or operator_chose or not settings.worktree_mode:
        return given
    letters = unicodedata.normalize("NFKD", task.strip()[:200]).encode("ascii", "ignore").decode()
    slug = "-".join(re.findall(r"[a-z0-9]+", letters.lower())[:_SLUG_WORDS])[:_SLUG_LENGTH]
    # The reference keeps equal tasks apart, and gives a repeated call the same name.
    return f"{slug.rstrip('-') or 'task'}-{hashlib.sha256(op_ref.encode()).hexdigest()[:6]}"


def check(settings: Settings, name: str | None) -> None:
    """Make GJC's own checks in its order. GJC 0.12 makes none of them."""
    command = f"The session command is `{excerpt(settings.session_command)}`"
    if settings.require_worktree and not settings.worktree_mode:
        cause = f"{command}, though worktrees are required"
        raise refuse("worktree_required_without_worktree_mode", cause)
    if name is None:
        if settings.require_worktree:
            raise refuse("worktree_required", "Each session needs a worktree of its own")
    elif not settings.worktree_mode:
        raise refuse("worktree_not_enabled", f"{command}, which makes no worktrees")
    elif (
        not isinstance(name, str)
        or _NOT_A_BRANCH.search(name)
        or len(name.encode()) > _MAX_NAME_BYTES
    ):
        raise refuse("invalid_worktree_name", f"'{excerpt(str(name))}' cannot name a worktree")


async def _need_ignored(server: Server, cwd: str, deadline: Deadline) -> None:
    if not server.settings.worktree_mode or (place := locate(cwd)) is None:
        return
    dialect = await server.program.dialect(deadline)
    if dialect.worktrees_inside_repo and (advice := await ignore_advice(place, deadline)):
        error = refuse("worktree_bucket_not_ignored", advice)
        error.message = advice  # It ends with the line to add, which a full stop would spoil.
        raise error


@asynccontextmanager
async def starter(
    mutator: Mutator, tool: str, cwd: str, name: str | None, op_ref: str, deadline: Deadline
) -> AsyncIterator[tuple[Mutator, str | None]]:
    """Give what starts a session in this worktree, and the `worktree` argument for it.

    GJC 0.12 takes a name only from its session command. A second server with that command
    makes the one call: the two share their state on disk.
    """
    with before_sending(op_ref):
        mutator.permit(tool)
        check(mutator.settings, name)
        await _need_ignored(mutator.server, cwd, deadline)
        inputs = (await mutator.server.tools(deadline)).get(tool, ())
    if name is None or "worktree" in inputs:
        yield mutator, name
        return
    settings = attrs.evolve(mutator.settings, session_command=f"gjc --worktree {name}")
    async with aclosing(Server(mutator.server.program, settings)) as server:
        yield Mutator(server, mutator.approver, implied={"worktree": name}), None
