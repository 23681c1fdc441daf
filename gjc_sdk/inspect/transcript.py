"""What was said in a session."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, ClassVar

import attrs

from gjc_sdk._base.json import JsonObject, list_at, object_at, text_at
from gjc_sdk._base.records import Result, extras, readable, wire
from gjc_sdk._base.time import now
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.classify.rules import label_list
from gjc_sdk.inspect.paging import Page, Pager, joined
from gjc_sdk.inspect.records import ToolCall
from gjc_sdk.transport.envelope import malformed

LIST = "transcript.list"
BODY = "transcript.body"
TAIL = "session.tail"

_SAVED_TAIL_RECORDS = 200


@attrs.frozen(kw_only=True)
class Entry:
    """One message.

    Attributes:
        role: `user`, `assistant`, `toolResult` or another word.
        text: Its whole text. It is empty for a bare tool call.
        content: Its blocks as GJC gives them: text, thinking and tool calls. GJC gives none
            for an entry that is larger than a page.
    """

    id: str
    role: str | None = None
    at: datetime | None = wire("ts", default=None)
    text: str | None = wire("body", default=None)
    content: tuple[Mapping[str, Any], ...] = attrs.field(default=(), repr=False, hash=False)
    tool_name: str | None = wire("toolName", default=None)
    tool_call_id: str | None = wire("toolCallId", default=None)
    is_error: bool | None = wire("isError", default=None)
    extra: Mapping[str, Any] = extras()

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        """The tools that the agent calls in this message."""
        blocks = [block for block in self.content if block.get("type") == "toolCall"]
        return readable(blocks, ToolCall)[0]


@attrs.frozen(kw_only=True)
class Transcript(Result):
    """A session's messages, oldest first.

    Attributes:
        entries: The messages; with `after`, only the later ones.
        position: What to pass as `after` next time. It can be stored, and outlives the host.
        gap: True if `after` is no longer in the transcript. Entries may then have been missed,
            and all that remain are given.
    """

    schema: ClassVar[str] = "gjc-sdk.transcript"

    session_id: str
    entries: Field[tuple[Entry, ...]]
    position: str | None
    gap: bool

    @property
    def ok(self) -> bool:
        """Whether all of it could be read. The transcript is true only then."""
        return self.entries.get() is not None


async def read_transcript(pager: Pager, after: str | None, *, is_live: bool) -> Transcript:
    """Read a session's entries, or with `after` the later ones."""
    field = await (read_entries(pager) if is_live else _saved_entries(pager))
    whole = Transcript(session_id=pager.target.id, entries=field, position=after, gap=False)
    if not field.has_value:
        return whole
    entries, ids, gap = field.value, [entry.id for entry in field.value], False
    if after in ids:
        entries = entries[ids.index(after) + 1 :]
    elif after is not None and field.partial and is_live:
        # It may lie in the part that could not be read, and then none of these is new.
        entries = ()
    else:
        gap = after is not None
    if field.partial and not entries:
        field = Field.unknown(field.source, field.observed_at, Reason.PARTIAL)
    else:
        field = attrs.evolve(field, held=(entries,))
    return attrs.evolve(
        whole, entries=field, position=entries[-1].id if entries else after, gap=gap
    )


async def read_entries(pager: Pager) -> Field[tuple[Entry, ...]]:
    """Read a live session's entries."""
    page = await pager.read(LIST)
    entries, whole = _decode(page.items)
    return label_list(entries, LIST, page.at, whole=page.whole and whole)


async def read_entry_text(pager: Pager, entry_id: str) -> Field[str]:
    page = await pager.pages(BODY, {"entryId": entry_id})
    text, whole = joined(page)
    if not text and not whole:
        return Field.unknown(BODY, page.at, Reason.ABSENT)
    if not whole:
        text, whole = await pager.text(_selector(page, entry_id, "body"), text)
    if whole:
        return Field.confirmed(text, BODY, page.at)
    return Field.inferred(text, BODY, page.at, Reason.PARTIAL)


def _selector(page: Page, entry_id: str, field: str) -> JsonObject:
    return {
        "resourceKind": "transcript",
        "resourceId": "default",
        "revision": page.revision,
        "itemId": entry_id,
        "field": field,
    }


async def _saved_entries(pager: Pager) -> Field[tuple[Entry, ...]]:
    """Read a stopped session: GJC gives the end of its saved file, as raw records."""
    tail = await pager.router.cli.tail(pager.target, pager.deadline)
    records = _payloads(tail)
    entries, whole = entries_of(records)
    if whole and len(records) < _SAVED_TAIL_RECORDS:
        return Field.inferred(entries, TAIL, now(), Reason.SAVED_FILE)
    return label_list(entries, TAIL, now(), whole=False)


def _payloads(tail: JsonObject) -> list[Any]:
    if not isinstance(tail.get("items"), list):
        raise malformed(TAIL, "it has no items")
    items = map(object_at, tail["items"])
    return [item.get("payload") for item in items]


def entries_of(records: Iterable[Any]) -> tuple[tuple[Entry, ...], bool]:
    """Type the messages among a session file's own records, and say whether all were readable."""
    return _decode([_as_entry(record) for record in records if _is_message(record)])


def _is_message(record: object) -> bool:
    return "message" in object_at(record) or "role" in object_at(record)


def _as_entry(record: JsonObject) -> JsonObject:
    if "message" not in record:
        return record
    message = object_at(record, "message")
    texts = [text_at(object_at(block), "text") for block in list_at(message, "content")]
    body = text_at(message, "content") or "\n".join(filter(None, texts))
    return {**message, "id": record.get("id"), "ts": record.get("timestamp"), "body": body}


def _decode(items: list[Any]) -> tuple[tuple[Entry, ...], bool]:
    """Type the entries and drop repeats. The flag says whether all were readable."""
    for item in map(object_at, items):
        if isinstance(item.get("body"), str):
            item.pop("textSummary", None)  # Only the start of `body` again.
    entries, misfits = readable(items, Entry)
    return tuple({entry.id: entry for entry in entries}.values()), not misfits
