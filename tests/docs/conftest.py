import importlib

import pytest

from tests.support.docs import ROOT


@pytest.fixture
def generator(monkeypatch):
    """Import one of the modules that generate the manual."""
    monkeypatch.syspath_prepend(ROOT / "docs" / "_generate")
    return importlib.import_module
