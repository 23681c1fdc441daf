"""Keeping `gjc_sdk.hermes.watcher` running for as long as the gateway does.

So whatever brings the gateway back after a reboot brings the watcher back too.
"""

from __future__ import annotations

import json
import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import link

_FOLDER = Path(__file__).absolute().parent
_HOME = _FOLDER.parents[1]
_THREAD = "gjc-sdk-watcher"
_LEAST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
_HUNG_PAUSES = 120


def start() -> None:
    """Every Hermes loads its plugins, and a gateway does so before it is known to be the one."""
    if all(thread.name != _THREAD for thread in threading.enumerate()):
        threading.Thread(target=_keep_running, name=_THREAD, daemon=True).start()


def _keep_running() -> None:
    pause = _LEAST_PAUSE
    while True:
        time.sleep(pause)
        if _read(_HOME / "gateway.pid").get("pid") != os.getpid():
            continue
        if not (setup := _read(_FOLDER / "setup.json")).get("watches"):
            continue
        began = time.monotonic()
        is_sound = _run(setup) or time.monotonic() - began > _LONGEST_PAUSE
        pause = _LEAST_PAUSE if is_sound else min(pause * 2, _LONGEST_PAUSE)


def _run(setup: dict[str, Any]) -> bool:
    # Hermes's keys go through the pipe, so that no session inherits them from the watcher.
    orders = {"hermes": [sys.executable, "-m", "hermes_cli.main"], "env": dict(os.environ)}
    try:
        with subprocess.Popen(
            [*setup["watcher"], str(_HOME)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            cwd="/",
            env=link.environment(setup),
            encoding="utf-8",
        ) as watcher:
            # The pipe stays open. It closes however the gateway ends, and the watcher then leaves.
            print(json.dumps(orders), file=watcher.stdin, flush=True)
            return _wait(watcher, Path(setup["pulse"])) == 0
    except OSError as error:
        logging.getLogger(__name__).warning("gjc-sdk's watcher did not start: %s", error)
        return False


def _wait(watcher: subprocess.Popen[str], pulse: Path) -> int:
    """End one that hangs. Pauses are counted, since the clock runs on while a machine sleeps."""
    seen, still = None, 0
    while watcher.poll() is None:
        time.sleep(_LEAST_PAUSE)
        with suppress(OSError):
            beat = pulse.stat().st_mtime
            seen, still = beat, still + 1 if beat == seen else 0
        if still > _HUNG_PAUSES:
            watcher.kill()
    return watcher.returncode


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
