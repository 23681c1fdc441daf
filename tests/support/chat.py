"""A chat on loopback for the real Hermes: an IRC server with one channel and one person in it.

with Chat() as chat, chat.gateway(hermes):
    chat.say("hello")
    chat.wait_for("the reply")
"""

import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress

from tests.support.hermes import PATIENCE, free_port

BOT, PERSON, CHANNEL = "hermes", "owner", "#night"


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True


class Chat:
    """`lines` is all that was said to the person. `down` and `up` keep the port."""

    def __init__(self):
        self.port = free_port()
        self.lines = []
        self._clients = {}
        self._server = None

    def __enter__(self):
        self.up()
        return self

    def __exit__(self, *_):
        self.down()

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def has_bot(self):
        return BOT in self._clients.values()

    def up(self):
        self._server = _Server(("127.0.0.1", self.port), self._serve)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def down(self):
        if self._server is not None:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
        for client in list(self._clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def say(self, text):
        """Write to Hermes in the channel, as the person."""
        until(lambda: self.has_bot, "Hermes has not joined.")
        for client, nick in list(self._clients.items()):
            if nick == BOT:
                client.sendall(f":{PERSON}!u@h PRIVMSG {CHANNEL} :{BOT}: {text}\r\n".encode())

    def wait_for(self, words, times=1):
        until(lambda: self.text.count(words) >= times, lambda: f"No {words!r} in:\n{self.text}")

    def set_up(self, hermes):
        """Make this Hermes's IRC platform, with the channel as its home."""
        (hermes.home / ".env").write_text(
            f"IRC_SERVER=127.0.0.1\nIRC_PORT={self.port}\nIRC_USE_TLS=false\nIRC_NICKNAME={BOT}\n"
            f'IRC_CHANNEL="{CHANNEL}"\nIRC_HOME_CHANNEL="{CHANNEL}"\nIRC_ALLOWED_USERS={PERSON}\n'
        )

    @contextmanager
    def gateway(self, hermes):
        """Run the real gateway against this chat, which may be down."""
        self.set_up(hermes)
        with hermes.gateway() as process:
            yield process

    def _serve(self, client, *_):
        nick = self._clients[client] = None
        with suppress(OSError), client.makefile(encoding="utf-8") as lines:
            for line in lines:
                verb, _, rest = line.rstrip("\r\n").partition(" ")
                if verb == "NICK":
                    nick = rest
                elif verb == "USER":
                    client.sendall(f":chat 001 {nick} :Welcome\r\n".encode())
                elif verb == "JOIN":
                    client.sendall(f":{nick}!u@h JOIN {rest}\r\n".encode())
                    self._clients[client] = nick
                elif verb == "PRIVMSG":
                    self.lines.append(rest.partition(" :")[2])
                elif verb == "QUIT":
                    break
        del self._clients[client]


def until(condition, what):
    give_up = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < give_up, what() if callable(what) else what
        time.sleep(0.1)
    return found
