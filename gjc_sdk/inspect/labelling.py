"""From one source's answer to labelled fields, by the recipe. No I/O."""

from __future__ import annotations

import typing
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.records import ABSENT, MISFIT, from_wire, leftovers, readable, value_at
from gjc_sdk._base.text import looks_secret, scrub
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.classify.rules import (
    awaited_jobs,
    derive,
    derive_state,
    label_cost,
    label_list,
    lower_bound,
    subagents_in,
)
from gjc_sdk.errors import CommandError, GjcError
from gjc_sdk.inspect import recipe
from gjc_sdk.inspect.paging import Page
from gjc_sdk.inspect.recipe import Row
from gjc_sdk.inspect.records import count_progress
from gjc_sdk.transport.dialect import Dialect
from gjc_sdk.transport.resident import ENDPOINTS

Fields = dict[str, Field[Any]]

SYSTEM_PROMPT = "context.system_prompt"


class Reading(NamedTuple):
    """One source's fields, what they left over, and the error if the source failed."""

    fields: Fields
    extra: JsonObject
    error: GjcError | None = None


def fields_in(readings: Mapping[str, Reading]) -> Fields:
    return {name: field for reading in readings.values() for name, field in reading.fields.items()}


def is_missing(error: GjcError) -> bool:
    """Say whether GJC reported that the thing asked for does not exist."""
    return isinstance(error, CommandError) and (
        error.code == "resource_gone" or "sdk_resource_gone" in error.diagnostics
    )


def label_failure(source: str, error: GjcError, at: datetime, *, dialect: Dialect) -> Reading:
    rows = recipe.read_from(source)
    if source == recipe.GOAL and not dialect.has_goal_answer and is_missing(error):
        # This GJC has no answer for "no goal" but this error.
        no_goal = Field.inferred(None, source, at, Reason.RESOURCE_GONE)
        absent = Field.unknown(source, at, Reason.ABSENT)
        return Reading({row.name: no_goal if _describes_goal(row) else absent for row in rows}, {})
    if source == recipe.JOBS and is_missing(error):  # A terminal's host keeps no list of them.
        unlisted = Field.unknown(source, at, Reason.RESOURCE_GONE)
        return Reading({row.name: unlisted for row in rows}, {})
    failed = Field.unavailable(source, at, error.code)
    return Reading({row.name: failed for row in rows}, {}, error)


def label_terminal(cwd: str, at: datetime) -> Reading:
    """Label the row of a session that the broker does not list, and that has just answered."""
    fields = {
        row.name: Field.unknown(row.source, at, Reason.NOT_LISTED)
        for row in recipe.read_from(recipe.ROW)
    }
    fields["session.live"] = Field.inferred(True, recipe.METADATA, at, Reason.DERIVED)
    fields["session.cwd"] = Field.inferred(cwd, ENDPOINTS, at, Reason.DERIVED)
    return Reading(fields, {})


def label_page(source: str, page: Page, *, redacted: bool) -> Reading:
    rows = recipe.read_from(source)
    if page.keyed:
        return _all_unknown(rows, page, Reason.WRONG_TYPE)
    if rows[0].select is not None:
        return _label_records(rows, page)
    if not page.items:
        return _all_unknown(rows, page, Reason.ABSENT if page.whole else Reason.PARTIAL)
    item = page.items[0]
    if len(page.items) > 1 or not isinstance(item, dict):
        return _all_unknown(rows, page, Reason.WRONG_TYPE)
    if source == recipe.GOAL and item.get("reason") == "goal_state_unavailable":
        return _all_unknown(rows, page, Reason.UNREADABLE)

    fields = {row.name: _label_value(row, item, page, redacted) for row in rows}
    taken = [
        path
        for row in rows
        if fields[row.name].reason != Reason.WRONG_TYPE or row.name == SYSTEM_PROMPT
        for path in row.paths
    ]
    if source == recipe.STATS:
        fields["stats.cost"] = label_cost(fields)
    return Reading(fields, scrub(leftovers(item, taken), keep_text=True))


def with_derived(fields: Mapping[str, Field[Any]]) -> Fields:
    """Add the derived fields, and put all in the recipe's order."""
    result = {**fields, "state": derive_state(fields), "jobs.awaited": awaited_jobs(fields)}
    delegated = fields["activity.delegated"]
    if subagents_in(fields) or (delegated.has_value and delegated.value):
        result["stats.cost"] = lower_bound(fields["stats.cost"])
    phases = fields["todos.phases"]
    result["todos.progress"] = (
        Field.unknown(phases.source, phases.observed_at, Reason.PARTIAL, ("todos.phases",))
        if phases.partial
        else derive(count_progress, fields, "todos.phases")
    )
    # Derived even where GJC gives the count, so that both transports say the same.
    tokens = derive(_tokens_in_use, fields, "context.percent", "context.window")
    if tokens.has_value or not fields["context.tokens"].has_value:
        result["context.tokens"] = tokens
    return {name: result[name] for name in recipe.table()}


def _tokens_in_use(percent: float, window: int) -> int:
    numerator, denominator = percent.as_integer_ratio()
    # In whole numbers, since a float product can overflow.
    return (numerator * window + 50 * denominator) // (100 * denominator)


def _all_unknown(rows: tuple[Row, ...], page: Page, reason: Reason) -> Reading:
    field = Field.unknown(rows[0].source, page.at, reason)
    # The context's raw items are left out, because they hold the system prompt.
    keep = page.items and rows[0].source != recipe.CONTEXT
    return Reading(
        {row.name: field for row in rows},
        {"items": scrub(page.items, keep_text=True)} if keep else {},
    )


def _describes_goal(row: Row) -> bool:
    return row.paths[0].startswith("goal.")


def _label_records(rows: tuple[Row, ...], page: Page) -> Reading:
    records, misfits = readable(page.items, typing.get_args(rows[0].kind)[0])
    whole = page.whole and not misfits
    fields: Fields = {}
    for row in rows:
        chosen = tuple(filter(row.select, records))
        if misfits and not chosen:
            fields[row.name] = Field.unknown(row.source, page.at, Reason.WRONG_TYPE)
        else:
            fields[row.name] = label_list(chosen, row.source, page.at, whole=whole)
    return Reading(fields, {"items": scrub(misfits, keep_text=True)} if misfits else {})


def _label_value(row: Row, item: JsonObject, page: Page, redacted: bool) -> Field[Any]:
    source, at = row.source, page.at
    found = (value_at(item, path) for path in row.paths)
    raw = next((value for value in found if value is not ABSENT), ABSENT)
    if _describes_goal(row) and item.get("goal", ABSENT) is None:
        value = None
    elif raw is ABSENT and row.omitted is not None:
        value = row.omitted
    elif raw is ABSENT:
        was_removed = redacted and looks_secret(row.paths[0])
        reason = Reason.REDACTED if was_removed else Reason.ABSENT
        return Field.unknown(source, at, reason if page.whole else Reason.PARTIAL)
    elif raw is None and (_describes_goal(row) or type(None) not in typing.get_args(row.kind)):
        return Field.unknown(source, at, Reason.NULL)
    else:
        try:
            value = from_wire(scrub(raw, keep_text=True), row.kind)
        except MISFIT:
            return Field.unknown(source, at, Reason.WRONG_TYPE)
    if not page.whole:
        return Field.inferred(value, source, at, Reason.PARTIAL)
    if row.estimate:
        return Field.inferred(value, source, at, Reason.ESTIMATE)
    return Field.confirmed(value, source, at)
