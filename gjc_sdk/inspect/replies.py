"""What the agent last said, and whether that is all of it."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime, timedelta
from itertools import dropwhile, takewhile

from gjc_sdk._time import now
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.errors import GjcError
from gjc_sdk.inspect.labelling import is_gone
from gjc_sdk.inspect.paging import Page, Pager
from gjc_sdk.inspect.transcript import LIST, Entry, read_entries, read_newest

LAST_REPLY = "session.last_assistant"


async def read_last_reply(pager: Pager) -> Field[str | None]:
    try:
        page = await pager.read(LAST_REPLY)
    except GjcError as error:
        if not is_gone(error):
            raise
        page = Page([None], True, now())
    said = page.items[0] if page.items else None
    if said is not None and type(said) is not str:
        return Field.unknown(LAST_REPLY, page.at, Reason.WRONG_TYPE)
    if said:
        if page.whole:
            return Field.confirmed(said, LAST_REPLY, page.at)
        return await whole_text(pager, Field.inferred(said, LAST_REPLY, page.at, Reason.PARTIAL))
    # Empty text means only that the newest message is a tool call, or an error.
    entries = await read_entries(pager)
    if entries.partial:
        return Field.unknown(entries.source, entries.observed_at, Reason.PARTIAL)
    texts = [entry.text for entry in entries.value if entry.role == "assistant" and entry.text]
    earlier = texts[-1] if texts else None
    return Field.inferred(earlier, entries.source, entries.observed_at, Reason.FROM_TRANSCRIPT)


async def whole_text(pager: Pager, cut: Field[str]) -> Field[str]:
    """Complete a reply that GJC cut, from the one transcript entry that goes on from it."""
    entries: tuple[Entry, ...] = ()
    with suppress(GjcError):
        field = await read_entries(pager)
        entries = field.value if field.has_value else ()
        if field.partial and entries and (newest := await read_newest(pager, entries[-1])):
            entries += (newest,)
    start = cut.value.rstrip("\ufffd")  # A cut may have split a character.
    texts = {e.text for e in entries if _may_be_reply(e) and e.text and e.text.startswith(start)}
    if len(texts) != 1:
        return cut
    return Field.inferred(texts.pop(), LIST, now(), Reason.FROM_TRANSCRIPT)


async def reply_between(pager: Pager, start: datetime, end: datetime) -> Field[str]:
    """Find the last words of the turn that ran between two of the host's own times."""

    def is_not_later(entry: Entry) -> bool:
        # The reply is stamped as it is saved, which can be just after the turn's end.
        grace = timedelta(seconds=1 if _may_be_reply(entry) else 0)
        return entry.at is None or entry.at <= end + grace

    try:
        field = await read_entries(pager)
        entries = field.value if field.has_value else ()
        so_far = list(takewhile(is_not_later, entries))
        if field.partial and len(so_far) == len(entries):
            newest = await read_newest(pager, entries[-1]) if entries else None
            if newest is None or newest.at is None or not is_not_later(newest):
                return Field.unknown(LIST, now(), Reason.PARTIAL)
            so_far.append(newest)
    except GjcError as error:
        return Field.unavailable(LIST, now(), error.code)
    turn = list(dropwhile(lambda entry: entry.at is None or entry.at < start, so_far))
    if not turn:
        return Field.unknown(LIST, now(), Reason.ABSENT)
    texts = [entry.text or "" for entry in turn if _may_be_reply(entry)]
    return Field.inferred(texts[-1] if texts else "", LIST, now(), Reason.FROM_TRANSCRIPT)


def _may_be_reply(entry: Entry) -> bool:
    return entry.role in ("assistant", None)
