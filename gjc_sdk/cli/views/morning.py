"""How one task looks in a review, and how a merge is told."""

from __future__ import annotations

from gjc_sdk._base.text import printable, quoted
from gjc_sdk.cli.views.tasks import end_of, facts, indented
from gjc_sdk.tasks import MergeReport, Review, TaskMerge, wording


def review(result: Review) -> str:
    task = result.task
    _, word, _, merge, *rest = wording.cells(task)
    named = zip(("tries", "cost", "time"), rest, strict=True)
    figures = [f"{name} {value}" for name, value in named if value]
    figures += [{"clean": "merges cleanly"}.get(merge, merge)] * bool(merge)
    head = [f"{task.name}: {', '.join([word.replace('_', ' '), *figures])}"]
    head += indented([wording.whereabouts(task)])
    parts = [
        "\n".join([*head, *facts(task, files=True)]),
        f"Prompt:\n{quoted(result.prompt.strip())}",
    ]
    for number, reply in enumerate(result.replies, 1):
        parts.append(f"Reply{f' {number}' * (len(result.replies) > 1)}:\n{quoted(reply.strip())}")
    if task.setup_output:
        parts.append(f"The set-up's output:\n{quoted(task.setup_output)}")
    parts += [f"Check: {printable(task.check)}"] if task.check else []
    for check in task.checks:
        at = f", at {check.commit[:8]}" if check.commit else ""
        line = f"Attempt {check.attempt}{at}: {check.message}"
        shown = quoted if check is task.checks[-1] else end_of  # The others are past.
        parts.append(printable(line) + f"\n{shown(check.output)}" * bool(check.output))
    for heading, diff in (("Diff", result.diff), ("Uncommitted", result.uncommitted_diff)):
        if diff.has_value:
            parts += [f"{heading}:\n{diff.value.rstrip()}"] * bool(diff.value)
        elif task.started_at:
            parts.append(f"{heading}: {diff.label} ({diff.reason})")
    return "\n\n".join(parts)


def merge_plan(plan: MergeReport) -> str:
    ready = [task for task in plan.tasks if task.outcome == "ready"]
    lines = [f"To merge into {ready[0].into}:"]
    lines += indented(f"{task.name}: {task.message}" for task in ready)
    if commands := dict.fromkeys(command for task in ready for command in task.commands):
        lines += [
            "Each merge is first tried away from your checkout, with:",
            *map(quoted, commands),
        ]
    return "\n".join(lines)


def merge_of(task: TaskMerge) -> str:
    at = f" ({task.commit[:8]})" if task.commit else ""
    lines = [printable(f"{task.name}: {task.outcome}{at}. {task.message}")]
    lines += [end_of(task.output)] if task.output else []
    lines += [f"  To mend it: {printable(task.mend_with)}"] if task.mend_with else []
    return "\n".join(lines)


def merge_summary(report: MergeReport) -> str:
    merged = [task for task in report.tasks if task.outcome == "merged"]
    refused = [task.name for task in report.tasks if task.outcome == "refused"]
    done = "Nothing was merged."
    if merged:
        count = wording.counted(len(merged), "task")
        done = f"Merged {count} into {merged[0].into}. Nothing was pushed."
    return printable(done + f" Refused: {wording.some(refused)}." * bool(refused))
