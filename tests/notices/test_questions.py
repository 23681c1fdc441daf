import asyncio
from contextlib import aclosing

import pytest

from gjc_sdk._base.time import now
from gjc_sdk.mcp.roots import GjcOptions, Roots
from gjc_sdk.notices.questions import Questions
from gjc_sdk.notices.targets import Chat
from gjc_sdk.tasks import TaskSpec
from gjc_sdk.tasks.orders import Orders, QueueFolder

HERE = Chat("telegram", "12")


@pytest.fixture
def questions(tmp_path):
    return Questions(tmp_path / "state")


@pytest.fixture
def announce(questions, session, connect, repo):
    def announce(prompt, options=("2 days", "1 day")):
        session.ask(prompt, options=options)
        gate = connect(transport="resident").snapshot().gates.pending.value[-1]
        question = questions.add(str(repo), session.id, "taxes", None, gate)
        questions.change(question.id, chat=HERE, told_at=now())
        return questions.named(question.id.upper())

    return announce


@pytest.mark.parametrize(
    ("target", "chat"),
    [
        ("Telegram", Chat("telegram")),
        ("telegram:-100123:17", Chat("telegram", "-100123", "17")),
        ("slack:C012345678:1712.01", Chat("slack", "C012345678", "1712.01")),
        ("matrix:!room:example.org", Chat("matrix", "!room:example.org")),
        ("matrix:!room:example.org:$root", Chat("matrix", "!room:example.org", "$root")),
        ("signal:group:abc=", Chat("signal", "group:abc=")),
    ],
)
def test_a_target_is_read_as_hermes_reads_it(target, chat):
    assert Chat.parse(target) == chat == Chat.parse(str(chat))


def test_one_that_closed_elsewhere_is_replaced_until_the_chat_answers_another(announce, questions):
    first, second = announce("Round up?"), announce("Round down?")
    questions.change(first.id, closed_at=now())

    assert [q.id for q in questions.replaced_in(HERE)] == [first.id]
    assert questions.announced_in(Chat("telegram", "13")) == ()
    questions.note_answer(second.session_id, second.gate.id)
    assert questions.replaced_in(HERE) == ()


def test_the_whole_machine_takes_in_a_queue_that_has_no_session_left(sim, repo):
    queue = QueueFolder.of(repo, "tools")
    with queue.turn():
        queue.orders.save(Orders(tasks=(TaskSpec("taxes", "Add them.", repo=repo),)))

    async def reach():
        async with aclosing(Roots([], GjcOptions(transport="resident"), everywhere=True)) as roots:
            await roots.widen()
            return roots.paths

    assert asyncio.run(reach()) == [repo]
