"""What the async clients have in common: a lifetime, and a deadline for each verb."""

from __future__ import annotations

from typing import Any, Self

from gjc_sdk._blocking import closed_error
from gjc_sdk._time import Deadline, positive
from gjc_sdk.transport.spelling import Spelling

DEFAULT_TIMEOUT = 60.0
DEFAULT_WAIT = 600.0


class ClientBase:
    def __init__(self, spelling: Spelling, timeout: float) -> None:
        self._spelling = spelling
        self._timeout = positive("timeout", timeout)
        self._closed = False

    async def aclose(self) -> None:
        self._closed = True

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _deadline(self, timeout: float | None) -> Deadline:
        if self._closed:
            raise closed_error()
        return Deadline(self._timeout if timeout is None else positive("timeout", timeout))


def twin_of(client: object) -> Any:
    return getattr(client, "_twin", client)


def spelling(client: object) -> Spelling:
    """Return how a client, async or blocking, spells the commands that reach its GJC."""
    twin = twin_of(client)
    assert isinstance(twin, ClientBase)
    return twin._spelling
