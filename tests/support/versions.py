"""Marks that run a test against several versions of GJC."""

from collections import defaultdict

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

_WAYS = ("gjc_version", "transport", "either")
# `resident` starts one process for a test, where `cli` starts one for each call.
_USUAL = (CURRENT, "resident", "sim")


def repeats(items):
    """Of the cases that differ only in their way to GJC, yield all but the one for `make test`."""
    groups = defaultdict(list)
    for item in items:
        if hasattr(item, "callspec"):
            others = [id(v) for name, v in item.callspec.params.items() if name not in _WAYS]
            groups[item.function, *others].append(item)
    for group in groups.values():
        usual = _way(max(group, key=lambda item: sum(word in _USUAL for word in _way(item))))
        yield from (item for item in group if _way(item) != usual)


def _way(item):
    return [item.callspec.params.get(name) for name in _WAYS]
