"""Where a command's result goes: one JSON document, or text for a person."""

from __future__ import annotations

import functools
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, Protocol, TypeVar

from rich.console import Console, RenderableType

from gjc_sdk._base.text import printable
from gjc_sdk.errors import CommandError, GjcError


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    UNCERTAIN = 3
    UNFINISHED = 4
    EXHAUSTED = 75
    INTERRUPTED = 130


class HasDocument(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


R = TypeVar("R", bound=HasDocument)


class Output:
    """Results go to stdout. Notes, progress and failures for people go to stderr."""

    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json

    def show(self, result: R, view: Callable[[R], RenderableType]) -> None:
        """Print a result as its document, or as `view` draws it."""
        if self.as_json:
            self.document(result.to_dict())
        else:
            self.print(view(result))

    def document(self, document: Mapping[str, Any]) -> None:
        """Print JSON on one line. It is ASCII, so no terminal or locale can alter it."""
        sys.stdout.write(json.dumps(document, allow_nan=False) + "\n")
        sys.stdout.flush()

    def print(self, drawing: RenderableType) -> None:
        """Print for a person. A plain string is neither wrapped nor styled."""
        if isinstance(drawing, str):
            text = printable(drawing, multiline=True).removesuffix("\n")
        else:
            with self._stdout.capture() as captured:
                self._stdout.print(drawing)
            text = "\n".join(line.rstrip(" ") for line in captured.get().splitlines())
        sys.stdout.write(text + "\n")
        sys.stdout.flush()

    def note(self, text: str) -> None:
        """Say something beside the result."""
        sys.stderr.write(printable(text, multiline=True) + "\n")
        sys.stderr.flush()

    def fail(self, error: GjcError) -> None:
        if self.as_json:
            self.document(error.to_dict())
            return
        self.note(f"Error ({error.code}): {error.message}")
        for step in error.next_steps if isinstance(error, CommandError) else ():
            command = f" (gjc {' '.join(step.argv)})" if step.argv else ""
            self.note(printable(f"GJC suggests: {step.description}{command}"))

    @contextmanager
    def progress(self, text: str) -> Iterator[None]:
        """Show a person at a terminal that a wait goes on, and for how long it has."""
        if self.as_json or not sys.stderr.isatty():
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
    def _stdout(self) -> Console:
        return _console(stderr=False)


def _console(*, stderr: bool) -> Console:
    # A pipe has no width, and an id or a path that was folded could not be copied.
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 1000
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)
