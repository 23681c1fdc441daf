"""The tests that the manual shows pass, on the simulator."""

import inspect

import pytest

from tests.support.docs import run_python

EXAMPLES = [test for name, test in run_python("docs/testing.md").items() if "test_" in name]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.__name__)
def test_an_example(example, gjc_simulator, request):
    example(*map(request.getfixturevalue, inspect.signature(example).parameters))
