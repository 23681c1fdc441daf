"""The process that runs the checks. It reads one job, and prints one JSON line for each event."""

from __future__ import annotations

import asyncio
import json
import os
import shlex
import socketserver
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import attrs

from gjc_sdk import GjcError, SetupError, TransportName
from gjc_sdk._base.records import to_plain
from gjc_sdk._base.time import Deadline
from gjc_sdk.selftest.case import Case, Check, MismatchError, Scripts
from gjc_sdk.selftest.checks import CHECKS
from gjc_sdk.selftest.report import CheckResult, Verdict
from gjc_sdk.selftest.scratch import Scratch
from gjc_sdk.testing import ScriptedModel
from gjc_sdk.transport.dialect import Dialect
from gjc_sdk.transport.program import Program

TRANSPORTS: tuple[TransportName, ...] = ("cli", "resident")

# A session takes about 300 MB, and much of a check's time is spent waiting.
_AT_ONCE = 3


@attrs.frozen(kw_only=True)
class Job:
    """What the supervisor asks for."""

    root: str
    gjc: tuple[str, ...]
    names: tuple[str, ...]
    record: bool
    timeout: float


def runs_of(names: tuple[str, ...]) -> list[tuple[Check, TransportName | None]]:
    """Pair each check with each of its transports."""
    return [
        (check, transport)
        for check in map(CHECKS.__getitem__, names)
        for transport in (TRANSPORTS if check.on_transports else (None,))
    ]


@attrs.frozen
class _Run:
    job: Job
    scratch: Scratch
    scripts: Scripts
    dialect: Dialect

    def result_of(self, check: Check, transport: TransportName | None) -> CheckResult:
        result = CheckResult(
            name=check.name, transport=transport, result=Verdict.PASS, claim=check.claim
        )
        for flag in ("has_cli" if transport == "cli" else None, check.needs):
            if flag and not getattr(self.dialect, flag):
                lacks = "the cli transport" if flag == "has_cli" else "this ability"
                reason = f"GJC {self.dialect.name} lacks {lacks}."
                return attrs.evolve(result, result=Verdict.UNSUPPORTED, reason=reason)
        started = time.monotonic()
        with ExitStack() as cleanup:
            try:
                check.run(self._case(check, transport, cleanup))
            except Exception as error:  # noqa: BLE001  # Whatever it is, the claim is not shown.
                found = _mismatch(error)
                result = attrs.evolve(
                    result,
                    result=Verdict.FAIL,
                    subject=found.subject,
                    expected=found.expected,
                    got=found.got,
                    unsafe=check.unsafe,
                )
        return attrs.evolve(result, seconds=round(time.monotonic() - started, 1))

    def _case(self, check: Check, transport: TransportName | None, cleanup: ExitStack) -> Case:
        name = f"{check.name}.{transport}" if transport else check.name
        repo = self.scratch.home / name / "shop"
        repo.mkdir(parents=True)
        case = Case(
            repo=repo,
            program=self._launcher(repo.with_name("gjc"), name),
            transport=transport or "auto",
            dialect=self.dialect,
            timeout=self.job.timeout,
            scratch=self.scratch,
            scripts=self.scripts,
            cleanup=cleanup,
        )
        (repo / "cart.py").write_text("total = 1\n")
        (repo / ".gitignore").write_text(".gjc/\n.worktrees/\n")
        case.git("init", "--quiet")
        case.git("symbolic-ref", "HEAD", "refs/heads/main")
        case.git("add", ".")
        case.git("commit", "--quiet", "--message", "Start")
        return case

    def _launcher(self, path: Path, name: str) -> Path:
        argv = list(self.job.gjc)
        if self.job.record:
            (log := self.scratch.taps / name).mkdir(parents=True)
            argv[:0] = [sys.executable, "-IS", str(Path(__file__).with_name("tap.py")), str(log)]
        path.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n'))
        path.chmod(0o755)
        return path


def _mismatch(error: Exception) -> MismatchError:
    if isinstance(error, MismatchError):
        return error
    got = f"{error.code}: {error.message}" if isinstance(error, GjcError) else repr(error)
    return MismatchError("the check's calls", "no error", got)


class _Refuser(socketserver.StreamRequestHandler):
    """A proxy that passes nothing on, for whatever a newer GJC may look up on the web."""

    def handle(self) -> None:
        target = b"".join(self.rfile.readline(300).split()[1:2]).decode("ascii", "replace")
        _tell(warning=f"GJC tried to reach {target.partition('?')[0]}, and was refused.")
        self.wfile.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")


def _tell(**event: Any) -> None:
    sys.stdout.write(json.dumps(event) + "\n")
    sys.stdout.flush()


def _work(job: Job, scratch: Scratch) -> None:
    proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Refuser)
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    scratch.enter(f"http://127.0.0.1:{proxy.server_address[1]}")
    scripts = Scripts()
    with ScriptedModel(scripts) as model, ThreadPoolExecutor(_AT_ONCE) as pool:
        model.configure_gjc(scratch.agent_dir)
        version, dialect = asyncio.run(_identify(job, scratch))
        _tell(gjc_version=version, dialect=dialect.name)
        run = _Run(job, scratch, scripts, dialect)
        runs = runs_of(job.names)
        together = [pool.submit(run.result_of, *each) for each in runs if not each[0].alone]
        for done in as_completed(together):
            _tell(check=to_plain(done.result()))
        for check, transport in runs:
            if check.alone:
                _tell(check=to_plain(run.result_of(check, transport)))


async def _identify(job: Job, scratch: Scratch) -> tuple[str | None, Dialect]:
    program = Program(job.gjc, cwd=scratch.home)
    version = await program.version(Deadline(job.timeout))
    if version is None:
        raise SetupError(
            "gjc_incompatible",
            f"`{shlex.join(job.gjc)} --version` gives no version of GJC when it is run with an "
            "empty home directory. If it is a version manager's shim, name GJC itself with --gjc.",
        )
    return version, program.dialect_so_far


def _clean_up_if_orphaned(scratch: Scratch) -> None:
    os.read(sys.stdin.fileno(), 1)  # It returns only when the supervisor is gone.
    # The checks run on meanwhile, and must not be able to start another GJC.
    for launcher in scratch.home.glob("*/gjc"):
        launcher.unlink(missing_ok=True)
    scratch.remove()
    os._exit(1)


def main() -> None:
    job = Job(**json.loads(sys.stdin.readline()))
    scratch = Scratch(Path(job.root))
    guard = threading.Thread(target=_clean_up_if_orphaned, args=[scratch])
    guard.start()
    try:
        _work(job, scratch)
    except GjcError as error:
        _tell(error=[error.code, error.message])
    except Exception as error:  # noqa: BLE001  # The supervisor waits for a last word.
        _tell(error=["internal", f"The selftest could not go on: {error!r}"])
    else:
        _tell(done=True)


if __name__ == "__main__":
    main()
