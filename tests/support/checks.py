"""Small words for what tests say often."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from gjc_sdk import GjcError

GJC_SDK = [sys.executable, "-m", "gjc_sdk"]


def told(field):
    """Give a field as plain values: its label, its reason, and its value if it has one."""
    return (field.label.value, field.reason, *([field.value] if field.has_value else []))


@contextmanager
def refused(code, kind=GjcError):
    """Expect an error of this code."""
    with pytest.raises(kind) as caught:
        yield caught
    assert caught.value.code == code


def is_running(pid):
    """Say whether a process exists and is no zombie."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return bool(state.strip()) and not state.strip().startswith(b"Z")


def is_reaped(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


def eventually(condition):
    """Wait for what another process does. The limit only keeps a failure from hanging."""
    give_up = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.01)
    return result


def work(sim):
    """The calls that the simulator got, without the one for its version, which runs beside them."""
    return [call for call in sim.calls() if call.name != "version"]
