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
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import attrs

from gjc_sdk import Client, GjcError, SetupError, TransportName
from gjc_sdk._base.records import to_plain
from gjc_sdk._base.time import Deadline
from gjc_sdk.core import Dialect, Program
from gjc_sdk.selftest import recording
from gjc_sdk.selftest.case import TRANSPORTS, Case, Check, MismatchError, Scripts
from gjc_sdk.selftest.checks import CHECKS
from gjc_sdk.selftest.report import CheckResult, CheckVerdict
from gjc_sdk.selftest.scratch import Scratch
from gjc_sdk.testing import ScriptedModel

# A session takes about 300 MB, and much of a check's time is spent waiting.
_AT_ONCE = 3
_TELLING = threading.Lock()
_REMOVE = (
    "import pathlib, sys; from gjc_sdk.selftest.scratch import Scratch; "
    "Scratch(pathlib.Path(sys.argv[1])).remove()"
)


@attrs.frozen(kw_only=True)
class CheckJob:
    """What the supervisor asks for."""

    root: str
    gjc: tuple[str, ...]
    names: tuple[str, ...]
    record: bool
    timeout: float


Runs = list[tuple[Check, TransportName | None]]


def runs_of(names: tuple[str, ...]) -> Runs:
    """Pair each check with each of its transports."""
    return [
        (check, transport)
        for check in map(CHECKS.__getitem__, names)
        for transport in (TRANSPORTS if check.transports else (None,))
    ]


def _supported(runs: Runs, dialect: Dialect) -> Runs:
    """Report the runs that this dialect rules out, and return the others."""
    kept = []
    for check, transport in runs:
        if transport == "cli" and not dialect.has_cli:
            reason = f"GJC {dialect.name} lacks the cli transport."
        elif check.needs and not getattr(dialect, check.needs):
            reason = f"GJC {dialect.name} lacks this ability."
        elif transport and transport not in check.transports:
            reason = f"The {transport} transport lacks this ability."
        else:
            kept.append((check, transport))
            continue
        _report(check, transport, CheckVerdict.UNSUPPORTED, reason=reason)
    return kept


def _series_of(runs: Runs) -> list[Runs]:
    """Group the runs that share a session, the longest series first."""
    series: dict[tuple[str, TransportName | None], Runs] = {}
    for check, transport in runs:
        series.setdefault((check.series or check.name, transport), []).append((check, transport))
    return sorted(series.values(), key=len, reverse=True)


@attrs.frozen
class _Run:
    job: CheckJob
    scratch: Scratch
    scripts: Scripts
    dialect: Dialect

    def run_series(self, runs: Runs) -> None:
        case = None
        with ExitStack() as cleanup:
            for check, transport in runs:
                name = f"{check.name}.{transport}" if transport else check.name
                case = case or self._case(name, transport, cleanup)
                if self.job.record:
                    recording.mark(self.scratch.taps / case.repo.parent.name, name)
                if not _passes(check, transport, case):
                    # Its session may be in any state, which must not fail the next check.
                    cleanup.close()
                    case = None

    def _case(self, name: str, transport: TransportName | None, cleanup: ExitStack) -> Case:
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
        path.chmod(0o700)
        return path


def _passes(check: Check, transport: TransportName | None, case: Case) -> bool:
    started, failure = time.monotonic(), {}
    try:
        check.run(case)
    except Exception as error:  # noqa: BLE001  # Whatever it is, the claim is not shown.
        found = _mismatch(error)
        failure = {"subject": found.subject, "expected": found.expected, "got": found.got}
        failure["unsafe"] = check.unsafe
    verdict = CheckVerdict.FAIL if failure else CheckVerdict.PASS
    _report(check, transport, verdict, seconds=round(time.monotonic() - started, 1), **failure)
    return not failure


def _report(check: Check, transport: str | None, verdict: CheckVerdict, **details: Any) -> None:
    result = CheckResult(
        name=check.name, transport=transport, result=verdict, claim=check.claim, **details
    )
    _tell(check=to_plain(result))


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
    with _TELLING:
        sys.stdout.write(json.dumps(event) + "\n")
        sys.stdout.flush()


def _work(job: CheckJob, scratch: Scratch) -> None:
    proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Refuser)
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    scratch.enter(f"http://127.0.0.1:{proxy.server_address[1]}")
    scripts = Scripts()
    with ScriptedModel(scripts) as model, ThreadPoolExecutor(_AT_ONCE) as pool:
        model.configure_gjc(scratch.agent_dir)
        version, dialect = asyncio.run(_identify(job, scratch))
        _tell(gjc_version=version, dialect=dialect.name)
        run = _Run(job, scratch, scripts, dialect)
        runs = _supported(runs_of(job.names), dialect)
        if runs:
            _start_broker(job, scratch)
        list(pool.map(run.run_series, _series_of([each for each in runs if not each[0].alone])))
        for series in _series_of([each for each in runs if each[0].alone]):
            run.run_series(series)


def _start_broker(job: CheckJob, scratch: Scratch) -> None:
    """Keep the first checks from racing to start it. If it cannot start, they will say so."""
    client = Client(scratch.home, gjc=job.gjc, start_broker=True, timeout=job.timeout)
    with client, suppress(GjcError):
        client.sessions("all")


async def _identify(job: CheckJob, scratch: Scratch) -> tuple[str | None, Dialect]:
    program = Program(job.gjc, cwd=scratch.home)
    version = await program.version(Deadline(job.timeout))
    if version is None:
        raise SetupError(
            "gjc_incompatible",
            f"`{shlex.join(job.gjc)} --version` gives no version of GJC when it is run with an "
            "empty home directory. If it is a version manager's shim, name GJC itself with --gjc.",
        )
    return version, program.dialect_so_far


def _clean_up_if_orphaned(scratch: Scratch, environment: dict[str, str]) -> None:
    os.read(sys.stdin.fileno(), 1)  # It returns only when the supervisor is gone.
    # Only replacing this process stops the checks' threads, which would start another GJC.
    os.execve(sys.executable, [sys.executable, "-Pc", _REMOVE, str(scratch.root)], environment)


def main() -> None:
    job = CheckJob(**json.loads(sys.stdin.readline()))
    scratch = Scratch(Path(job.root))
    guard = threading.Thread(target=_clean_up_if_orphaned, args=[scratch, dict(os.environ)])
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
