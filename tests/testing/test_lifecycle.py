"""Starting, closing and resuming sessions, and the ways in which that fails."""

import json

import pytest

from gjc_sdk.testing import Simulator


def code(reply):
    return reply["error"]["code"]


def operate(cli, name, key, status=0, **given):
    flags = [f"--op={name}", f"--idempotency-key={key}", f"--json-input={json.dumps(given)}"]
    return cli("raw", "global", *flags, status=status)


@pytest.fixture
def start(sim, serve, shop, monkeypatch):
    monkeypatch.setenv("GJC_COORDINATOR_MCP_WORKDIR_ROOTS", str(shop))
    monkeypatch.setenv("GJC_COORDINATOR_MCP_MUTATIONS", "sessions")
    monkeypatch.setenv("GJC_COORDINATOR_MCP_SESSION_COMMAND", "gjc --worktree")
    server = serve(sim, server="coordinator")

    def call(key, **given):
        given |= {"cwd": str(shop), "idempotency_key": key, "allow_mutation": True}
        params = {"name": "gjc_coordinator_start_session", "arguments": given}
        return json.loads(server.request("tools/call", params)["content"][0]["text"])

    return call


def test_a_key_belongs_to_its_adapter(sim, cli, resident, shop):
    cwd = str(shop)
    created = resident.broker("session.create", "k", cwd=cwd)
    assert resident.broker("session.create", "k", cwd=cwd) == created
    assert code(resident.broker("session.create", "k", cwd=cwd, x=1)) == "idempotency_conflict"
    assert code(resident.broker("session.lookup", "k", cwd=cwd)) == "adapter_operation_prohibited"
    assert operate(cli, "session.lookup", "k", 1, cwd=cwd)["status"] == "not_found"
    second = operate(cli, "session.create", "k", cwd=cwd)["result"]
    assert operate(cli, "session.lookup", "k", cwd=cwd)["result"] == second
    assert len(sim.sessions()) == 2


@pytest.mark.parametrize("version", ["0.12.16", "0.16.3", "0.22.0"])
def test_a_closed_session_is_forked_by_id_and_resumed_by_path(tmp_path, serve, shop, version):
    sim = Simulator(tmp_path / "gjc", version=version)
    session, resident, cwd = sim.add_session(shop, "after-turn"), serve(sim), str(shop)
    session.close()
    assert code(resident.broker("session.close", "k", sessionId=session.id)) == "not_found"
    source = {"sourceSessionId": session.id}
    assert (
        code(resident.broker("session.fork", "1", cwd=str(tmp_path), **source)) == "invalid_input"
    )
    resident.broker("session.fork", "2", cwd=cwd, **source)
    assert sim.sessions()[1].items("transcript.list") == session.items("transcript.list")
    named = {"sessionId": session.id, "cwd": cwd}
    assert code(resident.broker("session.resume", "1", **named)) == "invalid_input"
    listing = resident.broker("session.list", cwd=cwd, resolveSessionId=session.id)
    path = listing["result"]["savedSession"]["path"]
    assert resident.broker("session.resume", "2", **named, sessionPath=path)["ok"]
    assert session.row["live"]


def test_0_12_has_no_look_up_and_ignores_a_worktree_beside_cwd(old, serve, shop):
    resident, cwd = serve(old), str(shop)
    created = resident.broker("session.create", "k", cwd=cwd, worktree={"enabled": True})["result"]
    assert created["cwd"] == cwd
    assert code(resident.broker("session.lookup", "k", cwd=cwd)) == "unknown_operation"


def test_the_command_line_hides_a_failed_start_and_a_look_up_names_it(sim, cli, resident, shop):
    sim.fail_start("worktree_in_use")
    for _ in range(2):
        error = operate(cli, "session.create", "k", 1, cwd=str(shop))["error"]
        assert (error["code"], error["outcomeCertainty"]) == ("operation_failed", "unknown")
    found = operate(cli, "session.lookup", "k", 1, cwd=str(shop))
    assert (found["status"], code(found)) == ("terminal", "worktree_in_use")
    sim.fail_start()
    refusal = resident.broker("session.create", "k", cwd=str(shop))
    assert (refusal["certainty"], code(refusal)) == ("terminal", "spawn_failed")
    assert sim.sessions() == []


def test_a_slow_host_needs_more_than_the_default_time(sim, cli, resident, shop):
    sim.startup_takes(15)
    late = resident.broker("session.create", "1", cwd=str(shop))
    assert (late["certainty"], code(late)) == ("retryable", "readiness_timeout")
    refusal = operate(cli, "session.create", "2", 1, cwd=str(shop), readinessTimeoutMs=60_001)
    assert code(refusal) == "operation_failed"
    assert refusal["diagnostics"][0]["code"] == "lifecycle_input_refused"
    assert operate(cli, "session.create", "3", cwd=str(shop), readinessTimeoutMs=60_000)["ok"]


def test_only_the_brokers_own_calls_need_a_broker(sim, serve, session, monkeypatch):
    monkeypatch.setenv("GJC_SDK_BROKER_AUTOSTART", "0")
    sim.stop_broker()
    resident = serve(sim)
    assert code(resident.broker("session.list")) == "broker_unavailable"
    assert resident.query(session, "todo.list")["ok"]


def test_the_coordinators_failures_to_start(sim, start):
    assert "codex-pro" in start("1", mpreset="none")["available_profiles"]
    unignored = start("2", worktree="fix")["error"]
    assert unignored["code"] == "spawn_failed"
    assert "ignored" not in json.dumps(unignored)
    sim.fail_start(diagnostic="No model is set.")
    assert start("3")["error"]["diagnostic"] == "No model is set."
    assert sim.sessions() == []
