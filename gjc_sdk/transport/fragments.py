"""Joining the base64 fragments in which GJC sends long help entries and evidence. No I/O."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable
from typing import Any

from gjc_sdk._json import loads, object_at, text_at


def join(fragments: Iterable[object], sha256: object) -> Any:
    """Return the JSON value that the fragments spell, or raise `ValueError` with the cause."""
    data, totals = bytearray(), []
    for fragment in map(object_at, fragments):
        encoded, offset = text_at(fragment, "data"), fragment.get("offsetBytes")
        if fragment.get("encoding") != "base64" or encoded is None:
            raise ValueError("a fragment is not base64")
        if type(offset) is not int or offset != len(data):
            raise ValueError("the fragments have a gap or an overlap")
        data += base64.b64decode(encoded, validate=True)
        totals.append(fragment.get("totalBytes"))
    if not totals or any(type(total) is not int or total != len(data) for total in totals):
        raise ValueError("the fragments do not add up to their stated length")
    if hashlib.sha256(data).hexdigest() != sha256:
        raise ValueError("the SHA-256 digest does not match")
    return loads(data)
