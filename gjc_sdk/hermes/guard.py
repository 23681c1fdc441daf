"""Keeps a route or an MCP server from a Hermes in which gjc-sdk's plugin has not loaded.

Only the plugin limits them, and Hermes goes on without it. An install copies this file into the
home's scripts. With no arguments it is a route's script, and passes the event on. With some it
becomes that server.
"""

import fcntl
import os
import sys
import time
from pathlib import Path

LOCK = ""
# Hermes may start its servers while it is still loading its plugins.
_WAIT_SECONDS = 5


def _has_plugin(pid: int) -> bool:
    """The plugin locks the byte at its process id. Unlike a variable, no child gets that."""
    try:
        with Path(LOCK).open("rb") as file:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, pid)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False


def _server_may_start() -> bool:
    import psutil

    # Hermes puts a watchdog in between, whose arguments end in ours.
    hermes = next(p for p in psutil.Process().parents() if sys.argv[0] not in p.cmdline())
    give_up = time.monotonic() + _WAIT_SECONDS
    while not (is_loaded := _has_plugin(hermes.pid)) and time.monotonic() < give_up:
        time.sleep(0.1)
    return is_loaded


if __name__ == "__main__":
    server = sys.argv[1:]
    if not (_server_may_start() if server else _has_plugin(os.getppid())):
        sys.exit("The plugin gjc-sdk has not loaded in this Hermes. Run `gjc-sdk hermes check`.")
    if server:
        os.execvp(server[0], server)
    sys.stdout.buffer.write(sys.stdin.buffer.read())
