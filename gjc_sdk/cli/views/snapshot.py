"""A snapshot as a table: state first, then goal, todos, questions, context and cost."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from rich.console import Group, RenderableType
from rich.text import Text

from gjc_sdk.cli.views import texts
from gjc_sdk.cli.views.parts import ago, amount, in_quotes, label, plain, table
from gjc_sdk.core import (
    FAILURES,
    Field,
    Gate,
    Job,
    PastTurn,
    Phase,
    Reason,
    Snapshot,
    Snapshots,
    State,
    ToolCall,
    count_progress,
)

if TYPE_CHECKING:
    from gjc_sdk.core.driving import Waited

T = TypeVar("T")
_Line = tuple[str, Field[Any], Text]

_STATE_STYLES = {State.WAITING_FOR_ANSWER: "bold yellow", State.WORKING: "bold cyan"}
_TASK_MARKS = {"completed": "[x]", "in_progress": "[>]", "pending": "[ ]", "abandoned": "[-]"}
_SHORT_TITLE = 42
_SHOWN_TASKS = 12
_SHOWN_CHARACTERS = 400
_MAY_HAVE_FAILED = "To see a failed last turn or an earlier subagent, use `snapshot --activity`."


def snapshot(snap: Snapshot) -> RenderableType:
    name = snap.metadata.name
    title = plain(in_quotes(name.value) if name.has_value else "", "bold")
    heading = [plain(snap.session_id, "dim" if name.has_value else "bold")]
    if title.cell_len > _SHORT_TITLE:
        # Never wrapped, or its rest would start a line, as only our own words do.
        title.no_wrap, title.overflow = True, "ellipsis"
        heading.insert(0, title)
    elif title:
        heading = [Text.assemble(title, "  ", *heading)]
    place = plain(snap.session.cwd.value if snap.session.cwd.has_value else snap.repo, "dim")
    drawn = table("", "value", "label", "source")
    drawn.columns[0].style, drawn.columns[0].no_wrap = "bold", True
    drawn.columns[1].max_width = 56
    drawn.columns[3].style, drawn.columns[3].no_wrap = "dim", True
    for topic, field, value in _lines(snap):
        drawn.add_row(topic, value, label(field), plain(field.source))
    notes = [error["message"] for error in snap.errors.values()] + list(snap.warnings)
    lines = [plain(f"! {note}", "dim") for note in notes]
    if snap.state.get() == State.IDLE and not _has_activity(snap):
        lines.append(Text(_MAY_HAVE_FAILED, "dim"))
    return Group(*heading, place, drawn, *lines)


def snapshots(every: Snapshots) -> RenderableType:
    parts: list[RenderableType] = [snapshot(snap) for snap in every]
    parts += [plain(f"{id}: {error.message}", "red") for id, error in every.errors.items()]
    parts = parts or [plain(f"{every.repo} has no live session.")]
    spaced = [piece for part in parts for piece in (part, Text())][:-1]
    return Group(*spaced, *(plain(f"! {warning}", "dim") for warning in every.warnings))


def waited(result: Waited) -> RenderableType:
    if result.met:
        return snapshot(result.snapshot)
    state = result.snapshot.state.get()
    working = None if state in (None, State.WAITING_FOR_ANSWER) else state == State.WORKING
    evidence = texts.signs_of_work(working, result.unchanged_since)
    return Group(snapshot(result.snapshot), plain(f"The time ran out. {evidence}", "yellow"))


def _lines(snap: Snapshot) -> Iterator[_Line]:
    status, window = snap.goal.status, snap.context.window
    yield _line("State", snap.state, _state)
    if _has_activity(snap) or snap.jobs.running.get() != ():
        yield _line("Jobs", snap.jobs.running, _jobs)
    if _has_activity(snap):
        activity = snap.activity
        since = activity.tool_since.get()
        yield _line("Tool", activity.tool, lambda call: _tool(call, since))
        yield _line("Last turn", activity.last_turn, _turn)
        yield _line("Last message", activity.last_message_at, lambda at: plain(ago(at) or "none"))
    yield _line(
        "Goal",
        snap.goal.objective,
        lambda goal: (
            _none()
            if goal is None
            else Text.assemble(
                _brief(goal), plain(f" ({status.value})" if status.has_value else "", "dim")
            )
        ),
    )
    yield _line("Todos", snap.todos.phases, _todos)
    yield _line("Questions", snap.gates.pending, _gates)
    if snap.gates.orphaned.has_value and snap.gates.orphaned.value:
        yield _line("Orphaned", snap.gates.orphaned, _gates)
    of_window = f" of {window.value:,} tokens" if window.has_value else ""
    yield _line(
        "Context", snap.context.percent, lambda percent: plain(f"{percent:.1f}%{of_window}")
    )
    yield _line("Tokens in", snap.stats.input, lambda count: plain(f"{count:,}"))
    yield _line("Tokens out", snap.stats.output, lambda count: plain(f"{count:,}"))
    yield _line("Cost", snap.stats.cost, lambda _: plain(amount(snap.stats.cost)))


def _has_activity(snap: Snapshot) -> bool:
    return snap.activity.last_turn.reason != Reason.NOT_REQUESTED


def _line(heading: str, field: Field[T], draw: Callable[[T], Text]) -> _Line:
    return heading, field, draw(field.value) if field.has_value else Text("?", "dim")


def _none() -> Text:
    return Text("none", "dim")


def _brief(text: str) -> Text:
    return plain(text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…")


def _state(state: str) -> Text:
    return Text(state.replace("_", " "), _STATE_STYLES.get(State(state), "bold"))


def _tool(call: ToolCall | None, since: datetime | None) -> Text:
    return _none() if call is None else _started(f"{call.name} {call.summary}".strip(), since)


def _jobs(jobs: tuple[Job, ...]) -> Text:
    lines = [_started(job.label or job.id, job.started_at) for job in jobs[:_SHOWN_TASKS]]
    if hidden := len(jobs) - len(lines):
        lines.append(Text(f"and {hidden} more", "dim"))
    return Text("\n").join(lines) if lines else _none()


def _started(what: str, since: datetime | None) -> Text:
    return Text.assemble(_brief(what), plain(f" (started {ago(since)})" * bool(since), "dim"))


def _turn(turn: PastTurn | None) -> Text:
    if turn is None:
        return _none()
    cause = f" {in_quotes(str(turn.failure))}" if turn.failure else ""
    drawn = plain(f"{turn.status.replace('_', ' ').capitalize()}.{cause}")
    drawn.stylize("bold red" if turn.status in FAILURES else "")
    return drawn


def _todos(phases: tuple[Phase, ...]) -> Text:
    tasks = [task for phase in phases for task in phase.tasks]
    if not tasks:
        return _none()
    lines = [Text(f"{count_progress(phases).completed} of {len(tasks)} done")]
    # A long list shows what is left to do.
    wanted = [t for t in tasks if len(tasks) <= _SHOWN_TASKS or t.status != "completed"]
    for task in wanted[:_SHOWN_TASKS]:
        mark = plain(f"{_TASK_MARKS.get(task.status, f'[{task.status}]')} ", "dim")
        lines.append(Text.assemble(mark, _brief(task.content)))
    if hidden := len(tasks) - len(lines) + 1:
        lines.append(Text(f"and {hidden} more", "dim"))
    return Text("\n").join(lines)


def _gates(gates: tuple[Gate, ...]) -> Text:
    lines = []
    for gate in gates:
        lines.append(_brief(gate.prompt or gate.kind or "(no text)"))
        lines += [_brief(f"{n}. {o.label}") for n, o in enumerate(gate.options, 1)]
        lines.append(plain(gate.id, "dim"))
    return Text("\n").join(lines) if lines else _none()
