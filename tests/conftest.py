import io
import json
import os
import shutil
import sys
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

import gjc_sdk
from gjc_sdk.cli.main import main
from gjc_sdk.testing import Simulator
from tests.support.repos import make_repo
from tests.support.schemas import conforming
from tests.support.versions import repeats

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

OPT_IN = {"hermes": "HERMES_BIN", "typescript": "TYPESCRIPT_BIN"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in repeats(items):
        item.add_marker(pytest.mark.slow)
    for item in items:
        for marker, variable in OPT_IN.items():
            if item.get_closest_marker(marker) and not os.environ.get(variable):
                item.add_marker(pytest.mark.skip(reason=f"{variable} is not set"))


@pytest.fixture(autouse=True)
def _no_real_gjc(monkeypatch):
    """A test that forgets the simulator must fail, and not find the developer's own GJC."""
    monkeypatch.setenv("GJC_BIN", "/nonexistent/gjc")


@pytest.fixture(autouse=True)
def _no_other_hosts(request, monkeypatch, tmp_path_factory):
    """Without a broker, any GJC process of the same home counts as an agent at work."""
    if "sim" in request.fixturenames:
        monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(autouse=True)
def _no_own_settings(monkeypatch):
    """The developer's own configuration must not reach a test."""
    monkeypatch.setenv("XDG_CONFIG_HOME", "/nonexistent/config")
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    for name in ["COLUMNS", "LINES", *(name for name in os.environ if name.startswith("GJC_SDK_"))]:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def _no_supervisor_left(monkeypatch, tmp_path_factory):
    """A queue's supervisor stays off the developer's desktop and state, and ends with its test."""
    monkeypatch.setenv("WAKEPY_FORCE_FAILURE", "1")
    state = tmp_path_factory.getbasetemp() / f"state-{os.urandom(6).hex()}"
    monkeypatch.setenv("XDG_STATE_HOME", str(state))
    yield
    shutil.rmtree(state, ignore_errors=True)


@pytest.fixture(scope="session")
def pristine_repo(tmp_path_factory):
    return make_repo(tmp_path_factory.mktemp("pristine") / "shop")


@pytest.fixture
def repo(pristine_repo, tmp_path):
    return shutil.copytree(pristine_repo, tmp_path / "shop").resolve()


@pytest.fixture
def gjc_version():
    """The version that `sim` imitates. Tests choose it with `tests.support.versions`."""


@pytest.fixture
def sim(gjc_version, request, monkeypatch):
    if gjc_version is None:
        yield request.getfixturevalue("gjc_simulator")
        return
    # Deleting the directory also ends whatever a fault left hanging.
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        simulator = Simulator(directory, version=gjc_version)
        monkeypatch.setenv("GJC_BIN", str(simulator.program))
        yield simulator


@pytest.fixture
def old_sim(tmp_path, monkeypatch):
    """A simulated GJC 0.12."""
    simulator = Simulator(tmp_path / "old-gjc", version="0.12.16")
    monkeypatch.setenv("GJC_BIN", str(simulator.program))
    return simulator


@pytest.fixture
def session(sim, repo):
    return sim.add_session(repo)


@pytest.fixture(params=["cli", "resident"])
def transport(request):
    return request.param


@pytest.fixture
def connect(repo):
    """Make clients of whichever simulator the test uses, and close them afterwards."""
    with ExitStack() as stack:
        yield lambda path=repo, **options: stack.enter_context(gjc_sdk.Client(path, **options))


@pytest.fixture
def gjc(sim, connect, transport):
    """A client without an approver, once on each transport."""
    return connect(transport=transport)


@pytest.fixture
def quick_commands(request, monkeypatch):
    """Have the quick tests' commands use `resident`. The slow ones keep the default transport."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setenv("GJC_SDK_TRANSPORT", "resident")


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return conforming(json.loads(self.out))


@pytest.fixture
def cli(repo, monkeypatch, capsys):
    """Run `gjc-sdk` in this process, from the repository."""
    monkeypatch.chdir(repo)

    def run(*arguments, stdin=b""):
        data = stdin.encode() if isinstance(stdin, str) else stdin
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        code = main([str(argument) for argument in arguments])
        return Ran(code, *capsys.readouterr())

    return run
