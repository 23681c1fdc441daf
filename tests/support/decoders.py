"""What must hold of the decoders for any input. Property tests and the fuzzer both call these."""

import base64
import hashlib
import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from gjc_sdk import Field, GjcError, Sessions, Snapshot
from gjc_sdk._base.json import loads, object_at
from gjc_sdk._base.records import MISFIT, from_wire
from gjc_sdk.discover.repository import Place
from gjc_sdk.discover.rows import decode_rows
from gjc_sdk.git import diff
from gjc_sdk.help import join_fragments
from gjc_sdk.inspect import recipe
from gjc_sdk.inspect.labelling import label_page, with_derived
from gjc_sdk.inspect.paging import Page, closed_prefix
from gjc_sdk.inspect.transcript import Entry
from gjc_sdk.operate.outcome import PromptRecord
from gjc_sdk.transport import envelope
from gjc_sdk.transport.base import Rows
from gjc_sdk.transport.process import Finished

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
NOWHERE = Place(Path("/srv"), Path("/srv"), Path("/srv"))


def check_output(data, status=0):
    """Output is a reply that says `ok`, or a typed error with a document."""
    try:
        reply = envelope.decode(Finished(status, data, ""), "a call", set())
    except GjcError as error:
        json.dumps(error.to_dict(), allow_nan=False)
        return
    assert (reply["ok"], status) == (True, 0)
    for items in (
        object_at(reply, "page").get("items"),
        object_at(reply, "result").get("sessions"),
    ):
        if isinstance(items, list):
            check_items(items)


def check_items(items, whole=True):
    """Any items make a snapshot and a listing that go to JSON and back."""
    fields = dict.fromkeys(recipe.table(), Field.unknown(recipe.HISTORY, NOON, "not_requested"))
    for source in (recipe.ROW, *recipe.QUERIES):
        fields |= label_page(source, Page(items, whole, NOON), redacted=False).fields
    assert whole or all(field.label != "confirmed" for field in fields.values())
    snap = Snapshot(
        session_id="s", repo="/", started_at=NOON, finished_at=NOON, fields=with_derived(fields)
    )
    assert Snapshot.from_json(snap.to_json()) == snap

    listing = decode_rows(Rows(items, [], whole), NOWHERE, NOON)
    assert len(listing) + len(listing.unreadable) == len(items)
    assert Sessions.from_json(listing.to_json()) == listing
    for item in items:
        for kind in (Entry, PromptRecord):
            with suppress(*MISFIT):
                from_wire(item, kind)


def check_text(text):
    """The start of a JSON object never gains a value, and hunks are a diff's own text."""
    with suppress(ValueError):
        whole = loads(text)
        if isinstance(whole, dict):
            text = json.dumps(whole, separators=(",", ":"))
            assert loads(closed_prefix(text[: len(text) // 2 + 1])).items() <= whole.items()
    closed_prefix(text)
    assert text.endswith("".join(hunk.text for hunk in diff.split("file", text).hunks))


def pieces_of(data, size):
    return [
        {
            "encoding": "base64",
            "offsetBytes": offset,
            "totalBytes": len(data),
            "data": base64.b64encode(data[offset : offset + size]).decode(),
        }
        for offset in range(0, len(data), size)
    ]


def check_fragments(pieces, data):
    """Whatever the fragments are, they give the value that the digest is of, or nothing."""
    try:
        value = join_fragments(pieces, hashlib.sha256(data).hexdigest())
    except ValueError:
        return False
    assert value == loads(data)
    return True
