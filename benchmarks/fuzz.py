"""Fuzz the decoders and the fragment joiner. It needs `atheris`, and takes libFuzzer's flags.

Run it from the repository's root: python -m benchmarks.fuzz -max_total_time=300
"""

import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gjc_sdk"]):
    from gjc_sdk._base.json import loads
    from gjc_sdk.inspect.recipe import table
    from tests.support import decoders, recordings

EVIDENCE = b'{"schema":"gjc.command-error-record"}\n'
LONGEST_SEED = 3000


def check(data):
    decoders.check_output(data)
    decoders.check_text(data.decode(errors="replace"))
    try:
        items = loads(data)
    except ValueError:
        return
    if isinstance(items, list):
        decoders.check_items(items, whole=len(data) % 4 > 0)
        decoders.check_fragments(items, EVIDENCE)


def seeds():
    yield decoders.pieces_of(EVIDENCE, 16)
    for path in recordings.ROOT.rglob("*.json"):
        recorded = recordings.recording(path)
        reply = recorded.get("stdout", recorded)
        yield reply
        if isinstance(reply, dict) and "page" in reply:
            yield reply["page"]["items"]


def main():
    with tempfile.TemporaryDirectory() as scratch:
        corpus, words = Path(scratch, "corpus"), Path(scratch, "words")
        corpus.mkdir()
        for number, seed in enumerate(seeds()):
            text = seed if isinstance(seed, str) else json.dumps(seed, separators=(",", ":"))
            if len(text) <= LONGEST_SEED:
                (corpus / str(number)).write_text(text)
        keys = {key for row in table().values() for path in row.paths for key in path.split(".")}
        values = ["null", "true", "[]", "{}", "1e999", "-1e308", "9007199254740993", "0001-01-01"]
        words.write_text("".join(f'"{word}"\n' for word in [*sorted(keys), *values]))
        atheris.Setup([*sys.argv, f"-dict={words}", str(corpus)], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
