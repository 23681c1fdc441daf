from contextlib import ExitStack

import pytest

from gjc_sdk import AllowList
from gjc_sdk.coordinator import Coordinator

EVERYTHING = AllowList("sessions", "questions", "reports")


@pytest.fixture
def repo(repo):
    """A repository in which a current GJC can make worktrees."""
    (repo / ".git/info").mkdir(exist_ok=True)
    return repo


@pytest.fixture(params=["sim", "old_sim"], ids=["current", "0.12"])
def either(request):
    """The simulator, once as each generation of the Coordinator."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def coordinate(repo):
    with ExitStack() as stack:
        yield lambda approver=EVERYTHING, **options: stack.enter_context(
            Coordinator(repo, approver=approver, **options)
        )
