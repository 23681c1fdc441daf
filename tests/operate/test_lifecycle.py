import logging
from pathlib import Path

import pytest

from tests.support.checks import refused, told
from tests.support.repos import git


def test_a_sessions_whole_life(gjc, sim, repo):
    sim.stop_broker()

    created = gjc.create_session(worktree="fix-totals", op_ref="k1")
    assert gjc.select(created.session_id).cwd in git(repo, "worktree", "list")
    assert Path(gjc.select(created.session_id).cwd) != repo
    assert gjc.lookup_session("k1", worktree="fix-totals").session_id == created.session_id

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
    with refused("unknown_operation") as caught:
        old_gjc.lookup_session(created.op_ref)
    assert "Upgrade GJC" in caught.value.message


def test_a_create_whose_reply_is_lost_is_found_by_its_key(gjc, sim):
    sim.fail("session.create", "timeout", certainty="unknown", when="after")

    receipt = gjc.create_session()

    assert [session.id for session in sim.sessions()] == [receipt.session_id]
    assert (receipt.applied.source, len(sim.calls("session.create"))) == ("session.lookup", 1)


def test_a_create_that_is_not_found_stays_uncertain_whatever_the_list_shows(gjc, sim, session):
    sim.crash("session.create")

    with refused("outcome_unknown") as caught:
        gjc.create_session(op_ref="k1")

    assert (caught.value.op_ref, "gjc-sdk lookup k1" in caught.value.message) == ("k1", True)
    assert told(gjc.lookup_session("k1").applied) == ("unknown", "not_found")


def test_a_session_outside_its_worktree_is_an_error_that_names_it(gjc, sim, session):
    sim.reply("session.create", {"ok": True, "result": {"sessionId": session.id}})

    with refused("worktree_ignored") as caught:
        gjc.create_session(worktree="fix")

    assert (caught.value.certainty, caught.value.session_id) == ("applied", session.id)


@pytest.mark.parametrize("verb", ["close", "resume"])
def test_a_lost_close_or_resume_is_settled_by_the_row(gjc, sim, session, verb):
    if verb == "resume":
        session.kill()
    write = getattr(gjc, f"{verb}_session")

    sim.crash(f"session.{verb}")
    with refused("outcome_unknown"):
        write(session.id)

    sim.crash(f"session.{verb}", when="after")
    assert told(write(session.id).applied) == ("inferred", "derived", True)
