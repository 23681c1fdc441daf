"""The Coordinator's journal, as a stream that can be left and taken up again."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Collection, Iterable, Mapping
from contextlib import aclosing
from datetime import datetime
from typing import Any, ClassVar, NamedTuple

import attrs

from gjc_sdk._base.json import JsonObject, object_at
from gjc_sdk._base.records import Document, extras, wire
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, pauses
from gjc_sdk.coordinator.following import read_record
from gjc_sdk.coordinator.questions import read_pending
from gjc_sdk.coordinator.reading import read_overview
from gjc_sdk.coordinator.refusals import RefusalError, refuse
from gjc_sdk.coordinator.server import Server, decoded
from gjc_sdk.core import malformed
from gjc_sdk.core.driving import Limits, Look, Sight, Verdict, following
from gjc_sdk.errors import DeadlineError, UsageError

WATCH = "watch_events"
MAX_WAIT_MS = 30_000
PAGE_SIZE = 100
OPENING_KINDS = frozenset({"turn.active", "turn.queued"})
KINDS = OPENING_KINDS | {
    "session.started",
    "session.registered",
    "session.reaped",
    "session.state_changed",
    "turn.acknowledged",
    "turn.waiting_for_answer",
    "turn.completed",
    "turn.failed",
    "turn.cancelled",
    "turn.superseded",
    "question.opened",
    "report.written",
    "delegation.started",
}


def _position(_cursor: object, _attribute: object, value: object) -> None:
    if type(value) is not int or value < 0:
        raise UsageError("invalid_argument", "after_seq must be a whole number, 0 or more.")


@attrs.frozen
class Cursor(Document):
    """A place in the Coordinator's events. It works only with the filter that it was made with.

    Attributes:
        after_seq: The last event that has been dealt with.
        session_id: Only this session's events, or `None` for all.
        kinds: Only these kinds of event, or none for all.
    """

    schema: ClassVar[str] = "gjc-sdk.cursor"

    after_seq: int = attrs.field(default=0, validator=_position)
    session_id: str | None = None
    kinds: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class CoordinatorEvent(Document):
    """One of the Coordinator's events. For the details, read the turn or its questions.

    Attributes:
        seq: Its number in the Coordinator's list of events. Gaps are normal.
        kind: Such as `turn.completed` or `question.opened`.
        cursor: Store this once the event is dealt with, to go on after it.
    """

    schema: ClassVar[str] = "gjc-sdk.coordinator-event"

    seq: int
    kind: str
    cursor: Cursor
    at: datetime | None = wire("timestamp", default=None)
    session_id: str | None = None
    turn_id: str | None = None
    question_id: str | None = None
    summary: str | None = None
    extra: Mapping[str, Any] = extras()


class EventPage(NamedTuple):
    events: tuple[CoordinatorEvent, ...]
    next: Cursor
    latest_seq: int

    @property
    def full(self) -> bool:
        return len(self.events) >= PAGE_SIZE


@attrs.frozen
class _Reply:
    events: tuple[Any, ...]
    latest_seq: int
    next_after_seq: int | None = None


def cursor_for(
    cursor: Cursor | None, session_id: str | None, kinds: Iterable[str] | None
) -> Cursor:
    """Start at the beginning, or go on from a cursor under that cursor's own filter."""
    wanted = tuple(sorted({kinds} if isinstance(kinds, str) else set(kinds or ())))
    if strangers := set(wanted) - KINDS:
        # GJC would wait for a misspelt kind for ever.
        raise UsageError(
            "invalid_argument",
            f"No event is of the kind '{excerpt(min(strangers))}'. "
            f"Choose from {', '.join(sorted(KINDS))}.",
        )
    if cursor is None:
        return Cursor(0, session_id, wanted)
    if not isinstance(cursor, Cursor):
        raise UsageError("invalid_argument", "cursor must be a Cursor, as an event's is.")
    other_kinds = kinds is not None and set(wanted) != set(cursor.kinds)
    if other_kinds or session_id not in (None, cursor.session_id):
        raise UsageError(
            "cursor_mismatch",
            "This cursor belongs to another filter, and would skip events. Keep one for each.",
        )
    return cursor


def page_of(reply: JsonObject, cursor: Cursor) -> EventPage:
    page = decoded(reply, _Reply, WATCH)
    if page.latest_seq < cursor.after_seq:  # GJC 0.12 would just wait.
        cause = f"The cursor is at {cursor.after_seq}, and the journal ends at {page.latest_seq}"
        raise refuse("cursor_ahead", cause)
    events = []
    for raw in page.events:
        event = decoded({**object_at(raw), "cursor": {}}, CoordinatorEvent, WATCH)
        if event.seq <= cursor.after_seq:
            raise malformed(WATCH, "its events are out of order")
        cursor = attrs.evolve(cursor, after_seq=event.seq)
        events.append(attrs.evolve(event, cursor=cursor))
    # Never `latest_seq`: it lies past whatever a full page left out.
    if not events and page.next_after_seq is not None:
        cursor = attrs.evolve(cursor, after_seq=max(cursor.after_seq, page.next_after_seq))
    return EventPage(tuple(events), cursor, page.latest_seq)


async def read_page(
    server: Server, cursor: Cursor, deadline: Deadline, wait: float = 0, also: Collection[str] = ()
) -> EventPage:
    arguments = {
        "after_seq": cursor.after_seq,
        "session_id": cursor.session_id,
        "event_types": sorted({*cursor.kinds, *also}) if cursor.kinds else None,
        "timeout_ms": min(int(wait * 1000), MAX_WAIT_MS),
        "limit": PAGE_SIZE,
    }
    return page_of(await server.call(WATCH, arguments, deadline), cursor)


async def read_all(server: Server, cursor: Cursor, deadline: Deadline) -> list[CoordinatorEvent]:
    """Return what the journal holds after a cursor, without waiting for more."""
    events: list[CoordinatorEvent] = []
    while True:
        page = await read_page(server, cursor, deadline)
        events += page.events
        if not page.full:
            return events
        cursor = page.next


async def journal_end(server: Server, deadline: Deadline) -> int:
    reply = await server.call(WATCH, {"timeout_ms": 0, "limit": 1}, deadline)
    return decoded(reply, _Reply, WATCH).latest_seq


class _OpenTurns:
    """The turns that must be read: only then does the server see an end or a question."""

    def __init__(self, server: Server, session_id: str | None) -> None:
        self._server = server
        self._session_id = session_id
        self._surveyed_at: int | None = None
        self.ids: set[str] = set()

    def note(self, event: CoordinatorEvent) -> None:
        is_news = self._surveyed_at is None or event.seq > self._surveyed_at
        if event.kind in OPENING_KINDS and event.turn_id and is_news:
            self.ids.add(event.turn_id)

    async def read(self, deadline: Deadline) -> None:
        if self._surveyed_at is None:
            end = await journal_end(self._server, deadline)
            await self._survey(deadline)
            self._surveyed_at = end
        for turn_id in sorted(self.ids):
            try:
                turn = await read_record(self._server, turn_id, deadline)
                if not (over := turn.ended):
                    await read_pending(self._server, turn.session_id, turn_id, deadline)
            except RefusalError as error:
                # One unreadable turn must not hide the events of the others.
                over = error.certainty == "not-applied"
            if over:
                self.ids.discard(turn_id)

    async def _survey(self, deadline: Deadline) -> None:
        try:
            overview = await read_overview(self._server, deadline)
        except RefusalError as error:
            if error.code != "broker_unavailable":  # Without a broker, nothing runs.
                raise
            return
        open_turns = [(turn.session_id, turn.id) for turn in overview.turns if not turn.ended]
        current = [(state.session_id, state.current_turn_id) for state in overview.sessions]
        self.ids |= {
            turn_id
            for session_id, turn_id in open_turns + current
            if turn_id and self._session_id in (None, session_id)
        }


class _Journal:
    """Looks at the journal, a page at a time."""

    def __init__(self, server: Server, cursor: Cursor, follow: bool, read_timeout: float) -> None:
        self._server = server
        self._cursor = cursor
        self._follow = follow
        self._read_timeout = read_timeout
        self._turns = _OpenTurns(server, cursor.session_id)
        self._last: EventPage | None = None
        self._pauses = pauses()

    async def look(self, deadline: Deadline) -> Look[EventPage]:
        if self._last is None or not self._last.full:
            await self._turns.read(deadline.within(self._read_timeout))
        # An open turn must be read again soon. With none, only the journal can bring news.
        is_idle = self._last is not None and not self._last.events and not self._turns.ids
        wait = min(MAX_WAIT_MS / 1000, deadline.remaining / 2) if is_idle else 0
        pause, within = Deadline(next(self._pauses)), deadline.within(wait + self._read_timeout)
        page = await read_page(self._server, self._cursor, within, wait, OPENING_KINDS)
        self._last, self._cursor = page, page.next
        for event in page.events:
            self._turns.note(event)
            self._pauses = pauses()
        sight = Sight.WORKING if self._follow or page.full else Sight.DONE
        return Look(page, sight, pause=0 if page.events else pause.remaining)


async def stream(
    server: Server, cursor: Cursor, follow: bool, deadline: Deadline, read_timeout: float
) -> AsyncGenerator[CoordinatorEvent, None]:
    journal = _Journal(server, cursor, follow, read_timeout)
    limits = Limits(look=2 * read_timeout + MAX_WAIT_MS / 1000)
    page = None
    async with aclosing(following.follow(journal.look, deadline, limits)) as steps:
        async for step in steps:
            # A step whose look failed still has the page before.
            if step.value is not None and step.value is not page:
                page = step.value
                for event in page.events:
                    if not cursor.kinds or event.kind in cursor.kinds:
                        yield event
    if step.error is not None:
        raise step.error
    if step.verdict is Verdict.TIMED_OUT and not follow:
        raise DeadlineError("timeout", "The time ran out before the end of the journal.")
