"""Who gets the tools in the real Hermes, and how a person is asked and answers."""

import json
import os
import pty
import select
import subprocess
import time

import httpx
import pytest

from gjc_sdk._base.time import now
from gjc_sdk.hermes import install
from gjc_sdk.notices import targets
from gjc_sdk.notices.questions import Questions
from gjc_sdk.webhook.signing import HERMES, signed_headers
from tests.support.chat import CHANNEL, Chat, until
from tests.support.hermes import Call, Hermes, Model, Say, briefing, free_port

pytestmark = pytest.mark.hermes

CRON = """
from cron.scheduler import run_job
run_job({"id": "1", "name": "news", "prompt": "Summarise the news."})
"""


def test_a_cron_job_and_its_subagent_reach_nothing(tmp_path, session, repo):
    send = Call("gjc_send", {"session": session.id, "prompt": "Go on."})

    def first(request):
        is_child = "Look at GJC." in request.said_by("user")[0]
        return Call("gjc_overview") if is_child else Call("delegate_task", {"goal": "Look at GJC."})

    with Model([first, send]) as model:
        hermes = Hermes(tmp_path, model)
        install([repo], home=hermes.home, allow=["turn.prompt"])
        done = hermes.run("-c", CRON, program=hermes.python)

    refusals = {r for turn in model.turns for r in turn.results if r.startswith('{"schema"')}
    assert (len(model.runs), len(refusals)) == (2, 1), (done, refusals)
    assert "A run from cron may not read" in refusals.pop()
    assert session.applied() == []


def test_in_a_gateway_only_the_chat_gets_in_and_a_reply_answers(tmp_path, session, repo, connect):
    port, secret = free_port(), "the-secret-of-the-users-own-route"
    route = {"secret": secret, "prompt": "{text}", "deliver": "irc"}
    extra = {"host": "127.0.0.1", "port": port, "routes": {"ci": route}}

    def post(text):
        body = json.dumps({"text": text}).encode()
        headers = signed_headers(
            HERMES, secret, body, id=text, type="ci", attempt=1, at=time.time()
        )
        url = f"http://127.0.0.1:{port}/webhooks/ci"
        httpx.post(url, content=body, headers=headers, trust_env=False).raise_for_status()

    def act(request):
        for line in request.said_by("user")[-1].splitlines():
            if line.startswith('{"id"'):
                told = json.loads(line)
                where = {key: told[key] for key in ("session", "repo", "gate")}
                return Call("gjc_answer", where | {"choose": [told["options"]["2"]]})
        return Call("gjc_transcript")

    def tell(request):
        result = json.loads(request.results[-1])
        return Say(f"It gave {result.get('code') or result['result']['outcome']}")

    with Model([act, tell]) as model, Chat() as chat:
        hermes = Hermes(tmp_path, model)
        platforms = json.dumps({"webhook": {"enabled": True, "extra": extra}})
        hermes.config.write_text(f"{hermes.model_settings}platforms: {platforms}\n")
        install([repo], home=hermes.home, allow=["workflow.gate_answer"], ask=True)
        questions = Questions(hermes.home / "gjc-sdk/state")
        session.ask("Round half up?")
        with chat.gateway(hermes):
            chat.say("/gjc")
            chat.wait_for("/gjc answer")
            (first,) = questions.all()
            post(f"/gjc answer {first.id} 1")
            chat.wait_for("A run from webhook:ci may not read")
            chat.say(f"/gjc answer {first.id} 1")
            chat.wait_for("/gjc yes")
            assert session.applied() == []
            chat.say("/gjc yes")
            chat.wait_for("Answered question")
            assert model.turns == []

            post("A build ended.")
            chat.wait_for("It gave origin_refused")

            session.ask("Which currency?", options=("Euro", "Yen"))
            (gate,) = connect().snapshot().gates.pending.value
            second = questions.add(str(repo), session.id, "taxes", None, gate)
            questions.change(second.id, chat=targets.Chat("irc", CHANNEL), told_at=now())
            chat.say("the second one")
            chat.wait_for("/approve")
            assert len(session.applied()) == 1
            chat.say("/approve")
            chat.wait_for("It gave applied")

    assert [call.input["response"]["selected"] for call in session.applied()] == [["Yes"], ["Yen"]]
    assert "Which currency?" not in briefing(model.runs[0])


def test_at_a_terminal_a_write_waits_for_the_person_even_with_yolo(tmp_path, session, repo):
    send = Call("gjc_send", {"session": session.id, "prompt": "Round the totals."})
    screen = bytearray()

    def shows(words):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 65536))
        return words.encode() in screen

    def wait_for(words):
        until(lambda: shows(words), lambda: f"{words} in {screen[-3000:].decode(errors='replace')}")

    with Model([send, Say("That-is-all.")]) as model:
        hermes = Hermes(tmp_path, model)
        install([repo], home=hermes.home, allow=["turn.prompt"], ask=True)
        hermes.chat("Tell it to go on.")
        assert json.loads(model.turns[-1].results[0])["code"] == "cannot_ask"

        ours, theirs = pty.openpty()
        ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        env = hermes.env | {"TERM": "xterm", "COLUMNS": "120", "LINES": "50"}
        argv = [hermes.program, "chat", "--yolo"]
        with subprocess.Popen(argv, env=env, cwd=hermes.user_home, **ends) as process:
            try:
                wait_for("❯")  # noqa: RUF001 - Hermes's prompt
                os.write(ours, b"/gjc\r")
                wait_for("GJC sessions in")
                os.write(ours, b"Tell it to go on.\r")
                wait_for("Allow once")
                assert shows("Round the totals.")
                assert session.applied() == []
                os.write(ours, b"\r")
                wait_for("That-is-all.")
            finally:
                process.kill()
                os.close(ours)
                os.close(theirs)

    assert len(session.applied("turn.prompt")) == 1
