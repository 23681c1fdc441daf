"""`gjc sdk serve --stdio`: one connection to one host, a frame a line, with nothing removed."""

from __future__ import annotations

import os
import sys
import threading
import time

from . import controls, events, host, queries
from .calls import Call
from .codec import decode, encode, utf8
from .errors import GjcError
from .faults import Exchange
from .mcp import as_object
from .paging import Connection
from .recordings import recording
from .store import WORLD
from .wire import Stdout, Wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    from .store import Store

_POLL_SECONDS = 0.03
_OBSERVER = {"turn_stream", "session_host_observer_v1"}
_OVERSIZE = {"type": "transport_error", "code": "frame_oversize", "direction": "downstream->ws"}


class _Greeting(Wire):
    transport = "stream"

    def __init__(self, output: Stdout, session_id: str) -> None:
        super().__init__(output)
        self._session_id = session_id

    def send(self, text: bytes, status: int) -> None:
        self.output.write(text + b"\n")

    def refuse(self, error: GjcError) -> None:
        _die(self.output, f"{error.code} for session {self._session_id}")


class _Response(Wire):
    """The frame that answers one request, under its id."""

    transport = "stream"

    def __init__(self, output: Stdout, kind: str, request_id: object) -> None:
        super().__init__(output)
        self._address = {"type": kind, "id": request_id}

    def render(self, reply: object) -> bytes:
        return encode(self._address | as_object(reply) | self._address)

    def refuse(self, error: GjcError) -> None:
        if error.code == "GenericFailure":  # A reply that the host could not send has this type.
            self._address = self._address | {"type": "reverse_response"}
        super().refuse(error)

    def send(self, text: bytes, status: int) -> None:
        if not text.startswith(encode(self._address)[:-1]):
            try:  # A test's own reply cannot know the request's id.
                text = self.render(dict(**decode(text)))
            except (ValueError, TypeError, RecursionError):
                text = text.rstrip(b"\n")
        self.output.write(text + b"\n")


class StreamRelay:
    """Answers each request on a thread of its own, and pushes the host's events meanwhile."""

    def __init__(self, store: Store, argv: list[str]) -> None:
        self._store = store
        self._output = Stdout()
        self._session_id = self._parse(argv)
        self._connection = Connection("stream")
        self._generation = 0
        self._listener = events.Listener(self._connection.id)
        self._kills = 0
        self._pushing = threading.Lock()

    def run(self) -> int:
        """Serve until standard input closes. Requests that are still open get no answer."""
        greeting = _Greeting(self._output, self._session_id)
        Exchange(self._store, Call("attach", self._session_id), greeting).answer(self._attach)
        if self._generation:
            threading.Thread(target=self._follow, daemon=True).start()
        while line := sys.stdin.buffer.readline(host.REQUEST_BYTES + 1):
            if len(line.removesuffix(b"\n")) > host.REQUEST_BYTES:
                self._output.write(encode(_OVERSIZE) + b"\n", 2)
                _die(self._output, "frame_oversize")
            try:
                request = as_object(decode(line))
            except ValueError:
                continue
            self._receive(request)
        self._store.hold()
        return 0

    def _parse(self, argv: list[str]) -> str:
        words = [word for word in argv if word != "--stdio"]
        flags = dict(zip(words[::2], words[1::2], strict=False))
        known = flags.keys() <= {"--session", "--pending-ceiling"} and len(words) == 2 * len(flags)
        if len(argv) - len(words) != 1 or not known or flags.get("--session", "-").startswith("-"):
            Call("usage").log(self._store, "stream")
            self._output.write(b"gjc sdk serve: give --stdio and --session <id>\n", 2)
            os._exit(2)
        return flags["--session"]

    def _attach(self) -> dict[str, Any]:
        if not self._store.legacy and not self._store.read(WORLD)["broker"]:
            raise GjcError("broker_unavailable")
        try:
            with host.attached(self._store, self._session_id) as session:
                self._generation = session.data["generation"]
                self._listener.position = events.end(session)
                self._kills = session.data.get("relayKills", 0)
        except GjcError as error:
            dead = error.code == "reconnect_exhausted"
            raise GjcError("endpoint_dead" if dead else error.code) from None
        hello: dict[str, Any] = {"type": "hello"}
        if not session.bare:
            hello = recording("stream/session-closes")["frames"][0]["out"]
        return hello | {"connectionId": f"connection:{os.getpid()}"}

    def _receive(self, request: dict[str, Any]) -> None:
        store, connection, session_id = self._store, self._connection, self._session_id
        given = as_object(request.get("input"))
        name = str(request.get("query") or request.get("operation") or request.get("type"))

        def query() -> object:
            return queries.query(store, connection, session_id, name, given, request.get("cursor"))

        def control() -> object:
            key, confirm = request.get("idempotencyKey"), request.get("confirm") is True
            return controls.control(
                store, connection, session_id, name, given, confirm=confirm, key=key
            )

        def replay() -> object:
            with host.attached(store, session_id) as session:
                if set(request.get("capabilities") or ()) >= _OBSERVER:
                    self._listener.observes = True
                return events.replay(session, request.get("sinceSeq", 0))

        kinds = {
            "query_request": ("query_response", query),
            "control_request": ("control_response", control),
            "event_replay": ("event_replay_result", replay),
        }
        if request.get("type") in kinds:
            kind, act = kinds[request["type"]]
            response = _Response(self._output, kind, request.get("id"))
            exchange = Exchange(store, Call(name, session_id, given), response)
            threading.Thread(target=self._answer, args=(exchange, act), daemon=True).start()

    def _answer(self, exchange: Exchange, act: Callable[[], object]) -> None:
        def connected() -> object:
            self._push()  # Ends the process if the host has gone.
            return act()

        try:
            exchange.answer(connected)
        except Exception as error:  # noqa: BLE001
            # Left unanswered, the simulator's own failure would pass for a hang.
            self._output.write(utf8(f"The simulator failed: {error!r}\n"), 2)
            os._exit(1)

    def _follow(self) -> NoReturn:
        try:
            while True:
                time.sleep(_POLL_SECONDS)
                self._push()
        except (OSError, GjcError):  # The world was deleted.
            os._exit(1)

    def _push(self) -> None:
        with self._pushing:
            with host.opened(self._store, self._session_id) as session:
                same = session.data["generation"] == self._generation
                rows = self._listener.unread(session) if same else []
            if session.data.get("relayKills", 0) != self._kills:
                os.kill(os.getpid(), 9)
            if session.data["closed"] or session.data.get("farewell"):
                farewell = {"type": "session_closed", "sessionId": session.id}
                rows.append({"to": "*", "frame": farewell})
            for frame in self._listener.frames(rows):
                self._output.write(encode(frame) + b"\n")
            if not (same and session.data["running"]):
                self._store.hold()
                os._exit(0)


def _die(output: Stdout, reason: str) -> NoReturn:
    output.write(utf8(f"\n[Uncaught Exception] Error: {reason}\n"), 2)
    os._exit(1)
