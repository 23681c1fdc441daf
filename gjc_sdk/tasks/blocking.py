"""The queue for programs that do not use `await`."""

from gjc_sdk._base.clients import Blocking, blocking_twin_of
from gjc_sdk.tasks.queue import AsyncTaskQueue


@blocking_twin_of(AsyncTaskQueue)
class TaskQueue(Blocking):
    """`AsyncTaskQueue` without `await`, with the same arguments. Use it in `with`."""
