import pytest

from tests.webhook.conftest import receiver, state

__all__ = ["receiver", "state"]


@pytest.fixture
def client(sim, connect):
    return connect(transport="resident")


@pytest.fixture
def look(client, state):
    """Look once. Each look is a new watcher, so every test is also one of restarting."""
    return lambda **options: list(client.watch(state_dir=state, once=True, **options))
