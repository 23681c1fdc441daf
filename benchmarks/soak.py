"""Whether long use and cancellation leave anything behind, on the simulator."""

import asyncio
import gc
import random
import tempfile
import time
from pathlib import Path

from probes import held, resident_mib

from gjc_sdk import AsyncClient, Client
from gjc_sdk.testing import Simulator

SNAPSHOTS = 10_000
CANCELLATIONS = 500


def warm(repo, program):
    with Client(repo, gjc=program, transport="resident") as gjc:
        for number in range(1, SNAPSHOTS + 1):
            assert gjc.snapshot().state.require() == "idle"
            if number in (SNAPSHOTS // 10, SNAPSHOTS // 2, SNAPSHOTS):
                print(f"after {number:,} warm snapshots: {resident_mib():.1f} MiB")


async def cancelled(repo, program, transport):
    chance, count = random.Random(1), 0
    while count < CANCELLATIONS:
        # A new client now and then, so that cancellations hit its start too.
        async with AsyncClient(repo, gjc=program, transport=transport) as gjc:
            for attempt in range(5):
                call = asyncio.create_task(gjc.snapshot())
                longest = 0.2 if transport == "cli" else 0.004 if attempt else 0.05
                await asyncio.wait([call], timeout=chance.uniform(0, longest))
                call.cancel()
                await asyncio.wait([call])
                count += call.cancelled()
                if call.cancelled() and count in (CANCELLATIONS // 10, CANCELLATIONS):
                    print(f"after {count} cancelled on {transport}: {resident_mib():.1f} MiB")
            assert (await gjc.snapshot()).state.require() == "idle"
    assert len(asyncio.all_tasks()) == 1


def main():
    gc.collect()
    before = held()
    with tempfile.TemporaryDirectory() as repo:
        sim = Simulator(Path(repo, "gjc"))
        sim.add_session(repo, "after-turn")
        warm(repo, sim.program)
        for transport in ("cli", "resident"):
            asyncio.run(cancelled(repo, sim.program, transport))
    time.sleep(0.1)  # Python 3.11 waits for each child in a thread, which ends just after it.
    print(f"before: {before}\nafter:  {held()}")
    assert held() == before


if __name__ == "__main__":
    main()
