"""What others can see of a task: its name beside its session, and the processes that it left."""

import sys
from pathlib import Path

import psutil
import pytest

from gjc_sdk.testing import Turn

pytestmark = pytest.mark.slow

SERVE = """
import subprocess as s, sys
server = s.Popen(["sleep", "120"], start_new_session=True, stdout=s.DEVNULL, stderr=s.DEVNULL)
open(sys.argv[1], "w").write(str(server.pid))
"""


def test_a_server_that_outlives_its_task_is_named_and_keeps_the_worktree(sim, queue_of, tmp_path):
    sim.script(Turn("It is up.", run=[sys.executable, "-c", SERVE, str(tmp_path / "pid")]))
    queue = queue_of("preview", "other")

    report = queue.run(parallel=1)
    server = psutil.Process(int((tmp_path / "pid").read_text()))
    try:
        preview, other = queue.clean().tasks
    finally:
        server.kill()

    assert [task.processes for task in report.tasks] == [(f"sleep (pid {server.pid})",), ()]
    assert f"sleep (pid {server.pid})" in report.to_markdown()
    assert f"sleep (pid {server.pid})" in preview.cleanup.kept
    assert (Path(preview.cwd).is_dir(), Path(other.cwd).is_dir()) == (True, False)


def test_the_overview_names_the_task_of_a_session(sim, repo, queue_of, connect, cli):
    own = sim.add_session(repo)
    sim.script(Turn(question="Which?", options=["This", "That"]))
    seen = {}

    def look(_name, _gate):
        seen["rows"] = {row.session_id: row.task for row in connect().overview()}
        seen["ps"] = cli("ps").out

    allow = "session.create,turn.prompt,session.close,workflow.gate_answer"
    (task,) = queue_of("fix/taxes", allow=allow).run(on_question=look).tasks

    assert seen["rows"] == {own.id: None, task.session_id: "fix/taxes"}
    assert "task fix/taxes" in seen["ps"]


def test_another_clients_child_is_not_taken_for_the_tasks(sim, queue_of, tmp_path):
    child = '[sys.executable, "-c", "import time; time.sleep(120)", "mcp-serve", "sdk"]'
    serve = SERVE.replace('["sleep", "120"]', child)
    sim.script(Turn("Done.", run=[sys.executable, "-c", serve, str(tmp_path / "pid")]))

    (task,) = queue_of("a").run().tasks
    psutil.Process(int((tmp_path / "pid").read_text())).kill()

    assert task.processes == ()
