"""A session's unstaged changes, split into files and hunks.

GJC's three diff queries all return one list of whole files, so we ask once and split here.
"""

from __future__ import annotations

import re
from datetime import datetime
from pathlib import Path
from typing import ClassVar

import attrs

from gjc_sdk._base.json import object_at, text_at
from gjc_sdk._base.records import Result
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.core import Field, Pager, Reader, Reason, Session, SessionRef, label_list, read_entries
from gjc_sdk.errors import GjcError
from gjc_sdk.git.changes import GitChanges, read_changes

SOURCE = "diff.list_files"

_NUMBER = r"(\d{1,12})(?:,(\d{1,12}))?"
_HUNK_HEADER = re.compile(rf"^@@ -{_NUMBER} \+{_NUMBER} @@", re.MULTILINE | re.ASCII)


@attrs.frozen(kw_only=True)
class Hunk:
    """One run of changed lines. `text` starts with its `@@` header."""

    old_start: int
    old_lines: int
    new_start: int
    new_lines: int
    text: str


@attrs.frozen(kw_only=True)
class FileDiff:
    """One file's changes. `text` is its whole unified diff; a binary file has no hunks."""

    path: str
    added: int
    removed: int
    hunks: tuple[Hunk, ...]
    text: str = attrs.field(repr=False)


@attrs.frozen(kw_only=True)
class Diff(Result):
    """What has changed in a session's checkout.

    Attributes:
        files: The unstaged changes to tracked files, line by line. GJC gives no others.
        changes: All that Git sees: the commits since the session began, and the names of the
            staged, unstaged and new files.
    """

    schema: ClassVar[str] = "gjc-sdk.diff"
    version: ClassVar[int] = 2
    _upgrades: ClassVar = {1: lambda body: {key: body[key] for key in body if key != "note"}}

    session_id: str
    files: Field[tuple[FileDiff, ...]]
    changes: Field[GitChanges] = attrs.field(
        factory=lambda: Field.unknown("git", now(), Reason.NOT_REQUESTED)
    )

    @property
    def ok(self) -> bool:
        """Whether all of it could be read. The diff is true only then, changes or none."""
        return self.files.get() is not None

    @property
    def text(self) -> str | None:
        """The unified diff of all files, or `None` if not all of it could be read."""
        return "".join(file.text for file in self.files.value) if self.ok else None


async def read_diff(
    reader: Reader, session: SessionRef, path: str | None, deadline: Deadline
) -> Diff:
    async def read(pager: Pager) -> Field[tuple[FileDiff, ...]]:
        page = await pager.read(SOURCE)
        pairs = [
            (text_at(item, "path") or text_at(item, "id"), text_at(item, "body"))
            for item in map(object_at, page.items)
        ]
        files = [split(name, text) for name, text in pairs if name and text is not None]
        whole = page.whole and len(files) == len(pairs)
        if path is not None:
            files = [file for file in files if file.path == path]
            whole = whole or bool(files)
        return label_list(tuple(files), SOURCE, page.at, whole=whole)

    row = await reader.select(session, deadline)
    files = await reader.field(row, SOURCE, read, deadline.share(0.75))
    since = await _began_at(reader, row, deadline.share(0.5))
    changes = await read_changes(Path(row.cwd), deadline, since=since)
    return Diff(session_id=row.id, files=files, changes=changes)


async def _began_at(reader: Reader, row: Session, deadline: Deadline) -> datetime | None:
    """Return when a session got its first prompt. Until it has one, it has changed nothing."""
    try:
        async with Pager(reader.router, row, deadline) as pager:
            entries = await read_entries(pager)
    except GjcError:
        return None
    return next((entry.at for entry in entries.value), now()) if entries.has_value else None


def split(path: str, text: str) -> FileDiff:
    headers = list(_HUNK_HEADER.finditer(text))
    ends = [header.start() for header in headers[1:]] + [len(text)]
    hunks = tuple(
        Hunk(
            old_start=int(header[1]),
            old_lines=int(header[2] or 1),
            new_start=int(header[3]),
            new_lines=int(header[4] or 1),
            text=text[header.start() : end],
        )
        for header, end in zip(headers, ends, strict=False)
    )
    return FileDiff(
        path=path,
        added=sum(hunk.text.count("\n+") for hunk in hunks),
        removed=sum(hunk.text.count("\n-") for hunk in hunks),
        hunks=hunks,
        text=text,
    )
