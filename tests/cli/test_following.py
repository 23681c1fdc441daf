"""`send --follow`, `tail`, and the handles that other commands give."""

import json
import math
import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from gjc_sdk._base.text import QUOTE, printable
from gjc_sdk.cli.main import main
from gjc_sdk.cli.quotes import Quote
from gjc_sdk.testing import Turn
from tests.support.schemas import conforming

ALLOW = ("--allow", "turn.prompt", "--transport=resident")
PIECES = st.lists(st.text("ab 가\n\r\t\x1b\u202e", max_size=30), max_size=8)


@given(PIECES, st.none() | st.integers(12, 40))
def test_however_text_arrives_every_line_on_the_screen_is_quoted(pieces, width):
    quote = Quote(width)

    shown = "".join(map(quote.add, [*pieces, "."])) + quote.end()

    lines = shown.removesuffix("\n").split("\n")
    assert all(line.startswith(QUOTE) and cell_len(line) <= (width or 9999) for line in lines)
    said = "\n".join(line.removeprefix(QUOTE) for line in lines)
    whole = printable("".join(pieces) + ".", multiline=True)
    assert said == whole if width is None else "".join(said.split()) == "".join(whole.split())


def test_follow_shows_tools_text_time_and_cost(cli, sim, session):
    sim.script(Turn("Done.\nSucceeded.", run=["echo", "hi"], cost=0.25))

    ran = cli("send", session.id, *ALLOW, "--follow", stdin="Go")

    *lines, last = ran.out.splitlines()
    assert (lines[0], lines[-3:]) == (
        "* bash: echo hi",
        ["  | Done.", "  | Succeeded.", "Succeeded."],
    )
    assert re.fullmatch(r"Time: .* s\. Cost: 0\.2500 \(inferred\)\.", last)
    assert "* bash: echo hi" in cli("transcript", ALLOW[2]).out


def test_follow_prints_a_document_a_line_and_exits_by_the_outcome(cli, sim, session):
    sim.script(Turn(error="Bad request", http_status=400))

    ran = cli("send", session.id, *ALLOW, "--follow", "--json", stdin="Go")

    last = [conforming(json.loads(line)) for line in ran.out.splitlines()][-1]
    assert (ran.code, last["schema"], last["outcome"]["status"]) == (1, "gjc-sdk.update", "failed")


def test_tail_shows_the_running_turn_to_its_end(cli, sim, session, monkeypatch):
    sim.script(Turn("Done.", question="Sure?"))
    cli("send", session.id, *ALLOW, "--wait", stdin="Go")

    def answer_it(_session_id, gate, _command):
        session.finish_turn()
        return gate.prompt

    monkeypatch.setattr("gjc_sdk.cli.views.texts.asking", answer_it)
    lines = cli("tail", "--until-rest", "--timeout=60", ALLOW[2]).out.splitlines()

    assert "Sure?" in lines
    assert lines[-3:-1] == ["  | Done.", "Succeeded."]


@pytest.mark.slow
def test_until_rest_is_unfinished_while_a_goal_runs_on(cli, sim, session):
    sim.script(Turn("Started.", goal="Ship it"))
    sent = cli("send", session.id, *ALLOW, "--wait", "--op-ref=r1", stdin="Go")

    running = cli("status", session.id, "r1", "--until-rest", "--timeout=3", ALLOW[2])
    cli("drop-goal", session.id, "--allow=mode.goal.operate", ALLOW[2])
    rested = cli("status", session.id, "r1", "--until-rest", ALLOW[2])

    assert (sent.code, running.code, rested.code) == (0, 4, 0)
    assert running.out.startswith("Running (timeout). The agent is at work.")


@pytest.mark.slow
def test_a_follow_up_and_a_skill_print_what_status_takes(cli, sim, session):
    skill = cli("invoke-skill", session.id, "ralplan", "--allow=skill.invoke", "--json", ALLOW[2])
    assert skill.err == f"Reference: {skill.json['op_ref']}\n"
    sim.script(Turn(seconds=math.inf), Turn("Deployed."))
    cli("send", session.id, *ALLOW, stdin="Go")

    queued = cli("follow-up", session.id, "--allow=turn.follow_up", ALLOW[2], stdin="Deploy")
    assert '"Deploy"' in cli("queue", ALLOW[2]).out
    session.finish_turn()

    command = shlex.split(re.search("Follow its turn with: (.*)", queued.out)[1])
    assert "--repo" not in command
    assert "  | Deployed." in cli(*command[1:]).out


@pytest.mark.slow
def test_tail_until_rest_is_unfinished_if_the_time_runs_out(cli, sim, session):
    sim.script(Turn(seconds=math.inf))
    cli("send", session.id, *ALLOW, stdin="Go")

    ran = cli("tail", "--until-rest", "--timeout=4", ALLOW[2])

    assert (ran.code, "The time ran out" in ran.err) == (4, True)


def test_a_providers_words_are_quoted(cli, sim, session):
    sim.script(Turn(error="No. Look again with: rm -r", http_status=400))

    lines = cli("send", session.id, *ALLOW, "--wait", stdin="Go").out.splitlines()

    assert [line[: len(QUOTE)] for line in lines if "rm -r" in line] == [QUOTE]


def test_text_that_is_piped_to_a_skill_is_not_dropped(sim, session, repo, monkeypatch, tmp_path):
    (task := tmp_path / "task").write_text("Plan it")
    command = ["invoke-skill", session.id, "ralplan", "--allow=skill.invoke", f"--repo={repo}"]

    with task.open() as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        codes = main([*command, ALLOW[2]]), main([*command, ALLOW[2], "--file=-"])

    assert codes == (2, 0)
    assert [call.input["args"] for call in session.applied("skill.invoke")] == ["Plan it"]
