import json
from datetime import timedelta

import pytest

from gjc_sdk._base.time import now
from gjc_sdk.watch import Context, ContextStore, context
from tests.support.checks import refused, told


@pytest.fixture
def snapshot(client, session):
    return client.snapshot()


def statuses(store, ids):
    return [store.fetch(id).status for id in ids]


def test_a_snapshot_comes_back_labelled_by_its_age(state, snapshot):
    context_id = ContextStore(state).put(snapshot)

    fresh, old = (ContextStore(state).fetch(context_id, max_age=age) for age in (3600, 0))

    assert (fresh.status, fresh.snapshot) == ("ok", snapshot)
    assert fresh.age_seconds >= 0
    assert told(old.snapshot.state) == ("stale", "too_old", "idle")
    assert Context.from_json(old.to_json()) == old


def test_it_expires_by_the_lifetime_of_the_store_that_put_it(state, snapshot, monkeypatch):
    store = ContextStore(state, lifetime=600)
    context_id = store.put(snapshot)
    monkeypatch.setattr(context, "now", lambda: now() + timedelta(seconds=601))

    assert ContextStore(state).fetch(context_id) == Context(context_id=context_id, status="expired")
    store.prune()
    assert (state / "contexts" / context_id).read_bytes() == b""
    assert store.fetch(context_id).status == "expired"


def test_the_oldest_go_first_and_their_traces_are_bounded_too(state, snapshot, monkeypatch):
    monkeypatch.setattr(context, "_MAX_TRACES", 2)
    store = ContextStore(state, max_count=2)
    ids = [store.put(snapshot) for _ in range(5)]

    assert statuses(store, ids) == ["not_found", "expired", "expired", "ok", "ok"]


def test_a_clock_set_back_makes_no_snapshot_fresh_and_drops_no_new_one(
    state, snapshot, monkeypatch
):
    store = ContextStore(state, max_count=1)
    first = store.put(snapshot)
    monkeypatch.setattr(context, "now", lambda: now() - timedelta(seconds=30))
    found = store.fetch(first)

    assert (found.age_seconds, found.snapshot.state.label) == (None, "stale")
    assert statuses(store, [first, store.put(snapshot)]) == ["expired", "ok"]


def test_it_is_bounded_in_bytes(state, snapshot):
    store = ContextStore(state, max_bytes=len(snapshot.to_json()) * 3 // 2)
    ids = [store.put(snapshot) for _ in range(2)]

    assert statuses(store, ids) == ["expired", "ok"]
    assert ContextStore(state, max_bytes=100).put(snapshot) is None


@pytest.mark.parametrize(
    "id", ["", "None", "../outbox.sqlite3", "a\0b", "x" * 10_000, f"ctx-{'0' * 14}-{'0' * 16}"]
)
def test_any_other_id_is_not_found_and_nothing_is_written(state, id):
    found = ContextStore(state).fetch(id)

    assert (found.status, found.snapshot) == ("not_found", None)
    assert len(found.to_json()) < 400
    assert not state.exists()


def test_a_newer_format_is_refused(state, snapshot):
    file = state / "contexts" / ContextStore(state).put(snapshot)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"version": 2}))

    with refused("unsupported_version"):
        ContextStore(state).fetch(file.name)
