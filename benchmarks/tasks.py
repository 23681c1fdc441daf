"""Run `gjc-sdk run` under faults, against the clock, and against a shell script.

Each part exits 1 if it misses its target. `speed` and `xargs` need an idle machine.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from night import faults, slots, xargs

SIMULATED = {"tasks": 200, "slots": 8, "seed": 7, "gjc-version": "0.18.12"}
PARTS = {
    "faults": (faults, faults.faults, SIMULATED | {"blows": 90, "call-seconds": 5}),
    "speed": (slots, slots.speed, SIMULATED | {"seconds": 20}),
    "xargs": (xargs, xargs.compare, {"tasks": 12, "slots": 3, "rounds": 3, "gjc": "gjc"}),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    for name, (module, play, defaults) in PARTS.items():
        part = parts.add_parser(
            name, help=module.__doc__.split("\n")[0], description=module.__doc__
        )
        part.set_defaults(play=play)
        for key, default in defaults.items():
            part.add_argument(f"--{key}", type=type(default), default=default, help="%(default)s")
    options = parser.parse_args()
    if options.play is faults.faults:
        faults.enter_namespace()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        sys.exit(not options.play(Path(scratch).resolve(), options))
