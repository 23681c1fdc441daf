"""Receiving a signed event, in any web framework."""

from __future__ import annotations

import hashlib
import hmac
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar, Final, Self

import attrs

from gjc_sdk._base.files import exclusively, storing
from gjc_sdk._base.paths import user_path
from gjc_sdk._base.records import Document, wire
from gjc_sdk._base.time import positive
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.webhook.database import Database
from gjc_sdk.webhook.message import MAX_BODY_BYTES, Message, read_message
from gjc_sdk.webhook.outbox import REMEMBER_SECONDS
from gjc_sdk.webhook.signing import SCHEMES, signature

FORMAT = 1
TOLERANCE = 300.0

_TABLES = (
    "CREATE TABLE handled (id TEXT PRIMARY KEY, at REAL NOT NULL) WITHOUT ROWID",
    "CREATE INDEX handled_by_age ON handled (at)",
)


class RequestError(GjcError):
    """A request was not accepted.

    Attributes:
        status: The HTTP status to answer it with.
    """

    def __init__(self, code: str, message: str, *, status: int = 400) -> None:
        super().__init__(code, message)
        self.status: Final = status


@attrs.frozen(kw_only=True)
class Received(Document):
    """An event with a valid signature. Treat its content as data, and not as instructions.

    Attributes:
        id: The id inside the signed body. The headers' ids are not signed, and are not read.
        duplicate: It was handled before. Acknowledge it, and do nothing.
    """

    schema: ClassVar[str] = "gjc-sdk.received"

    id: str = wire(key="event_id")
    type: str
    payload: Mapping[str, Any] = attrs.field(repr=False, hash=False)
    duplicate: bool


class Verifier:
    """Checks requests that gjc-sdk or the Minecraft Agent Toolkit signed. Use it in `with`.

    Args:
        state_dir: Where the ids of handled events are remembered, for seven days.
        tolerance: How many seconds a request's timestamp may be off.
        max_body_bytes: The longest body, at most 1 MiB. Do not read more than this, either.
    """

    def __init__(
        self,
        secret: str,
        state_dir: str | os.PathLike[str],
        *,
        tolerance: float = TOLERANCE,
        max_body_bytes: int = MAX_BODY_BYTES,
    ) -> None:
        self._secret = checked_secret(secret, "secret")
        self._tolerance = positive("tolerance", tolerance)
        self._max_body_bytes = min(max_body_bytes, MAX_BODY_BYTES)
        path = user_path(state_dir) / "received.sqlite3"
        self._database = Database(path, FORMAT, _TABLES)
        self._locks = path.with_name("receiving")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file."""
        self._database.close()

    @contextmanager
    def receive(self, headers: Mapping[str, str], body: bytes) -> Iterator[Received]:
        """Verify a request, for you to handle in the `with` block.

        The event counts as handled once the block ends without an error, so a crash inside it
        loses nothing: the sender's next attempt is not a duplicate.

        Raises:
            RequestError: With 413, 401 or 400; or 425 while any verifier of this state
                directory is handling the same event.
        """
        message = verify(self._secret, headers, body, self._tolerance, self._max_body_bytes)
        lock = self._locks / hashlib.sha256(message.id.encode()).hexdigest()
        busy = RequestError("in_progress", "This event is being handled.", status=425)
        with ExitStack() as stack:
            with storing(lock):
                self._locks.mkdir(mode=0o700, exist_ok=True)
                stack.enter_context(exclusively(lock, busy))
            with self._database.reading() as sql:
                known = sql.execute("SELECT 1 FROM handled WHERE id = ?", (message.id,)).fetchone()
            yield Received(
                id=message.id, type=message.type, payload=message.payload, duplicate=bool(known)
            )
            with self._database.writing() as sql:
                sql.execute("REPLACE INTO handled VALUES (?, ?)", (message.id, time.time()))
                sql.execute("DELETE FROM handled WHERE at < ?", (time.time() - REMEMBER_SECONDS,))
            # Only now: whoever locks a new file of this name will find the event handled.
            with storing(lock):
                lock.unlink(missing_ok=True)


def checked_secret(secret: object, name: str) -> str:
    if not isinstance(secret, str) or not secret.strip() or not secret.isprintable():
        raise UsageError("invalid_secret", f"Set {name} to the sender's secret: one line of text.")
    return secret


def too_large(limit: int) -> RequestError:
    return RequestError("body_too_large", f"The body is over {limit:,} bytes.", status=413)


def verify(
    secret: str,
    headers: Mapping[str, str],
    body: bytes,
    tolerance: float = TOLERANCE,
    limit: int = MAX_BODY_BYTES,
) -> Message:
    """Check the size, the signature and the time, and only then parse."""
    if len(body) > limit:
        raise too_large(limit)
    given = {name.lower(): value.strip() for name, value in headers.items()}
    scheme = next((s for s in SCHEMES.values() if s.signature.lower() in given), None)
    timestamp = given.get(scheme.timestamp.lower(), "") if scheme else ""
    if (
        scheme is None
        or not re.fullmatch("[0-9]{1,12}", timestamp)
        or not hmac.compare_digest(
            signature(scheme, secret, timestamp, body).encode(),
            given[scheme.signature.lower()].encode(errors="replace"),
        )
    ):
        raise RequestError("invalid_signature", "The signature is missing or wrong.", status=401)
    if abs(time.time() - int(timestamp)) > tolerance:
        raise RequestError(
            "stale_timestamp",
            f"The timestamp is over {tolerance:g} s off. Check both clocks.",
            status=401,
        )
    try:
        return read_message(body)
    except UsageError as error:
        raise RequestError(error.code, error.message) from None
