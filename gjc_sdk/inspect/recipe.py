"""The recipe: every field of a snapshot, with its source, its type and its rule.

This is the one table. Decoding, the JSON document, its schema and the manual all come from it.
"""

from __future__ import annotations

import functools
import typing
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from gjc_sdk.classify.field import Field
from gjc_sdk.classify.rules import State
from gjc_sdk.inspect.records import Gate, Job, PastTurn, Phase, Progress, ToolCall

T = TypeVar("T")

ROW = "session.list"
METADATA = "session.metadata"
CONTEXT = "context.get"
GOAL = "goal.list/get"
TODOS = "todo.list"
GATES = "workflow.gates.list"
STATS = "session.stats"
JOBS = "runtime.jobs.list"

HISTORY = "transcript.list"

QUERIES = (METADATA, CONTEXT, GOAL, TODOS, GATES, JOBS, STATS)


class Spec(Generic[T]):
    """How one field is read. As an attribute of a group, it gives the field itself.

    Args:
        doc: What the field means.
        paths: Where it lies in the query's item; the first path that is present counts.
        select: For a query that gives a list, which of its records belong to this field.
        estimate: It is `inferred` at best.
        omitted: The value that GJC means by leaving the key out.
    """

    def __init__(
        self,
        doc: str,
        *paths: str,
        select: Callable[[Any], bool] | None = None,
        estimate: bool = False,
        omitted: bool | None = None,
    ) -> None:
        self.doc = doc
        self.paths = paths
        self.select = select
        self.estimate = estimate
        self.omitted = omitted

    def __set_name__(self, group: type[Group], attribute: str) -> None:
        self.name = f"{group.prefix}.{attribute}"

    def __get__(self, group: Group, owner: object = None) -> Field[T]:
        return self if group is None else group._fields[self.name]


class Group:
    """The fields of a snapshot that share a source."""

    prefix: ClassVar[str]
    source: ClassVar[str]

    def __init__(self, fields: Mapping[str, Field[Any]]) -> None:
        self._fields = fields

    def __bool__(self) -> bool:
        raise TypeError(f"'{self.prefix}' is a group of fields. Test the value of one of them.")

    def __repr__(self) -> str:
        names = [name for name, spec in vars(type(self)).items() if isinstance(spec, Spec)]
        return f"{self.prefix}({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


class SessionFields(Group):
    prefix, source = "session", ROW

    live: Spec[bool] = Spec("The broker counts it as running", "live")
    cwd: Spec[str] = Spec("Its working directory", "locator.cwd", "locator.repo")
    worktree_root: Spec[str | None] = Spec(
        "Its checkout; `None` outside Git", "locator.worktreeRoot"
    )
    state_root: Spec[str] = Spec("Where GJC keeps its state", "locator.stateRoot")
    pid: Spec[int] = Spec("The host's process id", "pid")
    endpoint_generation: Spec[int] = Spec("Rises when the host restarts", "endpointGeneration")
    host_incarnation: Spec[str] = Spec("The host's start identity", "hostIncarnation")
    identity_provenance: Spec[str] = Spec(
        "How the broker tells its host from an earlier one: `composite` or `legacy`",
        "identityProvenance",
    )
    activity: Spec[str] = Spec(
        "`active` or `idle`, up to a minute late; always `active` before GJC 0.17.3",
        "activity.state",
        estimate=True,
    )
    activity_at: Spec[datetime] = Spec("When that was recorded", "activity.at")
    last_heartbeat_at: Spec[datetime] = Spec("The last heartbeat", "lastHeartbeatAt")
    endpoint_modified_at: Spec[datetime] = Spec("When its endpoint was written", "endpointMtimeMs")
    lifecycle_request_id: Spec[str] = Spec("The request that started it", "lifecycleRequestId")
    index_seq: Spec[int] = Spec("Its position in the broker's index", "indexSeq")
    deleted: Spec[bool] = Spec("It was deleted", "deleted")
    ambiguous: Spec[bool] = Spec("Its id is claimed twice", "ambiguous", omitted=False)
    terminal_uncertain: Spec[bool] = Spec(
        "GJC cannot tell how its last start or stop ended", "terminalUncertain", omitted=False
    )


class MetadataFields(Group):
    prefix, source = "metadata", METADATA

    session_id: Spec[str] = Spec("The id that the host itself gives", "sessionId")
    name: Spec[str] = Spec("Its title; absent until it has one", "name")
    cwd: Spec[str] = Spec("The directory that the host itself gives", "cwd")
    kind: Spec[str] = Spec("`main`, or `sub` for a subagent", "kind")


class ContextFields(Group):
    prefix, source = "context", CONTEXT

    streaming: Spec[bool] = Spec("A turn is running, or waits on a question", "isStreaming")
    steering_queue: Spec[int] = Spec("Queued steering messages", "steeringQueueDepth")
    followup_queue: Spec[int] = Spec("Queued follow-up messages", "followupQueueDepth")
    window: Spec[int] = Spec("The model's context window, in tokens", "usage.contextWindow")
    percent: Spec[float] = Spec(
        "How full the window is; may pass 100", "usage.percent", estimate=True
    )
    tokens: Spec[int] = Spec(
        "Tokens in use, from `percent` and `window`", "usage.tokens", estimate=True
    )
    usage_source: Spec[str] = Spec(
        "Where the count is from: `provider_anchor`, `heuristic` or `unknown`", "usage.source"
    )
    system_prompt: Spec[tuple[str, ...]] = Spec(
        "The system prompt, read only when asked for", "systemPrompt"
    )


class GoalFields(Group):
    """The session's goal. The goal's own fields are `None` when there is no goal."""

    prefix, source = "goal", GOAL

    objective: Spec[str | None] = Spec("What it is for; `None` with no goal", "goal.objective")
    status: Spec[str | None] = Spec("`active`, `paused`, `complete` or `dropped`", "goal.status")
    id: Spec[str | None] = Spec("The goal's id", "goal.id")
    tokens_used: Spec[int | None] = Spec(
        "Tokens spent on it; `unknown` on the `cli` transport", "goal.tokensUsed"
    )
    time_used_seconds: Spec[float | None] = Spec("Time spent on it", "goal.timeUsedSeconds")
    created_at: Spec[datetime | None] = Spec("When it was set", "goal.createdAt")
    updated_at: Spec[datetime | None] = Spec("When it last changed", "goal.updatedAt")
    provenance: Spec[Mapping[str, Any] | None] = Spec("Who set it", "goal.provenance")
    enabled: Spec[bool] = Spec("Goal mode is on", "enabled")
    mode: Spec[str] = Spec("`active` or `exiting`", "mode")
    reason: Spec[str] = Spec("Why goal mode is off", "reason")
    message: Spec[str] = Spec("The same, in GJC's words", "message")


class TodoFields(Group):
    prefix, source = "todos", TODOS

    phases: Spec[tuple[Phase, ...]] = Spec("The todos, by phase", select=lambda _: True)
    progress: Spec[Progress] = Spec("The todos counted; needs the whole of `phases`")


def _is_orphaned(gate: Gate) -> bool:
    lost = gate.tag != "pending" and gate.disposition == "continuation_lost"
    return lost or gate.tag == "quarantined"


class GateFields(Group):
    prefix, source = "gates", GATES

    pending: Spec[tuple[Gate, ...]] = Spec(
        "Gates that await an answer", select=lambda gate: gate.tag == "pending"
    )
    orphaned: Spec[tuple[Gate, ...]] = Spec(
        "Quarantined gates, and those whose continuation was lost", select=_is_orphaned
    )
    other: Spec[tuple[Gate, ...]] = Spec(
        "Accepted gates, and those with an unfamiliar tag",
        select=lambda gate: gate.tag != "pending" and not _is_orphaned(gate),
    )


class StatsFields(Group):
    prefix, source = "stats", STATS

    input: Spec[int] = Spec("Input tokens", "input")
    output: Spec[int] = Spec("Output tokens", "output")
    cache_read: Spec[int] = Spec("Tokens read from the cache", "cacheRead")
    cache_write: Spec[int] = Spec("Tokens written to the cache", "cacheWrite")
    premium_requests: Spec[float] = Spec("Premium requests", "premiumRequests")
    cost: Spec[float] = Spec(
        "Cost as GJC sums it, in no stated currency; `partial` if a subagent is seen to have run",
        "cost",
    )


class JobFields(Group):
    prefix, source = "jobs", JOBS

    running: Spec[tuple[Job, ...]] = Spec("The commands and subagents that run", "running")
    recent: Spec[tuple[Job, ...]] = Spec("The last five that ended, for five minutes", "recent")
    undelivered: Spec[int] = Spec("Results that have yet to reach the agent", "delivery.queued")
    undelivered_ids: Spec[tuple[str, ...]] = Spec("Their jobs' ids", "delivery.pendingJobIds")
    delivering: Spec[bool] = Spec("One is on its way", "delivery.delivering")
    lost: Spec[int] = Spec("Results that GJC gave up delivering", "delivery.deadLettered")
    awaited: Spec[tuple[Job, ...]] = Spec("The jobs that count as work, unlike a server")


class ActivityFields(Group):
    """What the session is doing. These cost further queries, and are read only on request."""

    prefix, source = "activity", HISTORY

    tool: Spec[ToolCall | None] = Spec("The tool that is running; `None` if none is")
    tool_since: Spec[datetime | None] = Spec("When the agent called it")
    jobs: Spec[tuple[Job, ...]] = Spec("The same as `jobs.running`")
    delegated: Spec[bool] = Spec("The agent has started a subagent, however long ago")
    last_turn: Spec[PastTurn | None] = Spec("How the last finished turn ended; `None` before one")
    last_message_at: Spec[datetime | None] = Spec("When the newest message was saved")


_GROUPS = (
    SessionFields,
    MetadataFields,
    ContextFields,
    GoalFields,
    TodoFields,
    GateFields,
    StatsFields,
    JobFields,
    ActivityFields,
)


class Row(NamedTuple):
    """One line of the table."""

    name: str
    source: str
    kind: Any
    doc: str
    paths: tuple[str, ...] = ()
    select: Callable[[Any], bool] | None = None
    estimate: bool = False
    omitted: bool | None = None

    @property
    def derived(self) -> bool:
        return not self.paths and self.select is None


@functools.cache
def table() -> Mapping[str, Row]:
    """Every field by its dotted name, in the order in which it is reported."""
    rows = [
        Row("state", CONTEXT, State, "What it is doing, from the gates, context, goal and jobs")
    ]
    for group in _GROUPS:
        hints = typing.get_type_hints(group)
        rows += [
            Row(source=group.source, kind=typing.get_args(hints[attribute])[0], **vars(spec))
            for attribute, spec in vars(group).items()
            if isinstance(spec, Spec)
        ]
    return {row.name: row for row in rows}


@functools.cache
def read_from(source: str) -> tuple[Row, ...]:
    """The fields that one source gives directly."""
    return tuple(row for row in table().values() if row.source == source and not row.derived)
