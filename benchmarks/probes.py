"""What the benchmarks share. Linux only: it reads /proc."""

import os
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from gjc_sdk.selftest.scratch import Scratch
from gjc_sdk.testing import ScriptedModel


def children():
    """Count our child processes, zombies included."""
    count = 0
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            count += len((task / "children").read_text().split())
    return count


def held():
    return {
        "children": children(),
        "threads": threading.active_count(),
        "descriptors": len(list(Path("/proc/self/fd").iterdir())),
    }


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


@contextmanager
def counting_children():
    """Yield a set that collects each number of children seen meanwhile."""
    seen, done = {0}, threading.Event()

    def sample():
        while not done.wait(0.005):
            seen.add(children())

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield seen
    finally:
        done.set()
        sampler.join()


@contextmanager
def real_gjc():
    """Give `GJC_BIN` a scratch home, a repository and a scripted model, and clear up after it."""
    program, scratch = os.environ["GJC_BIN"], Scratch(Path(tempfile.mkdtemp()).resolve())
    with ScriptedModel() as model:
        scratch.enter(proxy=model.url.removesuffix("/v1"))
        model.configure_gjc(scratch.agent_dir)
        subprocess.run(["git", "init", "--quiet", repo := scratch.home / "shop"], check=True)
        try:
            yield program, repo, model
        finally:
            scratch.remove()
