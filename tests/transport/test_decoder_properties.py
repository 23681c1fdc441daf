import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gjc_sdk._base.json import loads
from gjc_sdk.inspect.recipe import table
from tests.support.decoders import check_fragments, check_items, check_output, check_text, pieces_of
from tests.support.recordings import ROOT, recording

WIRE_KEYS = sorted({key for row in table().values() for p in row.paths for key in p.split(".")})
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WIRE_KEYS), inner),
    max_leaves=12,
)
replies = st.sampled_from(
    [
        json.dumps(recording(path)["stdout"]).encode()
        for folder in ("pending-gate", "after-turn", "list", "errors")
        for path in sorted((ROOT / "gjc-0.12" / folder).iterdir())
    ]
)


@given(st.lists(values, max_size=2), st.booleans())
@pytest.mark.slow
def test_any_items_are_labelled(items, whole):
    check_items(loads(json.dumps(items)), whole)


@pytest.mark.slow
@given(replies, st.integers(0, 900), st.integers(0, 3), st.binary(max_size=3), st.integers(0, 2))
def test_any_damage_to_a_real_reply_is_survived(reply, at, cut, noise, status):
    check_output(reply[:at] + noise + reply[at + cut :], status)


@pytest.mark.slow
@given(values.map(json.dumps) | st.text(alphabet='@ -+,1\n{}":\\u'))
def test_any_text_is_split_without_invention(text):
    check_text(text)


@given(st.text(min_size=8), st.integers(1, 4), st.data())
def test_fragments_join_only_when_all_are_there_in_order(text, size, data):
    raw = json.dumps(text, ensure_ascii=False).encode()
    pieces = pieces_of(raw, size)
    damaged = data.draw(st.lists(st.sampled_from(pieces), max_size=len(pieces) + 1))

    assert check_fragments(pieces, raw)
    assert check_fragments(damaged, raw) == (damaged == pieces)
    assert not check_fragments(pieces, raw + b" ")
