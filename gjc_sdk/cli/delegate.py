"""The commands that hand a task to GJC's Coordinator and wait for its end."""

from __future__ import annotations

import asyncio
import functools
import select
import sys
import termios
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal

import attrs
import click

from gjc_sdk._base.writes import writes_sent
from gjc_sdk.cli import options
from gjc_sdk.cli.output import Exit, Output, exit_for
from gjc_sdk.cli.views import delegation as view
from gjc_sdk.cli.views.texts import how_to_answer
from gjc_sdk.core import (
    PLANNED,
    AllowList,
    Answer,
    Approver,
    Gate,
    checked_text,
    command_line,
    git_root,
    reference,
)
from gjc_sdk.core.driving import typed_answer
from gjc_sdk.errors import UsageError

if TYPE_CHECKING:
    from gjc_sdk.coordinator import Coordinator, Delegation

_TERMINAL = Path("/dev/tty")
_KEYBOARD_POLL = 0.05
_EXIT_CODES = (
    "Exits 0 only if the work succeeded or a plan is ready, 75 if the quota is spent, 3 if the "
    "task's fate is not known, 4 if it still runs or waits for an answer, and otherwise 1."
)


@click.group()
def delegate() -> None:
    """Hand a task to GJC in a worktree of its own, and see it through."""


def _follows(command: Callable[..., Delegation]) -> options.Callback:
    """Give a command the shared options, a `Coordinator` and callbacks, and show its result."""

    @click.option(
        "--save",
        type=click.Path(dir_okay=False, path_type=Path),
        metavar="FILE",
        help="Keep the progress and the result here. The same command goes on from it.",
    )
    @click.option("--stop", is_flag=True, help="Stop the session once it is at rest. Needs --save.")
    @options.seconds("--timeout", 3600, "The time for the whole command.")
    @options.seconds("--stall-after", 120, "Stop waiting once the work has stood still this long.")
    @click.option(
        "--max-cost",
        type=float,
        metavar="AMOUNT",
        help="Stop the work once it has cost this much, or when the time is up.",
    )
    @click.option(
        "--subagents",
        is_flag=True,
        default=None,
        help="Accept that the cap does not count subagents. --max-cost needs it.",
    )
    @options.with_consent
    @options.repo_option
    @options.program_options
    @options.with_output
    @functools.wraps(command)
    def run(out: Output, approver: Approver | None, save: Path | None, **given: Any) -> Exit:
        from gjc_sdk.coordinator import Coordinator

        repo = given.pop("repo") or git_root()
        settings = options.connection(given) | {"stall_after": given.pop("stall_after")}
        may_answer = "questions" in approver.names if isinstance(approver, AllowList) else approver
        with (
            Coordinator(repo, approver=approver, timeout=options.call_timeout(), **settings) as gjc,
            _Live(out) as live,
        ):
            result = command(
                gjc,
                live,
                save_to=save,
                on_event=lambda event: out.note(view.event(event)),
                on_question=live.ask if may_answer else None,
                **given,
            )
        # Only now, since a command that is saved in the file must work from any directory.
        spell = attrs.evolve(command_line(gjc), defaults=options.shell_defaults())
        out.show(result, lambda _: view.delegation(result, spell, given["max_cost"]))
        return exit_for(result.status)

    return run


def _workflow(name: Literal["plan", "execute"], summary: str) -> None:
    @delegate.command(
        name,
        help=f"{summary} Needs --allow sessions.\n\nWith --allow sessions,questions, the agent's "
        f"questions are put to you on the terminal.\n\n{_EXIT_CODES}",
    )
    @options.file_option
    @click.option("--worktree", metavar="NAME", help="Its branch.  [default: named after the task]")
    @click.option(
        "--model", metavar="NAME", help="The model for its session, if this GJC can set one."
    )
    @click.option("--preset", metavar="NAME", help="One of GJC's model profiles.")
    @click.option("--op-ref", metavar="REF", help="The task's reference.  [default: a new one]")
    @_follows
    def command(
        gjc: Coordinator, live: _Live, file: Path | None, op_ref: str | None, **given: Any
    ) -> Delegation:
        task = checked_text(options.free_text(file, "task"), "task")
        again = "the same command, which acts only once"
        if given["save_to"] is None:  # A file keeps the reference itself.
            op_ref = reference(op_ref)
            live.out.note(f"Reference: {op_ref}")
            again = f"the same command and --op-ref {op_ref}, which acts only once"
        live.spin()
        with _sending(again):
            return gjc.run(task, workflow=name, op_ref=op_ref, **given)


@contextmanager
def _sending(again: str) -> Iterator[None]:
    """Make a write that is interrupted name the command that finds out about it."""
    with writes_sent() as writes:
        try:
            yield
        except KeyboardInterrupt:
            if not writes:
                raise
            first = writes[0]._replace(look_up=again)
            raise first.uncertain("interrupted", "interrupted") from None


_workflow("plan", "Have GJC plan the task on stdin, and show the plan. It is not carried out.")
_workflow("execute", "Have GJC carry out the task on stdin, until the agent is at rest.")


@delegate.command(
    help="Follow the turn TURN again. No task is sent.\n\nWith --allow questions, you are asked "
    f"whether a finished plan should be carried out.\n\n{_EXIT_CODES}"
)
@click.argument("turn")
@_follows
def attach(gjc: Coordinator, live: _Live, turn: str, **given: Any) -> Delegation:
    live.spin()
    with _sending("the same command, which answers nothing twice"):
        result = gjc.resume(turn, **given)
        if result.reason != PLANNED or given["on_question"] is None:
            return result
        live.out.note(view.plan(result))
        return gjc.resume(result, ask_approval=True, **given)


class _Live(ExitStack):
    """The terminal during a wait: a spinner, which makes way for questions."""

    def __init__(self, out: Output) -> None:
        super().__init__()
        self.out = out

    def spin(self) -> None:
        self.enter_context(self.out.progress("Waiting for the task"))

    async def ask(self, question: Gate) -> Answer | None:
        from gjc_sdk.coordinator.answering import form_for

        self.close()
        try:
            # Not stdin, which carried the task.
            terminal = _TERMINAL.open("rb", buffering=0)
        except OSError:
            self.out.note("A question waits, and there is no terminal to put it to.")
            return None
        with terminal:
            self.out.note(view.question(question))
            self.out.note(f"{how_to_answer(question)}\nAn empty line leaves it waiting.")
            while True:
                print("> ", end="", file=sys.stderr, flush=True)  # noqa: T201
                try:
                    typed = await _line_from(terminal)
                except asyncio.CancelledError:
                    # What was half typed must not become the answer to the next question.
                    with suppress(termios.error):
                        termios.tcflush(terminal, termios.TCIFLUSH)
                    self.out.note("\nThe question was withdrawn.")
                    raise
                if not typed:
                    return None
                try:
                    answer = typed_answer(question, typed)
                    form_for(question, answer)
                except UsageError as error:
                    self.out.note(error.message)
                else:
                    self.spin()
                    return answer


async def _line_from(terminal: BinaryIO) -> str:
    """Read a line in a way that can be cancelled. On macOS, no event loop can watch a terminal."""
    while not select.select([terminal], [], [], 0)[0]:
        await asyncio.sleep(_KEYBOARD_POLL)
    return terminal.readline().decode(errors="replace").strip()
