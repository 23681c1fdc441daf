"""One run of `gjc --version`, `gjc config get` or `gjc sdk …`."""

from __future__ import annotations

import os

from . import inputs
from .calls import Call
from .codec import encode, ulid, utf8
from .errors import GjcError
from .faults import Exchange
from .flags import UNPARSED, Line
from .recordings import recording
from .redaction import redact
from .wire import Stdout, Wire, status_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .store import Store

_VERSION = (["--version"], ["-v"])
_GET_PROFILE = ["config", "get", "modelProfile.default", "--json"]
_NAMES = {
    "list": "session.list",
    "inspect": "session.inspect",
    "send": "turn.prompt",
    "status": "turn.prompt_status",
    "tail": "session.tail",
    "close": "session.close",
}


def _default_profile() -> bytes:
    import json

    from .models import default_profile

    value = {"value": profile} if (profile := default_profile()) else {}
    return utf8(json.dumps({"key": _GET_PROFILE[2], **value, "type": "string"}, indent=2))


class Command(Wire):
    """A command line and its one reply."""

    transport = "cli"

    def __init__(self, store: Store, argv: list[str]) -> None:
        super().__init__(Stdout())
        self.status = 0
        self._store = store
        self._argv = argv
        self._line = Line(argv or [""])
        self._verb = self._line.command.rpartition(" ")[2]
        self._problem: GjcError | None = None
        try:
            self._call = self._understand()
        except GjcError as error:
            self._call, self._problem = Call("usage"), error

    def run(self) -> int:
        Exchange(self._store, self._call, self).answer(self._act)
        return self.status

    def _understand(self) -> Call:
        line, flags = self._line, self._line.flags
        if self._argv in _VERSION:
            return Call("version")
        if self._argv == _GET_PROFILE:
            return Call("config.get")
        if self._argv[:1] != ["sdk"]:
            raise GjcError("usage")
        line.check(self._store)
        if "help" in flags or "error-ref" in flags:
            return Call("help" if "help" in flags else "evidence")
        name = _NAMES.get(self._verb) or flags.get("query") or flags.get("op")
        if name is None:
            raise GjcError("usage")
        given = inputs.read(flags)
        if self._verb == "send":
            ref = given.setdefault("clientRef", flags.get("op-ref") or ulid())
            if ref != flags.get("op-ref", ref):
                raise GjcError("usage")
        elif self._verb == "status":
            given["clientRef"] = line.arguments[1]
        elif self._verb == "close":
            given["sessionId"] = line.arguments[0]
        return Call(name, line.arguments[0] if line.arguments else given.get("sessionId"), given)

    def _act(self) -> object:
        store, line = self._store, self._line
        if self._argv in _VERSION:
            return utf8(f"gjc/{store.version}")
        if self._argv == _GET_PROFILE:
            return _default_profile()
        if self._problem or store.legacy:
            raise self._problem or GjcError("usage")
        if "help" in line.flags:
            from . import help

            if "json" not in line.flags or not store.current:
                return utf8(help.syntax(store, line.command))
            return help.page(store, line.command, line.flags)
        if "error-ref" in line.flags:
            from . import evidence

            return evidence.page(store, line.flags)
        if "agent-dir" in line.flags:
            os.environ["GJC_CODING_AGENT_DIR"] = line.flags["agent-dir"]
        from . import verbs

        reply = verbs.run(store, self._verb, self._call, line.flags)
        if store.current and "repo" in line.flags and self._verb not in ("list", "tail"):
            self.output.write(b"Warning: --repo is ignored; the session id decides.\n", 2)
        return reply

    def render(self, reply: object) -> bytes:
        return reply if isinstance(reply, bytes) else encode(redact(reply))

    def send(self, text: bytes, status: int) -> None:
        self.status = status
        if text:
            self.output.write(text if text.endswith(b"\n") else text + b"\n")

    def refuse(self, error: GjcError) -> None:
        if self._store.legacy:
            usage = recording("errors/sdk-session-verb")
            self.output.write(utf8(usage["stderr"]), 2)
            self.send(utf8(usage["stdout"]), usage["exit"])
            return

        from .envelope import build, plain

        if error.code == UNPARSED:
            self.output.write(utf8(f"{error.message}\n\n"), 2)
            self.send(b"USAGE\n  $ gjc sdk session [VERB] [TARGET] [FLAGS]", 2)
            return
        if not self._store.current:
            self.send(encode(plain(error)), 2 if error.code in ("usage", "invalid_json") else 1)
            return
        prompted = self._call.name in ("turn.prompt", "turn.prompt_status")
        references = {
            "sessionId": self._call.session_id,
            "operationRef": self._call.input.get("clientRef") if prompted else None,
            "idempotencyKey": self._line.flags.get("idempotency-key"),
        }
        known = {kind: str(value) for kind, value in references.items() if value}
        envelope = build(self._store, self._line.command.split(), error, known)
        if "json" in self._line.flags:
            self.send(encode(envelope), status_of(envelope))
        else:
            self.output.write(utf8("{code}: {message}\n".format_map(envelope["error"])), 2)
            self.status = status_of(envelope)
