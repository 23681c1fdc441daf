import pytest

from tests.released.stages import restore


@pytest.fixture
def stage(tmp_path, monkeypatch):
    """Restore a stage by its name, and work in its repository, with its GJC and its state."""

    def enter(name):
        restored = restore(name, tmp_path.resolve() / "dev")
        monkeypatch.setenv("GJC_BIN", str(restored.sim.program))
        monkeypatch.setenv("GJC_SDK_STATE_DIR", str(restored.home / "state"))
        monkeypatch.chdir(restored.repo)
        return restored

    return enter
