"""The plugin's end of the pipe to `gjc_sdk.hermes.bridge`: one process for each request."""

from __future__ import annotations

import json
import os
import subprocess
import threading
from pathlib import Path
from typing import Any

from .person import Asker
from .runs import Run

_FOLDER = Path(__file__).absolute().parent
# The bridge keeps its own, shorter limits. This one includes the wait for a person.
_MAX_SECONDS = 900
FAILED = json.dumps(
    {
        "schema": "gjc-sdk.error",
        "version": 1,
        "code": "plugin_failed",
        "message": "gjc-sdk gave no result. If this was a write, it may have happened: exactly the "
        "same call again tells, and sends nothing twice. The user can run `gjc-sdk hermes check`.",
    }
)

_setup: dict[str, Any] = {}


def current_setup() -> dict[str, Any]:
    """Read what the newest install wrote. After an uninstall, the last rules still hold."""
    try:
        new = json.loads((_FOLDER / "setup.json").read_bytes())
        # A Coordinator that has got another name runs on under its old one until a restart.
        servers = sorted({*new["coordinator"], *_setup.get("coordinator", ())})
        _setup.update(new, coordinator=servers)
    except (OSError, ValueError, KeyError, TypeError):
        if not _setup:
            raise
    return _setup


def environment(setup: dict[str, Any]) -> dict[str, str]:
    """Hermes's keys and its PYTHONPATH are nothing for us, or for the sessions that we start."""
    env = {k: v for k, v in os.environ.items() if k in setup["inherited"] or k.startswith("XDG_")}
    return env | dict(setup["env"])


def request(action: str, run: Run, ask: Asker | None, **details: Any) -> str:
    """Have the bridge do one of its actions for this run, and return its text."""
    setup = current_setup()
    first = {
        "home": str(_FOLDER.parents[1]),
        "origin": run.origin,
        "message": run.message,
        "can_ask": ask is not None,
    }
    try:
        with subprocess.Popen(
            setup["command"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=environment(setup),
            encoding="utf-8",
        ) as bridge:
            limit = threading.Timer(_MAX_SECONDS, bridge.kill)
            limit.daemon = True
            limit.start()
            try:
                return _converse(bridge, first | {"action": action, "details": details}, ask)
            finally:
                limit.cancel()
    except (OSError, ValueError):
        return FAILED


def _converse(bridge: subprocess.Popen[str], said: object, ask: Asker | None) -> str:
    assert bridge.stdout is not None
    while True:
        print(json.dumps(said), file=bridge.stdin, flush=True)
        heard = json.loads(bridge.stdout.readline())
        if "result" in heard:
            return str(heard["result"])
        said = ask(heard["ask"]) if ask else "cancel"
