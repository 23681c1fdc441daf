"""Several real processes write to one session at once, and each must report the truth.

`python benchmarks/races.py` plays many more schedules. To see a failure again, give it the seed:
`--first SEED 1`.
"""

from dataclasses import replace

import pytest

from tests.races import judge
from tests.races.play import play_all
from tests.races.schedule import Actor, Fault, Schedule, make
from tests.support.versions import CURRENT

pytestmark = pytest.mark.slow

PLAIN = Actor(
    kind="command",
    verb="answer",
    transport="resident",
    text="Go.",
    op_ref=None,
    choice="No",
    timeout=60,
    interruption=None,
    after_calls=None,
    lag=0,
    cold=False,
)
# A GJC that lies makes the SDK's reports false, which shows that the judge can find fault.
LIES = {
    Fault("fail", "workflow.gate_answer", ("busy",), "after", 0): "denied a write that was applied",
    Fault(
        "reply",
        "workflow.gate_answer",
        (b'{"ok":true,"result":{"status":"accepted"}}',),
        "before",
        0,
    ): "reported a write that was not applied",
}


def test_every_report_matches_what_happened():
    honest = [make(seed) for seed in range(24)]
    cold = (replace(PLAIN, cold=True), replace(PLAIN, kind="library", choice="Yes"))
    honest.append(Schedule(-1, CURRENT, "asking", 0, cold, ()))
    lying = [Schedule(-2, CURRENT, "asking", 0, (PLAIN,), (fault,)) for fault in LIES]

    played = {each.schedule: each for each in play_all([*honest, *lying], jobs=3)}

    assert "\n".join(str(played[each]) for each in honest if played[each].violations) == ""
    claims = {judge.claim_of(end) for each in honest for end in played[each].endings}
    assert claims >= {judge.DONE, judge.NOT_DONE, judge.UNCERTAIN}
    for schedule, words in zip(lying, LIES.values(), strict=True):
        assert f"actor 0 (command answer): {words}" in played[schedule].violations
