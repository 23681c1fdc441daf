"""Results that are mostly text. They print unwrapped, with a session's own words quoted."""

from __future__ import annotations

import json
import shlex
from typing import Any

from gjc_sdk._base.json import object_at, text_at
from gjc_sdk._base.records import to_plain
from gjc_sdk._base.text import printable, quoted
from gjc_sdk.classify.field import Field, items_of
from gjc_sdk.inspect.diff import Diff
from gjc_sdk.inspect.records import Gate
from gjc_sdk.inspect.transcript import Entry, Transcript
from gjc_sdk.operate.answers import answer_command
from gjc_sdk.operate.outcome import Handle, Outcome
from gjc_sdk.operate.writer import Receipt
from gjc_sdk.transport.program import CommandLine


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
    calls = [
        f"(calls {block.get('name')})" for block in entry.content if block.get("type") == "toolCall"
    ]
    said = [quoted(text)] if (text := (entry.text or "").rstrip()) else []
    heading = printable(" · ".join(filter(None, marks)))
    return "\n".join([heading, *said, *(f"  {printable(call)}" for call in calls), ""])


def diff(result: Diff) -> str:
    files = items_of(result.files)
    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    count = f"{len(files)} changed, +{added} -{removed}" if result.files.has_value else "Not read"
    texts = [file.text.removesuffix("\n") for file in files]
    return "\n".join([*texts, f"{count}; {known(result.files)}.", result.note])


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
    why = f" ({result.reason})" if result.reason not in (None, "end_turn") else ""
    lines = [
        printable(f"{result.status.replace('_', ' ').capitalize()}{why}. {result.message or ''}")
    ]
    if result.goal_continues.get(False):
        lines.append("An active goal keeps the agent running after this turn.")
    lines += [asking(result.session_id, gate, command) for gate in result.questions]
    if with_reply and result.reply.has_value and result.reply.value:
        part = "Reply" if result.reply_whole else "Part of the reply"
        lines += [f"{part}, {known(result.reply)}:", quoted(result.reply.value.rstrip("\n"))]
    if not result.ended:
        again = command("status", result.session_id, result.op_ref)
        lines.append(f"Look again with: {printable(again)}")
    return "\n".join(line.rstrip(" ") for line in lines)


def question(gate: Gate) -> str:
    options = (
        printable(f"  {n}. {option.label or option.value}{' (recommended)' * option.recommended}")
        for n, option in enumerate(gate.options, 1)
    )
    return quoted("\n".join([gate.prompt or "(no text)", *options]))


def asking(session_id: str, gate: Gate, command: CommandLine) -> str:
    """Show a question with the command that answers it."""
    how = answer_command(command, session_id, gate)
    return f"{question(gate)}\nAnswer with: {printable(how)}" if how else question(gate)


def receipt(result: Receipt, command: CommandLine) -> str:
    verdict = {True: "applied", False: "acknowledged, but not seen to take effect"}
    fate = verdict[result.applied.value] if result.applied.has_value else "not known to be applied"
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
    return "\n".join(map(printable, lines))
