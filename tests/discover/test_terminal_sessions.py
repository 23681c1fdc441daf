"""Sessions that a person started in a terminal. GJC 0.12's broker does not know of them."""

import math

import pytest

from gjc_sdk import AllowList, GjcError, Sessions
from gjc_sdk.testing import Turn
from tests.support.checks import eventually
from tests.support.repos import make_repo
from tests.support.versions import OLDEST, versions

pytestmark = versions(OLDEST)


@pytest.fixture
def terminal(sim, repo):
    return sim.add_session(repo, terminal=True)


def test_it_is_listed_once_beside_the_brokers_sessions(terminal, session, connect):
    listing = connect().sessions()

    rows = {row.id: row for row in listing}
    assert sorted(row.id for row in listing) == sorted([terminal.id, session.id])
    assert (rows[terminal.id].in_terminal, rows[terminal.id].pid) == (True, None)
    assert not rows[session.id].in_terminal
    assert Sessions.from_json(listing.to_json()) == listing


@pytest.mark.parametrize("by_id", [True, False], ids=["by its id", "as the only one"])
def test_its_snapshot_labels_what_cannot_be_checked(terminal, connect, by_id):
    snap = connect().snapshot(terminal.id if by_id else None)

    assert (snap.session_id, snap.state.require()) == (terminal.id, "idle")
    assert (snap.session.live.label, snap.session.live.require()) == ("inferred", True)
    assert snap.session.pid.label == "unknown"


def test_the_command_finds_it(terminal, cli):
    assert terminal.id in cli("list").out
    assert cli("snapshot", terminal.id, "--json").json["fields"]["state"]["value"] == "idle"


def test_it_takes_a_prompt(terminal, connect):
    gjc = connect(approver=AllowList("turn.prompt"))

    assert gjc.wait(gjc.send(terminal.id, "Go")).reply.require() == "Done."


@pytest.mark.slow
def test_it_lists_no_jobs_so_its_rest_is_unknown_once_it_has_a_subagent(sim, terminal, connect):
    gjc = connect(approver=AllowList("turn.prompt"))
    sim.script(Turn(), Turn(subagent=math.inf))

    assert gjc.run("Go", session=terminal.id, timeout=60).ok
    handle = gjc.send(terminal.id, "Delegate")
    eventually(lambda: gjc.status(handle).ended)

    snapshot = gjc.snapshot(terminal.id)
    assert (snapshot.state.label, snapshot.stats.cost.partial) == ("unknown", True)
    assert not gjc.status(handle).ok


def test_one_that_was_killed_does_not_pass_for_live(terminal, session, connect):
    terminal.kill()
    gjc = connect()

    assert gjc.select().id == session.id
    with pytest.raises(GjcError):
        gjc.snapshot(terminal.id).state.require()


def test_one_of_another_repository_is_not_ours(sim, connect, tmp_path):
    sim.add_session(make_repo(tmp_path / "other"), terminal=True)

    assert list(connect().sessions()) == []
