"""What the agent last said, and whether that is all of it."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from itertools import dropwhile, takewhile

from gjc_sdk._time import now
from gjc_sdk.classify.field import Field, Reason, items_of
from gjc_sdk.errors import GjcError
from gjc_sdk.inspect.labelling import is_gone
from gjc_sdk.inspect.paging import Page, Pager
from gjc_sdk.inspect.transcript import LIST, Entry, read_entries, read_newest

LAST_REPLY = "session.last_assistant"

_LONG_AGO = datetime.min.replace(tzinfo=UTC)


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
        cut = Field.inferred(said, LAST_REPLY, page.at, Reason.PARTIAL)
        return completed(cut, await reply_between(pager, _LONG_AGO, page.at))
    # Empty text means only that the newest message is a tool call, or an error.
    entries = await read_entries(pager)
    if entries.partial:
        return Field.unknown(entries.source, entries.observed_at, Reason.PARTIAL)
    texts = [entry.text for entry in entries.value if entry.role == "assistant" and entry.text]
    earlier = texts[-1] if texts else None
    return Field.inferred(earlier, entries.source, entries.observed_at, Reason.FROM_TRANSCRIPT)


def completed(cut: Field[str], from_transcript: Field[str]) -> Field[str]:
    """Replace a reply that GJC cut by the transcript's, if that goes on from it."""
    start = cut.value.rstrip("\ufffd")  # A cut may have split a character.
    goes_on = from_transcript.has_value and from_transcript.value.startswith(start)
    return from_transcript if goes_on else cut


async def reply_between(pager: Pager, start: datetime, end: datetime) -> Field[str]:
    """Find the last words of the turn that ran between two of the host's own times."""

    def is_not_later(entry: Entry) -> bool:
        # The reply is stamped as it is saved, which can be just after the turn's end.
        grace = timedelta(seconds=1 if entry.role == "assistant" else 0)
        return entry.at is None or entry.at <= end + grace

    try:
        field = await read_entries(pager)
        entries = items_of(field)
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
    texts = [entry.text or "" for entry in turn if entry.role == "assistant"]
    return Field.inferred(texts[-1] if texts else "", LIST, now(), Reason.FROM_TRANSCRIPT)
