"""A process that passes for a session's host."""

import subprocess
import sys
import time
from contextlib import contextmanager


@contextmanager
def missed_heartbeat(session):
    """Have GJC list a simulated session as not live, while its host is there until the end."""
    argv = [
        sys.executable,
        "-S",
        "-c",
        "print(flush=True); input()",
        "sdk",
        "session-host-internal",
    ]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={}) as host:
        try:
            host.stdout.readline()
            session.set_row(live=False, pid=host.pid, lastHeartbeatAt=int(time.time() * 1000))
            yield
        finally:
            host.kill()
