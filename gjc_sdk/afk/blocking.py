"""The runner for programs that do not use `await`."""

from gjc_sdk._base.clients import Blocking, blocking_twin_of
from gjc_sdk.afk.runner import AsyncRunner


@blocking_twin_of(AsyncRunner)
class Runner(Blocking):
    """`AsyncRunner` without `await`, with the same arguments. Use it in `with`."""
