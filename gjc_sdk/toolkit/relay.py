"""The relay: the toolkit's events in, and on through the outbox as Hermes verifies them."""

from __future__ import annotations

import asyncio
import logging
import os
import re
import socket
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import attrs

from gjc_sdk._base.json import JsonObject, dumps
from gjc_sdk._base.records import Document
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import uninterrupted
from gjc_sdk.errors import GjcError, SetupError, UsageError
from gjc_sdk.webhook.forwarder import Forwarder, with_sender
from gjc_sdk.webhook.message import MAX_BODY_BYTES
from gjc_sdk.webhook.settings import find_settings, is_loopback
from gjc_sdk.webhook.verifier import RequestError, checked_secret, too_large, verify

PATH = "/hooks/mc-agent"
QUEUE = "relay"
SECRET_VARIABLE = "GJC_SDK_RELAY_SECRET"
BODY_SECONDS = 10.0
REQUEST_SECONDS = 15.0
MAX_CONNECTIONS = 128

_ADDRESS = re.compile(r"(?:(?:\[(?P<v6>[^\]]+)\]|(?P<host>[^:\[\]]*)):)?(?P<port>[0-9]{1,5})")

_Receive = Callable[[], Awaitable[Mapping[str, Any]]]
_Send = Callable[[Any], Awaitable[None]]

_log = logging.getLogger("gjc_sdk")


@attrs.frozen
class Listening(Document):
    """Where a relay takes events."""

    schema: ClassVar[str] = "gjc-sdk.relay"

    url: str


class Relay:
    """An ASGI application. It acknowledges an event only once that is on the disk."""

    def __init__(self, secret: str, forwarder: Forwarder) -> None:
        self._secret = secret
        self._forwarder = forwarder

    async def __call__(self, scope: Mapping[str, Any], receive: _Receive, send: _Send) -> None:
        try:
            status, answer = await self._answer(scope, receive)
        except RequestError as error:
            _log.warning("Refused a request: %s", error.message)
            status, answer = error.status, error.to_dict()
        except GjcError as error:
            _log.error("Could not store an event: %s", error.message)
            # The sender retries a 503. The cause names our files, so only its code goes out.
            status, answer = 503, GjcError(error.code, "The event was not stored.").to_dict()
        body = dumps(answer)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        if status == 405:
            headers.append((b"allow", b"POST"))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _answer(self, scope: Mapping[str, Any], receive: _Receive) -> tuple[int, JsonObject]:
        if scope["path"] != PATH:
            raise RequestError("not_found", f"Events go to {PATH}.", status=404)
        if scope["method"] != "POST":
            raise RequestError("wrong_method", "Events are sent by POST.", status=405)
        headers = {key.decode("latin-1"): text.decode("latin-1") for key, text in scope["headers"]}
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise too_large(MAX_BODY_BYTES)
        message = verify(self._secret, headers, await _read_body(receive))
        outcome = self._forwarder.store(message)
        receipt = Acknowledgement(status=outcome, event_id=message.id)
        return 202 if outcome == "accepted" else 200, receipt.to_dict()


@attrs.frozen(kw_only=True)
class Acknowledgement(Document):
    """The relay's answer. `status` is `accepted`, `duplicate`, or `ignored` by the filter."""

    schema: ClassVar[str] = "gjc-sdk.relay-acknowledgement"

    status: str
    event_id: str


async def _read_body(receive: _Receive) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while (part := await receive())["type"] == "http.request":
                body += part.get("body", b"")
                if len(body) > MAX_BODY_BYTES:
                    raise too_large(MAX_BODY_BYTES)
                if not part.get("more_body"):
                    return bytes(body)
    except TimeoutError:
        pass
    raise RequestError("incomplete_body", "The body did not arrive whole.", status=408)


async def serve(
    address: str, config: Path | None, state_dir: Path, on_listening: Callable[[Listening], None]
) -> None:
    """Relay events until cancelled. The secrets come from the environment and from `config`."""
    secret = checked_secret(os.environ.get(SECRET_VARIABLE), SECRET_VARIABLE)
    settings = find_settings(config, state_dir)
    try:
        import uvicorn
    except ImportError:
        raise SetupError(
            "extra_missing", "The relay needs uvicorn. Install gjc-sdk with its serve extra."
        ) from None

    async def source(forwarder: Forwarder) -> None:
        options = uvicorn.Config(
            Relay(secret, forwarder),
            interface="asgi3",
            http=_bounded_connections(),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=5,
        )
        server = uvicorn.Server(options)
        with _listen(address) as listener:
            host, port = listener.getsockname()[:2]
            if not is_loopback(host):
                _log.warning("%s is not loopback, and the relay speaks plain HTTP.", host)
            on_listening(Listening(f"http://{f'[{host}]' if ':' in host else host}:{port}{PATH}"))
            serving = asyncio.create_task(server.serve([listener]))
            try:
                await asyncio.shield(serving)
            finally:
                server.should_exit = True
                await uninterrupted(serving)

    await with_sender(source, settings, state_dir, QUEUE)


def _bounded_connections() -> type[asyncio.Protocol]:
    """Make a protocol under which connections that send nothing cannot keep others out.

    uvicorn waits for a request's headers without end, and at its own limit it refuses the
    newcomer. Here each request has a deadline, and the connection nearest to it makes room.
    """
    from uvicorn.protocols.http.h11_impl import H11Protocol

    timers: dict[asyncio.Transport, asyncio.TimerHandle] = {}

    def forget(transport: asyncio.Transport) -> None:
        if timer := timers.pop(transport, None):
            timer.cancel()

    def await_request(transport: asyncio.Transport) -> None:
        forget(transport)
        if len(timers) >= MAX_CONNECTIONS:
            forget(oldest := next(iter(timers)))
            oldest.abort()
        timers[transport] = asyncio.get_running_loop().call_later(REQUEST_SECONDS, transport.abort)

    class Bounded(H11Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            await_request(transport)

        def on_response_complete(self) -> None:
            if self.transport in timers:
                await_request(self.transport)
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            forget(self.transport)
            super().connection_lost(exc)

    return Bounded


def _listen(address: str) -> socket.socket:
    match = _ADDRESS.fullmatch(address)
    if match is None or int(match["port"]) >= 2**16:
        raise UsageError(
            "invalid_address", f"'{excerpt(address)}' is neither PORT nor HOST:PORT. Give one."
        )
    family = socket.AF_INET6 if match["v6"] else socket.AF_INET
    host = match["v6"] or match["host"] or "127.0.0.1"
    try:
        return socket.create_server((host, int(match["port"])), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise GjcError(
            "cannot_listen", f"Cannot listen on {excerpt(address)}: {cause}. Name another address."
        ) from None
