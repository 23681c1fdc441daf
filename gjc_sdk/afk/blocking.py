"""The runner for programs that do not use `await`."""

from gjc_sdk._base.clients import Blocking, blocking_twin_of
from gjc_sdk.afk.runner import CUT_SHORT, AsyncRunner
from gjc_sdk.errors import GjcError, UncertainError


@blocking_twin_of(AsyncRunner)
class Runner(Blocking):
    """`AsyncRunner` without `await`, with the same arguments. Use it in `with`."""

    @staticmethod
    def _cut_short() -> GjcError:
        """A twin knows only of writes to GJC, and not of a runner's work."""
        message = f"The runner was closed during this call. {CUT_SHORT}"
        return UncertainError("client_closed", message, certainty="unknown")
