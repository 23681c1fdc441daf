import logging
from pathlib import Path

import pytest

from gjc_sdk import SelectionError
from tests.support.checks import refused, told
from tests.support.repos import add_worktree, git, make_repo
from tests.support.versions import CURRENT, OLDEST, every_way, on


@pytest.mark.slow
def test_a_sessions_whole_life(gjc, sim, repo):
    sim.stop_broker()

    created = gjc.create_session(worktree="fix-totals", op_ref="k1")
    assert gjc.select(created.session_id).cwd in git(repo, "worktree", "list")
    assert Path(gjc.select(created.session_id).cwd) != repo

    gjc.close_session(created.session_id)
    with refused("not_live"):
        gjc.close_session(created.session_id)
    forked = gjc.fork_session(created.session_id)
    gjc.resume_session(created.session_id)

    assert {row.id for row in gjc.sessions() if row.live} == {created.session_id, forked.session_id}


def test_an_old_gjc_gets_its_own_shapes_and_its_token_goes_nowhere(old_gjc, old_sim, repo, caplog):
    with caplog.at_level(logging.DEBUG, logger="gjc_sdk"):
        created = old_gjc.create_session(worktree="fix")
    (session,) = old_sim.sessions()
    session.kill()

    assert session.cwd != repo
    assert "token" not in f"{created!r} {created.to_json()} {caplog.text}".lower()
    assert "endpoint" not in created.result
    assert old_gjc.resume_session(session.id).applied.require()


@pytest.mark.slow
@on(CURRENT)
@pytest.mark.parametrize("timeout", [15, 60, 600])
def test_a_create_is_found_and_replayed_by_its_key_whatever_time_it_had(gjc, sim, timeout):
    created = gjc.create_session(worktree="fix", op_ref="k1", timeout=timeout)

    assert gjc.lookup_session("k1", worktree="fix").session_id == created.session_id
    assert gjc.create_session(worktree="fix", op_ref="k1").session_id == created.session_id
    assert len(sim.sessions()) == 1


@on(CURRENT)
def test_a_create_whose_reply_is_lost_is_found_by_its_key(gjc, sim):
    sim.fail("session.create", "timeout", certainty="unknown", when="after")

    receipt = gjc.create_session()

    assert [session.id for session in sim.sessions()] == [receipt.session_id]
    assert (receipt.applied.source, len(sim.calls("session.create"))) == ("session.lookup", 1)


@on(CURRENT)
def test_a_create_that_is_not_found_stays_uncertain_whatever_the_list_shows(gjc, sim, session):
    sim.crash("session.create")

    with refused("outcome_unknown") as caught:
        gjc.create_session(op_ref="k1")

    assert (caught.value.op_ref, "gjc-sdk lookup k1" in caught.value.message) == ("k1", True)
    assert told(gjc.lookup_session("k1").applied) == ("unknown", "not_found")


@on(OLDEST)
def test_a_create_stays_uncertain_if_the_broker_goes_while_it_is_waited_for(gjc, sim):
    sim.fail("session.create", "timeout", when="after")
    sim.fail("session.create", "broker_unavailable")

    with refused("outcome_unknown"):
        gjc.create_session()

    assert len(sim.sessions()) == 1


def test_a_session_outside_its_worktree_is_an_error_that_names_it(gjc, sim, session):
    sim.reply("session.create", {"ok": True, "result": {"sessionId": session.id}})

    with refused("worktree_ignored") as caught:
        gjc.create_session(worktree="fix")

    assert (caught.value.certainty, caught.value.session_id) == ("applied", session.id)


@every_way
@pytest.mark.parametrize("broker", ["running", "stopped"])
@pytest.mark.slow
def test_a_closed_session_can_be_forked_and_resumed(gjc, sim, session, broker):
    session.say("Remember this.")
    gjc.close_session(session.id)

    for write in (gjc.fork_session, gjc.resume_session):
        if broker == "stopped":
            sim.stop_broker()
        receipt = write(session.id)

        assert receipt.applied.require() is True
        assert gjc.last_reply(receipt.session_id).require() == "Remember this."
    assert receipt.session_id == session.id
    assert sim.calls("session.resume")[0].input["sessionPath"]


@pytest.mark.slow
@every_way
def test_a_crashed_session_can_be_resumed(gjc, session):
    session.say("Remember this.")
    session.kill()

    assert gjc.resume_session(session.id).applied.require() is True
    assert gjc.select().id == session.id


@on(OLDEST, CURRENT)
def test_a_closed_session_of_a_worktree_resumes_there(gjc, sim, repo):
    session = sim.add_session(add_worktree(repo, "fix"))
    session.say("Remember this.")
    session.close()

    gjc.resume_session(session.id)

    assert Path(gjc.select(session.id).cwd) == session.cwd


@on(OLDEST, CURRENT)
@pytest.mark.parametrize("verb", ["fork", "resume"])
def test_a_closed_session_of_another_repository_stays_closed(gjc, sim, tmp_path, verb):
    foreign = sim.add_session(make_repo(tmp_path / "other"))
    foreign.say("Private.")
    foreign.close()

    with pytest.raises(SelectionError) as caught:
        getattr(gjc, f"{verb}_session")(foreign.id)

    assert (caught.value.certainty, sim.calls(f"session.{verb}")) == ("not-applied", [])


@every_way
def test_a_slow_start_gets_the_callers_time_and_is_usable_at_once(gjc, sim):
    sim.startup_takes(25)

    created = gjc.create_session()

    assert gjc.snapshot(created.session_id).state.require() == "idle"


@on(CURRENT)
@pytest.mark.parametrize(("timeout", "least", "most"), [(8, 4_000, 8_000), (600, 60_000, 60_000)])
def test_the_time_for_a_start_stays_within_what_gjc_takes(gjc, sim, timeout, least, most):
    gjc.create_session(timeout=timeout)

    assert least <= sim.calls("session.create")[0].input["readinessTimeoutMs"] <= most
