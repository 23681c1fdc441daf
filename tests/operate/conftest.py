import pytest

from gjc_sdk import AllowList
from gjc_sdk.operate.consent import OPERATIONS


@pytest.fixture
def anything():
    return AllowList(*OPERATIONS)


@pytest.fixture
def gjc(sim, connect, transport, anything):
    """A client that may make every write, once on each transport."""
    return connect(transport=transport, approver=anything)


@pytest.fixture
def old_gjc(old_sim, connect, anything):
    return connect(transport="resident", approver=anything)
