"""What the agent said, and whether that is all of it."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import takewhile, zip_longest
from typing import NamedTuple

from gjc_sdk._base.time import now
from gjc_sdk.classify.field import Field, Reason, items_of
from gjc_sdk.errors import GjcError
from gjc_sdk.inspect.jobs import can_wake
from gjc_sdk.inspect.labelling import is_missing
from gjc_sdk.inspect.paging import Page, Pager
from gjc_sdk.inspect.transcript import LIST, Entry, read_entries

LAST_REPLY = "session.last_assistant"

# An entry is stamped as it is saved, which can be just after its turn's end.
_SAVING = timedelta(seconds=1)


class Replies(NamedTuple):
    """What the agent said in one turn.

    Attributes:
        reply: Its reply to the prompt.
        each: Every message with which it meant to stop. GJC answers some of them with a hidden
            reminder, as about open todos, and the agent then goes on.
        last: Its last message, which has no text after an error.
        entries: The turn's messages, if they were read.
        is_past: Whether the transcript shows a later prompt.
    """

    reply: Field[str]
    each: tuple[str, ...] = ()
    last: Entry | None = None
    entries: Sequence[Entry] = ()
    is_past: bool = False


async def read_last_reply(pager: Pager) -> Field[str | None]:
    try:
        page = await pager.read(LAST_REPLY)
    except GjcError as error:
        if not is_missing(error):
            raise
        page = Page([None], True, now())
    said = page.items[0] if page.items else None
    if said is not None and type(said) is not str:
        return Field.unknown(LAST_REPLY, page.at, Reason.WRONG_TYPE)
    if said:
        if page.whole:
            return Field.confirmed(said, LAST_REPLY, page.at)
        cut = Field.inferred(said, LAST_REPLY, page.at, Reason.PARTIAL)
        try:
            whole = await _last_said(pager)
        except GjcError:
            return cut
        return whole if goes_on_from(said, whole.get() or "") else cut
    # Empty text means only that the newest message is a tool call, or an error.
    return await _last_said(pager)


async def _last_said(pager: Pager) -> Field[str | None]:
    entries = await read_entries(pager)
    if entries.partial:
        return Field.unknown(entries.source, entries.observed_at, Reason.PARTIAL)
    texts = [entry.text for entry in entries.value if entry.role == "assistant" and entry.text]
    earlier = texts[-1] if texts else None
    return Field.inferred(earlier, entries.source, entries.observed_at, Reason.FROM_TRANSCRIPT)


def goes_on_from(cut: str, whole: str) -> bool:
    """Say whether a text is the whole of one that GJC cut, perhaps in mid-character."""
    return whole.startswith(cut.rstrip("\ufffd"))


async def read_replies(
    pager: Pager, start: datetime, end: datetime | None, *, to_rest: bool = False
) -> Replies:
    """Find in the transcript what was said in the turn between two of the host's own times.

    With `to_rest`, take in what the agent went on to say before anybody's next prompt.
    """
    try:
        field = await read_entries(pager)
    except GjcError as error:
        return Replies(Field.unavailable(LIST, now(), error.code))
    entries = items_of(field)
    turn = entries_between(entries, start, end or field.observed_at, to_rest=to_rest)
    if field.partial:
        # An entry that is missing from the middle could be this turn's.
        return Replies(Field.unknown(LIST, field.observed_at, Reason.PARTIAL))
    is_past = end is not None and any(e.role == "user" and e.at and e.at > end for e in entries)
    return replies_in(turn, LIST, field.observed_at)._replace(is_past=is_past)


def replies_in(turn: Sequence[Entry], source: str, at: datetime) -> Replies:
    if not turn:
        return Replies(Field.unknown(source, at, Reason.ABSENT))
    if any(entry.role == "assistant" and entry.text is None for entry in turn):
        return Replies(Field.unknown(source, at, Reason.WRONG_TYPE))
    each: list[str] = []
    parts: list[str] = []
    has_news = True
    # What wakes the agent leaves no entry, so its answer looks like one to a reminder.
    may_be_woken = can_wake(turn)
    for entry, following in zip_longest(turn, turn[1:]):
        if entry.role == "user":  # The prompt, or a message that steered the turn.
            parts, has_news = [], True
        elif entry.role == "toolResult":
            has_news = True
        elif closes(entry, following) and entry.text:
            each.append(entry.text)
            # With no work since the last reply, this one only answers a reminder.
            parts += [entry.text] * has_news
            has_news = may_be_woken
    reply = Field.inferred("\n\n".join(parts), source, at, Reason.FROM_TRANSCRIPT)
    last = next((entry for entry in reversed(turn) if entry.role == "assistant"), None)
    return Replies(reply, tuple(each), last, turn)


def entries_between(
    entries: Sequence[Entry], start: datetime, end: datetime, *, to_rest: bool = False
) -> list[Entry]:
    """Return one turn's entries, and none of the turns before and after it."""
    turn: list[Entry] = []
    for entry in entries:
        if entry.at is None or (entry.at < start and not turn):
            continue
        is_over = bool(turn) and closes(turn[-1], entry)
        if entry.role == "user" and not any(earlier.role == "user" for earlier in turn):
            if entry.at > end or (turn and entry.at == end):
                break
            turn.clear()  # Whatever precedes the prompt is the last turn's, saved late.
        elif entry.role == "user":
            if entry.at > end or (entry.at == end and is_over):
                break
        elif entry.at > (end if is_over else end + _SAVING):
            break
        turn.append(entry)
    if to_rest and turn:
        later = entries[entries.index(turn[-1]) + 1 :]
        turn += takewhile(lambda entry: entry.role != "user", later)
    return turn


def closes(entry: Entry, following: Entry | None) -> bool:
    """Say whether this is a message of the agent's that calls no tool."""
    calls = any(block.get("type") == "toolCall" for block in entry.content)
    # An oversized entry comes without its blocks, so only what follows shows that it had a call.
    is_answered = following is not None and following.role == "toolResult"
    return entry.role == "assistant" and not calls and not is_answered
