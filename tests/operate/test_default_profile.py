"""Before 0.19, GJC gives up the default profile for a model that is named at a session's start."""

import json
import subprocess

import pytest

from gjc_sdk import AllowList, Coordinator
from tests.support.checks import refused
from tests.support.versions import CURRENT, MIDDLE, NEWEST, versions

MODEL = "scripted/other"
OPEN = AllowList("session.create", "session.fork", "session.resume", "sessions")


@pytest.fixture(autouse=True)
def settings(tmp_path, monkeypatch):
    monkeypatch.setenv("GJC_CODING_AGENT_DIR", str(tmp_path))
    (path := tmp_path / "config.yml").write_text("modelProfile:\n  default: mine\n")
    return path


@pytest.mark.parametrize(
    ("gjc_version", "default"), [(CURRENT, MODEL), (NEWEST, "scripted/scripted")]
)
def test_the_simulator_saves_the_model_as_gjc_does(sim, repo, default):
    given = json.dumps({"cwd": str(repo), "modelId": MODEL})
    create = ["raw", "global", "--op=session.create", "--idempotency-key=a", "--json-input", given]
    subprocess.run([sim.program, "sdk", "session", *create], check=True, capture_output=True)

    assert sim.default_model == default


@versions(MIDDLE, CURRENT)
@pytest.mark.parametrize("verb", ["create", "fork", "resume"])
def test_no_start_names_a_model_over_a_default_profile(connect, sim, session, verb):
    session.close()
    start = getattr(connect(approver=OPEN), f"{verb}_session")
    source = [] if verb == "create" else [session.id]

    with refused("unsupported") as caught:
        start(*source, model=MODEL)

    assert "profile, mine" in caught.value.message
    assert (caught.value.certainty, sim.calls(f"session.{verb}")) == ("not-applied", [])
    assert start(*source, model="gajae-code/other")
    assert sim.default_model == "scripted/scripted"


@versions(CURRENT)
def test_nor_does_the_coordinator(sim, repo):
    with Coordinator(repo, approver=OPEN) as coordinator:
        with refused("unsupported"):
            coordinator.start_session(model=MODEL)
        with refused("unsupported"):
            coordinator.run("Go.", model=MODEL)

    assert sim.sessions() == []


@versions(CURRENT)
def test_a_model_is_named_only_once_gjc_has_said_that_there_is_no_profile(connect, sim, settings):
    settings.unlink()
    gjc = connect(approver=OPEN)
    sim.garble("config.get", "empty")
    with refused("unsupported"):
        gjc.create_session(model=MODEL)

    sim.clear_faults()
    sim.banner("Starting {gjc}")
    assert gjc.create_session(model=MODEL)
    assert sim.default_model == "scripted/scripted"


@versions(NEWEST)
def test_a_mended_gjc_is_not_asked(connect, sim):
    assert connect(approver=OPEN).create_session(model=MODEL)
    assert sim.calls("config.get") == []
