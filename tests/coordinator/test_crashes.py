"""A controller killed at any step, and started again, does everything once and misses nothing."""

import itertools
import multiprocessing
import signal

import pytest

from gjc_sdk.coordinator import Delegation
from gjc_sdk.testing import Simulator, Turn
from tests.coordinator.controller import control

pytestmark = pytest.mark.slow

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["gjc_sdk.coordinator", "cattrs", "pytest"])
SHARES = 2


def run(*arguments):
    process = PROCESSES.Process(target=control, args=arguments)
    process.start()
    process.join()
    return process.exitcode


@pytest.mark.parametrize(("version", "share"), [("0.18.12", 0), ("0.18.12", 1), ("0.12.16", 1)])
def test_a_kill_at_each_step(tmp_path, repo, version, share):
    journals = set()
    for step in itertools.count(share, SHARES):
        folder = tmp_path / str(step)
        gjc = Simulator(folder / "gjc", version=version)
        gjc.script(Turn("Fixed.", question="Sure?"))

        ending = run(gjc.program, repo, folder, step)
        if ending == -signal.SIGKILL:
            assert run(gjc.program, repo, folder, None) == 0, step

        result = Delegation.from_json((folder / "task.json").read_bytes())
        (session,) = gjc.sessions()
        roles = [entry["role"] for entry in session.items("transcript.list")]
        assert (result.turn.reply.require(), result.stopped.require()) == ("Fixed.", True), step
        assert (roles.count("user"), len(gjc.calls("submit_question_answer"))) == (1, 1), step
        journals.add(tuple(dict.fromkeys((folder / "events").read_text().splitlines())))
        if ending == 0:
            break

    assert step > 10
    (journal,) = journals
    kinds = [line.split()[1] for line in journal]
    assert kinds.index("question.opened") < kinds.index("turn.completed")
