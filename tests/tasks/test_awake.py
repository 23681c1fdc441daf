"""Keeping the machine awake, with wakepy's own doubles in place of a desktop."""

import logging

import pytest

from gjc_sdk.tasks import awake
from tests.support.checks import eventually


@pytest.mark.parametrize(("works", "said"), [(True, "is kept"), (False, "cannot be kept")])
def test_it_is_asked_for_while_needed_and_may_fail(works, said, monkeypatch, caplog):
    monkeypatch.setattr(awake, "_PATIENCE", 0)
    caplog.set_level(logging.INFO, "gjc_sdk.supervisor")
    if works:
        monkeypatch.delenv("WAKEPY_FORCE_FAILURE")
        monkeypatch.setenv("WAKEPY_FAKE_SUCCESS", "1")
    wakefulness = awake.Wakefulness()

    wakefulness.keep(True)
    wakefulness.keep(True)

    eventually(lambda: said in caplog.text)
    wakefulness.keep(False)
    assert caplog.text.count("kept awake") == 1
