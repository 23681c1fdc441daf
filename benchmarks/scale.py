"""Whether time and memory grow faster than the data, on the simulator."""

import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from probes import counting_children, resident_mib

from gjc_sdk import Client
from gjc_sdk.testing import Simulator

ENTRY_BYTES = 5_000


def all_sessions(gjc):
    return sum(snap.state.has_value for snap in gjc.snapshots())


def overview(gjc):
    return sum(row.problem is None for row in gjc.overview())


def whole_transcript(gjc):
    return sum(len(entry.text) for entry in gjc.transcript().entries.require()) // 10**6


def measure(read, repo, program, transport):
    with Client(repo, gjc=program, transport=transport, timeout=600) as gjc:
        gjc.sessions()
        before, start = resident_mib(), time.perf_counter()
        with counting_children() as seen:
            size = read(gjc)
        seconds = time.perf_counter() - start
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return size, seconds, peak - before, max(seen)


def run(read, unit, size, fill, transports=("cli", "resident")):
    with tempfile.TemporaryDirectory() as repo:
        sim = Simulator(Path(repo, "gjc"))
        fill(sim, repo, size)
        for transport in transports:
            # A process of its own, so that the peak is this run's.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                found, seconds, mib, most = pool.submit(
                    measure, read, repo, sim.program, transport
                ).result()
            assert found == size
            print(f"{size} {unit}, {transport}: {seconds:.2f} s, +{mib:.0f} MiB, {most} children")


def add_sessions(sim, repo, count):
    for _ in range(count):
        sim.add_session(repo, "after-turn")


def add_transcript(sim, repo, megabytes):
    count = megabytes * 10**6 // ENTRY_BYTES
    entry = {"role": "assistant", "ts": "2026-01-01T00:00:00Z", "body": "x" * ENTRY_BYTES}
    sim.add_session(repo).set("transcript.list", ({"id": f"{n:x}", **entry} for n in range(count)))


if __name__ == "__main__":
    for count in (10, 100, 1000):
        run(all_sessions, "sessions", count, add_sessions)
        run(overview, "rows of an overview", count, add_sessions, ["auto"])
    for megabytes in (5, 50):
        run(whole_transcript, "MB", megabytes, add_transcript)
