"""Write `docs/verified.md` from the committed results of `gjc-sdk selftest`."""

from itertools import groupby
from pathlib import Path
from string import Template

from gjc_sdk.selftest.report import Selftest

HERE = Path(__file__).parent
RECORDS = HERE.parents[1] / "tests/selftest/records"


def section(report):
    rows = [["Check", "`cli`", "`resident`", "What it shows"], ["---"] * 4]
    for name, group in groupby(report.checks, lambda check: check.name):
        checks = list(group)
        rows.append([f"`{name}`", checks[0].result, checks[-1].result, checks[0].claim])
    return (
        f"## GJC {report.gjc_version}\n\n"
        f"Run on {report.started_at:%Y-%m-%d}, on {report.system} with Python {report.python}.\n\n"
        + "".join(f"| {' | '.join(row)} |\n" for row in rows)
    )


def page():
    paths = sorted(RECORDS.glob("*/selftest.json"))
    reports = [Selftest.from_json(path.read_text()) for path in paths]
    passed = {c.name for report in reports for c in report.checks if c.result == "pass"}
    never = dict.fromkeys(c.name for r in reports for c in r.checks if c.name not in passed)
    ways = {c.transport for report in reports for c in report.checks if c.result == "pass"}
    unproven = [f"the `{way}` transport" for way in ("cli", "resident") if way not in ways]
    return Template((HERE / "verified.template.md").read_text()).substitute(
        versions=", ".join(report.gjc_version for report in reports),
        unproven=", ".join(unproven + [f"`{name}`" for name in never]) or "nothing",
        results="\n".join(map(section, reports)),
    )


if __name__ == "__main__":
    (HERE.parent / "verified.md").write_text(page())
