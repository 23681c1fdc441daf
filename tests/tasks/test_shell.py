"""A set-up or a check fails if any of its lines or pipes does."""

import asyncio

import pytest

from gjc_sdk._base.time import Deadline
from gjc_sdk.runner.shell import run_command


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "status", "output"),
    [
        ("echo a\n(exit 3) && echo b\necho c", 3, "a"),
        ("(echo a; exit 3) | tail -1", 3, "a"),
        ("false | cat\necho a", 1, ""),
        ("! true\necho a", 1, ""),
        ("if true; then\n  false && true\nfi\necho a", 1, ""),
        ("false ||\n  echo a \\\n  b\n\n# Don't.\necho c\n", 0, "a b\nc"),
        ("cat <<END\nfalse\n}\nEND\necho 'a\nb'", 0, "false\n}\na\nb"),
        ("cd /\nname=a\nf() {\n  echo $PWD$name\n}\nf", 0, "/a"),
        ("set +e\n(exit 5)\necho $?", 0, "5"),
    ],
)
def test_it_stops_at_the_first_part_that_fails(tmp_path, command, status, output):
    assert asyncio.run(run_command(command, tmp_path, Deadline(60))) == (status, output)
