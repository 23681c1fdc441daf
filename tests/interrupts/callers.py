"""The ways to make a call, each in a process of its own that can be sent real signals."""

import asyncio
import gc
import inspect
import json
import os
import signal
import sys
import time
import traceback
from contextlib import suppress

import anyio

from gjc_sdk._base import time as our_time
from gjc_sdk.cli.main import main
from gjc_sdk.operate.consent import MUTATION_CLASSES, OPERATIONS
from tests.support.checks import eventually

INTERRUPTED = 130
CRASHED = 70


class Callbacks:
    """Callbacks that log their calls in a file. The one that is `held` never returns."""

    def __init__(self, log, held=None):
        self._log, self._held = log, held
        self.is_async = False
        log.touch()

    def entered(self):
        return self._log.read_text().splitlines()

    def _holds(self, name):
        with self._log.open("a") as log:
            log.write(f"{name}\n")
        return name == self._held

    def plain(self, name, result=None):
        def callback(*_):
            while self._holds(name):
                time.sleep(3600)
            return result

        return callback

    def told(self, name):
        """A plain function would block an async caller's own loop, which nobody can interrupt."""

        async def callback(*_):
            if self._holds(name):
                await asyncio.sleep(3600)

        return callback if self.is_async else self.plain(name)

    def approver(self, request):
        return self.plain(f"approver of {request.operation}", True)()


class Caller:
    """A forked process that runs `way`. It is killed, if need be, at the end of a `with`."""

    def __init__(self, way, call, sim, repo, callbacks, patience=None):
        self._out, self._err = repo.with_name("out"), repo.with_name("err")
        self._out.write_text("")
        self._err.write_text("")
        self.code = None
        reader, self._stdin = os.pipe()
        self.pid = os.fork()
        if self.pid:
            os.close(reader)
            if way is not server:
                os.write(self._stdin, call.stdin.encode())
                self.hang_up()
            return
        code = CRASHED
        try:
            self.hang_up()
            self._redirect(reader)
            os.chdir(repo)
            os.environ["GJC_BIN"] = str(sim.program)
            os.environ["GJC_SDK_STATE_DIR"] = str(repo.with_name("state"))
            signal.signal(signal.SIGINT, signal.default_int_handler)
            our_time.PATIENCE = patience or our_time.PATIENCE
            gc.freeze()  # Or its first collection would copy all of our memory.
            code = way(call, callbacks)
        except BaseException:  # noqa: BLE001
            traceback.print_exc()
        finally:
            os._exit(code)

    def _redirect(self, stdin):
        os.dup2(stdin, 0)
        for number, path in ((1, self._out), (2, self._err)):
            os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
        sys.stdin = os.fdopen(0, closefd=False)
        sys.stdout, sys.stderr = (os.fdopen(n, "w", 1, closefd=False) for n in (1, 2))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()
        if not self.has_ended():
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)

    @property
    def said(self):
        return self._out.read_text() + self._err.read_text()

    def has_ended(self):
        if self.code is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self.code = os.waitstatus_to_exitcode(status) if pid else None
        return self.code is not None

    def wait(self):
        eventually(self.has_ended)
        return self.code

    def signal(self, number=signal.SIGINT):
        if not self.has_ended():
            os.kill(self.pid, number)

    def hang_up(self):
        if self._stdin is not None:
            os.close(self._stdin)
        self._stdin = None

    def put(self, method, id=None, **params):
        message = {"jsonrpc": "2.0", "method": method, "params": params}
        os.write(self._stdin, json.dumps(message | ({"id": id} if id else {})).encode() + b"\n")

    def reply(self, id):
        lines = self._out.read_text().split("\n")[:-1]
        return next((m for m in map(json.loads, lines) if m.get("id") == id), None)

    def call_tool(self, name, arguments):
        about = {"name": "test", "version": "1"}
        self.put(
            "initialize", "hi", protocolVersion="2025-06-18", capabilities={}, clientInfo=about
        )
        eventually(lambda: self.reply("hi"))
        self.put("notifications/initialized")
        self.put("tools/call", "call", name=name, arguments=arguments)


def _told(interrupt):
    print(*getattr(interrupt, "__notes__", ()), sep="\n")
    return INTERRUPTED


def blocking(call, callbacks):
    try:
        with call.twins[0](call.first, approver=callbacks.approver) as client:
            if inspect.isgenerator(result := call.make(client, callbacks)):
                list(result)
    except KeyboardInterrupt as interrupt:
        return _told(interrupt)
    return 0


async def _make(call, callbacks):
    callbacks.is_async = True
    try:
        async with call.twins[1](call.first, approver=callbacks.approver) as client:
            result = call.make(client, callbacks)
            if inspect.isasyncgen(result):
                [update async for update in result]
            else:
                await result
    except asyncio.CancelledError as cancelled:
        _told(cancelled)
        raise
    return 0


def under_asyncio(call, callbacks):
    """Ctrl-C makes `asyncio.run` cancel its task once."""
    with suppress(KeyboardInterrupt):
        return asyncio.run(_make(call, callbacks))
    return INTERRUPTED


def under_anyio(call, callbacks):
    """A cancelled scope cancels every wait inside it, and catches only its own cancellation."""

    async def scoped():
        with anyio.CancelScope() as scope:
            asyncio.get_running_loop().add_signal_handler(signal.SIGINT, scope.cancel)
            return await _make(call, callbacks)
        return INTERRUPTED

    return asyncio.run(scoped())


def command(call, _callbacks):
    allowed = MUTATION_CLASSES if call.words[0] == "delegate" else OPERATIONS
    consent = [] if "--ask" in call.words else ["--allow", ",".join(allowed)]
    sys.argv = ["gjc-sdk", *call.words, *consent]
    return main()


def server(_call, _callbacks):
    sys.argv = ["gjc-sdk", "mcp", "--allow", ",".join(OPERATIONS)]
    return main()
