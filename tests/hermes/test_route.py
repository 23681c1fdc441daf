"""The route is confined as installed, and a check names each way in which it no longer is."""

import json
import stat

import pytest

from gjc_sdk import hermes
from gjc_sdk.hermes import RouteOptions, route_check, yaml_text
from gjc_sdk.hermes.editor import Editor, plan_for
from gjc_sdk.hermes.record import RECORD, read_record
from gjc_sdk.webhook import load_settings
from tests.hermes.homes import LIVED_IN, change, config, edit, files, save

ROUTES = "webhook_subscriptions.json"
SENDER = "gjc-sdk/state/webhook.json"


@pytest.fixture
def installed(home, repo, port):
    return hermes.install([repo], unattended=RouteOptions(deliver="telegram:4242", port=port))


def route(home):
    return json.loads((home / ROUTES).read_text())["gjc"]


def found(home):
    editor = Editor(plan_for(home))
    findings = route_check.findings(editor.installed.route, editor)
    return {f"{f.severity} {f.code}" for f in findings} - {"broken gateway_down"}


def test_both_ends_share_a_private_secret_and_one_state_directory(home, installed, port):
    settings, sender, state = config(home), load_settings(home / SENDER), home / "gjc-sdk/state"

    assert settings["platforms"]["webhook"]["extra"] == {"host": "127.0.0.1", "port": port}
    assert read_record(home / RECORD).watcher_dir == str(state)
    assert sender.url == f"http://127.0.0.1:{port}/webhooks/gjc"
    assert sender.secret == route(home)["secret"]
    assert {stat.S_IMODE((home / name).stat().st_mode) for name in (ROUTES, SENDER)} == {0o600}
    shareable = installed.to_json() + (home / "config.yaml").read_text()
    assert sender.secret not in shareable
    assert "4242" not in shareable.replace(str(home), "").replace(str(port), "")
    assert (found(home), hermes.install().files) == (set(), ())


def test_the_first_releases_events_are_brought_up_to_date_but_not_the_users(home, installed):
    def after_an_install(events):
        sender = json.loads((home / SENDER).read_text())
        (home / SENDER).write_text(json.dumps(sender | {"events": events}))
        hermes.install()
        return load_settings(home / SENDER).events

    earlier = "question_opened work_finished no_progress context_nearly_full session_ended"
    earlier = f"{earlier} session_restarted sight_lost sight_regained".split()
    assert {"turn_failed", "session_ended"} & {*after_an_install(earlier)} == {"turn_failed"}
    assert after_an_install(["session_ended"]) == ("session_ended",)


def test_uninstall_takes_the_route_away(home, repo, port):
    save(home, LIVED_IN)
    hermes.install([repo], unattended=RouteOptions(deliver="log", port=port))
    hermes.uninstall()
    assert files(home) == {"config.yaml": LIVED_IN.encode()}


@pytest.mark.parametrize("deliver", [[], ["--deliver=telegram:"], ["--deliver=slack:{sender}"]])
def test_the_target_must_be_named_whole(home, cli, deliver):
    assert cli("hermes", "install", "--unattended", *deliver).code == 2
    assert not home.exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.yaml", "platforms: {webhook: {extra: {routes: {ci: {secret: x}}}}}"),
        (ROUTES, '{"ci": {"secret": "x"}}'),
    ],
)
def test_the_users_own_routes_are_left_as_they_are(home, repo, name, text):
    home.mkdir(parents=True)
    (home / name).write_text(text)

    hermes.install([repo], unattended=RouteOptions(deliver="log"), allow=["turn.prompt"])

    assert "platform_toolsets" not in config(home)
    assert "host" not in config(home)["platforms"]["webhook"]["extra"]
    hermes.uninstall()
    assert {key: yaml_text.load(saved.decode()) for key, saved in files(home).items()} == {
        name: yaml_text.load(text)
    }


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("platforms.webhook.enabled", False, {"broken listener_off"}),
        ("platforms.webhook.extra.host", None, {"open listener_exposed"}),
        ("platforms.webhook.extra.port", 1, {"broken port_changed"}),
        ("platforms.webhook.extra.routes.gjc", {"secret": "x"}, {"open route_replaced"}),
    ],
)
def test_a_changed_setting_is_found(home, installed, key, value, expected):
    change(home, key, value)
    assert found(home) == expected


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({"secret": "${SECRET}" * 5}, {"open weak_secret", "broken sender_signature"}),
        ({"prompt": "{summary}"}, {"open prompt_unguarded"}),
        ({"deliver_extra": {"chat_id": "{sender}"}}, {"open target_from_event"}),
        ({"deliver": "nowhere"}, {"broken no_target"}),
        ({"script": None}, {"open guard_missing"}),
        ({"skills": []}, {"broken route_skill"}),
        ({"enabled": False}, {"broken route_disabled"}),
        ({"deliver_only": True}, {"broken deliver_only"}),
        ({"cron_job": "nightly"}, {"open route_cron_job"}),
        ({"profile": "work"}, {"broken route_profile"}),
        ({"events": ["x"]}, {"warning route_filters"}),
    ],
)
def test_a_changed_route_is_found(home, installed, changed, expected):
    (home / ROUTES).write_text(json.dumps({"gjc": route(home) | changed}))
    assert found(home) == expected


def test_a_changed_sender_is_found(home, installed):
    edit(home / SENDER, "/webhooks/gjc", "/webhooks/other")
    assert found(home) == {"broken sender_url"}
    (home / SENDER).chmod(0o644)
    assert found(home) == {"open secret_exposed"}
    (home / SENDER).unlink()
    assert found(home) == {"broken sender_missing"}


@pytest.mark.slow
def test_a_gateway_that_is_down_fails_the_check(home, installed, cli):
    ran = cli("hermes", "check", "--json")
    assert (ran.code, [f["code"] for f in ran.json["findings"]]) == (
        1,
        ["gateway_down", "platform_missing", "watcher_down"],
    )
