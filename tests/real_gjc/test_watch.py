"""`gjc-sdk watch` on a real GJC, with a model that asks when it is told to."""

import json
import shlex
import signal
import subprocess
import threading
from contextlib import contextmanager

import pytest

from gjc_sdk.watch import ContextStore
from gjc_sdk.webhook import write_settings
from tests.support.checks import GJC_SDK, eventually
from tests.webhook.receiver import Receiver, running

pytestmark = pytest.mark.real_gjc


@contextmanager
def watching(repo, state, seen):
    """Run the command, and give a function that reads its events up to one of a type."""
    options = ("--repo", repo, "--state-dir", state, "--transport", "resident", "--interval", 0.2)
    with running("watch", "--forward", "--json", *options) as process:

        def until(type):
            for line in process.stdout:
                seen.append(json.loads(line))
                if seen[-1].get("type") == type:
                    return seen[-1]
            pytest.fail(f"no {type} in {seen}: {process.stderr.read()}")

        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        try:
            yield until
            process.send_signal(signal.SIGTERM)
            assert process.wait() == 0
        finally:
            watchdog.cancel()


def test_a_question_from_its_opening_to_the_end_of_the_session(real, repo, tmp_path):
    state, seen = tmp_path / "state", []
    session = real.create_session().session_id
    with Receiver() as receiver:
        write_settings(state / "webhook.json", receiver.settings())
        with watching(repo, state, seen) as until:
            until("session_appeared")
            real.send(session, "Ask me how totals should be rounded.")
            opened = until("question_opened")
            eventually(lambda: opened["event_id"] in receiver.ids)

        context = ContextStore(state).fetch(opened["context_id"])
        (gate,) = context.snapshot.gates.pending.value
        _, *words, _ = shlex.split(opened["answer_command"])
        with watching(repo, state, seen) as until:
            subprocess.run([*GJC_SDK, *words, gate.options[0].label], cwd=tmp_path, check=True)
            until("work_finished")
            real.close_session(session)
            ended = until("session_ended")
            eventually(lambda: ended["event_id"] in receiver.ids)

    assert [event["type"] for event in seen] == [
        "session_appeared",
        "work_started",
        "question_opened",
        "question_closed",
        "work_finished",
        "session_ended",
    ]
    assert list(dict.fromkeys(receiver.ids)) == [event["event_id"] for event in seen]
