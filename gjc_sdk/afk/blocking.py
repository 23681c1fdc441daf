"""The runner for programs that do not use `await`."""

import functools
from typing import Any

from gjc_sdk._base.clients import Blocking, blocking_twin_of
from gjc_sdk.afk.runner import CUT_SHORT, AsyncRunner
from gjc_sdk.errors import UncertainError, UsageError


@blocking_twin_of(AsyncRunner)
class Runner(Blocking):
    """`AsyncRunner` without `await`, with the same arguments. Use it in `with`."""


_run = vars(Runner)["run"]


@functools.wraps(_run)
def _run_or_admit(self: Runner, /, *args: Any, **kwargs: Any) -> Any:
    """A twin that is closed in mid-call knows only of writes to GJC, and not of a runner's work."""
    try:
        return _run(self, *args, **kwargs)
    except UsageError as error:
        if (error.code, error.certainty) != ("client_closed", "not-applied"):
            raise
        message = f"The runner was closed during this call. {CUT_SHORT}"
        raise UncertainError(error.code, message, certainty="unknown") from None


Runner.run = _run_or_admit
