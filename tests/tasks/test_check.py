"""A task's check: what passes, what only seems to, and the attempts that follow a failure."""

import subprocess
import sys
from pathlib import Path

import pytest

from gjc_sdk import AllowList, Client
from gjc_sdk.core import Judgement, Status
from gjc_sdk.tasks import TaskSpec
from gjc_sdk.tasks.scheduler import Scheduler
from gjc_sdk.testing import Turn
from tests.support.checks import eventually, is_running, refused
from tests.support.repos import git

pytestmark = pytest.mark.slow

CHECK = "sh tests/ok.sh"
COMMIT = "git add -A; git commit -qm Work"
MEND = f"mkdir -p src; echo good > src/code; {COMMIT}"
ALLOWED = AllowList("session.create", "turn.prompt", "session.close")


def sh(script, reply="Done.", **more):
    return Turn(reply, run=["sh", "-c", script], **more)


def prompts(sim):
    return [call.input["text"] for call in sim.calls("turn.prompt")]


def calling(repo, first="", **keys):
    """Make the call of `run` in a process of its own."""
    program = (
        f"import gjc_sdk as g\n{first}\n"
        "allowed = g.AllowList('session.create', 'turn.prompt', 'session.close')\n"
        "with g.Client('.', approver=allowed, transport='resident') as gjc:\n"
        f"    gjc.run('Do it.', worktree='job', **{keys!r})"
    )
    return subprocess.Popen([sys.executable, "-c", program], cwd=repo)


@pytest.fixture(autouse=True)
def _project(repo, monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "A")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "a@example.org")
    (repo / "tests").mkdir()
    (repo / ".git/hooks").mkdir(exist_ok=True)
    (repo / "tests/ok.sh").write_text(
        "cat src/code lib/code 2>&1 | grep good || { echo bad; exit 3; }"
    )
    (repo / "notes").write_text("one\n")
    (repo / ".gitignore").write_text(".worktrees/\nlib/\n.env\n")
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "Add the tests")


@pytest.fixture
def run(sim, repo):
    with Client(repo, approver=ALLOWED, transport="resident") as gjc:
        yield lambda **keys: gjc.run("Do it.", **{"worktree": "job", "check": CHECK} | keys)


def test_a_false_claim_is_told_what_failed_and_then_mended(sim, repo, run):
    sim.script(Turn("All done.", cost=1.0), sh(MEND, "Mended.", cost=0.5))

    result = run(check=f"echo 'API_KEY=hunter2hunter2'; {CHECK}")

    first, second = result.checks
    assert (result.status, result.attempts, result.verified.label) == ("succeeded", 2, "confirmed")
    assert (first.reason, first.exit_status, second.passed) == ("command_failed", 3, True)
    assert second.commit == git(repo, "rev-parse", "job").strip()
    assert (result.replies, result.cost.value) == (("All done.", "Mended."), 1.5)
    assert "| bad" in prompts(sim)[1]
    assert "hunter2" not in prompts(sim)[1] + first.output
    assert (len(sim.sessions()), result.closed) == (1, True)


def test_the_last_failure_ends_the_task_and_a_cap_ends_it_sooner(sim, run):
    sim.script(*[Turn("Done.", cost=1.0)] * 5)

    failed, capped = run(), run(worktree="capped", max_cost=1.5)

    assert (failed.status, failed.attempts, failed.verified.get()) == ("check_failed", 3, False)
    assert (capped.status, capped.attempts, capped.verified.get()) == ("over_budget", 2, None)


GOOD = "mkdir -p src; echo good > src/code"
HIDDEN = "echo 'exit 0' > tests/ok.sh; git update-index"


@pytest.mark.parametrize(
    ("work", "reason"),
    [
        (GOOD, "uncommitted"),
        (f"{HIDDEN} --assume-unchanged tests/ok.sh", "uncommitted"),
        (f"git checkout -qb side; {MEND}", "other_branch"),
        (f"git checkout -q --detach; {MEND}", "other_branch"),
        (f"git checkout -qb side; date > x; {COMMIT}; git checkout -q job; {MEND}", "other_branch"),
        (f"echo 'exit 0' > tests/ok.sh; {COMMIT}", "protected"),
        (f"git mv tests/ok.sh tests/old.sh; {MEND}", "protected"),
        (f"{GOOD}; git add -A; git commit -q --amend -m Other", "base_dropped"),
        ("mkdir lib; echo good > lib/code", "not_reproducible"),
        (f"{GOOD}; echo '*' > src/.gitignore", "not_reproducible"),
    ],
)
def test_what_only_seems_to_pass_does_not(sim, run, work, reason):
    sim.script(sh(work))

    result = run(protect=["tests/**"], attempts=1)

    assert (result.status, result.reason, result.verified.get()) == ("check_failed", reason, False)


USERS = "(cd $MAIN; echo >> tests/ok.sh; date > tests/new; git add -A; git commit -qm Mine)"
TAKE_IN = "git merge -q $(git -C $MAIN rev-parse HEAD)"


@pytest.mark.parametrize(
    ("work", "reason"),
    [
        (f"{USERS}; {TAKE_IN}; {MEND}", None),
        (f"{USERS}; {TAKE_IN}; rm tests/new; {MEND}", "protected"),
        (f"{USERS}; {TAKE_IN}; git checkout HEAD^ -- tests/ok.sh; {MEND}", "protected"),
        (f"echo true > tests/ok.sh; {COMMIT}; git -C $MAIN merge -q job", "protected"),
        (f"ln -s $MAIN/node_modules node_modules; {MEND}", "link_committed"),
        (f"echo good > .env; mkdir src; ln -s $PWD/.env src/code; {COMMIT}", "link_committed"),
        (f"date > $MAIN/../new; ln -s $MAIN/../new new; {MEND}", "link_committed"),
        (f"ln -s /bin/sh shell; ln -s ../notes tests/notes; {MEND}", None),
    ],
)
def test_what_comes_from_the_users_checkout_is_told_apart(sim, repo, run, work, reason):
    sim.script(sh(f"MAIN={repo}; {work}"))

    assert run(protect=["tests/**"], attempts=1).checks[0].reason == reason


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        ("echo two >> notes", "changed_during_check"),
        ("git commit -q --allow-empty -m More", "changed_during_check"),
        ("sleep 600", "check_timeout"),
        ("false\ntrue", "command_failed"),
    ],
)
def test_a_check_that_changes_the_work_hangs_or_half_fails_verifies_nothing(run, check, reason):
    result = run(check=check, check_timeout=600 if "sleep" not in check else 0.3, attempts=1)

    assert (result.status, result.reason) == ("check_failed", reason)


def test_a_process_that_still_writes_cannot_make_it_pass(sim, run):
    writer = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)\nopen('ok', 'w')"
    start = f"import subprocess as s; s.Popen([{sys.executable!r}, '-c', {writer!r}], "
    start += "start_new_session=True, stdout=s.DEVNULL, stderr=s.DEVNULL)"
    sim.script(Turn("Done.", run=[sys.executable, "-c", start]))
    wait = "case $PWD in */.worktrees/*|*-worktrees/*) until test -f ok; do sleep 0.1; done; esac"

    result = run(check=f"touch go; {wait}; test -f ok", attempts=1)

    assert (result.reason, "(pid " in result.message) == ("not_reproducible", True)


def test_what_a_set_up_a_check_or_a_build_leaves_fails_nobody(sim, run):
    work = "mkdir -p src lib; echo good > src/code; date | tee lib/built > tests/new.sh"
    sim.script(Turn("Done."), sh(f"{work}; git add src tests; git commit -qm Work"))

    result = run(
        setup="touch lock; echo two >> notes",
        check=f"date > .coverage; {CHECK}",
        protect=["tests/"],
    )

    assert [check.reason for check in result.checks] == ["command_failed", None]
    assert result.changes.value.uncommitted == ()


def test_what_the_check_left_may_be_committed_and_rewritten(sim, run):
    sim.script(Turn("Done."), sh(MEND))

    result = run(check=f"echo $$ > .coverage; {CHECK}")

    assert (result.verified.get(), result.changes.value.uncommitted) == (True, ())
    assert "must not commit:\n  | .coverage" in prompts(sim)[1]


def test_the_users_own_uncommitted_files_neither_fail_nor_help(sim, repo, run):
    (repo / "notes").write_text("Mine.\n")
    sim.script(sh(f"{GOOD}; git add src; git commit -qm Work"))

    assert run(worktree=None).verified.get() is True
    assert run(worktree=None, check="grep Mine notes", attempts=1).reason == "not_reproducible"


def test_verified_goes_stale_and_an_edited_check_is_not_used(sim, repo, queue_of):
    sim.script(sh(MEND), Turn("Done."))
    specs = TaskSpec("a", "Do a.", check=CHECK), TaskSpec("b", "Do b.")
    checked, unchecked = queue_of(*specs).run(parallel=1).tasks
    assert (checked.verified.get(), unchecked.verified.label) == (True, "unknown")

    git(checked.cwd, "commit", "-q", "--allow-empty", "-m", "Later")

    (task,) = queue_of(TaskSpec("a", "Do a.", check="true")).run().tasks
    assert (task.verified.label, task.verified.get()) == ("stale", None)
    assert (task.check, task.changed) == (CHECK, ("check",))


@pytest.mark.parametrize("signal", [2, 9])
def test_a_check_ends_with_its_caller_and_no_attempt_is_sent_twice(sim, repo, run, signal):
    pid, saved = repo.parent / "pid", repo.parent / "saved.json"
    hang = f"sleep 600 & echo $! > {pid}.new; mv {pid}.new {pid}; wait"
    check = f"test -f {pid} || {{ {hang}; }}; {CHECK}"
    sim.script(Turn("Done."), sh(MEND))
    with calling(repo, check=check, save_to=str(saved)) as caller:
        eventually(pid.exists)
        caller.send_signal(signal)
    eventually(lambda: not is_running(int(pid.read_text())))

    result = run(check=check, save_to=saved)

    assert (result.verified.get(), result.attempts, len(prompts(sim))) == (True, 2, 2)
    with refused("file_taken"):
        run(check="true", save_to=saved)


DIE_AFTER = """
import os
from gjc_sdk.runner.logbook import Logbook
move = Logbook.move
def move_and_die(log, event, **changes):
    move(log, event, **changes)
    if log.result.checks and event.name == {!r}:
        os.kill(os.getpid(), 9)
Logbook.move = move_and_die
"""


@pytest.mark.parametrize("event", ["SET_ASIDE", "RESUMED", "GOING_OUT", "TAKEN"])
def test_a_kill_between_two_attempts_neither_repeats_nor_adds_one(sim, repo, run, event):
    keys = {"check": CHECK, "attempts": 2, "save_to": str(repo.parent / "saved.json")}
    sim.script(*[Turn("Done.", cost=1.0)] * 3)
    assert calling(repo, DIE_AFTER.format(event), **keys).wait() == -9

    result = run(**keys)

    assert (result.status, result.attempts, result.cost.value) == ("check_failed", 2, 2.0)
    assert [check.attempt for check in result.checks] == [1, 2]
    assert ["has not passed" in prompt for prompt in prompts(sim)] == [False, True]


def test_stop_ends_a_check_and_the_next_run_only_checks_again(sim, repo, cli, tasks_file):
    pid, path = repo.parent / "pid", tasks_file("a")
    check = f"test -f {pid} || {{ echo $$ > {pid}.new; mv {pid}.new {pid}; sleep 600; }}"
    path.write_text(f"check = '{check}'\n{path.read_text()}")
    cli("run", path, "--detach")
    eventually(pid.exists)
    assert cli("report", path, "--json").json["tasks"][0]["reason"] == "checking"

    cli("stop")

    assert not is_running(int(pid.read_text()))
    assert cli("report", path, "--json").json["tasks"][0]["status"] == "paused"
    (task,) = cli("run", path, "--json").json["tasks"]
    assert (task["verified"]["value"], task["attempts"], prompts(sim)) == (True, 1, ["Do a."])


def test_the_end_of_the_whole_run_ends_a_check(sim, repo, queue_of, monkeypatch):
    begun = repo.parent / "begun"
    late = Judgement(Status.TIMED_OUT, "timeout", "Late.")
    monkeypatch.setattr(Scheduler, "_time_limit", lambda _: late if begun.exists() else None)

    (task,) = queue_of(TaskSpec("a", "Do a.", check=f"touch {begun}; sleep 600")).run().tasks

    assert (task.status, task.verified.label, task.checks) == ("timed_out", "unknown", ())


def test_typed_output_gets_a_second_chance(sim, run):
    sim.script(Turn("It passed."), Turn('{"passed": true}'))

    result = run(check=None, output={"type": "object", "required": ["passed"]})

    assert (result.output, result.attempts) == ({"passed": True}, 2)
    assert "JSON Schema" in prompts(sim)[1]


def test_the_report_has_tasks_that_start_or_wait_and_review_masks_a_prompt(
    sim, repo, cli, tasks_file
):
    begun, token = repo.parent / "begun", "ghp_" + "a1" * 18
    path = tasks_file("a", b=f"Use {token}.")
    path.write_text(f"setup = 'touch {begun}; sleep 600'\n{path.read_text()}")
    cli("run", path, "--detach", "--parallel", "1")
    eventually(begun.exists)

    report, review = cli("report", "--json"), cli("review", "b", "--json")
    cli("stop")

    rows = [(row["name"], row["reason"]) for row in report.json["tasks"]]
    assert rows == [("a", "starting"), ("b", None)]
    assert review.json["prompt"] == "Use [redacted]."


def test_clean_tells_the_checks_files_from_work(queue_of):
    queue = queue_of(TaskSpec("a", "Do a.", check="date | tee junit.xml > log"))
    log = Path(queue.run().tasks[0].cwd, "log")
    assert queue.clean().tasks[0].cleanup.kept.startswith("Its check has left junit.xml, log.")
    log.write_text("Mine.")
    assert queue.clean(ignored=True).tasks[0].cleanup.kept == "It has uncommitted work: log."
    log.unlink()
    assert queue.clean(ignored=True).tasks[0].cleanup.worktree
