"""The Coordinator's client for programs that do not use `await`."""

from gjc_sdk._base.clients import Blocking, blocking_twin_of
from gjc_sdk.coordinator.client import AsyncCoordinator


@blocking_twin_of(AsyncCoordinator)
class Coordinator(Blocking):
    """`AsyncCoordinator` without `await`: the same arguments and methods. Use it in `with`.

    It also works inside a running event loop, and from many threads at once.
    """
