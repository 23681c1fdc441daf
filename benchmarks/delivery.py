"""Send events through a relay that keeps being killed, to a receiver that keeps failing.

    python benchmarks/delivery.py [--events 10000] [--kills 100] [--seed 7]

The relay is the real `gjc-sdk relay`, with its rate limit off and short pauses. The source
behaves as the toolkit does, except that it never gives up. Exits 1 unless every event arrives,
signed and in order, and every repeat has the same id and body.
"""

import argparse
import hashlib
import hmac
import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import groupby

from gjc_sdk.webhook import Outbox

INBOUND, OUTBOUND = "the toolkit's secret", "the route's secret"
FATES = {"accept": 90, "500": 3, "429": 2, "hang up": 2, "accept and hang up": 3}
OUTAGE_SECONDS = 2
STUCK_SECONDS = 120


def digest(secret, timestamp, body):
    return hmac.new(secret.encode(), f"{timestamp}.".encode() + body, hashlib.sha256).hexdigest()


def event(number):
    fields = {"eventId": f"run:{number}", "type": "chat", "data": {"text": f"żółw {number}"}}
    return fields["eventId"], json.dumps(fields, ensure_ascii=False).encode()


class Receiver(ThreadingHTTPServer):
    def __init__(self, chance, outage_at):
        super().__init__(("127.0.0.1", 0), Handler)
        self.chance, self.outage_at, self.down_until = chance, outage_at, 0.0
        self.accepted, self.ids, self.fates = [], set(), Counter()
        self.lock = threading.Lock()

    def decide(self, headers, body):
        with self.lock:
            (fate,) = self.chance.choices(list(FATES), list(FATES.values()))
            if len(self.ids) == self.outage_at and not self.down_until:
                self.down_until = time.monotonic() + OUTAGE_SECONDS
            if time.monotonic() < self.down_until:
                fate = "503"
            signed = digest(OUTBOUND, headers["X-Webhook-Timestamp"], body)
            if headers["X-Webhook-Signature-V2"] != signed:
                fate = "401"
            if fate.startswith("accept"):
                self.accepted.append((headers["X-Request-ID"], body))
                self.ids.add(headers["X-Request-ID"])
            self.fates[fate] += 1
            return fate

    def handle_error(self, *_):
        pass  # The relay was killed in mid-request.


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        fate = self.server.decide(self.headers, body) if len(body) == length else "hang up"
        if fate.endswith("hang up"):
            self.close_connection = True
            return
        self.send_response(202 if fate == "accept" else int(fate))
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def produce(port, count, acknowledged):
    for number in range(count):
        _, body = event(number)
        while not offer(port, body):
            time.sleep(0.01)
        acknowledged.append(number)


def offer(port, body):
    timestamp = str(int(time.time()))
    signature = "sha256=" + digest(INBOUND, timestamp, body)
    headers = {"X-MC-Agent-Signature": signature, "X-MC-Agent-Timestamp": timestamp}
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request("POST", "/hooks/mc-agent", body, headers)
        return connection.getresponse().status in (200, 202)
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()


def start_relay(port, receiver, state):
    env = {name: text for name, text in os.environ.items() if not name.startswith("GJC_SDK_")}
    env |= {
        "GJC_SDK_RELAY_SECRET": INBOUND,
        "GJC_SDK_WEBHOOK_SECRET": OUTBOUND,
        "GJC_SDK_WEBHOOK_URL": f"http://127.0.0.1:{receiver.server_port}/",
        "GJC_SDK_WEBHOOK_RATE_LIMIT": "0",
        "GJC_SDK_WEBHOOK_BACKOFF": "0.001",
        "GJC_SDK_WEBHOOK_MAX_BACKOFF": "0.1",
    }
    command = ["-m", "gjc_sdk", "relay", f"--listen={port}", f"--state-dir={state}"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([sys.executable, *command], env=env, **quiet)


def wait_for(relay, progress, goal):
    last, give_up = None, 0.0
    while (done := progress()) < goal:
        if done != last:
            last, give_up = done, time.monotonic() + STUCK_SECONDS
        if relay.poll() is not None or time.monotonic() > give_up:
            sys.exit(f"FAILED: stuck at {done} of {goal}; the relay's exit code is {relay.poll()}.")
        time.sleep(0.001)


def run(count, kills, chance, state):
    receiver = Receiver(random.Random(chance.random()), outage_at=count // 2)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    acknowledged = []
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    threading.Thread(target=produce, args=(port, count, acknowledged), daemon=True).start()

    def progress():
        return len(acknowledged) + len(receiver.ids)

    killed = 0
    # Spread over the work and not over time, so that each kill meets a relay with events in hand.
    for goal in sorted(chance.sample(range(1, 2 * count), kills)):
        with start_relay(port, receiver, state) as relay:
            try:
                wait_for(relay, progress, goal)
                time.sleep(chance.uniform(0, 0.005))
            finally:
                relay.kill()
        killed += relay.returncode == -signal.SIGKILL
    with Outbox(state) as outbox, start_relay(port, receiver, state) as relay:
        try:
            wait_for(relay, progress, 2 * count)
            wait_for(relay, lambda: -len(outbox.letters()), 0)
        finally:
            relay.terminate()
    return receiver, killed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=10_000)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=7)
    options = parser.parse_args()

    start = time.monotonic()
    with tempfile.TemporaryDirectory() as state:
        receiver, killed = run(options.events, options.kills, random.Random(options.seed), state)
    # A repeat must come straight after its original, with the same id and the same bytes.
    arrived = [request for request, _ in groupby(receiver.accepted)]
    is_exact = arrived == [event(number) for number in range(options.events)]
    failures = receiver.fates.total() - receiver.fates["accept"]

    print(f"arrived           {len(receiver.ids):,} of {options.events:,}")
    print(f"in order          {'yes' if is_exact else 'NO'}")
    print(f"repeats, same id  {len(receiver.accepted) - len(arrived):,}")
    print(f"kills             {killed}")
    print(f"failed requests   {failures:,} of {receiver.fates.total():,}")
    print(f"seconds           {time.monotonic() - start:.0f}")
    return 0 if is_exact and killed == options.kills else 1


if __name__ == "__main__":
    sys.exit(main())
