"""`docs/_generate/codes.toml` explains every error code and reason in the source, and no other."""

import pytest


@pytest.mark.slow
def test_the_entries_are_those_of_the_source(generator):
    codes = generator("codes")
    errors, reasons = codes.entries("errors"), set(codes.entries("reasons"))

    assert sorted(errors) == sorted(codes.error_codes())
    assert codes.reasons() - reasons - set(errors) == set(), "These need an entry."
    assert reasons - codes.reasons() == set(), "These are not in the source."
