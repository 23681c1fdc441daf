"""Marks that run a test against several versions of GJC."""

import pytest

OLDEST = "0.12.16"
UNSCOPED = "0.15.3"  # Its `sdk session` takes neither --scope nor --json.
MIDDLE = "0.16.3"
CURRENT = "0.18.12"
NEWEST = "0.22.0"
FUTURE = "0.30.0"

DIALECTS = (OLDEST, MIDDLE, CURRENT, NEWEST)


def on(*ways):
    """Set the `sim` and `gjc` fixtures: each way is a version, or a version and a transport."""
    pairs = [(way, "auto") if isinstance(way, str) else way for way in ways]
    return pytest.mark.parametrize(("gjc_version", "transport"), pairs)


def versions(*names):
    """Set the `sim` fixture alone, for a test that makes its own client or runs the command."""
    return pytest.mark.parametrize("gjc_version", names)


RESIDENT = (CURRENT, "resident")
every_way = on(*DIALECTS, RESIDENT)
