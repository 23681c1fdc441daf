"""Work in the background. It outlives its turn and a plain abort, and ends with the host."""

from __future__ import annotations

from . import models
from .codec import now
from .recordings import recorded_items
from .session import JOBS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .session import Session

    Json = dict[str, Any]

TOOLS = ("bash", "write", "ask", "todo_write", "goal", "task", "job", "monitor", "cron")
SEARCH = "search_tool_bm25"
_ESSENTIAL = ("bash", "write", "goal", SEARCH)

WAKING_MS = 100
"""Between a job's end and the run that it starts. Nothing shows as at work meanwhile."""

_RECENT = 5


def all_tools(session: Session) -> list[str]:
    hides_some = models.setting(session.agent_dir, "tools").get("discoveryMode") == "all"
    return [*TOOLS, SEARCH] if hides_some else [*TOOLS]


def active_tools(session: Session) -> list[str]:
    """A new host forgets what `tools.active.set` chose."""
    known = all_tools(session)
    generation, names = session.data.get("tools") or (None, ())
    if generation != session.data["generation"]:
        names = _ESSENTIAL if SEARCH in known else known
    return [name for name in known if name in names]


def activate(session: Session, names: list[str]) -> None:
    session.note(tools=[session.data["generation"], names])


def inventory(session: Session) -> str:
    """The part of the system prompt that lists the active tools."""
    lines = [f"- {name.title()}: `{name}`" for name in active_tools(session)]
    return "\n".join(["<inventory>", *lines, "</inventory>"])


def listed(session: Session) -> Json:
    return session.item(JOBS) or (recorded_items("after-turn", JOBS) or [])[0]


def start(session: Session, kind: str, label: str, at: int | None = None, **metadata: Any) -> str:
    session.note(jobs=session.data.get("jobs", 0) + 1)
    job_id = f"bg_{session.data['jobs']}" if kind == "bash" else label
    job: Json = {"id": job_id, "type": kind, "status": "running", "label": label}
    job |= {"startTime": at or now()} | ({"metadata": metadata} if metadata else {})
    jobs = listed(session)
    session.put(JOBS, [jobs | {"running": [*jobs["running"], job]}])
    return job_id


def end(session: Session, job_id: str | None, status: str, at: int | None = None) -> bool:
    """End a job, and say whether it was running."""
    jobs = listed(session)
    ending = {"status": status, "endTime": at or now()}
    ended = [job | ending for job in jobs["running"] if job["id"] == job_id]
    running = [job for job in jobs["running"] if job["id"] != job_id]
    session.put(JOBS, [jobs | {"running": running, "recent": (ended + jobs["recent"])[:_RECENT]}])
    return bool(ended)


def start_subagent(session: Session, name: str, assignment: str) -> str:
    job_id = f"{session.data.get('jobs', 0)}-{name}"
    about = {"id": job_id, "agent": "executor", "agentSource": "bundled", "assignment": assignment}
    about |= {"description": name, "duplicateIdentity": f'["executor","{job_id}"]'}
    return start(session, "task", job_id, subagent=about)


def summary(session: Session, job_id: str) -> Json | None:
    """What the saved history says of a job whose result was delivered."""
    for job in (job for job in listed(session)["recent"] if job["id"] == job_id):
        took = job["endTime"] - job["startTime"]
        return {"jobId": job_id, "type": job["type"], "label": job["label"], "durationMs": took}
    return None


def started(job_id: str) -> str:
    return f"Started 1 background task job using executor.\n- `{job_id}` (job `{job_id}`)"


def finish_at(session: Session, job_id: str, at: int, reply: str = "") -> None:
    """Let a subagent end. A scripted agent answers its result with `reply`."""
    due = {"id": job_id, "at": at, "reply": reply, "generation": session.data["generation"]}
    session.note(due=[*session.data.get("due", ()), due])


def take_result(session: Session) -> Json | None:
    """End the jobs whose time has come, and take a result that wakes the agent now."""
    if not session.data.get("due") or not session.data["running"]:
        return None
    kept = []
    for due in session.data["due"]:
        if due["generation"] != session.data["generation"]:
            continue
        if due["at"] > now() or due.get("ended"):
            kept.append(due)
        elif end(session, due["id"], "completed", due["at"]):
            kept.append(due | {"ended": True})
    ripe = (due for due in kept if due.get("ended") and due["at"] + WAKING_MS <= now())
    result = None if session.busy else next(ripe, None)
    if (kept := [due for due in kept if due is not result]) != session.data["due"]:
        session.note(due=kept)
    return result


def cancel_all(session: Session) -> None:
    for job in listed(session)["running"]:
        end(session, job["id"], "cancelled")
