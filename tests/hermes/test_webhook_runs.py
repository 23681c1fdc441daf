"""Write tools come only when allowed, and never reach a run that a webhook started."""

import json

import pytest

from gjc_sdk import hermes
from gjc_sdk.hermes import CoordinatorOptions, RouteOptions, toolsets
from tests.hermes.homes import change, config, files, found_in_settings, save
from tests.support.checks import refused

ALLOW = ["workflow.gate_answer,turn.prompt"]
NOTES = "mcp_servers:\n  notes: {command: notes}\n"


def webhook_servers(home):
    settings = config(home)
    return toolsets.servers_for(settings, settings["platform_toolsets"]["webhook"])


def test_the_write_tools_stay_as_installed_until_they_are_taken_away(home, cli, monkeypatch):
    def installed(*flags):
        assert cli("hermes", "install", *flags).code == 0
        entry = config(home)["mcp_servers"].get("gjc-sdk-write")
        return entry and (entry["tools"]["include"], "--ask" in entry["args"], entry["timeout"])

    monkeypatch.setenv("GJC_SDK_ALLOW", "turn.prompt")  # Consent for a shell is none for Hermes.
    assert installed() is None
    before = files(home)
    assert installed("--allow", *ALLOW) == (["send", "answer"], False, 180)
    assert installed("--ask") == installed() == (["send", "answer"], True, 480)
    assert installed("--allow", "turn.steer") == (["steer"], True, 480)
    assert installed("--read-only") is None
    assert files(home).keys() == before.keys()
    assert not config(home).get("platform_toolsets")


@pytest.mark.parametrize("options", [{"allow": ["sessions"]}, {"allow": ["x"]}, {"ask": True}])
def test_bad_consent_is_refused(home, repo, options):
    with refused("invalid_argument"):
        hermes.install([repo], **options)
    assert not home.exists()


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        (None, {"gjc-sdk", "notes"}),
        ("[]", {"gjc-sdk", "notes"}),
        ('["web", gone]  # Mine.', {"gjc-sdk", "notes"}),
        ("\n  - web  # To search.\n  # More to come.\n  - gone", {"gjc-sdk", "notes"}),
        ("[web, notes]", {"notes"}),
        ("[no_mcp]", set()),
    ],
)
def test_the_users_own_routes_keep_their_tools_and_gain_no_write(home, repo, listed, expected):
    text = NOTES + f"platform_toolsets:\n  webhook: {listed}\n" * (listed is not None)
    save(home, text)

    hermes.install([repo], allow=ALLOW, coordinator=CoordinatorOptions(mutations="sessions"))

    assert webhook_servers(home) == expected
    assert found_in_settings(home) == set()
    assert hermes.install().files == ()
    hermes.uninstall()
    assert files(home) == {"config.yaml": text.encode()}


def test_our_route_is_limited_on_both_versions_of_hermes(home, repo, port):
    save(home, NOTES)
    hermes.install([repo], allow=ALLOW)
    hermes.install(unattended=RouteOptions(deliver="log", port=port))

    route = json.loads((home / "webhook_subscriptions.json").read_text())["gjc"]
    assert route["toolsets"] == config(home)["platform_toolsets"]["webhook"] == ["gjc-sdk"]
    hermes.uninstall()
    assert files(home) == {"config.yaml": NOTES.encode()}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("platform_toolsets.webhook", []),
        ("platform_toolsets.webhook", ["gjc-sdk", "gjc-sdk-write"]),
        ("platform_toolsets.webhook", ["no_mcp", "mcp-gjc-sdk-write"]),
        ("platform_toolsets.webhook", ["gjc-sdk", "all"]),
        ("mcp_servers.gjc-sdk.enabled", False),
        ("mcp_servers.gjc-sdk.args", ["-m", "gjc_sdk", "mcp", "--allow", "turn.prompt"]),
    ],
)
def test_each_way_to_a_write_tool_is_open_and_an_install_closes_it(home, repo, key, value):
    hermes.install([repo], allow=ALLOW)
    change(home, key, value)
    assert found_in_settings(home) == {"open webhook_can_write"}

    hermes.install(force=True)

    assert found_in_settings(home) == set()
    assert "gjc-sdk-write" not in webhook_servers(home)


def test_a_routes_own_toolsets_are_judged_too(home, repo):
    hermes.install([repo], allow=ALLOW)
    for listed, expected in ((["web"], {"open webhook_can_write"}), (["web", "gjc-sdk"], set())):
        change(home, "platforms.webhook.extra.routes.ci", {"toolsets": listed})
        assert found_in_settings(home) == expected


def test_a_writing_server_of_the_users_own_is_a_warning_once_a_route_exists(home, repo):
    save(home, "mcp_servers:\n  theirs: {command: gjc, args: [mcp-serve, sdk]}\n")
    hermes.install([repo])
    assert found_in_settings(home) == set()
    change(home, "platforms.webhook.extra.routes.ci", {"secret": "x"})
    assert found_in_settings(home) == {"warning webhook_can_write"}
