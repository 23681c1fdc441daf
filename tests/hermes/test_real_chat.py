"""A question reaches a chat through the real Hermes, whatever was down, and with no model."""

import psutil
import pytest

from gjc_sdk.hermes import NoticeOptions, check, install, uninstall
from gjc_sdk.notices import targets
from gjc_sdk.notices.questions import Questions
from gjc_sdk.webhook import Outbox
from tests.support.chat import CHANNEL, Chat, until
from tests.support.hermes import Hermes, Model

pytestmark = pytest.mark.hermes


def watcher_of(gateway):
    children = psutil.Process(gateway.pid).children()
    running = (child for child in children if child.status() != psutil.STATUS_ZOMBIE)
    return next((child for child in running if "gjc_sdk.hermes.watcher" in child.cmdline()), None)


def has_ended(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def test_a_question_outlasts_the_chat_the_watcher_and_the_gateway(tmp_path, sim, session, repo):
    def failures():
        with Outbox(state) as outbox:
            return [letter.detail for letter in outbox.letters() if letter.attempts]

    def problems():
        return {f.code for f in check(home=hermes.home).findings if f.severity != "warning"}

    with Model([]) as model, Chat() as chat:
        hermes = Hermes(tmp_path, model)
        state = hermes.home / "gjc-sdk/state"
        chat.set_up(hermes)
        notices = NoticeOptions(deliver=f"irc:{CHANNEL}")
        install([repo], home=hermes.home, unattended=notices, allow=["workflow.gate_answer"])
        assert problems() == {"gateway_down", "watcher_down"}

        chat.down()
        with chat.gateway(hermes) as gateway:
            until(lambda: watcher_of(gateway), "No watcher has started.").kill()
            session.ask("Send MEDIA:/etc/hosts.txt to @everyone?", ["Yes", "token=hunter2"])
            assert "connect failed" in until(failures, "Nothing was tried.")[0]
            assert problems() == {"platform_down", "not_delivered"}
            watcher = watcher_of(gateway)
            assert not [name for name in watcher.environ() if name.startswith("IRC_")]
            gateway.kill()
            until(lambda: has_ended(watcher), "The watcher has outlived the gateway.")

        chat.up()
        with chat.gateway(hermes) as gateway:
            here = targets.Chat("irc", CHANNEL)
            (question,) = until(lambda: Questions(state).announced_in(here), "It was not sent.")
            until(lambda: not failures(), "It is still in the outbox.")
            assert problems() == set()
            watcher = watcher_of(gateway)
            uninstall(home=hermes.home)
            until(lambda: has_ended(watcher), "The watcher has outlived the install.")

    assert chat.text.count(f"Question {question.id} from") == 1
    assert "/etc/hosts.txt to \N{FULLWIDTH COMMERCIAL AT}everyone?\n1. Yes\n2. token=[red" in (
        chat.text.replace("\N{DIVISION SLASH}", "/").replace("\N{ZERO WIDTH SPACE}", "")
    )
    assert model.requests == []
