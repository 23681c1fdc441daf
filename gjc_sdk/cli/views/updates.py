"""A turn as it happens: its text, a line for each tool call, and time and cost at the end."""

from __future__ import annotations

from gjc_sdk._base.text import excerpt, printable
from gjc_sdk.cli.views import texts
from gjc_sdk.cli.views.parts import duration
from gjc_sdk.cli.views.quotes import Quote, fold_quotes
from gjc_sdk.operate.updates import Update, UpdateKind
from gjc_sdk.transport.program import CommandLine

_GAP = "There is no live connection, so updates come from the session's history, with a delay."


class UpdateView:
    """Turns each update into the text to print next."""

    def __init__(self, command: CommandLine, width: int | None) -> None:
        self._command = command
        self._width = width
        self._quote = Quote(width)
        self._has_text = False

    def __call__(self, update: Update) -> str:
        if update.kind == UpdateKind.TEXT:
            self._has_text = True
            return self._quote.add(update.text or "")
        if not (lines := self._lines(update)):
            return ""
        return f"{self.end()}{fold_quotes(printable(lines, multiline=True), self._width)}\n"

    def end(self) -> str:
        """Return what ends a line of text that is still open."""
        return self._quote.end()

    def _lines(self, update: Update) -> str:
        if update.kind == UpdateKind.TOOL_STARTED and update.call is not None:
            return texts.tool_call(update.call, self._width)
        if update.kind == UpdateKind.TOOL_FINISHED and update.is_error:
            return f"* {excerpt(update.tool or 'The tool', 40)} failed."
        if update.kind == UpdateKind.QUESTION and update.question is not None:
            asking = texts.asking(update.session_id, update.question, self._command)
            return f"The agent waits for an answer:\n{asking}"
        if update.kind == UpdateKind.ENDED:
            return self._ending(update)
        return _GAP * (update.kind == UpdateKind.GAP)

    def _ending(self, update: Update) -> str:
        lines = []
        if update.outcome is not None:
            lines.append(
                texts.outcome(update.outcome, self._command, with_reply=not self._has_text)
            )
        elif update.turn is not None:
            lines.append(texts.verdict(update.turn.status, None, str(update.turn.failure or "")))
        self._has_text = False
        time = "unknown" if update.seconds is None else duration(update.seconds)
        cost = "unknown"
        if update.cost is not None:
            label = update.cost.label
            cost = f"{update.cost.value:,.4f} ({label})" if update.cost.has_value else label
        return "\n".join([*lines, f"Time: {time}. Cost: {cost}."])
