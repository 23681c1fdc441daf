"""Jobs of a session that has a model. A subagent makes one call, and nothing counts its cost."""

from __future__ import annotations

import http.client
import subprocess
import threading
import time
from contextlib import closing, suppress

from . import host, jobs, models
from .codec import encode, now
from .errors import GjcError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .session import Session


def start(session: Session, given: dict[str, Any]) -> str:
    task = given["tasks"][0]
    job_id = jobs.start_subagent(session, task["id"], task["assignment"])
    threading.Thread(target=_work, args=(session, job_id, task["assignment"]), daemon=True).start()
    return jobs.started(job_id)


def _work(parent: Session, job_id: str, assignment: str) -> None:
    request = {
        "model": parent.model,
        "messages": [{"role": "user", "content": assignment}],
        "stream": True,
        "tools": [{"type": "function", "function": {"name": "yield"}}],
    }
    url = models.provider(parent.agent_dir)["baseUrl"]
    port = int(url.rpartition(":")[2].removesuffix("/v1"))
    with suppress(OSError, GjcError):
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", "/v1/chat/completions", encode(request))
            connection.getresponse().read()
        _deliver(parent, job_id)


def start_command(session: Session, given: dict[str, Any]) -> str:
    """A `bash` call with `async`. Here the command runs to its end even if it is cancelled."""
    if not models.setting(session.agent_dir, "async").get("enabled"):
        raise GjcError("invalid_input", "Async bash execution is disabled.")
    job_id = jobs.start(session, "bash", command := given["command"])

    def run() -> None:
        with suppress(OSError, GjcError):
            subprocess.run(
                ["bash", "-c", command], cwd=session.cwd, capture_output=True, check=False
            )
            _deliver(session, job_id)

    threading.Thread(target=run, daemon=True).start()
    return f"Background job {job_id} started: {command}"


def _deliver(parent: Session, job_id: str) -> None:
    with host.opened(parent.store, parent.id) as session:
        jobs.finish_at(session, job_id, now())
    time.sleep(jobs.WAKING_MS / 1000)
    with host.opened(parent.store, parent.id):  # Opening it delivers what is due.
        pass
