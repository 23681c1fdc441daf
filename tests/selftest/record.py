"""`python -m tests.selftest.record [OPTION...]`: record a real GJC, for the tests and the manual.

The options go to `gjc-sdk selftest`, such as `--gjc PATH`. Nothing is replaced unless every check
passes. To keep the record small, a call is left out if it shows no new kind, key or type.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from tests.selftest.runs import RECORDS
from tests.selftest.shapes import calls_in


def keep(record):
    """Make a `--record` the committed one of its version."""
    place = RECORDS / json.loads((record / "selftest.json").read_text())["gjc_version"]
    shutil.rmtree(place, ignore_errors=True)
    place.mkdir(parents=True)
    shutil.copy(record / "selftest.json", place)
    seen = defaultdict(set)
    for path, facts in sorted(calls_in(record), key=lambda call: call[0].stat().st_size):
        if any(not keys <= seen[kind] for kind, keys in facts):
            (place / path.parent.name).mkdir(exist_ok=True)
            shutil.copy(path, place / path.parent.name)
        for kind, keys in facts:
            seen[kind] |= keys


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "gjc_sdk", "selftest", "--record", directory]
        if status := subprocess.run([*command, *sys.argv[1:]]).returncode:
            sys.exit(status)
        keep(Path(directory))
