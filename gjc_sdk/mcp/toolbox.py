"""What each tool does. A failure that can be expected is a result like any other."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Self

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.records import to_plain
from gjc_sdk._base.text import excerpt
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.mcp import digests
from gjc_sdk.mcp.budget import Budget, Exact, ToolResult, spell
from gjc_sdk.mcp.catalogue import TOOLS
from gjc_sdk.mcp.roots import GjcOptions, Roots, discreet
from gjc_sdk.transport.program import StrPath
from gjc_sdk.watch import ContextStore

_SEE_ALL = "The command `gjc-sdk snapshot --json` gives all of it."
_MAX_CANDIDATES = 20
_MAX_MESSAGE_CHARS = 1000


class Toolbox:
    """The tools of one server. Use it in `async with`."""

    def __init__(
        self,
        repos: Iterable[StrPath],
        reach: GjcOptions,
        *,
        state_dir: StrPath | None,
        timeout: float,
        max_chars: int,
    ) -> None:
        self._reach = reach
        self._roots = Roots(repos, reach, timeout)
        self._contexts = None if state_dir is None else ContextStore(state_dir)
        self._budget = Budget(max_chars)
        self._tools = {name: TOOLS[name] for name in TOOLS if name != "context" or self._contexts}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._roots.aclose()

    def descriptions(self) -> list[JsonObject]:
        return [tool.describe() for tool in self._tools.values()]

    async def call(self, name: str, arguments: JsonObject) -> str:
        """Return a `gjc-sdk.tool-result` or a `gjc-sdk.error` document, as text."""
        try:
            if name not in self._tools:
                raise UsageError("unknown_tool", f"The tools are {', '.join(self._tools)}.")
            result: ToolResult = await getattr(self, name)(**self._tools[name].checked(arguments))
            return spell(result.to_dict())
        except GjcError as error:
            return spell(_brief(error))

    async def probe(self) -> None:
        """List every root's sessions, and raise whatever stands in the way."""
        for root in self._roots.paths:
            try:
                await self._roots.client(root).sessions()
            except GjcError as error:
                # A quiet machine has no broker. GJC starts one with the next session.
                if error.code != "broker_unavailable":
                    raise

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
        client = await self._roots.choose(repo, session)
        told = digests.snapshot(
            await client.snapshot(session), self._reach.command_line(client.repo)
        )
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
        client = await self._roots.choose(repo, session)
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
        read = await (await self._roots.choose(repo, session)).diff(session, path=path)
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
                told["snapshot"] = digests.snapshot(found.snapshot, self._reach.command_line(root))
        return self._budget.shrink("context", told, _SEE_ALL)


def _brief(error: GjcError) -> JsonObject:
    """Leave out GJC's references and next steps: they have no bound, and a read needs none."""
    whole = discreet(error).to_dict()
    brief = {key: whole[key] for key in ("schema", "version", "code")}
    brief["message"] = excerpt(whole["message"], _MAX_MESSAGE_CHARS)
    if ids := whole.get("candidates"):
        brief["candidates"] = [excerpt(id) for id in ids[:_MAX_CANDIDATES]]
    return brief
