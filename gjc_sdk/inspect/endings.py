"""How a model call ended, read from the session's tree of entries.

A prompt's record hides the provider's error, and a terminal session's may lack a stop reason.
The tree has both. It is one item, so it can be read only while it fits into one page.
"""

from __future__ import annotations

import json
from typing import Any

import attrs

from gjc_sdk._base.json import JsonObject, list_at, object_at
from gjc_sdk._base.records import MISFIT, from_wire, wire
from gjc_sdk._base.time import now
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.errors import GjcError
from gjc_sdk.inspect.paging import Pager

TREE = "session.branch_candidates"

_NODE = '{"entry":'


@attrs.frozen(kw_only=True)
class Ending:
    """The end of one message of the agent's. `stop_reason` is the model's own word."""

    stop_reason: str = wire("stopReason")
    status: int | None = wire("errorStatus", "transportFailure.status", default=None)
    code: str | None = wire("transportFailure.providerCode", default=None)
    message: str | None = wire("errorMessage", default=None)


async def read_ending(pager: Pager, entry_id: str) -> Field[Ending]:
    try:
        frame = await pager.over_stream(TREE, parse=_flattened)
    except GjcError as error:
        return Field.unavailable(TREE, now(), error.code)
    for entry in map(object_at, list_at(frame, "entries")):
        if entry.get("id") == entry_id:
            try:
                return Field.confirmed(from_wire(entry.get("message"), Ending), TREE, now())
            except MISFIT:
                return Field.unknown(TREE, now(), Reason.WRONG_TYPE)
    return Field.unknown(TREE, now(), Reason.ABSENT)


def _flattened(line: bytearray) -> Any:
    """Parse a frame that nests one level for each entry, and so too deeply for a parser."""
    text, decoder = line.decode(), json.JSONDecoder()
    entries: list[JsonObject] = []
    try:
        first = place = text.find(_NODE)
        if first < 0:
            return decoder.decode(text)
        while place >= 0:
            entry, end = decoder.raw_decode(text, place + len(_NODE))
            entries.append(entry)
            place = text.find(_NODE, end)
        # What precedes the first node opens the frame, its page and the page's items.
        return {**decoder.decode(text[:first] + "]}}"), "entries": entries}
    except RecursionError:
        raise ValueError("an entry nests too deeply") from None
