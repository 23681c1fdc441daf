"""Whole attempts by a real GJC, whose model does the work in a handoff."""

import pytest

from gjc_sdk import AllowList
from gjc_sdk.afk import Runner, runner
from tests.afk.attempts import WRITES, make_worktree
from tests.support.checks import eventually

pytestmark = pytest.mark.real_gjc


@pytest.fixture
def worktree(repo):
    return make_worktree(repo)


@pytest.fixture
def drive(worktree, real):
    def run(**settings):
        with Runner("gjc", approver=AllowList(WRITES), transport="resident", **settings) as gjc:
            result = gjc.run(worktree)
        assert result.stopped
        eventually(lambda: not any(session.live for session in real.sessions()))
        return result

    return run


def test_done(drive):
    result = drive()
    assert (result.status, result.ending, result.warnings) == ("done", "finished", ())
    assert result.changes.require().commits == 1
    assert result.main_checkout_changed.require() is False


@pytest.mark.parametrize(
    ("prompt", "status", "words"),
    [
        ("Ask me.", "blocked", "GJC asked: How should totals be rounded?"),
        ("Hello.", "no-sentinel", "Hello from the mock model."),
        ("Fail.", "no-sentinel", "[GJC: "),
    ],
)
def test_other_verdicts(drive, monkeypatch, prompt, status, words):
    # The scripted model acts on a word of the prompt, and the real prompt always means work.
    monkeypatch.setattr(runner, "build_prompt", lambda *_, **__: prompt)
    result = drive()
    assert result.status == status
    assert words in result.envelope


def test_the_deadline_closes_the_session(drive, monkeypatch):
    monkeypatch.setattr(runner, "build_prompt", lambda *_, **__: "Be slow.")
    result = drive(timeout=15)
    assert (result.status, result.ending) == ("no-sentinel", "deadline")
