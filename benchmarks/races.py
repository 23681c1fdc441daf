"""Whether every report of a write stays true under races, kills and faults, on the simulator."""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.races.judge import claim_of
from tests.races.play import play_all
from tests.races.schedule import make


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=10_000, help="how many schedules")
    parser.add_argument("--first", type=int, default=0, help="the first schedule's seed")
    parser.add_argument("--jobs", type=int, default=4, help="how many to play at once")
    options = parser.parse_args()

    seeds, began = range(options.first, options.first + options.count), time.monotonic()
    reports, failed = Counter(), 0
    for number, played in enumerate(play_all(map(make, seeds), options.jobs), 1):
        reports.update((claim_of(end), bool(end.applied)) for end in played.endings)
        if played.violations:
            failed += 1
            print(played, flush=True)
        if number % 250 == 0 or number == options.count:
            seconds = time.monotonic() - began
            print(f"{number:,} schedules in {seconds:.0f} s, {failed} with a violation", flush=True)
            for claim in sorted({claim for claim, _ in reports}):
                yes, no = reports[claim, True], reports[claim, False]
                print(f"  {claim}: {yes:,} applied, {no:,} not applied", flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
