"""Emptying a queue, in order. The only module that retries."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import NoReturn

import tenacity

from gjc_sdk._base.text import excerpt
from gjc_sdk.webhook.outbox import Parcel, Queue
from gjc_sdk.webhook.receiver import Receiver
from gjc_sdk.webhook.targets import SendResult

# How soon an operator's resend, which comes from another process, is noticed.
_POLL_SECONDS = 1.0

_log = logging.getLogger("gjc_sdk")


class Sender:
    """Sends the first pending event until it has arrived or is set aside, and then the next."""

    def __init__(self, queue: Queue, receiver: Receiver) -> None:
        self._queue = queue
        self._receiver = receiver
        self._stored = asyncio.Event()
        self._progress = asyncio.Condition()
        self._attempts = 0

    def wake(self) -> None:
        self._stored.set()

    async def until_empty(self) -> None:
        await self._until(lambda: False)

    async def until_next_attempt(self) -> None:
        before = self._attempts
        await self._until(lambda: self._attempts > before)

    async def run(self) -> NoReturn:
        first, longest = self._receiver.pace.backoff, self._receiver.pace.max_backoff
        backoff = tenacity.wait_exponential(first, longest) + tenacity.wait_random(0, first / 4)

        def pause(state: tenacity.RetryCallState) -> float:
            assert state.outcome is not None
            verdict: SendResult = state.outcome.result()
            return max(backoff(state), verdict.retry_after)

        # There is no last attempt: an outage ends, and the id makes a repeat harmless.
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_result(lambda v: v is not None and v.state == "pending"),
            wait=pause,
        )
        async with aclosing(self._receiver):
            while True:
                self._stored.clear()
                if await retrying(self._attempt) is None:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_POLL_SECONDS):
                            await self._stored.wait()

    async def _until(self, condition: Callable[[], bool]) -> None:
        async with self._progress:
            await self._progress.wait_for(lambda: condition() or self._queue.first() is None)

    async def _attempt(self) -> SendResult | None:
        """Try the first pending event once. It is read afresh, as the operator may have acted."""
        verdict = None
        if (parcel := await self._next_in_turn()) is not None:
            verdict = await self._receiver.deliver(parcel, self._queue)
            self._record(parcel, verdict)
            self._attempts += 1
        async with self._progress:
            self._progress.notify_all()
        return verdict

    async def _next_in_turn(self) -> Parcel | None:
        limit = self._receiver.pace.rate_limit
        while (parcel := self._queue.first()) is not None and limit and parcel.reply is None:
            if not (seconds := self._queue.take_turn(self._receiver.address, limit)):
                break
            await asyncio.sleep(seconds)
        return parcel

    def _record(self, parcel: Parcel, verdict: SendResult) -> None:
        name = excerpt(parcel.id)
        if verdict.state == "delivered":
            self._queue.finish(parcel)
            _log.info("Delivered %s.", name)
            return
        self._queue.note_attempt(parcel, verdict.state, verdict.detail)
        if verdict.state == "pending":
            _log.warning("Could not deliver %s (%s). Trying again.", name, verdict.detail)
        else:
            _log.error(
                "Event %s is kept as %s (%s). See `gjc-sdk outbox list`.",
                name,
                verdict.state,
                verdict.detail,
            )
