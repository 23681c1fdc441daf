"""Every live session at a glance, those that need a person first."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, get_args

import attrs

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.records import Result, from_plain
from gjc_sdk._base.time import Deadline, now
from gjc_sdk.core import (
    FAILURES,
    NO_BROKER,
    Field,
    Gate,
    Label,
    Place,
    Reader,
    Reason,
    Scope,
    Session,
    Sessions,
    Snapshot,
    SnapshotOptions,
    State,
    branch_of,
    candidates,
    carry_over,
    derive,
    locate,
    names,
    narrow,
    recipe,
    rows_by_id,
)
from gjc_sdk.errors import GjcError
from gjc_sdk.storage.task_folders import task_names, uncapped_tasks

Group = Literal["needs_you", "failed", "unreadable", "working", "idle"]

# Each cell that is a snapshot's field as it stands.
_COPIED = {
    "state": "state",
    "title": "metadata.name",
    "tool": "activity.tool",
    "jobs": "jobs.awaited",
    "last_turn": "activity.last_turn",
    "quiet_since": "activity.last_message_at",
    "todos": "todos.progress",
    "context": "context.percent",
    "cost": "stats.cost",
}
_HEAD = "git HEAD"
# A session that is this slow counts as unreadable, so that a glance stays a glance.
_ANSWER_SECONDS = 5.0


@attrs.frozen(kw_only=True)
class OverviewRow:
    """One session of an overview.

    Attributes:
        name: The shortest `@name` that fits only this session.
        repo: Its repository's main checkout.
        task: The name of the queue's task that it works on, if any.
        group: `needs_you`, `failed`, `unreadable`, `working` or `idle`.
        problem: Why it could not be read.
        fields: Its labelled `state`, `title`, `branch`, `question`, `tool`, `jobs`,
            `last_turn`, `quiet_since`, `todos`, `context` (in percent) and `cost`.
    """

    session_id: str
    name: str
    repo: str
    cwd: str
    task: str | None = None
    group: Group
    problem: str | None = None
    fields: Mapping[str, Field[Any]]


@attrs.frozen(kw_only=True)
class Overview(Result):
    """The live sessions of a scope. Iterate over it. It is true only if all could be read.

    Attributes:
        running: How many sessions are live. With no broker that is an inferred 0.
        total_cost: What they have cost. It is `partial` if a session's cost is, or is missing.
    """

    schema: ClassVar[str] = "gjc-sdk.overview"

    scope: str
    observed_at: datetime
    sessions: tuple[OverviewRow, ...]
    running: Field[int]
    total_cost: Field[float]
    warnings: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether the whole list, and every session in it, could be read."""
        return not self.running.partial and all(row.problem is None for row in self.sessions)

    def __iter__(self) -> Iterator[OverviewRow]:
        return iter(self.sessions)

    def __len__(self) -> int:
        return len(self.sessions)

    @classmethod
    def _from_body(cls, body: Mapping[str, Any]) -> Self:
        def typed(row: OverviewRow, plain: JsonObject) -> OverviewRow:
            kinds: dict[str, Any] = {"branch": str | None, "question": Gate | None}
            kinds |= {cell: recipe.table()[name].kind for cell, name in _COPIED.items()}
            cells = plain["fields"].items()
            fields = {name: Field._from_plain(cell, kinds.get(name, Any)) for name, cell in cells}
            return attrs.evolve(row, fields=fields)

        loose = from_plain(body, cls)
        return attrs.evolve(loose, sessions=tuple(map(typed, loose.sessions, body["sessions"])))


async def read_overview(
    reader: Reader,
    scope: Scope,
    previous: Overview | None,
    timeout: float | None,
    default: float,
    *also: Place,
) -> Overview:
    """`timeout` is for the listing and for each session, as `default` is if there is none."""
    started_at = now()
    try:
        everything = await reader.everything(Deadline(timeout or default), *also)
    except GjcError as error:
        if error.code != NO_BROKER:
            raise
        none: Field[Any] = Field.inferred(0, recipe.ROW, now(), Reason.NO_BROKER)
        return Overview(scope=scope, observed_at=now(), sessions=(), running=none, total_cost=none)
    listing, router = narrow(everything, reader.repo, scope, *also), reader.router
    claims = rows_by_id(listing)
    # A process with no endpoint is the broker's bookkeeping, and no session.
    ids = [id for id in candidates(listing) if claims[id][0].endpoint_generation != 0]
    dialect = await router.program.dialect(Deadline(default))
    resting = _resting(previous, claims) if dialect.hosts_exit else {}
    if timeout is None:
        glance = 2 * router.allowing_for_load(_ANSWER_SECONDS)  # The activity gets as much again.
        timeout = min(default, glance) if router.way is router.resident else default
    snapshots, errors = await reader.snapshots_of(
        [claims[id] for id in ids if id not in resting],
        started_at,
        timeout,
        SnapshotOptions(activity=True),
    )
    cells = {id: resting[id] for id in ids if id in resting}
    cells |= {snapshot.session_id: _cells(snapshot) for snapshot in snapshots}
    cells |= {id: _unread(error.code) for id, error in errors.items()}
    problems = {id: error.message for id, error in errors.items()}
    problems |= {s.session_id: _problem(s) for s in snapshots if not s.state.has_value}
    titles = {id: _last_known(cells[id]["title"]) for id in ids}
    for row in () if previous is None else previous.sessions:
        if row.session_id in problems:  # A person still wants to know which one hangs.
            cell = cells[row.session_id]
            cell["title"] = carry_over(cell["title"], row.fields["title"])
    named = names.names_for((s.id for s in everything if not s.deleted), titles)
    tasks = functools.cache(task_names)
    rows = [_row(claims[id][0], named[id], cells[id], problems.get(id), tasks) for id in ids]
    rows.sort(key=lambda row: (get_args(Group).index(row.group), row.repo, row.name))
    warnings = tuple(dict.fromkeys((*listing.warnings, *sorted(router.program.notes))))
    places = {place.common_dir for row in rows if row.task and (place := locate(row.cwd))}
    warnings += tuple(warning for place in sorted(places) for warning in uncapped_tasks(place))
    if scope == "all" and not dialect.lists_terminals:
        warnings += ("This GJC shows a terminal's session only from that session's repository.",)
    return _totalled(listing, tuple(rows), warnings)


def _resting(
    previous: Overview | None, claims: Mapping[str, list[Session]]
) -> dict[str, dict[str, Field[Any]]]:
    """Carry over the sessions that were idle and are listed so. A query would keep them alive."""
    kept = {}
    for row in () if previous is None else previous.sessions:
        listed = claims.get(row.session_id, [])
        was_idle = row.fields["state"].has_value and row.fields["state"].value == State.IDLE
        if was_idle and len(listed) == 1 and listed[0].activity == "idle":
            cells = {name: cell.as_stale(Reason.CARRIED_OVER) for name, cell in row.fields.items()}
            # The row can be a minute late.
            state = Field.inferred(State.IDLE, recipe.ROW, now(), Reason.ESTIMATE)
            kept[row.session_id] = cells | {"state": state}
    return kept


def _last_known(title: Field[str]) -> Field[str]:
    if title.reason != Reason.CARRIED_OVER:
        return title
    return Field.inferred(title.value, title.source, title.observed_at, Reason.ESTIMATE)


def _cells(snapshot: Snapshot) -> dict[str, Field[Any]]:
    cells = {cell: snapshot.fields[name] for cell, name in _COPIED.items()}
    first = derive(lambda gates: gates[0] if gates else None, snapshot.fields, "gates.pending")
    return cells | {"question": first}


def _unread(code: str) -> dict[str, Field[Any]]:
    return dict.fromkeys([*_COPIED, "question"], Field.unavailable(recipe.ROW, now(), code))


def _problem(snapshot: Snapshot) -> str:
    codes = [error["code"] for error in snapshot.errors.values()]
    if {"timeout", "not_answering"} & {*codes}:
        return "It does not answer. Its host may be frozen or overloaded."
    if not codes and snapshot.jobs.running.reason == Reason.RESOURCE_GONE:
        return "It lists no jobs, and a subagent that it started may still be at work."
    return f"Its state could not be read ({next(iter(codes), snapshot.state.reason)})."


def _row(
    session: Session,
    name: str,
    cells: dict[str, Field[Any]],
    problem: str | None,
    tasks: Callable[[Path], Mapping[str, str]],
) -> OverviewRow:
    place = locate(session.cwd)
    try:
        branch: Field[str | None] = Field.confirmed(branch_of(place), _HEAD, now())
    except (OSError, ValueError):
        branch = Field.unknown(_HEAD, now(), Reason.UNREADABLE)
    state, last = cells["state"], cells["last_turn"]
    has_failed = last.has_value and last.value is not None and last.value.status in FAILURES
    group: Group = "failed" if has_failed else "idle"
    if not state.has_value:
        group = "unreadable"
    elif state.value != State.IDLE:
        group = "needs_you" if state.value == State.WAITING_FOR_ANSWER else "working"
    return OverviewRow(
        session_id=session.id,
        name=name,
        repo=str(place.main_checkout) if place else session.cwd,
        cwd=session.cwd,
        task=tasks(place.common_dir).get(session.id) if place else None,
        group=group,
        problem=problem,
        fields=cells | {"branch": branch},
    )


def _totalled(
    listing: Sessions, rows: tuple[OverviewRow, ...], warnings: tuple[str, ...]
) -> Overview:
    at, is_whole = now(), listing.complete and not listing.unreadable
    costs = [row.fields["cost"] for row in rows if row.fields["cost"].has_value]
    are_whole = sum(not cost.partial for cost in costs) == len(rows)
    reason = Reason.DERIVED if is_whole and are_whole else Reason.PARTIAL
    total = Field.inferred(sum(cost.value for cost in costs), recipe.STATS, at, reason)
    stale = next((cost.reason for cost in costs if cost.label is Label.STALE), None)
    return Overview(
        scope=listing.scope,
        observed_at=at,
        sessions=rows,
        running=Field.inferred(
            len(rows), recipe.ROW, at, Reason.DERIVED if is_whole else Reason.PARTIAL
        ),
        total_cost=total.as_stale(stale) if stale else total,
        warnings=warnings,
    )
