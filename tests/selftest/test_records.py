"""What the project says of real GJCs follows from the committed records."""

import json
import re

import pytest

from gjc_sdk import Client
from gjc_sdk.selftest.report import Selftest
from gjc_sdk.transport.dialect import VERSIONS_RUN
from tests.selftest.runs import RECORDS
from tests.selftest.shapes import differences
from tests.support.versions import NEWEST


def test_doctor_calls_a_version_run_only_with_a_record_of_a_pass():
    reports = [Selftest.from_json(path.read_text()) for path in RECORDS.glob("*/selftest.json")]

    assert {report.gjc_version for report in reports if report.ok} == set(VERSIONS_RUN)


@pytest.mark.parametrize(("gjc_version", "suggested"), [(VERSIONS_RUN[0], False), (NEWEST, True)])
def test_doctor_suggests_the_selftest_for_any_other_version(sim, repo, suggested):
    with Client(repo, gjc=sim.program) as gjc:
        assert any("gjc-sdk selftest" in note for note in gjc.doctor().notes) is suggested


def test_the_records_hold_no_path_of_a_machine_and_no_system_prompt():
    text = "".join(path.read_text() for path in RECORDS.rglob("*.json")).replace('\\"', '"')

    assert set(re.findall(r"(?<![\w.])/(?:tmp|opt|work|root|usr|Users|home/\w+)\b", text)) == {
        "/home/dev"
    }
    assert set(re.findall(r'"systemPrompt": ?\[?\s*"([^"]*)', text)) == {"<removed>"}


def test_the_comparison_sees_a_key_a_type_a_status_a_code_and_a_missing_call(tmp_path):
    def record(side, **replies):
        (tmp_path / side / "idle").mkdir(parents=True)
        for query, (status, reply) in replies.items():
            call = {"argv": ["gjc", "sdk", "session", f"--query={query}"], "exit": status}
            (tmp_path / side / f"idle/{query}.json").write_text(
                json.dumps(call | {"stdout": reply})
            )
        return tmp_path / side

    real = record(
        "real",
        stats=(0, {"cost": 0.5, "input": 1}),
        goal=(1, {"error": {"code": "gone"}}),
        todos=(0, {}),
    )
    simulated = record(
        "simulated", stats=(0, {"cost": None}), goal=(2, {"error": {"code": "usage"}})
    )

    assert [line.removeprefix("sdk session: ") for line in differences(real, simulated)] == [
        "goal (exit 1) (gone): only real",
        "goal (exit 2) (usage): only simulated",
        "stats: only real has .cost: number",
        "stats: only real has .input: number",
        "stats: only simulated has .cost: NoneType",
        "todos: only real",
    ]
