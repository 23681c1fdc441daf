import os

import pytest

from tests.webhook.receiver import Receiver


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    """A state directory, and none of the developer's own settings."""
    for name in list(os.environ):
        if name.startswith(("GJC_SDK_WEBHOOK_", "GJC_SDK_RELAY_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GJC_SDK_STATE_DIR", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server
