"""Start the worker, collect its results, and leave nothing behind."""

from __future__ import annotations

import json
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import attrs

from gjc_sdk import GjcError, SetupError, UsageError
from gjc_sdk._base.records import from_plain
from gjc_sdk._base.time import now
from gjc_sdk.core import Command, Program
from gjc_sdk.selftest import recording
from gjc_sdk.selftest.checks import CHECKS
from gjc_sdk.selftest.report import CheckResult, CheckVerdict, Selftest
from gjc_sdk.selftest.scratch import Scratch
from gjc_sdk.selftest.worker import CheckJob, runs_of

OnResult = Callable[[CheckResult, int, int], object]
"""Gets the result of a check that ran, how many have run so far, and how many will."""


def run_checks(
    gjc: Command | None = None,
    *,
    only: Iterable[str] = (),
    record: Path | None = None,
    timeout: float,
    on_result: OnResult = lambda *_: None,
) -> Selftest:
    """Run the checks that `only` names, or all. Call it from the main thread."""
    names = _chosen(only)
    argv = Program(gjc, cwd=Path()).argv()
    if shutil.which("git") is None:
        raise SetupError("git_missing", "The selftest needs Git, and there is no git on PATH.")
    if record is not None:
        recording.prepare(record)
    scratch = Scratch(Path(tempfile.mkdtemp(prefix="gjc-selftest-")).resolve())
    job = CheckJob(
        root=str(scratch.root), gjc=tuple(argv), names=names, record=bool(record), timeout=timeout
    )
    try:
        with _worker(job) as events:
            report = _collect(events, job, on_result)
        if record is not None:
            recording.write(record, scratch, report, argv)
    finally:
        with _undisturbed():
            survivors = scratch.remove()
    left = tuple(f"Process {pid} of this run could not be ended." for pid in survivors)
    return attrs.evolve(report, warnings=report.warnings + left)


def _chosen(only: Iterable[str]) -> tuple[str, ...]:
    wanted = {name.strip().lower().replace("_", "-") for each in only for name in each.split(",")}
    if unknown := sorted(wanted - CHECKS.keys()):
        raise UsageError(
            "invalid_argument",
            f"There is no check named {unknown[0]!r}. The checks are: {', '.join(CHECKS)}.",
        )
    return tuple(name for name in CHECKS if name in wanted or not wanted)


@contextmanager
def _worker(job: CheckJob) -> Iterator[Iterator[dict[str, Any]]]:
    # In a session of its own, so that a Ctrl-C reaches only the process that cleans up.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "gjc_sdk.selftest.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(json.dumps(attrs.asdict(job)) + "\n")
            process.stdin.flush()
            yield map(json.loads, process.stdout)
        finally:
            process.kill()
            process.wait()


def _collect(events: Iterator[dict[str, Any]], job: CheckJob, on_result: OnResult) -> Selftest:
    started, order = now(), [(check.name, way) for check, way in runs_of(job.names)]
    results: dict[tuple[str, str | None], CheckResult] = {}
    gjc: dict[str, Any] = {}
    warnings: list[str] = []
    skipped = 0
    for event in events:
        match event:
            case {"check": plain}:
                result = from_plain(plain, CheckResult)
                results[result.name, result.transport] = result
                if result.result is CheckVerdict.UNSUPPORTED:  # These all come first.
                    skipped += 1
                else:
                    on_result(result, len(results) - skipped, len(order) - skipped)
            case {"dialect": _}:
                gjc = event
            case {"warning": warning}:
                warnings.append(warning)
            case {"error": [code, message]}:
                raise SetupError(code, message)
            case {"done": _}:
                return Selftest(
                    **gjc,
                    sdk_version=version("gjc-sdk"),
                    system=f"{platform.system()} {platform.machine()}",
                    python=platform.python_version(),
                    started_at=started,
                    seconds=round((now() - started).total_seconds(), 1),
                    checks=tuple(results[key] for key in order),
                    warnings=tuple(dict.fromkeys(warnings)),
                )
    raise GjcError("internal", "The process that runs the checks ended before they did.")


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Keep a second Ctrl-C from cutting the clean-up short."""
    numbers = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
