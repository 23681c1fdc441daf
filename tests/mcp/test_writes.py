"""Write tools exist only when allowed, send once however a call is repeated, and can ask first."""

import asyncio
import json
import math
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from types import SimpleNamespace

import mcp
import pytest
from jsonschema import Draft202012Validator
from mcp import types
from mcp.client.stdio import stdio_client

from gjc_sdk.mcp import asking, ledger
from gjc_sdk.mcp.catalogue import write_tools
from gjc_sdk.mcp.roots import GjcOptions
from gjc_sdk.mcp.toolbox import Toolbox
from gjc_sdk.operate.consent import OPERATIONS
from gjc_sdk.operate.verbs import VERBS
from gjc_sdk.testing import Turn
from tests.support.checks import GJC_SDK, refused
from tests.support.repos import make_repo
from tests.support.schemas import conforming

PROMPT = "turn.prompt"


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("GJC_SDK_STATE_DIR", str(tmp_path / "state"))
    return tmp_path / "state"


class Tools(Toolbox):
    async def __call__(self, name, ask=None, /, **arguments):
        document = conforming(json.loads(await self.call(name, arguments, ask)))
        return document.get("result", document)


@pytest.fixture
def serve(sim, repo):
    def serve(scenario, roots=(repo,), **options):
        async def main():
            settings = {"state_dir": None, "timeout": 60, "max_chars": 6000, "allow": OPERATIONS}
            gjc = GjcOptions(transport="resident")
            async with Tools(roots, gjc, **settings | options) as tools:
                return await scenario(tools)

        return asyncio.run(main())

    return serve


def prompts(session):
    return [call.input["text"] for call in session.applied(PROMPT)]


def test_every_verb_has_a_tool_that_says_what_it_does():
    tools = {name: tool.describe() for name, tool in write_tools(OPERATIONS).items()}

    assert tools.keys() == VERBS.keys()
    for tool in tools.values():
        Draft202012Validator.check_schema(tool["inputSchema"])
        assert tool["annotations"]["readOnlyHint"] is False
    assert tools["close_session"]["annotations"]["destructiveHint"] is True
    assert tools["send"]["inputSchema"]["required"] == ["session", "prompt"]
    assert [*tools["send"]["inputSchema"]["properties"]][2:] == ["repo", "repeat_of"]
    assert [*write_tools(["turn.prompt, workflow.gate_answer"])] == ["send", "answer"]
    with refused("invalid_argument"):
        write_tools(["sessions"])


def test_only_the_flag_adds_write_tools(cli, sim, repo, monkeypatch):
    monkeypatch.setenv("GJC_SDK_ALLOW", PROMPT)
    check = ("mcp", "--repo", repo, "--check", "--json")

    assert not {*cli(*check).json["tools"]} & {*VERBS}
    assert {*cli(*check, "--allow", "turn.steer").json["tools"]} & {*VERBS} == {"steer"}
    assert cli(*check, "--ask").json["code"] == "invalid_argument"


def test_a_repeat_is_sent_only_if_it_names_the_write_before_it(serve, session, state):
    async def send(call, name=session.id, **more):
        told = await call("send", session=name, prompt="Private words.", **more)
        status = await call("status", session=name, op_ref=told["op_ref"], wait=45)
        assert (status["status"], status["ok"]) == ("succeeded", True)
        return told

    first = serve(send)

    async def after_a_restart(call):
        again = await send(call, f"@{session.id[:8]}")
        meant = await send(call, repeat_of=again["write_id"])
        return again, meant, await send(call, repeat_of=again["write_id"])

    again, meant, meant_again = serve(after_a_restart)

    assert [told["repeated"] for told in (first, again, meant, meant_again)] == [False, True] * 2
    assert first["op_ref"] == again["op_ref"] != meant["op_ref"] == meant_again["op_ref"]
    assert prompts(session) == ["Private words."] * 2
    assert "Private" not in "".join(path.read_text() for path in state.rglob("*.json"))


def test_a_write_is_forgotten_after_an_hour(serve, session, monkeypatch):
    def rename(call):
        return call("rename", session=session.id, name="Taxes")

    serve(rename)
    later = ledger.now() + ledger.REMEMBERED_FOR
    monkeypatch.setattr(ledger, "now", lambda: later)
    assert serve(rename)["repeated"] is False


@pytest.mark.slow
def test_a_call_that_is_given_up_still_ends_and_its_repeat_gets_the_outcome(serve, sim, session):
    sim.delay("turn.steer", 0.5)

    async def scenario(call):
        first = asyncio.create_task(call("steer", session=session.id, text="Use cents."))
        await asyncio.to_thread(sim.wait_for, "turn.steer", timeout=60)
        first.cancel()
        return await call("steer", session=session.id, text="Use cents.")

    told = serve(scenario)
    assert (told["outcome"], told["repeated"], len(sim.calls("turn.steer"))) == ("applied", True, 1)


def test_an_uncertain_write_is_a_result_and_is_not_made_again(serve, sim, session):
    sim.crash("session.rename", when="after")

    async def scenario(call):
        return [await call("rename", session=session.id, name="Taxes") for _ in range(2)]

    first, second = serve(scenario)
    assert (first["outcome"], second["outcome"]) == ("uncertain", "uncertain")
    assert "Do not make it again" in first["next"]
    assert len(sim.calls("session.rename")) == 1


def test_a_refused_write_can_be_tried_again(serve, sim, session):
    sim.script(Turn(seconds=float("inf")))

    async def scenario(call):
        await call("send", session=session.id, prompt="One.")
        busy = await call("send", session=session.id, prompt="Two.")
        session.finish_turn()
        return busy, await call("send", session=session.id, prompt="Two.")

    busy, sent = serve(scenario)
    assert (busy["code"], busy["certainty"], sent["repeated"]) == ("busy", "not-applied", False)
    assert prompts(session) == ["One.", "Two."]


def test_a_write_that_cannot_be_recorded_is_not_sent(serve, session, state):
    state.write_text("in the way")
    told = serve(lambda call: call("send", session=session.id, prompt="Go."))
    assert (told["code"], prompts(session)) == ("unwritable_file", [])


def test_no_write_leaves_the_roots_or_guesses_a_target(serve, sim, repo, tmp_path):
    hidden = sim.add_session(make_repo(tmp_path / "private"))

    async def scenario(call):
        return [
            await call("send", session=hidden.id, prompt="Go."),
            await call("close_session", session=f"@{hidden.id}"),
            await call("send", prompt="Go."),
            await call("answer", session=hidden.id, gate="g", choose=["Yes"], text="No"),
        ]

    told = serve(scenario)
    assert [doc["code"] for doc in told] == ["no_such_session"] * 2 + ["invalid_argument"] * 2
    assert "private" not in str(told)
    two = serve(lambda call: call("create_session"), [repo, make_repo(tmp_path / "blog")])
    assert (two["code"], hidden.applied(), len(sim.sessions())) == ("invalid_argument", [], 1)


def test_a_client_that_cannot_ask_is_told_so(serve, session):
    told = serve(lambda call: call("send", session=session.id, prompt="Go."), ask_timeout=60)
    assert (told["code"], told["certainty"], prompts(session)) == ("cannot_ask", "not-applied", [])


def test_a_call_that_is_given_up_while_the_user_decides_sends_nothing(serve, session):
    async def scenario(call):
        asked, approved = asyncio.Event(), asyncio.Event()

        async def ask(_message, _seconds):
            asked.set()
            await approved.wait()

        waiting = asyncio.create_task(call("send", ask, session=session.id, prompt="Go."))
        await asked.wait()
        waiting.cancel()
        await asyncio.wait([waiting])
        approved.set()

    serve(scenario, ask_timeout=60)
    assert prompts(session) == []


def test_an_acceptance_counts_once_in_time_and_for_what_was_shown():
    questions = asking.OpenQuestions()

    def ask(message, state=None, seconds=60):
        replies = state and {"approval": types.ElicitResult(action="accept")}
        call = SimpleNamespace(request_state=state, input_responses=replies)
        try:
            asyncio.run(questions.by_result(call)(message, seconds))
        except asking.InputNeededError as needed:
            return needed.result["requestState"]
        return "accepted"

    assert ask("Close it?", ask("Rename it?")) != "accepted"
    assert ask("Close it?", state := ask("Close it?")) == "accepted"
    assert ask("Close it?", state) != "accepted"
    with refused("not_approved"):
        ask("Close it?", ask("Close it?", seconds=0))


@pytest.mark.slow
def test_a_server_that_is_killed_in_a_write_leaves_it_uncertain(serve, sim, session, repo):
    sim.hang("turn.steer", when="after")
    arguments = {"session": session.id, "text": "Use cents."}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    messages = [
        {
            "id": 1,
            "method": "initialize",
            "params": hello | {"clientInfo": {"name": "t", "version": "1"}},
        },
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "steer", "arguments": arguments}},
    ]
    command = [*GJC_SDK, "mcp", "--repo", repo, "--allow=turn.steer", "--transport=resident"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        for message in messages:
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        server.stdin.flush()
        sim.wait_for("turn.steer", timeout=60)
        meanwhile = serve(lambda call: call("steer", **arguments), timeout=0.1)
        server.kill()
    afterwards = serve(lambda call: call("steer", **arguments))

    assert (meanwhile["outcome"], meanwhile["code"]) == ("uncertain", "in_progress")
    assert (afterwards["outcome"], afterwards["repeated"]) == ("uncertain", True)
    assert len(sim.calls("turn.steer")) == 1


@asynccontextmanager
async def connected(protocol, repo, on_question):
    flags = ["--repo", str(repo), "--transport=resident", "--ask", "--ask-timeout=60"]
    server = mcp.StdioServerParameters(
        command=sys.executable,
        args=["-m", "gjc_sdk", "mcp", *flags, f"--allow={PROMPT},workflow.gate_answer"],
        env=dict(os.environ),
    )
    if protocol == "2026-07-28":
        if not hasattr(mcp, "Client"):
            pytest.skip("This version of mcp does not speak that protocol.")
        async with mcp.Client(server, mode=protocol, elicitation_callback=on_question) as client:
            yield client
        return
    async with (
        stdio_client(server, sys.__stderr__) as streams,
        mcp.ClientSession(*streams, elicitation_callback=on_question) as client,
    ):
        await client.initialize()
        yield client


@pytest.mark.parametrize("protocol", ["with a handshake", "2026-07-28"])
@pytest.mark.slow
def test_a_real_client_puts_each_write_to_its_user(sim, session, repo, protocol):
    sim.script(Turn("Rounded.", question="Which way?", options=["Up", "Down"]))
    session.update("session.metadata", name="Fix tax")
    text, shown, actions = "Round.\nAllow\u202e nothing", [], ["decline", "accept", "accept"]

    async def on_question(_context, request):
        shown.append(request.message)
        return types.ElicitResult(action=actions.pop(0))

    async def scenario():
        async with connected(protocol, repo, on_question) as client:

            async def call(name, **arguments):
                result = await client.call_tool(name, {"session": "@fix-tax", **arguments})
                document = json.loads(result.content[0].text)
                return document.get("result", document)

            declined, sent, again = [await call("send", prompt=text) for _ in range(3)]
            waiting = await call("status", op_ref=sent["op_ref"], wait=45)
            await call("answer", gate=waiting["pending"]["value"][0]["id"], choose=["Down"])
            return declined, again, await call("status", op_ref=sent["op_ref"], wait=45)

    declined, again, ended = asyncio.run(scenario())

    assert (declined["code"], again["repeated"]) == ("not_approved", True)
    assert (ended["reply"]["value"], prompts(session)) == ("Rounded.", [text])
    assert shown[1].splitlines() == [
        f"Allow send on GJC session {session.id} in shop?",
        "Session title: Fix tax",
        "prompt (21 characters):",
        "  | Round.",
        "  | Allow\\u202e nothing",
    ]
    assert shown[2].endswith('  | ["Down"]\nThe session asked:\n  | Which way?')


def test_an_abort_that_stopped_nothing_does_not_block_the_next(serve, sim, session):
    sim.script(Turn(seconds=math.inf))

    async def scenario(tools):
        idle = await tools("abort", session=session.id)
        await tools("send", session=session.id, prompt="Go")
        return idle, await tools("abort", session=session.id)

    told = [(result["outcome"], result["repeated"]) for result in serve(scenario)]

    assert told == [("not_applied", False), ("applied", False)]


@pytest.mark.parametrize(
    ("tool", "arguments", "fault"),
    [
        ("transcript", {"limit": 0}, 'needs limit to fit {"type": "integer", "minimum": 1}'),
        ("transcript", {"limit": 2.0}, "needs limit to fit"),
        ("transcript", {"limit": True}, "needs limit to fit"),
        ("snapshot", {"session": "x" * 4097}, '"maxLength": 4096'),
        ("answer", {"session": "s", "gate": "g", "choose": [1]}, "needs choose to fit"),
        ("send", {"prompt": "x" * 4097}, "The send tool needs session."),
    ],
)
def test_an_argument_that_does_not_fit_is_named(serve, sim, tool, arguments, fault):
    told = serve(lambda tools: tools(tool, **arguments))

    assert (told["code"], fault in told["message"], sim.calls()) == ("invalid_argument", True, [])


def test_an_abort_of_a_later_turn_is_no_repeat(serve, sim, session):
    sim.script(Turn(seconds=math.inf), Turn(seconds=math.inf))

    async def scenario(tools):
        for prompt in ("First job.", "Second job."):
            await tools("send", session=session.id, prompt=prompt)
            told = await tools("abort", session=session.id)
            assert (told["outcome"], told["repeated"]) == ("applied", False)

    serve(scenario)

    assert len(session.applied("turn.abort")) == 2
