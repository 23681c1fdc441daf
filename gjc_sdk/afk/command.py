"""A runner that is a process: Hermes, or any command."""

from __future__ import annotations

import codecs
import hashlib
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, NamedTuple

import attrs

from gjc_sdk._base.files import read_text, write_atomically
from gjc_sdk._base.paths import program_path
from gjc_sdk._base.records import Document
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline, uninterrupted
from gjc_sdk.afk.attempt import RUN_MODE
from gjc_sdk.afk.checkout import Worktree
from gjc_sdk.afk.job import Assignment, Run, Watchdog
from gjc_sdk.afk.processes import ProcessTree
from gjc_sdk.afk.verdict import OutputTail, limit_after_exit
from gjc_sdk.core import Child, Judgement, Status, git_environment, started_at
from gjc_sdk.errors import SetupError, UsageError

# Not `hermes -z`, which exits 0 when the model fails and lets TERMINAL_CWD move the work.
HERMES_CHAT = ("chat", "-Q", "--yolo", "--source", "tool")
# Otherwise, after an edit that failed once, Hermes adds a notice below the sentinel.
_HERMES_VARIABLES = {"HERMES_FILE_MUTATION_VERIFIER": "0"}

_STARTED = "gjc-sdk-runner.json"


@attrs.frozen
class _Started(Document):
    """The runner's process, by which the next attempt finds it after a kill."""

    schema: ClassVar[str] = "gjc-sdk.afk-runner"

    pid: int
    at: float


class CommandRunner(NamedTuple):
    argv: Sequence[str]
    is_hermes: bool = False

    async def run(self, job: Assignment) -> Run:
        if self.is_hermes:
            _refuse_own_worktree(self.argv)
        message, stderr = OutputTail(), OutputTail()
        processes, is_over = ProcessTree(_mark(job.worktree)), False
        # Hermes prints only at the end.
        watchdog = Watchdog(job.limits, message, minds_silence=not self.is_hermes)

        def listener(tail: OutputTail) -> Callable[[bytes], None]:
            decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")

            def hear(data: bytes) -> None:
                job.log.write(data)
                # What a process says as it is being ended neither gives nor voids a verdict.
                if not is_over:
                    tail.add(decoder.decode(data))
                    watchdog.notice()

            return hear

        child = Child(listener(message), listener(stderr))
        record = job.worktree.git_dir / _STARTED
        try:
            await self._start(child, job, processes.mark)
            if child.pid and (at := started_at(child.pid)):
                with suppress(OSError):  # The mark alone finds nearly every runner.
                    write_atomically(record, _Started(child.pid, at).to_json().encode())
            processes.group = child.pid
            if end := await watchdog.watch(child.exited, processes.keep_track):
                run = Run(end=end, message=message, stderr=stderr)
            else:
                run = _exited(await child.finished(), message, stderr)
                # A command in the background may still be committing, and gets the same grace.
                grace = job.limits.grace if message.claim else 0
                is_over = True
                run = attrs.evolve(run, cut_off=await processes.outlasting(Deadline(grace)))
        finally:
            is_over = True
            leftover = await uninterrupted(_end(child, processes, record), to_the_end=True)
        return attrs.evolve(run, leftover=leftover)

    async def _start(self, child: Child, job: Assignment, mark: str) -> None:
        (program, *arguments), cwd = self.argv, job.worktree.path
        env = git_environment() | {
            mark: "1",
            "PWD": str(cwd),
            "RED_AFK_WORKSPACE": str(cwd),
            "RED_AFK_RUN_MODE_RESOLVED": RUN_MODE,
        }
        if self.is_hermes:
            arguments += [f"--query={job.prompt}"]
            env |= _HERMES_VARIABLES
        # Looked up from here, since in the worktree a relative path would mean another file.
        found = shutil.which(program_path(program))
        if found is None:
            raise self._missing("it was not found, or is not executable")
        try:
            await child.start([str(Path(found).absolute()), *arguments], cwd=cwd, env=env)
        except OSError as error:
            raise self._missing(error.strerror) from None
        if not self.is_hermes:
            child.write(job.prompt.encode())
        child.close_stdin()

    def _missing(self, cause: object) -> SetupError:
        advice = (
            "Install Hermes, or name it with HERMES_BIN, --hermes or hermes=."
            if self.is_hermes
            else "A runner is hermes, gjc, or a program that reads a prompt on stdin."
        )
        return SetupError(
            "runner_missing", f"Cannot run {excerpt(self.argv[0])}: {cause}. {advice}"
        )


def _exited(code: int, message: OutputTail, stderr: OutputTail) -> Run:
    if limit := limit_after_exit(code, message, stderr):
        end = limit.end
    elif code != 0:
        end = Judgement(Status.FAILED, "exit_code", f"The runner exited with {code}.")
    else:
        end = Judgement(Status.SUCCEEDED)
    return Run(
        end=end,
        message=message,
        stderr=stderr,
        text=message.whole,
        resets_at=limit.resets_at if limit else None,
        exit_code=code,
    )


async def _end(child: Child, processes: ProcessTree, record: Path) -> str | None:
    """End the runner's processes. Returns a warning if one may be left."""
    try:
        if child.pid is not None and not await processes.end():
            return "A process that the runner started may still be running."
        with suppress(OSError):
            record.unlink()
        return None
    finally:
        await child.stop()


def _mark(worktree: Worktree) -> str:
    # One name for each worktree, so that an attempt inside another carries both.
    return f"GJC_SDK_ATTEMPT_{hashlib.sha256(bytes(worktree.git_dir)).hexdigest()[:32].upper()}"


def refuse_if_running(worktree: Worktree) -> None:
    """Refuse a worktree in which the processes of an earlier attempt still run."""
    processes = ProcessTree(_mark(worktree))
    with suppress(UsageError):
        started = _Started.from_json(read_text(worktree.git_dir / _STARTED, limit=1024))
        if abs((started_at(started.pid) or 0) - started.at) < 2:
            processes.group = started.pid
    if pids := " ".join(str(process.pid) for process in processes.living()):
        raise worktree.in_use(f"Let its processes finish, or end them with: kill {pids}")


def _refuse_own_worktree(argv: Sequence[str]) -> None:
    """Hermes can work in a worktree of its own, which it then deletes. No flag turns that off."""
    if {"-w", "--worktree"} & set(argv):
        cause, advice = "its argument --worktree", "Leave that argument out."
    elif config := _config_with_worktree(argv):
        cause = f"`worktree: true` in {config}"
        advice = "Set that to false, or name another profile with --hermes-arg=--profile=NAME."
    else:
        return
    raise SetupError(
        "hermes_own_worktree",
        f"Because of {cause}, Hermes would work in a worktree of its own, and could delete it "
        f"afterwards with its commits. Nothing was started. {advice}",
    )


def _config_with_worktree(argv: Sequence[str]) -> Path | None:
    """Look in the administrator's configuration, and in that of the profile in use."""
    from gjc_sdk.hermes.settings import YamlSettings, effective_home  # Slow to load.

    configs = [Path(os.environ.get("HERMES_MANAGED_DIR") or "/etc/hermes", "config.yaml")]
    words = [part for word in argv for part in word.split("=", 1)]
    name = next((words[i + 1] for i, w in enumerate(words[:-1]) if w in ("-p", "--profile")), None)
    if "--ignore-user-config" not in argv:
        configs.append(effective_home(profile=name) / "config.yaml")
    return next((path for path in configs if YamlSettings(path).data.get("worktree")), None)
