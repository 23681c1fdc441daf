"""A write that certainly did not happen is a refusal, and never an uncertain outcome."""

import pytest

from gjc_sdk import CommandError, UncertainError, UsageError
from tests.support.checks import refused, told
from tests.support.versions import (
    CURRENT,
    MIDDLE,
    NEWEST,
    OLDEST,
    RESIDENT,
    every_way,
    on,
    versions,
)


@every_way
def test_a_start_that_failed_is_a_refusal_with_its_cause(gjc, sim):
    sim.fail_start("spawn_failed")

    with pytest.raises(CommandError) as caught:
        gjc.create_session()

    assert (caught.value.code, caught.value.certainty) == ("spawn_failed", "not-applied")
    assert (len(sim.calls("session.create")), list(gjc.sessions())) == (1, [])


@on(CURRENT, NEWEST)
def test_a_look_up_that_finds_a_failed_start_says_no(gjc, sim, cli):
    sim.fail_start("spawn_failed")
    with pytest.raises((CommandError, UncertainError)):
        gjc.create_session(op_ref="k1")

    receipt = gjc.lookup_session("k1")

    assert told(receipt.applied) == ("confirmed", None, False)
    assert "spawn_failed" in str(receipt.result["error"])
    assert cli("lookup", "k1").code == 1


@on(RESIDENT)
def test_a_refused_start_keeps_what_gjc_said_of_it(gjc, sim):
    details = {"diagnostic": "model_profile_unknown", "available_profiles": ["fast", "deep"]}
    error = {"code": "unknown_model_profile", "message": "No such profile.", "details": details}
    sim.reply("session.create", {"ok": False, "certainty": "terminal", "error": error})

    with refused("unknown_model_profile", CommandError) as caught:
        gjc.create_session()

    assert caught.value.certainty == "not-applied"
    assert caught.value.details["diagnostic"] == "model_profile_unknown"
    assert list(caught.value.details["available_profiles"]) == ["fast", "deep"]


@on(CURRENT)
def test_a_create_whose_input_was_refused_did_not_happen(gjc, sim):
    # Only the diagnostic tells this from a failure of unknown outcome.
    envelope = {
        "schema": "gjc.command-error",
        "ok": False,
        "error": {"code": "operation_failed", "outcomeCertainty": "unknown"},
        "diagnostics": [{"code": "lifecycle_input_refused"}],
    }
    sim.reply("session.create", envelope)

    with pytest.raises(CommandError) as caught:
        gjc.create_session()

    assert caught.value.certainty == "not-applied"
    assert caught.value.diagnostics == ("lifecycle_input_refused",)


@pytest.mark.parametrize(
    ("gjc_version", "transport", "code"),
    [(*RESIDENT, "operation_prohibited"), (OLDEST, "auto", "not_found")],
)
def test_a_control_that_was_turned_away_did_not_happen(gjc, sim, session, code):
    sim.fail("turn.follow_up", code)

    with refused(code, CommandError) as caught:
        gjc.follow_up(None, "Then")

    assert caught.value.certainty == "not-applied"


@on(OLDEST, MIDDLE, RESIDENT)
def test_no_look_up_is_advised_that_this_gjc_or_transport_cannot_do(gjc, sim):
    sim.crash("session.create")

    with refused("outcome_unknown", UncertainError) as caught:
        gjc.create_session(op_ref="k1")

    assert "gjc-sdk lookup" not in caught.value.message
    assert "gjc-sdk list" in caught.value.message
    with refused("unknown_operation", CommandError):
        gjc.lookup_session("k1")


@versions(CURRENT)
def test_the_look_up_that_is_advised_after_resident_can_be_run(cli, sim):
    sim.crash("session.create")

    lost = cli("create", "--allow=session.create", "--transport=resident", "--json")
    command = lost.json["message"].rpartition("gjc-sdk ")[2].split()

    assert (lost.code, lost.json["code"]) == (3, "outcome_unknown")
    looked = cli(*command, "--json").json
    assert looked["schema"] != "gjc-sdk.error"
    assert looked.get("applied", {}).get("reason", "not_found") == "not_found"


@pytest.mark.slow
@on(OLDEST, CURRENT)
@pytest.mark.parametrize("terminal", [False, True], ids=["broker", "terminal"])
def test_a_request_that_gjc_would_drop_for_its_size_is_refused(gjc, sim, repo, terminal):
    session = sim.add_session(repo, terminal=terminal)

    # The limit counts the bytes of JSON, where a quotation mark takes two.
    for prompt in ("x" * 300_000, "가" * 90_000, '"' * 140_000):
        with refused("input_too_large", UsageError) as caught:
            gjc.send(session.id, prompt)
        assert (caught.value.certainty, "file" in caught.value.message) == ("not-applied", True)
    with refused("input_too_large", UsageError):
        gjc.follow_up(session.id, "x" * 300_000)
    assert sim.calls("turn.prompt") == sim.calls("turn.follow_up") == []

    assert gjc.wait(gjc.send(session.id, "가" * 85_000)).status == "succeeded"


@on(OLDEST, CURRENT, RESIDENT)
def test_a_busy_terminal_session_is_not_steered_unasked(gjc, sim, repo):
    session = sim.add_session(repo, "streaming", terminal=True)

    with refused("busy", CommandError) as caught:
        gjc.send(session.id, "Fix it")

    assert (caught.value.certainty, sim.calls("turn.prompt")) == ("not-applied", [])
    assert "steer" in caught.value.message


def test_a_session_that_asks_is_to_be_answered_and_not_waited_for(gjc, session):
    gate = session.ask("Round up?")

    with refused("busy", CommandError) as caught:
        gjc.send(session.id, "Fix it")

    assert f"gjc-sdk answer {session.id} {gate} " in caught.value.message
    assert "steer" not in caught.value.message
