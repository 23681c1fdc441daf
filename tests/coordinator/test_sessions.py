"""Which sessions can be driven, and the files and reports around them."""

import asyncio
import math

import pytest

from gjc_sdk import AllowList
from gjc_sdk.coordinator import AsyncCoordinator
from gjc_sdk.testing import Turn
from tests.support.checks import refused, told


def test_the_list_has_worktree_sessions_and_spends_no_call_on_strangers(either, coordinate, repo):
    stranger = either.add_session(repo)
    gjc = coordinate()
    ours = gjc.start_session(worktree="totals").session_id

    assert [row.id for row in gjc.sessions()] == [ours]
    assert {row.id: row.drivable for row in gjc.sessions(all=True)} == {
        stranger.id: False,
        ours: True,
    }
    assert stranger.id not in {call.session_id for call in either.calls()}


def test_a_list_says_when_a_session_could_not_be_read(sim, coordinate):
    gjc = coordinate()
    gjc.start_session(worktree="totals")
    sim.fail("read_status", "unavailable")
    roster = gjc.sessions()
    assert (len(roster), roster.complete) == (0, False)


def test_an_old_server_registers_a_foreign_session(old_sim, coordinate, repo):
    stranger, gjc = old_sim.add_session(repo), coordinate()
    gjc.register_session(stranger.id)
    assert gjc.wait(gjc.send(stranger.id, "Go.")).status == "succeeded"


def test_a_current_server_does_not(session, coordinate):
    with refused("runtime_authority_unavailable"):
        coordinate().register_session(session.id)


def test_a_prepared_session_takes_prompts_once_activated(either, coordinate, repo):
    gjc = coordinate()
    made = gjc.call("start_session", {"cwd": str(repo), "prepare_existing_thread": True})
    session = made["session"]["session_id"]

    with refused("session_not_activated"):
        gjc.send(session, "Go.")
    gjc.activate_session(session)
    assert gjc.wait(gjc.send(session, "Go.")).status == "succeeded"


def test_a_refused_stop_is_never_stopped(either, coordinate):
    either.script(Turn(seconds=math.inf))
    gjc = coordinate()
    handle = gjc.delegate("Go.", worktree="totals")

    with refused("active_turn") as stop:
        gjc.stop_session(handle)
    assert "edits may exist" in stop.value.message
    assert either.sessions()[0].row["live"]

    either.sessions()[0].finish_turn()
    assert gjc.stop_session(handle).applied.require()
    assert not either.sessions()[0].row["live"]


def test_a_report_can_end_a_turns_record(either, coordinate):
    either.script(Turn(seconds=math.inf))
    gjc = coordinate()
    handle = gjc.delegate("Go.")

    gjc.report("cancelled", turn=handle, summary="Not needed.", evidence=["README.md"])

    assert gjc.status(handle).status == "cancelled"
    assert [(r.status, r.summary) for r in gjc.overview().reports] == [("cancelled", "Not needed.")]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"whole", ("confirmed", None, "whole")),
        (b"\xef\xbb\xbfbom\r\n", ("confirmed", None, "bom\r\n")),
        (b"0123456789", ("inferred", "partial", "01234567")),
        (b"ok\xffrest", ("inferred", "partial", "ok")),
        (b"\xff", ("unknown", "unreadable")),
    ],
)
def test_an_artifact_is_whole_or_says_so(sim, coordinate, repo, data, expected):
    (repo / "out.txt").write_bytes(data)
    assert told(coordinate(max_artifact_bytes=8).artifact("out.txt")) == expected


@pytest.mark.slow
def test_the_async_client_has_the_same_verbs(sim, repo):
    async def main():
        async with AsyncCoordinator(repo, approver=AllowList("sessions")) as gjc:
            return await gjc.run("Go.", workflow="plan")

    assert asyncio.run(main()).status == "succeeded"
    assert len(sim.calls("delegate_plan")) == 1
