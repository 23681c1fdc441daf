"""A fresh repository and simulator for one call, with one of its steps held."""

import re
import shutil
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import mcp.server.stdio  # noqa: F401 - loaded once here, and not in each fork

from gjc_sdk.cli import afk, answer, delegate, prompts, tasks  # noqa: F401 - likewise
from gjc_sdk.operate.consent import OPERATIONS
from gjc_sdk.testing import Simulator
from tests.interrupts.callers import Callbacks, Caller, server
from tests.support.checks import is_reaped, work

_COORDINATORS = re.compile("delegate_|submit_|send_prompt|report_status|[a-z]+_session$")
# What is held never ends, so there is no point in waiting long for it.
_PATIENCE = 0.05


def is_write(name):
    return name in OPERATIONS or bool(_COORDINATORS.match(name))


class Step(NamedTuple):
    """A callback, or the request of this name that follows `skip` others."""

    name: str
    skip: int | None = None


class Scene(NamedTuple):
    sim: Simulator
    repo: Path
    call: object
    callbacks: Callbacks

    def start(self, way, patience=_PATIENCE):
        caller = Caller(way, self.call, self.sim, self.repo, self.callbacks, patience)
        if way is server:
            caller.call_tool(*self.call.tool)
        return caller

    def writes(self):
        return Counter(call.name for call in self.sim.calls() if is_write(call.name))

    def children_left(self):
        return [call.name for call in self.sim.calls() if not is_reaped(call.pid)]

    def has_reached(self, step):
        if step.skip is None:
            return step.name in self.callbacks.entered()
        return len(self.sim.calls(step.name)) > step.skip

    def steps(self):
        """Of the same read between the same two writes, the first stands for all."""
        steps, seen, writes = {}, Counter(), 0
        for call in work(self.sim):
            writes += is_write(call.name)
            steps.setdefault((call.name, writes), Step(call.name, seen[call.name]))
            seen[call.name] += 1
        return [*steps.values(), *map(Step, dict.fromkeys(self.callbacks.entered()))]


@contextmanager
def stage(pristine_repo, prepare, step=None):
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        top = Path(directory).resolve()
        repo = shutil.copytree(pristine_repo, top / "shop", ignore=lambda *_: ["hooks"])
        sim = Simulator(top / "gjc")
        call = prepare(sim, sim.add_session(repo))
        sim.clear_calls()
        if step and step.skip is not None:
            sim.hang(step.name, skip=step.skip, when="after")
        yield Scene(sim, repo, call, Callbacks(top / "callbacks", step and step.name))
