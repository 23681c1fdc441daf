"""The words that a report's Markdown and the command share. None is safe to print as it is."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gjc_sdk._base.spans import duration
from gjc_sdk._base.text import excerpt, fenced, printable
from gjc_sdk.core import STOPPED_BY_US, Field, Reason, Status
from gjc_sdk.git.work import ChangedFile
from gjc_sdk.tasks.spec import NEEDED

if TYPE_CHECKING:
    from gjc_sdk.tasks.report import Report, TaskReport

STARTING = "starting"
"""The `reason` of a task that has a slot, and whose session is being started."""

STOPPED_BY = {
    "quota": "The provider's quota is spent.",
    "max_total_cost": "The cap on all tasks together was reached.",
    "timeout": "The time for the whole run ran out.",
    "provider": "The provider failed task after task. Once that is mended, run them again.",
    "cost_unreadable": (
        "A task's record cannot be read, so the cap on all tasks together cannot be kept. Mend "
        "that record, or delete its folder."
    ),
}

COLUMNS = ("Task", "Result", "Work", "Merge", "Tries", "Cost", "Time")


def result(task: TaskReport) -> str:
    """Give a task's status in one word, which for one that succeeded says what that is worth."""
    if task.status is Status.SUCCEEDED:
        if not task.verified.has_value:
            return "unchecked"
        return "verified" if task.verified.get() else "stale"
    is_at_a_step = task.reason in (STARTING, "checking") and task.ended_at is None
    return str(task.reason if is_at_a_step else task.status)


def cells(task: TaskReport) -> tuple[str, ...]:
    if task.status == Status.NOT_STARTED:
        return task.name, result(task), "", "", "", "", ""
    merge = "" if task.mergeability.reason == Reason.NOT_REQUESTED else "unknown"
    if task.mergeability.has_value:
        merge = task.mergeability.value.state.replace("empty", "")
    figures = str(task.attempts or ""), amount(task.cost), clock(task.seconds)
    return task.name, result(task), _work_cell(task), merge, *figures


def _work_cell(task: TaskReport) -> str:
    if (count := _commit_count(task)) is None:
        return "" if task.changes.reason == Reason.NOT_REQUESTED else "unknown"
    if _is_shared(task):
        return "author unknown"
    if _uncommitted(task):
        return f"{counted(count, 'commit')}, " * bool(count) + "uncommitted"
    if not count:
        return "no commits" if task.ended_at else ""
    lines = f" {lines_of(task.work.value.files)}" if task.work.has_value else ""
    return counted(count, "commit") + lines


def _is_shared(task: TaskReport) -> bool:
    return task.changes.reason == Reason.SHARED_CHECKOUT


def _commit_count(task: TaskReport) -> int | None:
    if task.work.has_value:
        return len(task.work.value.commits)
    return None if task.changes.get() is None else len(task.changes.value.commits)


def _uncommitted(task: TaskReport) -> tuple[str, ...]:
    return task.changes.value.uncommitted if task.changes.has_value and task.ended_at else ()


def summary(report: Report) -> str:
    words = {
        "unchecked": "succeeded but unchecked",
        "stale": "changed since the check",
        "check_failed": "failed the check",
    }
    counts = Counter(words.get(word, word.replace("_", " ")) for word in map(result, report.tasks))
    statuses = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    parts = [f"{counted(len(report.tasks), 'task')}: {statuses or 'none has run'}."]
    parts.append(f"Cost: {amount(report.cost)}.")
    done = [task for task in report.tasks if task.ok and not _is_shared(task)]
    if names := [task.name for task in done if _uncommitted(task)]:
        parts.append(f"Uncommitted work: {some(names)}.")
    if names := [task.name for task in done if _commit_count(task) == 0 and not _uncommitted(task)]:
        parts.append(f"No commits: {some(names)}.")
    parts += [STOPPED_BY[report.stopped_by]] if report.stopped_by else []
    return " ".join(parts)


def closing(report: Report) -> list[str]:
    """Say once what holds for several tasks, and what can be done next."""
    lines, ended = [], [task for task in report.tasks if task.ended_at]
    if names := [task.name for task in ended if task.withheld_tools]:
        who = "They" if len(names) == len(ended) else some(names)
        who = "It" if len(report.tasks) == 1 else who
        lines.append(f"{who} worked without subagents. To allow them, set subagents = true.")
    ready = [t for t in ended if t.verified.get() and t.mergeability.has_value]
    if any(task.mergeability.value.state == "clean" for task in ready):
        lines.append("To merge the verified tasks: gjc-sdk merge")
    if failed := [task.name for task in ended if not task.ok]:
        command = revise_command(failed[0] if len(failed) == 1 else "NAME", "--retry")
        lines.append(f"To try again (or with --afresh, without the old work): {command}")
    return lines


def revise_command(name: str, *flags: str) -> str:
    """Spell a `revise` with its consent, so that it can be pasted."""
    return shlex.join(["gjc-sdk", "revise", name, *flags, "--allow", ",".join(NEEDED)])


def remarks(task: TaskReport) -> list[str]:
    lines = [task.message] if task.message and task.reason != "checking" else []
    if task.overspent is not None:
        by = f"{'at least ' * task.cost.partial}{task.overspent:g}"
        lines.append(f"It passed its cap of {task.max_cost:g} by {by}.")
    if task.had_subagent:
        lines.append("Its cost leaves out that of its subagents, which GJC does not show.")
    if task.cost.reason == Reason.UNPRICED and task.reason != Reason.UNPRICED:
        lines.append("GJC has no prices for its model, so its cost is unknown and met no cap.")
    if _is_shared(task):
        lines.append(
            "Its checkout is shared, so it is not known whether the agent or somebody else made "
            "the changes that appeared there meanwhile."
        )
    if task.uncapped_seconds >= 1 and task.reason != "not_followed":
        lines.append(f"For up to {duration(task.uncapped_seconds)}, no run kept its limits.")
    if task.resets_at is not None:
        lines.append(f"The quota returns at {task.resets_at.astimezone():%Y-%m-%d %H:%M %Z}.")
    if task.status is Status.EXHAUSTED:
        lines.append("The next run has it go on. With --wait-for-quota, that waits for the quota.")
    if task.status in STOPPED_BY_US and task.ended_at:
        lines.append(f"The work was {'' if task.stopped.get() else 'not '}seen to stop.")
    if task.processes:
        lines.append(f"These processes still run in its worktree: {', '.join(task.processes)}.")
    if task.changed:
        lines.append(
            f"It has changed: it was started with another {' and '.join(task.changed)}, and is "
            "not repeated. To run it as it is now, use `revise --afresh`."
        )
    return lines


def findings(task: TaskReport) -> list[str]:
    """Say what a reviewer should know of a task's work, besides its commits."""
    lines = []
    if task.verified.has_value and task.verified.get() is None:
        lines.append(f"Its branch has moved since {str(task.checks[-1].commit)[:8]} was checked.")
    if task.reason == "uncommitted":  # Its message names the files.
        lines.append(f"Its worktree is {task.cwd}")
    elif files := _uncommitted(task):
        lines.append(f"Uncommitted in {task.cwd}: {some(files)}")
    if task.mergeability.has_value:
        merge = task.mergeability.value
        if merge.conflicts:
            lines.append(f"It conflicts with {merge.into or 'HEAD'} in {some(merge.conflicts)}.")
        if foreign := [f"{commit.id[:8]} ({commit.subject})" for commit in merge.foreign]:
            lines.append(f"A merge would also bring commits that are not its own: {some(foreign)}.")
    for earlier in task.earlier_tries:
        places = [f"on the branch {earlier.branch}"] * bool(earlier.branch)
        places += [f"in {earlier.cwd}"] * bool(earlier.cwd)
        where = f", and its work is {' and '.join(places)}" * bool(places)
        lines.append(
            f"It was started afresh. An earlier try cost {amount(earlier.cost) or 0}{where}."
        )
    return lines


def whereabouts(task: TaskReport) -> str:
    if task.started_at is None or task.base is None:
        return ""
    where = f"branch {task.branch}" if task.branch else "no branch"
    return f"{where}, from {task.base[:8]}" + f" (after {', '.join(task.after)})" * bool(task.after)


def commits(task: TaskReport) -> list[str]:
    known: Field[Any] = task.work if task.work.has_value else task.changes
    return [f"{c.id[:8]} {c.subject}" for c in known.value.commits] if known.has_value else []


def files(task: TaskReport) -> list[str]:
    changed = task.work.value.files if task.work.has_value else ()
    return [f"{f.path} {'(binary)' if f.added is None else lines_of([f])}" for f in changed]


def failed_output(task: TaskReport) -> str:
    """Give the output of the set-up or of the last check, if that failed."""
    if task.status is Status.NOT_STARTED:
        return task.setup_output or ""
    return task.checks[-1].output if task.checks and not task.checks[-1].passed else ""


def markdown(report: Report) -> str:
    lines = ["# Tasks", "", _inline(summary(report)), ""]
    lines += [f"| {' | '.join(COLUMNS)} |", "|---" * len(COLUMNS) + "|"]
    lines += [f"| {' | '.join(map(_inline, cells(task)))} |" for task in report.tasks]
    lines += [line for text in closing(report) for line in ("", _inline(text))]
    for task in report.tasks:
        said = [f"On {where}." for where in [whereabouts(task)] if where]
        parts = [*map(_inline, (*said, *remarks(task), *findings(task)))]
        for heading, items in (("Commits", commits(task)), ("Files", files(task))):
            parts += [f"{heading}:", "\n".join(f"- {_inline(i)}" for i in items)] * bool(items)
        parts += map(_fenced, _questions(task))
        for heading, text in (("What failed", failed_output(task)), ("Reply", task.text)):
            parts += [f"{heading}:", _fenced(text)] if text else []
        if parts:
            lines += ["", f"## {_inline(task.name)}", "", "\n\n".join(parts)]
    return "\n".join(lines) + "\n"


def _questions(task: TaskReport) -> list[str]:
    """Give each question with its options and the command that answers it."""
    blocks = []
    for gate, command in zip(task.questions, task.answer_with, strict=True):
        lines = [f"Question: {gate.prompt or '(no text)'}"]
        lines += [f"  {n}. {option.label}" for n, option in enumerate(gate.options, 1)]
        lines += [f"Answer with: {command}"] if command else []
        blocks.append("\n".join(map(printable, lines)))
    return blocks


def amount(cost: Field[float]) -> str:
    if not cost.has_value:
        return "" if cost.reason == Reason.NOT_REQUESTED else "unknown"
    return (
        "at least " * (cost.get() is None) + f"{cost.value:.{4 if 0 < cost.value < 0.01 else 2}f}"
    )


def clock(seconds: float) -> str:
    """Spell a time as a stopwatch does, since a table has little room."""
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


def lines_of(changed: Sequence[ChangedFile]) -> str:
    return f"+{sum(f.added or 0 for f in changed)} -{sum(f.removed or 0 for f in changed)}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def some(items: Sequence[str], limit: int = 10) -> str:
    shown = ", ".join(excerpt(item) for item in items[:limit])
    return shown + f" and {len(items) - limit} more" * (len(items) > limit)


def _inline(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~#@$]|\b_|_\b", r"\\\g<0>", printable(text))


def _fenced(text: str) -> str:
    return fenced(printable(text, multiline=True).rstrip(), "text")
