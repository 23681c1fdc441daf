import asyncio
import logging
import resource
import socket
import sqlite3
import ssl
import time
from contextlib import closing, contextmanager
from itertools import count
from types import SimpleNamespace

import httpx
import pytest
import respx

from gjc_sdk.webhook import Outbox, outbox, targets
from gjc_sdk.webhook.outbox import claimed
from tests.support.checks import refused
from tests.webhook.receiver import (
    HANG_UP,
    SECRET,
    STALL,
    Receiver,
    chat,
    digest,
    kept,
    numbered,
    send,
    send_until,
)


def test_it_signs_as_hermes_verifies(receiver, state):
    assert send(numbered(1), receiver.settings(), state)

    ((_, headers, body),) = receiver.requests
    stamp = headers["x-webhook-timestamp"]
    assert headers["x-webhook-signature-v2"] == digest(SECRET, stamp, body)
    assert abs(int(stamp) - time.time()) < 300
    assert headers["x-request-id"] == "e1"


def test_a_retry_keeps_the_id_and_body_and_is_signed_anew(receiver, state, monkeypatch):
    monkeypatch.setattr(targets, "time", SimpleNamespace(time=count(1000, 400).__next__))
    receiver.script = [500]

    send([chat()], receiver.settings(signature="mc-agent"), state)

    body = receiver.requests[0].body
    for request, attempt, stamp in zip(receiver.requests, "12", ("1000", "1400"), strict=True):
        assert request.body == body
        assert {name: text for name, text in request.headers.items() if name[:2] == "x-"} == {
            "x-mc-agent-signature": "sha256=" + digest(SECRET, stamp, body),
            "x-mc-agent-timestamp": stamp,
            "x-mc-agent-event-id": "ab12:7",
            "x-mc-agent-event-type": "chat",
            "x-mc-agent-attempt": attempt,
        }


def test_order_is_kept_through_every_passing_failure(receiver, state):
    receiver.script = [500, 503, 408, 425, 429, HANG_UP, (200, {"status": "duplicate"}), 502]

    assert send(numbered(1, 2, 3), receiver.settings(), state)

    assert receiver.ids == ["e1"] * 7 + ["e2", "e2", "e3"]
    assert kept(state) == []


def test_a_receiver_that_never_answers_is_tried_again(receiver, state):
    receiver.usual = STALL
    settings = receiver.settings(timeout=0.05, rate_limit=0)

    send_until(lambda: len(receiver.requests) > 1, numbered(1), settings, state)

    assert kept(state) == [("e1", "pending", "no answer in 0.05 s")]


def test_an_outage_loses_nothing_and_no_log_names_the_url(receiver, state, caplog):
    caplog.set_level(logging.DEBUG, "gjc_sdk")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        down = receiver.settings(url=f"http://127.0.0.1:{deaf.getsockname()[1]}/PRIVATE")
        assert not send_until(lambda: caplog.records, numbered(1, 2), down, state)
    assert kept(state) == [("e1", "pending", "cannot connect"), ("e2", "pending", None)]

    assert send(numbered(2, 3), receiver.settings(), state)
    assert receiver.ids == ["e1", "e2", "e3"]
    assert "PRIVATE" not in caplog.text


@pytest.mark.parametrize(
    ("answer", "outcome", "detail"),
    [
        ((401, {"error": "Invalid signature"}), "refused", "HTTP 401: Invalid signature"),
        ((400, {"error": f"\x1b[2J{SECRET}"}), "refused", "HTTP 400: \\x1b[2J[redacted]"),
        ((404, {"error": "No /webhooks/gjc here"}), "refused", "HTTP 404: No [redacted] here"),
        ((404, "x" * 3 * 2**20), "refused", "HTTP 404"),
        ((200, {"status": "ignored", "event": "test"}), "ignored", "nothing ran"),
        ((502, {"error": "Delivery failed", "delivery_id": "e1"}), "failed", "Delivery failed"),
    ],
)
def test_what_is_refused_is_kept_and_holds_up_nothing(receiver, state, answer, outcome, detail):
    receiver.script = [answer]
    send(numbered(1, 2), receiver.settings(), state)
    ((id, found, said),) = kept(state)
    assert (id, found, said.endswith(detail)) == ("e1", outcome, True)

    with Outbox(state) as box:
        box.resend()
    send([], receiver.settings(), state)

    assert (receiver.ids, kept(state)) == (["e1", "e2", "e1"], [])
    assert receiver.requests[0].body == receiver.requests[2].body


class Untrusted(httpx.AsyncByteStream):
    """It fails as a body, since respx replaces the causes of an error that a route raises."""

    async def __aiter__(self):
        yield b""
        cause = ssl.SSLCertVerificationError()
        cause.reason = "CERTIFICATE_VERIFY_FAILED"
        try:
            raise cause
        except ssl.SSLError:
            raise httpx.ConnectError("https://receiver.invalid/PRIVATE")  # noqa: B904 - as httpcore


class CutShort(httpx.AsyncByteStream):
    async def __aiter__(self):
        yield b'{"status": "acc'
        raise httpx.ReadError("PRIVATE")


@pytest.mark.parametrize(
    ("failure", "detail"),
    [
        (lambda _: httpx.Response(202, stream=Untrusted()), "trusted: CERTIFICATE_VERIFY_FAILED"),
        (httpx.ProxyError("PRIVATE"), "the connection broke: ProxyError"),
        (httpx.WriteError("PRIVATE"), "the connection broke: WriteError"),
        (lambda _: httpx.Response(202, stream=CutShort()), "the connection broke: ReadError"),
    ],
)
def test_a_failure_of_the_network_is_named_and_tried_again(
    receiver, state, caplog, failure, detail
):
    settings = receiver.settings(url="https://receiver.invalid/PRIVATE", rate_limit=0)
    with respx.mock as network:
        route = network.post(settings.url).mock(side_effect=failure)
        send_until(lambda: len(caplog.records) > 1, numbered(1), settings, state)
        ((_, found, said),) = kept(state)
        route.mock(side_effect=None, return_value=httpx.Response(202))

        assert send([], settings, state)
    assert (found, said.endswith(detail), kept(state)) == ("pending", True, [])
    assert "PRIVATE" not in caplog.text


def test_neither_a_redirect_nor_a_proxy_takes_it_elsewhere(receiver, state, monkeypatch):
    with Receiver() as elsewhere:
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, elsewhere.url)
        monkeypatch.setenv("no_proxy", "")
        receiver.script = [(307, {}, {"Location": elsewhere.url})]
        send(numbered(1), receiver.settings(), state)

    assert kept(state) == [("e1", "refused", "HTTP 307; redirects are not followed")]
    assert elsewhere.requests == []


def test_the_filter_takes_types_and_categories(receiver, state):
    events = [chat(1), chat(2, type="death", category="game"), *numbered(3)]

    send(events, receiver.settings(events="game, TEST"), state)

    assert receiver.ids == ["ab12:2", "e3"]


def test_a_senders_id_stays_one_header(receiver, state):
    send([{"event_id": " é: x"}, {"event_id": "%20%C3%A9:%20x"}], receiver.settings(), state)

    assert receiver.ids == ["%20%C3%A9:%20x", "%2520%25C3%25A9:%2520x"]


@pytest.mark.slow
def test_thirty_a_minute_holds_across_restarts_and_queues(receiver, state, monkeypatch):
    moment = time.time()
    monkeypatch.setattr(outbox, "time", SimpleNamespace(time=lambda: moment))
    assert send(numbered(*range(30)), receiver.settings(), state)

    assert not send(numbered(30), receiver.settings(), state, timeout=0.1, queue="another")
    with claimed(state, "another", 10) as queue:
        assert queue.take_turn(receiver.url, 30) == pytest.approx(61)
        moment -= 86_400  # A clock that is set back costs one window, and not a day.
        assert queue.take_turn(receiver.url, 30) == pytest.approx(61)
    assert len(receiver.requests) == 30

    moment += 62
    assert send([], receiver.settings(), state, queue="another")
    assert len(receiver.requests) == 31


@pytest.mark.parametrize(("given", "pause"), [("7", 7), ("999999", 600), ("soon", 0.001)])
def test_retry_after_is_obeyed_within_reason(receiver, state, monkeypatch, given, pause):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    receiver.script = [(429, {}, {"Retry-After": given})]

    send(numbered(1), receiver.settings(), state)

    assert max(pauses) == pytest.approx(pause, abs=0.001)


def test_a_running_sender_heeds_a_discard(receiver, state):
    receiver.usual = 500

    def discard_the_first():
        if receiver.requests and kept(state)[0][0] == "e1":
            with Outbox(state) as box:
                box.discard(["e1"])
        return "e2" in receiver.ids

    send_until(discard_the_first, numbered(1, 2), receiver.settings(rate_limit=0), state)

    assert [id for id, *_ in kept(state)] == ["e2"]


def test_one_sender_for_each_queue(receiver, state):
    with claimed(state, "default", 10), refused("file_in_use"):
        send([], receiver.settings(), state)


@contextmanager
def disk_of(size):
    """Have the kernel refuse to write any file past this size."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_is_loud_and_keeps_what_was_stored(receiver, state):
    receiver.usual = STALL
    large = {"event_id": "large", "data": "x" * 1_000_000}

    with refused("storage_failed") as caught, disk_of(900_000):
        send([*numbered(1), large], receiver.settings(), state)

    assert "outbox.sqlite3" in caught.value.message
    assert kept(state) == [("e1", "pending", None)]


def test_the_outbox_is_bounded_in_bytes_too(receiver, state, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_BYTES", 40)
    assert send(numbered(1, 2, 3), receiver.settings(), state)

    receiver.usual = 500
    with refused("outbox_full"):
        send(numbered(4, 5), receiver.settings(), state)


@pytest.mark.parametrize("event", [{"type": "x"}, {"event_id": 7}, {"event_id": "a\nb"}, [1]])
def test_an_event_needs_an_id(receiver, state, event):
    with refused("invalid_event"):
        send([event], receiver.settings(), state)


def test_the_file_is_private_and_a_newer_one_is_refused_untouched(state):
    Outbox(state).close()
    file = state / "outbox.sqlite3"
    with closing(sqlite3.connect(file)) as sql:
        sql.execute("PRAGMA user_version = 2")
    before = file.read_bytes()

    with refused("unsupported_version"):
        Outbox(state)

    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (before, 0o600)


def test_a_damaged_file_is_named_and_left(state):
    state.mkdir()
    (state / "outbox.sqlite3").write_text("not a database" * 20)

    with refused("storage_failed"):
        Outbox(state)

    assert (state / "outbox.sqlite3").read_text() == "not a database" * 20


def test_the_outbox_command(cli, receiver, state):
    assert cli("outbox", "list", "--json").json["code"] == "no_outbox"
    receiver.usual = (401, {"error": "Invalid signature"})
    send(numbered(1, 2, 3), receiver.settings(), state)

    assert "HTTP 401: Invalid signature" in cli("outbox", "list").out
    assert cli("outbox", "resend").code == 2
    assert cli("outbox", "resend", "e1", "e9", "--json").json["code"] == "no_such_event"
    assert cli("outbox", "resend", "e2").code == 0
    gone = cli("outbox", "discard", "--all", "--json").json["events"]
    assert [event["event_id"] for event in gone] == ["e1", "e3"]
    (left,) = cli("outbox", "list", "--json").json["events"]
    assert (left["event_id"], left["state"], left["attempts"]) == ("e2", "pending", 1)


def test_a_resent_event_that_is_taken_for_a_repeat_is_still_kept(receiver, state):
    failed = (502, {"error": "Delivery failed", "delivery_id": "e1"})
    receiver.script = [failed, (200, {"status": "duplicate", "delivery_id": "e1"})]
    send(numbered(1), receiver.settings(), state)
    with Outbox(state) as outbox:
        outbox.resend()

    send([], receiver.settings(), state)

    ((_, found, said),) = kept(state)
    assert (found, "nothing ran" in said) == ("failed", True)
