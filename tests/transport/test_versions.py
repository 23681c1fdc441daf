"""Every version of GJC works with nothing to configure."""

import pytest

from gjc_sdk import AllowList, SetupError
from gjc_sdk._base.clients import on_twin
from gjc_sdk._base.time import Deadline
from tests.support.checks import refused
from tests.support.repos import make_repo
from tests.support.versions import (
    CURRENT,
    DIALECTS,
    FUTURE,
    MIDDLE,
    NEWEST,
    OLDEST,
    UNSCOPED,
    versions,
)

EVERY_VERSION = (*DIALECTS, UNSCOPED, FUTURE)


def ways(sim, *names):
    return {call.transport for name in names for call in sim.calls(name)}


@versions(*EVERY_VERSION)
def test_the_commands_need_no_flag(cli, sim, session, tmp_path):
    sim.add_session(make_repo(tmp_path / "other"))

    listed, snap = cli("list", "--json"), cli("snapshot", "--json")

    assert (listed.code, snap.code) == (0, 0)
    assert [row["session_id"] for row in listed.json["sessions"]] == [session.id]
    assert snap.json["fields"]["state"]["value"] == "idle"


@versions(*EVERY_VERSION)
def test_the_library_needs_no_option(sim, session, connect, gjc_version):
    gjc = connect(approver=AllowList("turn.prompt"))

    assert gjc.snapshot().state.require() == "idle"
    outcome = gjc.wait(gjc.send(None, "Round the totals."))

    assert (outcome.status, outcome.reply.get()) == ("succeeded", "Done.")
    assert ways(sim, "turn.prompt") == {"resident" if gjc_version == OLDEST else "cli"}


@versions(OLDEST)
def test_a_named_transport_that_cannot_work_is_refused_and_not_replaced(sim, session, connect):
    with refused("gjc_too_old", SetupError) as caught:
        connect(transport="cli").snapshot()

    assert "auto" in caught.value.message
    assert ways(sim, "*") == {"cli"}


@versions(CURRENT, FUTURE)
def test_a_new_gjc_that_refuses_a_command_is_not_called_too_old(sim, connect, tmp_path):
    program = tmp_path / "changed-gjc"
    program.write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && exec "{sim.program}" "$@"\n'
        'echo "Unknown command: $2" >&2\nexit 2\n'
    )
    program.chmod(0o755)

    with refused("gjc_incompatible", SetupError) as caught:
        connect(gjc=program).sessions()

    assert "Upgrade GJC" not in caught.value.message


@pytest.mark.slow
@versions(CURRENT)
def test_the_version_is_asked_once(sim, session, connect):
    gjc = connect()

    gjc.snapshot()
    gjc.snapshot()

    assert sum(call.argv == ["--version"] for call in sim.calls()) == 1


@versions(CURRENT)
@pytest.mark.parametrize("way", ["resident", "cli"])
def test_many_sessions_are_read_by_one_process_if_that_starts(sim, repo, connect, way):
    ids = {sim.add_session(repo).id for _ in range(2)}
    if way == "cli":
        sim.crash("initialize", times=None)

    states = {snap.session_id: snap.state.get() for snap in connect().snapshots()}

    assert (states, ways(sim, "context.get")) == (dict.fromkeys(ids, "idle"), {way})


@versions(OLDEST, MIDDLE, NEWEST, FUTURE)
def test_doctor_names_the_transport_that_will_be_used(sim, connect, gjc_version):
    report = connect().doctor()

    assert report.gjc_version.require() == gjc_version
    assert report.transport == ("resident" if gjc_version == OLDEST else "cli")
    assert {check.transport: check.works for check in report.transports} == {
        "cli": gjc_version != OLDEST,
        "resident": True,
    }


@versions(NEWEST)
def test_no_query_waits_for_the_adapter_to_find_a_dead_host(sim, session, connect):
    gjc = connect(transport="resident")
    row = gjc.select()
    session.kill()

    with refused("not_found"):
        on_twin(gjc, lambda twin: twin._router.query(row, "context.get", Deadline(60)))
    assert len(sim.calls("context.get")) == 1
