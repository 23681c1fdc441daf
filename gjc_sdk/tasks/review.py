"""All that there is to read of one task. It needs no session."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import ClassVar

import attrs

from gjc_sdk._base.records import Document
from gjc_sdk._base.text import scrub
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.core import Field, Reason, repository
from gjc_sdk.errors import GjcError
from gjc_sdk.git.changes import SOURCE
from gjc_sdk.git.work import diff_of, uncommitted_diff
from gjc_sdk.tasks.report import TaskReport
from gjc_sdk.tasks.store import TaskState

_GIT_SECONDS = 120.0


@attrs.frozen(kw_only=True)
class Review(Document):
    """One task, as a reviewer needs it.

    Attributes:
        task: Its report, with its commits and the output of each check.
        prompt: Its prompt, masked.
        replies: The agent's reply at the end of each turn, oldest first.
        diff: The unified diff of its `work`.
        uncommitted_diff: That of what it left uncommitted in its worktree.
    """

    schema: ClassVar[str] = "gjc-sdk.review"

    task: TaskReport
    prompt: str = attrs.field(repr=False)
    replies: tuple[str, ...] = attrs.field(repr=False)
    diff: Field[str]
    uncommitted_diff: Field[str]


async def review_of(task: TaskReport, state: TaskState) -> Review:
    deadline = Deadline(_GIT_SECONDS)
    diff = left = Field[str].unknown(SOURCE, now(), Reason.INPUTS_MISSING)

    async def committed() -> str:
        return await diff_of(repository(task.repo).root, task.work.value, deadline)

    async def uncommitted() -> str:
        files = task.changes.value.uncommitted
        return (
            await uncommitted_diff(repository(str(task.cwd)).root, files, deadline) if files else ""
        )

    if task.work.has_value:
        diff = await _labelled(committed())
    if task.changes.has_value:
        left = await _labelled(uncommitted())
    replies = state.result.replies if state.result is not None and task.started_at else ()
    if task.text and task.text not in replies[-1:]:
        replies += (task.text,)
    prompt = scrub((state.spec if task.started_at else state.wanted).prompt)
    return Review(task=task, prompt=prompt, replies=replies, diff=diff, uncommitted_diff=left)


async def _labelled(diff: Awaitable[str]) -> Field[str]:
    try:
        return Field.confirmed(await diff, SOURCE, now())
    except GjcError as error:
        return Field.unavailable(SOURCE, now(), error.code)
