"""From an event to a reply at the target, through the real Hermes gateway."""

import json
import os
import re
import shlex
import subprocess
import time
from contextlib import contextmanager

import httpx
import pytest

from gjc_sdk.hermes import CoordinatorOptions, RouteOptions, check, install
from gjc_sdk.webhook import load_settings
from gjc_sdk.webhook.signing import HERMES, TOOLKIT, signed_headers
from tests.support.checks import GJC_SDK
from tests.support.hermes import Call, Hermes, Model, Say, briefing, free_port
from tests.toolkit.stand_ins import AGENT, BRIDGE, write_program
from tests.webhook.receiver import chat

pytestmark = pytest.mark.hermes

COORDINATOR = "mcp__gjc_coordinator__gjc_coordinator_"
MC = "mcp__mc_agent_read__mc_"
TOOLKIT_SECRET = "the-toolkits-own-secret"


def in_prompt(request, key):
    return json.loads(re.search(rf'"{key}": (".*")', request.said_by("user")[-1])[1])


def replies(hermes):
    """Wait for the gateway's first reply, and return all. The limit only prevents a hang."""
    log, give_up = hermes.home / "logs/gateway.log", time.monotonic() + 300
    while not (found := re.findall(r"Response for webhook:\S+ (.*)", log.read_text())):
        assert time.monotonic() < give_up, log.read_text()
        time.sleep(0.05)
    return found


@contextmanager
def running(command, *more, **variables):
    """Run a command that the install printed."""
    argv = [*GJC_SDK, *shlex.split(command)[1:], *more]
    with subprocess.Popen(argv, env=os.environ | variables, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_a_question_wakes_hermes_once_with_only_read_tools(tmp_path, sim, session, repo, cli):
    def fetch(request):
        return Call("gjc_context", {"context_id": in_prompt(request, "context_id")})

    def tell(request):
        fields = json.loads(request.results[0])["result"]["snapshot"]["fields"]
        return Say(f"It asks: {fields['gates.pending']['value'][0]['question']}")

    port = free_port()
    others = [Call("gjc_send"), Call("mcp__other__mc_status"), Call(f"{COORDINATOR}list_sessions")]
    with Model([fetch, *others, tell]) as model:
        hermes = Hermes(tmp_path, model)
        other = {"command": str(hermes.python), "args": ["-c", BRIDGE]}
        hermes.config.write_text(
            f"{hermes.model_settings}mcp_servers:\n  other: {json.dumps(other)}\n"
        )
        route = RouteOptions(deliver="log", port=port)
        writes = {"allow": ["turn.prompt"], "coordinator": CoordinatorOptions(mutations="all")}
        install([repo], home=hermes.home, unattended=route, **writes)
        with hermes.gateway(port):
            session.ask("Round half up?")
            assert replies(hermes) == ["It asks: Round half up?"]
            assert check(home=hermes.home).findings == ()

    (run,) = model.runs
    _, send, *blocked = model.turns[-1].results
    assert json.loads(send)["code"] == "origin_refused"
    assert ["may use only the tools" in result for result in blocked] == [True, True]
    assert "# Handle a GJC event" in briefing(run)
    assert "Round half up?" not in briefing(run)
    command = in_prompt(run, "answer_command").replace("NUMBER", "1")
    assert cli(*shlex.split(command)[1:]).code == 0


def test_without_the_plugin_neither_the_route_nor_the_coordinator_runs(tmp_path, sim, repo):
    port, body = free_port(), json.dumps(chat(1, "Hello.")).encode()
    with Model([Say("Nothing.")]) as model:
        hermes = Hermes(tmp_path, model)
        route, writing = RouteOptions(deliver="log", port=port), CoordinatorOptions(mutations="all")
        install([repo], home=hermes.home, unattended=route, coordinator=writing)
        (hermes.home / "plugins/gjc-sdk/runs.py").write_text("raise ImportError")
        sender = load_settings(hermes.home / "gjc-sdk/state/webhook.json")
        about = {"id": "1", "type": "chat", "attempt": 1}
        with hermes.gateway(port):
            headers = signed_headers(HERMES, sender.secret, body, at=time.time(), **about)
            answer = httpx.post(sender.url, content=body, headers=headers, trust_env=False)

    assert (answer.json()["status"], model.turns) == ("ignored", [])
    assert "has not loaded" in (hermes.home / "logs/mcp-stderr.log").read_text()
    assert COORDINATOR not in (hermes.home / "logs/agent.log").read_text()


@pytest.mark.parametrize(
    ("source", "tools"),
    [(BRIDGE, ["status"]), (AGENT, ["context", "player", "status"])],
    ids=["0.4", "0.5"],
)
def test_a_toolkit_event_sent_three_times_makes_one_run(tmp_path, source, tools):
    port, body = free_port(), json.dumps(chat(1, "/status")).encode()
    with Model(
        [
            Call(f"{MC}status"),
            Call("clarify", {"question": "Who?"}),
            Say("Somebody asked for the status."),
        ]
    ) as model:
        hermes = Hermes(tmp_path, model)
        toolkit = [write_program(tmp_path / "toolkit", source)]
        route = RouteOptions(deliver="log", port=port, toolkit=toolkit)
        _, relay, _ = install(home=hermes.home, unattended=route).commands
        secret = {"GJC_SDK_RELAY_SECRET": TOOLKIT_SECRET}
        with hermes.gateway(port), running(relay, "--listen=0", "--json", **secret) as process:
            url, statuses = json.loads(process.stdout.readline())["url"], []
            for attempt in (1, 2, 3):
                about = {"id": "ab12:1", "type": "chat", "attempt": attempt, "at": time.time()}
                headers = signed_headers(TOOLKIT, TOOLKIT_SECRET, body, **about)
                answer = httpx.post(url, content=body, headers=headers, trust_env=False)
                statuses.append(answer.json()["status"])
                replies(hermes)

    assert statuses == ["accepted", "duplicate", "duplicate"]
    assert replies(hermes) == ["Somebody asked for the status."]
    (run,) = model.runs
    assert sorted(tool for tool in run.tools if "mc_" in tool) == [MC + name for name in tools]
    status, other = model.turns[-1].results
    assert '{"result"' in status
    assert '\\"code\\"' not in status
    assert "may use only the tools" in other
