"""Results that are mostly text. They print unwrapped, so that they can be piped."""

from __future__ import annotations

import json
import shlex
from typing import Any

from gjc_sdk._base.json import object_at, text_at
from gjc_sdk._base.records import to_plain
from gjc_sdk._base.text import printable
from gjc_sdk.classify.field import Field, items_of
from gjc_sdk.inspect.diff import Diff
from gjc_sdk.inspect.records import Gate
from gjc_sdk.inspect.transcript import Entry, Transcript
from gjc_sdk.operate.answers import answer_command
from gjc_sdk.operate.outcome import Outcome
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
    # Indented, so that an entry's text cannot pass for the heading of another.
    body = "\n".join(filter(None, (entry.text, *calls))).rstrip().replace("\n", "\n  ")
    return f"{printable(' · '.join(filter(None, marks)))}\n  {body}\n"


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
    shown = (
        held if isinstance(held, str) else json.dumps(to_plain(held), indent=2, ensure_ascii=False)
    )
    return f"{shown}\n{known(field)}"


def outcome(result: Outcome, spell: CommandLine) -> str:
    why = f" ({result.reason})" if result.reason not in (None, "end_turn") else ""
    lines = [
        printable(f"{result.status.replace('_', ' ').capitalize()}{why}. {result.message or ''}")
    ]
    if result.goal_continues.get(False):
        lines.append("An active goal keeps the agent running after this turn.")
    lines += [_question(result.session_id, gate, spell) for gate in result.questions]
    if result.reply.has_value and result.reply.value:
        part = "Reply" if result.reply_whole else "Part of the reply"
        lines += [f"{part}, {known(result.reply)}:", result.reply.value]
    elif not result.ended:
        command = spell("status", result.session_id, result.op_ref)
        lines.append(f"Look again with: {printable(command)}")
    return "\n".join(line.rstrip(" ") for line in lines)


def _question(session_id: str, gate: Gate, spell: CommandLine) -> str:
    lines = [
        gate.prompt or "(no text)",
        *(f"  - {option.label or option.value}" for option in gate.options),
    ]
    if command := answer_command(spell, session_id, gate):
        lines.append(f"Answer with: {command}")
    return "\n".join(map(printable, lines))


def receipt(result: Receipt) -> str:
    verdict = {True: "applied", False: "acknowledged, but not seen to take effect"}
    fate = verdict[result.applied.value] if result.applied.has_value else "not known to be applied"
    failure = text_at(object_at(result.result, "error"), "message")
    lines = [f"{result.operation}: {'failed' if failure else fate}; {known(result.applied)}."]
    lines += [failure] if failure else []
    if result.session_id:
        lines.append(f"Session: {result.session_id}")
    if cwd := result.result.get("cwd"):
        lines.append(f"Directory: {cwd}")
    return "\n".join(map(printable, lines))
