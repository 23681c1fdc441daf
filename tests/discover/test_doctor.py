"""What `doctor` and a read say of a machine that is merely quiet, or not yet set up."""

import re

from gjc_sdk import CommandError
from tests.support.checks import refused
from tests.support.versions import NEWEST, OLDEST, versions


@versions(NEWEST)
def test_no_broker_is_the_normal_state_of_a_quiet_machine(cli, sim, connect):
    sim.stop_broker()

    report = cli("doctor", "--json")
    with refused("broker_unavailable", CommandError) as caught:
        connect().sessions()

    assert (report.code, [check["works"] for check in report.json["transports"]]) == (0, [True] * 2)
    assert re.search("idle|normal", caught.value.message)


@versions(NEWEST)
def test_doctor_gives_the_line_that_makes_git_ignore_the_worktrees(cli, sim, connect, repo):
    (repo / ".git/info/exclude").unlink()

    (note,) = (note for note in connect().doctor().notes if ".gitignore" in note)
    assert "/.worktrees" in note
    assert "/.worktrees" in cli("doctor").out

    (repo / ".gitignore").write_text("/.worktrees\n")

    assert not any(".gitignore" in note for note in connect().doctor().notes)


@versions(OLDEST)
def test_worktrees_beside_the_repository_need_no_such_line(sim, connect, repo):
    (repo / ".git/info/exclude").unlink()

    assert not any(".gitignore" in note for note in connect().doctor().notes)
