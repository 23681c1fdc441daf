"""Random faults against the simulator's ground truth."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gjc_sdk import Client, Snapshot
from gjc_sdk.inspect.recipe import QUERIES
from gjc_sdk.testing import Simulator

pytestmark = pytest.mark.slow

# Written out, and not taken from the recipe, so that a mistake in the recipe shows.
TRUTH = {
    "metadata.kind": ("session.metadata", lambda items: items[0]["kind"]),
    "context.streaming": ("context.get", lambda items: items[0]["isStreaming"]),
    "context.window": ("context.get", lambda items: items[0]["usage"]["contextWindow"]),
    "goal.status": ("goal.list/get", lambda items: (items[0]["goal"] or {}).get("status")),
    "goal.objective": ("goal.list/get", lambda items: (items[0]["goal"] or {}).get("objective")),
    "todos.phases": ("todo.list", lambda items: [phase["name"] for phase in items]),
    "gates.pending": ("workflow.gates.list", lambda items: [gate["gate_id"] for gate in items]),
    "stats.input": ("session.stats", lambda items: items[0]["input"]),
    "stats.output": ("session.stats", lambda items: items[0]["output"]),
    "stats.cost": ("session.stats", lambda items: items[0]["cost"]),
}
BREAKS_THE_QUERY = [
    ("fail", "operation_failed"),
    ("fail", "resource_gone"),
    ("fail", "endpoint_stale"),
    ("garble", "truncated"),
    ("garble", "deep"),
]
LEAVES_IT_WHOLE = [("delay", 0.02)]
CHANGES_THE_HOST = [("restart_host",), ("kill_host",)]


def comparable(value):
    if isinstance(value, tuple):
        return [getattr(item, "id", None) or item.name for item in value]
    return value


@settings(max_examples=40)
@given(
    transport=st.sampled_from(["resident", "cli"]),
    scenario=st.sampled_from(["fresh", "after-turn", "pending-gate", "goal-continuing"]),
    schedule=st.dictionaries(
        st.sampled_from(QUERIES),
        st.sampled_from(BREAKS_THE_QUERY + LEAVES_IT_WHOLE + CHANGES_THE_HOST),
        max_size=4,
    ),
    closing_check_fails=st.sampled_from([False, False, False, True]),
    concurrency=st.sampled_from([1, 6]),
)
def test_no_confirmed_field_is_wrong_and_no_answered_field_is_lost(
    transport, scenario, schedule, closing_check_fails, concurrency
):
    with tempfile.TemporaryDirectory() as scratch:
        sim = Simulator(Path(scratch, "gjc"))
        session = sim.add_session(Path(scratch), scenario)
        before = {name: read(session.items(query)) for name, (query, read) in TRUTH.items()}
        for query, (fault, *arguments) in schedule.items():
            getattr(sim, fault)(query, *arguments)
        if closing_check_fails:
            sim.fail("session.inspect")
            sim.fail("session.list", skip=1)
        with Client(scratch, gjc=sim.program, transport=transport, concurrency=concurrency) as gjc:
            snap = gjc.snapshot()

    host_changed = any(fault in CHANGES_THE_HOST for fault in schedule.values())
    if host_changed or closing_check_fails:
        assert all(field.label not in ("confirmed", "inferred") for field in snap.fields.values())
    for name, (query, _) in TRUTH.items():
        field = snap.fields[name]
        if schedule.get(query) in BREAKS_THE_QUERY:
            assert field.label == "unavailable"
        elif not host_changed:
            assert field.label == ("stale" if closing_check_fails else "confirmed")
            assert comparable(field.value) == before[name]
        elif ("kill_host",) not in schedule.values():
            assert field.has_value
    assert Snapshot.from_json(snap.to_json()) == snap
