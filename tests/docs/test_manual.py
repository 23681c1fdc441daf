"""The manual's examples, run on the simulator. The other pages are run with their parts' tests."""

import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from string import Template
from textwrap import dedent

import attrs
import pytest

from gjc_sdk import AllowList, AsyncClient, Status
from gjc_sdk.operate.consent import OPERATIONS
from gjc_sdk.tasks import TaskSpec
from gjc_sdk.testing import Turn
from gjc_sdk.webhook import Verifier
from gjc_sdk.webhook.signing import HERMES, signed_headers
from tests.support.docs import ROOT, blocks


@pytest.fixture(autouse=True)
def _user(repo, tmp_path, monkeypatch):
    monkeypatch.chdir(repo)
    monkeypatch.setenv("HERMES_HOME", str(tmp_path / "hermes"))
    monkeypatch.setenv("GJC_SDK_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")


@pytest.fixture
def session(sim, repo):
    return sim.add_session(repo, "after-turn")


@pytest.fixture
def run_page(capsys, monkeypatch):
    """Run a page's Python, and return what it printed. `before` prepares for a line of it."""
    monkeypatch.setitem(AsyncClient.__init__.__kwdefaults__, "transport", "resident")  # For speed.
    names = {"__name__": "__main__"}

    def run(page, before=None):
        steps = dict(before or {})
        for code in blocks(page, "python"):
            for text in [text for text in steps if text in code]:
                steps.pop(text)(names)
            exec(compile(code, page, "exec"), names)
        assert not steps
        return capsys.readouterr().out.splitlines()

    run.names = names
    yield run
    if "gjc" in names:
        names["gjc"].close()


@pytest.fixture
def run_commands(cli, monkeypatch):
    def run(page, values):
        for line in "".join(blocks(page, "sh")).splitlines():
            *echo, command = Template(line).substitute(values).split(" | ")
            program, *words = shlex.split(command)
            if program == "cd":
                monkeypatch.chdir(*words)
            elif program == "gjc-sdk":
                ran = cli(*words, stdin=shlex.split(echo[0])[1] if echo else "")
                assert ran.code == 0, f"{line}\n{ran}"
            else:
                subprocess.run([program, *words], check=True, capture_output=True)

    return run


@pytest.mark.parametrize(
    ("page", "lines"),
    [
        ("README.md", ["succeeded Done."]),
        ("docs/reading.md", ["{id} idle", "succeeded None"]),
        ("docs/labels.md", ["()", "confirmed session.stats"]),
        ("docs/errors.md", ["no_such_session"]),
        ("docs/events.md", ["session_appeared {id} None"]),
    ],
)
def test_the_python_prints_what_it_should(page, lines, session, run_page):
    assert set(run_page(page)) >= {line.format(id=session.id) for line in lines}


def test_the_page_on_documents_prints_a_field(session, run_page):
    assert "'label': 'confirmed'" in run_page("docs/documents.md")[0]


def test_the_page_on_sending_sends_each_prompt_once(sim, session, repo, run_page):
    (repo / "receipt.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    streamed = Turn("Tested.", run=["true"], question="Up?")
    sim.script(Turn("Rounded."), Turn(error="Bad request.", http_status=400), streamed)
    printed = run_page("docs/operating.md", {"Answer.choose": lambda _: session.ask("Sure?")})

    assert (printed[0], printed[1][:4]) == ("Rounded.", "400 ")
    assert printed[2:4] == ["Sure? ['Yes', 'No']", "True"]
    assert {"[bash]", "Tested."} <= set(printed)
    assert printed[-2:] == ["succeeded", "succeeded"]
    assert len(session.applied("turn.prompt")) == 4
    assert len(session.applied("workflow.gate_answer")) == 2


def test_the_page_on_controls_makes_its_writes(sim, run_page):
    printed = run_page("docs/controls.md")

    assert printed[0] == "idle"
    for operation in ("session.fork", "model.set", "turn.follow_up", "skill.invoke"):
        assert len(sim.calls(operation)) == 1


def test_the_examples_in_the_clients_docstrings_run(session, connect, capsys):
    gjc = connect(approver=AllowList(*OPERATIONS), transport="resident")
    docs = [getattr(AsyncClient, name).__doc__ or "" for name in dir(AsyncClient)]
    for doc in [doc for doc in docs if "```python" in doc]:
        exec(dedent(doc.split("```python")[1].split("```")[0]), {"gjc": gjc})
        assert capsys.readouterr().out


@pytest.mark.slow
def test_the_quick_starts_commands_work_from_an_empty_directory(
    sim, tmp_path, monkeypatch, run_commands
):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    run_commands("docs/index.md", {})

    assert [session.cwd.name for session in sim.sessions()] == ["shop"]


@pytest.mark.parametrize("page", ["hermes", "events", "templates"])
@pytest.mark.slow
def test_the_commands_succeed(page, session, run_commands):
    run_commands(f"docs/{page}.md", {"SESSION_ID": session.id})


@pytest.mark.slow
def test_one_line_copies_the_skills(tmp_path, monkeypatch, run_commands):
    monkeypatch.setenv("HOME", str(tmp_path))
    run_commands("docs/skills.md", {})

    assert (tmp_path / ".hermes/skills/gjc-sdk-discover/SKILL.md").is_file()


def test_the_receiver_handles_an_event_once(session, tmp_path, capsys, run_page):
    run_page("docs/events.md")
    respond = run_page.names["respond"]
    body = json.dumps({"event_id": "1", "type": "ping"}).encode()
    headers = signed_headers(HERMES, "key", body, id="1", type="ping", attempt=1, at=time.time())
    with Verifier("key", tmp_path) as verifier:
        statuses = [respond(verifier, headers, sent) for sent in (body, body, body + b" ")]

    assert statuses == [204, 204, 401]
    assert capsys.readouterr().out.count("ping") == 1


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("statuses", list(Status)),
        ("tasks", list(attrs.fields_dict(TaskSpec))),
    ],
)
def test_a_table_is_complete(page, names):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    assert [name for name in names if f"`{name}`" not in text] == []
