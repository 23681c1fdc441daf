"""Compare two records of the selftest, call by call.

`python -m tests.selftest.shapes REAL SIMULATED` prints the differences.

How often a check polls, and which passing states it catches, depends on timing. So the calls of
one name in one check are compared by their last: its exit status, its error code, and the keys
and types of its reply. Every refusal that one side gave must also be among the other's.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

from gjc_sdk.selftest.recording import name_of


def reply_of(call):
    reply = call.get("stdout")
    try:
        return json.loads(reply["result"]["content"][0]["text"])
    except (KeyError, TypeError, ValueError):
        return reply


def shape(value, path=""):
    """Every path in a JSON value, with its type. The items of a list share one path."""
    if isinstance(value, dict):
        return {f"{path}: object"}.union(*(shape(v, f"{path}.{k}") for k, v in value.items()))
    if isinstance(value, list):
        return {f"{path}: list"}.union(*(shape(item, f"{path}[]") for item in value))
    return {f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"}


def ending(call):
    reply = reply_of(call)
    error = reply.get("error") if isinstance(reply, dict) else None
    return f"exit {call['exit']}, code {error.get('code') if isinstance(error, dict) else error}"


def calls_in(record):
    found = defaultdict(list)
    for path in sorted(record.glob("*/*.json"), key=lambda path: int(path.name.split("-")[0])):
        call = json.loads(path.read_text())
        if call.get("stdout") is not None:
            found[path.parent.name, call["argv"][1], name_of(call)].append(call)
    return found


def differences(real, simulated):
    sides = calls_in(real), calls_in(simulated)
    found = []
    for key in sorted(sides[0].keys() | sides[1].keys()):
        if not all(key in side for side in sides):
            found.append(f"{' '.join(key)}: only {'real' if key in sides[0] else 'simulated'}")
            continue
        ours, theirs = (
            shape(reply_of(side[key][-1])) | set(map(ending, side[key])) for side in sides
        )
        found += [f"{' '.join(key)}: only real has {fact}" for fact in sorted(ours - theirs)]
        found += [f"{' '.join(key)}: only simulated has {fact}" for fact in sorted(theirs - ours)]
    return found


if __name__ == "__main__":
    print(*differences(Path(sys.argv[1]), Path(sys.argv[2])), sep="\n")
