"""What happens in a turn, as updates: from pushed frames, or else from the history. No I/O."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, ClassVar, Literal

import attrs

from gjc_sdk._base.json import JsonObject, object_at, text_at
from gjc_sdk._base.records import Document, from_plain, readable, reading, upgraded
from gjc_sdk._base.time import now
from gjc_sdk.core import Entry, Field, Gate, PastTurn, ToolCall, entries_of, outline, recipe
from gjc_sdk.core.driving import Outcome, outcome_from_version_1

UpdateKind = Literal["text", "tool_started", "tool_finished", "question", "gap", "ended"]
"""What an update reports. After a `gap`, updates are read from the history and come later."""


def _from_version_1(update: JsonObject) -> JsonObject:
    outcome = update.get("outcome")
    return update | {"outcome": outcome and outcome_from_version_1(outcome)}


@attrs.frozen(kw_only=True)
class Update(Document):
    """One thing that happened in a session. Each kind is a subclass, which has its details.

    Attributes:
        source: The pushed event, or the query, that showed it.
        text: For `text`, only what is new.
        tool: The tool's name.
        call: The tool's call, with its arguments.
        is_error: For `tool_finished`, whether the tool failed.
        question: For `question`, what the agent waits on.
        outcome: For the `ended` of `stream`, how the prompt fared.
        turn: For an `ended` of `tail`, how the turn ended.
        seconds: For `ended`, how long the turn took.
        cost: For `ended`, by how much the session's cost rose.
    """

    schema: ClassVar[str] = "gjc-sdk.update"
    version: ClassVar[int] = 2
    _upgrades: ClassVar = {1: _from_version_1}

    kind: UpdateKind
    session_id: str
    source: str
    observed_at: datetime
    text: str | None = None
    tool: str | None = None
    call: ToolCall | None = None
    is_error: bool | None = None
    question: Gate | None = None
    outcome: Outcome | None = None
    turn: PastTurn | None = None
    seconds: float | None = None
    cost: Field[float] | None = attrs.field(
        default=None, eq=lambda cost: (cost,) * (cost is not None)
    )

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Any:
        """Read what `to_dict` returned, as the class of its kind."""
        with reading(Update):
            body = upgraded(document, Update)
            return from_plain(body, _CLASSES[body["kind"]])


@attrs.frozen(kw_only=True)
class TextUpdate(Update):
    """The agent wrote more."""

    kind: Literal["text"]
    text: str


@attrs.frozen(kw_only=True)
class ToolUpdate(Update):
    """The agent called a tool, or the tool returned."""

    kind: Literal["tool_started", "tool_finished"]
    tool: str
    call: ToolCall


@attrs.frozen(kw_only=True)
class QuestionUpdate(Update):
    """The agent waits for an answer."""

    kind: Literal["question"]
    question: Gate


@attrs.frozen(kw_only=True)
class GapUpdate(Update):
    """Live events were lost."""

    kind: Literal["gap"]


@attrs.frozen(kw_only=True)
class EndUpdate(Update):
    """A turn is over, or the time has run out."""

    kind: Literal["ended"]
    cost: Field[float]


AnyUpdate = TextUpdate | ToolUpdate | QuestionUpdate | GapUpdate | EndUpdate
"""An update of any kind. A type checker narrows it by its `kind`."""

_CLASSES: Mapping[str, type[AnyUpdate]] = {
    "text": TextUpdate,
    "tool_started": ToolUpdate,
    "tool_finished": ToolUpdate,
    "question": QuestionUpdate,
    "gap": GapUpdate,
    "ended": EndUpdate,
}


class Updates:
    """The updates of one session that await their reader. Each fact is reported once.

    A reader that falls behind gets the waiting text as one update, so no more is kept than the
    text itself, though every frame of GJC's repeats the whole message.

    Attributes:
        heard: The messages that were pushed whole, without what tools returned.
        lacks_message: Whether the end of one was dropped, as a host does with a very large frame.
        arrived: Set whenever an update is added.
    """

    def __init__(self) -> None:
        self.session_id = ""
        self.heard: list[Entry] = []
        self.lacks_message = False
        self.arrived = asyncio.Event()
        self._waiting: deque[tuple[AnyUpdate, list[str]]] = deque()
        self._running: dict[str, ToolCall] = {}
        self._finished: set[str] = set()
        self._asked: set[str] = set()
        # How many characters of each of the agent's messages have been reported, by its number.
        self._told: dict[int, int] = {}
        self._messages = 0
        self._is_mid_message = False
        self._in_text: int | None = None

    def take(self) -> AnyUpdate | None:
        if not self._waiting:
            self.arrived.clear()
            return None
        update, pieces = self._waiting.popleft()
        return attrs.evolve(update, text="".join(pieces)) if pieces else update

    def add(self, kind: UpdateKind, source: str, **details: Any) -> None:
        details |= {"kind": kind, "session_id": self.session_id, "observed_at": now()}
        update = _CLASSES[kind](source=source, **details)
        self._waiting.append((update, []))
        self._in_text = self._in_text if kind in ("text", "gap") else None
        self.arrived.set()

    def hear(self, event: JsonObject, *, with_text: bool) -> None:
        """Take in a pushed event."""
        kind, message = text_at(event, "type") or "", object_at(event, "message")
        if kind in ("message_start", "message_end") and self._is_mid_message:
            self._is_mid_message = False
            if kind == "message_start" or message.get("role") != "assistant":
                self._messages, self.lacks_message = self._messages + 1, True
                self.add("gap", kind)
        if kind == "tool_execution_start":
            if with_text:  # The sender hears of each call once, and some models reuse their ids.
                self._finished.discard(text_at(event, "toolCallId") or "")
            self._started(readable([event], ToolCall)[0], kind)
        elif kind == "tool_execution_end":
            self._ended(text_at(event, "toolCallId"), event.get("isError"), kind)
        elif with_text and kind == "message_update":
            if object_at(event, "assistantMessageEvent").get("type") == "text_delta":
                self._is_mid_message = True
                self._say(self._messages, self._entry(message), kind)
        elif with_text and kind == "message_end" and (entry := self._entry(message)):
            if entry.role == "assistant":
                self._say(self._messages, entry, kind)
                self._messages += 1
            calls = tuple(map(outline, entry.calls))
            text = entry.text if entry.role == "assistant" else ""
            self.heard.append(attrs.evolve(entry, text=text, content=calls))

    def fill_in(self, entries: Sequence[Entry], source: str, first: int = 0) -> None:
        """Report what these entries show that is news. `first` numbers the agent's first one."""
        number = first
        for entry in entries:
            if entry.role == "assistant":
                self._say(number, entry, source)
                self._started(entry.calls, source)
                number += 1
            elif entry.role == "toolResult":
                self._ended(entry.tool_call_id, entry.is_error, source)

    def forget(self, entries: Iterable[Entry]) -> None:
        """Let go of what was kept about a turn that is over."""
        for call in (call for entry in entries for call in entry.calls):
            self._running.pop(call.id, None)
            self._finished.discard(call.id)

    def ask(self, pending: Iterable[Gate]) -> None:
        for gate in pending:
            if gate.id not in self._asked:
                self._asked.add(gate.id)
                self.add("question", recipe.GATES, question=gate)

    def _entry(self, message: Mapping[str, Any]) -> Entry | None:
        record = {"id": f"pushed-{len(self.heard)}", "message": message}
        return next(iter(entries_of([record])[0]), None)

    def _say(self, number: int, entry: Entry | None, source: str) -> None:
        # The whole message says what is new even where a delta was lost.
        told = self._told.get(number, 0)
        if entry is None or not (news := (entry.text or "")[told:]):
            return
        self._told[number] = told + len(news)
        if self._in_text not in (None, number):
            news = f"\n\n{news}"
        self._in_text = number
        if not self._waiting or not self._waiting[-1][1]:
            self.add("text", source, text="")
        self._waiting[-1][1].append(news)

    def _started(self, calls: Iterable[ToolCall], source: str) -> None:
        for call in calls:
            if call.id not in self._running and call.id not in self._finished:
                self._running[call.id] = call
                self.add("tool_started", source, tool=call.name, call=call)

    def _ended(self, call_id: str | None, is_error: object, source: str) -> None:
        if (call := self._running.pop(call_id or "", None)) is not None:
            self._finished.add(call.id)
            failed = is_error if isinstance(is_error, bool) else None
            self.add("tool_finished", source, tool=call.name, call=call, is_error=failed)
