"""The question on a terminal's screen, which is no gate to GJC but is one to our callers.

A newer host lists it as an ask request. Of an older one we know only that its `ask` tool runs.
"""

from __future__ import annotations

from weakref import WeakKeyDictionary

import attrs

from gjc_sdk._base.json import JsonObject, list_at, object_at, text_at
from gjc_sdk._base.records import readable, wire
from gjc_sdk._base.text import scrub
from gjc_sdk._base.time import now
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.classify.rules import label_list
from gjc_sdk.errors import GjcError
from gjc_sdk.inspect import recipe
from gjc_sdk.inspect.history import read_history, split_turns
from gjc_sdk.inspect.labelling import Fields
from gjc_sdk.inspect.paging import Pager
from gjc_sdk.inspect.records import Gate, Option, ToolCall
from gjc_sdk.transport.program import Program
from gjc_sdk.transport.stream import CAPABILITIES

ASKS = "ask.requests.list"
ASK_REQUEST = "ask_request"
"""The key in the `extra` of a gate that stands for an ask request."""

Pending = Field[tuple[Gate, ...]]


@attrs.frozen(kw_only=True)
class AskRequest:
    """One state of a question's dialog. Each key press gives it a new `id`.

    Attributes:
        interaction: `selector`, `custom_editor` or `clarification_editor`.
        transitions: How many of the last options open an editor: that for free text, and then
            that for a question back.
    """

    id: str
    question: str
    interaction: str
    question_id: str | None = wire("questionId", default=None)
    options: tuple[str, ...] = ()
    transitions: int = wire("transitionCount", default=0)
    multi: bool = False
    selected: tuple[str, ...] = wire("selectedOptions", default=())
    recommended: int | None = wire("recommendedIndex", default=None)

    @property
    def choices(self) -> tuple[str, ...]:
        return self.options[: len(self.options) - self.transitions]


async def read_capabilities(pager: Pager) -> JsonObject:
    """Read what a host says that it can do. It may be older than the installed GJC."""
    return object_at(next(iter((await pager.read(CAPABILITIES)).items), None))


async def read_requests(pager: Pager) -> Field[tuple[AskRequest, ...]]:
    page = await pager.read(ASKS)
    requests, misfits = readable(page.items, AskRequest)
    return label_list(requests, ASKS, page.at, whole=page.whole and not (misfits or page.keyed))


class Screens:
    """Finds the questions that a session without a pending gate may still be asking."""

    def __init__(self) -> None:
        self._capabilities: dict[object, JsonObject] = {}
        # A history is long, and gains a call only when the model's output grows.
        self._clear_at: dict[object, int] = {}

    async def pending(self, pager: Pager, host: object, fields: Fields) -> Pending:
        """`fields` are those just read, and `host` tells the session's host from a later one."""
        try:
            if host not in self._capabilities:
                self._capabilities[host] = await read_capabilities(pager)
            if self._capabilities[host].get("primaryControlSurface") == "sdk":
                return fields["gates.pending"]
            if ASKS not in list_at(self._capabilities[host], "operations"):
                return await self._from_history(pager, host, fields)
            found = await read_requests(pager)
        except GjcError as error:
            return Field.unavailable(ASKS, now(), error.code)
        if not found.has_value:
            return Field.unknown(ASKS, found.observed_at, Reason.PARTIAL)
        gates = tuple(map(_gate_of_request, found.value))
        return label_list(gates, ASKS, found.observed_at, whole=not found.partial)

    async def _from_history(self, pager: Pager, host: object, fields: Fields) -> Pending:
        output = fields["stats.output"].get() if "stats.output" in fields else None
        if output and self._clear_at.get(host) == output:
            return Field.inferred((), recipe.HISTORY, now(), Reason.DERIVED)
        history = await read_history(pager)
        if history.partial or not history.has_value:
            return Field.unknown(history.source, now(), history.reason or Reason.PARTIAL)
        turn = next(reversed(split_turns(history.value)), [])
        finished = {entry.tool_call_id for entry in turn}
        calls = [call for entry in turn for call in entry.calls if call.id not in finished]
        if output and all(call.name != "ask" for call in calls):
            self._clear_at[host] = output
        gates = tuple(_gate_of_call(call) for call in calls[:1] if call.name == "ask")
        if gates and "context.streaming" not in fields:
            # The call of a turn that was broken off stays unfinished for good.
            context = object_at(next(iter((await pager.read(recipe.CONTEXT)).items), None))
            gates = () if context.get("isStreaming") is False else gates
        return Field.inferred(gates, history.source, history.observed_at, Reason.FROM_TRANSCRIPT)


_SCREENS: WeakKeyDictionary[Program, Screens] = WeakKeyDictionary()


def screens_of(program: Program) -> Screens:
    """Return the one that all readers of a client share."""
    return _SCREENS.setdefault(program, Screens())


def _gate_of_call(call: ToolCall) -> Gate:
    """The call does not show which of its questions is on the screen."""
    questions = [object_at(each) for each in list_at(dict(call.arguments), "questions")]
    offered = list_at(questions[0], "options") if len(questions) == 1 else []
    labels = filter(None, (text_at(object_at(option), "label") for option in offered))
    prompt = "\n".join(filter(None, (text_at(each, "question") for each in questions)))
    return Gate(
        id=call.id,
        tag="pending",
        kind="question",
        prompt=scrub(prompt, keep_text=True) or None,
        options=tuple(Option(label, label) for label in labels),
        answerable=False,
    )


def _gate_of_request(request: AskRequest) -> Gate:
    return Gate(
        id=request.id,
        tag="pending",
        kind="question",
        prompt=scrub(request.question, keep_text=True),
        options=tuple(
            Option(label, label, recommended=number == request.recommended)
            for number, label in enumerate(request.choices)
        ),
        schema=_schema(request),
        multi=request.multi,
        extra={ASK_REQUEST: True},
    )


def _schema(request: AskRequest) -> JsonObject:
    """Describe a whole answer as GJC's gates do. The request's own schema is for one key press."""
    words = {"type": "string", "pattern": r"\S"}
    selected: JsonObject = {"type": "array", "items": {"enum": list(request.choices)}}
    properties: JsonObject = {"selected": selected | ({} if request.multi else {"maxItems": 1})}
    forms: list[JsonObject] = [
        {"properties": {"selected": {"minItems": 1}}, "required": ["selected"], "maxProperties": 1}
    ]
    unselected = {"properties": {"selected": {"maxItems": 0}}}
    if request.transitions >= 1 or request.interaction == "custom_editor":
        properties |= {"other": {"const": True}, "custom": words}
        forms.append(unselected | {"required": ["custom"]})
    if request.transitions >= 2 or request.interaction == "clarification_editor":
        properties |= {"action": {"const": "clarify"}, "question": words}
        forms.append(unselected | {"required": ["question"]})
    return {
        "type": "object",
        "properties": properties,
        "additionalProperties": False,
        "anyOf": forms,
    }
