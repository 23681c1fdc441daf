import shutil

import pytest

from gjc_sdk import Client, Sessions, UsageError
from tests.support.checks import refused
from tests.support.repos import add_worktree, make_repo


def test_each_scope_lists_its_own_sessions(gjc, sim, repo, tmp_path):
    (repo / "src").mkdir()
    places = [repo, repo / "src", add_worktree(repo, "fix"), make_repo(tmp_path / "other")]
    ids = [sim.add_session(place).id for place in places]

    for count, scope in enumerate(["cwd", "worktree", "repo", "all"], start=1):
        assert {session.id for session in gjc.sessions(scope)} == set(ids[:count])


def test_a_nested_repository_is_another_one(gjc, sim, repo):
    sim.add_session(make_repo(repo / "vendor"))

    assert list(gjc.sessions()) == []


def test_a_repository_is_the_same_through_a_symlink_or_a_worktree(session, repo, connect, tmp_path):
    (tmp_path / "link").symlink_to(repo)

    for path in (tmp_path / "link", add_worktree(repo, "fix")):
        assert connect(path).select().id == session.id


def test_every_call_runs_in_the_repository(gjc, sim, session, repo):
    gjc.snapshot()

    assert {str(call.cwd) for call in sim.calls()} == {str(repo)}


def test_a_list_never_shrinks_in_silence(gjc, sim, session, repo, tmp_path):
    gone = sim.add_session(make_repo(tmp_path / "gone"))
    shutil.rmtree(gone.cwd)
    sim.add_row({"sessionId": "old", "locator": {"repo": str(repo)}, "live": False})
    sim.add_row({"sessionId": "neither", "locator": {}, "live": False})
    sim.set_warnings(["a warning"])

    listing = gjc.sessions()

    assert {row.id for row in listing} == {session.id, "old"}
    assert [row["sessionId"] for row in listing.unreadable] == ["neither"]
    assert "a warning" in listing.warnings
    assert sum("Could not read 1" in w or "Left out 1" in w for w in listing.warnings) == 2
    assert Sessions.from_json(listing.to_json()) == listing


def test_a_value_of_the_wrong_type_is_kept_raw_and_not_coerced(gjc, session):
    session.set_row(live="false", pid=7.9)

    (row,) = gjc.sessions()

    assert (row.live, row.pid) == (None, None)
    assert (row.extra["live"], row.extra["pid"]) == ("false", 7.9)


def test_a_failed_list_is_never_no_sessions(gjc, sim):
    sim.fail("session.list", "broker_restarting")

    with refused("broker_restarting"):
        gjc.sessions()


def test_a_read_starts_no_broker_unless_asked(sim, connect, transport):
    sim.stop_broker()

    with refused("broker_unavailable") as caught:
        connect(transport=transport).sessions()

    assert "--start-broker" in str(caught.value)
    assert "daemon restart" not in str(caught.value.to_dict())
    assert list(connect(transport=transport, start_broker=True).sessions()) == []


@pytest.mark.parametrize(
    "options",
    [
        {"transport": "socket"},
        {"timeout": 0},
        {"timeout": float("nan")},
        {"timeout": "5"},
        {"concurrency": 0},
        {"gjc": []},
        {"approver": ["turn.prompt"]},
        {"max_reply_bytes": 0},
    ],
)
def test_a_bad_option_is_named(repo, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        Client(repo, **options)


@pytest.mark.parametrize("name", ["missing", "README.md"])
def test_the_repository_must_be_a_directory(repo, name):
    with refused("invalid_repo", UsageError):
        Client(repo / name)
