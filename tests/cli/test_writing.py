import math
import os
import pty
import re
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace
from typing import Literal

import pytest

from gjc_sdk import SessionRef
from gjc_sdk.cli.writes import command_for
from gjc_sdk.operate.verbs import VERBS, Verb
from gjc_sdk.testing import Turn
from tests.support.checks import GJC_SDK

pytestmark = pytest.mark.usefixtures("quick_commands")

ALLOW = ("--allow", "turn.prompt")


@pytest.mark.parametrize(
    ("turn", "status", "code"),
    [
        (Turn("Done."), "succeeded", 0),
        (Turn(""), "no_result", 1),
        (Turn(error="Quota"), "failed", 1),
        (Turn(reason="cancelled"), "cancelled", 1),
        (Turn(question="Which?"), "waiting_for_answer", 4),
    ],
)
def test_send_and_status_exit_by_the_outcome(cli, sim, session, turn, status, code):
    sim.script(turn)

    sent = cli("send", session.id, *ALLOW, "--wait", "--json", stdin="Fix it")
    looked = cli("status", session.id, sent.json["op_ref"], "--json")

    assert (
        (sent.code, sent.json["status"]) == (looked.code, looked.json["status"]) == (code, status)
    )
    assert sent.err == f"Reference: {sent.json['op_ref']}\n"


def test_send_reads_a_file_as_people_save_it_and_gives_the_handle(cli, sim, session, tmp_path):
    (tmp_path / "prompt.txt").write_bytes("가재\r\n".encode("utf-16"))

    sent = cli(
        "send", session.id, *ALLOW, "--file", tmp_path / "prompt.txt", "--op-ref=r1", "--json"
    )

    assert (sent.code, sent.json["schema"], sent.json["op_ref"]) == (0, "gjc-sdk.handle", "r1")
    assert sim.calls("turn.prompt")[0].input["text"] == "가재\n"


@pytest.mark.slow
def test_the_timeout_bounds_the_wait(cli, sim, session):
    sim.script(Turn(seconds=math.inf))
    cli("send", session.id, *ALLOW, "--op-ref=r1", stdin="Go")

    waited = cli("status", session.id, "r1", "--wait", "--timeout=1.5", "--transport=resident")

    assert (waited.code, waited.out.split()[0]) == (4, "Running")


def test_an_uncertain_send_exits_3_with_a_command_that_works(
    cli, sim, session, repo, tmp_path, monkeypatch
):
    sim.crash("turn.prompt", when="after")
    sim.fail("turn.prompt_status")
    monkeypatch.chdir(tmp_path)

    sent = cli("send", session.id, *ALLOW, "--repo", repo, "--transport=resident", stdin="Go")
    command = shlex.split(sent.err.partition("Look it up with: ")[2])

    assert (sent.code, command[:2]) == (3, ["gjc-sdk", "status"])
    assert cli(*command[1:]).out.startswith("Succeeded.")
    assert sim.calls()[-1].transport == "resident"


@pytest.mark.parametrize(
    ("arguments", "stdin", "code", "status"),
    [
        ((), "Go", "no_approver", 1),
        (("--allow", "turn.steer"), "Go", "not_approved", 1),
        (("--allow", "bash.execute"), "Go", "invalid_argument", 2),
        (ALLOW, "", "empty_input", 2),
        (ALLOW, b"caf\xe9", "invalid_encoding", 2),
        ((*ALLOW, "--file", "/dev/zero"), "", "input_too_large", 2),
    ],
)
def test_a_refused_send_sends_nothing(cli, sim, session, arguments, stdin, code, status):
    ran = cli("send", session.id, *arguments, "--json", stdin=stdin)

    assert (ran.code, ran.json["code"], sim.calls("turn.prompt")) == (status, code, [])


def test_the_printed_answer_command_answers(cli, sim, session):
    sim.script(Turn(question="Which?"))
    asked = cli("send", session.id, *ALLOW, "--wait", stdin="Go").out

    command = shlex.split(re.search("Answer with: (.*)", asked)[1].replace("NUMBER", "2"))

    assert cli(*command[1:]).code == 0
    assert sim.calls("workflow.gate_answer")[0].input["response"] == {"selected": ["No"]}


@pytest.mark.parametrize(
    ("operation", "arguments", "stdin"),
    [
        ("workflow.gate_answer", ["answer", "GATE", "--text"], "Neither\n"),
        ("workflow.gate_answer", ["answer", "GATE", "--ask-back"], "Why?"),
        ("workflow.gate_answer", ["answer", "GATE", "--raw"], '\ufeff{"selected": ["No"]}'),
        ("ask.answer", ["answer-ask", "GATE"], '"Yes"'),
        ("turn.steer", ["steer"], "Left"),
        ("turn.follow_up", ["follow-up"], "Right"),
        ("turn.abort", ["abort"], ""),
        ("todo.replace", ["todos"], '[{"name": "Fix", "tasks": []}]'),
        ("session.rename", ["rename", "A name"], ""),
        ("session.fork", ["fork"], ""),
        ("session.resume", ["resume"], ""),
        ("session.close", ["close"], ""),
    ],
)
def test_each_write_command_gives_a_receipt(cli, sim, session, operation, arguments, stdin):
    gate = session.ask("Which?")
    rest = [gate if word == "GATE" else word for word in arguments[1:]]

    ran = cli(arguments[0], session.id, *rest, "--allow", operation, "--json", stdin=stdin)

    assert (ran.code, ran.json["operation"], len(sim.calls(operation))) == (0, operation, 1)


def test_create_and_lookup(cli, sim, monkeypatch):
    monkeypatch.delenv("GJC_SDK_TRANSPORT")  # `resident` cannot look a create up.
    assert cli("lookup", "k1").code == 3

    created = cli("create", "--op-ref=k1", "--allow=session.create", "--json")

    assert f"Session: {created.json['session_id']}" in cli("lookup", "k1").out


def test_a_person_approves_at_the_terminal_while_the_prompt_is_piped(sim, session, repo):
    person, terminal = pty.openpty()
    name = os.ttyname(terminal)
    argv = [*GJC_SDK, "send", session.id, "--ask"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)

    def take_terminal():
        os.close(os.open(name, os.O_RDWR))

    with subprocess.Popen(
        argv, cwd=repo, start_new_session=True, preexec_fn=take_terminal, **pipes
    ) as sender:
        sender.stdin.write(b"Fix it")
        sender.stdin.close()
        os.write(person, next(line for line in sender.stderr if line.startswith(b"APPROVE ")))
        sender.wait()
    os.close(person)
    os.close(terminal)

    assert (sender.returncode, len(sim.calls("turn.prompt"))) == (0, 1)


def test_todos_as_a_person_types_them(cli, session):
    typed = '// Mine\r\n[{"name": "A // b", "tasks": [{"content": "x,]", "status": " Pending"},]}]'

    assert cli("todos", session.id, "--allow", "todo.replace", stdin=typed).code == 0
    assert session.items("todo.list") == [
        {"name": "A // b", "tasks": [{"content": "x,]", "status": "pending"}]}
    ]


def test_a_new_row_of_the_table_is_a_command(monkeypatch):
    async def paint(
        self,
        session: SessionRef,
        colour: Literal["red", "blue"],
        note: str,
        *,
        coats: int = 1,
        samples: Sequence[Path] = (),
        glossy: bool = False,
        timeout: float | None = None,
    ):
        """Paint it.

        Args:
            coats: How many
                there are.
        """

    row = Verb(method=paint, operation="x.paint", command="paint", stdin="note", disruptive=False)
    monkeypatch.setitem(VERBS, "paint", row)

    command = command_for("paint")
    words = ["s", "RED", "--coats=2", "--sample=a", "--sample=b", "--glossy"]
    with command.make_context("paint", words, obj=SimpleNamespace()) as context:
        given, help = context.params, " ".join(context.get_help().split())

    assert (given["colour"], given["coats"], given["glossy"]) == ("red", 2, True)
    assert given["samples"] == (Path("a"), Path("b"))
    assert "Paint it. It reads the note from stdin or --file. It needs --allow x.paint." in help
    assert "--coats N How many there are." in help


def test_every_verb_has_its_command(cli):
    for verb in VERBS.values():
        assert f"--allow {verb.operation}" in " ".join(cli(verb.command, "--help").out.split())


ANSWER = ("--allow", "workflow.gate_answer")


def answers(sim):
    return [call.input["response"] for call in sim.calls("workflow.gate_answer")]


def test_an_options_place_is_never_taken_for_a_label(cli, sim, session):
    session.ask("How many?", ["2", "1 `at most`"])

    codes = [cli("answer", session.id, "--option", n, *ANSWER).code for n in ("0", "3", "2")]

    assert (codes, answers(sim)) == ([2, 2, 0], [{"selected": ["1 `at most`"]}])


@pytest.mark.parametrize(
    ("options", "choice", "chosen"),
    [
        (["Up", "Down"], "2", "Down"),
        (["2", "1"], "2", "2"),
        (["1. Up", "2. Down"], "2", "2. Down"),
        (["2 days", "5 days"], "2", None),
        (["Up", "Down"], "3", None),
        (["Up", "Down"], "0", None),
    ],
)
def test_an_option_by_its_number_unless_a_label_could_be_meant(
    cli, sim, session, options, choice, chosen
):
    session.ask("Which?", options)

    ran = cli("answer", session.id, "--choose", choice, *ANSWER)

    assert (ran.code, answers(sim)) == ((0, [{"selected": [chosen]}]) if chosen else (2, []))


@pytest.mark.slow
def test_the_gate_can_be_left_out_only_if_exactly_one_is_pending(cli, sim, session):
    def code():
        return cli("answer", session.id, "--choose=Yes", *ANSWER, "--json").json["code"]

    assert code() == "gate_not_pending"
    session.ask("One?"), session.ask("Two?")
    assert code() == "several_gates"
    sim.fail("workflow.gates.list")
    assert (code(), answers(sim)) == ("gates_unreadable", [])


@contextmanager
def at_a_terminal(repo, *arguments):
    """Start the command, and wait until it asks."""
    person, terminal = pty.openpty()
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*GJC_SDK, *arguments], cwd=repo, stdin=terminal, **pipes) as process:
        shown = b"".join(takewhile(lambda line: b"cancels" not in line, process.stderr))
        yield process, shown.decode(), lambda text: os.write(person, text)
        process.communicate()
    os.close(person)
    os.close(terminal)


@pytest.mark.slow
def test_at_a_terminal_the_question_is_shown_and_asked(sim, session, repo):
    session.ask("Which?", ["Up", "Down"])

    with at_a_terminal(repo, "answer", session.id, *ANSWER) as (process, shown, type_in):
        type_in(b"7\n2\n")

    assert shown.startswith("  | Which?\n  |   1. Up\n  |   2. Down\nType a number")
    assert (process.returncode, answers(sim)) == (0, [{"selected": ["Down"]}])


@pytest.mark.slow
def test_the_answer_is_bound_to_the_question_that_was_shown(cli, sim, session, repo):
    session.ask("Keep the table?")

    with at_a_terminal(repo, "answer", session.id, *ANSWER) as (process, _, type_in):
        cli("answer", session.id, "--choose=No", *ANSWER)
        session.ask("Drop the table?")
        type_in(b"Yes\n")

    assert (process.returncode, answers(sim)) == (1, [{"selected": ["No"]}])
