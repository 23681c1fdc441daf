"""Selection fails closed, before any query, with a code for each cause."""

import shutil
from datetime import UTC, datetime

import pytest

from gjc_sdk import SelectionError, Session, SetupError
from gjc_sdk.discover.repository import repository
from gjc_sdk.discover.rows import decode_rows
from gjc_sdk.discover.selection import select, select_among
from gjc_sdk.transport.base import Rows
from tests.support.checks import refused, work
from tests.support.repos import make_repo

UNREADABLE = {"locator": {}}


@pytest.fixture
def choose(tmp_path):
    """Select among rows, each given as its changes to a healthy row with the id `a`."""

    def run(changes, session_id=None, *, complete=True, **options):
        healthy = {"sessionId": "a", "locator": {"cwd": str(tmp_path)}, "live": True}
        rows = [healthy | {"endpointGeneration": 1} | change for change in changes]
        place = repository(tmp_path)
        listing = decode_rows(Rows(rows, [], complete), place, datetime.now(UTC))
        return select(listing, place, session_id, **options).id

    return run


@pytest.mark.parametrize("session_id", ["a", None])
@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"endpointGeneration": 0}, "no_endpoint"),
        ({"endpointGeneration": None}, "no_endpoint"),
        ({"live": "true"}, "unreadable_row"),
        ({"live": None}, "unreadable_row"),
        ({"ambiguous": True}, "ambiguous_session"),
        ({"terminalUncertain": True}, "terminal_uncertain"),
    ],
)
def test_a_doubtful_row_is_refused_named_or_not(choose, change, code, session_id):
    with refused(code, SelectionError):
        choose([change], session_id)


@pytest.mark.parametrize("allow_stopped", [False, True])
@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ([], "no_such_session"),
        ([{"sessionId": "ab"}, {"sessionId": "A"}], "no_such_session"),
        ([{"deleted": True}], "no_such_session"),
        ([{"live": False, "ambiguous": True}], "ambiguous_session"),
        ([{}, {"live": False}], "ambiguous_session"),
        ([{"live": False, "terminalUncertain": True}], "terminal_uncertain"),
        ([{"live": None}], "unreadable_row"),
        ([{"endpointGeneration": 0}], "no_endpoint"),
        ([{"ambiguous": "false"}], "unreadable_row"),
        ([{}, UNREADABLE], "unreadable_row"),
        ([{"locator": {"cwd": "relative"}}], "unreadable_row"),
        ([{"locator": {"cwd": "/"}}], "other_repository"),
        ([{"locator": {"cwd": "/gone/for/good"}}], "other_repository"),
    ],
)
def test_a_named_session_is_refused(choose, changes, code, allow_stopped):
    with refused(code, SelectionError) as caught:
        choose(changes, "a", allow_stopped=allow_stopped)

    assert caught.value.message.count(". ") >= 1, "it should say what to do next"
    assert " a " in caught.value.message
    assert "restart" not in caught.value.message


def test_a_stopped_session_is_taken_only_where_that_is_allowed(choose):
    stopped = [{"live": False, "endpointGeneration": 0}]

    assert choose(stopped, "a", allow_stopped=True) == "a"
    with refused("not_live"):
        choose(stopped, "a")
    with refused("no_live_session"):
        choose(stopped, allow_stopped=True)


def test_a_row_in_hand_must_be_live_too(tmp_path):
    with refused("not_live"):
        select_among([Session(id="a", cwd=str(tmp_path), live=False)], repository(tmp_path))


@pytest.mark.parametrize("unsafe", ["--help", "-x", " a", "a\nb", "a\x00", "a" * 257])
def test_an_id_that_is_no_safe_argument_is_refused(choose, unsafe):
    with refused("unsafe_session_id"):
        choose([{"sessionId": unsafe}], unsafe)


@pytest.mark.parametrize(
    "other",
    [
        {"live": False},
        {"deleted": True},
        {"endpointGeneration": 0},
        {"locator": {"cwd": "/"}},
        {"live": False, **UNREADABLE},
    ],
)
def test_the_only_live_session_needs_no_name(choose, other):
    assert choose([{"sessionId": "b", **other}, {}]) == "a"


@pytest.mark.parametrize("rival", [{}, {"live": None}, {"ambiguous": True}])
def test_several_candidates_are_listed_and_none_is_chosen(choose, rival):
    with refused("several_candidates") as caught:
        choose([{}, {"sessionId": "b", **rival}])

    assert caught.value.to_dict()["candidates"] == ["a", "b"]
    assert caught.value.message.endswith("has 2 live sessions. Name one: a, b.")


@pytest.mark.parametrize(("count", "ending"), [(10, "s8, s9."), (11, "s8, s9 and more.")])
def test_a_message_names_ten_candidates_at_most(choose, count, ending):
    with refused("several_candidates") as caught:
        choose([{"sessionId": f"s{n}"} for n in range(count)])

    assert caught.value.message.endswith(ending)
    assert len(caught.value.candidates) == count


def test_a_wrong_id_is_answered_with_this_repositorys_live_ones(choose):
    rows = [{}, {"sessionId": "b", "live": False}, {"sessionId": "c", "locator": {"cwd": "/"}}]

    with refused("no_such_session") as caught:
        choose(rows, "z")

    assert caught.value.candidates == ("a",)


@pytest.mark.parametrize(
    ("changes", "session_id", "complete"),
    [([{}], None, False), ([{}], "b", False), ([{}, {"sessionId": "b", **UNREADABLE}], None, True)],
)
def test_nothing_is_concluded_from_part_of_a_list(choose, changes, session_id, complete):
    with refused("listing_incomplete") as caught:
        choose(changes, session_id, complete=complete)

    assert caught.value.candidates == ("a",)
    assert choose(changes, "a", complete=complete) == "a"


def test_a_refusal_comes_before_any_query(gjc, sim, repo, tmp_path):
    killed, foreign = sim.add_session(repo), sim.add_session(make_repo(tmp_path / "other"))
    killed.kill()

    with refused("not_live"):
        gjc.snapshot(killed.id)
    with pytest.raises(SelectionError, match="belongs to another repository"):
        gjc.snapshot(foreign.id)
    shutil.rmtree(foreign.cwd)
    with pytest.raises(SelectionError, match="belongs to a directory that is gone"):
        gjc.snapshot(foreign.id)

    assert {call.name for call in work(sim)} <= {"initialize", "session.list"}


def test_a_missing_gjc_is_named(connect, transport):
    with refused("gjc_missing", SetupError) as caught:
        connect(transport=transport, gjc="no-such-gjc").snapshot()

    assert "GJC_BIN" in caught.value.message
