"""The OpenAI-compatible target. `test_hermes.py` holds these shapes against the real one."""

import json
import sys

import pytest

from gjc_sdk.webhook import Outbox
from tests.webhook.receiver import chat, kept, numbered, send, send_until

KEY = "an-api-key-of-some-length"


def completion(text, finish_reason="stop", **more):
    message = {"role": "assistant", "content": text}
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}], **more}


@pytest.fixture
def replies(tmp_path):
    return tmp_path / "replies.jsonl"


@pytest.fixture
def settings(receiver, replies):
    receiver.usual = (200, completion("Hello,\nMia"))
    base = receiver.url.removesuffix("/webhooks/gjc")
    usual = {"url": base, "secret": KEY, "target": "chat", "reply_file": replies}
    return lambda **changes: receiver.settings(**usual | changes)


def resend(state):
    with Outbox(state) as outbox:
        outbox.resend()


def test_only_triggered_chat_is_sent_and_only_as_data(receiver, settings, state, replies):
    events = [chat(1, "hello"), chat(2, "@AGENT /status żółw"), chat(3, "@agent"), *numbered(4)]

    send(events, settings(), state)

    asked, other = receiver.requests
    system, user = (message["content"] for message in asked.json["messages"])
    fixed, data = user.split("\n")
    assert (asked.path, asked.headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert (fixed, json.loads(data)["request"]) == ("The event, as data:", "/status żółw")
    assert "Mia" not in system
    assert '"e4"' in other.json["messages"][1]["content"]
    assert [json.loads(line) for line in replies.read_text().splitlines()] == [
        {"schema": "gjc-sdk.reply", "version": 1, "event_id": id, "text": "Hello,\nMia"}
        for id in ("ab12:2", "e4")
    ]
    assert replies.stat().st_mode & 0o777 == 0o600


def test_the_trigger_is_text_and_not_a_pattern(receiver, settings, state):
    send([chat(1, "bot! hi"), chat(2, "b.t? hi")], settings(trigger="b.t?"), state)

    assert [request.headers["idempotency-key"] for request in receiver.requests] == ["ab12:2+0"]


@pytest.mark.parametrize(
    "answer",
    [
        (200, completion("HTTP 429: slow down", "error")),
        (200, completion("HTTP 429", hermes={"failed": True, "error": "HTTP 429"})),
        (200, completion("Half a rep", "length"), {"X-Hermes-Completed": "false"}),
        (200, completion(" ")),
        (200, ["not a completion"]),
        (502, {"error": {"code": "agent_incomplete", "hermes": {"failed": True}}}),
    ],
)
def test_a_failed_run_is_kept_and_not_repeated(receiver, settings, state, replies, answer):
    receiver.script = [503, answer]

    send(numbered(1), settings(), state)

    assert [letter[:2] for letter in kept(state)] == [("e1", "failed")]
    assert not replies.exists()
    resend(state)
    send([], settings(), state)
    assert [r.headers["idempotency-key"] for r in receiver.requests] == ["e1+0", "e1+0", "e1+1"]
    assert replies.exists()


def test_a_sender_that_is_stopped_does_not_hand_a_reply_over_twice(settings, state, replies):
    slow = settings(
        reply_file=None, reply_command=["sh", "-c", 'cat >>"$0"; sleep 60', str(replies)]
    )
    send_until(lambda: replies.exists() and replies.read_text(), numbered(1), slow, state)

    send([], settings(), state)

    assert len(replies.read_text().splitlines()) == 1
    assert kept(state) == [
        ("e1", "failed", "the sender was stopped, and the sink may have got the reply")
    ]


def test_a_sink_that_fails_costs_no_second_run(receiver, settings, state, replies, monkeypatch):
    monkeypatch.setenv("GJC_SDK_WEBHOOK_SECRET", KEY)
    keep = (
        "import os, sys; assert 'GJC_SDK_WEBHOOK_SECRET' not in os.environ; "
        "open(sys.argv[1], 'w').write(sys.stdin.read())"
    )
    attempts = [
        ({"reply_file": replies / "no-folder"}, "the reply's sink failed: No such file"),
        ({"reply_file": None, "reply_command": ["false"]}, "reply_command exited with 1"),
    ]
    for sink, detail in attempts:
        send(numbered(1), settings(**sink), state)
        assert kept(state)[0][2].startswith(detail)
        resend(state)

    command = [sys.executable, "-IS", "-c", keep, str(replies)]
    send([], settings(reply_file=None, reply_command=command), state)

    assert (len(receiver.requests), kept(state)) == (1, [])
    assert json.loads(replies.read_text())["text"] == "Hello,\nMia"
