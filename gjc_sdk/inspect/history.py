"""A session's turns, whoever started them, and what it is doing now.

The transcript does not say why the model stopped, and a prompt's record hides the provider's error.
The session's tree of entries has both, but it is one item, so it can be read only while it fits
into one page and is not nested too deeply, which is for about 60 messages. After that we have the
transcript, and the host's recent events.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import attrs

from gjc_sdk._base.json import JsonObject, list_at, object_at, text_at
from gjc_sdk._base.records import MISFIT, from_wire, wire
from gjc_sdk._base.time import now
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.classify.judge import Facts, judge
from gjc_sdk.classify.status import Failure, Status, failure_of
from gjc_sdk.errors import GjcError
from gjc_sdk.inspect import recipe
from gjc_sdk.inspect.jobs import starts_of_subagents
from gjc_sdk.inspect.labelling import Fields, label_page
from gjc_sdk.inspect.paging import Pager
from gjc_sdk.inspect.records import Job, PastTurn
from gjc_sdk.inspect.replies import closes, replies_in
from gjc_sdk.inspect.transcript import Entry, entries_of, read_entries
from gjc_sdk.transport.envelope import TREE
from gjc_sdk.transport.stream import REPLAY, ends_turn

JOBS = recipe.JOBS


@attrs.frozen(kw_only=True)
class Ending:
    """The end of one message of the agent's. `stop_reason` is the model's own word."""

    stop_reason: str = wire("stopReason")
    status: int | None = wire("errorStatus", "transportFailure.status", default=None)
    code: str | None = wire("transportFailure.providerCode", default=None)
    message: str | None = wire("errorMessage", default=None)


def ending_of(entry: Entry) -> Ending | None:
    """Return how a message ended. An entry of the transcript does not say."""
    with suppress(*MISFIT):
        return from_wire(dict(entry.extra), Ending)
    return None


async def read_tree(pager: Pager) -> Field[tuple[Entry, ...]]:
    """Read every message with its ending, oldest first."""
    try:
        page = await pager.read(TREE)
    except GjcError as error:
        return Field.unavailable(TREE, now(), error.code)
    records = sorted(_records_in(page.items), key=lambda record: str(record.get("timestamp")))
    entries, whole = entries_of(records)
    if not (page.whole and whole and records):
        return Field.unknown(TREE, page.at, Reason.PARTIAL if page.items else Reason.ABSENT)
    return Field.confirmed(entries, TREE, page.at)


def _records_in(nodes: list[Any]) -> Iterator[dict[str, Any]]:
    for node in map(object_at, nodes):
        yield object_at(node, "entry")
        yield from _records_in(list_at(node, "children"))


async def read_ending(pager: Pager, entry: Entry, source: str) -> Field[Ending]:
    """Find out how one of the agent's messages ended, which came from `source`."""
    if (ending := ending_of(entry)) is not None:
        return Field.confirmed(ending, source, now())
    tree = await read_tree(pager)
    if not tree.has_value:
        return Field(tree.label, TREE, tree.observed_at, (), tree.reason)
    found = next((ending_of(other) for other in tree.value if other.id == entry.id), None)
    if found is None:
        return Field.unknown(TREE, tree.observed_at, Reason.ABSENT)
    return Field.confirmed(found, TREE, tree.observed_at)


async def read_history(pager: Pager) -> Field[tuple[Entry, ...]]:
    """Read every message: with its ending while that can be had, and else from the transcript."""
    tree = await read_tree(pager)
    if tree.reason in ("timeout", "not_answering") or tree.has_value:
        return tree
    try:
        return await read_entries(pager)
    except GjcError as error:
        return Field.unavailable(recipe.HISTORY, now(), error.code)


def split_turns(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Group the entries by turn. A user's message that follows a tool's result only steers."""
    turns: list[list[Entry]] = []
    for entry in entries:
        if not turns or (entry.role == "user" and turns[-1][-1].role == "assistant"):
            turns.append([])
        turns[-1].append(entry)
    return turns


def past_turn(entries: Sequence[Entry]) -> PastTurn:
    first, last = entries[0], entries[-1]
    turn = PastTurn(id=first.id, status=Status.RUNNING, started_at=first.at, last_entry=last.id)
    ending = ending_of(last)
    was_cut = ending is not None and ending.stop_reason in ("aborted", "error")
    if not (was_cut or closes(last, None)):
        return turn
    failure = None
    if ending is not None and ending.stop_reason == "error":
        failure = failure_of(ending.status, ending.code, ending.message, last.at)
    ended = attrs.evolve(turn, ended_at=last.at)
    return _judged(ended, entries, ending.stop_reason if ending else None, failure)


def _judged(
    turn: PastTurn, entries: Sequence[Entry], stop_reason: str | None, failure: Failure | None
) -> PastTurn:
    has_reply = bool(replies_in(entries, TREE, now()).reply.get("").strip())
    facts = Facts(ended=True, stop_reason=stop_reason, failure=failure, has_reply=has_reply)
    return attrs.evolve(turn, status=judge(facts).status, failure=failure)


async def with_replayed_end(pager: Pager, entries: Sequence[Entry]) -> PastTurn:
    """Judge the newest ended turn. Where its entries do not say how it ended, the host may."""
    turn = past_turn(entries)
    if turn.status != Status.UNKNOWN:
        return turn
    ends = await replayed_ends(pager)
    return judged_by(ends[-1], entries) if ends else turn


async def replayed_ends(pager: Pager) -> list[JsonObject]:
    """Read the ends of turns among the host's recent events, oldest first. A failure gives none."""
    try:
        replay = (await pager.stream()).replay
        frame = await pager.router.answered(REPLAY, lambda own: replay(0, own), pager.deadline)
    except GjcError:
        return []
    events = [object_at(event, "payload") for event in list_at(frame, "events")]
    return [event for event in events if ends_turn(event)]


def judged_by(end: JsonObject, entries: Sequence[Entry]) -> PastTurn:
    """Judge a turn by the host's event for its end."""
    turn = past_turn(entries)
    outcome = object_at(end, "outcome")
    if end.get("type") != "agent_failed" and outcome.get("kind") != "failed":
        return _judged(turn, entries, text_at(outcome, "reason"), turn.failure)
    return _judged(turn, entries, "failed", _diagnosed(outcome))


def _diagnosed(outcome: dict[str, Any]) -> Failure | None:
    diagnostic = object_at(outcome, "providerDiagnostic")
    status, code = (
        diagnostic.get("httpStatus"),
        text_at(diagnostic, "code") or text_at(diagnostic, "category"),
    )
    status = status if type(status) is int else None
    return failure_of(status, code, None) if status or code else None


async def read_jobs(pager: Pager) -> Field[tuple[Job, ...]]:
    """Read the jobs that are running."""
    page = await pager.read(recipe.JOBS)
    return label_page(recipe.JOBS, page, redacted=False).fields["jobs.running"]


async def read_activity(pager: Pager, streaming: Field[bool]) -> Fields:
    """Read the snapshot's `activity` fields, all but the jobs."""
    history = await read_history(pager)
    source, at = history.source, history.observed_at
    names = ("tool", "tool_since", "last_turn", "last_message_at", "delegated")
    if history.partial or not history.has_value:
        unread = Field.unknown(source, at, Reason.PARTIAL) if history.has_value else history
        return {f"activity.{name}": unread for name in names}
    entries, turns = history.value, split_turns(history.value)
    values: dict[str, object] = {"last_message_at": entries[-1].at if entries else None}
    values["delegated"] = bool(starts_of_subagents(entries))
    if streaming.has_value:
        current = turns[-1] if turns and streaming.value else []
        finished = {entry.tool_call_id for entry in current}
        running = [(c, e.at) for e in current for c in e.calls if c.id not in finished]
        values["tool"], values["tool_since"] = running[0] if running else (None, None)
        # A prompt enters the history only once its turn has started.
        is_open = bool(current) and past_turn(current).status == Status.RUNNING
        ended = turns[: -1 if is_open else None]
        values["last_turn"] = await with_replayed_end(pager, ended[-1]) if ended else None
        if isinstance(last := values["last_turn"], PastTurn) and last.status == Status.RUNNING:
            values["last_turn"] = attrs.evolve(last, status=Status.UNKNOWN)  # It was broken off.
    missing = Field.unknown(source, at, Reason.INPUTS_MISSING, ("context.streaming",))
    return {
        f"activity.{name}": Field.inferred(values[name], source, at, Reason.DERIVED)
        if name in values
        else missing
        for name in names
    }
