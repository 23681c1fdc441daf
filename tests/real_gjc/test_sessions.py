import os
import signal
import subprocess

import pytest

from gjc_sdk import Answer
from tests.support.checks import GJC_SDK, eventually, refused

pytestmark = pytest.mark.real_gjc

ASK = "Use your ask tool to ask me one question with two options. Then thank me."


def test_list_and_snapshot_of_idle_asking_worktree_and_killed_sessions(real, repo):
    idle, asking, killed = (real.create_session().session_id for _ in range(3))
    linked = real.create_session(worktree="linked").session_id
    assert real.wait(real.send(asking, ASK), timeout=120).status == "waiting_for_answer"
    os.kill(real.select(killed).pid, signal.SIGKILL)
    eventually(lambda: not any(row.live for row in real.sessions() if row.id == killed))

    def run(*arguments):
        argv = [*GJC_SDK, *arguments, "--transport", "resident"]
        done = subprocess.run(argv, cwd=repo, capture_output=True, text=True)
        print(f"$ gjc-sdk {' '.join(argv[3:])}\n{done.stdout}{done.stderr}")
        return done.returncode, " ".join((done.stdout + done.stderr).split())

    listed = run("list")[1]
    assert all(f"{id} live" in listed for id in (idle, asking, linked))
    assert f"{killed} not live" in listed
    for id, state in ((idle, "idle"), (asking, "waiting for answer"), (linked, "idle")):
        code, shown = run("snapshot", id)
        assert (code, f"State {state} inferred" in shown, "unavailable" in shown) == (
            0,
            True,
            False,
        )
    code, shown = run("snapshot", killed)
    assert (code, "not_live" in shown) == (1, True)


def test_send_answer_and_close(real):
    session = real.create_session().session_id

    asked = real.wait(real.send(session, ASK, op_ref="r1"), timeout=120)
    (gate,) = asked.questions
    assert real.answer(session, gate, Answer.choose(gate.options[0].label)).applied.require()
    outcome = real.wait(asked.handle, timeout=120)

    assert (outcome.status, outcome.reply_whole) == ("succeeded", True)
    assert outcome.reply.value == real.last_reply(session).require()
    assert real.transcript(session).entries.require()[0].text == ASK
    with refused("already_sent"):
        real.send(session, ASK, op_ref="r1")
    assert real.close_session(session).applied.require()
    eventually(lambda: not any(row.live for row in real.sessions()))
