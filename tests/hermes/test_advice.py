"""Each setting that keeps our tools from working is noticed, and the advice for it works."""

import os
import re
import subprocess

import pytest

from gjc_sdk import hermes
from gjc_sdk.hermes import RouteOptions
from tests.hermes.homes import found_in_settings, save

LAUNCHER = "skills/gjc-sdk-discover/scripts/gjc-sdk"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("known_plugin_toolsets: {cli: [gjc-sdk]}", "broken tools_not_offered"),
        ("known_plugin_toolsets: {telegram: [gjc-sdk]}", "warning tools_not_offered"),
        ("plugins: {disabled: [gjc-sdk]}", "broken plugin_disabled"),
        ("mcp_servers: {mine: {command: gjc-sdk, args: [mcp]}}", "open server_unguarded"),
        ("platform_toolsets: {cli: [terminal, web]}", "warning toolset_missing"),
        ("agent: {disabled_toolsets: [skills]}", "warning toolset_missing"),
        ("agent: {disabled_toolsets: [gjc-sdk]}", "broken server_disabled"),
        ("skills: {disabled: gjc-sdk-operate}", "broken skill_disabled"),
        ("skills: {platform_disabled: {webhook: [gjc-sdk-events]}}", "broken skill_disabled"),
        ("terminal: {backend: docker}", "warning shell_elsewhere"),
        ("webhook: {enabled: false}", "broken listener_off"),
        ("platforms: {slack: {enabled: false}}", "broken target_off"),
    ],
)
def test_a_setting_of_the_users_is_noticed_by_both(home, repo, port, text, expected):
    route = RouteOptions(deliver="slack:C1", port=port)
    usual = hermes.install([repo], unattended=route, allow=["turn.prompt"], dry_run=True).notes
    save(home, text)

    notes = hermes.install([repo], unattended=route, allow=["turn.prompt"]).notes

    assert len(set(notes) - set(usual)) == 1
    assert found_in_settings(home) == {expected}


def test_safe_mode_is_noticed_however_the_files_were_saved(home, repo):
    hermes.install([repo], allow=["turn.prompt"])
    (home / "webhook_subscriptions.json").write_text("{")
    for saved in (b'\xef\xbb\xbfexport HERMES_SAFE_MODE="1"\r\n', b"# \xe9\nHERMES_SAFE_MODE=on"):
        (home / ".env").write_bytes(saved)
        assert found_in_settings(home) == {"broken safe_mode"}


def test_a_profile_under_one_gateway_for_all_is_told_to_start_its_own(home, repo, port):
    save(home, "gateway: {multiplex_profiles: true}")
    (profile := home / "profiles/gjc").mkdir(parents=True)

    done = hermes.install([repo], profile="gjc", unattended=RouteOptions(deliver="log", port=port))

    assert done.commands[0] == "hermes -p gjc gateway run --force"
    assert found_in_settings(profile) == {"warning profile_skipped"}


@pytest.mark.slow
def test_the_advised_command_mends_that_home_from_any_shell(home, repo, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    other = tmp_path / "someone's home"
    hermes.install([repo], home=other, allow=["turn.prompt"])
    (other / LAUNCHER).chmod(0o644)
    (other / "plugins/gjc-sdk/runs.py").write_text("")

    findings = {finding.code: finding.message for finding in hermes.check(home=other).findings}
    advised = re.search("`(.*)`", findings["plugin_outdated"])[1]
    subprocess.run(advised, shell=True, check=True, capture_output=True, cwd=repo)

    assert findings.keys() == {"plugin_outdated", "command_failed"}
    assert hermes.check(home=other).findings == ()
    assert not home.exists()


def test_an_install_says_what_it_takes_away(home, repo):
    hermes.install([repo], allow=["workflow.gate_answer", "turn.prompt"])

    notes = " ".join(hermes.install(allow=["workflow.gate_answer"], ask=True).notes)

    assert "Hermes loses turn.prompt." in notes
    assert "The author skill and the scripts go" in notes
    assert "loses" not in " ".join(hermes.install().notes)
