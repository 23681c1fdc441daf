"""A source of events joined to a sender, with the outbox between them."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from gjc_sdk._base.json import copy_of, dumps
from gjc_sdk._base.records import Document
from gjc_sdk._base.text import printable
from gjc_sdk._base.time import positive, uninterrupted
from gjc_sdk.errors import GjcError
from gjc_sdk.webhook.message import Message, read_message
from gjc_sdk.webhook.outbox import Kin, Queue, claimed
from gjc_sdk.webhook.receiver import Receiver
from gjc_sdk.webhook.settings import Settings

if TYPE_CHECKING:
    from gjc_sdk.webhook.sender import Sender

T = TypeVar("T")
E = TypeVar("E", bound=Document | Mapping[str, Any])

# Long enough for the rate limit to let one more request through.
_ROOM_SECONDS = 90

_KEPT = (
    "%d of the events did not arrive, and will not be tried again by themselves. "
    "See why with `gjc-sdk outbox list`, then resend or discard them."
)

_log = logging.getLogger("gjc_sdk")


class Delivery(NamedTuple):
    """What has not arrived when a run ends, from that run or an earlier one.

    Attributes:
        stranded: The other queues of its kind that hold events, and that nobody sends.
    """

    pending: int
    kept: int
    stranded: Sequence[str]

    def raise_if_kept(self) -> None:
        if self.kept:
            raise GjcError("not_delivered", _KEPT % self.kept)


class Forwarder:
    """What a source holds while its sender runs."""

    def __init__(self, queue: Queue, sender: Sender, receiver: Receiver) -> None:
        self._queue = queue
        self._sender = sender
        self._receiver = receiver

    def store(self, message: Message) -> str:
        """Put an event on the disk, and say `accepted`; or say `duplicate` or `ignored`."""
        if not self._receiver.wants(message):
            return "ignored"
        if not self._queue.add(message):
            return "duplicate"
        self._sender.wake()
        return "accepted"

    async def store_when_room(self, message: Message) -> None:
        """Let the sender try to make room first, or a full outbox could never restart."""
        try:
            self.store(message)
        except GjcError as error:
            if error.code != "outbox_full":
                raise
            with suppress(TimeoutError):
                await asyncio.wait_for(self._sender.until_next_attempt(), _ROOM_SECONDS)
            self.store(message)

    async def drain(self, timeout: float, kin: Kin | None) -> Delivery:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._sender.until_empty(), timeout)
        return Delivery(*self._queue.count(), self._queue.stranded(kin) if kin else ())


async def with_sender(
    source: Callable[[Forwarder], Awaitable[T]],
    to: Settings | Receiver,
    state_dir: str | os.PathLike[str],
    queue: str,
    kin: Kin | None = None,
) -> T:
    """Run a source and a sender side by side. If either fails, both end.

    Whatever has not arrived, and will not by itself, is logged as a warning.
    """
    from gjc_sdk.webhook.posting import HttpReceiver  # httpx and tenacity are slow to load.
    from gjc_sdk.webhook.sender import Sender

    receiver = HttpReceiver(to) if isinstance(to, Settings) else to
    with claimed(state_dir, queue, receiver.pace.max_events) as letters:
        sender = Sender(letters, receiver)
        if kin is not None:
            letters.take_over(kin, receiver.address)
            for name in letters.stranded(kin):
                _log.warning(
                    "Nothing sends the events in the queue '%s'. Run the watcher that stored "
                    "them, or see `gjc-sdk outbox list` and discard them.",
                    printable(name),
                )
        if kept := letters.count()[1]:
            _log.warning(_KEPT, kept)
        producing = asyncio.ensure_future(source(Forwarder(letters, sender, receiver)))
        sending = asyncio.create_task(sender.run())
        try:
            await asyncio.wait([producing, sending], return_when=asyncio.FIRST_COMPLETED)
            if sending.done():
                sending.result()
            return producing.result()
        finally:
            await uninterrupted(_stop(producing, sending))
            with suppress(GjcError):  # A failure of the file has been raised already.
                if pending := letters.count()[0]:
                    _log.warning("%d of the events are still pending, for the next run.", pending)


async def _stop(*tasks: asyncio.Future[Any]) -> None:
    for task in tasks:
        task.cancel()
    # A cancellation that lands as a connection opens can be swallowed there, so it is repeated.
    while (await asyncio.wait(tasks, timeout=1))[1]:
        tasks[-1].cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def forward(
    events: AsyncIterable[Any],
    settings: Settings,
    state_dir: str | os.PathLike[str],
    *,
    queue: str = "default",
    timeout: float = 60.0,
) -> bool:
    """Store each event before taking the next, and deliver them in order meanwhile.

    What an earlier run left in the queue goes first.

    Args:
        events: Those of `AsyncClient.watch`, or any JSON objects with an `event_id` and a `type`.
            An id that was stored before is passed over.
        queue: The name of this source. One process at a time may use it.
        timeout: How many seconds to go on sending once `events` has ended.

    Returns:
        Whether nothing is pending any more. An event that the receiver refused is not pending,
        and has not arrived either: `Outbox.letters` lists those.

    Raises:
        GjcError: `outbox_full` or `storage_failed`. The event in hand was not stored.
    """
    return not (await deliver(events, settings, state_dir, queue, timeout)).pending


async def deliver(
    events: AsyncIterable[E],
    to: Settings | Receiver,
    state_dir: str | os.PathLike[str],
    queue: str,
    timeout: float,
    on_stored: Callable[[E], None] = lambda _: None,
    kin: Kin | None = None,
) -> Delivery:
    """Do as `forward` does. `on_stored` gets each event once it is safe, or filtered out."""
    positive("timeout", timeout)

    async def source(forwarder: Forwarder) -> Delivery:
        async for event in events:
            plain = event.to_dict() if isinstance(event, Document) else copy_of(event)
            await forwarder.store_when_room(read_message(dumps(plain)))
            on_stored(event)
            await asyncio.sleep(0)  # A source that never waits must not starve the sender.
        return await forwarder.drain(timeout, kin)

    return await with_sender(source, to, state_dir, queue, kin)
