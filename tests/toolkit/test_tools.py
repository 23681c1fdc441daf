"""Both generations of the toolkit give Hermes read-only tools, and a dead one is refused."""

import asyncio
import json
import os

import pytest

from gjc_sdk import hermes
from gjc_sdk.hermes import RouteOptions
from gjc_sdk.toolkit.tools import ToolkitTools
from tests.hermes.homes import config, edit
from tests.support.checks import refused
from tests.support.hermes import free_port
from tests.support.schemas import conforming
from tests.toolkit.stand_ins import AGENT, BRIDGE, write_program


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HERMES_HOME", str(tmp_path / "hermes"))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.defpath}")
    return tmp_path / "hermes"


def install(cli):
    route = ("--unattended", "--deliver=log", f"--port={free_port()}")
    assert cli("hermes", "install", *route, "--toolkit").code == 0


def found():
    return {finding.code for finding in hermes.check().findings} - {"gateway_down"}


@pytest.mark.slow
def test_the_newer_toolkit_is_served_and_checked_through_its_commands(home, tmp_path, cli):
    program = write_program(tmp_path / "bin/mc-agent", AGENT)
    install(cli)

    (server,) = config(home)["mcp_servers"].values()
    assert server["args"][-3:] == ["toolkit-mcp", "--", program]
    assert found() == set()
    (tmp_path / "bin/down").touch()
    assert found() == {"toolkit_down"}


def test_the_older_toolkit_is_limited_to_its_read_tools(home, tmp_path, cli):
    program = write_program(tmp_path / "bin/mc-bridge", BRIDGE)
    install(cli)

    assert list(config(home)["mcp_servers"]) == ["mc-agent-read"]
    assert config(home)["mcp_servers"]["mc-agent-read"]["command"] == program
    assert found() == set()
    write_program(tmp_path / "bin/mc-bridge", "raise SystemExit(1)")
    assert found() == {"toolkit_incompatible"}
    edit(home / "config.yaml", "mc_wait", "mc_command")
    assert found() == {"entry_edited", "toolkit_can_write"}


@pytest.mark.parametrize(
    ("command", "code"), [("false", "toolkit_incompatible"), ("mc-agent", "toolkit_missing")]
)
def test_a_dead_command_is_not_installed(home, command, code):
    with refused(code):
        hermes.install(unattended=RouteOptions(deliver="log", toolkit=[command]))
    assert not home.exists()


def test_each_call_runs_one_read_and_a_failure_is_an_ordinary_result(tmp_path):
    tools = ToolkitTools([write_program(tmp_path / "mc-agent", AGENT)])

    def call(name, **arguments):
        return conforming(json.loads(asyncio.run(tools.call(name, arguments))))

    assert call("mc_status")["result"]["asked"] == ["status"]
    assert call("mc_player", player="Mia; x")["result"]["asked"] == ["player", "Mia; x"]
    asked = call("mc_context", context_id="ctx-9", target="main")["result"]["asked"]
    assert asked == ["--target=main", "context", "ctx-9"]
    assert call("mc_player", player="--home=elsewhere")["code"] == "invalid_argument"
    assert call("mc_command", command="say hello")["code"] == "unknown_tool"
    (tmp_path / "down").touch()
    failure = call("mc_status")
    assert failure["code"] == "daemon_not_running"
    assert failure["message"] == "mc-agent status failed: no daemon is running"
