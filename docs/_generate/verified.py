"""What has run on a real GJC, from the committed results of `gjc-sdk selftest`."""

from itertools import groupby
from pathlib import Path

from tables import table

from gjc_sdk.selftest.report import Selftest

RECORDS = Path(__file__).parents[2] / "tests/selftest/records"


def _results(report):
    rows = []
    for name, group in groupby(report.checks, lambda check: check.name):
        checks = list(group)
        rows.append([f"`{name}`", checks[0].result, checks[-1].result, checks[0].claim])
    return (
        '<details markdown="1">\n'
        f"<summary>GJC {report.gjc_version}: the result of each check</summary>\n\n"
        f"Run on {report.started_at:%Y-%m-%d}, on {report.system} with Python {report.python}. "
        "`unsupported` means that this version or transport is known to lack the ability.\n\n"
        f"{table(['Check', '`cli`', '`resident`', 'What it shows'], rows)}\n</details>"
    )


def section():
    paths = sorted(RECORDS.glob("*/selftest.json"))
    reports = [Selftest.from_json(path.read_text()) for path in paths]
    checks = [check for report in reports for check in report.checks]
    passed = [check for check in checks if check.result == "pass"]
    never = dict.fromkeys(c.name for c in checks if c.name not in {p.name for p in passed})
    ways = {check.transport for check in passed}
    unproven = [f"the `{way}` transport" for way in ("cli", "resident") if way not in ways]
    unproven += [f"the checks {', '.join(f'`{name}`' for name in never)}"] * bool(never)
    summary = f"The selftest has run on GJC {', '.join(report.gjc_version for report in reports)}."
    if unproven:
        summary += f" These have run only on the simulator: {', and '.join(unproven)}."
    return "\n\n".join([summary, *map(_results, reports)])
