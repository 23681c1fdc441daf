"""What `doctor` and a read say of a machine that is merely quiet, or not yet set up."""

import re

from gjc_sdk import CommandError
from tests.support.checks import refused
from tests.support.versions import NEWEST, versions


@versions(NEWEST)
def test_no_broker_is_the_normal_state_of_a_quiet_machine(cli, sim, connect):
    sim.stop_broker()

    report = cli("doctor", "--json")
    with refused("broker_unavailable", CommandError) as caught:
        connect().sessions()

    assert (report.code, [check["works"] for check in report.json["transports"]]) == (0, [True] * 2)
    assert re.search("idle|normal", caught.value.message)
