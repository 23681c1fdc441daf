"""What a detached process does: be a host, or run a turn's command."""

from __future__ import annotations

import os
import signal
import threading
import time
from contextlib import suppress

from . import host, steps, turns
from .errors import GjcError
from .playing import POLL_SECONDS, OverError, Run
from .session import file_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .store import Store


def main(store: Store, role: str, session_id: str, *details: str) -> int:
    if pid := os.fork():
        os.write(1, b"%d" % pid)
        return 0
    os.setsid()
    quiet = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):
        os.dup2(quiet, descriptor)
    if role == "host":
        _host(store, session_id, *map(int, details))
    else:
        with suppress(OverError):
            _command(Run(store, session_id, details[0]))
    return 0


def _command(run: Run) -> None:
    with run.step() as session:
        turn = session.data["turn"]
        call, failure = turn["calls"][0], {}
    try:
        text, status = run.execute(call, turn["play"]["run"], session.cwd)
    except OSError as error:
        text, status = f"The turn's command did not start: {error}", "failed"
        failure = {"error": text}
    with run.step() as session:
        steps.end_tool(session, call, text, status)
        session.data["turn"]["play"] |= failure
        turns.proceed(session)


def _host(store: Store, session_id: str, generation: int, lock: int) -> None:
    front = os.getpid()
    if child := os.fork():
        signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
        os.waitpid(child, 0)
        return
    os.close(lock)
    asked_to_end = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: asked_to_end.set())

    from .agent import Agent

    with store.lock():  # Whoever started this process has saved the session by then.
        run: Run | None = None
    while os.getppid() == front:
        data = store.read(file_name(session_id))
        if not data or data["generation"] != generation or not data["running"]:
            break
        if asked_to_end.is_set():
            with suppress(GjcError), host.opened(store, session_id) as session:
                session.note(farewell=True)
                session.stop_host(closed=False)
            break
        if (turn := data["turn"]) and not (run and run.key == turn["key"]) and not turn["ends"]:
            run = Run(store, session_id, turn["key"])
            threading.Thread(target=Agent(run).play, daemon=True).start()
        time.sleep(POLL_SECONDS)
    if run:
        run.end_command()
    if os.getppid() == front:
        os.kill(front, signal.SIGKILL)  # It may be stopped, and would then wait for ever.
    store.hold()
