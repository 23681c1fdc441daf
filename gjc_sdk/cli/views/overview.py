"""Every session on one screen. A mark before a value gives its label, so no colour is needed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import attrs
from rich.console import Console, ConsoleOptions
from rich.text import Text

from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import now
from gjc_sdk.classify.field import Field, Label, Reason
from gjc_sdk.classify.rules import State
from gjc_sdk.classify.status import Status
from gjc_sdk.cli.views.parts import plain
from gjc_sdk.discover.names import slug
from gjc_sdk.inspect.overview import Group, Overview, OverviewRow
from gjc_sdk.inspect.records import Gate, PastTurn, Progress, ToolCall
from gjc_sdk.transport.program import CommandLine

_MARKS = {
    Label.CONFIRMED: "",
    Label.INFERRED: "~",
    Label.STALE: "*",
    Label.UNAVAILABLE: "!",
    Label.UNKNOWN: "?",
}
_LEGEND = "No mark: confirmed   ~ inferred   * stale   ! unavailable   ? unknown   - none"
_GROUPS: dict[Group, tuple[str, str]] = {
    "needs_you": ("asking", "bold yellow"),
    "failed": ("failed", "bold red"),
    "unreadable": ("unreadable", "magenta"),
    "working": ("working", "cyan"),
    "idle": ("idle", ""),
}
_TURNS: dict[str, str] = {
    Status.SUCCEEDED: "ok",
    Status.FAILED: "FAILED",
    Status.NO_RESULT: "empty",
    Status.CANCELLED: "stopped",
}
_HEADINGS = ("SESSION", "REPO:BRANCH", "STATE", "LAST TURN", "QUIET", "TODOS", "CTX", "COST")
_NUMBERS = 4  # The first of the columns that are set flush right.
_GAP = 2
_LEAST_PLACE, _MOST_PLACE, _LEAST_DOING = 11, 32, 48


@attrs.frozen
class OverviewView:
    """An overview, drawn anew for whatever size the terminal has by then.

    Attributes:
        heading: For a full screen, its first line. Rows that do not fit are then only counted.
        failure: Why the newest look failed, in which case all that is shown is stale.
    """

    overview: Overview
    command: CommandLine
    heading: str | None = None
    failure: str | None = None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        width, overview = options.max_width, self.overview
        if self.failure is not None:
            overview = _as_stale(overview)
        top = [] if self.heading is None else [plain(self.heading, "dim")]
        if self.failure is not None:
            top.append(plain(f"The last look failed: {self.failure}", "red"))
        header, *rows = _table(overview.sessions, width)
        foot = [
            Text(),
            *_totals(overview),
            *(plain(f"Note: {w}", "dim") for w in overview.warnings),
        ]
        if rows:
            foot += [*_advice(overview.sessions, self.command), Text(_LEGEND, "dim")]
        if self.heading is not None:
            taken = sum(len(line.wrap(console, width)) for line in (*top, *header, *foot))
            rows = _fitting(rows, options.size.height - taken)
        yield from top
        yield from (line for lines in (header, *rows) for line in lines) if rows else ()
        yield from foot[not (rows or top) :]


def _as_stale(overview: Overview) -> Overview:
    def stale(field: Field[Any]) -> Field[Any]:
        return field.as_stale(Reason.CARRIED_OVER)

    rows = tuple(
        attrs.evolve(row, fields={name: stale(field) for name, field in row.fields.items()})
        for row in overview
    )
    running, cost = stale(overview.running), stale(overview.total_cost)
    return attrs.evolve(overview, sessions=rows, running=running, total_cost=cost)


def _fitting(rows: list[list[Text]], height: int) -> list[list[Text]]:
    if sum(map(len, rows)) <= height:
        return rows
    shown: list[list[Text]] = []
    while sum(map(len, rows[: len(shown) + 1])) < height:
        shown.append(rows[len(shown)])
    return [*shown, [Text(f"and {len(rows) - len(shown)} more, which `gjc-sdk ps` shows", "dim")]]


def _table(rows: Sequence[OverviewRow], width: int) -> list[list[Text]]:
    """Return the lines of the header and of each row. A narrow row has a second line."""
    cells = [[Text(heading, "dim") for heading in _HEADINGS], *map(_cells, rows)]
    details = [Text("TITLE AND ACTIVITY", "dim"), *map(_detail, rows)]
    widths = [max(row[at].cell_len for row in cells) for at in range(len(_HEADINGS))]
    room = width - sum(widths[2:]) - _GAP * (len(widths) - 1)
    # A name is there to be typed, so one that is too long is never cut, but gets its own line.
    widths[0] = max(
        (row[0].cell_len for row in cells if row[0].cell_len <= room - _LEAST_PLACE), default=0
    )
    widths[1] = max(1, min(widths[1], room - widths[0], _MOST_PLACE))
    is_wide = room - widths[0] - widths[1] - _GAP >= _LEAST_DOING

    def lines(row: list[Text], detail: Text) -> list[Text]:
        above = []
        if row[0].cell_len > widths[0]:
            above, row = [row[0]], [Text(), *row[1:]]
        for at, cell in enumerate(row):
            cell.truncate(widths[at], overflow="ellipsis")
            cell.align("right" if at >= _NUMBERS else "left", widths[at])
        drawn = [Text(" " * _GAP).join([*row, detail] if is_wide else row)]
        if not is_wide and detail and detail is not details[0]:
            drawn.append(Text.assemble("  ", detail))
        for line in drawn:
            line.truncate(width, overflow="ellipsis")
        return above + drawn

    return [lines(row, detail) for row, detail in zip(cells, details, strict=True)]


def _cells(row: OverviewRow) -> list[Text]:
    fields, style = row.fields, _GROUPS[row.group][1]
    place = plain(Path(row.repo).name or row.repo)
    if (branch := _cell(fields["branch"], str)).plain != "-":
        place = Text.assemble(place, ":", branch)
    return [
        plain(row.name, f"bold {style}"),
        place,
        _cell(fields["state"], _state, style * (row.group != "failed")),
        _cell(fields["last_turn"], _turn, style * (row.group == "failed")),
        _cell(fields["quiet_since"], _since),
        _cell(fields["todos"], _todos),
        _cell(fields["context"], lambda percent: f"{percent:.0f}%"),
        _cell(fields["cost"], lambda cost: f"{cost:,.2f}"),
    ]


def _cell(field: Field[Any], spell: Callable[[Any], str], style: str = "") -> Text:
    mark = _MARKS[field.label]
    if not field.has_value:
        return Text(mark, "magenta")
    text = "-" if field.value is None else spell(field.value)
    return Text.assemble((mark, "dim"), plain(text, "dim" if text == "-" else style))


def _state(state: State) -> str:
    return "ASKING" if state == State.WAITING_FOR_ANSWER else state


def _turn(turn: PastTurn) -> str:
    return _TURNS.get(turn.status, turn.status.replace("_", " "))


def _since(moment: datetime) -> str:
    seconds = max(0.0, (now() - moment).total_seconds())
    for unit, size in (("d", 86_400), ("h", 3_600), ("m", 60)):
        if seconds >= size:
            return f"{seconds // size:.0f}{unit}"
    return f"{seconds:.0f}s"


def _todos(progress: Progress) -> str:
    return f"{progress.completed}/{progress.total}" if progress.total else "-"


def _detail(row: OverviewRow) -> Text:
    """Say what a session is about, and what it asks, runs or failed with."""
    fields, style = row.fields, _GROUPS[row.group][1]
    parts = []
    title, question, tool = fields["title"], fields["question"], fields["tool"]
    if title.has_value and row.name != f"@{slug(title.value)}":
        shown = _cell(title, _quoted, "bold")
        shown.truncate(26, overflow="ellipsis")
        parts.append(shown)
    if row.problem is not None:
        parts.append(plain(row.problem, style))
    elif question.has_value and question.value is not None:
        parts.append(_cell(question, _question, "yellow"))
    elif row.group == "failed":
        parts.append(_cell(fields["last_turn"], _failure, "red"))
    elif row.group == "working" and (not tool.has_value or tool.value is not None):
        parts.append(_cell(tool, _tool) if tool.has_value else _cell(tool, str).append(" tool"))
    return Text("  ").join(parts)


def _quoted(words: str) -> str:
    return f'"{excerpt(" ".join(words.split()), 300)}"'


def _question(gate: Gate) -> str:
    options = (f"{n} {_quoted(str(o.label or o.value))}" for n, o in enumerate(gate.options[:9], 1))
    return "  ".join([f"asks {_quoted(gate.prompt or '')}", *options])


def _tool(call: ToolCall) -> str:
    return f"runs {excerpt(call.name, 40)} {_quoted(call.summary) * bool(call.summary)}"


def _failure(turn: PastTurn) -> str:
    if (failure := turn.failure) is None:
        return "The cause could not be read."
    facts = ["quota spent" * failure.quota_spent, f"HTTP {failure.status}" * bool(failure.status)]
    words = (failure.message or failure.code or "").removeprefix(f"{failure.status} ")
    return f"{', '.join(filter(None, facts)) or 'error'} {_quoted(words) * bool(words)}"


def _totals(overview: Overview) -> Iterator[Text]:
    running, rows = overview.running, overview.sessions
    if not rows:
        if running.partial:
            yield Text("No session was found, but a part of GJC's list could not be read.")
        elif Reason.NO_BROKER in (running.reason, running.earlier_reason):
            yield Text(f"Nothing is running ({running.label}: GJC's broker is not running).")
        else:
            where = "" if overview.scope == "all" else " here"
            yield Text(f"Nothing is running{where} ({running.label} from GJC's list).")
        return
    counts = Counter(row.group for row in rows)
    groups = Text(", ").join(
        Text(f"{counts[group]} {word}", style)
        for group, (word, style) in _GROUPS.items()
        if counts[group]
    )
    count = _cell(running, lambda n: f"{n} session{'s' * (n != 1)}", "bold")
    yield Text.assemble(count, ": ", groups)
    uncounted = sum(not row.fields["cost"].has_value for row in rows)
    gaps = f", without {uncounted} whose cost could not be read" * bool(uncounted)
    total = _cell(overview.total_cost, lambda cost: f"{cost:,.2f}", "bold")
    yield Text.assemble("Total cost: ", total, gaps)
    if running.partial:
        yield Text("A part of GJC's list could not be read, so there may be more.", "magenta")


def _advice(rows: Sequence[OverviewRow], command: CommandLine) -> Iterator[Text]:
    """Give the command that deals with the first session of each kind."""
    for group, purpose, name, flags in (
        ("needs_you", "Answer", "answer", ["--allow", "workflow.gate_answer"]),
        ("failed", "See why", "snapshot", ["--activity"]),
        ("working", "Follow", "tail", []),
    ):
        if row := next((row for row in rows if row.group == group), None):
            spelt = command(name, row.name, flags=flags)
            yield Text.assemble((f"{purpose + ':':9}", "dim"), plain(spelt))
