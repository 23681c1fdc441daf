"""Emptying a queue, in order. The only module that makes requests, or retries."""

from __future__ import annotations

import asyncio
import logging
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import httpx
import socksio
import tenacity

from gjc_sdk._base.text import excerpt
from gjc_sdk.webhook import sink, targets
from gjc_sdk.webhook.message import MAX_BODY_BYTES
from gjc_sdk.webhook.network import transport_to
from gjc_sdk.webhook.outbox import Parcel, Queue
from gjc_sdk.webhook.settings import Settings
from gjc_sdk.webhook.targets import Response, SendResult

# How soon an operator's resend, which comes from another process, is noticed.
_POLL_SECONDS = 1.0

_HANDING_OVER = "the reply is on its way to the sink"

_HEADERS = {
    "Content-Type": "application/json; charset=utf-8",
    "User-Agent": "gjc-sdk",
    "Accept-Encoding": "identity",
}

_log = logging.getLogger("gjc_sdk")


class Sender:
    """Sends the first pending event until it has arrived or is set aside, and then the next."""

    def __init__(self, queue: Queue, settings: Settings) -> None:
        self._queue = queue
        self._settings = settings
        self._timeout = settings.timeout or (300 if settings.target == "chat" else 30)
        self._url = httpx.URL(settings.url)
        if settings.target == "chat" and self._url.path.rstrip("/") in ("", "/v1"):
            self._url = self._url.copy_with(path="/v1/chat/completions")
        self._transport = transport_to(self._url)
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
        first, longest = self._settings.backoff, self._settings.max_backoff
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
        async with httpx.AsyncClient(
            headers=_HEADERS, timeout=None, follow_redirects=False, transport=self._transport
        ) as client:
            while True:
                self._stored.clear()
                if await retrying(self._attempt, client) is None:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_POLL_SECONDS):
                            await self._stored.wait()

    async def _until(self, condition: Callable[[], bool]) -> None:
        async with self._progress:
            await self._progress.wait_for(lambda: condition() or self._queue.first() is None)

    async def _attempt(self, client: httpx.AsyncClient) -> SendResult | None:
        """Try the first pending event once. It is read afresh, as the operator may have acted."""
        verdict = None
        if (parcel := await self._next_in_turn()) is not None:
            verdict = await self._deliver(client, parcel)
            self._record(parcel, verdict)
            self._attempts += 1
        async with self._progress:
            self._progress.notify_all()
        return verdict

    async def _next_in_turn(self) -> Parcel | None:
        limit = self._settings.rate_limit
        while (parcel := self._queue.first()) is not None and limit and parcel.reply is None:
            if not (seconds := self._queue.take_turn(str(self._url), limit)):
                break
            await asyncio.sleep(seconds)
        return parcel

    async def _deliver(self, client: httpx.AsyncClient, parcel: Parcel) -> SendResult:
        line = parcel.reply if self._settings.target == "chat" else None
        if line is None:
            verdict = await self._post(client, parcel)
            if verdict.reply is None:
                return verdict
            line = sink.Reply(event_id=parcel.id, text=verdict.reply).to_json().encode() + b"\n"
        elif parcel.detail == _HANDING_OVER:
            return SendResult(
                "failed", "the sender was stopped, and the sink may have got the reply"
            )
        # Stored first, so that a sink that fails costs no second run, and a kill no second reply.
        self._queue.keep_reply(parcel, line, _HANDING_OVER)
        return await sink.hand_over(self._settings, line)

    async def _post(self, client: httpx.AsyncClient, parcel: Parcel) -> SendResult:
        headers, body = targets.request_for(self._settings, parcel)
        answer = bytearray()
        try:
            async with (
                asyncio.timeout(self._timeout),
                client.stream("POST", self._url, headers=headers, content=body) as response,
            ):
                async for chunk in response.aiter_raw():
                    answer += chunk
                    if len(answer) > MAX_BODY_BYTES:
                        break
        except TimeoutError:
            return SendResult("pending", f"no answer in {self._timeout:g} s")
        except (httpx.HTTPError, socksio.SOCKSError, OSError) as error:
            return SendResult("pending", _describe(error))
        received = Response(response.status_code, response.headers, bytes(answer))
        return targets.judge(self._settings, parcel, received)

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


def _describe(error: BaseException) -> str:
    """Name a failure without its own message, which may quote the URL or a header."""
    causes = [error]
    for cause in causes:  # It grows as we go, and the links can form a circle.
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"the receiver's certificate is not trusted: {cause.reason}"
        causes += [c for c in (cause.__cause__, cause.__context__) if c and c not in causes]
    if isinstance(error, httpx.ConnectError):
        return "cannot connect"
    return f"the connection broke: {type(error).__name__}"
