import os

import pytest

from gjc_sdk.afk import Runner
from tests.afk.attempts import make_worktree, sh


@pytest.fixture(autouse=True)
def _own_surroundings(request, monkeypatch, tmp_path):
    """The suite may itself run under the orchestrator, and on a machine that has a Hermes."""
    for name in [name for name in os.environ if name.startswith("RED_AFK_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("HERMES_HOME", str(tmp_path / "hermes"))
    monkeypatch.setenv("HERMES_MANAGED_DIR", str(tmp_path / "hermes/managed"))
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Dev")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "dev@example.invalid")
    if not request.node.get_closest_marker("hermes"):
        monkeypatch.setenv("HERMES_BIN", "/nonexistent/hermes")


@pytest.fixture
def worktree(repo):
    return make_worktree(repo)


@pytest.fixture
def attempt(worktree):
    """Make an attempt with a shell script for its runner."""

    def run(script, **settings):
        with Runner(sh(script), **settings) as runner:
            return runner.run(worktree)

    return run
