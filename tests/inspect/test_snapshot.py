import json

import pytest

from gjc_sdk import Snapshot, Snapshots, UsageError
from gjc_sdk.inspect.recipe import QUERIES, table
from tests.support.checks import refused, told, work
from tests.support.repos import add_worktree

STATES = {
    "fresh": "idle",
    "after-turn": "idle",
    "goal-complete": "idle",
    "streaming": "working",
    "goal-continuing": "working",
    "pending-gate": "waiting_for_answer",
}


def labels(snap):
    return {field.label.value for field in snap.fields.values()}


@pytest.mark.parametrize(("scenario", "state"), STATES.items())
def test_both_transports_give_the_same_labels_for_the_same_facts(
    sim, repo, connect, scenario, state
):
    sim.add_session(repo, scenario)

    by_cli, resident = (connect(transport=name).snapshot() for name in ("cli", "resident"))

    differing = {
        name for name in table() if told(by_cli.fields[name]) != told(resident.fields[name])
    }
    assert differing <= {"goal.tokens_used"}
    assert by_cli.state.require() == state
    assert (by_cli.errors, by_cli.extra) == ({}, {})
    assert Snapshot.from_json(resident.to_json()) == resident


def test_a_count_that_gjc_removed_is_derived_or_unknown_but_never_zero(sim, repo, connect):
    sim.add_session(repo, "after-turn")

    snap = connect().snapshot()

    assert told(snap.goal.tokens_used) == ("unknown", "redacted")
    assert told(snap.context.tokens) == ("inferred", "derived", 6367)
    assert snap.context.tokens.inputs == ("context.percent", "context.window")
    assert snap.stats.input.require() == 27447
    progress = snap.todos.progress.require()
    assert (progress.completed, progress.in_progress, progress.total) == (2, 1, 4)


def test_the_document_has_the_promised_shape(sim, repo, connect):
    session = sim.add_session(repo, "after-turn")
    sim.fail("todo.list", "endpoint_stale")

    document = json.loads(connect().snapshot().to_json())

    head = {key: document[key] for key in ("schema", "version", "session_id", "repo", "atomic")}
    assert list(head.values()) == ["gjc-sdk.snapshot", 1, session.id, str(repo), False]
    for field in document["fields"].values():
        assert document["started_at"][:19] <= field.pop("observed_at")[:19]
    assert document["fields"]["stats.input"] == {
        "label": "confirmed",
        "value": 27447,
        "source": "session.stats",
    }
    assert document["fields"]["todos.phases"] == {
        "label": "unavailable",
        "source": "todo.list",
        "reason": "endpoint_stale",
    }


def test_reads_go_in_the_recipes_order(sim, session, connect, transport):
    connect(transport=transport, concurrency=1).snapshot()

    closing = "session.inspect" if transport == "cli" else "session.list"
    names = [call.name for call in work(sim) if call.name != "initialize"]
    assert names == ["session.list", *QUERIES, closing]


def test_no_goal_is_confirmed_unless_gjc_cannot_tell(gjc, session):
    assert told(gjc.snapshot().goal.objective) == ("confirmed", None, None)

    session.update("goal.list/get", reason="goal_state_unavailable", recoverable=True)
    snap = gjc.snapshot()

    assert told(snap.goal.objective) == ("unknown", "unreadable")
    assert told(snap.state) == ("unknown", "inputs_missing")


def test_resource_gone_means_no_goal_only_on_an_old_host(gjc, sim, session):
    sim.fail("goal.list/get", "resource_gone")

    assert gjc.snapshot().goal.objective.label == "unavailable"


def test_an_old_gjc_is_asked_from_each_sessions_own_directory(old_sim, repo, connect):
    old_sim.add_session(repo, "pending-gate")
    old_sim.add_session(add_worktree(repo, "fix"))

    snaps = connect(transport="resident").snapshots()

    assert sorted(snap.state.require() for snap in snaps) == ["idle", "waiting_for_answer"]
    assert {told(snap.goal.status) for snap in snaps} == {("inferred", "resource_gone", None)}


@pytest.mark.parametrize(
    ("fault", "reason"), [("restart_host", "host_changed"), ("kill_host", "host_gone")]
)
def test_a_host_that_changes_during_the_reads_makes_them_stale(
    sim, session, connect, transport, fault, reason
):
    getattr(sim, fault)("session.stats", when="after")

    snap = connect(transport=transport, concurrency=1).snapshot()

    assert told(snap.state) == ("stale", reason, "idle")
    assert labels(snap) == {"stale", "unknown"}


def test_reads_are_stale_if_the_closing_check_fails(gjc, sim, session):
    sim.fail("session.inspect", "timeout")
    sim.fail("session.list", "timeout", skip=1)

    assert told(gjc.snapshot().stats.cost) == ("stale", "host_unverified", 0)


def test_an_answer_from_another_session_is_not_confirmed(gjc, session):
    session.update("session.metadata", sessionId="another")

    assert "confirmed" not in labels(gjc.snapshot())


@pytest.mark.slow
def test_a_hung_query_costs_only_its_own_fields(gjc, sim, session):
    sim.hang("todo.list")

    snap = gjc.snapshot(timeout=4)

    assert told(snap.todos.phases) == ("unavailable", "timeout")
    assert list(snap.errors) == ["todo.list"]
    assert told(snap.stats.cost) == ("confirmed", None, 0)


def test_a_failed_read_leaves_the_earlier_value_stale_with_its_own_time(gjc, sim, session):
    earlier = gjc.snapshot()
    session.update("session.stats", input=5)
    sim.fail("workflow.gates.list")

    snap = gjc.snapshot(previous=Snapshot.from_json(earlier.to_json()))

    assert told(snap.gates.pending) == ("stale", "carried_over", ())
    assert snap.gates.pending.observed_at == earlier.gates.pending.observed_at
    assert told(snap.state) == ("stale", "carried_over", "idle")
    assert snap.stats.input.require() == 5
    with refused("invalid_argument"):
        gjc.snapshot("another", previous=earlier)


def test_max_age_makes_older_values_stale(session, connect):
    assert told(connect().snapshot(max_age=0).stats.cost) == ("stale", "too_old", 0)


def test_the_system_prompt_is_left_out_unless_asked_for(gjc, session):
    session.update("context.get", systemPrompt=["PRIVATE"])

    assert "PRIVATE" not in gjc.snapshot().to_json()
    assert gjc.snapshot(system_prompt=True).context.system_prompt.require() == ("PRIVATE",)


@pytest.mark.parametrize("wrong", ["false", 0, [], {"a": 1}])
def test_a_changed_type_costs_only_that_field(sim, session, connect, wrong):
    session.update("context.get", isStreaming=wrong, added=1)
    session.update("session.stats", input=7.9, output=None, cost=True)

    snap = connect(transport="resident").snapshot()

    assert told(snap.context.streaming) == ("unknown", "wrong_type")
    assert snap.extra["context.get"] == {"isStreaming": wrong, "added": 1}
    assert told(snap.stats.input) == told(snap.stats.cost) == ("unknown", "wrong_type")
    assert told(snap.stats.output) == ("unknown", "null")
    assert snap.context.window.require() == 1_000_000
    assert not snap.state.has_value


def test_only_a_pending_gate_awaits_an_answer(gjc, session):
    session.ask("Which?")
    (gate,) = session.items("workflow.gates.list")
    changes = {
        "done": {"tag": "accepted", "post_accept_disposition": "advanced"},
        "lost": {"tag": "accepted", "post_accept_disposition": "continuation_lost"},
        "held": {"tag": "quarantined"},
        "new": {"tag": "snoozed"},
    }
    session.set("workflow.gates.list", [gate | c | {"gate_id": id} for id, c in changes.items()])

    gates = gjc.snapshot().gates

    assert gates.pending.require() == ()
    assert [gate.id for gate in gates.orphaned.require()] == ["lost", "held"]
    assert [gate.id for gate in gates.other.require()] == ["done", "new"]


def test_an_unreadable_gate_may_be_a_question(gjc, session):
    session.set("workflow.gates.list", [{"shape": "new"}])

    snap = gjc.snapshot()

    assert told(snap.gates.pending) == ("unknown", "wrong_type")
    assert not snap.state.has_value


def test_all_live_sessions_are_read_from_one_listing(sim, repo, connect):
    good, bad, starting, killed = (sim.add_session(repo) for _ in range(4))
    sim.fail("*", session=bad.id, times=None)
    starting.set_row(endpointGeneration=0)
    killed.kill()

    snaps = connect(transport="cli").snapshots()

    assert {snap.session_id: snap.ok for snap in snaps} == {good.id: True, bad.id: False}
    assert {id: error.code for id, error in snaps.errors.items()} == {starting.id: "no_endpoint"}
    assert len(sim.calls("session.list")) == 1
    assert Snapshots.from_json(snaps.to_json()).snapshots == snaps.snapshots


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("", "invalid_document"),
        ("[]", "invalid_document"),
        ('{"schema": "gjc-sdk.sessions", "version": 1}', "invalid_document"),
        ('{"schema": "gjc-sdk.snapshot", "version": 1}', "invalid_document"),
        ('{"schema": "gjc-sdk.snapshot", "version": 2}', "unsupported_version"),
    ],
)
def test_a_damaged_document_is_refused_with_its_cause(text, code):
    with refused(code, UsageError):
        Snapshot.from_json(text)
