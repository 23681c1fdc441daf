"""What a session's messages show of work that outlives a turn."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from gjc_sdk._base.paths import user_path
from gjc_sdk._base.text import excerpt, scrub
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.inspect.records import Job, ToolCall
from gjc_sdk.inspect.transcript import Entry

SUBAGENT_TOOL = "task"

# Without a list of jobs, the end of one cannot be seen. After this long it is taken to be over.
_JOB_LIFE = timedelta(hours=1)


def named(job: Job) -> str:
    kind = "subagent" if job.kind == "task" else "command"
    return f"the {kind} `{excerpt(scrub(job.label or job.id))}`"


def outline(call: ToolCall) -> dict[str, Any]:
    """Return a call's block with no more than this module reads, since arguments can be large."""
    arguments = {key: call.arguments[key] for key in ("op", "async") if key in call.arguments}
    return {"type": "toolCall", "id": call.id, "name": call.name, "arguments": arguments}


def calls_that_worked(entries: Sequence[Entry]) -> list[ToolCall]:
    failed = {entry.tool_call_id for entry in entries if entry.is_error}
    return [call for entry in entries for call in entry.calls if call.id not in failed]


def starts_of_subagents(entries: Iterable[Entry]) -> list[Entry]:
    """Return the tool's results, which are there even if the call was too large to be listed."""
    return [entry for entry in entries if entry.tool_name == SUBAGENT_TOOL and not entry.is_error]


def has_saved_subagent(agent_dir: Path | None, session_id: str) -> bool:
    """GJC saves each subagent beside its parent, which is far cheaper to see than the history."""
    home = agent_dir or os.environ.get("GJC_CODING_AGENT_DIR") or "~/.gjc/agent"
    pattern = f"sessions/*/*_{glob.escape(session_id)}/*.jsonl"
    return any(user_path(home).glob(pattern))


def can_wake(entries: Sequence[Entry]) -> bool:
    """Say whether these messages started something whose news wakes the agent."""
    return starts_work(entries) or any(
        call.name in ("monitor", "cron") for call in calls_that_worked(entries)
    )


def starts_work(entries: Sequence[Entry]) -> bool:
    """Say whether these messages started something that the agent waits for."""
    return bool(starts_of_subagents(entries)) or any(
        call.name == "bash" and call.arguments.get("async") for call in calls_that_worked(entries)
    )


def schedules_left(entries: Sequence[Entry]) -> int:
    """Count the prompts that were scheduled and not deleted. No query lists them."""
    ops = [call.arguments.get("op") for call in calls_that_worked(entries) if call.name == "cron"]
    return max(0, ops.count("create") - ops.count("delete"))


def leftovers(jobs: Iterable[Job], schedules: int) -> tuple[str, ...]:
    """Name all that can still wake an agent."""
    return (
        *map(named, jobs),
        *[f"{schedules} scheduled prompt{'s' * (schedules > 1)}"] * bool(schedules),
    )


def jobs_from(history: Field[tuple[Entry, ...]]) -> dict[str, Field[Any]]:
    """Stand in for the list of jobs, which a terminal's host does not have."""
    source, at = history.source, history.observed_at
    none = {"jobs.running": (), "jobs.recent": (), "jobs.undelivered": 0}
    entries = history.get()
    if entries is None or starts_work([e for e in entries if not e.at or at - e.at < _JOB_LIFE]):
        return dict.fromkeys(none, Field.unknown(source, at, Reason.RESOURCE_GONE))
    # A server that it started may still run, though that is no work.
    reason = Reason.PARTIAL if can_wake(entries) else Reason.FROM_TRANSCRIPT
    return {name: Field.inferred(value, source, at, reason) for name, value in none.items()}
