"""The tools that hand work to a queue: `start_task` and `revise`."""

from __future__ import annotations

import re
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import attrs

from gjc_sdk._base.clients import in_thread
from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.text import excerpt, printable, scrub
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.client import AsyncClient
from gjc_sdk.core import AllowList, repository
from gjc_sdk.errors import ConsentError, GjcError, UsageError
from gjc_sdk.mcp import asking
from gjc_sdk.mcp.allowance import Allowance
from gjc_sdk.mcp.asking import Ask
from gjc_sdk.mcp.ledger import Slot, WriteRecord
from gjc_sdk.runner.plan import as_tuple, check_list
from gjc_sdk.tasks import detached
from gjc_sdk.tasks.checkout import refusals
from gjc_sdk.tasks.orders import Reach, as_queued, queue_of
from gjc_sdk.tasks.queue import AsyncTaskQueue
from gjc_sdk.tasks.spec import NEEDED, TaskSpec, check_amount
from gjc_sdk.tasks.store import TaskFolder

Notify = Callable[[], Sequence[str]]
"""Gives the program that is told of a task's end, with its arguments."""

DAILY_TASKS = 10

# A chat without buttons shows only so much of what Hermes asks a person to approve.
_SHOWN_CHARS = 200
# A chat would take these for formatting, and drop them.
_MARKDOWN = re.compile(r"`|\]\(|\*.*\*")


@attrs.frozen(kw_only=True)
class TaskLimits:
    """Consent for tools to start and revise tasks. It gives no other write.

    Attributes:
        max_cost: The largest cap that a tool may give a task, and the cap if it names none.
        commands: The shell commands that a tool may name as a check or a set-up. Any other is put
            to the user first.
        max_daily_tasks: How many tasks tools may start or revise in any 24 hours, in all
            repositories together. By default 10.
    """

    max_cost: float
    commands: Sequence[str] = attrs.field(default=(), converter=as_tuple)
    max_daily_tasks: int | None = None

    def __attrs_post_init__(self) -> None:
        check_amount("The largest cap", self.max_cost)
        check_list("commands", self.commands)
        if (most := self.max_daily_tasks) is not None and (type(most) is not int or most < 1):
            raise UsageError("invalid_argument", "max_daily_tasks must be a whole number from 1.")


@attrs.define(kw_only=True)
class TaskWrite:
    """One call of `start_task` or `revise`, for `WriteTools.once`.

    Attributes:
        always_asks: Whether the user is asked even if no command needs it.
    """

    tool: str
    given: JsonObject
    client: AsyncClient
    reach: Reach
    limits: TaskLimits
    notify: Notify
    deadline: Deadline
    ask: Ask | None
    always_asks: bool
    ask_timeout: float
    record: WriteRecord | None = None

    def identity(self) -> object:
        # A model that has lost a result may make up another name for the same task.
        same = {k: v for k, v in self.given.items() if k != "name" and v != []}
        return [self.tool, str(self.client.repo), {"max_cost": self.limits.max_cost} | same]

    def repeats(self, earlier: WriteRecord) -> bool:
        return True

    async def perform(self, slot: Slot, earlier: WriteRecord | None) -> WriteRecord:
        is_new = self.tool == "start_task"
        spec, write = await (self._start() if is_new else self._revise())
        folder = TaskFolder(spec, repository(self.client.repo).common_dir)
        allowance = Allowance(
            self.limits.max_daily_tasks or DAILY_TASKS, folder.path, is_new=is_new
        )
        allowance.take()
        self.record = WriteRecord(
            write_id=secrets.token_hex(4), outcome="uncertain", at=now(), task=spec.name
        )
        slot.write(self.record)
        try:
            await write()
        except GjcError:  # Each of its steps can be taken again.
            with suppress(GjcError):
                slot.write(earlier)
                allowance.give_back()
            raise
        message = f"It is queued, with a cap of {spec.max_cost:g}."
        record = attrs.evolve(self.record, outcome="applied", message=message)
        with suppress(GjcError):
            slot.write(record)
        return record

    async def _start(self) -> tuple[TaskSpec, Callable[[], Awaitable[object]]]:
        given: JsonObject = {"max_cost": self.limits.max_cost} | self.given
        spec = TaskSpec(**given, repo=self.client.repo, subagents=False)
        folder = TaskFolder(spec, repository(self.client.repo).common_dir)
        if folder.path.exists():
            message = f"A task is named '{spec.name}' already. See report, or choose another name."
            raise UsageError("name_taken", message)
        for error in (await refusals([folder.load()])).values():
            raise error
        notify = self.notify()
        await self._approve(spec, {key: given[key] for key in ("setup", "check") if key in given})
        return spec, lambda: in_thread(
            lambda: detached.add_for_tools(spec, NEEDED, self.reach, notify=notify)
        )

    async def _revise(self) -> tuple[TaskSpec, Callable[[], Awaitable[object]]]:
        named = {key: self.given[key] for key in ("max_cost", "deadline") if key in self.given}
        specs = as_queued(self.client.repo).specs
        tasks = AsyncTaskQueue(specs, approver=AllowList(*NEEDED), **attrs.asdict(self.reach))
        folder = tasks._folder(self.given["task"])
        spec = attrs.evolve(folder.load().with_new_limits(), **named)
        if queue_of(folder) is None:
            raise _cannot(spec, "belongs to a program of the user's")
        if spec.subagents:
            raise _cannot(spec, "may start subagents, whose cost no cap can count")
        if spec.max_cost is None or spec.max_cost > self.limits.max_cost:
            raise _cannot(spec, f"needs a max_cost of at most {self.limits.max_cost:g}")
        await self._approve(spec, {})

        async def write() -> None:
            async with tasks:
                comment = self.given.get("comment")
                await detached.revise(tasks, spec.name, comment, NEEDED, self.reach, **named)

        return spec, write

    async def _approve(self, spec: TaskSpec, commands: dict[str, str]) -> None:
        new = {key: text for key, text in commands.items() if text not in self.limits.commands}
        if not (new or self.always_asks):
            return
        lines = [f"Allow {self.tool}, up to {spec.max_cost:g}?"]
        lines += [f"It runs as {key}: {text}" for key, text in new.items()]
        start = "\n".join(lines)
        if len(start) > _SHOWN_CHARS or not all(map(_shows_as_it_is, new.values())):
            cause = "it is long, is not one plain line, or may hold a secret"
            raise self._unlisted(f"cannot be shown whole for approval: {cause}")
        if self.ask is None:
            cause = "needs approval, and nobody can be asked"
            raise self._unlisted(cause) if new else asking.cannot_ask()
        rest = {key: value for key, value in self.given.items() if key not in new}
        where = f"Repository: {printable(str(self.client.repo))}"
        await self.ask("\n".join([start, where, *asking.shown(rest)]), self.ask_timeout)

    def _unlisted(self, cause: str) -> GjcError:
        listed = "; ".join(scrub(command) for command in self.limits.commands) or "none"
        return ConsentError(
            "command_not_allowed",
            f"The check or set-up {cause}. Nothing was started. Do not just leave it out. The user "
            f"can allow it with --task-command. Those allowed so far: {listed}.",
        )


def _shows_as_it_is(command: str) -> bool:
    return printable(scrub(command)) == command and not _MARKDOWN.search(command)


def _cannot(spec: TaskSpec, why: str) -> GjcError:
    return UsageError("cannot_revise", f"'{excerpt(spec.name)}' {why}, so no tool revises it.")
