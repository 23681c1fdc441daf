"""A reply in a chat answers the question that the person saw, or none."""

import asyncio
import json

import pytest

from gjc_sdk import hermes
from gjc_sdk._base.time import now
from gjc_sdk.hermes import bridge
from gjc_sdk.hermes.replies import Message
from gjc_sdk.notices.questions import Questions
from gjc_sdk.notices.targets import Chat

pytestmark = pytest.mark.slow

HERE = Chat("telegram", "12")
ANSWER = "workflow.gate_answer"


@pytest.fixture
def questions(home, repo):
    hermes.install([repo], allow=[ANSWER])
    return Questions(home / "gjc-sdk/state")


@pytest.fixture
def announce(questions, sim, connect, repo):
    def announce(name, prompt="Round how?"):
        session = sim.add_session(repo)
        session.ask(prompt, options=("2 up", "1 down"))
        (gate,) = connect().snapshot(session.id).gates.pending.value
        question = questions.add(str(repo), session.id, name, None, gate)
        questions.change(question.id, chat=HERE, told_at=now())
        return session, question

    return announce


def writing(home, words, chat=HERE):
    return bridge.Caller(home, chat.platform, message=Message(chat, words, now()))


def model_answers(caller, question):
    arguments = {"session": question.session_id, "gate": question.gate.id, "choose": ["1 down"]}
    told = json.loads(asyncio.run(bridge.call_tool(caller, "answer", arguments)))
    return told.get("code") or told["result"]["outcome"]


def slash(home, arguments, origin="telegram"):
    return asyncio.run(bridge.command(bridge.Caller(home, origin), arguments))


def test_a_bare_reply_answers_the_only_question_and_no_later_one(home, announce):
    _, first = announce("taxes")
    caller = writing(home, "the second one")
    assert '"2":"1 down"' in asyncio.run(bridge.brief(caller))
    assert asyncio.run(bridge.brief(writing(home, "2", Chat("telegram", "13")))) == ""
    assert model_answers(caller, first) == "applied"

    _, second = announce("invoices")
    assert model_answers(caller, second) == "question_unclear"
    assert model_answers(writing(home, "2"), second) == "applied"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("2", "question_unclear"),
        ("{other} 2", "question_unclear"),
        ('[Replying to: "{id} or {other}?"]\n\n2', "question_unclear"),
        ('[Replying to: "Question {id}"]\n\n2', "applied"),
        ("{id}: 2", "applied"),
        ("2 for Taxes", "applied"),
    ],
)
def test_with_two_open_the_reply_must_name_one(home, announce, words, expected):
    (session, question), (_, other) = announce("taxes"), announce("invoices")
    caller = writing(home, words.format(id=question.id, other=other.id))
    assert "send nothing" in asyncio.run(bridge.brief(caller))
    assert model_answers(caller, question) == expected
    assert len(session.applied()) == (expected == "applied")


def test_a_bare_reply_does_not_reach_a_question_that_replaced_another(home, announce, questions):
    questions.change(announce("taxes")[1].id, closed_at=now())
    session, question = announce("invoices")
    assert (model_answers(writing(home, "2"), question), session.applied()) == (
        "question_unclear",
        [],
    )


def test_the_command_shows_a_question_and_answers_it_once(home, questions, session):
    session.ask("See MEDIA:/etc/a.pdf or /etc/b.pdf?", options=("2 up", "1 down"))
    shown = slash(home, "")
    (question,) = questions.all()
    assert f"  1. 2 up\n  2. 1 down\n  /gjc answer {question.id} NUMBER" in shown
    assert "MEDIA:" not in shown
    assert " /etc/b.pdf" not in shown

    for arguments, origin in ((f"{question.id} 3", "irc"), ("zzzz 2", "irc")):
        assert "Nothing was sent" in slash(home, f"answer {arguments}", origin)
    assert "may not read" in slash(home, f"answer {question.id} 2", "webhook:ci")
    assert "not known" in slash(home, "", None)
    assert "only one number" in slash(home, f"answer {question.id} 1,2")
    assert slash(home, f"answer {question.id} \N{SUPERSCRIPT TWO}").endswith(": 1 down.")
    assert "answered already" in slash(home, f"answer {question.id} 1")
    (call,) = session.applied()
    assert call.input["response"] == {"selected": ["1 down"]}


def test_the_command_says_that_a_question_is_over(home, announce, cli):
    session, question = announce("taxes")
    assert cli("answer", session.id, "--option=1", f"--allow={ANSWER}").code == 0
    assert f"Question {question.id} is no longer open" in slash(home, f"answer {question.id} 2")


@pytest.mark.parametrize("options", [{"allow": []}, {"ask": True}, {"grants": {"irc": "read"}}])
def test_the_command_keeps_to_what_is_installed(home, announce, options):
    session, question = announce("taxes")
    hermes.install(**options)
    assert slash(home, f"answer {question.id} 2", "irc").split(".")[0] in (
        "Nothing was sent",
        "A run from irc may not write to GJC sessions",
    )
    assert session.applied() == []
