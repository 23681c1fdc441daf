"""How tasks look: while they run, in a report, and as `clean` goes through them."""

from __future__ import annotations

import os
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from gjc_sdk._base.spans import duration
from gjc_sdk._base.text import excerpt, printable, quoted
from gjc_sdk._base.time import now
from gjc_sdk.cli.options import command_line_in
from gjc_sdk.cli.output import Output, is_terminal, width_of
from gjc_sdk.cli.views import texts
from gjc_sdk.cli.views.parts import plain, table
from gjc_sdk.core import answer_command
from gjc_sdk.tasks import Report, TaskReport, TaskSpec, wording
from gjc_sdk.tasks.wording import COLUMNS, amount, cells, remarks

_ACTIVE = ("starting", "running", "checking", "resuming", "waiting_for_answer")
# The reasons for a pause that the run which is being shown ends by itself.
_BETWEEN_TURNS = ("check_failed", "revised", "answered", "provider_failed", "host_lost")
_COLOURS = {
    "not_started": "dim",
    "starting": "cyan",
    "running": "cyan",
    "waiting_for_answer": "yellow",
    "checking": "cyan",
    "resuming": "cyan",
    "unchecked": "yellow",
    "stale": "yellow",
    "verified": "green",
}
_REPLY_LINES = 6
_OUTPUT_LINES = 8
_FILES = 6
_WIDEST = 100


def show(out: Output, report: Report, *, whole: bool = False) -> None:
    """Print the table, and then what there is to say of each task."""
    if out.as_json:
        out.document(report.to_dict())
        return
    if report.tasks:
        out.print(_table(map(cells, report.tasks)))
    # As plain strings these are not folded, so that a command can be copied.
    for task in report.tasks:
        lines = facts(task)
        if output := wording.failed_output(task):
            lines += [f"  The {'set-up' if task.setup_output else 'check'} said:", end_of(output)]
        lines += ["  The agent said:", _reply(task, whole)] if task.text else []
        if lines:
            word = wording.result(task).replace("_", " ")
            head = ", ".join(filter(None, [word, wording.whereabouts(task)]))
            out.print("\n".join(["", printable(f"{task.name}: {head}"), *lines]))
    ending = indented([wording.summary(report), *wording.closing(report)], "")
    out.print("\n" * bool(report.tasks) + "\n".join(ending))


def facts(task: TaskReport, *, files: bool = False) -> list[str]:
    """Give our own lines on a task. With `files`, every file has one."""
    changed = wording.files(task)
    if changed and not files:
        changed = [f"{wording.counted(len(changed), 'file')}: {wording.some(changed, _FILES)}"]
    said = [*remarks(task), *wording.findings(task), *wording.commits(task), *changed]
    return [*indented(said), *_questions(task)]


def indented(lines: Iterable[str], indent: str = "  ") -> list[str]:
    """Fold our sentences for a person to read. One with a command stays whole, to be copied."""
    named = os.environ.get("COLUMNS", "")
    width = int(named) if named.isdecimal() else width_of(sys.stdout)
    wrapper = textwrap.TextWrapper(
        min(width or _WIDEST, _WIDEST),
        indent,
        indent * 2,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [
        wrapper.fill(line) if width and "gjc-sdk " not in line else indent + line
        for line in map(printable, filter(None, lines))
    ]


def end_of(output: str) -> str:
    return quoted(
        "\n".join(output.strip("\n").split("\n")[-_OUTPUT_LINES:])[-200 * _OUTPUT_LINES :]
    )


def plan(report: Report, specs: Iterable[TaskSpec]) -> RenderableType:
    """Draw what `run` would do."""
    drawn = table("Task", "Would", "Repository", "Branch", "Model", "Cap", "Deadline")
    for task in report.tasks:
        step = "start" if task.status == "not_started" else f"skip ({task.status})"
        step = "go on" if task.status in (*_ACTIVE, "paused") else step
        cap = "none" if task.max_cost is None else f"{task.max_cost:g}"
        settings = (
            task.repo,
            task.branch or "",
            task.model or "default",
            cap,
            duration(task.deadline),
        )
        drawn.add_row(*map(plain, (task.name, "refuse" if task.refused else step, *settings)))
    changed = [plain(f"{task.name}: {remarks(task)[-1]}") for task in report.tasks if task.changed]
    causes: dict[str | None, list[str]] = {}
    for task in (task for task in report.tasks if task.refused):
        causes.setdefault(task.message, []).append(task.name)
    refused = [plain(f"{excerpt(', '.join(names))}: {cause}") for cause, names in causes.items()]
    prompts = [plain(f"{spec.name}: {excerpt(spec.prompt.strip(), 160)}") for spec in specs]
    return Group(drawn, *changed, *refused, Text("\nThe prompts start:"), *prompts)


def cleanup(report: Report, verb: str) -> str:
    lines = []
    for task in report.tasks:
        assert task.cleanup is not None
        parts, where = task.cleanup.removes, f" ({task.cwd})" * task.cleanup.worktree
        lines += [f"{task.name}: {verb} its {' and '.join(parts)}{where}"] * bool(parts)
        for cwd in task.cleanup.earlier:
            lines.append(f"{task.name}: {verb} the worktree of an earlier try ({cwd})")
        if saved := ", ".join(task.cleanup.saved):
            lines.append(f"{task.name}: commits that no branch has go to {saved}")
        lines += [f"{task.name}: kept. {task.cleanup.kept}"] * bool(task.cleanup.kept)
    return "\n".join(map(printable, lines)) or "There is nothing to remove."


@contextmanager
def progress(out: Output, before: Report) -> Iterator[Callable[[TaskReport], None]]:
    """Give the `on_change` that keeps a person informed, on stderr."""
    rows = {task.name: (cells(task), None) for task in before.tasks}
    is_plain = out.as_json or not is_terminal(sys.stderr)
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    say = out.note if is_plain else lambda text: console.print(text, soft_wrap=True)
    board = _Board(dict(rows), say)
    for task in before.tasks:
        if task.changed:
            out.note(f"{task.name}: {remarks(task)[-1]}")
    del before  # It holds every reply.
    if is_plain:
        yield board.on_change
        return
    from rich.live import Live  # Slow to load, and only a person needs it.

    with Live(
        console=console,
        get_renderable=lambda: board.draw(console.height - 3),
        refresh_per_second=2,
        transient=True,
        redirect_stdout=False,
    ):
        yield board.on_change


class _Board:
    """Each task's row, and for a running one the moment on our clock at which it began."""

    def __init__(
        self, rows: dict[str, tuple[tuple[str, ...], float | None]], say: Callable[[str], None]
    ) -> None:
        self._say = say
        self._rows = rows
        self._said: dict[str, object] = {}

    def on_change(self, task: TaskReport) -> None:
        is_running = task.status == "running"
        began = self._rows[task.name][1] or time.monotonic() - task.seconds
        name, status, *rest = cells(task)
        if task.status == "paused" and task.reason in _BETWEEN_TURNS:
            status = "resuming"
        self._rows[task.name] = (name, status, *rest), began if is_running else None
        news = task.status, task.answer_with, task.reason
        if self._said.get(task.name) == news:
            return
        self._said[task.name] = news
        facts = f" after {duration(task.seconds)}, cost {amount(task.cost)}" * bool(task.ended_at)
        head = f"{now().astimezone():%H:%M:%S} {name}: {status.replace('_', ' ')}{facts}"
        self._say("\n".join([head, *indented(remarks(task)), *_questions(task)]))

    def draw(self, height: int) -> RenderableType:
        rows = [
            row if began is None else (*row[:-1], wording.clock(time.monotonic() - began))
            for row, began in list(self._rows.values())
        ]
        waiting = sum(row[1] == "not_started" for row in rows)
        active = [row for row in rows if row[1] in _ACTIVE]
        counts = f"{len(rows) - waiting - len(active)} of {len(rows)} ended, {waiting} not started"
        return Group(_table(rows if len(rows) <= height else active), Text(counts, style="dim"))


def _table(rows: Iterable[tuple[str, ...]]) -> Table:
    drawn = table(*COLUMNS)
    for name, status, *rest in rows:
        drawn.add_row(plain(name), plain(status, _COLOURS.get(status, "red")), *map(plain, rest))
    return drawn


def _questions(task: TaskReport) -> list[str]:
    lines = []
    for gate in task.questions:
        command = answer_command(command_line_in(task.repo), str(task.session_id), gate)
        lines += [
            texts.question(gate),
            *([f"Answer with: {printable(command)}"] if command else []),
        ]
    return lines


def _reply(task: TaskReport, whole: bool) -> str:
    text = str(task.text).strip()
    shown = text if whole else "\n".join(text[: 100 * _REPLY_LINES].split("\n")[:_REPLY_LINES])
    return quoted(shown) + f"\n  For all of it: gjc-sdk review {task.name}" * (shown != text)
