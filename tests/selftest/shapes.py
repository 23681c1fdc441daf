"""Compare two records of the selftest, call by call.

`python -m tests.selftest.shapes REAL SIMULATED` prints the differences.

How often a check polls, and which passing states it catches, depends on timing. So calls are
matched by their kind: the command, the query or operation, the exit status, the error code, and
the status of a turn. A pushed frame's kind is its type. Both records must have the same kinds,
and for each kind the same keys with the same types.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

from gjc_sdk._base.json import object_at
from gjc_sdk.selftest.recording import name_of, shape

# What a run catches or not, depending on the machine's speed.
FLEETING = ("turn.prompt_status (accepted)", " (timeout)")
# What a tool was given and what it returned besides text, which GJC only passes on.
OPAQUE = re.compile(r"\.(arguments|args|(message|result|partialResult)\.details)\.")


def reply_of(call):
    reply = call.get("stdout")
    try:
        return json.loads(reply["result"]["content"][0]["text"])
    except (KeyError, TypeError, ValueError):
        return reply


def facts_of(call):
    """Yield each kind that a call shows, with its shape."""
    for frame in call.get("frames", ()):
        yield f"frame {frame.get('kind', frame['type'])}", keys_of(frame)
    if (reply := reply_of(call)) is None:
        return
    said, kind = object_at(reply), name_of(call)
    # A host's reply is the same by whichever way it comes.
    if said.get("type") not in ("query_response", "control_response"):
        kind = f"{' '.join(call['argv'][1:3])}: {kind}"
    if kind.endswith("tools/list"):  # Its descriptions are GJC's prose, and no part of the wire.
        return
    error = said.get("error") or said.get("reason")
    marks = [
        f"exit {call['exit']}" if call["exit"] else None,
        error.get("code") if isinstance(error, dict) else error,
        object_at(said, "result").get("status"),
    ]
    yield kind + "".join(f" ({mark})" for mark in marks if mark), keys_of(reply)


def keys_of(value):
    return {key for key in shape(value) if not OPAQUE.search(key)}


def calls_in(record):
    """Yield each call's file with its facts."""
    for path in sorted(record.glob("*/*.json")):
        yield path, list(facts_of(json.loads(path.read_text())))


def kinds_in(record):
    found = defaultdict(set)
    for _, facts in calls_in(record):
        for kind, keys in facts:
            if not kind.endswith(FLEETING):
                found[kind] |= keys
    return found


def differences(real, simulated):
    ours, theirs = kinds_in(real), kinds_in(simulated)
    found = []
    for kind in sorted(ours.keys() | theirs.keys()):
        if kind in ours and kind in theirs:
            found += [f"{kind}: only real has {key}" for key in sorted(ours[kind] - theirs[kind])]
            found += [
                f"{kind}: only simulated has {key}" for key in sorted(theirs[kind] - ours[kind])
            ]
        else:
            found.append(f"{kind}: only {'real' if kind in ours else 'simulated'}")
    return found


if __name__ == "__main__":
    print(*differences(Path(sys.argv[1]), Path(sys.argv[2])), sep="\n")
