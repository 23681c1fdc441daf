"""An `@name` must fit exactly one session, and becomes its whole id before consent is asked."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gjc_sdk import Field
from gjc_sdk.discover.names import names_for, resolve, slug
from tests.support.checks import refused
from tests.support.repos import make_repo

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
UNTITLED = Field.unknown("session.metadata", NOON, "absent")
UNREAD = Field.unavailable("session.metadata", NOON, "timeout")


def titled(title):
    return Field.confirmed(title, "session.metadata", NOON)


TITLES = {"abc111": titled("Fix tax!"), "abd222": titled("세금 고치기"), "fff333": UNTITLED}


@pytest.mark.parametrize(
    ("name", "session_id"),
    [
        ("@fix-tax", "abc111"),
        ("@Fix tax!", "abc111"),
        ("@세금-고치기", "abd222"),
        ("@FF", "fff333"),
    ],
)
def test_a_name_is_a_title_or_the_start_of_an_id(name, session_id):
    assert resolve(name, TITLES, TITLES) == session_id


@pytest.mark.parametrize(
    ("name", "more", "code"),
    [
        ("@ab", {}, "several_candidates"),
        ("@fix", {}, "no_such_session"),
        ("@", {}, "no_such_session"),
        ("@fix-tax", {"999": titled("fix_tax")}, "several_candidates"),
        ("@fix-tax", {"999": UNREAD}, "several_candidates"),
        ("@fff", {"999": titled("FFF")}, "several_candidates"),
    ],
)
def test_a_name_that_is_not_proved_to_fit_one_is_refused(name, more, code):
    with refused(code):
        resolve(name, TITLES | more, TITLES | more)


ids = st.text("ab", min_size=8, max_size=8)
titles = st.sampled_from([UNTITLED, UNREAD]) | st.text("ab -", max_size=7).map(titled)


@given(st.dictionaries(ids, titles, max_size=6))
def test_the_name_that_is_shown_for_a_session_resolves_to_it(titles):
    for session_id, name in names_for(titles, titles).items():
        assert resolve(name, titles, titles) == session_id


def test_the_approver_is_asked_about_the_whole_id(sim, session, connect):
    session.update("session.metadata", name="Fix tax")
    asked = []
    gjc = connect(transport="resident", approver=lambda r: asked.append(r.session_id) or True)

    assert gjc.send("@fix-tax", "Go").session_id == session.id
    assert asked == [session.id]
    with refused("no_such_session") as caught:
        gjc.send(session.id[:8], "Go")
    assert f"@{session.id[:8]}" in caught.value.message


def test_a_name_is_looked_for_elsewhere_only_on_request(sim, connect, tmp_path):
    elsewhere = sim.add_session(make_repo(tmp_path / "blog"))
    gjc, name = connect(transport="resident"), f"@{elsewhere.id[:8]}"

    with refused("no_such_session"):
        gjc.snapshot(name)
    assert gjc.select(name, scope="all").cwd == str(elsewhere.cwd)


@pytest.mark.parametrize(
    ("title", "name"),
    [
        ("हिंदी काम!", "हिंदी-काम"),
        ("แก้ภาษี", "แก้ภาษี"),
        ("Cafe\u0301", "caf\xe9"),
        ("می\u200cخرم", "میخرم"),
        ("Fix \u2764\ufe0f tax", "fix-tax"),
    ],
)
def test_a_name_keeps_the_marks_of_its_script(title, name):
    assert (slug(title), slug(name)) == (name, name)
