"""Where a command's result goes: one JSON document, or text for a person."""

from __future__ import annotations

import errno
import functools
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Final, TextIO, TypeVar

from rich.console import Console, RenderableType

from gjc_sdk._base.text import printable
from gjc_sdk.cli.quotes import fold_quotes
from gjc_sdk.core import Status
from gjc_sdk.errors import CommandError, GjcError

if TYPE_CHECKING:
    from gjc_sdk.storage.saved import HasDocument


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    UNCERTAIN = 3
    UNFINISHED = 4
    EXHAUSTED = 75
    INTERRUPTED = 130


# The one table of exit codes. Any other status fails. Of several results, the earliest row counts.
_EXITS = {
    Status.EXHAUSTED: Exit.EXHAUSTED,
    Status.UNKNOWN: Exit.UNCERTAIN,
    Status.RUNNING: Exit.UNFINISHED,
    Status.WAITING_FOR_ANSWER: Exit.UNFINISHED,
    Status.PAUSED: Exit.UNFINISHED,
}


def exit_for(*statuses: Status) -> Exit:
    """Give the exit code of a command whose work has these statuses."""
    rest = Exit.DONE if set(statuses) <= {Status.SUCCEEDED} else Exit.FAILED
    return next((code for status, code in _EXITS.items() if status in statuses), rest)


R = TypeVar("R", bound="HasDocument")


class OutputError(GjcError):
    """The result could not be written to stdout."""

    def __init__(self, cause: OSError) -> None:
        super().__init__("output_failed", f"Cannot print the result: {cause.strerror}.")
        self.reader_left: Final = isinstance(cause, BrokenPipeError)


class Output:
    """Results go to stdout. Notes, progress and failures for people go to stderr.

    Attributes:
        finished: Whether the command's work is over, so that a signal has nothing to interrupt.
    """

    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self.finished = False
        self._broken: dict[str, OSError] = {}

    def show(self, result: R, view: Callable[[R], RenderableType]) -> None:
        """Print a result as its document, or as `view` draws it."""
        if self.as_json:
            self.document(result.to_dict())
        else:
            self.print(view(result))

    def document(self, document: Mapping[str, Any]) -> None:
        """Print JSON on one line. It is ASCII, so no terminal or locale can alter it."""
        self.write(json.dumps(document, allow_nan=False) + "\n")

    def print(self, drawing: RenderableType) -> None:
        """Print for a person. A plain string is not styled, and only its quotes are wrapped."""
        if isinstance(drawing, str):
            text = self._folded(drawing, sys.stdout).removesuffix("\n")
        else:
            with self.console.capture() as captured:
                self.console.print(drawing)
            text = "\n".join(line.rstrip(" ") for line in captured.get().splitlines())
        self.write(text + "\n")

    def write(self, text: str) -> None:
        """Put text that is already printable on stdout, as it is."""
        if not self._put("stdout", text):
            raise OutputError(self._broken["stdout"])

    def note(self, text: str, *, end: str = "\n") -> None:
        """Say something beside the result. If stderr is broken, the command goes on."""
        self._put("stderr", self._folded(text, sys.stderr) + end)

    def fail(self, error: GjcError) -> None:
        """Report a failure. If its own stream is broken, the other one takes it."""
        if isinstance(error, OutputError) and error.reader_left:
            return  # As after `| head`, and no write is at stake.
        if self.as_json and self._put("stdout", json.dumps(error.to_dict()) + "\n"):
            return
        lines = [f"Error ({error.code}): {error.message}"]
        if error.op_ref and error.certainty != "not-applied" and error.op_ref not in error.message:
            lines.append(f"Reference: {error.op_ref}")
        for step in error.next_steps if isinstance(error, CommandError) else ():
            command = f" (gjc {' '.join(step.argv)})" if step.argv else ""
            lines.append(printable(f"GJC suggests: {step.description}{command}"))
        text = printable("\n".join(lines), multiline=True) + "\n"
        if not self._put("stderr", text):
            self._put("stdout", text)

    def flush(self) -> None:
        """Flush what others wrote, such as the log. A failure at exit would make the code 120."""
        for name in ("stdout", "stderr"):
            self._put(name, "")

    def _folded(self, text: str, stream: TextIO | None) -> str:
        return fold_quotes(printable(text, multiline=True), width_of(stream))

    def _put(self, name: str, text: str) -> bool:
        stream: TextIO | None = getattr(sys, name)
        if stream is None or stream.closed:  # Version 1 of the mcp package closes stdout.
            self._broken[name] = OSError(errno.EBADF, f"{name} is closed")
        elif name not in self._broken:
            try:
                stream.write(text)
                stream.flush()
            except OSError as error:
                self._broken[name] = error
                # What is left in the buffer would fail again as Python exits.
                with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                    os.dup2(nowhere.fileno(), stream.fileno())
        return name not in self._broken

    @contextmanager
    def progress(self, text: str) -> Iterator[None]:
        """Show a person at a terminal that a wait goes on, and for how long it has."""
        if self.as_json or not is_terminal(sys.stderr):
            yield
            return
        # Slow to load, and a program that reads our output never needs it.
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        columns = SpinnerColumn(), TextColumn("{task.description}", markup=False)
        with Progress(
            *columns,
            TimeElapsedColumn(),
            console=_console(stderr=True),
            transient=True,
            redirect_stdout=False,
        ) as progress:
            progress.add_task(printable(text), total=None)
            yield

    @functools.cached_property
    def console(self) -> Console:
        return _console(stderr=False)


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def width_of(stream: TextIO | None) -> int | None:
    """Return how many columns a terminal has, or `None` for a pipe or a file."""
    with suppress(OSError, ValueError):
        return None if stream is None else os.get_terminal_size(stream.fileno()).columns or None
    return None


def _console(*, stderr: bool) -> Console:
    # A pipe has no width, and an id or a path that was folded could not be copied.
    has_width = is_terminal(sys.stderr if stderr else sys.stdout) or os.environ.get("COLUMNS")
    width = None if has_width else 1000
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)
