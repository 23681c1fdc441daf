"""Both direct templates against the simulator; the TypeScript one on Bun and on Node."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gjc_sdk.discover.runtime_state import EXCEPTIONS, PATTERNS
from gjc_sdk.package_data import data_dir
from tests.support.repos import make_repo

TEMPLATES = data_dir("templates")
TOOLS = Path(os.environ.get("TYPESCRIPT_BIN", ""))
RUNTIMES = [
    pytest.param([sys.executable, "-IS", TEMPLATES / "direct-sdk.py"], id="python"),
    *(
        pytest.param(
            [TOOLS / name, TEMPLATES / "direct-sdk.ts"], id=name, marks=pytest.mark.typescript
        )
        for name in ("bun", "tsx")
    ),
]
CHALLENGE = rb"Approval required: (APPROVE \S+ \S+ [0-9a-f]{16} [0-9a-f]{16})\n"
TEXT = "--ünï 가재 & $(x)\n" + "long " * 40_000


@pytest.fixture(params=RUNTIMES)
def run(request, session, repo):
    def run(*arguments, session_id=session.id, first_line=b"", typed=None):
        argv = [*request.param, "--repo", repo, "--session-id", session_id, *arguments]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        env = os.environ | {"LC_ALL": "C", "DO_NOT_TRACK": "1"}
        with subprocess.Popen(argv, env=env, bufsize=0, **pipes) as child:
            with open(child.stdin.fileno(), "wb", closefd=False) as stdin:
                stdin.write(first_line)
            said = child.stderr.readline() if "control" in arguments else b""
            challenge = re.fullmatch(CHALLENGE, said)
            out, err = child.communicate((typed or challenge[1]) + b"\n" if challenge else b"")
        return child.returncode, json.loads(out) if out else None, (said + err).decode()

    return run


def control(operation, payload):
    return "--mode", "control", "--operation", operation, "--input", json.dumps(payload)


def statuses(document):
    return {query: (e["status"], e.get("reason")) for query, e in document["result"].items()}


def test_a_look_starts_no_broker(run, sim):
    sim.stop_broker()

    code, document, _ = run()

    assert (code, set(statuses(document).values())) == (1, {("unavailable", "broker_unavailable")})


def test_inspect_keeps_the_originals_shape_and_labels_honestly(run, sim, session):
    session.update("session.metadata", name="가재 🦞")
    session.update("context.get", systemPrompt=["x" * 300_000])
    session.update("goal.list/get", reason="goal_state_unavailable")
    sim.fail("todo.list", "timeout")
    sim.garble("session.stats", "empty")

    code, document, _ = run()

    assert (code, document["sessionId"]) == (0, session.id)
    assert statuses(document) == {
        "session.metadata": ("confirmed", None),
        "context.get": ("inferred", "partial"),
        "goal.list/get": ("unknown", "unreadable"),
        "todo.list": ("unavailable", "timeout"),
        "workflow.gates.list": ("confirmed", None),
        "session.stats": ("unavailable", "protocol_error"),
    }
    metadata, todos = document["result"]["session.metadata"], document["result"]["todo.list"]
    assert metadata["source"] == "session.metadata"
    assert metadata["value"]["page"]["items"][0]["name"] == "가재 🦞"
    assert todos["failure"]["schema"] == "gjc.command-error"


@pytest.mark.slow
def test_reads_from_a_host_that_changed_are_stale(run, sim):
    sim.restart_host("todo.list")

    assert set(statuses(run()[1]).values()) == {("stale", "host_changed")}


@pytest.mark.slow
def test_a_dead_or_foreign_session_is_never_called(run, sim, session, tmp_path):
    foreign = sim.add_session(make_repo(tmp_path / "other"))
    session.kill()

    code, document, _ = run()
    refusal = run(*control("turn.prompt", {"text": "Hi"}), session_id=foreign.id)

    assert (code, set(statuses(document).values())) == (1, {("unavailable", "not_live")})
    assert (refusal[0], "not_in_repository" in refusal[2]) == (1, True)
    assert {call.name for call in sim.calls()} == {"session.list"}


def test_an_approved_prompt_goes_by_stdin_under_a_reference(run, sim):
    line = json.dumps({"text": TEXT}, ensure_ascii=False).encode() + b"\r\n"

    code, document, said = run(*control("turn.prompt", {})[:-1], "-", first_line=line)

    (call,) = sim.calls("turn.prompt")
    assert (code, document["result"]["ok"], call.input["text"]) == (0, True, TEXT)
    assert call.input["clientRef"] in said
    assert "long" not in " ".join(call.argv)


def test_an_answer_is_bound_to_its_session(run, sim, session):
    answer = {"id": session.ask("Which?"), "response": {"selected": ["No"]}}

    code, document, said = run(*control("workflow.gate_answer", answer))

    assert code == 0, (document, said)
    assert sim.calls("workflow.gate_answer")[0].input["expectedSessionId"] == session.id


def test_a_wrong_challenge_sends_nothing(run, sim):
    assert run(*control("turn.prompt", {"text": "Hi"}), typed=b"yes")[0] == 1
    assert sim.calls("turn.prompt") == []


@pytest.mark.parametrize(
    "arguments",
    [
        control("bash.execute", {}),
        control("turn.prompt", {"text": "Hi", "nested": [{"apiKey": "hunter2"}]}),
        control("turn.prompt", []),
    ],
)
def test_a_barred_operation_or_input_is_a_usage_error(run, sim, arguments):
    code, _, said = run(*arguments)

    assert (code, sim.calls(), "hunter2" in said) == (2, [], False)


def test_a_refusal_is_printed_and_a_doubt_is_named(run, sim):
    sim.fail("turn.prompt", "busy")
    sim.crash("turn.prompt", when="after")

    refusal, doubt = (run(*control("turn.prompt", {"text": "Hi"})) for _ in range(2))

    assert (refusal[0], refusal[1]["error"]["code"]) == (1, "busy")
    assert "do not repeat" not in refusal[2]
    assert (doubt[0], doubt[1], "do not repeat" in doubt[2]) == (1, None, True)
    assert len(sim.calls("turn.prompt")) == 2


@pytest.mark.typescript
def test_the_typescript_template_type_checks():
    flags = "--noEmit --strict --erasableSyntaxOnly --target es2022 --module nodenext --types node"
    argv = [TOOLS / "tsc", *flags.split(), "--typeRoots", TOOLS.parent / "@types"]

    done = subprocess.run([*argv, TEMPLATES / "direct-sdk.ts"], capture_output=True, text=True)

    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.slow
def test_a_look_has_git_ignore_the_same_state_as_the_package(run, repo):
    (exclude := repo / ".git/info/exclude").write_bytes(b"*.log")

    assert [run()[0], run()[0]] == [0, 0]

    assert exclude.read_text().splitlines() == ["*.log", *PATTERNS, *EXCEPTIONS]
