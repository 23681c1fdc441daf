"""A delegated task, for a person: its progress, its questions and its end."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gjc_sdk._base.text import printable
from gjc_sdk.classify.field import items_of
from gjc_sdk.cli.views.texts import known
from gjc_sdk.transport.program import CommandLine

if TYPE_CHECKING:
    from gjc_sdk.coordinator import Delegation, Event, Question, Turn


def event(happened: Event) -> str:
    clock = f"{happened.at.astimezone():%H:%M:%S}" if happened.at else " " * 8
    subject = happened.question_id or happened.turn_id or happened.session_id or ""
    return printable(f"{clock}  {happened.kind:<22} {subject}")


def question(asked: Question) -> str:
    # Indented, so that the agent's words cannot pass for an option or for ours.
    lines = ["Question: " + printable(asked.prompt, multiline=True).replace("\n", "\n    | ")]
    for number, option in enumerate(asked.options, 1):
        lines.append(
            printable(f"  {number}. {option.label}{' (recommended)' * option.recommended}")
        )
    return "\n".join(lines)


def how_to_answer(asked: Question) -> str:
    ways = [
        ("numbers, with commas" if asked.multi else "a number", bool(asked.options)),
        ("- for none", asked.allow_empty),
        ("your own answer", asked.other_allowed),
        ("? and a question to ask back", asked.clarification_allowed),
    ]
    return f"Type {'; or '.join(way for way, open in ways if open)}. Nothing leaves it waiting."


def delegation(result: Delegation, spell: CommandLine) -> str:
    turn, handle = result.turn, result.handle
    assert handle is not None
    why = f" ({turn.error_code})" if turn and turn.error_code else ""
    state = result.state.replace("_", " ").capitalize()
    facts = [
        f"{state}{why}. {(turn and turn.error_message) or ''}".rstrip(),
        f"Turn: {handle.turn_id}" + " (inferred: GJC's reply did not name it)" * handle.inferred,
        f"Session: {handle.session_id}" + " (stopped)" * result.stopped.get(False),
        *([f"Branch: {result.worktree}"] if result.worktree else []),
        *([f"Artifact: {turn.artifact_path}"] if turn and turn.artifact_path else []),
        *result.problems,
    ]
    lines = list(map(printable, facts))
    # An open turn has a failure or a reply only if its session says that it is over.
    missed = turn is not None and not turn.ended and (turn.state == "failed" or bool(turn.replies))
    if missed:
        lines.append("The session says that the turn is over, but the Coordinator missed its end.")
    elif turn is not None and not turn.ended:
        lines += _open(turn, spell)
    if turn is None or not (turn.ended or missed):
        flags = ["--allow", "questions"] * (result.state == "waiting_for_answer")
        command = spell("delegate attach", handle.turn_id, flags=flags)
        lines.append(f"Go on with: {printable(command)}")
    if result.tail is not None and result.tail.has_value and not missed:
        lines += [
            "The session's latest message, which may be an earlier turn's:",
            result.tail.value,
        ]
    if turn is not None and turn.reply.has_value and turn.reply.value:
        part = "Reply" if turn.reply_whole else "Part of the reply"
        lines += [f"{part}, {known(turn.reply)}:", turn.reply.value]
    return "\n".join(lines)


def _open(turn: Turn, spell: CommandLine) -> list[str]:
    lines = list(map(question, items_of(turn.questions)))
    if turn.questions.reason == "unsupported_gate":
        command = printable(spell("snapshot", turn.session_id))
        lines.append(f"The Coordinator cannot carry this question. See it with: {command}")
    elif not turn.questions.has_value:
        lines.append(f"Whether a question waits is {known(turn.questions)}.")
    if turn.quiet_since is not None:
        seen = "is not working" if turn.live.get(False) else "does not answer"
        lines.append(
            f"GJC calls the turn {printable(turn.status)}, but the session {seen} "
            f"(so since {turn.quiet_since.astimezone():%H:%M:%S}). Do not send the task again."
        )
    return lines
