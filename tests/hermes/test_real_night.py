"""A night from the chat, through the real Hermes: a task, its question, and its verified result."""

import json
import os
import time

import httpx
import pytest

from gjc_sdk.hermes import NoticeOptions, TaskLimits, install
from gjc_sdk.notices import targets
from gjc_sdk.notices.questions import Questions
from gjc_sdk.testing import Turn
from gjc_sdk.webhook import Outbox
from gjc_sdk.webhook.signing import HERMES, signed_headers
from tests.support.chat import CHANNEL, Chat, until
from tests.support.hermes import Call, Hermes, Model, Say, free_port

pytestmark = pytest.mark.hermes

TASK = {"name": "taxes", "prompt": "Add the taxes.", "check": "test -f taxes"}
WORK = "echo 7 > taxes; git add -A; git -c user.name=A -c user.email=a@example.org commit -qm Tax"
SECRET = "the-secret-of-the-users-own-route"
CRON = """
from cron.scheduler import run_job
run_job({"id": "1", "name": "news", "prompt": "Start a task."})
"""


def act(request):
    for line in request.said_by("user")[-1].splitlines():
        if line.startswith('{"id"'):
            told = json.loads(line)
            where = {key: told[key] for key in ("session", "repo", "gate")}
            return Call("gjc_answer", where | {"choose": [told["options"]["2"]]})
    return Call("gjc_start_task", TASK)


def tell(request):
    result = json.loads(request.results[-1])
    return Say(f"It gave {result.get('code') or result['result']['outcome']}")


def post(port):
    headers = signed_headers(HERMES, SECRET, b"{}", id="1", type="ci", attempt=1, at=time.time())
    url = f"http://127.0.0.1:{port}/webhooks/ci"
    httpx.post(url, content=b"{}", headers=headers, trust_env=False).raise_for_status()


def test_a_task_from_the_chat_asks_while_that_is_down_and_ends_verified(tmp_path, sim, repo):
    def has_failed_to_send():
        with Outbox(state) as outbox:
            return any(letter.attempts for letter in outbox.letters())

    go, told, port = tmp_path / "go", tmp_path / "told", free_port()
    waiting = f'until [ -e "$0" ]; do sleep 0.2; done; {WORK}'
    sim.script(Turn("Thinking.", run=["sh", "-c", waiting, go], question="Round half up?"))
    with Model([act, tell]) as model, Chat() as chat:
        hermes = Hermes(tmp_path, model)
        state, settings = hermes.home / "gjc-sdk/state", hermes.user_home / ".config/gjc-sdk"
        hermes.env["XDG_STATE_HOME"] = os.environ["XDG_STATE_HOME"]  # No supervisor is left.
        settings.mkdir(parents=True)
        (settings / "config.toml").write_text(f'notify = ["tee", "-a", "{told}"]')
        routes = {"ci": {"secret": SECRET, "prompt": "Start a task.", "deliver": "irc"}}
        webhook = {"enabled": True, "extra": {"host": "127.0.0.1", "port": port, "routes": routes}}
        platforms = json.dumps({"webhook": webhook})
        hermes.config.write_text(f"{hermes.model_settings}platforms: {platforms}\n")
        chat.set_up(hermes)
        install(
            [repo],
            home=hermes.home,
            allow=["workflow.gate_answer"],
            tasks=TaskLimits(max_cost=2),
            unattended=NoticeOptions(deliver=f"irc:{CHANNEL}"),
        )
        hermes.run("-c", CRON, program=hermes.python)
        assert "A run from cron may not" in model.turns[-1].results[-1]

        with chat.gateway(hermes):
            post(port)
            chat.wait_for("It gave origin_refused")
            chat.say("Add the taxes.")
            chat.wait_for("It runs as check: test -f taxes")
            assert sim.sessions() == []
            chat.say("/approve")
            chat.wait_for("It gave applied")
        chat.down()
        with chat.gateway(hermes):
            go.touch()
            until(has_failed_to_send, "The question was not tried.")
        chat.up()
        with chat.gateway(hermes):
            until(lambda: Questions(state).announced_in(targets.Chat("irc", CHANNEL)), "Not sent.")
            chat.say("2")
            chat.wait_for("verified")
            until(lambda: "queue_ended" in told.read_text(), "notify was not told.")

    (answer,) = sim.calls("workflow.gate_answer")
    assert (answer.input["response"], len(sim.calls("turn.prompt"))) == ({"selected": ["No"]}, 1)
