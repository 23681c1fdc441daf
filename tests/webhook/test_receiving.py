import asyncio
import json
import signal
import socket
import sys
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gjc_sdk.toolkit.relay import MAX_CONNECTIONS, serve
from gjc_sdk.webhook import Received, RequestError, Verifier, write_settings
from gjc_sdk.webhook.verifier import verify
from tests.support.checks import eventually, refused
from tests.webhook.receiver import SECRET, as_toolkit, chat, digest, kept, numbered, running, send

INBOUND = "the-toolkit's-secret"


@pytest.fixture
def verifier(state):
    with Verifier(SECRET, state, max_body_bytes=1000) as opened:
        yield opened


def is_duplicate(verifier, headers, body):
    with verifier.receive(headers, body) as event:
        return event.duplicate


@pytest.mark.parametrize("signature", ["hermes", "mc-agent"])
def test_it_takes_what_our_sender_signs(verifier, receiver, state, signature):
    send(numbered(1), receiver.settings(signature=signature), state)

    with verifier.receive(*receiver.requests[0][1:]) as event:
        assert (event.id, event.type, event.payload) == ("e1", "test", numbered(1)[0])


def test_duplicates_are_known_by_the_signed_id_across_restarts(verifier, state):
    headers, body = as_toolkit(chat(text="żółw"))
    assert not is_duplicate(verifier, headers, body)

    with Verifier(SECRET, state) as restarted:
        assert is_duplicate(restarted, headers | {"X-MC-Agent-Event-Id": "another"}, body)
        assert not is_duplicate(restarted, *as_toolkit(chat(8)))


def test_an_event_is_handled_only_when_its_block_ends_well(verifier):
    request = as_toolkit(chat())

    def fail_while_a_retry_comes():
        with verifier.receive(*request):
            with refused("in_progress"):
                is_duplicate(verifier, *request)
            raise OSError

    with pytest.raises(OSError):  # noqa: PT011 - our own
        fail_while_a_retry_comes()

    assert not is_duplicate(verifier, *request)


@pytest.mark.parametrize(
    ("event", "options", "status", "code"),
    [
        (chat(), {"secret": "another"}, 401, "invalid_signature"),
        (b"{not json", {"secret": "another"}, 401, "invalid_signature"),
        (b"{not json", {"off": -400}, 401, "stale_timestamp"),
        (chat(), {"off": 400}, 401, "stale_timestamp"),
        (chat(text="x" * 1000), {}, 413, "body_too_large"),
        (b"{not json", {}, 400, "invalid_event"),
        (b"[" * 900, {}, 400, "invalid_event"),
        (json.dumps(chat()).encode("utf-16"), {}, 400, "invalid_event"),
        (chat(eventId=None), {}, 400, "invalid_event"),
    ],
)
def test_size_signature_and_time_come_before_parsing(verifier, event, options, status, code):
    with refused(code, RequestError) as caught:
        is_duplicate(verifier, *as_toolkit(event, **options))

    assert caught.value.status == status


@given(st.sampled_from(["X-MC-Agent-Signature", "X-MC-Agent-Timestamp", "body"]), st.text())
def test_no_part_can_be_replaced(part, text):
    headers, body = as_toolkit(chat())
    request = (headers, text.encode()) if part == "body" else (headers | {part: text}, body)

    with refused("invalid_signature"):
        verify(SECRET, *request)


def test_two_workers_of_a_server_do_not_both_handle_an_event(verifier, state):
    request = as_toolkit(chat())
    with Verifier(SECRET, state) as other:
        with verifier.receive(*request) as event, refused("in_progress"):
            is_duplicate(other, *request)

        assert is_duplicate(other, *request)
    assert Received.from_json(event.to_json()) == event
    assert not list(state.glob("receiving/*"))


def test_an_empty_secret_is_refused(state):
    with refused("invalid_secret"):
        Verifier("", state)


@contextmanager
def relay():
    """Run the real command, and give a function that makes requests of it."""
    with running("relay", "--listen", 0, "--json") as process:
        url = urlsplit(json.loads(process.stdout.readline())["url"])
        assert url.hostname == "127.0.0.1"

        def post(headers, body, method="POST", path=url.path):
            connection = HTTPConnection(url.netloc)
            try:
                connection.request(method, path, body, headers)
                response = connection.getresponse()
                answer = json.load(response)
                return response.status, answer.get("status") or answer["code"]
            finally:
                connection.close()

        post.port = url.port
        yield process, post


@pytest.fixture
def configure(state, receiver, monkeypatch):
    monkeypatch.setenv("GJC_SDK_RELAY_SECRET", INBOUND)
    return lambda **changes: write_settings(state / "webhook.json", receiver.settings(**changes))


@pytest.mark.slow
def test_the_relay_stores_then_acknowledges_then_forwards_once(receiver, configure, state):
    configure(events=["chat"], max_events=2, rate_limit=0)
    receiver.usual = 503
    first, second, third = (as_toolkit(chat(n, "żółw"), INBOUND) for n in (1, 2, 3))
    with relay() as (_, post):
        assert post(*first) == (202, "accepted")
        assert post(*first) == (200, "duplicate")
        assert post(*as_toolkit(chat(4, type="x", category="game"), INBOUND)) == (200, "ignored")
        assert post(*as_toolkit(chat(5), SECRET)) == (401, "invalid_signature")
        assert post({}, second[1]) == (401, "invalid_signature")
        assert post({"Content-Length": 2**20 + 1}, None) == (413, "body_too_large")
        assert post({}, iter([b"x" * (2**20 + 1)])) == (413, "body_too_large")
        assert post({}, None, "GET") == (405, "wrong_method")
        assert post(*second, path="/") == (404, "not_found")
        assert post(*second) == (202, "accepted")
        assert post(*third) == (503, "outbox_full")

    receiver.usual = 202
    with relay() as (process, post):
        eventually(lambda: not kept(state))
        assert post(*first) == (200, "duplicate")
        process.send_signal(signal.SIGTERM)
        assert (process.communicate()[1], process.returncode) == ("", 0)

    assert receiver.ids[-2:] == ["ab12:1", "ab12:2"]
    assert set(receiver.ids[:-1]) == {"ab12:1"}
    _, headers, body = receiver.requests[-1]
    assert body == second[1]
    assert headers["x-webhook-signature-v2"] == digest(SECRET, headers["x-webhook-timestamp"], body)


@pytest.mark.slow
def test_idle_connections_make_room_for_an_event(configure):
    configure()
    with relay() as (_, post), ExitStack() as stack:
        idle = [
            stack.enter_context(socket.create_connection(("127.0.0.1", post.port), timeout=10))
            for _ in range(MAX_CONNECTIONS)
        ]

        assert post(*as_toolkit(chat(), INBOUND)) == (202, "accepted")
        assert idle[0].recv(1) == b""


def test_a_request_that_never_ends_is_dropped(configure, state, monkeypatch):
    configure()
    monkeypatch.setattr("gjc_sdk.toolkit.relay.REQUEST_SECONDS", 0.05)

    async def main():
        listening = asyncio.get_running_loop().create_future()
        serving = asyncio.create_task(serve("0", None, state, listening.set_result))
        try:
            port = urlsplit((await listening).url).port
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            with closing(writer):
                writer.write(b"POST /hooks/mc-agent HTTP/1.1\r\nHost: ")
                return await asyncio.wait_for(reader.read(), 10)
        finally:
            serving.cancel()
            await asyncio.wait([serving])

    assert asyncio.run(main()) == b""


def test_the_relay_says_why_it_cannot_start(cli, configure, monkeypatch):
    def failure(listen=0):
        return cli("relay", "--listen", listen, "--json").json["code"]

    assert failure() == "delivery_off"
    configure()
    assert [failure("nowhere"), failure(70000)] == ["invalid_address"] * 2
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert failure(taken.getsockname()[1]) == "cannot_listen"
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert failure() == "extra_missing"
    monkeypatch.delenv("GJC_SDK_RELAY_SECRET")
    assert failure() == "invalid_secret"
