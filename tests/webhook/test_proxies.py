"""A proxy in the environment is used or refused. The only one here is a mock on loopback."""

import gc
import os
import socketserver
import threading

import httpx
import pytest

from gjc_sdk.webhook.network import proxy_for
from tests.support.checks import refused
from tests.webhook.receiver import kept, numbered, send, send_until

# httpcore leaves the socket of a failed SOCKS handshake to the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore:unclosed:ResourceWarning")

# The name goes only to the mock, which connects to nothing.
URL = "https://receiver.invalid/hook"


@pytest.fixture(autouse=True)
def _no_own_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


class Socks(socketserver.BaseRequestHandler):
    """Grants a SOCKS 5 connection, notes what comes through it, and hangs up."""

    def handle(self):
        self.request.recv(256)
        self.request.sendall(self.server.greeting)
        if wanted := self.request.recv(256):
            self.request.sendall(b"\5\0\0\1" + bytes(6))
            self.server.tunnels.append((wanted[5:-2], self.request.recv(4096)[:1]))


@pytest.fixture
def proxy():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks) as server:
        server.daemon_threads = True
        server.handle_error = lambda *_: None  # Senders hang up.
        server.greeting, server.tunnels = b"\5\0", []
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        yield server
        server.shutdown()
    gc.collect()


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_a_socks_proxy_carries_the_request(proxy, receiver, state, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://{proxy.address}")

    send_until(lambda: proxy.tunnels, numbered(1), receiver.settings(url=URL), state)

    assert proxy.tunnels[0] == (b"receiver.invalid", b"\x16")  # TLS begins with that byte.


def test_a_proxy_that_talks_nonsense_is_an_outage(proxy, receiver, state, monkeypatch, caplog):
    monkeypatch.setenv("ALL_PROXY", f"socks5://{proxy.address}")
    proxy.greeting = b"HTTP/1.1 400 Bad Request\r\n\r\n"

    send_until(lambda: len(caplog.records) > 1, numbered(1), receiver.settings(url=URL), state)

    assert kept(state) == [("e1", "pending", "the connection broke: ProtocolError")]


def test_a_proxy_that_cannot_be_used_is_refused_by_name(proxy, receiver, state, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks4://me:PRIVATE@{proxy.address}")

    with refused("invalid_settings") as caught:
        send(numbered(1), receiver.settings(url=URL), state)

    assert "ALL_PROXY" in caught.value.message
    assert "PRIVATE" not in caught.value.message
    assert send(numbered(1), receiver.settings(), state)  # Loopback needs none.


def test_only_the_proxy_for_this_receiver_counts(proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks4://{proxy.address}")
    monkeypatch.setenv("HTTPS_PROXY", proxy.address)
    assert proxy_for(httpx.URL(URL)).url == f"http://{proxy.address}"

    monkeypatch.setenv("NO_PROXY", "fd00::/8, .invalid")
    assert proxy_for(httpx.URL(URL)) is None


def test_missing_certificates_are_refused_by_name(proxy, receiver, state, monkeypatch, tmp_path):
    monkeypatch.setenv("ALL_PROXY", f"socks5://{proxy.address}")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "none.pem"))

    with refused("invalid_settings"):
        send(numbered(1), receiver.settings(url=URL), state)
