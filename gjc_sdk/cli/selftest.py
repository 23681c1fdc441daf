"""The command that proves this package on the user's own GJC."""

from __future__ import annotations

from collections import Counter
from itertools import groupby
from pathlib import Path

import click
from rich.console import Group, RenderableType

from gjc_sdk._base.paths import user_path
from gjc_sdk.cli.options import gjc_option, seconds, with_output
from gjc_sdk.cli.output import Exit, Output
from gjc_sdk.cli.views.parts import plain, table
from gjc_sdk.selftest.report import CheckResult, CheckVerdict, Selftest

_COLOURS = {
    CheckVerdict.PASS: "green",
    CheckVerdict.FAIL: "bold red",
    CheckVerdict.UNSUPPORTED: "dim",
}


@click.command()
@click.option(
    "--only", multiple=True, metavar="NAMES", help="Run only these checks; separate with commas."
)
@click.option(
    "--record",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Write what GJC said into this new directory, for a bug report.",
)
@gjc_option
@seconds("--timeout", 60.0, "The time for any one step of a check.")
@with_output
def selftest(
    out: Output, only: tuple[str, ...], record: Path | None, program: str | None, timeout: float
) -> Exit:
    """Check that this package works with your GJC.

    It drives GJC in a scratch home with a scripted model, so it needs no credential, costs
    nothing, and leaves your sessions and settings alone. It takes a few minutes. Exits 1 if a
    check fails.

    Of your variables, GJC gets only `PATH`, `LANG`, LC_ALL, `USER`, `LOGNAME`, LD_LIBRARY_PATH and
    GJC_PACKAGE_DIR, so name GJC itself with --gjc if yours is a launcher that needs more. Its proxy
    variables name a local proxy that refuses and lists every request. All processes of the scratch
    home are ended afterwards.

    A record has placeholders for paths, credentials, your machine's name and the system prompt.
    Checks share sessions, so if one passes alone but fails among the others, record the whole run.
    """
    from gjc_sdk.selftest.supervisor import run_checks  # Too slow to load for `gjc-sdk --help`.

    def show_progress(result: CheckResult, done: int, total: int) -> None:
        out.note(f"[{done}/{total}] {result.result} {_title(result)}, {result.seconds:.0f} s")

    record = record and user_path(record)
    report = run_checks(program, only=only, record=record, timeout=timeout, on_result=show_progress)
    out.show(report, _view)
    if record:
        out.note(f"What GJC said is in {record}.")
    return Exit.DONE if report.ok else Exit.FAILED


def _title(result: CheckResult) -> str:
    return f"{result.name} ({result.transport})" if result.transport else result.name


def _view(report: Selftest) -> RenderableType:
    drawn = table("Check", "cli", "resident", "What it shows")
    for name, group in groupby(report.checks, lambda result: result.name):
        results = list(group)
        cells = [plain(result.result, _COLOURS[result.result]) for result in results]
        # A check that uses neither transport has one result, which holds for both.
        drawn.add_row(name, cells[0], cells[-1], plain(results[0].claim))
    lines = [""]
    for result in report.checks:
        if result.result is CheckVerdict.FAIL:
            lines += [
                f"{_title(result)} failed at: {result.subject}",
                f"  Expected: {result.expected}",
                f"  Got:      {result.got}",
                f"  Unsafe:   {result.unsafe}",
                "",
            ]
    counts = Counter(result.result for result in report.checks)
    lines += [
        *report.warnings,
        f"GJC {report.gjc_version}: {counts[CheckVerdict.PASS]} passed, "
        f"{counts[CheckVerdict.FAIL]} failed, {counts[CheckVerdict.UNSUPPORTED]} unsupported "
        f"by this version, in {report.seconds:.0f} s.",
    ]
    if not report.ok:
        lines.append("To report a failure, run it again with --only NAME --record DIR.")
    return Group(drawn, *map(plain, lines))
