"""What the project says of real GJCs follows from the committed records."""

import json
import runpy
import shutil

from gjc_sdk.selftest.checks import CHECKS
from gjc_sdk.selftest.report import Selftest
from gjc_sdk.transport.dialect import VERSIONS_RUN
from tests.selftest.runs import RECORDS
from tests.selftest.shapes import differences
from tests.support.docs import ROOT


def test_each_version_said_to_be_run_has_passed_every_check():
    reports = [Selftest.from_json(path.read_text()) for path in RECORDS.glob("*/selftest.json")]

    assert {report.gjc_version for report in reports} == set(VERSIONS_RUN)
    for report in reports:
        assert report.ok
        assert [*dict.fromkeys(check.name for check in report.checks)] == list(CHECKS)


def test_the_page_is_what_the_records_give():
    page = runpy.run_path(str(ROOT / "docs/_generate/verified.py"))["page"]()
    assert (ROOT / "docs/verified.md").read_text() == page


def test_the_comparison_sees_a_key_a_type_a_status_and_a_missing_call(tmp_path):
    real, other = (
        shutil.copytree(RECORDS / VERSIONS_RUN[0] / "idle.resident", tmp_path / side / "idle")
        for side in ("real", "other")
    )
    (stats,) = other.glob("*-session.stats.json")
    text = stats.read_text().replace('cost\\":0', 'cost\\":null').replace("cacheRead", "cached")
    stats.write_text(json.dumps(json.loads(text) | {"exit": 1}))
    next(other.glob("*-todo.list.json")).unlink()

    assert differences(real.parent, other.parent) == [
        "idle mcp-serve session.stats: only real has .page.items[].cacheRead: number",
        "idle mcp-serve session.stats: only real has .page.items[].cost: number",
        "idle mcp-serve session.stats: only real has exit None, code None",
        "idle mcp-serve session.stats: only simulated has .page.items[].cached: number",
        "idle mcp-serve session.stats: only simulated has .page.items[].cost: NoneType",
        "idle mcp-serve session.stats: only simulated has exit 1, code None",
        "idle mcp-serve todo.list: only real",
    ]
