"""What a sender needs of whoever takes its events."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from gjc_sdk.webhook.message import Message
from gjc_sdk.webhook.outbox import Parcel, Queue
from gjc_sdk.webhook.targets import SendResult


class Pace(NamedTuple):
    """As the attributes of `Settings`."""

    rate_limit: int
    backoff: float
    max_backoff: float
    max_events: int


class Receiver(Protocol):
    """`address` tells one receiver from another. Only its digest is stored."""

    address: str
    pace: Pace

    def wants(self, message: Message) -> bool: ...

    async def deliver(self, parcel: Parcel, queue: Queue) -> SendResult:
        """Make one attempt."""

    async def aclose(self) -> None: ...
