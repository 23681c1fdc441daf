"""Installing the notices, and a check that fails wherever their path is dead."""

import fcntl
import json
import os
import signal
import subprocess

import pytest

from gjc_sdk import UsageError, hermes
from gjc_sdk.hermes import NoticeOptions, RouteOptions, chats, night_check
from gjc_sdk.hermes.editor import Editor, plan_for
from gjc_sdk.hermes.plugin import watcher as keeper
from gjc_sdk.hermes.record import RECORD, read_record
from gjc_sdk.notices.targets import Chat
from gjc_sdk.webhook.outbox import claimed
from tests.hermes.homes import config

ROUTES = "webhook_subscriptions.json"


def found(home):
    return {finding.code for finding in night_check.findings(Editor(plan_for(home)))}


@pytest.mark.slow
def test_notices_are_the_default_and_replace_the_route(home, cli, port):
    target = "--deliver=telegram:-100123:17"
    assert cli("hermes", "install", "--unattended", target, "--wake", f"--port={port}").code == 0
    route = json.loads((home / ROUTES).read_text())["gjc"]
    assert route["deliver_extra"] == {"chat_id": "-100123", "thread_id": "17"}

    assert cli("hermes", "install", "--unattended", target).code == 0

    setup = read_record(home / RECORD)
    assert (setup.route, setup.watcher_dir) == (None, str(home / "gjc-sdk/state"))
    assert "gjc" not in json.loads((home / ROUTES).read_text())
    assert not config(home).get("platforms", {}).get("webhook", {}).get("enabled")
    assert not (home / "gjc-sdk/state/webhook.json").exists()
    assert hermes.install().files == ()
    hermes.install(unattended=RouteOptions(deliver="log", port=port))
    assert read_record(home / RECORD).notices is None


def test_a_chat_that_hermes_would_swap_for_the_home_channel_is_refused(home, repo):
    home.mkdir(parents=True)
    (home / ".env").write_text('IRC_CHANNEL="#night"\n')
    assert chats.to_send_to("irc:#night", home) == Chat("irc")
    with pytest.raises(UsageError, match="only to the home channel"):
        hermes.install([repo], unattended=NoticeOptions(deliver="irc:#other"))


def test_each_dead_part_of_the_path_is_found(home, repo):
    hermes.install([repo], unattended=NoticeOptions(deliver="telegram"))
    assert found(home) == {"gateway_down", "platform_missing", "watcher_down"}
    (home / ".env").write_text("TELEGRAM_BOT_TOKEN=1\n")
    assert found(home) == {"gateway_down", "no_target", "watcher_down"}
    (home / ".env").write_text("TELEGRAM_BOT_TOKEN=1\nTELEGRAM_HOME_CHANNEL=-100123\n")

    def with_platforms(**platforms):
        (home / "gateway_state.json").write_text(json.dumps({"platforms": platforms}))
        return found(home)

    state = home / "gjc-sdk/state"
    with (home / "gateway.lock").open("w") as gateway, claimed(state, f"watch:{repo}", 1):
        fcntl.flock(gateway, fcntl.LOCK_EX)
        assert with_platforms(telegram={"state": "connected"}) == {"watcher_down"}
        with (state / "watcher.lock").open("w") as watcher:
            fcntl.flock(watcher, fcntl.LOCK_EX)
            assert with_platforms(telegram={"state": "connected"}) == set()
            assert with_platforms(telegram={"state": "retrying"}) == {"platform_down"}
            assert with_platforms() == {"platform_missing"}
            (state / "watcher.pulse").touch()
            os.utime(state / "watcher.pulse", (0, 0))
            assert with_platforms(telegram={"state": "connected"}) == {"watcher_down"}


def test_the_plugin_ends_a_watcher_that_hangs(tmp_path, monkeypatch):
    monkeypatch.setattr(keeper, "_LEAST_PAUSE", 0.001)
    (pulse := tmp_path / "pulse").touch()
    with subprocess.Popen(["sleep", "600"]) as hung:
        assert keeper._wait(hung, pulse) == -signal.SIGKILL
