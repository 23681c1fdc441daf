"""Keeping subagents from a task. GJC shows their cost nowhere, so no cap could hold over them."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from gjc_sdk._base.time import uninterrupted
from gjc_sdk.core import (
    NOT_LIVE,
    SET_TOOLS,
    SUBAGENT_TOOL,
    Pager,
    Session,
    Writer,
    before_sending,
    items_of,
    named,
    recipe,
    subagents_in,
)
from gjc_sdk.core.driving import control, read_list
from gjc_sdk.errors import ConsentError, GjcError
from gjc_sdk.runner.logbook import Logbook
from gjc_sdk.runner.phases import Phase
from gjc_sdk.runner.way import Terms

_SEARCH = "search_tool_bm25"
# `subagent` can resume one that has ended, and the search can make any tool active again.
_WITHHELD = (SUBAGENT_TOOL, "subagent", _SEARCH)
# In a session that stays open, these would wake the agent when nobody keeps its cap any more.
_WAKERS = ("monitor", "cron")
# GJC lists these, but turns them on only for a subagent or for its research mode.
_NOT_FOR_TASKS = re.compile(r"yield|report_finding|(init|run|log)_experiment|update_notes")


class Tools:
    """The tools of one task's session, during one call."""

    def __init__(self, writer: Writer, terms: Terms, log: Logbook[Any]) -> None:
        self._writer = writer
        self._terms = terms
        self._log = log

    @asynccontextmanager
    async def lent(self) -> AsyncIterator[None]:
        """Hold for the whole of a call. A session that is not ours ends it with its own tools."""
        log = self._log
        try:
            if log.phase is Phase.FOLLOWING and log.bookmark.tools_before is None:
                with suppress(GjcError):  # It is at work already. A subagent would stop it.
                    await self.prepare()
            yield
        finally:
            if not log.bookmark.made_session:
                await uninterrupted(self._give_back())

    async def prepare(self) -> None:
        """Set the tools for a turn. Each needs it, since a resumed session has forgotten."""
        if not self._terms.bars_subagents:
            await self._give_back()
            return
        with before_sending():
            row = await self._writer.reader.select(self._log.result.session_id, self._terms.step())
            try:
                await self._withhold(row)
            except ConsentError:
                raise
            except GjcError as error:
                raise GjcError(
                    "subagents_not_barred",
                    f"Subagents could not be kept from the task, so it was not sent. "
                    f"{error.message} To run it with them, uncounted, set subagents to true.",
                    session_id=row.id,
                ) from error

    async def _withhold(self, row: Session) -> None:
        log, reader, step = self._log, self._writer.reader, self._terms.step
        if not log.bookmark.made_session:
            jobs = subagents_in(await reader.fields(row, recipe.JOBS, step()))
            if running := [job for job in jobs if job.ended_at is None]:
                raise GjcError("busy", f"The session waits for {named(running[0])}.")
        async with Pager(reader.router, row, step()) as pager:
            listed = (await read_list(pager, "tools.list", str)).require()
        usable = tuple(name for name in listed if not _NOT_FOR_TASKS.fullmatch(name))
        before = log.bookmark.tools_before or await self._active(row) or usable
        # Without the search, the agent must be handed what it could have found.
        within_reach = dict.fromkeys([*before, *usable] if _SEARCH in before else before)
        outlasts_cap = self._terms.max_cost is not None and not log.bookmark.made_session
        withheld = _WITHHELD + _WAKERS * outlasts_cap
        log.mark(tools_before=before)
        log.save()  # First, so that they are given back even after a crash.
        try:
            kept = [name for name in within_reach if name not in withheld]
            await self._set(kept, is_approved=log.bookmark.made_session)
        except GjcError as error:
            if error.certainty == "not-applied" and not log.result.withheld_tools:
                log.mark(tools_before=None)
            raise
        log.note(withheld_tools=tuple(name for name in withheld if name in within_reach))

    async def _active(self, row: Session) -> tuple[str, ...]:
        """No query says which tools are active, but GJC's own system prompt lists them."""
        context = await self._writer.reader.fields(row, recipe.CONTEXT, self._terms.step())
        prompt = "\n".join(items_of(context["context.system_prompt"]))
        inventory = prompt.partition("<inventory>")[2].partition("</inventory>")[0]
        return tuple(re.findall(r"^- (?:[^`\n]+: )?`([^`\s]+)`$", inventory, re.MULTILINE))

    async def _give_back(self) -> None:
        log = self._log
        if (before := log.bookmark.tools_before) is None:
            return
        try:
            await self._set(list(before), is_approved=True)
        except GjcError as error:
            if error.code not in NOT_LIVE:  # A session's next host has all its tools.
                note = f"Its session may lack subagents until it is next resumed ({error.code})."
                log.save(message=f"{log.result.message or ''} {note}".strip())
                return
        log.mark(tools_before=None)
        log.save()

    async def _set(self, names: list[str], *, is_approved: bool) -> None:
        writer = self._writer.approved() if is_approved else self._writer
        session_id, step = self._log.result.session_id, self._terms.step()
        receipt = await control(writer, SET_TOOLS, session_id, {"names": names}, step)
        if not receipt.ok:
            raise GjcError("outcome_unknown", "GJC did not say that it had changed the tools.")
