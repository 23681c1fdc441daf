"""Keeping the record of questions beside a watcher, and raising each open one again and again."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import suppress
from pathlib import Path

from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, now, uninterrupted
from gjc_sdk.client import AsyncClient
from gjc_sdk.core import (
    MAX_ID_LENGTH,
    Snapshot,
    answer_command,
    command_line,
    is_gone,
    items_of,
    locate,
    started_at,
)
from gjc_sdk.errors import GjcError
from gjc_sdk.notices.kept import kept_in
from gjc_sdk.notices.questions import Question, Questions
from gjc_sdk.tasks.orders import queued_repositories
from gjc_sdk.watch.context import ContextStore
from gjc_sdk.watch.events import SUMMARIES, EventType, WatchEvent
from gjc_sdk.watch.memory import Area

Connect = Callable[[str], AsyncClient]
"""Makes a client of a repository."""

_LOOK_SECONDS = 15.0
_LONGEST_PAUSE = 24 * 3600
_FOREVER = 1e9


def name_of(session_id: str, snap: Snapshot | None) -> str:
    return (snap and snap.metadata.name.get()) or f"session {session_id[:8]}"


def checkout_of(repo: str) -> str:
    """An event may name a task's worktree, which says little to a person and does not last."""
    return str(place.main_checkout) if (place := locate(repo)) else repo


def pause_after(times: int, first: float) -> float:
    """Return how long a question rests once it has been raised so many times."""
    return min(first * 2.0 ** min(times - 1, 32), max(first, _LONGEST_PAUSE)) if times else 0


class Reminders:
    """`first_pause` is the number of seconds before a question is repeated. It then doubles."""

    def __init__(
        self, connect: Connect, areas: Sequence[Area], state_dir: Path, first_pause: float
    ) -> None:
        self.questions = Questions(state_dir)
        self._contexts = ContextStore(state_dir)
        self.connect = connect
        self._areas = areas
        self._first_pause = first_pause

    async def among(self, events: AsyncIterator[WatchEvent]) -> AsyncGenerator[WatchEvent, None]:
        """Yield a watcher's events and our own. As there, asking for the next marks one handled."""
        seconds = min(_LOOK_SECONDS, self._first_pause)
        coming, look = asyncio.ensure_future(anext(events, None)), Deadline(seconds)
        try:
            while True:
                await asyncio.wait([coming], timeout=look.remaining)
                has_ended = coming.done() and coming.result() is None
                if coming.done() and (event := coming.result()):
                    await self._note(event)
                    yield event
                    coming = asyncio.ensure_future(anext(events, None))
                    continue
                async for reminder in self._due():
                    yield reminder
                if has_ended:
                    return
                look = Deadline(seconds)
        finally:
            coming.cancel()
            await uninterrupted(asyncio.wait([coming]))

    async def recheck(self, question: Question) -> tuple[bool | None, Snapshot | None]:
        """Say whether it awaits an answer now, or `None` if that cannot be read."""
        is_open, snap = await self._read(question) if question.is_open else (False, None)
        if is_open is False and self.questions.named(question.id).is_open:
            self.questions.change(question.id, closed_at=now())
        return is_open, snap

    async def _read(self, question: Question) -> tuple[bool | None, Snapshot | None]:
        if locate(question.repo) is None:
            return False, None
        if _is_kept(question):
            return True, None
        async with self.connect(question.repo) as client:
            with suppress(GjcError):
                snap = await client.snapshot(question.session_id)
                pending = snap.gates.pending
                if any(question.is_about(snap.session_id, gate) for gate in pending.get(())):
                    return True, snap
                if pending.get() is not None:
                    return False, snap
            selection = client.select(question.session_id, stopped=True)
            gone = await is_gone(selection, question.pid, question.pid_started)
        return False if gone.get() else None, None

    async def _note(self, event: WatchEvent) -> None:
        if event.type is EventType.QUESTION_CLOSED:
            known = self.questions.latest(event.session_id, event.gate_id)
            if known is not None and known.is_open and not _is_kept(known):
                self.questions.change(known.id, closed_at=now())
        elif event.type is EventType.QUESTION_OPENED:
            await self.note_question(event)

    async def note_question(self, event: WatchEvent, *, afresh: bool = False) -> Snapshot | None:
        """Record an event's question, and return the snapshot that was searched for it."""
        snap = None if afresh else self.behind(event)
        if snap is None:
            try:
                async with self.connect(event.repo) as client:
                    snap = await client.snapshot(event.session_id)
            except GjcError:
                return None
        name, pid = event.task or name_of(snap.session_id, snap), snap.session.pid.get()
        for gate in items_of(snap.gates.pending):
            if excerpt(gate.id, MAX_ID_LENGTH) == event.gate_id:
                new = self.questions.add(
                    checkout_of(event.repo), snap.session_id, name, event.task, gate
                )
                host = {"pid": pid, "pid_started": started_at(pid)}
                self.questions.change(new.id, raised=1, raised_at=now(), **host)
        return snap if snap.gates.pending.has_value else None

    def behind(self, event: WatchEvent) -> Snapshot | None:
        """Return the snapshot that an event was made from, if it is still kept."""
        with suppress(GjcError):
            return self._contexts.fetch(event.context_id or "", max_age=_FOREVER).snapshot
        return None

    async def _due(self) -> AsyncIterator[WatchEvent]:
        self._note_kept()
        for question in self._open():
            last = max(filter(None, (question.opened_at, question.raised_at, question.told_at)))
            # A clock that was set back must not silence it.
            if (
                0
                <= (now() - last).total_seconds()
                < pause_after(question.raised, self._first_pause)
            ):
                continue
            is_open, snap = await self.recheck(question)
            if is_open is not False:
                yield self._event(question, snap)
                self.questions.change(question.id, raised=question.raised + 1, raised_at=now())

    def _open(self) -> list[Question]:
        """Leave out those of another watcher that shares the state directory."""
        return [q for q in self.questions.all() if q.is_open and self._covers(q.repo)]

    def _covers(self, repo: str) -> bool:
        place = locate(repo)
        return place is None or any(area.covers(place) for area in self._areas)

    def _note_kept(self) -> None:
        """No watcher sees these, nor has it seen those that were asked while it was not running."""
        repos = [*(str(area.place.root) for area in self._areas), *(q.repo for q in self._open())]
        if any(area.scope == "all" for area in self._areas):
            repos = [*queued_repositories(), *repos]
        places = {place.common_dir: place for place in map(locate, reversed(repos)) if place}
        kept = [one for place in places.values() for one in kept_in(str(place.root))]
        for question in self._open():
            is_kept = any(question.is_about(one.session_id, one.gate) for one in kept)
            if is_kept != question.is_kept:
                self.questions.change(
                    question.id, is_kept=is_kept, closed_at=None if is_kept else now()
                )
        known = self._open()
        for one in kept:
            if not any(question.is_about(one.session_id, one.gate) for question in known):
                new = self.questions.add(one.repo, one.session_id, one.task, one.task, one.gate)
                self.questions.change(new.id, is_kept=True)

    def _event(self, question: Question, snap: Snapshot | None) -> WatchEvent:
        type = EventType.QUESTION_STILL_OPEN if question.raised else EventType.QUESTION_OPENED
        spell = command_line(self.connect(question.repo))
        return WatchEvent(
            id=f"gjc-{uuid.uuid4().hex}",
            type=type,
            category=EventType.QUESTION_OPENED.value if question.raised else None,
            observed_at=now(),
            repo=question.repo,
            session_id=excerpt(question.session_id, MAX_ID_LENGTH),
            summary=SUMMARIES[type],
            context_id=self._contexts.put(snap) if snap else None,
            gate_id=excerpt(question.gate.id, MAX_ID_LENGTH),
            answer_command=answer_command(spell, question.session_id, question.gate),
            since=question.opened_at if question.raised else None,
            task=question.task,
        )


def _is_kept(question: Question) -> bool:
    kept = kept_in(question.repo) if question.task else ()
    return any(question.is_about(one.session_id, one.gate) for one in kept)
