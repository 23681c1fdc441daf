"""A real HTTP server on loopback that stands at the far end of a delivery."""

import asyncio
import hashlib
import hmac
import json
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from gjc_sdk.webhook import Outbox, Settings, forward
from tests.support.checks import GJC_SDK

SECRET = "a-secret-of-the-route-\u00e9"
HANG_UP = "hang up"
STALL = "stall"


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """Answers with each of `script` in turn, and then with `usual`.

    An answer is a status, `(status, json)`, `(status, json, headers)`, `HANG_UP` or `STALL`.
    """

    def __init__(self):
        self.script, self.usual, self.requests = [], 202, []
        self.closing = threading.Event()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.server.receiver = self
        self.server.handle_error = lambda *_: None  # Senders get killed.
        self.url = f"http://127.0.0.1:{self.server.server_port}/webhooks/gjc"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.server.shutdown()
        self.server.server_close()

    @property
    def ids(self):
        return [request.headers["x-request-id"] for request in self.requests]

    def settings(self, **changes):
        quick = {"url": self.url, "secret": SECRET, "backoff": 0.001, "max_backoff": 0.01}
        return Settings(**quick | changes)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server.receiver
        length = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(length)) < length:
            self.close_connection = True  # The sender was killed in mid-request.
            return
        answer = receiver.script.pop(0) if receiver.script else receiver.usual
        headers = {name.lower(): value for name, value in self.headers.items()}
        receiver.requests.append(Request(self.path, headers, body))
        if answer == STALL:
            receiver.closing.wait()
        if answer in (STALL, HANG_UP):
            return
        status, document, *more = (answer, {}) if isinstance(answer, int) else answer
        data = json.dumps(document).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **dict(*more)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def digest(secret, timestamp, body):
    """The signature as both contracts describe it, with none of the code under test."""
    return hmac.new(secret.encode(), f"{timestamp}.".encode() + body, hashlib.sha256).hexdigest()


def chat(number=7, text="hello", **changes):
    """An event as the toolkit sends it."""
    return {
        "eventId": f"ab12:{number}",
        "sequence": number,
        "streamId": "ab12",
        "event": "chat",
        "type": "chat",
        "category": "chat",
        "timestamp": 1790000000123,
        "tick": 900,
        "sender": "Mia",
        "context_id": "ctx-9",
        "data": {"text": text},
    } | changes


def as_toolkit(event, secret=SECRET, *, off=0):
    """Return the headers and the body of the toolkit's request."""
    body = event if isinstance(event, bytes) else json.dumps(event, ensure_ascii=False).encode()
    timestamp = str(int(time.time()) + off)
    signature = "sha256=" + digest(secret, timestamp, body)
    return {"X-MC-Agent-Signature": signature, "X-MC-Agent-Timestamp": timestamp}, body


def numbered(*numbers):
    return [{"event_id": f"e{number}", "type": "test"} for number in numbers]


def send(events, settings, state_dir, timeout=120, **options):
    async def source():
        for event in events:
            yield event

    return asyncio.run(forward(source(), settings, state_dir, timeout=timeout, **options))


def send_until(condition, events, settings, state):
    """Send until something has happened, and then stop as a signal would."""

    async def source():
        for event in events:
            yield event
        while not condition():
            await asyncio.sleep(0.005)

    async def main():
        async with asyncio.timeout(60):
            return await forward(source(), settings, state, timeout=0.001)

    return asyncio.run(main())


def kept(state_dir):
    with Outbox(state_dir) as outbox:
        return [(letter.id, letter.state, letter.detail) for letter in outbox.letters()]


@contextmanager
def running(*arguments, **options):
    """Run `gjc-sdk` as a process of its own, for the length of the block."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*GJC_SDK, *map(str, arguments)], **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()
