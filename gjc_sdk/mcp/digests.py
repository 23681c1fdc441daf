"""What a model is told of sessions, turns, tasks, transcripts and diffs. No I/O."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.records import ABSENT, to_plain
from gjc_sdk._base.text import excerpt, scrub
from gjc_sdk.core import (
    LIST,
    CommandLine,
    Entry,
    Field,
    Gate,
    Job,
    PastTurn,
    Phase,
    Progress,
    Reason,
    Snapshot,
    ToolCall,
    Transcript,
    answer_command,
    items_of,
)
from gjc_sdk.core.driving import Outcome
from gjc_sdk.errors import UsageError
from gjc_sdk.git.diff import Diff, FileDiff
from gjc_sdk.mcp.budget import Exact, TextBudget, ToolResult, clipped, shortened, spell
from gjc_sdk.overview import Overview, OverviewRow
from gjc_sdk.tasks.report import TaskReport
from gjc_sdk.tasks.review import Review

# The rest of a snapshot is the broker's bookkeeping, which tells a model nothing.
_FIELDS = (
    *("state", "gates.pending", "gates.orphaned", "metadata.name", "session.cwd"),
    *("goal.objective", "goal.status", "todos.progress", "todos.phases"),
    *("context.streaming", "context.steering_queue", "context.followup_queue"),
    *("context.percent", "context.tokens", "context.window"),
    *("stats.input", "stats.output", "stats.cost", "jobs.running"),
)
_ACTIVITY = ("activity.tool", "activity.last_turn", "activity.last_message_at")
_ENTRY_CHARS = 1500
_CELL_CHARS = 300
_CELL_ITEMS = 10
_NAME_CHARS = 100
_MAX_CALLS = 10
# With one item in each list for this many characters, changes take at most 2/3 of a result.
_DIFF_NOTE = "Only unstaged changes to tracked files: staged and untracked ones are not in it."
_PER_CHANGE = 1000


def labelled(field: Field[Any], value: Any = ABSENT, *, cut: bool = False) -> JsonObject:
    """Give a field's label, source and reasons, with `value` in place of its own."""
    told: JsonObject = {"label": field.label.value, "source": field.source}
    if field.has_value:
        told["value"] = to_plain(field.value) if value is ABSENT else value
    reasons = {"reason": field.reason, "earlier_reason": field.earlier_reason, "cut": cut}
    return told | {key: reason for key, reason in reasons.items() if reason}


def _question(gate: Gate) -> JsonObject:
    return {
        "id": Exact(gate.id),
        "kind": gate.kind,
        "question": gate.prompt,
        "options": [option.label for option in gate.options],
    }


def _cell(field: Field[Any]) -> JsonObject:
    """Give a field with only those parts of its value that a glance needs."""
    match value := field.value if field.has_value else None:
        case Gate():
            brief: object = _question(value)
        case ToolCall():
            brief = {"name": value.name, "summary": value.summary}
        case PastTurn():
            failure = {"failure": to_plain(value.failure)} if value.failure else {}
            brief = {"status": value.status, **failure}
        case (Job(), *_):
            brief = [{"kind": job.kind, "label": job.label} for job in value]
        case Progress():
            brief = {"completed": value.completed, "total": value.total}
        case _:
            brief = to_plain(round(value, 4) if isinstance(value, float) else value)
    told = labelled(field, brief)
    if field.reason == Reason.DERIVED:  # The label `inferred` says as much.
        del told["reason"]
    return told


def overview(
    read: Overview, roots: list[Path] | None, offset: int, budget: TextBudget
) -> ToolResult:
    """Give as many rows as fit, from `offset` on. Without `roots`, the machine was read."""
    missing = [str(root) for root in roots or () if not root.exists()]
    looked_in = "this machine" if roots is None else [str(r) for r in roots if r.exists()]
    # Said once for all rows. A cell names its source only if that is another.
    sources = {name: f.source for row in read.sessions[-1:] for name, f in row.fields.items()}

    def cell(name: str, field: Field[Any]) -> JsonObject:
        return {k: v for k, v in _cell(field).items() if (k, v) != ("source", sources.get(name))}

    def brief(row: OverviewRow) -> tuple[JsonObject, bool]:
        told = {
            "name": Exact(row.name),
            "session_id": Exact(row.session_id),
            "repo": Exact(row.repo),
            **({"task": Exact(row.task)} if row.task else {}),
            "group": row.group,
            **({"problem": row.problem} if row.problem else {}),
            "fields": {name: cell(name, field) for name, field in row.fields.items()},
        }
        return clipped(told, _CELL_CHARS, _CELL_ITEMS)

    rows = [brief(row) for row in read.sessions[offset:]]

    def build(count: int) -> ToolResult:
        result = {
            "read_at": to_plain(read.observed_at),
            "looked_in": looked_in,
            "running": _cell(read.running),
            "total_cost": _cell(read.total_cost),
            **({"missing_repos": missing} if missing else {}),
            "sources": sources,
            "sessions": [told for told, _ in rows[:count]],
        }
        notes = []
        if any(is_cut for _, is_cut in rows[:count]):
            notes.append("Long texts and lists are cut. Call snapshot for a session's whole ones.")
        if count < len(rows):
            result["next_offset"] = end = offset + count
            notes.append(f"Sessions left out: {len(rows) - count:,}. Call again with offset {end}.")
        return ToolResult(tool="overview", result=result, cut=tuple(notes))

    return budget.most(len(rows), build)


def _task(task: TaskReport) -> JsonObject:
    told = {
        "task": Exact(task.name),
        "repo": Exact(task.repo),
        "status": task.status,
        "reason": task.reason,
        "message": task.message,
        "verified": labelled(task.verified),
        "cost": _cell(task.cost),
        "max_cost": task.max_cost,
        "branch": task.branch and Exact(task.branch),
        "merge": task.mergeability.value.state if task.mergeability.has_value else None,
    }
    if task.questions:
        questions = labelled(task.pending, [_question(gate) for gate in task.questions])
        told |= {"session_id": Exact(task.session_id), "pending": questions}
    return {key: value for key, value in told.items() if value is not None}


def report(
    tasks: list[TaskReport], roots: list[Path], offset: int, budget: TextBudget
) -> ToolResult:
    """Give as many tasks as fit, from `offset` on."""
    rows = [clipped(_task(task), _CELL_CHARS, _CELL_ITEMS) for task in tasks[offset:]]

    def build(count: int) -> ToolResult:
        result: JsonObject = {
            "looked_in": [*map(str, roots)],
            "tasks": [r for r, _ in rows[:count]],
        }
        notes = ["Long texts are cut. Call again with task."] * any(c for _, c in rows[:count])
        if count < len(rows):
            result["next_offset"] = end = offset + count
            notes.append(f"Tasks left out: {len(rows) - count:,}. Call again with offset {end}.")
        return ToolResult(tool="report", result=result, cut=tuple(notes))

    return budget.most(len(rows), build)


def review(read: Review) -> JsonObject:
    task, work = read.task, read.task.work
    last = next(reversed(task.checks), None)
    commits = [commit.subject for commit in work.value.commits] if work.has_value else None
    uncommitted = [*task.changes.value.uncommitted] if task.changes.has_value else None
    return _task(task) | {
        "reply": task.text,
        "attempts": task.attempts,
        "check": task.check,
        # Its end says the most, and a long text is cut after its start.
        "last_check": last and {"message": last.message, "output": last.output[-_ENTRY_CHARS:]},
        "setup_output": task.setup_output and task.setup_output[-_ENTRY_CHARS:],
        "commits": labelled(work, commits),
        "uncommitted": labelled(task.changes, uncommitted),
        "diff": labelled(read.diff),
    }


def outcome(read: Outcome) -> JsonObject:
    """Keep what says how a prompt's turn stands."""
    return {
        "session_id": Exact(read.session_id),
        "op_ref": Exact(read.op_ref),
        "status": read.status,
        "ok": read.ok,
        "ended": read.ended,
        "reason": read.reason,
        "message": read.message,
        "failure": labelled(read.failure),
        "reply": labelled(read.reply),
        "pending": labelled(read.pending, [_question(gate) for gate in items_of(read.pending)]),
        "goal_continues": labelled(read.goal_continues),
    }


def snapshot(snap: Snapshot, command_line: CommandLine) -> JsonObject:
    """Keep the fields that say what a session is doing."""

    def gate(gate: Gate) -> JsonObject:
        command = gate.tag == "pending" and answer_command(command_line, snap.session_id, gate)
        return _question(gate) | ({"answer_command": Exact(command)} if command else {})

    def phase(phase: Phase) -> JsonObject:
        tasks = [{"status": task.status, "content": task.content} for task in phase.tasks]
        return {"name": phase.name, "tasks": tasks}

    fields = {name: labelled(snap.fields[name]) for name in _FIELDS}
    fields |= {name: _cell(snap.fields[name]) for name in _ACTIVITY}
    lists: dict[str, Callable[[Any], JsonObject]]
    lists = {"gates.pending": gate, "gates.orphaned": gate, "todos.phases": phase}
    for name, brief in lists.items():
        if snap.fields[name].has_value:
            fields[name]["value"] = [brief(item) for item in snap.fields[name].value]
    return {
        "session_id": Exact(snap.session_id),
        "repo": Exact(snap.repo),
        "read_at": to_plain(snap.finished_at),
        "fields": fields,
        "failed_queries": {query: error.get("code") for query, error in snap.errors.items()},
    }


def transcript(read: Transcript, limit: int, budget: TextBudget, *, onward: bool) -> ToolResult:
    """Give the newest entries, or if `onward` the oldest, so that following on skips none."""
    entries = items_of(read.entries)
    # Pages come oldest first, so what a partial list lacks is its end.
    lacks_end = read.entries.partial and read.entries.source == LIST
    if lacks_end and not onward:
        return _without_newest(read)

    def build(count: int) -> ToolResult:
        shown = entries[:count] if onward else entries[len(entries) - count :]
        notes = ["These are not the newest entries: the end could not be read."] * lacks_end
        if left_out := len(entries) - count:
            later = "Later entries left out: {:,}. Call again with after set to position."
            notes.append((later if onward else "Earlier entries left out: {:,}.").format(left_out))
        if any(len(entry.text or "") > _ENTRY_CHARS for entry in shown):
            notes.append("Long texts are cut. To read one, call again with entry set to its id.")
        result = {
            "session_id": read.session_id,
            "entries": labelled(read.entries, [_entry(entry) for entry in shown], cut=bool(notes)),
            "position": shown[-1].id if shown else read.position,
            "gap": read.gap,
        }
        return ToolResult(tool="transcript", result=result, cut=tuple(notes))

    return budget.most(min(limit, len(entries)), build)


def _without_newest(read: Transcript) -> ToolResult:
    note = "The newest entries could not be read, only older ones. Call again."
    if entries := items_of(read.entries):
        first = excerpt(entries[0].id)
        note += f" To read the older ones, set entry to {first} for the first, or after to it."
    unknown = Field.unknown(LIST, read.entries.observed_at, Reason.PARTIAL)
    result = {
        "session_id": read.session_id,
        "entries": labelled(unknown),
        "position": None,
        "gap": read.gap,
    }
    return ToolResult(tool="transcript", result=result, cut=(note,))


def _entry(entry: Entry) -> JsonObject:
    calls = [shortened(call.name, _NAME_CHARS) for call in entry.calls]
    # As text, so that arguments of any shape can be cut.
    room = _ENTRY_CHARS // max(1, min(len(calls), _MAX_CALLS))
    inputs = [shortened(spell(scrub(dict(call.arguments))), room) for call in entry.calls]
    if len(calls) > _MAX_CALLS:
        calls[_MAX_CALLS:] = [f"[cut: {len(calls) - _MAX_CALLS:,} more]"]
    told = {
        "id": entry.id,
        "role": entry.role,
        "at": to_plain(entry.at),
        "text": entry.text and shortened(entry.text, _ENTRY_CHARS),
        "calls": calls or None,
        "call_arguments": inputs[:_MAX_CALLS] or None,
        "tool": entry.tool_name,
        "failed": entry.is_error or None,
    }
    return {key: value for key, value in told.items() if value is not None}


def diff(read: Diff, budget: TextBudget) -> ToolResult:
    """Give every file's changes if they fit, else the list of files, and all that Git sees."""
    files = items_of(read.files)
    changes, is_cut = clipped(labelled(read.changes), _NAME_CHARS, budget.max_chars // _PER_CHANGE)
    cuts = (
        "changes: long lists and texts are cut. The command `gjc-sdk diff` gives all.",
    ) * is_cut

    def result(shown: list[JsonObject], *notes: str) -> ToolResult:
        listed = labelled(read.files, shown, cut=bool(notes))
        told = {"session_id": read.session_id, "note": _DIFF_NOTE, "files": listed}
        return ToolResult(tool="diff", result=told | {"changes": changes}, cut=notes + cuts)

    def names(count: int) -> ToolResult:
        notes = ["The changes themselves are left out. Call again with path set to one file."]
        if count < len(files):
            notes.append(f"files: the first {count:,} of {len(files):,} items.")
        return result([_counts(file) for file in files[:count]], *notes)

    if sum(len(file.text) for file in files) <= budget.max_chars:
        whole = result([_counts(file) | {"text": file.text} for file in files])
        if budget.fits(whole):
            return whole
    return budget.most(len(files), names)


def _counts(file: FileDiff) -> JsonObject:
    return {"path": file.path, "added": file.added, "removed": file.removed}


def page(
    tool: str, about: JsonObject, field: Field[Any], text: str, offset: int, budget: TextBudget
) -> ToolResult:
    """Give as much of one long text as fits, from `offset` on. `field` has its label."""
    if field.has_value and offset > len(text):
        raise UsageError(
            "invalid_argument", f"offset is past the end: the text has {len(text)} characters."
        )

    def build(count: int) -> ToolResult:
        end, notes = offset + count, []
        if offset and field.has_value:
            notes.append(f"The text starts at character {offset}.")
        if end < len(text):
            notes.append(f"It ends at {end} of {len(text)}. Call again with offset {end}.")
        result = about | {"text": labelled(field, text[offset:end], cut=bool(notes))}
        if end < len(text):
            result["next_offset"] = end
        return ToolResult(tool=tool, result=result, cut=tuple(notes))

    return budget.most(max(0, len(text) - offset), build)


def file_diff(read: Diff, path: str, offset: int, budget: TextBudget) -> ToolResult:
    if read.files.has_value and not read.files.value:
        raise UsageError(
            "no_such_change",
            f"The diff ({read.files.label}) has no file '{excerpt(path)}'. {_DIFF_NOTE} "
            "Call diff without path to list the files.",
        )
    text = read.files.value[0].text if read.files.has_value else ""
    about = {"session_id": read.session_id, "path": path}
    return page("diff", about, read.files, text, offset, budget)
