"""A turn as it happens: its text, a line for each tool call, and time and cost at the end."""

from __future__ import annotations

from gjc_sdk._base.spans import duration
from gjc_sdk._base.text import excerpt, printable
from gjc_sdk.cli.quotes import Quote, fold_quotes
from gjc_sdk.cli.views import texts
from gjc_sdk.cli.views.parts import amount
from gjc_sdk.core import CommandLine
from gjc_sdk.live.updates import AnyUpdate, EndUpdate

_GAP = "Live updates are missing, so they come from the session's history, with a delay."


class UpdateView:
    """Turns each update into the text to print next."""

    def __init__(self, command: CommandLine, width: int | None) -> None:
        self._command = command
        self._width = width
        self._quote = Quote(width)
        self._has_text = False

    def __call__(self, update: AnyUpdate) -> str:
        if update.kind == "text":
            self._has_text = True
            return self._quote.add(update.text)
        if not (lines := self._lines(update)):
            return ""
        return f"{self.end()}{fold_quotes(printable(lines, multiline=True), self._width)}\n"

    def end(self) -> str:
        """Return what ends a line of text that is still open."""
        return self._quote.end()

    def _lines(self, update: AnyUpdate) -> str:
        if update.kind == "tool_started":
            return texts.tool_call(update.call, self._width)
        if update.kind == "tool_finished" and update.is_error:
            return f"* {excerpt(update.tool, 40)} failed."
        if update.kind == "question":
            asking = texts.asking(update.session_id, update.question, self._command)
            return f"The agent waits for an answer:\n{asking}"
        if update.kind == "ended":
            return self._ending(update)
        return _GAP * (update.kind == "gap")

    def _ending(self, update: EndUpdate) -> str:
        lines = []
        if update.outcome is not None:
            lines.append(
                texts.outcome(update.outcome, self._command, with_reply=not self._has_text)
            )
        elif update.turn is not None:
            lines.append(texts.verdict(update.turn.status, None, str(update.turn.failure or "")))
        self._has_text = False
        time = "unknown" if update.seconds is None else duration(update.seconds)
        label = update.cost.label
        cost = f"{amount(update.cost)} ({label})" if update.cost.has_value else label
        return "\n".join([*lines, f"Time: {time}. Cost: {cost}."])
