"""A runner that is a process: Hermes, or any command."""

from __future__ import annotations

import codecs
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import uninterrupted
from gjc_sdk.afk.checkout import environment
from gjc_sdk.afk.choice import RUN_MODE
from gjc_sdk.afk.family import Family
from gjc_sdk.afk.verdict import Tail
from gjc_sdk.afk.watchdog import Job, Run, Watchdog
from gjc_sdk.errors import SetupError
from gjc_sdk.transport.process import Child

# Not `hermes -z`, which exits 0 when the model fails and lets TERMINAL_CWD move the work.
_UNATTENDED = ("chat", "-Q", "--yolo", "--source", "tool")


class CommandRunner(NamedTuple):
    argv: Sequence[str]
    is_hermes: bool = False

    async def run(self, job: Job) -> Run:
        run, family, is_over = Run(), Family(), False
        # Hermes prints only at the end.
        watchdog = Watchdog(job.limits, run.message, minds_silence=not self.is_hermes)

        def listener(tail: Tail) -> Callable[[bytes], None]:
            decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")

            def hear(data: bytes) -> None:
                job.log.write(data)
                # What a process says as it is being ended neither gives nor voids a verdict.
                if not is_over:
                    tail.add(decoder.decode(data))
                    watchdog.notice()

            return hear

        child = Child(listener(run.message), listener(run.complaints))
        try:
            await self._start(child, job, family.mark)
            if child.pid is not None:
                family.found(child.pid)
            if ending := await watchdog.watch(child.exited, family.keep_track):
                run.ending = ending
            else:
                run.exit_code = await child.finished()
        finally:
            is_over = True
            await uninterrupted(_end(child, family, run))
        return run

    async def _start(self, child: Child, job: Job, mark: str) -> None:
        program, *arguments = self.argv
        if self.is_hermes:
            arguments += [f"--query={job.prompt}"]
        env = environment() | {
            mark: "1",
            "PWD": str(job.worktree),
            "RED_AFK_WORKSPACE": str(job.worktree),
            "RED_AFK_RUN_MODE_RESOLVED": RUN_MODE,
        }
        # Looked up from here, since in the worktree a relative path would mean another file.
        found = shutil.which(Path(program).expanduser() if program.startswith("~/") else program)
        if found is None:
            raise self._missing("it was not found, or is not executable")
        try:
            await child.start([str(Path(found).absolute()), *arguments], cwd=job.worktree, env=env)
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


def hermes_runner(program: Sequence[str], arguments: Sequence[str]) -> CommandRunner:
    return CommandRunner([*program, *_UNATTENDED, *arguments], is_hermes=True)


async def _end(child: Child, family: Family, run: Run) -> None:
    try:
        if child.pid is not None and not await family.end():
            run.stopped = False
            run.warnings.append("A process that the runner started may still be running.")
    finally:
        await child.stop()
