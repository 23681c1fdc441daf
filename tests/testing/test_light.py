"""The simulator's stand-ins for `json` and `contextlib` behave as those do."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gjc_sdk.testing._program import light

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


@given(VALUES)
def test_json_is_written_and_read_alike(value):
    assert light.dumps(value) == json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    assert light.loads(f" {json.dumps(value)}\n".encode()) == value


@pytest.mark.parametrize("data", [b"", b'{"a":', b"{} {}", b'"\n"', b'"\xff"', b"\x0c1"])
def test_what_is_not_json_is_refused(data):
    with pytest.raises(ValueError, match=r"char \d|decode"):
        light.loads(data)


@pytest.mark.parametrize("module", [light, contextlib])
def test_a_scope_ends_however_its_block_does(module):
    seen = []

    @module.contextmanager
    def scope(name):
        try:
            with module.suppress(KeyError):
                yield name
            seen.append("saved")
        finally:
            seen.append("left")

    with scope("plain") as name:
        seen.append(name)
    with scope("suppressed"):
        raise KeyError
    with pytest.raises(ZeroDivisionError), scope("failed"):
        raise ZeroDivisionError

    assert seen == ["plain", "saved", "left", "saved", "left", "left"]
