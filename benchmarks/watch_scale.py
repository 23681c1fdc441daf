"""What one look of a watcher costs for 10 sessions and for 200, on the simulator."""

import tempfile
import time
from pathlib import Path

from gjc_sdk import Client
from gjc_sdk.testing import Simulator


def look(sim, gjc, state):
    sim.clear_calls()
    start, cpu = time.perf_counter(), time.process_time()
    events = list(gjc.watch(state_dir=state, once=True, settle=0.001))
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    names = [call.name for call in sim.calls()]
    listings = names.count("session.list") + names.count("session.inspect")
    return (
        f"{listings} listings, {len(names) - listings} other calls, "
        f"{len(events)} events, {seconds:.1f} s, of which {cpu:.1f} s is our own CPU time"
    )


def run(count, transport):
    with tempfile.TemporaryDirectory() as repo:
        sim, state = Simulator(Path(repo, "gjc")), Path(repo, "state")
        for _ in range(count):
            sim.add_session(repo, "after-turn")
        with Client(repo, gjc=sim.program, transport=transport, timeout=600) as gjc:
            print(f"{count} sessions, {transport}, all new: {look(sim, gjc, state)}")
            look(sim, gjc, state)
            print(f"{count} sessions, {transport}, settled: {look(sim, gjc, state)}", flush=True)


if __name__ == "__main__":
    for transport in ("resident", "auto"):
        for count in (10, 200):
            run(count, transport)
