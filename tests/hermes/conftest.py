import socket

import pytest


@pytest.fixture
def home(tmp_path, monkeypatch, sim):
    """A Hermes home that does not exist yet, as the only one in sight."""
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.delenv("HERMES_HOME", raising=False)
    return tmp_path / "user/.hermes"


@pytest.fixture
def port():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
