"""Whether a long queue keeps its slots full, and its supervisor small."""

import random
import time
from contextlib import suppress

import psutil

from gjc_sdk.tasks.orders import QueueFolder
from gjc_sdk.testing import Turn
from night.scene import Night

MAX_SLOWDOWN = 1.1
MAX_GROWTH_MIB = 3


def speed(folder, options):
    count, chance = options.tasks, random.Random(options.seed)
    tasks = ({"name": f"t{n}", "prompt": f"Do task {n}."} for n in range(count))
    night = Night(folder, options, tasks)
    lengths = [chance.uniform(0.5, 1.5) * options.seconds for _ in range(count)]
    # Replies of 20 KB, so that keeping them would show.
    night.sim.script(*(Turn(f"{n:9} " * 2000, seconds=s) for n, s in enumerate(lengths)))
    began, child, queue, sizes = time.monotonic(), night.start(), QueueFolder.of(night.file), {}
    while child.poll() is None:
        if (standing := queue.stands()).pid and len(standing.over) < count:
            with suppress(psutil.NoSuchProcess):
                size = psutil.Process(standing.pid).memory_info().rss / 2**20
                sizes.setdefault(len(standing.over), size)
        time.sleep(0.2)
    took, ideal = time.monotonic() - began, sum(lengths) / options.slots
    early = min(n for n in sizes if n >= count // 10)
    late = max(sizes)
    print(
        f"{count} tasks of about {options.seconds:g} s, {options.slots} slots: exit {child.wait()}"
    )
    print(f"{took:.1f} s, against an ideal {ideal:.1f} s: {took / ideal:.3f} times")
    print(f"memory: {sizes[early]:.1f} MiB after {early} tasks, {sizes[late]:.1f} MiB after {late}")
    is_flat = sizes[late] - sizes[early] <= MAX_GROWTH_MIB
    return child.wait() == 0 and took <= MAX_SLOWDOWN * ideal and is_flat
