"""An install that meets a kill, a second install, a clone or another user loses nothing."""

import itertools
import os
import shutil
import subprocess
import sys

import pytest

from gjc_sdk import hermes
from gjc_sdk._base.files import exclusively
from gjc_sdk.hermes import RouteOptions, changes
from tests.hermes.homes import config, files, save
from tests.support.checks import refused

MINE = b"key: hunter2\nmcp_discovery_timeout: 2\nplatforms:\n  webhook:\n    enabled: false\n"
KILLED = """
import os, sys
from gjc_sdk.cli.main import main

def kill(event, args):
    if event == "os.rename" and str(args[1]).endswith("config.yaml"):
        os.kill(os.getpid(), 9)

sys.addaudithook(kill)
main()
"""


@pytest.fixture
def states(home, tmp_path, monkeypatch):
    """Run a change, and give the home as a kill after each of its writes would leave it."""

    def run(change):
        copies, place, numbers = [], changes._place, itertools.count()

        def copying(*arguments):
            place(*arguments)
            copies.append(shutil.copytree(home, tmp_path / f"state-{next(numbers)}"))

        with monkeypatch.context() as patch:
            patch.setattr(changes, "_place", copying)
            change()
        for copy in copies:
            shutil.rmtree(home)
            copy.rename(home)
            yield

    return run


@pytest.mark.parametrize("change", ["install", "upgrade", "uninstall"])
@pytest.mark.slow
def test_a_change_that_stops_after_any_write_can_be_undone(home, repo, port, states, change):
    save(home, MINE)
    acts = {
        "install": lambda: hermes.install([repo], unattended=RouteOptions(deliver="log", port=1)),
        "upgrade": lambda: hermes.install(
            unattended=RouteOptions(deliver="slack:C1", port=port, state_dir=home / "state")
        ),
        "uninstall": hermes.uninstall,
    }
    if change != "install":
        acts["install"]()

    for _ in states(acts[change]):
        hermes.uninstall()
        assert files(home) == {"config.yaml": MINE}


@pytest.mark.slow
def test_a_killed_install_is_reported_and_finished_and_leaves_no_secret(home, repo):
    save(home, MINE)
    killed = subprocess.run([sys.executable, "-c", KILLED, "hermes", "install", f"--repo={repo}"])
    assert killed.returncode == -9
    assert [finding.code for finding in hermes.check().findings] == ["install_unfinished"]

    hermes.install()

    assert hermes.check()
    assert [name for name, text in files(home).items() if b"hunter2" in text] == ["config.yaml"]
    hermes.uninstall()
    assert files(home) == {"config.yaml": MINE}


def test_a_home_is_held_against_a_second_process(home, repo):
    save(home, MINE)
    with exclusively(home, AssertionError()):
        for act in (lambda: hermes.install([repo]), hermes.uninstall):
            with refused("file_in_use"):
                act()
        assert hermes.install([repo], dry_run=True).files
    assert files(home) == {"config.yaml": MINE}


def test_a_cloned_profile_knows_our_entries_for_ours(home, repo, port):
    save(home, MINE)
    hermes.install([repo])
    clone = home / "profiles/gjc"
    shutil.copytree(home / "skills", clone / "skills")
    shutil.copy(home / "config.yaml", clone)

    hermes.install(profile="gjc", unattended=RouteOptions(deliver="log", port=port))

    assert config(clone)["plugins"] == {"enabled": ["gjc-sdk"]}
    hermes.uninstall(profile="gjc")
    assert files(clone) == {"config.yaml": MINE}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write for another user")
def test_root_leaves_every_file_to_the_homes_owner(home, repo, port):
    save(home, MINE)
    for path in (home, home / "config.yaml"):
        os.chown(path, 12345, 12346)

    hermes.install([repo], unattended=RouteOptions(deliver="log", port=port))

    assert {(p.stat().st_uid, p.stat().st_gid) for p in home.rglob("*")} == {(12345, 12346)}
    assert hermes.install().files == ()
    hermes.uninstall()
    assert files(home) == {"config.yaml": MINE}
