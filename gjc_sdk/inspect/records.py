"""The structured values inside a snapshot. Statuses and kinds are open sets of text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol

import attrs

from gjc_sdk._base.json import object_at
from gjc_sdk._base.records import Argument, extras, wire
from gjc_sdk._base.text import scrub
from gjc_sdk.classify.status import Failure, StatusName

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
        label: What it runs, such as its command.
    """

    id: str
    kind: str | None = wire("type", default=None)
    status: str | None = None
    label: str | None = None
    started_at: datetime | None = wire("startTime", default=None)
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
    status: StatusName
    failure: Failure | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    last_entry: str | None = None


class AnyOption(Protocol):
    """What an option has, be it a gate's or one of the Coordinator's."""

    @property
    def label(self) -> str | None: ...
    @property
    def value(self) -> Any: ...
    @property
    def recommended(self) -> bool: ...


class AnyQuestion(Protocol):
    """What a question has, be it a `Gate` or the Coordinator's `Question`."""

    @property
    def id(self) -> str: ...
    @property
    def prompt(self) -> str | None: ...
    @property
    def kind(self) -> str | None: ...
    @property
    def options(self) -> Sequence[AnyOption]: ...
    @property
    def multi(self) -> bool: ...
    @property
    def allow_empty(self) -> bool: ...
    @property
    def other_allowed(self) -> bool: ...
    @property
    def clarification_allowed(self) -> bool: ...
    @property
    def answerable(self) -> bool: ...


@attrs.frozen
class Option:
    """One choice that a gate offers."""

    value: Any
    label: str | None = None
    description: str | None = None
    extra: Mapping[str, Any] = extras()

    @property
    def recommended(self) -> bool:
        """Whether the agent recommends it."""
        return self.description == "recommended"


@attrs.frozen(kw_only=True)
class Gate(Argument):
    """A question or an approval that the agent put to its user.

    Attributes:
        id: The id to answer it by.
        tag: `pending`, `accepted` or `quarantined`. Only a pending gate awaits an answer.
        prompt: The question.
        schema: The JSON Schema of a valid answer.
        disposition: What became of an accepted answer.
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

    @property
    def answerable(self) -> bool:
        """Whether it awaits an answer."""
        return self.tag == "pending"

    @property
    def multi(self) -> bool:
        """Whether several options may be chosen."""
        return object_at(self.extra, "context", "stage_state").get("multi") is True

    @property
    def allow_empty(self) -> bool:
        """Whether it may be answered without choosing an option."""
        return object_at(self.extra, "context", "stage_state").get("allow_empty") is True

    @property
    def other_allowed(self) -> bool:
        """Whether it takes free text."""
        return "custom" in object_at(self.schema, "properties")

    @property
    def clarification_allowed(self) -> bool:
        """Whether it may be asked about."""
        return "question" in object_at(self.schema, "properties")
