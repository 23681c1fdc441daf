"""The record of recent writes, by which a repeated call is recognised.

A model whose call timed out has seen no result, so it has no reference to repeat it under. A write
is therefore known by what it does: its tool, its session and its arguments. The record is on disk,
because a client may answer a timeout by starting the server again. It holds only a hash of the
arguments.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import ClassVar, Literal

import attrs

from gjc_sdk._base.files import exclusively, make_private, writing_to
from gjc_sdk._base.records import Document
from gjc_sdk._base.time import Deadline, now, pauses
from gjc_sdk.core import Field
from gjc_sdk.errors import GjcError
from gjc_sdk.storage.saved import SavedFile

REMEMBERED_FOR = timedelta(hours=1)
IN_PROGRESS = "in_progress"

_KEPT_FOR = timedelta(days=1)


@attrs.frozen(kw_only=True)
class WriteRecord(Document):
    """What is known of a write that a tool has sent, or may have sent.

    Attributes:
        write_id: What a call passes as `repeat_of` to make the same write again.
        has_turn: Whether `op_ref` names a turn that the status tool can look up.
        applied: The label behind `outcome`, if the write gave a receipt.
    """

    schema: ClassVar[str] = "gjc-sdk.tool-write"

    write_id: str
    outcome: Literal["applied", "not_applied", "uncertain"]
    at: datetime
    session_id: str | None = None
    op_ref: str | None = None
    task: str | None = None
    has_turn: bool = False
    applied: Field[bool] | None = attrs.field(default=None, eq=lambda f: () if f is None else (f,))
    code: str | None = None
    message: str | None = None


class Slot:
    """The place of one write's record, held against every other call and process."""

    def __init__(self, folder: Path) -> None:
        advice = "Nothing was sent. To go on without that file, delete it."
        self._file = SavedFile(folder / "write.json", WriteRecord.from_dict, advice)

    def read(self) -> WriteRecord | None:
        """Return the record, unless there is none or it is too old to count."""
        record = self._file.load()
        return record if record is not None and now() - record.at < REMEMBERED_FOR else None

    def write(self, record: WriteRecord | None) -> None:
        if record is not None:
            self._file.save(record)
            return
        with writing_to(self._file.path):
            self._file.path.unlink(missing_ok=True)


class Ledger:
    """A folder with one slot for each distinct write."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @asynccontextmanager
    async def slot(self, write: object, deadline: Deadline) -> AsyncIterator[Slot]:
        """Hold the slot of a write, given as JSON data. Waits while an equal call has it."""
        name = hashlib.sha256(json.dumps(write, sort_keys=True).encode()).hexdigest()
        folder, waits = self._folder / name, pauses(longest=0.5)
        taken = GjcError(IN_PROGRESS, "An equal call is still running, or waits for approval.")
        with ExitStack() as stack:
            while True:
                try:
                    with writing_to(self._folder):
                        make_private(self._folder)
                        folder.mkdir(exist_ok=True)
                        os.utime(folder)
                        stack.enter_context(exclusively(folder, taken))
                    break
                except GjcError as error:
                    if error is not taken or deadline.expired:
                        raise
                await deadline.pause(next(waits))
            yield Slot(folder)

    def prune(self) -> None:
        """Delete the slots that nobody has used for a day."""
        oldest = (now() - _KEPT_FOR).timestamp()
        for folder in self._folder.glob("?" * 64):
            with suppress(OSError):
                if folder.stat().st_mtime < oldest:
                    shutil.rmtree(folder)
