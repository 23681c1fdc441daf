"""Which turns of a session's history have not been reported yet. No I/O.

The history is the record that nothing can slip past: however short a turn was, and however long
nobody looked, its messages are there. A watcher keeps the id of the last message that it has
accounted for, and reports each turn that has ended after it.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import attrs

from gjc_sdk._base.json import JsonObject, text_at
from gjc_sdk.core import Entry, PastTurn, Status, closes, judged_by, past_turn, split_turns

START = ""
"""The position before a history's first message."""

# GJC also records its own reminders, and a person's shell commands. Neither starts a turn.
_ROLES = ("user", "assistant", "toolResult")
# GJC shortens a long reply in its events.
_COMPARED = 200


class Backlog(NamedTuple):
    """The part of a history that has not been reported.

    Attributes:
        turns: Its messages, by turn. Every turn but the last is over.
        after: The message before them.
        gap: Whether messages may be missing between the watcher's position and these.
    """

    turns: list[list[Entry]]
    after: Entry | None
    gap: bool


@attrs.frozen(kw_only=True)
class News:
    """What one reading of a history adds.

    Attributes:
        ended: The turns to report, oldest first.
        position: The last message that is accounted for once they are reported.
        open_entry: The newest message of a turn that has not ended.
        tool: The name of the tool that this turn is running.
    """

    ended: tuple[PastTurn, ...]
    position: Entry | None
    gap: bool
    open_entry: str | None
    tool: str | None


def backlog(
    history: Sequence[Entry],
    position: str | None,
    position_at: datetime,
    *,
    is_running: bool = False,
    lacks_start: bool = False,
) -> Backlog:
    """Find what follows a position. If the history does not have it, its time stands in."""
    entries = [entry for entry in history if entry.role in _ROLES]
    ids = [entry.id for entry in entries]
    if position in ids:
        start, gap = ids.index(position) + 1, False
    elif position == START:
        start, gap = 0, lacks_start
    else:
        old = split_turns(entries)
        if is_running and old and past_turn(old[-1]).status == Status.RUNNING:
            old.pop()
        while old and (at := old[-1][-1].at) is not None and at > position_at:
            old.pop()
        start = sum(map(len, old))
        gap = position is not None or (lacks_start and not start)
    return Backlog(split_turns(entries[start:]), entries[start - 1] if start else None, gap)


def judged(turns: Sequence[list[Entry]], ends: Sequence[JsonObject]) -> list[PastTurn]:
    """Judge turns whose messages do not say how they ended, by the host's recent `ends`.

    An end does not name its turn, so the two lists are paired from the newest back, for as long
    as each pair fits. An older turn stays `unknown`.
    """
    found, ends = [past_turn(turn) for turn in turns], list(ends)
    for index in reversed(range(len(turns))):
        if found[index].status == Status.RUNNING and index == len(turns) - 1:
            continue
        if found[index].status != Status.UNKNOWN or not ends:
            break
        end, reply = ends.pop(), (turns[index][-1].text or "").strip()
        turn, told = judged_by(end, turns[index]), (text_at(end, "finalText") or "").strip()
        # A model can fail in the middle of a message, but only the newest pair is sure enough.
        may_differ = index == len(turns) - 1 and not told and turn.status != Status.NO_RESULT
        if not may_differ and reply[:_COMPARED] != told[:_COMPARED]:
            break
        found[index] = turn
        if sum(closes(entry, None) for entry in turns[index]) > 1:
            break  # It may have had several runs, each with an end of its own.
    return found


def news_of(found: Backlog, ended: Sequence[PastTurn]) -> News:
    """Sum up a backlog whose first turns have ended in these ways."""
    current = [entry for turn in found.turns[len(ended) :] for entry in turn]
    answered = {entry.tool_call_id for entry in current}
    running = [call for entry in current for call in entry.calls if call.id not in answered]
    return News(
        # A turn that is over and has no last word was broken off.
        ended=tuple(
            attrs.evolve(turn, status=Status.UNKNOWN) if turn.status == Status.RUNNING else turn
            for turn in ended
        ),
        position=found.turns[len(ended) - 1][-1] if ended else found.after,
        gap=found.gap,
        open_entry=current[-1].id if current else None,
        tool=running[0].name if running else None,
    )
