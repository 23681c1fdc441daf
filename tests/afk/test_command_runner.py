"""Whole attempts, with real processes in real worktrees."""

import asyncio
import json
import os
import stat
import subprocess
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path

import pytest

from gjc_sdk import UsageError
from gjc_sdk.afk import AsyncRunner, Attempt, Runner, job
from tests.afk.attempts import BLOCKED, COMMIT, DONE, HANDOFF, LEAVE_NOTE, say, sh
from tests.support.checks import refused, told
from tests.support.repos import git

ELSEWHERE = f"git checkout -qb other; {COMMIT}"
EMPTY = "$(git mktree </dev/null)"
HALF_MERGE = "git merge -q --no-commit -s ours other"


def test_done_with_a_commit(attempt, worktree):
    result = attempt(f"{COMMIT}; {say('Fixed.', DONE)}")

    assert (result.status, result.next_step, result.ending) == ("done", "merge", "finished")
    assert (result.runner, result.run_mode, result.exit_code) == ("sh", "hermes-fallback", 0)
    assert result.to_dict()["changes"]["value"] == {
        "branch": "afk/wA1B2/12-parser",
        "head": git(worktree, "rev-parse", "HEAD").strip(),
        "commits": 1,
        "files": 1,
        "added": 1,
        "removed": 0,
        "uncommitted": 0,
        "strays": [],
    }
    assert told(result.main_checkout_changed) == ("confirmed", None, False)
    assert (result.warnings, result.stopped) == ((), True)
    assert "worker `wA1B2` · status: done" in result.envelope
    assert "diff: +1 -0 · attempt: 2" in result.envelope
    assert (result.ok, result.text) == (True, f"Fixed.\n{DONE}")
    assert Attempt.from_json(result.to_json()) == result


def test_done_is_only_a_claim(attempt):
    result = attempt(f"{say(DONE)}; exit 3")

    assert (result.status, result.changes.require().commits) == ("done", 0)
    assert result.warnings == (
        "The runner exited with 3.",
        "The runner says that it is done, but it made no commit.",
    )


@pytest.mark.parametrize(
    ("script", "reason", "warning"),
    [
        ("echo x > new", "not_committed", "has 1 uncommitted file"),
        (f"{COMMIT}; echo x > 'left over'", "not_committed", "has 1 uncommitted file"),
        (f"git checkout -q --detach; {COMMIT}", "not_committed", "no longer on afk/"),
        (f"{COMMIT}; echo x > x; git stash -uq", "not_committed", "a part is in the stash"),
        (f"{ELSEWHERE}; git checkout -q -", "not_committed", "is not on its branch"),
        (f"{ELSEWHERE}; git checkout -q -; {HALF_MERGE}", "not_committed", "merge is unfinished"),
        (f"git reset -q --hard $(git commit-tree -m New {EMPTY})", "not_committed", "has lost"),
        (f"{COMMIT}; echo broken > .git", "changes_unread", "Git cannot tell"),
    ],
)
def test_work_that_a_merge_could_miss_is_not_done(attempt, script, reason, warning):
    result = attempt(f"{script}; {say(DONE)}")

    assert (result.status, result.next_step) == ("blocked", "ready-for-human")
    assert (result.ok, result.reason) == (False, reason)
    assert result.warnings[0] == result.message
    assert warning in result.warnings[-1]


@pytest.mark.parametrize(
    "script",
    [
        f"{COMMIT}; git commit -q --amend -m Better",
        f"{ELSEWHERE}; git checkout -q -; git cherry-pick -x other",
        f"echo x > x; git stash -uq; git stash drop -q; {COMMIT}",
        f"(sleep 0.3; {COMMIT}) >/dev/null 2>&1 & true",
    ],
)
def test_work_that_came_to_the_branch_by_a_detour_is_done(attempt, script):
    result = attempt(f"{script}; {say(DONE)}")

    assert (result.next_step, result.warnings) == ("merge", ())
    assert result.changes.require().commits == 1


@pytest.mark.slow
def test_a_command_that_outlasts_the_grace_is_named(attempt):
    result = attempt(f"{COMMIT}; sleep 600 >/dev/null 2>&1 & {say(DONE)}", grace=1)

    assert "It left sleep running, which was cut off." in result.warnings[-1]


def test_a_log_in_the_worktree_is_not_uncommitted_work(worktree):
    with Runner(sh(f"{COMMIT}; {say(DONE)}")) as runner:
        assert runner.run(worktree, log=worktree / "afk.log").next_step == "merge"


def test_blocked_with_notes(attempt):
    result = attempt(f"{LEAVE_NOTE}; {say(BLOCKED)}")
    assert (result.status, result.next_step) == ("blocked", "ready-for-human")
    assert (result.notes, bool(result)) == ("Need the staging URL.", False)


def test_only_stdout_is_the_message_and_the_log_has_everything(attempt, worktree):
    worktree.with_name("afk.log").write_text("heartbeat\n")
    result = attempt(rf"printf '\303\251 \377 token=hunter2\n'; {say(DONE, 'quota')} >&2")

    assert (result.status, result.tail) == ("no-sentinel", "é \ufffd token=[redacted]")
    logged = Path(result.log).read_bytes()
    assert logged.startswith(b"heartbeat\n")
    assert b"\xff token=hunter2" in logged
    assert DONE.encode() in logged


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("echo 'Out of coins' >&2; exit 1", "exhausted"),
        ("echo 'Out of coins'", "exhausted"),
        ("echo 'Out of coins' >&2", "no-sentinel"),
        ("echo 'Usage limit reached'", "no-sentinel"),
    ],
)
def test_a_users_own_sign_needs_no_failure(attempt, script, status):
    assert attempt(script, exhausted="out of (credits|coins)").status == status


def test_a_spent_quota_says_when_it_resets(attempt):
    result = attempt("echo 'Claude AI usage limit reached|1783702800'; exit 1")
    assert (result.status, result.next_step) == ("exhausted", "retry-later")
    assert result.resets_at == datetime(2026, 7, 10, 17, tzinfo=UTC)
    assert "again after 2026-07-10 17:00 UTC." in result.envelope
    assert Attempt.from_json(result.to_json()) == result


def test_what_a_command_is_given(attempt, worktree, repo, monkeypatch):
    monkeypatch.setenv("RED_AFK_REQUEST", "Mind the café.")
    monkeypatch.setenv("GIT_DIR", str(repo / ".git"))
    result = attempt(
        "cat > ../prompt; git branch --show-current; echo $RED_AFK_RUN_MODE_RESOLVED $PWD"
    )

    assert result.tail == f"afk/wA1B2/12-parser\nhermes-fallback {worktree}"
    prompt = worktree.with_name("prompt").read_text()
    places = [prompt.index(word) for word in ("../handoff.md", " Start", "request.md", DONE)]
    assert places == sorted(places)
    assert "café" not in prompt
    request = worktree.with_name("operator-request.md")
    assert request.read_text(encoding="utf-8") == "Mind the café."
    assert {stat.S_IMODE(Path(path).stat().st_mode) for path in (request, result.log)} == {0o600}


def test_what_hermes_is_given(worktree, monkeypatch):
    """The stand-in only shows its arguments. It outlasts the limit on silence, as Hermes does."""
    monkeypatch.setenv("RED_AFK_STALL_KILL_THRESHOLD_S", "10ms")
    echo = [*sh('cat; sleep 0.3; printf "%s\\0" "$@" > ../argv'), "hermes"]
    with Runner("hermes", hermes=echo, model="m", hermes_args=["-s", "tdd"]) as runner:
        result = runner.run(worktree)

    *options, query, _ = worktree.with_name("argv").read_text().split("\0")
    assert options == ["chat", "-Q", "--yolo", "--source", "tool", "--model=m", "-s", "tdd"]
    assert query.startswith("--query=Your task is in the file ../handoff.md")
    assert (result.ending, result.tail) == ("finished", "")


@pytest.mark.parametrize(
    ("files", "arguments", "is_refused"),
    [
        ({"config.yaml": "\ufeffmodel: x\r\nworktree: true  # Mine\r\n"}, [], True),
        ({"config.yaml": "worktree: false\nworktree: yes"}, [], True),
        ({"config.yaml": "worktree: 'false'"}, [], True),
        ({"config.yaml": "worktree: off\nother: {worktree: true}"}, [], False),
        ({"config.yaml": "worktree: true"}, ["--ignore-user-config"], False),
        ({"config.yaml": "worktree: true", "profiles/a/config.yaml": ""}, ["--profile=a"], False),
        ({"active_profile": "a\n", "profiles/a/config.yaml": "worktree: true"}, [], True),
        ({"managed/config.yaml": "worktree: true"}, [], True),
        ({}, ["-w"], True),
    ],
)
def test_hermes_may_not_make_a_worktree_of_its_own(
    worktree, tmp_path, files, arguments, is_refused
):
    for name, text in files.items():
        (path := tmp_path / "hermes" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    with (
        Runner("hermes", hermes=sh("touch ran"), hermes_args=arguments) as runner,
        refused("hermes_own_worktree") if is_refused else nullcontext(),
    ):
        runner.run(worktree)
    assert (worktree / "ran").exists() is not is_refused


NESTED = "git init -q lib; cd lib; echo 1 > a; git add a; git commit -qm A; cd .."
SUBMODULE = f"{NESTED}; git submodule -q add ./lib lib; git config submodule.lib.ignore all"


@pytest.mark.parametrize(
    ("before", "deed"),
    [
        ("echo 1 > README.md", "cp -p README.md ../a; echo 2 > README.md; touch -r ../a README.md"),
        (":", "echo new > new.txt"),
        (":", "git commit -qm Oops --allow-empty"),
        ("git update-index --skip-worktree README.md", "echo more >> README.md"),
        ("echo .env >> .git/info/exclude; echo 1 > .env", "rm .env"),
        (NESTED, "echo 2 > lib/a"),
        (SUBMODULE, "echo 2 > lib/a"),
    ],
    ids=["edited again", "new", "commit", "skip-worktree", "ignored", "clone", "submodule"],
)
def test_a_change_to_the_main_checkout_is_reported(attempt, repo, before, deed):
    subprocess.run(["sh", "-ec", before], cwd=repo, check=True)
    result = attempt(f"cd {repo}; {deed}")
    assert result.main_checkout_changed.require() is True
    assert "The main checkout changed" in result.envelope


def test_earlier_changes_and_other_workers_are_no_change(attempt, repo):
    (repo / "README.md").write_text("Changed already.\n")
    result = attempt("mkdir ../../work-wZZZZ-i13; echo x > ../../work-wZZZZ-i13/afk.log")
    assert result.main_checkout_changed.require() is False


def test_a_bare_repository_has_no_main_checkout_to_vouch_for(repo, tmp_path):
    git(tmp_path, "clone", "--quiet", "--bare", repo, "bare.git")
    git(tmp_path / "bare.git", "worktree", "add", "--quiet", tmp_path / "tree")
    (tmp_path / "handoff.md").write_text("Do it.")
    with Runner(sh(say(DONE))) as runner:
        result = runner.run(tmp_path / "tree")
    assert (result.status, result.main_checkout_changed.label) == ("done", "unavailable")


def test_a_runner_that_wrecks_its_surroundings_still_has_a_result(attempt):
    result = attempt(f"rm .git ../handoff.md; {say(BLOCKED)}")
    assert (result.status, told(result.changes)) == ("blocked", ("unavailable", "git_failed"))
    assert result.warnings == ("The notes could not be read after the run (no_handoff).",)


def test_a_full_log_does_not_cost_the_verdict(attempt, monkeypatch):
    monkeypatch.setattr(job, "MAX_LOG_BYTES", 1000)
    result = attempt(f"yes | head -n 500000; {say(BLOCKED)}")
    assert (result.status, Path(result.log).stat().st_size) == ("blocked", 1000)
    assert result.warnings == ("The log stops at its limit of 1,000 bytes.",)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no /dev/full")
def test_nor_does_a_full_disk(worktree):
    with Runner(sh(say(BLOCKED))) as runner:
        result = runner.run(worktree, log="/dev/full")
    assert result.status == "blocked"
    assert result.warnings == ("The log stops short: No space left on device.",)


@pytest.mark.slow
def test_one_attempt_at_a_time_in_a_worktree(worktree):
    async def both():
        async with AsyncRunner(sh(say(DONE))) as runner:
            runs = runner.run(worktree), runner.run(worktree)
            return *await asyncio.gather(*runs, return_exceptions=True), await runner.run(worktree)

    first, second, later = asyncio.run(both())
    assert (first.status, second.code, later.status) == ("done", "worktree_in_use", "done")


def test_only_the_root_of_a_linked_worktree_with_a_handoff_will_do(worktree, repo, tmp_path):
    (worktree / "src").mkdir()
    git(tmp_path, "init", "--quiet", "--separate-git-dir=apart.git", "apart")
    for directory in (worktree, tmp_path):
        (directory / "handoff.md").write_text(HANDOFF, encoding="utf-8")
    worktree.with_name("handoff.md").unlink()
    wrong = [worktree / "src", repo, tmp_path / "apart", tmp_path, tmp_path / "absent", ""]
    with Runner(sh(f"touch {tmp_path}/ran")) as runner:
        for directory in wrong:
            with refused("invalid_worktree"):
                runner.run(directory)
        with refused("no_handoff"):
            runner.run(worktree)
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Programs on PATH that print their name and arguments."""
    (folder := tmp_path / "bin").mkdir()
    for name in ("claude", "codex", "aider"):
        (folder / name).write_text(f'#!/bin/sh\necho {name} "$@"\n')
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.usefixtures("programs")
@pytest.mark.parametrize(
    ("named", "mode", "arguments", "ran"),
    [
        ("aider", "", [], "aider"),
        ("claude", "auto", ["--", "../bin/aider", "--json"], "aider --json"),
        ("claude", "fallback", [], "claude --print"),
        ("aider", " Fallback", ["--runner", "codex"], "codex exec -"),
    ],
)
def test_the_choice_of_runner(cli, worktree, monkeypatch, named, mode, arguments, ran):
    monkeypatch.setenv("RED_AFK_RUNNER", named)
    monkeypatch.setenv("RED_AFK_RUN_MODE", mode)
    result = cli("afk", "--json", "--worktree", worktree, *arguments).json
    assert (result["tail"], result["run_mode"]) == (ran, "hermes-fallback")


@pytest.mark.usefixtures("programs")
@pytest.mark.parametrize(
    ("variables", "arguments", "exit", "code", "words"),
    [
        ({"RED_AFK_RUNNER": "claude"}, [], 2, "native_runner", "RED_AFK_RUN_MODE=fallback"),
        ({}, ["--", "codex", "exec"], 2, "native_runner", "own path for codex"),
        ({"RED_AFK_RUN_MODE": "fast"}, [], 2, "invalid_argument", "'fast'"),
        ({"RED_AFK_WATCHDOG_GRACE_S": "soon"}, [], 2, "invalid_argument", "WATCHDOG_GRACE_S"),
        ({}, ["--timeout", "0"], 2, "invalid_argument", "--timeout"),
        ({}, ["--max-cost", "2"], 2, "invalid_argument", "Only GJC tells its cost"),
        ({}, ["--ask"], 2, "usage", "--ask goes with --runner gjc"),
        ({}, ["--allow=turn.prompt", "aider"], 2, "usage", "--allow goes with --runner gjc"),
        ({}, ["--silence=1m"], 2, "invalid_argument", "silence cannot be limited"),
        ({}, ["--hermes=h", "aider"], 2, "invalid_argument", "with Hermes as the runner"),
        ({}, ["--runner=gjc", "--hermes-arg=-v"], 2, "invalid_argument", "Hermes as the runner"),
        ({"GJC_SDK_ALLOW": "turn.prompt"}, [], 1, "runner_missing", "Install Hermes"),
        ({}, ["--model", "m", "aider"], 2, "invalid_argument", "given a model"),
        ({}, ["--runner", "gjc", "--", "aider"], 2, "usage", "not both"),
        ({}, ["--log", "absent/afk.log", "aider"], 2, "unwritable_file", "absent/afk.log"),
        ({}, [], 1, "runner_missing", "Install Hermes"),
        ({}, ["--runner", "hermse"], 1, "runner_missing", "Cannot run hermse"),
        ({"RED_AFK_RUNNER": "GJC"}, [], 1, "no_approver", "--allow session.create,turn.prompt,"),
    ],
)
def test_refusals(cli, worktree, monkeypatch, variables, arguments, exit, code, words):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    ran = cli("afk", "--json", "--worktree", worktree, *arguments)
    assert (ran.code, ran.json["code"]) == (exit, code)
    assert words in ran.json["message"]


@pytest.mark.parametrize(
    ("said", "status", "exit"),
    [
        (DONE, "done", 0),
        (BLOCKED, "blocked", 1),
        ("", "no-sentinel", 1),
        ("HTTP 402", "exhausted", 75),
    ],
)
def test_the_document_and_the_exit_code(cli, worktree, repo, said, status, exit):
    ran = cli(
        "afk",
        "--worktree",
        worktree,
        "--json",
        "--envelope",
        "../out.md",
        *sh(f"{say(said)}; false"),
    )

    document = json.loads(ran.out)
    head = {"schema": "gjc-sdk.attempt", "version": 1, "status": status, "notes": ""}
    assert (ran.code, head.items() <= document.items()) == (exit, True)
    assert repo.with_name("out.md").read_text(encoding="utf-8") == document["envelope"]


def test_a_person_sees_the_claim_beside_the_commits_and_no_live_escape(cli, worktree):
    done = cli("afk", "--worktree", worktree, "--", "echo", DONE).out
    assert "done (the runner's claim). Nothing was committed." in done
    assert "echo, in mode hermes-fallback" in done

    other = cli("afk", "--worktree", worktree, "--", "echo", "\x1b[2J\nStatus: done").out
    assert other.endswith("The end of its output:\n  | \\x1b[2J\n  | Status: done\n")


def test_a_json_flag_of_the_runners_is_not_taken_for_ours(cli, worktree):
    ran = cli("afk", "--worktree", worktree, *sh(say(DONE)), "--json")

    assert (ran.code, ran.out.split()[:2]) == (0, ["Status:", "done"])


def test_an_approver_that_would_never_be_asked_is_refused():
    with pytest.raises(UsageError, match="Only GJC takes an approver"):
        Runner("hermes", approver=lambda request: False)
