"""The receiver at the other end of a URL. The only module that makes requests."""

from __future__ import annotations

import asyncio
import ssl

import httpx
import socksio

from gjc_sdk.webhook import sink, targets
from gjc_sdk.webhook.message import MAX_BODY_BYTES, Message
from gjc_sdk.webhook.network import transport_to
from gjc_sdk.webhook.outbox import Parcel, Queue
from gjc_sdk.webhook.receiver import Pace
from gjc_sdk.webhook.settings import Settings
from gjc_sdk.webhook.targets import Response, SendResult

_HANDING_OVER = "the reply is on its way to the sink"

_HEADERS = {
    "Content-Type": "application/json; charset=utf-8",
    "User-Agent": "gjc-sdk",
    "Accept-Encoding": "identity",
}


class HttpReceiver:
    """A webhook or a chat endpoint, as the settings describe it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._timeout = settings.timeout or (300 if settings.target == "chat" else 30)
        self._url = httpx.URL(settings.url)
        if settings.target == "chat" and self._url.path.rstrip("/") in ("", "/v1"):
            self._url = self._url.copy_with(path="/v1/chat/completions")
        self._client = httpx.AsyncClient(
            headers=_HEADERS,
            timeout=None,
            follow_redirects=False,
            transport=transport_to(self._url),
        )
        self.address = settings.url
        self.pace = Pace(
            settings.rate_limit, settings.backoff, settings.max_backoff, settings.max_events
        )

    def wants(self, message: Message) -> bool:
        return targets.is_wanted(self._settings, message)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def deliver(self, parcel: Parcel, queue: Queue) -> SendResult:
        line = parcel.reply if self._settings.target == "chat" else None
        if line is None:
            verdict = await self._post(parcel)
            if verdict.reply is None:
                return verdict
            line = sink.Reply(event_id=parcel.id, text=verdict.reply).to_json().encode() + b"\n"
        elif parcel.detail == _HANDING_OVER:
            return SendResult(
                "failed", "the sender was stopped, and the sink may have got the reply"
            )
        # Stored first, so that a sink that fails costs no second run, and a kill no second reply.
        queue.keep_reply(parcel, line, _HANDING_OVER)
        return await sink.hand_over(self._settings, line)

    async def _post(self, parcel: Parcel) -> SendResult:
        headers, body = targets.request_for(self._settings, parcel)
        answer = bytearray()
        try:
            async with (
                asyncio.timeout(self._timeout),
                self._client.stream("POST", self._url, headers=headers, content=body) as response,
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
