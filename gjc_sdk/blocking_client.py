"""The client for programs that do not use `await`."""

from gjc_sdk._base.clients import Blocking, blocking_twin_of
from gjc_sdk.client import AsyncClient


@blocking_twin_of(AsyncClient)
class Client(Blocking):
    """`AsyncClient` without `await`: the same arguments and the same verbs. Use it in `with`.

    It also works inside a running event loop, and from many threads at once.
    """
