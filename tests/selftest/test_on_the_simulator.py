"""The checks that a real GJC passes, run on the simulator."""

import json
import sys
from pathlib import Path

import pytest

from gjc_sdk.selftest.checks import CHECKS
from tests.selftest.runs import RECORDS, failures, processes_under, run, wrapper
from tests.selftest.shapes import differences
from tests.support.versions import CURRENT, MIDDLE, NEWEST, OLDEST, UNSCOPED, versions

pytestmark = pytest.mark.slow


@versions(MIDDLE, CURRENT, NEWEST)
def test_every_check_passes(sim, gjc_version, tmp_path):
    code, report = run(tmp_path, sim.program)

    assert (code, failures(report)) == (0, [])
    assert {check["name"] for check in report["checks"]} == set(CHECKS)
    if gjc_version in (CURRENT, NEWEST):
        passed = {check["name"] for check in report["checks"] if check["result"] == "pass"}
        assert passed == set(CHECKS) - ({"abort"} if gjc_version == CURRENT else set())
    assert processes_under(tmp_path) == []


@versions(UNSCOPED)
def test_the_first_command_line_passes_where_it_differs_from_the_rest_of_its_dialect(sim, tmp_path):
    code, report = run(tmp_path, sim.program, "--only", "idle,question,profile,stream-abort,create")

    assert (code, failures(report)) == (0, [])


@versions(OLDEST)
def test_the_simulator_says_what_the_real_gjc_said(sim, gjc_version, tmp_path):
    code, report = run(tmp_path, sim.program, "--record", "record")

    assert (code, failures(report)) == (0, [])
    assert json.loads((tmp_path / "record/selftest.json").read_text()) == report
    assert differences(RECORDS / gjc_version, tmp_path / "record") == []


@versions(NEWEST)
@pytest.mark.parametrize(
    ("fault", "name", "subject"),
    [
        ("never_streaming", "streaming", "context.streaming"),
        ("no_gates", "question", "pending questions"),
        ("zero_cost", "cost", "stats.cost"),
        ("dropped_page", "transcript", "the entries' roles and sizes"),
        ("failure_called_ok", "http-400", "the turn's status"),
    ],
)
def test_a_gjc_that_lies_fails_the_right_check(sim, tmp_path, fault, name, subject):
    liar = wrapper(
        tmp_path, sys.executable, "-IS", Path(__file__).with_name("corrupt.py"), fault, sim.program
    )

    code, report = run(tmp_path, liar, "--only", f"idle,{name}", "--timeout", "20")

    assert code == 1
    assert failures(report) == [check for check in report["checks"] if check["name"] == name]
    assert {(check["subject"], check["unsafe"]) for check in failures(report)} == {
        (subject, CHECKS[name].unsafe)
    }
