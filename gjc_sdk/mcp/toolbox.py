"""What each tool does. A failure that can be expected is a result like any other."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Self

import attrs

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.names import folded
from gjc_sdk._base.records import to_plain
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.client import AsyncClient
from gjc_sdk.core import MAX_REPLY_BYTES, NO_BROKER, UNREACHABLE, Handle, StrPath
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.mcp import digests, writes
from gjc_sdk.mcp.asking import ASK_SECONDS, Ask
from gjc_sdk.mcp.budget import Exact, TextBudget, ToolResult, spell
from gjc_sdk.mcp.catalogue import MAX_WAIT, Tool, tools_for
from gjc_sdk.mcp.ledger import Ledger
from gjc_sdk.mcp.roots import GjcOptions, Roots, checked_root, discreet
from gjc_sdk.mcp.tasks import Notify, TaskLimits, TaskWrite
from gjc_sdk.overview import Overview
from gjc_sdk.tasks.orders import Reach, as_queued
from gjc_sdk.tasks.queue import AsyncTaskQueue
from gjc_sdk.tasks.report import TaskReport
from gjc_sdk.watch import ContextStore
from gjc_sdk.watch.memory import default_state_dir

_SEE_ALL = "The command `gjc-sdk snapshot --json` gives all of it."
_MAX_CANDIDATES = 20
_MAX_MESSAGE_CHARS = 1000


class Toolbox:
    """The tools of one server. Use it in `async with`.

    Args:
        everywhere: Also reach every repository in which this machine has a session.
        allow: The operations for which there are write tools.
        tasks: Adds the tools that start and revise tasks, within these limits.
        ask_timeout: Put each write to the client's user, who has this many seconds.
        as_seen: Binds each answer to the question that the user was shown.
    """

    def __init__(
        self,
        repos: Iterable[StrPath],
        options: GjcOptions,
        *,
        state_dir: StrPath | None,
        timeout: float,
        max_chars: int,
        everywhere: bool = False,
        allow: Iterable[str] = (),
        tasks: TaskLimits | None = None,
        notify: Notify = tuple,
        ask_timeout: float | None = None,
        as_seen: writes.AsSeen | None = None,
        start_broker: bool = False,
        max_reply_bytes: int = MAX_REPLY_BYTES,
    ) -> None:
        self._tools = tools_for(
            allow, tasks.max_cost if tasks else None, context=state_dir is not None
        )
        writing = any(tool.writes for tool in self._tools.values())
        if ask_timeout is not None and not writing:
            raise UsageError(
                "invalid_argument", "--ask needs --allow or --max-task-cost, to say which writes."
            )
        self._options = options
        self._tasks, self._notify, self._ask_timeout = tasks, notify, ask_timeout
        self._reach = Reach(
            **attrs.asdict(options),
            timeout=timeout,
            start_broker=start_broker,
            max_reply_bytes=max_reply_bytes,
        )
        self._roots = Roots(
            repos,
            options,
            everywhere=everywhere,
            timeout=timeout,
            approver=writes.approver if writing else None,
            start_broker=start_broker,
            max_reply_bytes=max_reply_bytes,
        )
        self._contexts = None if state_dir is None else ContextStore(state_dir)
        self._budget = TextBudget(max_chars)
        self._writes = None
        if writing:
            ledger = Ledger(default_state_dir() / "mcp-writes")
            self._writes = writes.WriteTools(self._roots, ledger, timeout, ask_timeout, as_seen)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            if self._writes is not None:
                await self._writes.aclose()
        finally:
            await self._roots.aclose()

    def descriptions(self) -> list[JsonObject]:
        return [tool.describe() for tool in self._tools.values()]

    async def call(self, name: str, arguments: JsonObject, ask: Ask | None = None) -> str:
        """Return a `gjc-sdk.tool-result` or a `gjc-sdk.error` document, as text."""
        tool = self._tools.get(name)
        try:
            if tool is None:
                raise UsageError("unknown_tool", f"The tools are {', '.join(self._tools)}.")
            given = tool.checked(arguments)
            await self._roots.widen()
            if tool.writes:
                result = ToolResult(tool=name, result=await self._write(tool, given, ask))
            else:
                result = await getattr(self, name)(**given)
            return spell(result.to_dict())
        except GjcError as error:
            is_write = tool is not None and tool.writes
            return spell(_brief(error) | ({"certainty": "not-applied"} if is_write else {}))

    async def _write(self, tool: Tool, given: JsonObject, ask: Ask | None) -> JsonObject:
        assert self._writes is not None
        if tool.verb is not None or self._tasks is None:
            return await self._writes.call(tool, given, ask)
        repo, repeat_of = given.pop("repo", None), given.pop("repeat_of", None)
        write = TaskWrite(
            tool=tool.name,
            given=given,
            client=self._holder(repo, given["task"]) if "task" in given else self._roots.only(repo),
            reach=self._reach,
            limits=self._tasks,
            notify=self._notify,
            deadline=Deadline(self._reach.timeout),
            ask=ask,
            always_asks=self._ask_timeout is not None,
            ask_timeout=self._ask_timeout or ASK_SECONDS,
        )
        return await self._writes.once(write, repeat_of)

    def _holder(self, repo: str | None, task: str) -> AsyncClient:
        """Return the client of the root that has this task, if just one has."""
        roots = [
            root
            for root in self._roots.named(repo)
            if root.exists() and folded(task) in (folded(s.name) for s in as_queued(root).specs)
        ]
        return self._roots.only(str(roots[0]) if len(roots) == 1 else repo)

    def _queue(self, root: Path) -> AsyncTaskQueue:
        return AsyncTaskQueue(as_queued(checked_root(root)).specs, **attrs.asdict(self._reach))

    async def report(
        self, task: str | None = None, repo: str | None = None, offset: int = 0
    ) -> ToolResult:
        if task is not None:
            async with self._queue(self._holder(repo, task).repo) as queue:
                told = digests.review(await queue.review(task))
            return self._budget.shrink("report", told, "The command `gjc-sdk review` gives all.")
        roots = [root for root in self._roots.named(repo) if root.exists()]
        tasks: list[TaskReport] = []
        for root in roots:
            async with self._queue(root) as queue:
                tasks += (await queue.report()).tasks
        tasks.sort(key=lambda task: task.ended_at or now(), reverse=True)
        return digests.report(tasks, roots, offset, self._budget)

    async def probe(self) -> None:
        """List every root's sessions, and raise whatever stands in the way."""
        await self._roots.widen()
        for root in self._roots.paths:
            try:
                await self._roots.client(root).sessions()
            except GjcError as error:
                # A quiet machine has no broker. GJC starts one with the next session.
                if error.code not in (NO_BROKER, UNREACHABLE):
                    raise

    async def read_overview(self) -> Overview:
        return await self._roots.overview(None)

    async def overview(self, repo: str | None = None, offset: int = 0) -> ToolResult:
        read = await self._roots.overview(repo)
        roots = None if read.scope == "all" else self._roots.named(repo)
        return digests.overview(read, roots, offset, self._budget)

    async def status(
        self, session: str, op_ref: str, wait: int = 0, repo: str | None = None
    ) -> ToolResult:
        client, session_id = await self._roots.resolve(repo, session)
        handle = Handle(session_id, op_ref)
        read = await client.status(handle)
        if wait and read.status == "running":
            later = await client.wait(handle, timeout=min(wait, MAX_WAIT))
            # A short wait can end within its first look, which then shows nothing new.
            read = read if (later.status, later.reason) == ("unknown", "timeout") else later
        whole = "To read the whole reply, call transcript, and then again with entry set to its id."
        return self._budget.shrink("status", digests.outcome(read), whole)

    async def sessions(self, repo: str | None = None) -> ToolResult:
        # By root and not in a list, which could be cut.
        listed = {str(root): await self._listing(root) for root in self._roots.named(repo)}
        return self._budget.shrink("sessions", listed, "The command `gjc-sdk list` gives all.")

    async def _listing(self, root: Path) -> JsonObject:
        try:
            listing = await self._roots.client(root).sessions()
        except GjcError as error:
            return {"failure": {"code": error.code, "message": error.message}}
        rows = [
            {
                "session_id": Exact(row.id),
                "live": row.live,
                "cwd": row.cwd,
                "last_heartbeat_at": to_plain(row.last_heartbeat_at),
                **({"in_terminal": True} if row.in_terminal else {}),
            }
            for row in sorted(listing, key=lambda row: not row.live)
            if not row.deleted
        ]
        # GJC's warnings and the unreadable rows may name other repositories, so they stay here.
        return {"complete": listing.complete and not listing.unreadable, "sessions": rows}

    async def snapshot(self, session: str | None = None, repo: str | None = None) -> ToolResult:
        client, session = await self._roots.choose(repo, session)
        read = await client.snapshot(session, activity=True)
        told = digests.snapshot(read, self._options.command_line(client.repo))
        return self._budget.shrink("snapshot", told, _SEE_ALL)

    async def transcript(
        self,
        session: str | None = None,
        repo: str | None = None,
        limit: int = 10,
        after: str | None = None,
        entry: str | None = None,
        offset: int = 0,
    ) -> ToolResult:
        if after if entry else offset:
            raise UsageError("invalid_argument", "entry goes with offset, and not with after.")
        client, session = await self._roots.choose(repo, session)
        if entry is None:
            read = await client.transcript(session, after=after)
            onward = after is not None and not read.gap
            return digests.transcript(read, limit, self._budget, onward=onward)
        session_id = (await client.select(session)).id
        field = await client.entry_text(session_id, entry)
        about, text = {"session_id": session_id, "entry": entry}, ""
        if field.has_value:
            text = field.value
        return digests.page("transcript", about, field, text, offset, self._budget)

    async def diff(
        self,
        session: str | None = None,
        repo: str | None = None,
        path: str | None = None,
        offset: int = 0,
    ) -> ToolResult:
        if offset and path is None:
            raise UsageError("invalid_argument", "offset goes with path.")
        client, session = await self._roots.choose(repo, session)
        read = await client.diff(session, path=path)
        if path is None:
            return digests.diff(read, self._budget)
        return digests.file_diff(read, path, offset, self._budget)

    async def context(self, context_id: str) -> ToolResult:
        assert self._contexts is not None
        found = self._contexts.fetch(context_id)
        told: JsonObject = {"context_id": found.context_id, "status": found.status}
        if found.snapshot is not None:
            # A watcher of another repository may share the state directory.
            if (root := self._roots.holding(found.snapshot.repo)) is None:
                told["status"] = "not_found"
            else:
                told["age_seconds"] = found.age_seconds
                told["snapshot"] = digests.snapshot(
                    found.snapshot, self._options.command_line(root)
                )
        return self._budget.shrink("context", told, _SEE_ALL)


def _brief(error: GjcError) -> JsonObject:
    """Leave out GJC's references and next steps: they have no bound, and no tool takes them."""
    whole = discreet(error).to_dict()
    brief = {key: whole[key] for key in ("schema", "version", "code")}
    brief["message"] = excerpt(whole["message"], _MAX_MESSAGE_CHARS)
    if ids := whole.get("candidates"):
        brief["candidates"] = [excerpt(id) for id in ids[:_MAX_CANDIDATES]]
    return brief
