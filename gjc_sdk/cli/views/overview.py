"""Every session on one screen. A mark before a value gives its label, so no colour is needed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import accumulate
from pathlib import Path
from typing import Any

import attrs
from rich.console import Console, ConsoleOptions
from rich.text import Text

from gjc_sdk._base.text import excerpt, scrub
from gjc_sdk._base.time import now
from gjc_sdk.cli.views.parts import in_quotes, plain
from gjc_sdk.core import (
    CommandLine,
    Field,
    Gate,
    Job,
    Label,
    PastTurn,
    Progress,
    Reason,
    State,
    Status,
    ToolCall,
    slug,
)
from gjc_sdk.overview import Group, Overview, OverviewRow

MARKS = {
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
    Status.EXHAUSTED: "QUOTA",
    Status.NO_RESULT: "empty",
    Status.CANCELLED: "stopped",
}
_NAME, _TITLE, _PLACE, _DOING = "SESSION", "TITLE", "REPO:BRANCH", "ACTIVITY"
_NUMBERS = ("QUIET", "TODOS", "CTX", "COST")
_HEADINGS = (_NAME, _TITLE, _PLACE, "STATE", "LAST TURN", *_NUMBERS, _DOING)
_GAP = 2
_LEAST_NAME, _LEAST_PLACE, _LEAST_DOING = 7, 11, 40
_MOST_TITLE, _MOST_PLACE = 26, 32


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
        notes = [plain(f"Note: {warning}", "dim") for warning in overview.warnings]
        advice = list(_advice(overview.sessions, self.command))
        at_least = "   + at least" * overview.total_cost.partial
        legend = [Text(_LEGEND + at_least, "dim")] * bool(rows)
        totals = [Text()] * bool(rows or top) + list(_totals(overview, width))
        foot = [*totals, *notes, *advice, *legend]

        def height_left() -> int:
            taken = sum(len(line.wrap(console, width)) for line in (*top, *header, *foot))
            return options.size.height - taken

        if self.heading is not None and sum(map(len, rows)) > height_left():
            foot = [*totals, *advice[:1], *legend]
            rows = _fitting(rows, height_left())
        yield from top
        yield from (line for lines in (header, *rows) for line in lines) if rows else ()
        yield from foot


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
    shown = rows[: sum(end < height for end in accumulate(map(len, rows)))]
    return [*shown, [Text(f"and {len(rows) - len(shown)} more, which `gjc-sdk ps` shows", "dim")]]


def _table(rows: Sequence[OverviewRow], width: int) -> list[list[Text]]:
    """Return the lines of the header and of each row. A narrow row has a second line."""
    table = [{heading: Text(heading, "dim") for heading in _HEADINGS}, *map(_cells, rows)]
    widths, is_wide = _widths(table, width)

    def lines(cells: dict[str, Text]) -> list[Text]:
        drawn = []
        if cells[_NAME].cell_len > widths[_NAME]:
            drawn, cells = [cells[_NAME]], cells | {_NAME: Text()}
        for heading, size in widths.items():
            cells[heading].truncate(size, overflow="ellipsis")
            cells[heading].align("right" if heading in _NUMBERS else "left", size)
        own = [[cells[heading] for heading in widths]]
        if not is_wide and cells is not table[0] and (cells[_TITLE] or cells[_DOING]):
            own.append([Text(), *filter(None, (cells[_TITLE], cells[_DOING]))])
        for parts in own:
            drawn.append(Text(" " * _GAP).join(parts))
            drawn[-1].truncate(width, overflow="ellipsis")
        return drawn

    return list(map(lines, table))


def _widths(table: Sequence[dict[str, Text]], width: int) -> tuple[dict[str, int], bool]:
    """Choose the columns and their widths, and say whether each row fits on one line."""
    needs = {heading: max(cells[heading].cell_len for cells in table) for heading in _HEADINGS}
    widths = {heading: need for heading, need in needs.items() if heading not in (_TITLE, _DOING)}

    def room() -> int:
        taken = (size + _GAP for heading, size in widths.items() if heading not in (_NAME, _PLACE))
        return width - sum(taken) - _GAP

    for heading in ("CTX", "TODOS", "QUIET"):
        if room() < _LEAST_NAME + _LEAST_PLACE:
            del widths[heading]
    # A name is there to be typed, so one that is too long is never cut, but gets its own line.
    names = (cells[_NAME].cell_len for cells in table)
    widths[_NAME] = max((n for n in names if n <= room() - _LEAST_PLACE), default=len(_NAME))
    widths[_PLACE] = max(1, min(widths[_PLACE], room() - widths[_NAME], _MOST_PLACE))
    rest = room() - widths[_NAME] - widths[_PLACE] - _GAP
    titles = {_TITLE: needs[_TITLE]} if any(cells[_TITLE] for cells in table[1:]) else {}
    rest -= sum(size + _GAP for size in titles.values())
    if rest < _LEAST_DOING:
        return widths, False
    return {_NAME: widths[_NAME], **titles, **widths, _DOING: rest}, True


def _cells(row: OverviewRow) -> dict[str, Text]:
    fields, style = row.fields, _GROUPS[row.group][1]
    title, place = Text(), plain(Path(row.repo).name or row.repo)
    if row.task is not None:
        title = Text.assemble(("task ", "dim"), plain(row.task, "bold"))
    elif fields["title"].has_value and row.name != f"@{slug(fields['title'].value)}":
        title = _cell(fields["title"], in_quotes, "bold")
        title.truncate(_MOST_TITLE, overflow="ellipsis")
    if (branch := _cell(fields["branch"], str)).plain != "-":
        place = Text.assemble(place, ":", branch)
    return {
        _NAME: plain(row.name, f"bold {style}"),
        _TITLE: title,
        _PLACE: place,
        "STATE": _cell(fields["state"], _state, style * (row.group != "failed")),
        "LAST TURN": _cell(fields["last_turn"], _turn, style * (row.group == "failed")),
        "QUIET": _cell(fields["quiet_since"], _since),
        "TODOS": _cell(fields["todos"], _todos),
        "CTX": _cell(fields["context"], lambda percent: f"{percent:.0f}%"),
        "COST": _cost(fields["cost"]),
        _DOING: _activity(row),
    }


def _cell(field: Field[Any], spell: Callable[[Any], str], style: str = "") -> Text:
    mark = MARKS[field.label]
    if not field.has_value:
        return Text(mark, "magenta")
    text = "-" if field.value is None else spell(field.value)
    return Text.assemble((mark, "dim"), plain(text, "dim" if text == "-" else style))


def _cost(field: Field[float], style: str = "") -> Text:
    return _cell(field, lambda cost: f"{cost:,.2f}{'+' * field.partial}", style)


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


def _activity(row: OverviewRow) -> Text:
    """Say what a session asks, runs or failed with."""
    question, tool = row.fields["question"], row.fields["tool"]
    if row.problem is not None:
        return plain(row.problem, _GROUPS[row.group][1])
    if question.has_value and question.value is not None:
        return _cell(question, _question, "yellow")
    if row.group == "failed":
        return _cell(row.fields["last_turn"], _failure, "red")
    if row.group == "working" and tool.get() is None and row.fields["jobs"].get():
        return _cell(row.fields["jobs"], _jobs)
    if row.group == "working" and not tool.has_value:
        return _cell(tool, str).append(" Its running tool could not be read.")
    return _cell(tool, _tool) if row.group == "working" and tool.value is not None else Text()


def _question(gate: Gate) -> str:
    options = (f"{n} {in_quotes(str(o.label))}" for n, o in enumerate(gate.options[:9], 1))
    return "  ".join([f"asks {in_quotes(gate.prompt or '')}", *options])


def _jobs(jobs: tuple[Job, ...]) -> str:
    kind = "subagent" if jobs[0].kind == "task" else "command"
    more = f" and {len(jobs) - 1} more" * (len(jobs) > 1)
    return f"waits for the {kind} {in_quotes(scrub(jobs[0].label or jobs[0].id))}{more}"


def _tool(call: ToolCall) -> str:
    return f"runs {excerpt(call.name, 40)} {in_quotes(call.summary) * bool(call.summary)}"


def _failure(turn: PastTurn) -> str:
    if (failure := turn.failure) is None:
        return "The cause could not be read."
    facts = ["quota spent" * failure.quota_spent, f"HTTP {failure.status}" * bool(failure.status)]
    words = (failure.message or failure.code or "").removeprefix(f"{failure.status} ")
    return f"{', '.join(filter(None, facts)) or 'error'} {in_quotes(words) * bool(words)}"


def _totals(overview: Overview, width: int) -> Iterator[Text]:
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
    uncounted = sum(not row.fields["cost"].has_value for row in rows)
    gaps = f", without {uncounted} whose cost could not be read" * bool(uncounted)
    total = _cost(overview.total_cost, "bold")
    lines = Text.assemble(count, ": ", groups, "."), Text.assemble("Total cost: ", total, gaps, ".")
    yield from [joined] if (joined := Text(" ").join(lines)).cell_len <= width else lines
    if running.partial:
        yield Text("A part of GJC's list could not be read, so there may be more.", "magenta")


def _can_act(row: OverviewRow) -> bool:
    """A question on a terminal's screen may take its answer only there."""
    question = row.fields["question"]
    return not question.has_value or question.value is None or question.value.answerable


def _advice(rows: Sequence[OverviewRow], command: CommandLine) -> Iterator[Text]:
    """Give the command that deals with the first session of each kind."""
    for group, purpose, name, flags in (
        ("needs_you", "Answer", "answer", ["--allow", "workflow.gate_answer"]),
        ("failed", "See why", "snapshot", ["--activity"]),
        ("working", "Follow", "tail", []),
    ):
        if row := next((row for row in rows if row.group == group and _can_act(row)), None):
            spelt = command(name, row.name, flags=flags)
            yield Text.assemble((f"{purpose + ':':9}", "dim"), plain(spelt))
