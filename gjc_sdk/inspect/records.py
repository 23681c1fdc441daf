"""The structured values inside a snapshot. Statuses and kinds are open sets of text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import Any, ClassVar

import attrs

from gjc_sdk._base.json import JsonObject, object_at
from gjc_sdk._base.records import Argument, Document, Storable, extras, wire
from gjc_sdk._base.text import scrub
from gjc_sdk.classify.status import Failure, Status

_SUMMARY_KEYS = ("command", "path", "file_path", "pattern", "query", "url", "name", "op")


@attrs.frozen
class Task:
    """One todo. `status` is `pending`, `in_progress`, `completed` or `abandoned`."""

    content: str
    status: str
    notes: tuple[str, ...] = ()
    extra: Mapping[str, Any] = extras()


@attrs.frozen
class Phase(Argument):
    """A named group of todos."""

    name: str
    tasks: tuple[Task, ...]
    extra: Mapping[str, Any] = extras()


@attrs.frozen
class Progress:
    """Todos counted by status. `total` counts every one, whatever its status."""

    completed: int
    in_progress: int
    pending: int
    abandoned: int
    total: int


def count_progress(phases: tuple[Phase, ...]) -> Progress:
    counts = Counter(task.status for phase in phases for task in phase.tasks)
    return Progress(
        completed=counts["completed"],
        in_progress=counts["in_progress"],
        pending=counts["pending"],
        abandoned=counts["abandoned"],
        total=counts.total(),
    )


@attrs.frozen
class ToolCall:
    """The agent's use of a tool.

    Attributes:
        name: The tool, such as `bash` or `edit`.
        arguments: What the agent gave it.
    """

    id: str = wire("id", "toolCallId")
    name: str = wire("name", "toolName")
    arguments: Mapping[str, Any] = wire("arguments", "args", default=attrs.Factory(dict))

    @property
    def summary(self) -> str:
        """Its command, path or pattern, with any credential masked, or nothing if it has none."""
        found = (self.arguments.get(key) for key in _SUMMARY_KEYS)
        return scrub(next((value for value in found if isinstance(value, str)), ""))


@attrs.frozen(kw_only=True)
class Job:
    """A command or a subagent that GJC runs for the agent. It can outlast the turn.

    Attributes:
        kind: `bash` for a command, and `task` for a subagent.
        label: What it runs, such as its command.
        monitor: Whether it is a command whose every line of output wakes the agent.
    """

    id: str
    kind: str | None = wire("type", default=None)
    status: str | None = None
    label: str | None = None
    started_at: datetime | None = wire("startTime", default=None)
    ended_at: datetime | None = wire("endTime", default=None)
    monitor: bool = wire("metadata.monitor", default=False)
    extra: Mapping[str, Any] = extras()


@attrs.frozen(kw_only=True)
class PastTurn:
    """A turn as the session's history shows it, whoever started it.

    Attributes:
        id: The id of its first entry, which is its prompt.
        status: How it ended. It is `running` if it has not ended, and `unknown` if GJC
            does not say why the model stopped.
        failure: The provider's error, for a failed turn whose error could be read.
        last_entry: The id of its newest entry. A goal can add to a turn that had ended.
    """

    id: str
    status: Status
    failure: Failure | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    last_entry: str | None = None


@attrs.frozen
class Option:
    """One choice that a question offers.

    Attributes:
        value: What stands for it in an answer.
        recommended: Whether the agent recommends it.
    """

    value: Any
    _label: str | None = wire("label", default=None, key="label")
    description: str | None = None
    extra: Mapping[str, Any] = extras()
    recommended: bool = attrs.field(kw_only=True)

    @recommended.default
    def _is_recommended(self) -> bool:
        return self.description == "recommended"

    @property
    def label(self) -> str:
        """What a person sees, and `Answer.choose` takes."""
        return self._label or str(self.value)


def _stage_flag(name: str) -> Any:
    def read(gate: Gate) -> bool:
        return object_at(gate.extra, "context", "stage_state").get(name) is True

    return attrs.Factory(read, takes_self=True)


def _schema_takes(key: str) -> Any:
    return attrs.Factory(lambda gate: key in object_at(gate.schema, "properties"), takes_self=True)


@attrs.frozen(kw_only=True)
class Gate(Storable):
    """A question or an approval that the agent put to its user, read by either client.

    Attributes:
        id: The id to answer it by.
        tag: GJC's word for how it stands, such as `pending`, `accepted` or `quarantined`.
        prompt: The question.
        schema: The JSON Schema of a valid answer. The Coordinator gives none.
        turn_id: The turn that asked it.
        disposition: What became of an accepted answer.
        answerable: Whether it awaits an answer.
        multi: Whether several options may be chosen.
        allow_empty: Whether it may be answered without choosing an option.
        other_allowed: Whether it takes free text.
        clarification_allowed: Whether it may be asked about.
    """

    id: str = wire("gate_id")
    tag: str
    kind: str | None = None
    stage: str | None = None
    title: str | None = wire("context.title", default=None)
    prompt: str | None = wire("context.prompt", "context.title", default=None)
    options: tuple[Option, ...] = ()
    schema: Mapping[str, Any] | None = attrs.field(default=None, repr=False, hash=False)
    created_at: datetime | None = None
    turn_id: str | None = wire("runtime_turn_id", default=None)
    disposition: str | None = wire("post_accept_disposition", default=None)
    extra: Mapping[str, Any] = extras()
    answerable: bool = attrs.Factory(lambda gate: gate.tag == "pending", takes_self=True)
    multi: bool = attrs.field(default=_stage_flag("multi"))
    allow_empty: bool = attrs.field(default=_stage_flag("allow_empty"))
    other_allowed: bool = attrs.field(default=_schema_takes("custom"))
    clarification_allowed: bool = attrs.field(default=_schema_takes("question"))

    def to_dict(self) -> dict[str, Any]:
        """Return the document as plain data."""
        return QuestionDocument(self).to_dict()

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Gate:
        """Read what `to_dict` returned, in this release or an earlier one."""
        return QuestionDocument.from_dict(document).question


def gate_from_version_1(question: JsonObject) -> JsonObject:
    """Upgrade the Coordinator's question, which had a shape of its own."""
    options = [option | {"value": option["id"]} for option in question.get("options", ())]
    extra = question.get("extra", {}) | {"session_id": question["session_id"]}
    return question | {
        "tag": question["status"],
        "options": options,
        "schema": None,
        "extra": extra,
    }


@attrs.frozen
class QuestionDocument(Document):
    """One question. It lies under a key, since it has a `schema` of its own."""

    schema: ClassVar[str] = "gjc-sdk.question"
    version: ClassVar[int] = 2
    _upgrades: ClassVar = {1: lambda body: {"question": gate_from_version_1(body)}}

    question: Gate
