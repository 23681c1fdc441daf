"""No event is left behind in silence when a watcher is started in another way than before."""

import signal
import sqlite3
from contextlib import closing

import pytest

from gjc_sdk import AllowList
from gjc_sdk.webhook import write_settings
from gjc_sdk.webhook.message import read_message
from gjc_sdk.webhook.outbox import claimed
from tests.support.checks import eventually
from tests.support.repos import make_repo
from tests.webhook.receiver import Receiver, kept, running


@pytest.fixture
def other(tmp_path):
    return make_repo(tmp_path / "other")


@pytest.fixture
def forward(cli, repo, other, receiver, state):
    """Forward once, for areas such as "other shop" or "all"."""
    flags = {"shop": ["--repo", repo], "other": ["--repo", other], "all": ["--all"]}

    def forward(areas, to=receiver):
        settings = to.settings(events=["question_opened"], rate_limit=0)
        write_settings(state / "webhook.json", settings)
        named = [word for area in areas.split() for word in flags[area]]
        return cli("watch", "--transport", "resident", "--once", "--forward", *named)

    return forward


@pytest.fixture
def leave(cli, forward, session, receiver, state):
    """Leave the shop's question in the outbox, and return its id."""

    def leave(areas, how="pending"):
        session.ask("Round?")
        receiver.script = [401]
        assert forward(areas).code == 1
        ((id, *_),) = kept(state)
        if how == "pending":  # This takes no time, as an outage would.
            cli("outbox", "resend", id)
        receiver.requests.clear()
        return id

    return leave


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("shop", "other shop"),
        ("other shop", "shop"),
        ("other shop", "shop other"),
        ("shop", "all"),
        ("all", "shop"),
    ],
)
def test_a_pending_event_follows_its_repository(leave, forward, receiver, state, before, after):
    id = leave(before)

    ran = forward(after)

    assert (ran.code, ran.err, kept(state)) == (0, "", [])
    assert receiver.ids.count(id) == 1


def test_a_kept_event_follows_too_and_can_be_resent(leave, forward, cli, receiver):
    id = leave("shop", "kept")

    assert forward("other shop").code == 1
    cli("outbox", "resend", id)
    assert (forward("other shop").code, receiver.ids) == (0, [id])


def test_an_event_of_a_repository_that_is_left_out_is_named(leave, forward, receiver, repo):
    id = leave("shop")

    ran = forward("other")

    assert (ran.code, receiver.ids) == (4, [])
    assert f"watch:{repo}" in ran.err
    assert (forward("shop").code, receiver.ids) == (0, [id])


@pytest.mark.slow
@pytest.mark.parametrize(("scope", "before"), [("repo", "shop"), ("all", "all")])
def test_an_event_that_never_reached_the_outbox_is_named(
    forward, session, connect, repo, state, receiver, scope, before
):
    session.ask("Round?")
    with closing(connect(repo).watch(name="forward", scope=scope, state_dir=state)) as events:
        next(event for event in events if event.type == "question_opened")
        assert forward("other").code == 0  # Its watcher still runs.

    ran = forward("other")

    assert (ran.code, "had not yet reported" in ran.err, receiver.ids) == (4, True, [])
    assert (forward(before).code, len(receiver.ids), forward("other").code) == (0, 1, 0)


@pytest.mark.slow
def test_another_watchers_event_goes_to_no_other_receiver(leave, forward, receiver):
    id = leave("shop")

    with Receiver() as elsewhere:
        assert forward("all", to=elsewhere).code == 4

    assert id not in elsewhere.ids
    assert (forward("shop").code, receiver.ids) == (0, [id])


def test_a_watchers_own_event_goes_to_its_new_receiver(leave, forward):
    id = leave("shop")

    with Receiver() as moved:
        assert (forward("other shop", to=moved).code, moved.ids) == (0, [id])


def test_a_queue_that_has_a_sender_is_left_to_it(leave, forward, receiver, state, repo):
    id = leave("shop")

    with claimed(state, f"watch:{repo}", 10):
        assert forward("all").code == 0

    assert (id in receiver.ids, [letter[0] for letter in kept(state)]) == (False, [id])


def test_events_of_two_queues_go_in_order_and_once(forward, sim, receiver, state, repo, other):
    for number, place in ((1, repo), (2, other), (3, repo), (3, other)):
        with claimed(state, f"watch:{place}", 10) as queue:
            queue.add(read_message(b'{"event_id": "e%d"}' % number))

    assert (forward("other shop").code, receiver.ids) == (0, ["e1", "e2", "e3"])
    with closing(sqlite3.connect(state / "outbox.sqlite3")) as sql:
        assert sql.execute("SELECT * FROM totals").fetchall() == [(0, 0)]


def test_lost_sight_is_regained_whichever_repository_is_first(sim, connect, state, repo, other):
    options = {"state_dir": state, "settle": 0.001, "interval": 0.01}
    sim.fail("session.list", times=None)
    with closing(connect(repo).watch(repos=[other], **options)) as events:
        assert next(events).type == "sight_lost"
    sim.clear_faults()
    gjc = connect(other)

    types = [e.type for _ in range(2) for e in gjc.watch(repos=[repo], once=True, **options)]

    assert types == ["sight_lost", "sight_regained"]  # The first was not yet handled.


@pytest.mark.slow
def test_a_service_that_is_stopped_says_what_is_pending(session, repo, receiver, state):
    write_settings(state / "webhook.json", receiver.settings())
    receiver.usual = 503
    with running("watch", "--forward", cwd=repo) as service:
        eventually(lambda: receiver.requests)
        service.send_signal(signal.SIGTERM)

        assert "1 of the events are still pending" in service.communicate()[1]


@pytest.mark.parametrize(("before", "after"), [("repo", "all"), ("all", "repo")])
def test_a_change_of_scope_skips_no_turn(session, connect, state, before, after):
    gjc = connect(approver=AllowList("turn.prompt"), transport="resident")
    list(gjc.watch(once=True, state_dir=state, scope=before))
    gjc.send_and_wait(session.id, "Go.")

    types = [event.type for event in gjc.watch(once=True, state_dir=state, scope=after)]

    assert types.count("work_finished") == 1
