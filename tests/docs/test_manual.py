"""The manual's examples, and its tables where the code has the truth.

The pages on the Coordinator and the runner are run with those parts' own tests.
"""

import configparser
import json
import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import attrs
import pytest

from gjc_sdk import Status
from gjc_sdk.classify.field import Reason
from gjc_sdk.operate.consent import OPERATIONS
from gjc_sdk.webhook import Settings, Verifier
from gjc_sdk.webhook.signing import HERMES, signed_headers
from tests.support.docs import ROOT, blocks, run_python

GUIDES = ["index", "labels", "reading", "operating", "hermes", "unattended", "documents"]
PAGES = ["README.md", *(f"docs/{name}.md" for name in GUIDES)]
# CI itself runs the first, and the packaging tests the second.
SETTING_UP = ("make ", "pip install ")


@pytest.fixture
def session(sim, repo, tmp_path, monkeypatch):
    monkeypatch.chdir(repo)
    monkeypatch.setenv("HERMES_HOME", str(tmp_path / "hermes"))
    monkeypatch.setenv("GJC_SDK_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    return sim.add_session(repo, "after-turn")


@pytest.mark.parametrize(
    ("page", "line"),
    [
        ("README.md", "succeeded Done."),
        ("docs/index.md", "Support percentage discounts in the cart"),
        ("docs/reading.md", "cart.py [1]"),
        ("docs/operating.md", "succeeded Done. True"),
        ("docs/unattended.md", "session_appeared {id} None"),
    ],
)
def test_the_python_prints_what_it_should(page, line, session, capsys):
    run_python(page)
    assert line.format(id=session.id) in capsys.readouterr().out.splitlines()


@pytest.mark.parametrize("page", ["docs/labels.md", "docs/documents.md"])
def test_the_python_takes_a_snapshot(page, session):
    assert run_python(page)["snap"].session_id == session.id


@pytest.mark.parametrize("page", [page for page in PAGES[1:] if blocks(page, "sh")])
def test_the_commands_succeed(page, session, cli):
    values = {"SESSION": session.id}
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith(SETTING_UP):
            continue
        if "$GATE" in line:
            values["GATE"] = session.ask("Round half up?")
        *echo, command = re.sub(r"\$(\w+)", lambda hit: values[hit[1]], line).split(" | ")
        program, *words = shlex.split(command)
        if program == "gjc-sdk":
            ran = cli(*words, stdin=shlex.split(echo[0])[1] if echo else "")
            assert ran.code == 0, f"{line}\n{ran}"
        else:
            subprocess.run([program, *words], check=True, capture_output=True)


def test_the_tests_on_the_simulators_page_pass(sim, tmp_path_factory):
    tests = [test for name, test in run_python("docs/testing.md").items() if "test_" in name]
    assert len(tests) == 2
    for test in tests:
        sim.clear_calls()
        test(sim, tmp_path_factory.mktemp("example"))


def test_the_receiver_handles_an_event_once(session, tmp_path, capsys):
    respond = run_python("docs/unattended.md")["respond"]
    body = json.dumps({"event_id": "1", "type": "ping"}).encode()
    headers = signed_headers(HERMES, "key", body, id="1", type="ping", attempt=1, at=time.time())
    with Verifier("key", tmp_path) as verifier:
        statuses = [respond(verifier, headers, sent) for sent in (body, body, body + b" ")]

    assert statuses == [204, 204, 401]
    assert capsys.readouterr().out.count("ping") == 1


def test_the_service_starts_what_the_installer_prints(session, cli, repo, tmp_path):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(*blocks("docs/unattended.md", "ini"))
    start = unit["Service"]["ExecStart"].replace("%h/.hermes", str(tmp_path / "hermes"))
    start = start.removeprefix("%h/.local/bin/").replace("/srv/shop", str(repo))

    printed = cli("hermes", "install", "--unattended", "--deliver", "log", "--json").json
    (watch,) = (command for command in printed["commands"] if " watch " in command)
    assert set(start.replace("\\\n", " ").split()) <= set(watch.split())


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("labels", list(Reason)),
        ("operating", [*Status, *OPERATIONS]),
        ("unattended", list(attrs.fields_dict(Settings))),
    ],
)
def test_a_table_is_complete(page, names):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    assert [name for name in names if f"`{name}`" not in text] == []
