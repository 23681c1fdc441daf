"""What each notice says. Every word that is not ours goes through `words`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from gjc_sdk._base.spans import duration
from gjc_sdk._base.time import now
from gjc_sdk.core import Label, Option, Reason, Snapshot
from gjc_sdk.notices.questions import Question
from gjc_sdk.notices.reminders import checkout_of
from gjc_sdk.notices.words import block, line
from gjc_sdk.tasks.report import TaskReport
from gjc_sdk.tasks.wording import STOPPED_BY, amount
from gjc_sdk.watch.events import WatchEvent

_MAX_OPTIONS = 20
_MAX_TASKS = 20


def of_question(question: Question, *, is_sure: bool, can_reply: bool) -> str:
    gate, id = question.gate, question.id
    waited = duration((now() - question.opened_at).total_seconds())
    again = f", still open after {waited}" if question.told_at else ""
    lines = [f"Question {id} from {_who(question.name, question.repo)}{again}:"]
    lines += block(gate.prompt or "(It has no text.)")
    lines += [f"{n}. {_option(o)}" for n, o in enumerate(gate.options[:_MAX_OPTIONS], 1)]
    lines += _more(len(gate.options) - _MAX_OPTIONS)
    if not is_sure:
        lines.append("Its session cannot be read just now, so it may have been answered.")
    if not gate.answerable:
        lines.append("It can be answered only in its terminal.")
    elif not can_reply:
        lines.append("Answer it at your computer. Hermes has not been allowed to answer.")
    elif gate.options:
        numbers = "one or more numbers" if gate.multi else "a number"
        lines.append(f"Reply with {numbers}, or send: /gjc answer {id} NUMBER")
    else:
        lines.append(f"Reply with your answer, or send: /gjc answer {id} YOUR WORDS")
    return "\n".join(lines)


def of_unread_question(event: WatchEvent) -> str:
    name = event.task or f"session {(event.session_id or '')[:8]}"
    cause = "It cannot be read now, so it may be over. Look with /gjc."
    return "\n".join([f"GJC, {_who(name, event.repo)} asked a question. {cause}", *_when(event)])


def _option(option: Option) -> str:
    more = option.description or ("recommended" if option.recommended else "")
    return line(option.label, 120) + (f" ({line(more, 100)})" if more else "")


def of_session(event: WatchEvent, name: str | None, snap: Snapshot | None) -> str:
    """`name` is `None` for an event that is about no one session."""
    lines = [f"GJC, {_who(name, event.repo) if name else 'all sessions'}: {event.summary}"]
    turn = snap.activity.last_turn.get() if snap and event.turn_id else None
    if turn and turn.id == event.turn_id and turn.failure and turn.failure.message:
        lines += block(turn.failure.message, 300)
    if event.tool:
        lines.append(f"The tool is {line(event.tool)}.")
    return "\n".join([*lines, *_when(event)])


def of_task(event: WatchEvent, task: TaskReport | None) -> str:
    """`task` is its report, if that is still of this ending."""
    head = f"Task {_who(event.task or '', event.repo)}: {_words(event.status)}"
    if task is None:
        return "\n".join([f"{head}.", *_when(event)])
    facts = [f"Branch: {line(task.branch)}."] if task.branch else []
    if task.changes.reason == Reason.SHARED_CHECKOUT:
        facts.append("Its shared checkout changed, and by whom is not known.")
    elif (changes := task.changes.get()) is not None:
        facts.append(f"Commits: {len(changes.commits)}.")
        facts += [f"Uncommitted files: {len(changes.uncommitted)}."] * bool(changes.uncommitted)
    facts += [f"Cost: {cost}."] if (cost := amount(task.cost)) else []
    message = [line(task.message, 300)] if task.message and not task else []
    lines = [f"{head}, {_verdict(task)}.", *(f"Why: {m}" for m in message), " ".join(facts)]
    return "\n".join(filter(None, [*lines, *block(task.text or ""), *_when(event)]))


def of_queue(event: WatchEvent, tasks: Sequence[TaskReport]) -> str:
    counts = ", ".join(f"{n} {_words(status)}" for status, n in (event.statuses or {}).items())
    what = _who(Path(event.queue).name if event.queue else "of tasks", event.repo)
    lines = [f"The queue {what} has ended: {counts}."]
    if event.reason:
        known = {str(reason): words for reason, words in STOPPED_BY.items()}
        lines.append(known.get(event.reason, f"It ended early ({line(event.reason)})."))
    # What needs a look comes first, since a long list is cut.
    for task in sorted(tasks, key=bool)[:_MAX_TASKS]:
        cost = f", cost {cost}" if (cost := amount(task.cost)) else ""
        lines.append(f"• {line(task.name, 60)}: {_words(task.status)}, {_verdict(task)}{cost}")
    return "\n".join([*lines, *_more(len(tasks) - _MAX_TASKS), *_when(event)])


def _verdict(task: TaskReport) -> str:
    if task.verified.label is Label.STALE:
        return "changed since its check"
    return {True: "verified", False: "not verified", None: "not checked"}[task.verified.get()]


def _when(event: WatchEvent) -> list[str]:
    lines = []
    if event.resets_at:
        lines.append(f"The quota returns {event.resets_at.astimezone():%a %H:%M %Z}.")
    if (now() - event.observed_at).total_seconds() > 600:  # The chat was down.
        lines.append(f"This is from {event.observed_at.astimezone():%a %H:%M %Z}.")
    return lines


def _who(name: str, repo: str) -> str:
    return f"{line(name, 80)} in {line(Path(checkout_of(repo)).name, 60)}"


def _words(status: str | None) -> str:
    return (status or "ended").replace("_", " ")


def _more(count: int) -> list[str]:
    return [f"… and {count} more."] if count > 0 else []
