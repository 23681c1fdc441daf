"""The one place where a command's failure becomes a message and an exit code.

Exit codes 1, 2 and 130 tell a script that it may run the command again. So once a write may have
gone out, every way of being cut short exits 3 or 4, and gives the write's reference.
"""

from __future__ import annotations

import signal
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from gjc_sdk._base.writes import Write, writes_sent
from gjc_sdk.cli.output import Exit, Output, OutputError
from gjc_sdk.errors import GjcError, UncertainError, UsageError

# Every signal that can be caught, and that ends a process which has done nothing wrong.
_NAMES = "INT TERM HUP QUIT ABRT USR1 USR2 ALRM VTALRM PROF XCPU POLL PWR STKFLT"
_SIGNALS = [
    *(getattr(signal, f"SIG{name}") for name in _NAMES.split() if hasattr(signal, f"SIG{name}")),
    *range(getattr(signal, "SIGRTMIN", 0), getattr(signal, "SIGRTMAX", -1) + 1),
]


def run_to_the_end(command: Callable[[], int], out: Output, *, owns_process: bool) -> int:
    """Run a command, report how it failed if it did, and return the exit code."""
    with writes_sent() as writes, _signals_as_ctrl_c(out, for_good=owns_process):
        try:
            try:
                return command()
            finally:
                out.finished = True
        except KeyboardInterrupt:
            error = GjcError("interrupted", "Interrupted.")
        except GjcError as raised:
            error = raised
        except BrokenPipeError as raised:
            error = OutputError(raised)
        except Exception as raised:
            if not writes:
                raise
            out.note(traceback.format_exc())
            error = GjcError("internal_error", f"gjc-sdk failed with {type(raised).__name__}.")
        finally:
            out.flush()
        error, code = _account(error, writes)
        out.fail(error)
        return code


def _account(error: GjcError, writes: Sequence[Write]) -> tuple[GjcError, Exit]:
    """Put an error together with what was sent before it."""
    # A failed read has a certainty too, but only an error about a write has a reference.
    if isinstance(error, UncertainError) or (error.op_ref and error.certainty == "unknown"):
        return error, Exit.UNCERTAIN
    if error.op_ref and error.certainty == "applied":
        return error, Exit.UNFINISHED
    plain = Exit.USAGE if isinstance(error, UsageError) else Exit.FAILED
    plain = Exit.INTERRUPTED if error.code == "interrupted" else plain
    if not writes:
        return error, plain
    if unsettled := [write for write in writes if not write.taken]:
        cause = error.message.partition(". ")[0].rstrip(".")
        others = [f"{_named(write)} may have too." for write in unsettled[:-1]]
        return unsettled[-1].uncertain(error.code, cause, " ".join(others)), Exit.UNCERTAIN
    last = writes[-1]
    told = GjcError(
        error.code,
        f"{error.message} Before that, GJC took {_named(last)}. Do not repeat it. "
        f"Look it up with: {last.look_up}",
        certainty="applied",
        op_ref=str(last.op_ref),
        session_id=last.session_id,
    )
    return told, Exit.UNFINISHED


def _named(write: Write) -> str:
    return f"{write.operation} with the reference {write.op_ref}"


@contextmanager
def _signals_as_ctrl_c(out: Output, *, for_good: bool) -> Iterator[None]:
    """Have signals unwind the stack, which ends our children, until only the report is left."""

    def interrupt(_number: int, _frame: object) -> None:
        if not out.finished:
            raise KeyboardInterrupt

    # One that is ignored, as under nohup, stays so.
    usual = (signal.SIG_DFL, signal.default_int_handler)
    before = {n: signal.signal(n, interrupt) for n in _SIGNALS if signal.getsignal(n) in usual}
    try:
        yield
    finally:
        for number, handler in before.items():
            # Python takes a moment to exit, in which a signal would replace the exit code.
            signal.signal(number, signal.SIG_IGN if for_good else handler)
