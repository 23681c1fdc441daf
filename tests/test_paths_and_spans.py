"""A path and a span of time are each read in one way."""

import unicodedata

import pytest

from gjc_sdk import UsageError
from gjc_sdk._base.paths import program_path, real_path, user_path
from gjc_sdk._base.spans import seconds_in


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("A_SECRET", "hunter2")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("typed", ["~/a/b", "$HOME/a/b", "${HOME}/a/b", "a/b", "./a//b/"])
def test_each_spelling_gives_the_same_path(tmp_path, typed):
    assert user_path(typed) == user_path(user_path(typed)) == tmp_path / "a" / "b"


def test_a_dollar_in_a_real_name_is_kept(tmp_path):
    (tmp_path / "routes" / "$id").mkdir(parents=True)

    assert user_path("routes/$id/$post.tsx") == tmp_path / "routes" / "$id" / "$post.tsx"


@pytest.mark.parametrize(
    "typed", ["$NOT_SET/a", "$A_SECRET/a", "/home/$A_SECRET/a", "~nobody-at-all/a", "a\0b"]
)
def test_what_cannot_be_expanded_is_refused(typed):
    with pytest.raises(UsageError, match="is not a path") as refusal:
        user_path(typed)

    assert "hunter2" not in str(refusal.value)


def test_a_bare_program_is_left_for_the_search_path(tmp_path):
    assert [program_path("gjc"), program_path("./gjc")] == ["gjc", str(tmp_path / "gjc")]


def test_another_case_or_unicode_form_is_the_same_folder(tmp_path):
    (folder := tmp_path / "Café").mkdir()
    other = tmp_path / unicodedata.normalize("NFD", "CAFÉ")
    if not other.exists():
        pytest.skip("this file system tells the two names apart")

    assert real_path(other) == real_path(folder)


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [
        ("90", 90),
        (".5", 0.5),
        ("500ms", 0.5),
        ("45M", 2700),
        (" 1h 30min ", 5400),
        ("2 days", 172_800),
    ],
)
def test_a_span_is_read_in_seconds(typed, seconds):
    assert seconds_in("it", typed) == seconds


@pytest.mark.parametrize("typed", ["", "0", "-1", "nan", "inf", "1,5h", "1h30", "1:30", "3 months"])
def test_an_unclear_span_is_refused(typed):
    with pytest.raises(UsageError, match="it must be a positive number of seconds"):
        seconds_in("it", typed)
