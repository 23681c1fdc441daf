import json

import pytest

from gjc_sdk.webhook import Settings, load_settings, write_settings
from gjc_sdk.webhook.settings import find_settings
from tests.support.checks import refused

URL, SECRET = "http://127.0.0.1:8644/webhooks/PRIVATE", "PRIVATE // #, ] /* x */"
BOTH = {"url": URL, "secret": SECRET}
CLEAN = json.dumps(BOTH | {"events": ["chat"]}, indent=2)


@pytest.fixture
def saved(tmp_path):
    def save(data):
        file = tmp_path / "webhook.json"
        file.write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())
        file.chmod(0o600)
        return file

    return save


def test_what_is_written_is_private_versioned_and_read_back(state):
    settings = Settings(**BOTH, events=("chat",), target="chat", reply_command=("cat", "-"))
    file = state / "webhook.json"

    write_settings(file, settings)

    assert (file.stat().st_mode & 0o777, state.stat().st_mode & 0o777) == (0o600, 0o700)
    assert json.loads(file.read_text())["version"] == 1
    assert find_settings(None, state) == settings
    assert "PRIVATE" not in repr(settings)


def test_a_number_may_be_quoted(saved):
    assert load_settings(saved(BOTH | {"rate_limit": "20"}), environ={}).rate_limit == 20


def test_the_environment_beats_the_file_key_by_key(saved):
    environ = {"GJC_SDK_WEBHOOK_SECRET": "123", "GJC_SDK_WEBHOOK_RATE_LIMIT": "5"}
    environ |= {"GJC_SDK_WEBHOOK_URL": "", "GJC_SDK_WEBHOOK_TIMEOUT": "2.5"}

    assert load_settings(saved(BOTH), environ=environ) == Settings(
        url=URL, secret="123", rate_limit=5, timeout=2.5
    )


def test_it_is_off_without_both(saved):
    assert load_settings() is None
    assert load_settings(saved({"url": URL})) is None
    assert load_settings(environ={"GJC_SDK_WEBHOOK_SECRET": SECRET}) is None


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        f'// The "route\n/* a\nb */{CLEAN} # end'.encode(),
        CLEAN.replace('"chat"', '"Chat", // more\n').replace("\n}", ",\n}").encode(),
        CLEAN.replace('"url"', '"URL"').encode(),
        json.dumps(BOTH | {"events": "chat", "timeout": None}).encode(),
    ],
)
def test_a_file_as_people_save_it(saved, data):
    assert load_settings(saved(data)) == Settings(**BOTH, events=("chat",))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CLEAN[:-9].encode(), "is not JSON"),
        ([BOTH], "one JSON object"),
        (BOTH | {"event": []}, "Did you mean events?"),
        (BOTH | {"URL": URL}, "the same key twice"),
        (BOTH | {"schema": "other"}, "is not a gjc-sdk.webhook-settings"),
        (BOTH | {"secret": 7}, "secret must be one line"),
        (BOTH | {"secret": "PRIVATE\n"}, "secret must be one line"),
        (BOTH | {"rate_limit": True}, "rate_limit must be"),
        (BOTH | {"timeout": 0}, "timeout must be"),
        (BOTH | {"events": [1]}, "events must be"),
        (BOTH | {"signature": []}, "hermes or mc-agent"),
        (BOTH | {"target": "chat"}, "needs one sink"),
        (BOTH | {"target": "chat", "reply_file": "x"}, "absolute"),
        (BOTH | {"target": "chat", "reply_command": "say it"}, "list of strings"),
    ],
)
def test_a_mistake_is_named_and_no_secret_with_it(saved, data, cause):
    with refused("invalid_settings") as caught:
        load_settings(saved(data))

    assert cause in caught.value.message
    assert "webhook.json" in caught.value.message
    assert "PRIVATE" not in caught.value.message


@pytest.mark.parametrize(
    "url", ["https://hermes.invalid/x", "http://localhost:1/", "HTTP://[::1]:1", "http://127.9.9.9"]
)
def test_https_or_loopback(url):
    assert Settings(url=url, secret="s").url == url


@pytest.mark.parametrize(
    "url",
    [
        "http://hermes.invalid/",
        "http://127.0.0.1.hermes.invalid/",
        "http://127.0.0.1@hermes.invalid/",
        "https://user:word@hermes.invalid/",
        "ftp://127.0.0.1/",
        "127.0.0.1:8644/webhooks/gjc",
        "http://127.0.0.1:99999/",
        "http://[::1/",
    ],
)
def test_any_other_url_is_refused_before_any_request(url):
    with refused("invalid_settings"):
        Settings(url=url, secret="s")


@pytest.mark.parametrize("mode", [0o640, 0o604, 0o620])
def test_a_file_that_others_can_reach_is_refused(saved, mode):
    (file := saved(BOTH)).chmod(mode)
    with refused("insecure_file"):
        load_settings(file)


def test_a_newer_file_is_neither_read_nor_replaced(saved):
    before = (file := saved(BOTH | {"version": 2, "novelty": 1})).read_bytes()

    with refused("unsupported_version"):
        load_settings(file)
    with refused("unsupported_version"):
        write_settings(file, Settings(**BOTH))

    assert file.read_bytes() == before


def test_a_named_file_must_exist_and_be_small(saved, state, monkeypatch):
    monkeypatch.setenv("GJC_SDK_WEBHOOK_CONFIG", str(state / "missing.json"))
    with refused("unreadable_file"):
        find_settings(None, state)
    with refused("input_too_large"):
        find_settings(saved(b" " * 2**17), state)
