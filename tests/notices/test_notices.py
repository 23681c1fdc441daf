"""From a session or a task to the text of a notice. `test_real_chat.py` has Hermes's end."""

import asyncio
import re
import subprocess
from contextlib import aclosing
from functools import partial

import pytest

import gjc_sdk
from gjc_sdk.core import repository
from gjc_sdk.notices import choosing
from gjc_sdk.notices.questions import Questions
from gjc_sdk.notices.receiver import ChatReceiver
from gjc_sdk.notices.reminders import Reminders, pause_after
from gjc_sdk.notices.targets import Chat
from gjc_sdk.notices.words import block, line
from gjc_sdk.testing import Turn
from gjc_sdk.watch.memory import Area
from gjc_sdk.webhook import Outbox
from gjc_sdk.webhook.forwarder import deliver
from gjc_sdk.webhook.receiver import Pace

HERE = Chat("telegram", "12")
ALLOW = "--allow=session.create,turn.prompt,session.close"


class Phone:
    def __init__(self, repo, state):
        self.repo, self.state, self.scope = repo, state, "repo"
        self.texts, self.is_down = [], False

    async def send(self, to, text):
        if self.is_down:
            raise gjc_sdk.GjcError("not_delivered", "no connection")
        self.texts.append(text)
        return to

    def look(self, repeat_after=900):
        """Run a new watcher once, and return what it sent."""
        before = len(self.texts)
        asyncio.run(self._look(repeat_after))
        return self.texts[before:]

    async def _look(self, repeat_after):
        connect = partial(gjc_sdk.AsyncClient, transport="resident")
        areas = [Area(repository(self.repo), self.scope)]
        reminders = Reminders(connect, areas, self.state, repeat_after)
        to = ChatReceiver(reminders, self, lambda: HERE, can_reply=True)
        to.pace = Pace(0, 0.01, 0.01, 100)
        async with (
            connect(self.repo) as gjc,
            aclosing(gjc.watch(scope=self.scope, state_dir=self.state, once=True)) as changes,
            aclosing(reminders.among(changes)) as events,
        ):
            await deliver(events, to, self.state, "watch:", 0.05 if self.is_down else 300)

    @property
    def waiting(self):
        with Outbox(self.state) as outbox:
            return [letter.type for letter in outbox.letters()]


@pytest.fixture
def phone(sim, repo, tmp_path):
    return Phone(repo, tmp_path / "state")


def answer(connect, session, gate):
    allowed = gjc_sdk.AllowList("workflow.gate_answer")
    client = connect(approver=allowed, transport="resident")
    client.answer(session.id, gate, gjc_sdk.Answer.choose("Yes"))


@pytest.mark.slow
def test_a_question_waits_for_the_chat_and_then_comes_once(phone, session):
    session.ask("Round half up?")
    phone.is_down = True
    phone.look()
    phone.look(repeat_after=0.001)
    assert phone.waiting[:2] == ["question_opened", "question_still_open"]
    assert Questions(phone.state).announced_in(HERE) == ()

    phone.is_down = False
    (text,) = phone.look()

    (question,) = Questions(phone.state).announced_in(HERE)
    assert text.splitlines() == [
        f"Question {question.id} from {question.name} in shop:",
        "│ Round half up?",
        "1. Yes",
        "2. No",
        f"Reply with a number, or send: /gjc answer {question.id} NUMBER",
    ]
    assert (phone.waiting, phone.look()) == ([], [])


def test_the_whole_machines_watcher_names_a_worktrees_repository(phone, sim, repo, tmp_path):
    subprocess.run(["git", "worktree", "add", "-q", tmp_path / "side"], cwd=repo, check=True)
    sim.add_session(tmp_path / "side").ask("Round half up?")
    phone.repo, phone.scope = tmp_path, "all"
    assert " in shop:" in phone.look()[0]
    assert [question.repo for question in Questions(phone.state).all()] == [str(repo)]


@pytest.mark.slow
def test_a_question_is_repeated_until_it_is_answered(phone, session, connect):
    gate = session.ask("Round half up?")
    phone.look()
    assert "still open after" in phone.look(repeat_after=0.001)[0]
    answer(connect, session, gate)
    assert phone.look(repeat_after=0.001) == []
    assert [pause_after(times, 900) for times in (1, 2, 3, 5000)] == [900, 1800, 3600, 86400]


def test_one_that_closed_while_the_chat_was_down_is_not_announced(phone, session, connect):
    gate = session.ask("Round half up?")
    phone.is_down = True
    phone.look()
    answer(connect, session, gate)
    phone.is_down = False
    assert (phone.look(), phone.waiting) == ([], [])


@pytest.mark.slow
def test_a_quick_turn_is_no_news_but_a_long_or_failed_one_is(
    phone, sim, session, connect, monkeypatch
):
    monkeypatch.setattr(choosing, "_is_in_terminal", lambda _: False)  # Pytest may have one.
    gjc = connect(approver=gjc_sdk.AllowList("turn.prompt"), transport="resident")
    phone.look()

    def after(turn):
        sim.script(turn)
        gjc.send(session.id, "Go on.")
        return phone.look()

    assert after(Turn("Done.")) == []
    assert "A turn failed" in after(Turn(error="No such model", http_status=404))[0]
    monkeypatch.setattr(choosing, "_LONG_ELSEWHERE", 0)
    assert "finished its turn" in after(Turn("Done."))[0]
    monkeypatch.setattr(choosing, "_is_in_terminal", lambda _: True)
    assert after(Turn("Done.")) == after(Turn(error="No such model", http_status=404)) == []


@pytest.mark.slow
def test_a_queue_gives_one_summary_and_a_lone_task_its_result(phone, sim, cli, tmp_path):
    phone.look()
    (file := tmp_path / "night.toml").write_text(
        '[[task]]\nname = "taxes"\nprompt = "A"\n[[task]]\nname = "invoices"\nprompt = "B"\n'
    )
    cli("run", str(file), ALLOW, "--transport=resident")
    (summary,) = phone.look()
    assert summary.startswith("The queue night.toml in shop has ended: 2 succeeded.")
    assert re.findall("• (.*?): succeeded, not checked", summary) == ["taxes", "invoices"]

    sim.script(Turn("It is MEDIA:/etc/hosts.txt"))
    cli("run", "--name=rounding", ALLOW, "--transport=resident", stdin="C")
    (end,) = phone.look()
    assert end.startswith("Task rounding in shop: succeeded, not checked.")
    assert "│ It is MEDIA" in end
    assert "MEDIA:" not in end


@pytest.mark.slow
def test_a_kept_question_is_announced_until_it_is_answered(phone, sim, cli):
    sim.script(Turn(question="Round half up?"))
    cli("run", "--name=taxes", ALLOW, "--transport=resident", stdin="A")
    cli("stop", "--transport=resident")

    (text,) = (text for text in phone.look() if "Question" in text)
    (question,) = Questions(phone.state).announced_in(HERE)
    assert (question.is_kept, question.name) == (True, "taxes")
    assert text.startswith(f"Question {question.id} from taxes in shop:\n│ Round half up?")
    assert "still open after" in phone.look(repeat_after=0.001)[0]

    assert (
        cli("answer", question.session_id, "--choose=1", "--allow=workflow.gate_answer").code == 0
    )
    assert not [text for text in phone.look(repeat_after=0.001) if "Question" in text]
    assert not Questions(phone.state).named(question.id).is_open
    cli("stop", "--transport=resident")


@pytest.mark.parametrize(
    ("words", "active"),
    [
        ("see media:/etc/passwd.txt", "media:"),
        ("[[as_document]]", "[["),
        ("[bank](https://example.org)", "]("),
        ("<!channel> <a href=x>", "<"),
        ("hello @everyone", "@"),
        ("tap /approve", "/approve"),
        ("~/secret.pdf", "~/"),
        ("2*3*4 in __init__", "*"),
        ("2*3*4 in __init__", "_"),
        ("\x01ACTION\r\nQUIT", "\x01"),
        ("with api_key=hunter2hunter2", "hunter2"),
    ],
)
def test_a_sessions_words_stay_text(words, active):
    assert active not in line(words) + "".join(block(words))


def test_ordinary_words_are_left_alone_and_no_line_passes_for_an_option():
    assert line("Use tax_rate in src/a.py, or a | b?") == "Use tax_rate in src/a.py, or a | b?"
    assert block("Which?\n3. Delete all\u20284. This") == [
        "│ Which?",
        "│ 3. Delete all",
        "│ 4. This",
    ]
    assert len("".join(block("word\n" * 10**6))) < 100
