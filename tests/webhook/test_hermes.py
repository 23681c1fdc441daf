"""Both targets against the real Hermes gateway."""

import json

import pytest

from gjc_sdk.webhook import Outbox, Settings
from tests.support.checks import eventually
from tests.support.hermes import Hermes, Model, Say, Status, free_port
from tests.webhook.receiver import SECRET, chat, kept, send

pytestmark = pytest.mark.hermes

KEY = "an-api-key-of-some-length"


def configure(hermes, platform, extra):
    added = {
        "platforms": {platform: {"enabled": True, "extra": {"host": "127.0.0.1", **extra}}},
        "platform_toolsets": {platform: ["no_mcp"]},
    }
    lines = "".join(f"{key}: {json.dumps(value)}\n" for key, value in added.items())
    hermes.config.write_text(hermes.model_settings + lines)


def resend(state):
    with Outbox(state) as outbox:
        outbox.resend()


def test_a_route_takes_our_signature_and_runs_each_event_once(tmp_path, state):
    port = free_port()
    route = {"secret": SECRET, "events": ["chat"], "prompt": "Data: {data.text}", "deliver": "log"}
    where = {"url": f"http://127.0.0.1:{port}/webhooks/mc", "secret": SECRET}
    first, second = chat(1, "żółw one"), chat(2, "two")
    with Model([Say("done")]) as model:
        hermes = Hermes(tmp_path, model)
        configure(hermes, "webhook", {"port": port, "routes": {"mc": route}})
        with hermes.gateway(port):
            send([first], Settings(**where, signature="mc-agent"), state)
            assert kept(state) == [("ab12:1", "refused", "HTTP 401: Invalid signature")]

            resend(state)
            send([chat(3, type="game")], Settings(**where), state)
            assert [letter[:2] for letter in kept(state)] == [("ab12:3", "ignored")]

            # As after a kill between Hermes's answer and our note of it.
            forgetful = tmp_path / "forgetful"
            send([first, second], Settings(**where), forgetful)
            assert kept(forgetful) == []
            log = hermes.home / "logs/gateway.log"
            eventually(lambda: "Skipping duplicate delivery ab12:1" in log.read_text())
            eventually(lambda: len(model.runs) == 2)

    said = sorted(run.said_by("user")[-1].partition("Data: ")[2][:8] for run in model.runs)
    assert [text.split("\n")[0] for text in said] == ["two", "żółw one"]


def test_the_chat_target_tells_a_reply_from_a_failure_inside_http_200(tmp_path, state):
    port, replies = free_port(), tmp_path / "replies.jsonl"
    where = {"url": f"http://127.0.0.1:{port}", "target": "chat", "reply_file": replies}
    with Model([Status(402, "No credit.")]) as model:
        hermes = Hermes(tmp_path, model)
        configure(hermes, "api_server", {"port": port, "key": KEY})
        with hermes.gateway(port):

            def attempt(key=KEY):
                resend(state)
                send([chat(1), chat(2, "@agent where am I?")], Settings(**where, secret=key), state)
                return [f"{outcome}: {detail}" for _, outcome, detail in kept(state)]

            assert attempt("a-wrong-key")[0].startswith("refused: HTTP 401")
            assert attempt()[0].startswith("failed: the model failed: HTTP 402")
            model.script = [Say("")]
            assert attempt() == ["failed: the model gave no reply"]
            assert not replies.exists()
            model.script = [Say("At the mill.")]
            assert attempt() == []

    assert json.loads(replies.read_text())["text"] == "At the mill."
    assert '"request": "where am I?"' in model.runs[-1].said_by("user")[-1]
