"""A snapshot as a table: state first, then goal, todos, questions, context and cost."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from rich.console import Group, RenderableType
from rich.text import Text

from gjc_sdk.classify.field import Field
from gjc_sdk.classify.rules import State
from gjc_sdk.cli.views.parts import label, plain, table
from gjc_sdk.inspect.records import Gate, Phase, count_progress
from gjc_sdk.inspect.snapshot import Snapshot, Snapshots
from gjc_sdk.operate.waiting import Waited

T = TypeVar("T")
_Line = tuple[str, Field[Any], Text]

_STATE_STYLES = {State.WAITING_FOR_ANSWER: "bold yellow", State.WORKING: "bold cyan"}
_TASK_MARKS = {"completed": "[x]", "in_progress": "[>]", "pending": "[ ]", "abandoned": "[-]"}
_SHOWN_TASKS = 12
_SHOWN_CHARACTERS = 400


def snapshot(snap: Snapshot) -> RenderableType:
    name = snap.metadata.name
    title = Text.assemble(
        plain(f'"{name.value}"  ' if name.has_value else "", "bold"),
        plain(snap.session_id, "dim" if name.has_value else "bold"),
    )
    place = plain(snap.session.cwd.value if snap.session.cwd.has_value else snap.repo, "dim")
    drawn = table("", "value", "label", "source")
    drawn.columns[0].style, drawn.columns[0].no_wrap = "bold", True
    drawn.columns[1].max_width = 56
    drawn.columns[3].style, drawn.columns[3].no_wrap = "dim", True
    for heading, field, value in _lines(snap):
        drawn.add_row(heading, value, label(field), plain(field.source))
    notes = [error["message"] for error in snap.errors.values()] + list(snap.warnings)
    return Group(title, place, drawn, *(plain(f"! {note}", "dim") for note in notes))


def snapshots(every: Snapshots) -> RenderableType:
    parts: list[RenderableType] = [snapshot(snap) for snap in every]
    parts += [plain(f"{id}: {error.message}", "red") for id, error in every.errors.items()]
    parts = parts or [plain(f"{every.repo} has no live session.")]
    spaced = [piece for part in parts for piece in (part, Text())][:-1]
    return Group(*spaced, *(plain(f"! {warning}", "dim") for warning in every.warnings))


def waited(result: Waited) -> RenderableType:
    if result.met:
        return snapshot(result.snapshot)
    since = result.unchanged_since
    evidence = f"No change since {since.value:%H:%M:%S} UTC (inferred)." if since.has_value else ""
    return Group(snapshot(result.snapshot), plain(f"The time ran out. {evidence}", "yellow"))


def _lines(snap: Snapshot) -> Iterator[_Line]:
    status, window = snap.goal.status, snap.context.window
    yield _line("State", snap.state, _state)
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
    yield _line("Cost", snap.stats.cost, lambda cost: plain(f"{cost:,.4f}"))


def _line(heading: str, field: Field[T], draw: Callable[[T], Text]) -> _Line:
    return heading, field, draw(field.value) if field.has_value else Text("?", "dim")


def _none() -> Text:
    return Text("none", "dim")


def _brief(text: str) -> Text:
    return plain(text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…")


def _state(state: str) -> Text:
    return Text(state.replace("_", " "), _STATE_STYLES.get(State(state), "bold"))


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
        lines += [_brief(f"{n}. {o.label or o.value}") for n, o in enumerate(gate.options, 1)]
        lines.append(plain(gate.id, "dim"))
    return Text("\n").join(lines) if lines else _none()
