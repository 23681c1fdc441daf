"""The process of a task's session: whether it is gone, and closing it."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import attrs

from gjc_sdk._base.time import now
from gjc_sdk.core import (
    LIST,
    Field,
    Reason,
    Session,
    Writer,
    WriteRequest,
    is_gone,
    locate,
    obtain,
    presence,
    started_at,
)
from gjc_sdk.core.driving import lifecycle
from gjc_sdk.errors import ConsentError, GjcError
from gjc_sdk.runner.logbook import Logbook
from gjc_sdk.runner.results import RunResult
from gjc_sdk.runner.way import Terms

_NOT_CLOSED = "Its session was not seen to close. Close it with:"


@attrs.define
class Host:
    """One task's, during one call.

    Attributes:
        failure: Why the session could not be closed.
    """

    _writer: Writer
    _terms: Terms
    _log: Logbook[RunResult[Any]]
    failure: GjcError | None = None

    def note(self, row: Session) -> None:
        self._log.mark(host_pid=row.pid, host_started=started_at(row.pid))

    async def is_gone(self) -> Field[bool]:
        session_id, bookmark = self._log.result.session_id, self._log.bookmark
        selection = self._writer.reader.select(session_id, self._terms.step(), allow_stopped=True)
        return await is_gone(selection, bookmark.host_pid, bookmark.host_started)

    async def close(self, *, is_at_work: bool = False) -> Field[bool]:
        """Close the task's own session, and say how well it is known to have ended."""
        session_id, step = self._log.result.session_id, self._terms.step
        closed: Field[bool]
        try:
            closed = (await lifecycle.close(self._writer, session_id, None, step())).applied
        except GjcError as error:
            self.failure, gone = error, await self.is_gone()
            if not gone.get():
                gone = await self._end(error, is_at_work=is_at_work)
            closed = gone if gone.get() else Field.unavailable("session.close", now(), error.code)
        message = (self._log.result.message or "").partition(_NOT_CLOSED)[0].strip()
        if closed.get():
            self._log.note(closed=True, message=message or None)
        else:
            flags = ["--allow", "session.close"]
            command = self._writer.reader.command("close", str(session_id), flags=flags)
            self._log.note(message=f"{message} {_NOT_CLOSED} {command}".strip())
        return closed

    async def _end(self, failure: GjcError, *, is_at_work: bool) -> Field[bool]:
        """End a session of ours that GJC did not close, as it cannot once its directory is gone."""
        result, bookmark = self._log.result, self._log.bookmark
        pid, started = bookmark.host_pid, bookmark.host_started
        is_stranded = not (locate(str(result.cwd)) and locate(self._writer.reader.repo.path))
        if pid is None or not presence.is_host(pid, started):
            # Where it can be reached, it may have been resumed in a process that we do not know.
            if is_stranded and started is not None and not presence.is_running(pid, started):
                return Field.inferred(True, "process", now(), Reason.DERIVED)
        elif (is_at_work or is_stranded) and not isinstance(failure, ConsentError):
            request = WriteRequest("session.close", result.session_id, {"pid": pid})
            with suppress(GjcError):
                await obtain(self._writer.approver, request, self._terms.step())
                return await presence.end_host(pid, started)
        return Field.unknown(LIST, now(), Reason.INPUTS_MISSING)
