"""Results that are mostly text. They print unwrapped, with a session's own words quoted."""

from __future__ import annotations

import json
import shlex
from datetime import datetime
from typing import TYPE_CHECKING, Any

from rich.text import Text

from gjc_sdk._base.json import object_at, text_at
from gjc_sdk._base.records import to_plain
from gjc_sdk._base.text import excerpt, printable, quoted
from gjc_sdk.core import (
    STOPPED_BY_US,
    UNDER_WAY,
    CommandLine,
    Entry,
    Field,
    Gate,
    Handle,
    Receipt,
    Status,
    ToolCall,
    Transcript,
    answer_command,
    items_of,
)

if TYPE_CHECKING:
    from gjc_sdk.core.driving import Outcome
    from gjc_sdk.git.changes import GitChanges
    from gjc_sdk.git.diff import Diff

_ONE_LINE = 60
# The statuses whose messages this package writes.
_OURS = {*UNDER_WAY, *STOPPED_BY_US, Status.UNKNOWN}


def known(field: Field[Any]) -> str:
    reasons = ", ".join(filter(None, (field.reason, field.earlier_reason)))
    return f"{field.label}{f' ({reasons})' if reasons else ''}, from {field.source}"


def transcript(result: Transcript) -> str:
    entries = items_of(result.entries)
    count = f"Entries: {len(entries)}" if result.entries.has_value else "Not read"
    lines = [*map(_entry, entries), f"{count}; {known(result.entries)}."]
    if result.gap:
        lines.append("The entry given with --after is gone, so some may have been missed.")
    if result.position:
        lines.append(f"Go on with: {shlex.join([f'--after={printable(result.position)}'])}")
    return "\n".join(lines)


def _entry(entry: Entry) -> str:
    when = f"{entry.at:%Y-%m-%d %H:%M:%S}Z" if entry.at else None
    marks = (
        entry.role or "?",
        entry.tool_name,
        "error" if entry.is_error else None,
        when,
        entry.id,
    )
    said = [quoted(text)] if (text := (entry.text or "").rstrip()) else []
    heading = printable(" · ".join(filter(None, marks)))
    for call in entry.calls:
        said.append(f"* {excerpt(call.name, 40)}{':' * bool(call.summary)}")
        if len(call.summary) > _ONE_LINE or not call.summary.isprintable():
            said.append(quoted(call.summary.rstrip()))
        elif call.summary:
            said[-1] += f" {call.summary}"
    return "\n".join([heading, *said, ""])


def tool_call(call: ToolCall, width: int | None) -> str:
    """Give a call's tool and its command or path, on one line."""
    line = Text(f"* {excerpt(call.name, 40)}")
    if call.summary:
        line.append(f": {excerpt(call.summary, 1000)}")
    line.truncate(width or len(line) * 2, overflow="ellipsis")
    return line.plain


def verdict(status: str, reason: str | None, message: str | None) -> str:
    """Say how a turn stands. The message of a failure is GJC's or a provider's, so it is quoted."""
    why = f" ({reason})" if reason else ""
    ours = printable(f"{status.replace('_', ' ').capitalize()}{why}.")
    if not message:
        return ours
    return f"{ours} {printable(message)}" if status in _OURS else f"{ours}\n{quoted(message)}"


def diff(result: Diff) -> str:
    files = items_of(result.files)
    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    count = f"{len(files)}, +{added} -{removed}" if result.files.has_value else "not read"
    texts = [file.text.removesuffix("\n") for file in files]
    lines = f"Files with unstaged lines: {count}; {known(result.files)}."
    return "\n".join([*texts, lines, *_changes(result.changes)])


def _changes(field: Field[GitChanges]) -> list[str]:
    if not field.has_value:
        return [f"Commits, staged files and new files: not read; {known(field)}."]
    changes = field.value
    found = [("commit", f"{commit.id[:10]} {commit.subject}") for commit in changes.commits]
    for kind in ("staged", "unstaged", "new"):
        found += [(kind, path) for path in getattr(changes, kind)]
    branch = f" on branch {excerpt(changes.branch)}" if changes.branch else ""
    none = "" if found else ": none seen" if field.partial else ": none"
    heading = f"All changes{branch}{none}; {known(field)}{':' if found else '.'}"
    return [heading, *(quoted(f"{kind:9}{printable(text)}") for kind, text in found)]


def value(field: Field[Any]) -> str:
    if not field.has_value:
        return known(field)
    held = field.value
    if isinstance(held, str):
        return f"{quoted(held)}\n{known(field)}"
    # JSON keeps each text on one line, and in quotes.
    return f"{json.dumps(to_plain(held), indent=2, ensure_ascii=False)}\n{known(field)}"


def accepted(handle: Handle, command: CommandLine) -> str:
    follow = command("status", handle.session_id, handle.op_ref, flags=["--wait"])
    return printable(f"Accepted. Follow it with: {follow}")


def outcome(result: Outcome, command: CommandLine, *, with_reply: bool = True) -> str:
    lines = [verdict(result.status, result.reason, result.message)]
    if result.goal_continues.get(False):
        lines.append("An active goal keeps the agent running after this turn.")
    if result.ended and result.working.get() and not result.message:
        lines += filter(None, [signs_of_work(result.working.get(), result.unchanged_since)])
    lines += [asking(result.session_id, gate, command) for gate in result.questions]
    if with_reply and result.reply.has_value and result.reply.value:
        part = "Part of the reply" if result.reply.partial else "Reply"
        lines += [f"{part}, {known(result.reply)}:", quoted(result.reply.value.rstrip("\n"))]
    if not result.ended or result.status in UNDER_WAY:
        again = command("status", result.session_id, result.op_ref)
        lines.append(f"Look again with: {printable(again)}")
    return "\n".join(line.rstrip(" ") for line in lines)


def signs_of_work(working: bool | None, unchanged_since: Field[datetime]) -> str:
    """Say what a wait saw before its time ran out."""
    words = {True: "The agent is still at work.", False: "Nothing is at work.", None: ""}[working]
    if unchanged_since.has_value:
        since = f"{unchanged_since.value:%H:%M:%S} UTC ({unchanged_since.label})"
        words += f" No change since {since}."
    return words.strip()


def question(gate: Gate) -> str:
    options = (
        printable(f"  {n}. {option.label}{' (recommended)' * option.recommended}")
        for n, option in enumerate(gate.options, 1)
    )
    return quoted("\n".join([gate.prompt or "(no text)", *options]))


def how_to_answer(asked: Gate) -> str:
    ways = [
        ("numbers, with commas" if asked.multi else "a number") * bool(asked.options),
        "- for none" * asked.allow_empty,
        "your own answer" * asked.other_allowed,
        "? and a question back" * asked.clarification_allowed,
    ]
    return f"Type {', or '.join(filter(None, ways)) or 'an answer'}."


def asking(session_id: str, gate: Gate, command: CommandLine) -> str:
    """Show a question with the command that answers it."""
    how = answer_command(command, session_id, gate)
    return f"{question(gate)}\nAnswer with: {printable(how)}" if how else question(gate)


def receipt(result: Receipt, command: CommandLine) -> str:
    fates = {True: "applied", False: "acknowledged, but not seen to take effect"}
    fate = fates[result.applied.value] if result.applied.has_value else "not known to be applied"
    if result.still_running is False and result.applied.get() is False:
        fate = "nothing to stop"
    failure = text_at(object_at(result.result, "error"), "message")
    lines = [f"{result.operation}: {'failed' if failure else fate}; {known(result.applied)}."]
    lines += filter(None, [result.message or failure])
    if result.session_id:
        lines.append(f"Session: {result.session_id}")
    if cwd := result.result.get("cwd"):
        lines.append(f"Directory: {cwd}")
    if not result.ok and result.still_running is not False:
        lines.append(f"Reference: {result.op_ref}")
    if (handle := result.handle) is not None:
        follow = command("status", handle.session_id, handle.op_ref, flags=["--wait"])
        lines.append(f"Follow its turn with: {follow}")
    return "\n".join(map(printable, lines))
