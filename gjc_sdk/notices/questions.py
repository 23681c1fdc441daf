"""The record of the questions that a watcher has raised, which a reply in the chat refers to."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, ClassVar

import attrs

from gjc_sdk._base.files import in_turn, make_private, storing
from gjc_sdk._base.json import dumps
from gjc_sdk._base.paths import user_path
from gjc_sdk._base.records import Document
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import now
from gjc_sdk.core import MAX_ID_LENGTH, Gate
from gjc_sdk.errors import GjcError
from gjc_sdk.notices.targets import Chat
from gjc_sdk.storage.saved import SavedFile

FILE_NAME = "questions.json"

_CLOSED_KEPT_FOR = timedelta(days=1)
# An id is never taken for an option's number, and has no letter that looks like another.
_LETTERS = "abcdefghjkmnpqrstuvwxyz"
_ID_LENGTH = 4


@attrs.frozen(kw_only=True)
class Question:
    """One question. `name` and `gate` hold a session's own words, unmasked.

    Attributes:
        id: The short id by which a person names it.
        name: The name of its task, or else of its session.
        gate: Its prompt and its options. Option 1 is `gate.options[0]`.
        pid: The process id of its session's host, and `pid_started` when that began.
        is_kept: Whether only its task holds it now, since its session has ended.
        raised: How often it has been put into the outbox, and `raised_at` when last.
        chat: Where it was announced. `None` until a notice of it has really been sent.
        told_at: When that last happened.
        closed_at: When it was seen not to await an answer any more.
        answered: Whether the answer came through Hermes.
    """

    id: str
    repo: str
    session_id: str
    name: str
    task: str | None = None
    gate: Gate
    pid: int | None = None
    pid_started: float | None = None
    is_kept: bool = False
    opened_at: datetime = attrs.Factory(now)
    raised: int = 0
    raised_at: datetime | None = None
    chat: Chat | None = None
    told_at: datetime | None = None
    closed_at: datetime | None = None
    answered: bool = False

    @property
    def is_open(self) -> bool:
        return self.closed_at is None

    def is_about(self, session_id: str | None, gate: Gate) -> bool:
        """GJC can give a new question the id of an old one, so the words count too."""
        return (self.session_id, *_words(self.gate)) == (session_id, *_words(gate))


@attrs.frozen
class SavedQuestions(Document):
    """The open questions that a watcher has raised, and those that closed in the last day."""

    schema: ClassVar[str] = "gjc-sdk.raised-questions"

    questions: tuple[Question, ...] = ()


class Questions:
    """The record in a state directory. Any number of processes may use it at once."""

    def __init__(self, state_dir: str | os.PathLike[str]) -> None:
        advice = "Without that file, open questions are not repeated."
        path = user_path(state_dir) / FILE_NAME
        self._file = SavedFile(path, SavedQuestions.from_dict, advice, storing)

    def all(self) -> tuple[Question, ...]:
        """List them as the watcher last saw them, oldest first. GJC is not asked."""
        saved, oldest = self._file.load() or SavedQuestions(), now() - _CLOSED_KEPT_FOR
        return tuple(q for q in saved.questions if q.closed_at is None or q.closed_at > oldest)

    def announced_in(self, chat: Chat) -> tuple[Question, ...]:
        """List those, open or closed, that a message from this chat can be a reply to."""
        return tuple(q for q in self.all() if q.chat is not None and q.chat.holds(chat))

    def replaced_in(self, chat: Chat) -> tuple[Question, ...]:
        """List those that closed behind this chat's back, so a bare reply may still mean them.

        Whoever has answered another question since then has moved on.
        """
        closed = [(q.closed_at, q) for q in self.announced_in(chat) if q.closed_at]
        answers = [at for at, q in closed if q.answered]
        return tuple(q for at, q in closed if all(at > answer for answer in answers))

    def named(self, id: str) -> Question:
        for question in self.all():
            if question.id == id.strip().lstrip("#").lower():
                return question
        message = f"No question has the id '{excerpt(id, 20)}'. Nothing was sent."
        raise GjcError("gate_not_pending", message, certainty="not-applied")

    def latest(self, session_id: str | None, gate_id: str | None) -> Question | None:
        """Find a question by its gate's id, which an event may have cut short."""
        same = (
            q
            for q in self.all()
            if q.session_id == session_id
            and gate_id in (q.gate.id, excerpt(q.gate.id, MAX_ID_LENGTH))
        )
        return max(same, key=lambda question: question.opened_at, default=None)

    def add(self, repo: str, session_id: str, name: str, task: str | None, gate: Gate) -> Question:
        """Record an open question, unless it is there. One that had closed starts anew."""
        with self._changing() as saved:
            for known in saved.values():
                if known.is_open and known.is_about(session_id, gate):
                    return known
            taken = {q.id for q in saved.values() if not q.is_about(session_id, gate)}
            id = next(id for id in _ids_for(session_id, gate) if id not in taken)
            saved[id] = Question(
                id=id, repo=repo, session_id=session_id, name=name, task=task, gate=gate
            )
            return saved[id]

    def change(self, id: str, **changes: Any) -> None:
        with self._changing() as saved:
            if id in saved:
                saved[id] = attrs.evolve(saved[id], **changes)

    def note_answer(self, session_id: str, gate_id: str) -> None:
        """Record that an answer has gone through Hermes, so this question was not replaced."""
        if (question := self.latest(session_id, gate_id)) is not None:
            self.change(question.id, closed_at=now(), answered=True)

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Question]]:
        with storing(self._file.path):
            make_private(self._file.path.parent)
        with in_turn(self._file.path.with_suffix(".lock")):
            saved = {question.id: question for question in self.all()}
            yield saved
            self._file.save(SavedQuestions(tuple(saved.values())))


def _words(gate: Gate) -> tuple[str | None, ...]:
    return gate.id, gate.prompt, *(option.label for option in gate.options)


def _ids_for(session_id: str, gate: Gate) -> Iterator[str]:
    """Derive ids from the question, so that one in an old message never names a new question."""
    digest = hashlib.sha256(dumps([session_id, *_words(gate)])).digest()
    letters = "".join(_LETTERS[byte % len(_LETTERS)] for byte in digest)
    return (letters[:length] for length in range(_ID_LENGTH, len(letters)))
